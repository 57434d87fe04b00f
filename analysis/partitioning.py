"""GYRO on more nodes (jobs/partitioning.toml), and on busier cores (jobs/contention.toml)."""

import matplotlib.pyplot as plt
from common import IS_RECORDED, load, save

from mpiperf import analysis

titles = {"partitioning": "nodes × ranks on each", "contention": "busy cores"}
for axes, (study, title) in zip(plt.subplots(1, 2)[1], titles.items(), strict=True):
    cases = analysis.cases(load(study))
    names, label = cases["ranks"].astype(str), title
    if study == "partitioning":
        nodes = cases[["nodes", "emulated_nodes"]].max(axis=1)
        names = nodes.astype(str) + " × " + cases["ranks_per_node"].astype(str)
        if IS_RECORDED or cases["emulated_nodes"].any():  # ours are network namespaces
            label = f"emulated {label}"
    step, low, high = (1e3 * cases[f"mean_step{end}_s"] for end in ("", "_low", "_high"))
    print(cases.assign(layout=names).filter(regex="^(layout|blocks|mean_step)"))
    axes.bar(names, step, yerr=[step - low, high - step], color="C4")
    axes.set(xlabel=label, ylabel="step (ms), with its 95% interval")
save("partitioning")
