"""`timers`: the time of each kernel in each step, by the C clock in rank/marks.c."""

from dataclasses import replace
from pathlib import Path

from ..launch.library import Mpi
from .interface import Command, Profile, Profiler

VARIABLE = "MPIPERF_TIMERS"


class Timers(Profiler):
    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        return replace(command, regions=True).with_env(**{VARIABLE: "1"})

    def read(self, output: Path) -> Profile:
        # Its samples are the run's own kernel times, which study/validity.py takes as evidence.
        return Profile(ranks=None)
