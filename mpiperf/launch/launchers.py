"""Launchers. Each turns a layout into an argument list, with the binding spelled out."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from ..errors import InputError
from .layout import Layout
from .library import Mpi


@dataclass(frozen=True)
class Launcher:
    family: ClassVar[str]
    overlaps: ClassVar[bool] = True  # whether two jobs can share cores, as turns need

    path: str
    version: str

    def command(self, layout: Layout) -> list[str]:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return {}


class OpenMpi(Launcher):
    family = "openmpi"

    def command(self, layout: Layout) -> list[str]:
        start = [self.path, "-n", str(layout.ranks)]
        if layout.binding == "none":
            return [*start, "--oversubscribe", "--bind-to", "none"]
        mapping = f"ppr:{layout.ranks_per_node}:node:PE={layout.threads}"
        return [*start, "--map-by", mapping, "--bind-to", "core"]

    def environment(self) -> dict[str, str]:
        if os.geteuid() != 0:
            return {}
        return {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


class Hydra(Launcher):
    family = "mpich"

    def command(self, layout: Layout) -> list[str]:
        binding = "none" if layout.binding == "none" else f"core:{layout.threads}"
        counts = ["-n", str(layout.ranks), "-ppn", str(layout.ranks_per_node)]
        return [self.path, *counts, "-bind-to", binding]


_BANNERS = {"Open MPI": OpenMpi, "OpenRTE": OpenMpi, "HYDRA": Hydra}


@cache
def _identify(path: str) -> Launcher | None:
    answer = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30)
    for banner, kind in _BANNERS.items():
        if banner in answer.stdout:
            number = next((word for word in answer.stdout.split() if word[0].isdigit()), "")
            return kind(path, f"{kind.__name__} {number}")
    return None


def find_launcher(mpi: Mpi, named: str = "") -> Launcher:
    """The launcher that is named, or else the one that belongs to the library."""
    if named:
        path = shutil.which(named)
        launcher = _identify(path) if path else None
        if launcher is None:
            raise InputError(f"launcher {named!r} is not Open MPI's or MPICH's mpiexec.")
        return launcher
    for path in mpi.programs("mpiexec", "mpirun"):
        launcher = _identify(path)
        if launcher and launcher.family == mpi.family:
            return launcher
    raise InputError(
        f"no mpiexec on PATH belongs to the MPI library ({mpi.version}, {mpi.library}). "
        "Put that library's launcher on PATH, or name it with --launcher."
    )
