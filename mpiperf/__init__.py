"""Profiler overhead, ranks per node and run-time prediction for MPI programs.

The names below are the public API. They load on first use, so that a rank never pays for pandas
and a laptop never needs MPI.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .apps import App, Context, Plan, Solver
    from .errors import InputError
    from .profilers.interface import Command, Entry, NoProfile, Profile, Profiler, Unavailable
    from .rank.marks import region, steps
    from .store.results import Results, load

__version__ = "0.1.0"
__all__ = [
    "App",
    "Command",
    "Context",
    "Entry",
    "InputError",
    "NoProfile",
    "Plan",
    "Profile",
    "Profiler",
    "Results",
    "Solver",
    "Unavailable",
    "load",
    "region",
    "steps",
]

_HOMES = {
    ".apps": ("App", "Context", "Plan", "Solver"),
    ".errors": ("InputError",),
    ".profilers.interface": ("Command", "Entry", "NoProfile", "Profile", "Profiler", "Unavailable"),
    ".rank.marks": ("region", "steps"),
    ".store.results": ("Results", "load"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(module, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
