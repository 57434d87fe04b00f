"""The launches that explain a layout's time. They are not samples; their tables join a run's file.

machine: rank/python/probe.py, at each layout and environment, in its first few blocks.
communication, useful, and those by site and function: one run of each case under our profilers.
sharing and link, of a partitioning: rank/python/sharing_probe.py; and probe.py on two nodes.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...core import (
    NOT_CHECKED,
    TOKENS,
    Arm,
    Binding,
    Case,
    Cause,
    Fault,
    InputError,
    Kind,
    Layout,
    Profile,
    Program,
    Run,
    Scaling,
    Status,
    Tables,
)
from ...core.activity import SAMPLER_TABLES
from ...launch import library
from ...profilers import toolset as toolsets
from ...rank.record import Record
from ...system import owned
from ..judge.outcome import Outcome
from ..judge.validity import Verdict, judge
from ..plan.folder import Folder
from ..plan.probes import PROBED_BLOCKS, can_be_sampled, is_wanted, sharing_probe_s
from ..plan.study import Study
from ..plan.trial import Trial
from .launch import Machine

_PROBE = Program("probe", Kind.APP, "mpiperf.rank.python.probe:app", python=(sys.executable,))
_SHARING_PROBE = replace(_PROBE, path="mpiperf.rank.python.sharing_probe:app")
_PROBE_TIMEOUT_S = 600.0
_BY_SITE = ("mpi_ranks", "mpi_sites", "mpi_site_names", *SAMPLER_TABLES)
_Measure = Callable[[Machine, Outcome, Path], Tables]


class _Unexplained(Exception):
    """A launch gave nothing. The message says why."""

    def __init__(self, reason: str, fault: Fault | None = None) -> None:
        super().__init__(reason)
        self.fault = fault


def extended(
    machine: Machine, folder: Folder, earlier: Sequence[Run], outcome: Outcome, verdict: Verdict
) -> Verdict:
    """The verdict on a run, with the tables that are due. A launch that fails leaves a note."""
    study, case = outcome.trial.study, outcome.trial.case
    arm = TOKENS if study.spec.partition else study.arms[0]
    done = sum(run.arm == arm and run.is_valid for run in earlier)
    if outcome.trial.arm != arm or not verdict.status.is_valid or done >= PROBED_BLOCKS:
        return verdict

    doubtful = verdict.checks["world_size"] == NOT_CHECKED and _may_be_copies(study, case)
    tables: Tables = {}
    notes, where = [], folder.unfinished(case, "explain")
    if study.spec.partition:
        due = _due_after_tokens(study, not done, verdict.profiles[0].tables)
    else:
        due = _due(outcome.trial, not done, doubtful)
    for subject, measure in due.items():
        try:
            tables = {**tables, **measure(machine, outcome, where)}
        except (_Unexplained, InputError) as cause:
            fault = cause.fault if isinstance(cause, _Unexplained) else None
            if doubtful and fault and (wrong := _wrong_world(study, fault)):
                return Verdict(Status.INVALID, wrong, {**verdict.checks, "world_size": wrong})
            notes.append(f"{subject} could not be measured: {str(cause).splitlines()[0]}")
        finally:
            owned.remove_tree(where)

    own = {name for profile in verdict.profiles for name in profile.tables}
    tables = {name: table for name, table in tables.items() if name not in own}
    profiles = [*verdict.profiles, Profile(None, tables=tables)]
    return replace(verdict, profiles=profiles, notes=[*verdict.notes, *notes])


def _due(trial: Trial, is_first: bool, doubtful: bool) -> dict[str, _Measure]:
    """Each launch that should follow this trial, by what it measures."""
    study, case, wanted = trial.study, trial.case, is_wanted(trial.study)
    due: dict[str, _Measure] = {}
    if is_first and (wanted or doubtful) and case.scaling != Scaling.COPIES:
        due["The time spent in MPI" if wanted else "The size of MPI's world"] = _profile
    alike = (other.key for other in study.cases if other.conditions == case.conditions)
    if wanted and not case.launch and next(alike, case.key) == case.key:
        due["The machine's speeds"] = _probe_machine
    return due


def _due_after_tokens(study: Study, is_first: bool, found: Tables) -> dict[str, _Measure]:
    due: dict[str, _Measure] = {"The gain from an idle node": partial(_probe_sharing, found)}
    asked = study.spec.partition
    is_given = asked and asked.link_gb_per_s and asked.latency_us
    if is_first and study.allocation.nodes > 1 and not is_given:
        due["The link between nodes"] = _probe_link
    return due


def _may_be_copies(study: Study, case: Case) -> bool:
    """The wrong launcher starts so many copies of rank 0, and only `mpi` can tell.

    srun starts any library, and a wrapper may be given the launcher of another.
    """
    is_unsure = case.program.wrapper_key or not study.launcher_of(case).family
    return case.layout.ranks > 1 and bool(is_unsure)


def _wrong_world(study: Study, fault: Fault) -> str:
    if fault.kind == Cause.WRONG_MPI and study.launcher.family == study.mpi.family:
        return (
            f"the launcher ({study.launcher.version}) does not match the program's MPI library: "
            f"{fault}"
        )
    return str(fault) if fault.kind == Cause.WRONG_WORLD else ""


def _run(machine: Machine, trial: Trial) -> tuple[Sequence[Record], Sequence[Profile]]:
    (outcome,) = machine.attempt(trial)
    verdict = judge(outcome)
    if not verdict.status.is_valid:
        raise _Unexplained(verdict.reason, verdict.fault)
    return outcome.records, verdict.profiles


def _probe_machine(machine: Machine, after: Outcome, where: Path) -> Tables:
    _require_same_mpi(after.trial)
    trial = _probe_trial(after.trial, where, _PROBE, after.trial.case.layout)
    return {"machine": _probe(machine, trial, "machine")}


def _probe_link(machine: Machine, after: Outcome, where: Path) -> Tables:
    """From the cores that the job's first rank would have on each of two nodes."""
    _require_same_mpi(after.trial)
    own = after.trial.case.layout
    layout = Layout(2, 1, binding=own.binding, pins=own.pins[:1]) if own.pins else Layout(2, 1)
    trial = _probe_trial(after.trial, where, _PROBE, layout, only_link=True)
    return {"link": _probe(machine, trial, "machine")}


def _require_same_mpi(trial: Trial) -> None:
    mpi = library.of_python()
    if mpi.library.resolve() != trial.mpi.library.resolve():
        raise _Unexplained(
            f"mpi4py loads {mpi.library}, and the program {trial.mpi.library}. "
            "Set MPI4PY_LIBMPI to the program's library."
        )


def _probe_sharing(found: Tables, machine: Machine, after: Outcome, where: Path) -> Tables:
    """On one node, with arrays the size of the data that the program's ranks touched."""
    levels = sorted(set(map(int, found["token_levels"]["ranks_per_node"])), reverse=True)
    size = int(np.median(found["token_ranks"]["touched_bytes"]))
    params = {"levels": levels, "bytes": size, "seconds": sharing_probe_s(after.trial.study.spec)}
    layout = after.trial.case.layout
    if layout.binding == Binding.EXTERNAL:
        fits = levels[0] * layout.threads <= after.trial.study.allocation.cores
        layout = replace(layout, binding=Binding.PACKED if fits else Binding.NONE)
    layout = replace(layout, ranks=levels[0], ranks_per_node=levels[0], emulated_nodes=0)
    trial = _probe_trial(after.trial, where, _SHARING_PROBE, layout, **params)
    return {"sharing": _probe(machine, trial, "sharing")}


def _probe_trial(
    after: Trial, where: Path, program: Program, layout: Layout, **params: object
) -> Trial:
    changes = {"timeout": _PROBE_TIMEOUT_S, "inputs": [], "prepare": []}
    study = replace(after.study, spec=after.study.spec.model_copy(update=changes))
    case = Case(after.case.number, program, {"steps": 0, **params}, layout, env=after.case.env)
    return Trial.in_block(study, case, Arm("probe"), where, after.tuning, toolsets.Toolset())


def _probe(machine: Machine, trial: Trial, table: str) -> Mapping[str, ArrayLike]:
    parts = [record.tables()[table] for record in _run(machine, trial)[0]]
    ranks = np.repeat(np.arange(len(parts)), [len(part["probe"]) for part in parts])
    return {"rank": ranks} | {c: np.concatenate([part[c] for part in parts]) for c in parts[0]}


def _profile(machine: Machine, after: Outcome, where: Path) -> Tables:
    study, plain = after.trial.study, replace(after.trial.case, coupling=None)
    names = "mpi+functions" if is_wanted(study) and can_be_sampled(plain.program) else "mpi"
    arm = replace(after.trial.arm, name="mpi")
    tools = toolsets.find_tools(names, {"functions": {"required": False}})
    trial = Trial.in_block(study, plain, arm, where, after.trial.tuning, tools)
    records, profiles = _run(machine, replace(trial, main_loop=after.records[0].main_loop))
    found = {name: table for profile in profiles for name, table in profile.tables.items()}
    # As in a run's own times, the first step is start-up. With no later one, the whole run counts.
    stepped = max(0, len(records[0].main_loop_s()) - 1)
    totals: dict[tuple[str, int], list[int]] = defaultdict(lambda: [0, 0])
    for table in ("mpi_sizes", "mpi_started"):
        sizes = found.get(table, {})
        for row in (
            dict(zip(sizes, cells, strict=True)) for cells in zip(*sizes.values(), strict=True)
        ):
            if row["phase"] == "steps" or not stepped:
                name = row["name"].removesuffix("_init") if table == "mpi_started" else row["name"]
                total = totals[name, row["max_bytes"]]
                total[:] = total[0] + row["calls"], total[1] + max(0, row["bytes"])

    ranks = found["mpi_ranks"]
    useful = {"rank": ranks["rank"], "steps": [stepped] * len(records)}
    calls = [(name, *total) for (name, _), total in totals.items()]
    communication = dict(zip(("name", "calls", "bytes"), zip(*calls, strict=True), strict=False))
    tables: dict[str, Mapping[str, ArrayLike]] = {
        "useful": useful | {"run_s": ranks["run_s"], "useful_s": ranks["useful_s"]}
    }
    if is_wanted(study):
        tables |= {name: found[name] for name in _BY_SITE if name in found}
    return tables | ({"communication": communication} if calls else {})
