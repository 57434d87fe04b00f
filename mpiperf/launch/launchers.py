"""Launchers. Each turns a layout into an argument list, with the binding spelled out."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import ClassVar

from ..core import Binding, InputError, Layout, Mpi
from ..core.environment import matches
from ..system.cores import physical_cores
from .allocation import Allocation, AllocationSource

# Variables that are true of one host or one shell, and those that Open MPI passes on by itself.
_NOT_FORWARDED = (
    *("HOST", "HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_", "DISPLAY", "TMPDIR", "KRB5CCNAME"),
    *("SSH_*", "XDG_RUNTIME_DIR", "XDG_SESSION_*", "PBS_NODENUM", "PBS_VNODENUM", "PBS_TASKNUM"),
    *("FLUX_URI", "OMPI_*", "ORTE_*", "PMIX_*"),
)


@dataclass(frozen=True)
class Launcher:
    """options: the user's own words, which follow ours."""

    name: ClassVar[str]
    banner: ClassVar[str]  # a pattern in the answer to --version
    family: ClassVar[str] = "mpich"  # of the libraries that it can start; "" for any

    path: str
    version: str
    options: tuple[str, ...] = ()
    allocation: Allocation = field(default_factory=Allocation)

    def command(self, layout: Layout) -> list[str]:
        return self.stated(layout)

    def stated(self, layout: Layout) -> list[str]:
        """The command as a run's file records it: with nothing that names the user's variables."""
        return [self.path, *self.flags(layout), *self.options]

    def flags(self, layout: Layout) -> list[str]:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        if self.allocation.source != AllocationSource.SLURM:
            return {}
        # An mpiexec starts its daemons by srun. Those must share nodes, see every core, and get
        # our environment even in a job that was submitted with --export=NONE.
        return {"SLURM_OVERLAP": "1", "SLURM_CPU_BIND": "none", "SLURM_EXPORT_ENV": "ALL"}

    def _hosts(self, flag: str, layout: Layout, suffix: str = "") -> list[str]:
        hosts = self.allocation.hosts[: layout.nodes]
        return [flag, ",".join(host + suffix for host in hosts)] if hosts else []


class OpenMpi(Launcher):
    """Versions 4 and 5."""

    name, banner, family = "openmpi", "Open MPI|OpenRTE", "openmpi"

    def flags(self, layout: Layout) -> list[str]:
        mapping = f"ppr:{layout.ranks_per_host}:node"
        if layout.launcher_binds:
            mapping += f":PE={layout.threads}"
        elif layout.binding == Binding.NONE:
            mapping += ":OVERSUBSCRIBE"
        hosts = self._hosts("--host", layout, f":{layout.ranks_per_host * layout.threads}")
        return [
            *("-n", str(layout.ranks), *hosts),
            *("--map-by", mapping, "--bind-to", "core" if layout.launcher_binds else "none"),
        ]

    def environment(self) -> dict[str, str]:
        as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        return super().environment() | (as_root if os.geteuid() == 0 else {})

    def command(self, layout: Layout) -> list[str]:
        # Over ssh, Open MPI alone passes on only the variables that it is told to. Any may decide
        # what a program does, so all go. Its mca_base_env_list would lose a value that holds a =.
        names = sorted(os.environ) if self.allocation.hosts else []
        names = [
            name for name in names if name.isidentifier() and not matches(name, _NOT_FORWARDED)
        ]
        path, *words = self.stated(layout)
        return [path, *(word for name in names for word in ("-x", name)), *words]


class Hydra(Launcher):
    name, banner = "hydra", "HYDRA"

    def flags(self, layout: Layout) -> list[str]:
        hosts = self._hosts("-hosts", layout)
        if layout.emulated_nodes:
            # MPI takes each loopback address for a node, and shares no memory between them.
            loopback = (f"127.0.{n // 250}.{n % 250 + 1}" for n in range(layout.emulated_nodes))
            hosts = ["-launcher", "fork", "-hosts", ",".join(loopback)]
        binding = f"core:{layout.threads}" if layout.launcher_binds else "none"
        counts = ["-n", str(layout.ranks), "-ppn", str(layout.ranks_per_node)]
        return [*hosts, *counts, "-bind-to", binding]


class IntelMpi(Launcher):
    name, banner = "intel", r"Intel\(R\) MPI"

    def flags(self, layout: Layout) -> list[str]:
        pinning = {"I_MPI_PIN": "off"}
        if layout.launcher_binds:
            # A domain's size counts hardware threads.
            size = f"{layout.threads * len(physical_cores()[0])}:compact"
            pinning = {
                "I_MPI_PIN": "on",
                "I_MPI_PIN_DOMAIN": "core" if layout.threads == 1 else size,
                "I_MPI_PIN_ORDER": "compact",
            }
        return [
            *self._hosts("-hosts", layout),
            *(word for setting in pinning.items() for word in ("-genv", *setting)),
            *("-ppn", str(layout.ranks_per_host), "-n", str(layout.ranks)),
        ]

    def environment(self) -> dict[str, str]:
        # Otherwise a scheduler's own count for each node overrides -ppn.
        return super().environment() | {"I_MPI_JOB_RESPECT_PROCESS_PLACEMENT": "0"}


class Pals(Launcher):
    """Cray's mpiexec."""

    name, banner = "pals", r"^mpiexec version \d"

    def flags(self, layout: Layout) -> list[str]:
        binding = ["--depth", str(layout.threads), "--cpu-bind", "depth"]
        return [
            *("-n", str(layout.ranks), "--ppn", str(layout.ranks_per_host)),
            *self._hosts("--hosts", layout),
            *(binding if layout.launcher_binds else ["--cpu-bind", "none"]),
            "--no-transfer",  # a Python that is copied to the nodes loses its environment
        ]

    def stated(self, layout: Layout) -> list[str]:
        # PALS tells a rank its number, but not how many there are.
        return [*super().stated(layout), "env", f"PALS_NRANKS={layout.ranks}"]


class Srun(Launcher):
    name, family = "srun", ""

    def flags(self, layout: Layout) -> list[str]:
        # Since Slurm 22.05 a step inherits few of its job's counts, so each is repeated.
        counts = [f"--nodes={layout.nodes}", f"--ntasks={layout.ranks}"]
        counts += [f"--ntasks-per-node={layout.ranks_per_host}", *self._hosts("--nodelist", layout)]
        if layout.launcher_binds:
            binding = [f"--cpus-per-task={layout.threads}", "--threads-per-core=1"]
            binding += ["--cpu-bind=cores"]
        else:
            binding = [
                "--cpu-bind=none",
                *(["--overcommit"] if layout.binding == Binding.NONE else []),
            ]
        # Steps that take turns each get the whole of a node, so that they land on the same cores.
        sharing = ["--distribution=block:block", "--whole", "--overlap", "--kill-on-bad-exit=1"]
        return [*counts, *binding, *sharing]

    def environment(self) -> dict[str, str]:
        return {"SLURM_EXPORT_ENV": "ALL"}


class Flux(Launcher):
    name, family = "flux", ""

    def flags(self, layout: Layout) -> list[str]:
        if layout.launcher_binds:
            counts = [f"--ntasks={layout.ranks}", f"--cores-per-task={layout.threads}"]
        else:  # this form takes whole nodes, and as many tasks on them as it is told to
            counts = [f"--tasks-per-node={layout.ranks_per_host}"]
        hosts = ",".join(self.allocation.hosts[: layout.nodes])
        return [
            *("run", f"--nodes={layout.nodes}", *counts),
            *([f"--requires=host:{hosts}"] if hosts else []),
            f"--setopt=cpu-affinity={'per-task' if layout.launcher_binds else 'off'}",
            "--setopt=exit-on-error",
        ]


# A scheduler's own launcher, and what starts an allocation in which it works.
_OF_SCHEDULERS: dict[str, tuple[type[Launcher], AllocationSource, str]] = {
    Srun.name: (Srun, AllocationSource.SLURM, "Use `mpiperf submit`, or start this inside salloc."),
    Flux.name: (Flux, AllocationSource.FLUX, "Start this inside `flux alloc` or `flux batch`."),
}
_MPIEXECS = {kind.name: kind for kind in (OpenMpi, Hydra, IntelMpi, Pals)}
_Found = tuple[type[Launcher], str, str]  # the kind, the path and the version


@cache
def _identify(path: str) -> _Found | None:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    for kind in _MPIEXECS.values():
        if re.search(kind.banner, answer.stdout, re.MULTILINE):
            number = re.search(r"\d+\.[\w.]+", answer.stdout)
            return kind, path, f"{kind.__name__} {number[0] if number else ''}".strip()
    return None


def find_launcher(mpi: Mpi, named: str = "", allocation: Allocation | None = None) -> Launcher:
    """The launcher that is named, with any options; or else the one that belongs to the library."""
    allocation = allocation or Allocation()
    try:
        program, *options = shlex.split(named or allocation.launcher) or [""]
    except ValueError as error:
        raise InputError(f"launcher = {named or allocation.launcher!r}: {error}.") from None
    if Path(program).name == Flux.name and options[:1] == ["run"]:
        del options[0]
    kind, path, version = _named(mpi, program, allocation) if program else _own(mpi, allocation)
    return kind(path, version, tuple(options), allocation)


def _installed(mpi: Mpi) -> Iterator[_Found]:
    return filter(None, map(_identify, mpi.programs("mpiexec", "mpirun")))


def _own(mpi: Mpi, allocation: Allocation) -> _Found:
    """A library's own mpiexec surely speaks its protocol, which srun need not."""
    if allocation.source == AllocationSource.FLUX:  # an mpiexec would need ssh to reach its nodes
        return _schedulers_own(Flux.name, allocation)
    for found in _installed(mpi):
        if found[0].family == mpi.family:
            return found
    if allocation.source == AllocationSource.SLURM:
        return _schedulers_own(Srun.name, allocation)
    raise InputError(
        f"no mpiexec on PATH belongs to the MPI library ({mpi.version}, {mpi.library}). "
        "Put that library's launcher on PATH, or name it with --launcher."
    )


def _named(mpi: Mpi, program: str, allocation: Allocation) -> _Found:
    if Path(program).name.lower() in _OF_SCHEDULERS:
        return _schedulers_own(program if "/" in program else program.lower(), allocation)
    if kind := _MPIEXECS.get(program.lower()):
        found = next((found for found in _installed(mpi) if found[0] is kind), None)
        if not found and not allocation.assumed:
            raise InputError(f"launcher {program!r}: no mpiexec on PATH is of that kind.")
        return found or (kind, "mpiexec", kind.__name__)
    # Runs start in folders of their own, so a relative path would not be found.
    path = shutil.which(program)
    if path and (found := _identify(str(Path(path).absolute()))):
        return found
    raise InputError(
        f"launcher {program!r} is {'not a launcher that mpiperf knows' if path else 'not found'}. "
        f"Give the path of an mpiexec, or one of: {', '.join([*_MPIEXECS, *_OF_SCHEDULERS])}."
    )


def _schedulers_own(program: str, allocation: Allocation) -> _Found:
    kind, source, remedy = _OF_SCHEDULERS[Path(program).name.lower()]
    if allocation.assumed:
        return kind, program, kind.name
    if allocation.source != source:
        raise InputError(
            f"{kind.name} needs a {source.title()} allocation, or each run would queue on its own "
            f"and land on other nodes. {remedy}"
        )
    if not (path := shutil.which(program)):
        raise InputError(f"launcher {program!r} is not found: put it on PATH.")
    return kind, str(Path(path).absolute()), kind.name
