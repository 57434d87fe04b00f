"""Operation and message counts times a machine's measured constants.

No kernel runs at the probes' rates, so the product is never used as a time. The ratio of two such
products scales a measured time: each kernel keeps the efficiency that it was seen to have.
"""

import math
from collections.abc import Mapping

from ..observed.case import Observed, Work

Constants = Mapping[str, float]
_RATES = ("flops_per_s", "memory_bytes_per_s")


def step_s(measured: Observed, wanted: Observed) -> float:
    """A step of `wanted`, from its counts and constants; NaN if either case lacks some."""
    if not (measured.work and wanted.work):
        return math.nan
    return measured.step_s * slowdown(measured, wanted.work, wanted.constants)


def slowdown(measured: Observed, work: Mapping[str, Work], constants: Constants) -> float:
    """How many times longer a step takes with this work, on a machine with these constants."""
    if not (measured.constants and constants):
        return math.nan
    total = 0.0
    # Time outside all regions has no counts of its own.
    for region, share in {**measured.shares, "": 1 - sum(measured.shares.values())}.items():
        old, new = measured.work.get(region, Work()), work.get(region, Work())
        messages = _ratio(_messages_s(new, constants), _messages_s(old, measured.constants))
        # On one rank an MPI call is a copy, which the probes of messages do not describe.
        mpi = measured.mpi_shares.get(region, 0.0) if math.isfinite(messages) else 0.0
        total += (share - mpi) * _compute_ratio(old, measured.constants, new, constants)
        total += mpi * messages if mpi else 0.0
    return total


def limits(old: Constants, new: Constants) -> tuple[float, float]:
    """The least and greatest slowdown of any mix of arithmetic, memory traffic and messages."""
    ratios = [_ratio(old[name], new[name]) for name in (*_RATES, "message_bytes_per_s")]
    known = [r for r in (*ratios, _ratio(new["latency_s"], old["latency_s"])) if math.isfinite(r)]
    return min(known), max(known)


def _compute_ratio(old: Work, was: Constants, new: Work, now: Constants) -> float:
    counted = _ratio(_compute_s(new, now), _compute_s(old, was))
    if math.isfinite(counted):
        return counted
    # Without an operation count, nothing says which of the two rates binds.
    size = _ratio(new.moved_bytes, old.moved_bytes)
    rates = math.sqrt(math.prod(was[name] / now[name] for name in _RATES))
    return rates * (size if math.isfinite(size) else 1.0)


def _compute_s(work: Work, constants: Constants) -> float:
    return (
        work.flops / constants["flops_per_s"] + work.moved_bytes / constants["memory_bytes_per_s"]
    )


def _messages_s(work: Work, constants: Constants) -> float:
    sending_s = work.message_bytes / constants["message_bytes_per_s"]
    return work.messages * constants["latency_s"] + sending_s


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.nan
