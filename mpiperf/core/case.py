"""A program with its parameters and layout."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Any

from .layout import Layout

# An app may derive parameters of any type that JSON holds.
Params = Mapping[str, Any]


class Kind(Enum):
    APP = auto()
    SCRIPT = auto()
    EXECUTABLE = auto()


class Lookup(Enum):
    """How the command named a program's file."""

    INSTALLED = auto()  # by a name that is found on PATH, or is an installed app's
    RELATIVE = auto()
    ABSOLUTE = auto()


class Scaling(StrEnum):
    STRONG = "strong"
    WEAK = "weak"
    COPIES = "copies"  # each rank solves the whole problem


@dataclass(frozen=True)
class Program:
    """A stored run keeps only the name. `path` is absolute, or an app's "module:attribute"."""

    name: str
    kind: Kind | None = None
    path: str = ""
    arguments: tuple[str, ...] = ()  # as typed, with their placeholders
    python: tuple[str, ...] = ()
    lookup: Lookup = Lookup.INSTALLED

    @property
    def file(self) -> Path | None:
        """Its executable, script or app file; None for a module."""
        file = self.path.rpartition(":")[0] if self.kind == Kind.APP else self.path
        return Path(file) if file.startswith("/") else None


@dataclass(frozen=True)
class Coupling:
    """Which chains of an app's kernels to loop, and how often. A held-out case loops none."""

    lengths: Sequence[int]
    rounds: int
    held_out: bool


@dataclass(frozen=True)
class Case:
    """One problem on one layout.

    number: names its folder. key: identifies it within a study, by its content.
    asked: the parameters that the study gave, before an app or a variant added to them. Not stored.
    points: the size of the problem, if an app states it.
    series: the cases of one problem on several layouts share this number.
    env: the variables that the study gives its ranks, with their placeholders filled.
    """

    number: int
    program: Program
    params: Params
    layout: Layout
    points: int = 0
    key: str = ""
    asked: Params = field(default_factory=dict)
    series: int | None = None
    scaling: Scaling = Scaling.STRONG
    coupling: Coupling | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def values(self) -> Params:
        return placeholder_values(self.params, self.layout)

    @property
    def conditions(self) -> "Conditions":
        """Cases that share these share a probe: a variable may choose the network."""
        return self.layout, frozenset(self.env.items())


Conditions = tuple[Layout, frozenset[tuple[str, str]]]


def apart(params: Params, taken: Container[str]) -> Params:
    """The parameters, to be set beside other facts: one whose name is taken is `params.NAME`."""
    return {f"params.{name}" if name in taken else name: value for name, value in params.items()}


def placeholder_values(params: Params, layout: Layout) -> Params:
    """What `{name}` stands for in a command, an input or a profiler's table."""
    return {"ranks": layout.ranks, "nodes": layout.nodes, "threads": layout.threads, **params}
