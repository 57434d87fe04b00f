"""The marks of a misread time. Each rule is a pure function of a table, and yields its flags."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from . import gemm

ABOVE_PEAK = 1.2  # a clock may boost this far past its stated rate
FAR_UNDER = 0.5
SLOW = 10
_NOTICEABLE_S = 50e-6  # waiting for an idle device takes some microseconds
_DOMINANT_S = 1e-3


class Flag(NamedTuple):
    """`value` is what was seen, and `against` what it was judged by; both are in `unit`."""

    check: str
    subject: str
    value: float
    against: float
    unit: str

    @property
    def severity(self) -> float:
        ratio = abs(self.value) / self.against if self.against else 0.0
        return 1 / max(ratio, 1e-300) if self.check == "unsynchronised" else ratio


def _host_far_under(subject: str, host_s: float, device_s: float, calls: float) -> Iterator[Flag]:
    """The times are of `calls` calls together."""
    if host_s < FAR_UNDER * device_s and device_s - host_s > _NOTICEABLE_S:
        yield Flag("unsynchronised", subject, host_s / calls, device_s / calls, "s")


def _first_dominates(subject: str, first_s: float, rest_s: float) -> Iterator[Flag]:
    if first_s > max(rest_s, _DOMINANT_S):
        yield Flag("first call", subject, first_s, rest_s, "s")


def _above_peak(subject: str, rate: float, peak: float, unit: str) -> Iterator[Flag]:
    if rate > ABOVE_PEAK * peak:
        yield Flag("above peak", subject, rate, peak, unit)


def of_kernels(clocks: pd.DataFrame) -> Iterator[Flag]:
    """From `gpu.clocks`."""
    for row in clocks.itertuples():
        # A kernel that is only ever a launch on an idle device lags by microseconds a call.
        if row.device_s - row.host_s > _NOTICEABLE_S * row.calls:
            yield from _host_far_under(row.kernel, row.host_s, row.device_s, row.calls)
        if row.calls > 2:
            yield from _first_dominates(row.kernel, row.first_s, row.device_s - row.first_s)


def of_steps(steps: Mapping[str, Any]) -> Iterator[Flag]:
    """From `gpu.step_clocks`."""
    yield from _host_far_under("a step", steps["host_s"], steps["device_s"], 1)
    if steps["calls"] > 2:
        yield from _first_dominates("a step", steps["first_s"], steps["total_s"] - steps["first_s"])


def of_vectors(curves: pd.DataFrame, fits: pd.DataFrame) -> Iterator[Flag]:
    """From `vector.curves` and `vector.fits`."""
    for row in curves.dropna(subset="peak_bytes_per_s").itertuples():
        subject = f"{row.device} {row.op}, {row.cache}, {row.timing}, n = {row.n}"
        yield from _above_peak(subject, row.bytes_per_s, row.peak_bytes_per_s, "B/s")
    for row in fits.itertuples():
        if row.alpha_s < 0:
            subject = f"{row.device} {row.op}, {row.cache}, {row.timing}, from {row.regime}"
            yield Flag("negative intercept", subject, row.alpha_s, row.smallest_s, "s")


def of_products(rates: pd.DataFrame, params: Mapping[str, Any]) -> Iterator[Flag]:
    """From `gemm.rates`. The clock that does not wait is judged where it is shown: with `calls`."""
    for _, row in rates.iterrows():
        what, peak = f"{row['device']} {row['kernel']}, {gemm.name(row)}", row["peak_flop_per_s"]
        calls = row["calls"]
        batch = f"{what}, {calls:,} call{'s' * (calls > 1)}"
        yield from _above_peak(batch, row["flop_per_s"], peak, "FLOP/s")
        if params["calls"] == "auto":
            continue
        unwaited = f"{batch}, by a clock that does not wait"
        yield from _above_peak(unwaited, row["unsynchronised_flop_per_s"], peak, "FLOP/s")
        yield from _host_far_under(batch, calls * row["launch_s"], calls * row["time_s"], calls)

    for _, group in rates.groupby([*gemm.PRODUCT[:-1], "kernel"], sort=False):
        row = group.iloc[-1]
        what = f"{row['device']} {row['kernel']}, {gemm.name(row)}"
        rest_s = params["steps"] * (group["calls"] * group["time_s"]).sum()
        if row["first_s"] > SLOW * row["time_s"]:
            yield from _first_dominates(what, row["first_s"], rest_s)
        if row["times_vendor"] > SLOW:
            vendor_s = row["time_s"] / row["times_vendor"]
            yield Flag("slow kernel", what, row["time_s"], vendor_s, "s")
        if row["error"] > row["error_limit"]:
            yield Flag("inexact", what, row["error"], row["error_limit"], "")
