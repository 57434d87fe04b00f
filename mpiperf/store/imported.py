"""A profiler's own output, presented as a run that mpiperf did not launch."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np

from ..core import Arm, Binding, Case, InputError, Layout, Method, Program, Run, Status, Unreadable
from ..profilers import counts
from ..profilers import toolset as toolsets
from ..profilers.interface import NoProfile, Profiler
from . import format

_DEPTH = 3  # of folders: a mistyped PATH may be a whole file system


def find(path: Path) -> list[tuple[str, Profiler, Path]]:
    """(name, back end, output) for each tool's output that `path` is or holds."""
    tools: dict[str, Profiler] = {}
    for name, point in sorted(toolsets.installed().items()):
        with suppress(InputError):  # one broken plug-in must not stop the other readers
            tools[name] = toolsets.load(point)()
    found = []
    for place in _places(path):
        for name, tool in tools.items():
            with suppress(OSError):
                found += [(name, tool, output.resolve()) for output in tool.find(place)]
    return found


def _places(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for parent, folders, _ in os.walk(path):
        deeper = len(Path(parent).relative_to(path).parts) < _DEPTH
        folders[:] = sorted(name for name in folders if deeper and name[0] != ".")
        yield Path(parent)


def read(name: str, tool: Profiler, output: Path) -> Run:
    """Nothing but the profile is known, so the run holds no time."""
    try:
        profile = tool.read(output)
    except NoProfile as problem:
        raise Unreadable(output, str(problem)) from None
    reason = "mpiperf did not launch it, so its counts are not checked"
    if tool.counts_mpi and not counts.communicates(profile):
        reason = counts.SAW_NOTHING
    rows = np.array([astuple(entry) for entry in profile.entries], format.ENTRY)
    layout = Layout(profile.ranks or 0, 0, 0, Binding.EXTERNAL, seen_nodes=0)
    return Run(
        str(output),
        str(output),
        Case(0, Program(output.name), {}, layout),
        Arm(name),
        Method.IMPORTED,
        Status.UNVERIFIED,
        reason=reason,
        notes=list(profile.notes),
        path=str(output),
        source=str(output),
        profile={column: rows[column] for column in format.ENTRY.names or ()},
    )
