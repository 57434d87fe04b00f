"""`cprofile`: Python's deterministic function profiler."""

import marshal
from dataclasses import replace
from pathlib import Path

from ...core import Entry, Mpi, Profile, Unavailable
from .. import in_rank
from ..interface import Command, NoProfile, Profiler
from ..readers import outputs


class CProfile(Profiler):
    switchable = True

    def check(self, mpi: Mpi, python: bool) -> None:
        if not python:
            raise Unavailable("cProfile profiles only apps and Python scripts")

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        return replace(command, hooks=(*command.hooks, f"{in_rank.__name__}:cprofile"))

    def read(self, output: Path) -> Profile:
        files = sorted(output.glob("cprofile-*.pstats"))
        if not files:
            raise NoProfile("cProfile left no .pstats file")
        return Profile(len(files), [entry for file in files for entry in _entries(file)])


def _entries(file: Path) -> list[Entry]:
    rank = int(file.stem.removeprefix("cprofile-"))
    try:
        entries = [
            Entry(
                "function", f"{name} ({Path(source).name}:{line})" if line else name, rank, n, own
            )
            for (source, line, name), (_, n, own, _, _) in marshal.loads(file.read_bytes()).items()
        ]
    except (EOFError, ValueError, TypeError, AttributeError) as error:
        raise NoProfile(f"{file.name} is truncated or is not cProfile's: {error}") from None
    return sorted(entries, key=lambda entry: -entry.time_s)[: outputs.KEPT_FUNCTIONS]
