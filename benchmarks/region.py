"""What entering and leaving one region costs, against a Python class. Target: at most 0.4 of it.

Run it as `mpiperf run -n 1 -o region.h5 benchmarks/region.py`, so that the timers are on.
"""

import statistics
from time import perf_counter_ns

import mpiperf

REPEATS = 20_000


class Timer:
    __slots__ = ("begin", "calls", "total")

    def __init__(self):
        self.calls = self.total = 0

    def __enter__(self):
        self.begin = perf_counter_ns()

    def __exit__(self, kind, value, traceback):
        self.total += perf_counter_ns() - self.begin
        self.calls += 1


def empty():
    for _ in range(REPEATS):
        pass


def held(timer):
    for _ in range(REPEATS):
        with timer:
            pass


def by_name(find):
    for _ in range(REPEATS):
        with find("kernel"):
            pass


contenders = {
    "empty": empty,
    "class, held": lambda: held(Timer()),
    "region, held": lambda: held(mpiperf.region("kernel")),
    "class, by name": lambda: by_name({"kernel": Timer()}.get),
    "region, by name": lambda: by_name(mpiperf.region),
}
times = {name: [] for name in contenders}
for _ in mpiperf.steps(100):
    for name, contender in contenders.items():
        begin = perf_counter_ns()
        contender()
        times[name].append((perf_counter_ns() - begin) / REPEATS)

loop_ns = statistics.median(times.pop("empty"))
cost = {name: statistics.median(samples) - loop_ns for name, samples in times.items()}
for way in ("held", "by name"):
    ours, theirs = cost[f"region, {way}"], cost[f"class, {way}"]
    print(f"{way:8} region {ours:.0f} ns, Python class {theirs:.0f} ns: {ours / theirs:.2f}")
