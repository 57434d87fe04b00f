"""GYRO on more nodes (jobs/partitioning.toml), and on busier cores (jobs/contention.toml)."""

import matplotlib.pyplot as plt
from common import load, save

from mpiperf import analysis

titles = {"partitioning": "nodes × ranks on each", "contention": "busy cores"}
for axes, (study, title) in zip(plt.subplots(1, 2)[1], titles.items(), strict=True):
    cases = analysis.cases(load(study))
    names = cases["ranks"].astype(str)
    if study == "partitioning":
        nodes = cases[["nodes", "emulated_nodes"]].max(axis=1)
        names = nodes.astype(str) + " × " + cases["ranks_per_node"].astype(str)
    step, low, high = (1e3 * cases[f"mean_step{end}_s"] for end in ("", "_low", "_high"))
    print(cases.assign(layout=names).filter(regex="^(layout|blocks|mean_step)"))
    axes.bar(names, step, yerr=[step - low, high - step], color="C4")
    axes.set(xlabel=title, ylabel="step (ms), with its 95% interval")
save("partitioning")
