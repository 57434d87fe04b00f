"""Profiler overhead, ranks per node and run-time prediction for MPI programs.

The names below are the public API. They load on first use, so that a rank never pays for pandas
and a laptop never needs MPI.
"""

from importlib import import_module

TYPE_CHECKING = False  # importing typing would put off the command's handling of Ctrl-C
if TYPE_CHECKING:
    from typing import Any

    from .analysis.flags import Flag
    from .apps import App, Context, Plan, Solver
    from .core.errors import InputError, Unavailable
    from .core.profile import Entry, Profile
    from .profilers.interface import Command, NoProfile, Profiler
    from .rank.python.marks import steps
    from .report import words
    from .report.document import Figure, Section, Table
    from .report.topics import Topic
    from .stats import intervals
    from .store.load import load
    from .store.results import Results

__version__ = "0.1.0"
__all__ = [
    "App",
    "Command",
    "Context",
    "Entry",
    "Figure",
    "Flag",
    "InputError",
    "NoProfile",
    "Plan",
    "Profile",
    "Profiler",
    "Results",
    "Section",
    "Solver",
    "Table",
    "Topic",
    "Unavailable",
    "intervals",
    "load",
    "region",
    "steps",
    "words",
]

_HOMES = {
    ".apps": ("App", "Context", "Plan", "Solver"),
    ".core.errors": ("InputError", "Unavailable"),
    ".profilers.interface": ("Command", "NoProfile", "Profiler"),
    ".core.profile": ("Entry", "Profile"),
    ".rank.python.marks": ("region", "steps"),
    ".report.document": ("Figure", "Section", "Table"),
    ".analysis.flags": ("Flag",),
    ".report.topics": ("Topic",),
    ".store.load": ("load",),
    ".store.results": ("Results",),
}
_MODULES = {"intervals": ".stats.intervals", "words": ".report.words"}


def __getattr__(name: str) -> "Any":
    if name in _MODULES:
        return import_module(_MODULES[name], __name__)
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(module, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
