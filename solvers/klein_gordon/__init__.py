"""u_tt − Δu + u = u³ on a periodic box: the app's parameters and limits."""

import math
import re
from collections.abc import Mapping
from typing import Any

from mpiperf import App, Context, InputError, Plan, Solver

_GRIDS = 5  # real grids of memory


def grid(n: object) -> tuple[int, ...]:
    """The three sizes, from 64 or "17x10x9"."""
    sizes = re.split(r"\s*[x×]\s*", str(n).strip().lower())
    if len(sizes) not in (1, 3) or not all(size.isdecimal() and int(size) for size in sizes):
        raise InputError(f'n = {n!r}: give one size, such as 64, or three, such as "17x10x9".')
    return tuple(map(int, sizes * (3 // len(sizes))))


def _plan(params: Mapping[str, Any], ranks: int) -> Plan:
    shape = grid(params["n"])
    if not 0 < params["dt"] <= 0.5:
        raise InputError(f"dt = {params['dt']}: give a time step above 0 and at most 0.5.")
    if ranks > min(shape[:2]):
        raise InputError(
            f"n = {params['n']} cannot be cut into slabs for {ranks} ranks: "
            f"use at most {min(shape[:2])} ranks, or a larger grid."
        )
    return Plan(params, _GRIDS * 8 * math.prod(shape), math.prod(shape))


def _setup(context: Context) -> Solver:
    from .solver import KleinGordon

    params = context.params
    return KleinGordon(context.comm, grid(params["n"]), params["dt"], context.tuning).solver()


app = App({"n": 64, "steps": 30, "dt": 0.001}, _setup, _plan)
