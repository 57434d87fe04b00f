"""`scalasca`: Score-P under Scalasca's `scan`."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ...core import Mpi, Profile, Unavailable
from ..interface import Command, NoProfile, Options
from ..locate import find_file
from . import scan
from .scorep import EXPERIMENT, ScoreP, is_instrumented


class Scalasca(ScoreP):
    """`path` leads to Scalasca, and `scorep_path` to the Score-P under it."""

    defaults: ClassVar[Options] = {
        **{key: value for key, value in ScoreP.defaults.items() if key != "python_calls"},
        "scorep_path": "",
    }

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        self.switchable = False  # its analysis of a trace needs both ends of every message

    def _scan(self) -> Path:
        return find_file(["scan"], "SCALASCA", self.options["path"])

    def locate(self) -> Path:
        try:
            return find_file(self.files, self.module, self.options["scorep_path"])
        except Unavailable as reason:
            cause = str(reason).replace(" path", " scorep_path")
            raise Unavailable(f"it measures with Score-P, and {cause}") from None

    def uses_binding(self, python: bool) -> bool:
        return False  # the binding loads Score-P too late for scan to find it

    def check(self, mpi: Mpi, python: bool) -> None:
        self._scan()
        super().check(mpi, python)

    def attach(self, command: Command, mpi: Mpi, output: Path) -> Command:
        command = super().attach(command, mpi, output)
        # scan looks for Score-P in its target. With a preload, Score-P is in the starter.
        target = command.program[0] if is_instrumented(command) else self.starter(mpi)
        options = ("-s", "-t") if self.options["trace"] else ("-s",)
        starting = (sys.executable, "-P", "-m", scan.__name__, str(output), str(target))
        prefix = (*starting, str(self._scan()), *options, "-e", EXPERIMENT, "--")
        return replace(command, launcher_prefix=(*prefix, *command.launcher_prefix))

    def find(self, path: Path) -> Iterable[Path]:
        return ()  # its files are Score-P's

    def read(self, output: Path) -> Profile:
        profile = super().read(output)
        if not (output / EXPERIMENT / "scorep.log").exists():
            raise NoProfile("scan left no scorep.log. It starts the launcher itself: use -n")
        if self.options["trace"] and not (output / EXPERIMENT / "scout.cubex").exists():
            raise NoProfile(
                "Scalasca's trace analysis left no scout.cubex: see scout.err beside the trace, "
                "and check that this Scalasca supports this Score-P"
            )
        return profile
