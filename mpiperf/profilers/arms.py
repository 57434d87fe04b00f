"""From a name such as "timers+mpi" to the tools that make up an arm."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from ..errors import InputError, unknown
from ..launch.library import Mpi
from .declared import Declared
from .interface import Command, Profiler, Unavailable


@dataclass(frozen=True)
class Arm:
    name: str
    tools: tuple[Profiler, ...] = ()
    command: tuple[str, ...] = ()  # an instrumented build that replaces the study's command

    @property
    def background(self) -> bool:
        return any(tool.background for tool in self.tools)

    def why_unavailable(self, mpi: Mpi, python: bool) -> str:
        try:
            for tool in self.tools:
                tool.check(mpi, python)
        except Unavailable as reason:
            return str(reason)
        return ""

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        for tool in self.tools:
            command = tool.wrap(command, mpi, output)
        return command


def installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="mpiperf.profilers")}


def find_arm(name: str, tables: Mapping[str, Mapping[str, Any]]) -> Arm:
    """The arm of this name, given the study file's `[profiler.NAME]` tables."""
    parts = name.split("+")
    if len(set(parts)) < len(parts):
        raise InputError(f"profiler {name!r} names one tool twice: name each once.")
    tools = [tool for part in parts for tool in _tools(part, tables)]
    commands = [tables[part]["command"] for part in parts if "command" in tables.get(part, {})]
    if len(commands) > 1:
        raise InputError(f"profiler {name!r} joins two tools that each replace the command.")
    return Arm(name, tuple(tools), tuple(commands[0]) if commands else ())


def _tools(name: str, tables: Mapping[str, Mapping[str, Any]]) -> list[Profiler]:
    built_in = installed()
    table = dict(tables.get(name, {}))
    table.pop("command", None)
    declared = {key: table.pop(key) for key in Declared.defaults if key in table}

    # `tool = "mpip"` makes the table a variant of a built-in back end.
    base = table.pop("tool", name if name in built_in or name not in tables else None)
    if base is not None and base not in built_in:
        raise unknown("profiler", base, {*built_in, *tables})
    backend = Declared if base is None else built_in[base].load()
    for key in table.keys() - backend.defaults.keys():
        known = {*backend.defaults, *Declared.defaults, "command", "tool"}
        raise unknown(f"key in [profiler.{name}]", key, known)

    if base is None:
        return [Declared(declared)]
    return [backend(table), *([Declared(declared, extends_built_in=True)] if declared else [])]
