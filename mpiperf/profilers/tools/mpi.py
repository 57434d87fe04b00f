"""`mpi`: calls, time and bytes of each MPI function, by rank, call site, region and size."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ...core import Mpi, Profile, Unavailable
from ..interface import Command, NoProfile, Options, Profiler, Seen
from ..pmpi.libraries import LINES, PROFILER
from ..pmpi.read import output as files
from ..pmpi.read import tables


class MpiProfiler(Profiler):
    """required: if false, a run that leaves no whole profile is kept, with a note."""

    defaults: ClassVar[Options] = {"required": True}
    intercepts_mpi = True
    switchable = True

    def check(self, mpi: Mpi, python: bool) -> None:
        PROFILER.build(mpi)
        if python:
            with suppress(Unavailable):  # without Python's headers, sites are mpi4py's functions
                LINES.build(mpi)

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        # It goes first: it passes each call on to the next tool, and other tools do not.
        library = str(PROFILER.path(mpi))
        others = [p for p in command.env.get("LD_PRELOAD", "").split(":") if p not in ("", library)]
        if command.python:
            command = command.with_env(MPIPERF_LINES=str(LINES.path(mpi)))
        return replace(command, regions=True).with_env(
            LD_PRELOAD=":".join([library, *others]),
            MPIPERF_MPI=str(output / f"{files.PREFIX}-{Command.RANK}"),
        )

    def read(self, output: Path) -> Profile:
        try:
            return tables.profile(files.summaries(output))
        except NoProfile as cause:
            if self.options["required"]:
                raise
            return Profile(None, notes=(f"MPI calls were not counted: {cause}.",))

    def doubt(self, profile: Profile, seen: Seen) -> str:
        return "no call was counted" if profile.ranks is None else super().doubt(profile, seen)
