"""What is measured unasked, to explain a time: a study's extra launches, and a run's tools."""

import sys
from dataclasses import replace
from pathlib import Path

from ...core import Arm, Binding, Case, Kind, Program, Scaling
from ...launch import wrapped
from ...profilers.toolset import Toolset, find_tools
from ...system.libraries import mentions
from .spec import Spec
from .study import Study

PROBED_BLOCKS = 3
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh")
_UNCOUNTED = "MPI calls were not counted:"


def is_wanted(study: Study) -> bool:
    if study.spec.tune or study.spec.partition:
        return False
    if study.spec.probe is not None:
        return study.spec.probe
    # Times on shared cores mean little, and so would their explanation.
    return len({case.layout for case in study.cases if case.layout.binding != Binding.NONE}) > 1


def sharing_probe_s(spec: Spec) -> float:
    """How long each of a partitioning's probes times its loops."""
    return min((spec.budget or 0.0) / 24, 2.5)


def extra_launches(study: Study) -> int:
    probed = len({case.conditions for case in study.cases})
    blocks = min(PROBED_BLOCKS, study.spec.blocks or PROBED_BLOCKS)
    profiled = 0 if study.spec.scaling == Scaling.COPIES else len(study.cases)
    return profiled + blocks * probed if is_wanted(study) else 0


def default_tools(study: Study) -> tuple[Arm, Toolset]:
    """For a run that names no profiler: `mpi` joins the timers wherever it is sure to fit.

    An app's kernels explain its time already.
    """
    case, notes = study.cases[0], _why_uncounted(study.cases[0].program)
    sampler = "+functions" if can_be_sampled(case.program) else ""
    if _shows_mpi(study, case):
        every = unasked_tools(name := f"timers+mpi{sampler}", study.spec)
        reason = every.why_unavailable(study.mpi_of(case), case.program.kind == Kind.SCRIPT)
        if not reason:
            return Arm(name), every
        notes = (f"{_UNCOUNTED} {reason}.",)
    name = f"timers{sampler}"
    return Arm(name), replace(unasked_tools(name, study.spec), notes=notes)


def unasked_tools(name: str, spec: Spec, home: Path = Path()) -> Toolset:
    """A run that leaves these no profile is still kept."""
    optional = {tool: {"required": False} for tool in ("mpi", "functions", "cuda")}
    return find_tools(name, {**spec.tool_tables, **optional}, home)


def can_be_sampled(program: Program) -> bool:
    """A container may have an older C library than the one that the sampler was built for."""
    is_elsewhere = wrapped.was_corrected(program.wrapper_key) and not program.mpi
    return not (program.in_container or is_elsewhere)


def _shows_mpi(study: Study, case: Case) -> bool:
    """For a shell script a guess will do, since it is checked before the program starts."""
    program, file = case.program, Path(case.program.path)
    if program.kind == Kind.SCRIPT:
        found = file.is_file() and wrapped.of_python_script(file, sys.executable)
        return found == study.mpi_of(case)
    if program.kind == Kind.APP or program.mpi:
        return bool(program.mpi)
    is_shell = file.name in _SHELLS or (wrapped.text_of(file) and not wrapped.python_of(file))
    is_joined = case.layout.binding == Binding.EXTERNAL and not case.launch
    if not is_shell or is_joined or program.in_container:
        return False
    is_elsewhere = wrapped.was_corrected(program.wrapper_key)
    return not is_elsewhere and study.launcher_of(case).family in ("", study.mpi.family)


def _why_uncounted(program: Program) -> tuple[str, ...]:
    if program.in_container or wrapped.was_corrected(program.wrapper_key):
        return (
            f"{_UNCOUNTED} the program's MPI lies in its container. Install mpiperf there, and put "
            "it before the program: mpirun -n 4 apptainer exec IMAGE mpiperf run ./solver.",
        )
    if program.kind == Kind.EXECUTABLE and mentions(Path(program.path), "MPI_Init"):
        return (
            f"{_UNCOUNTED} {program.name} loads no MPI library, so MPI may be linked into it. "
            "Link it to a shared one, or add marks.",
        )
    return ()
