"""The interface that an app implements, and how one is found."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .core import InputError, Params, Tables, unknown

if TYPE_CHECKING:
    from mpi4py import MPI


@dataclass(frozen=True)
class Context:
    """What a rank hands to an app's set-up.

    `tuning` is a folder that every arm and layout of a study shares. A choice made by timing, such
    as an FFT plan, belongs there, so that planner luck cannot pass for overhead.
    """

    comm: "MPI.Intracomm"
    params: Params
    threads: int
    tuning: Path


@dataclass(frozen=True)
class Solver:
    """An app, set up on one rank.

    kernels: the (name, function) pairs of one step, in order. A name may repeat.
    check: called on every rank after the last step. It returns the answers, or raises if they
        are wrong.
    reset: puts the initial data back, so that kernels looped out of order stay finite.
    choices: what set-up decided, stored with the run.
    tables: called after `check`; returns further measurements as {table: {column: values}}.
    """

    kernels: Sequence[tuple[str, Callable[[], object]]]
    check: Callable[[], Mapping[str, float]]
    reset: Callable[[], object] | None = None
    choices: Params = field(default_factory=dict)
    tables: Callable[[], Tables] = dict


@dataclass(frozen=True)
class Plan:
    """What an app knows of a case before it is launched.

    params: the parameters, with any that the app derives filled in.
    memory_bytes: the memory of all ranks together.
    points: the size of the problem, which scaling models use; 0 if it has none.
    """

    params: Params
    memory_bytes: int = 0
    points: int = 0


@dataclass(frozen=True)
class App:
    """A workload: its parameters (`steps` among them), its set-up and its limits.

    `plan(params, ranks)` raises InputError for a case that cannot run. It is called outside the
    ranks, so neither it nor the app's module may import `mpi4py.MPI` or CuPy; `setup` may.
    """

    defaults: Params
    setup: Callable[[Context], Solver]
    plan: Callable[[Params, int], Plan] = lambda params, ranks: Plan(params)


@cache
def installed() -> dict[str, str]:
    """The registered apps, as {name: "module:attribute"}."""
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group="mpiperf.apps")}


def resolve(reference: str) -> Any:
    """The object at "module:attribute" or "file.py:attribute"."""
    home, _, attribute = reference.rpartition(":")
    if home.endswith(".py"):
        sys.path.insert(0, str(Path(home).resolve().parent))
        home = Path(home).resolve().stem
    return getattr(import_module(home), attribute)


def plan_case(app: App, given: Params, ranks: int) -> Plan:
    """Check parameters against an app, and complete them."""
    params = {"steps": 30, **app.defaults}
    for name, value in given.items():
        if name not in params:
            raise unknown("parameter", name, params)
        params[name] = _as_float(name, value) if type(params[name]) is float else value
    steps = params["steps"]
    if steps is not None and (type(steps) is not int or steps < 0):
        raise InputError(f"steps = {steps!r}: give a whole number, 0 or more.")
    return app.plan(params, ranks)


def _as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except ValueError:
        raise InputError(f"{name} = {value!r}: give a number, such as 0.5.") from None
