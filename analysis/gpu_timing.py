"""Batches of products, timed with and without waiting for the GPU (jobs/gpu-timing.toml)."""

import matplotlib.pyplot as plt
from common import load, save

table = load("gpu-timing").table("gemm")
each = table.groupby("calls")[["time_s", "launch_s"]].median()
flop = 2.0 * table[["m", "n", "k"]].iloc[0].prod()
print((flop / each / 1e12).round(1).set_axis(["true TFLOP/s", "unsynchronised"], axis=1))

whole_ms = 1e3 * each.mul(each.index, axis=0)
plt.plot(whole_ms["time_s"], "o-", label="until the GPU has finished")
plt.plot(whole_ms["launch_s"], "s--", label="until the last launch returns")
plt.xlabel("products in the batch")
plt.ylabel("time of the batch (ms)")
plt.ylim(bottom=0)
plt.legend()
save("gpu-timing")
