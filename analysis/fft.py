"""A Klein-Gordon step by FFT algorithm and engine, on the largest case (jobs/fft.toml)."""

import matplotlib.pyplot as plt
from common import load, save

from mpiperf import analysis

results = load("fft")
pairs = analysis.fft_comparisons(results)
for side in ("faster", "slower"):
    pairs[side] = pairs[side].map("{0[fft]}+{0[engine]}".format)
shown = [
    "points",
    "ranks",
    "faster",
    "slower",
    "blocks",
    "percent",
    "ci_low",
    "ci_high",
    "decided_by",
]
print(pairs[shown].round(0).to_string())

parts = analysis.fft_parts(results)
parts = parts.assign(n=parts["params"].str["n"]).query("n == n.max() and ranks == ranks.max()")
names, left = parts["params"].map("{0[fft]} + {0[engine]}".format), 0
for part in ("fft", "packing", "exchange", "waiting", "pointwise", "other"):
    plt.barh(names, 1e3 * parts[f"{part}_s"], left=left, label=part)
    left += 1e3 * parts[f"{part}_s"]
plt.errorbar(1e3 * parts["step_s"], names, xerr=1e3 * parts["step_error_s"], fmt="none", c="black")
plt.xlabel(f"step of {parts['n'].max()}³ on {parts['ranks'].max()} ranks (ms), with 95% interval")
plt.figlegend(loc="outside upper center", ncols=6)
save("fft")
