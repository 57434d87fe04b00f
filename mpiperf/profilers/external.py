"""What the back ends of other people's tools share."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ..core import Mpi, Unavailable
from ..native.build import Library
from ..system.libraries import mentions
from . import in_rank
from .interface import Command, Options, Profiler
from .locate import find_file, loader_settings
from .pmpi import forward

SPARE_CHILDREN = f"{in_rank.__name__}:spare_children"
_COMPILER_HOOKS = ("__cyg_profile_func_enter", "scorep_plugin_enter_region", "__VT_IntelEntry")
_REGIONS = Library("regions", ("regions.c",))


class External(Profiler):
    """files: the names of the program or library to look for. module: see `find_file`."""

    defaults: ClassVar[Options] = {"path": "", "args": []}
    typed_options = True
    files: ClassVar[tuple[str, ...]] = ()
    module: ClassVar[str] = ""
    python_only: ClassVar[bool] = False

    @property
    def args(self) -> list[str]:
        return list(self.options["args"])

    def locate(self) -> Path:
        return find_file(self.files, self.module, self.options["path"])

    def check(self, mpi: Mpi, python: bool) -> None:
        if self.python_only and not python:
            raise Unavailable(f"{self.files[0]} profiles only apps and Python scripts")
        self.locate()
        if self.options.get("regions"):
            try:
                _REGIONS.build(mpi)
            except Unavailable as reason:
                raise Unavailable(
                    f"regions reach it through a small C library, and {reason}. "
                    "To do without, set regions = false in its table"
                ) from None

    def with_regions(self, command: Command, mpi: Mpi, interface: str) -> Command:
        """`interface` is one that regions.c knows."""
        if not self.options["regions"]:
            return command
        # The marks are functions too, and a tool aborts if a region outlasts its function.
        if any(mentions(Path(command.program[0]), hook) for hook in _COMPILER_HOOKS):
            note = "The compiler instrumented this build's functions, so no region was passed on."
            return replace(command, notes=(*command.notes, note))
        command = command.with_preload(_REGIONS.path(mpi)).with_env(MPIPERF_REGIONS_TO=interface)
        return replace(command, regions=True)


class Interposer(External):
    """A tool that comes between the program and MPI, and so is built for one MPI."""

    defaults: ClassVar[Options] = {"path": "", "forward": True, "check_calls": True}
    counts_mpi = True
    switchable = True

    def library(self, mpi: Mpi) -> Path:
        """The library that holds its MPI wrappers."""
        return self.locate()

    def attach(self, command: Command, mpi: Mpi, output: Path) -> Command:
        raise NotImplementedError

    def _forwards(self, mpi: Mpi) -> bool:
        return self.options["forward"] and not mentions(self.library(mpi), "MPI_Allreduce_c")

    def check(self, mpi: Mpi, python: bool) -> None:
        super().check(mpi, python)
        loader_settings(self.library(mpi), mpi)
        if self._forwards(mpi):
            forward.check(mpi)

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        command = command.with_env(**loader_settings(self.library(mpi), mpi))
        if self._forwards(mpi):
            command = forward.wrap(command, mpi)
        return self.attach(command, mpi, output)
