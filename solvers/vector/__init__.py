"""Vector operations over a range of sizes: the app's parameters and limits."""

from collections.abc import Mapping
from typing import Any

from mpiperf import App, Context, InputError, Plan, Solver

from ..benchmark import DEVICES, chosen
from ..device import device_name

# Bytes moved, and bytes of distinct memory touched, for each double entry.
OPERATIONS = {
    "axpy": (24, 16),
    "dot": (16, 16),
    "copy": (16, 16),
    "set": (8, 8),
    "to_device": (8, 8),
    "to_host": (8, 8),
}
TRANSFERS = ("to_device", "to_host")
_SMALLEST = 64
_MOST_FOR_A_RANK = 2**31 - 1  # BLAS counts in C ints

_DEFAULTS = {"n": 2**25, "ops": ",".join(OPERATIONS), "cache": "warm", "device": "cpu", "steps": 5}


def sizes(n: int, ranks: int) -> list[int]:
    """The lengths, over all ranks, that are measured: `n`, and the powers of two below it."""
    return [*(2**k for k in range((n - 1).bit_length()) if 2**k >= max(_SMALLEST, ranks)), n]


def _plan(given: Mapping[str, Any], ranks: int) -> Plan:
    n = given["n"]
    if type(n) is not int or not ranks <= n <= ranks * _MOST_FOR_A_RANK:
        raise InputError(
            f"n = {n!r}: give the longest vector's entries as a whole number from {ranks} to "
            f"{ranks * _MOST_FOR_A_RANK:,}, such as {_DEFAULTS['n']}."
        )
    params = {
        **given,
        "ops": chosen("ops", given["ops"], list(OPERATIONS)),
        "cache": chosen("cache", given["cache"], ("warm", "flushed")),
        "device": device_name(given["device"], DEVICES),
    }
    if params["device"] != "gpu" and set(params["ops"].split(",")) <= set(TRANSFERS):
        raise InputError(f"ops = {given['ops']!r} needs device = gpu: set that, or add axpy.")
    return Plan(params, 8 * n * {"cpu": 2, "gpu": 1, "all": 3}[params["device"]], n)


def _setup(context: Context) -> Solver:
    from .sweep import setup

    return setup(context)


app = App(_DEFAULTS, _setup, _plan)
