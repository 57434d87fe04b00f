"""The signs of a misread time, which any topic may raise."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

Check = Literal[
    "above peak", "unsynchronised", "first call", "negative intercept", "slow kernel", "inexact"
]

NOTICEABLE_S = 50e-6  # waiting for an idle device takes some microseconds
SLOW = 10  # times the vendor's time
_ABOVE_PEAK = 1.2  # a clock may boost this far past its stated rate
_FAR_UNDER = 0.5
_DOMINANT_S = 1e-3


@dataclass(frozen=True)
class Flag:
    """`value` is what was seen, and `against` what it was judged by; both are in `unit`.

    Each class method is a rule: it yields a flag, or nothing.
    """

    check: Check
    subject: str
    value: float
    against: float
    unit: str

    @property
    def severity(self) -> float:
        ratio = abs(self.value) / self.against if self.against else 0.0
        return 1 / max(ratio, 1e-300) if self.check == "unsynchronised" else ratio

    @classmethod
    def unsynchronised(
        cls, subject: str, host_s: float, device_s: float, calls: float
    ) -> Iterator[Self]:
        """The times are of `calls` calls together."""
        if host_s < _FAR_UNDER * device_s and device_s - host_s > NOTICEABLE_S:
            yield cls("unsynchronised", subject, host_s / calls, device_s / calls, "s")

    @classmethod
    def first_call(cls, subject: str, first_s: float, rest_s: float) -> Iterator[Self]:
        if first_s > max(rest_s, _DOMINANT_S):
            yield cls("first call", subject, first_s, rest_s, "s")

    @classmethod
    def above_peak(cls, subject: str, rate: float, peak: float, unit: str) -> Iterator[Self]:
        if rate > _ABOVE_PEAK * peak:
            yield cls("above peak", subject, rate, peak, unit)

    @classmethod
    def slow_kernel(cls, subject: str, time_s: float, vendor_s: float) -> Iterator[Self]:
        if time_s > SLOW * vendor_s:
            yield cls("slow kernel", subject, time_s, vendor_s, "s")
