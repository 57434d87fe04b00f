"""From a spec to its cases and arms. Whatever cannot work is refused here, before any launch."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from .. import apps
from ..errors import InputError, unknown
from ..launch.launchers import Launcher, find_launcher
from ..launch.layout import Layout, cores_here, memory_here
from ..launch.library import Mpi
from ..profilers.arms import Arm, find_arm
from ..store.format import BASELINE, SECOND_BASELINE
from . import target as targets
from .spec import DEFAULT_BLOCKS, Spec

MAX_RUNS = 100_000
PLAIN_BLOCKS = 3  # whole launches beside turns, for start-up, shutdown and the tool's profile


@dataclass(frozen=True)
class Case:
    number: int
    params: Mapping[str, Any]
    layout: Layout
    points: int = 0
    inputs: Mapping[str, Path] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # for the ranks; stored with the run

    @property
    def values(self) -> dict[str, Any]:
        """What placeholders stand for."""
        return _values(self.params, self.layout)


@dataclass(frozen=True)
class Study:
    """`home` is the folder that the spec's paths are relative to."""

    spec: Spec
    home: Path
    target: targets.Target
    mpi: Mpi
    cases: tuple[Case, ...]
    arms: tuple[Arm, ...]
    skipped: tuple[str, ...] = ()

    @property
    def compares(self) -> bool:
        return self.arms[0].name == BASELINE

    @cached_property
    def launcher(self) -> Launcher:
        return find_launcher(self.mpi, self.spec.launcher)

    def target_of(self, arm: Arm) -> targets.Target:
        return targets.find_command(arm.command, self.home) if arm.command else self.target

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the numbers. A folder holds the runs of one identity."""
        programs = (self.target_of(arm).program.partition(".py:") for arm in self.arms)
        files = {Path(stem + suffix[:-1]) for stem, suffix, _ in programs if stem[0] == "/"}
        files |= {file for case in self.cases for file in case.inputs.values()}
        return {
            "spec": self.spec.model_dump(exclude_defaults=True, exclude={"timeout", "fail_above"}),
            "files": sorted(f"{file.name} {_sha256(file)}" for file in files),
            "mpi": self.mpi.version,
        }

    @cached_property
    def seed(self) -> int:
        text = json.dumps(self.identity["spec"], sort_keys=True).encode()
        derived = int.from_bytes(hashlib.sha256(text).digest()[:4])
        return derived if self.spec.seed is None else self.spec.seed


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _values(params: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    return {"ranks": layout.ranks, "nodes": layout.nodes, "threads": layout.threads, **params}


def plan(spec: Spec, home: Path, launched: bool = False) -> Study:
    """`launched` says that someone else's launcher has already placed the ranks."""
    home = home.resolve()
    target = (
        targets.find_app(spec.app, home) if spec.app else targets.find_command(spec.command, home)
    )
    arms = [find_arm(name, spec.tool_tables) for name in spec.profilers or ["timers"]]
    if spec.profilers:
        arms = [Arm(BASELINE), *arms, Arm(SECOND_BASELINE)]
    _check_size(spec, len(arms))

    skipped: list[str] = []
    layouts = list(_layouts(spec, skipped, launched))
    if not layouts:
        raise InputError(f"no layout can exist: {skipped[0]}.")
    sweeps = [list(dict.fromkeys(values)) for values in spec.params.values()]
    cases = [
        _case(number, spec, target, home, dict(zip(spec.params, values, strict=True)), layout)
        for number, (values, layout) in enumerate(product(product(*sweeps), layouts))
    ]
    study = Study(spec, home, target, target.mpi(), tuple(cases), tuple(arms), tuple(skipped))
    if target.kind != "app":
        _check_placeholders(study)
    return study


def planned_runs(spec: Spec, cases: int, arms: int) -> int:
    """The runs of a study whose block count is fixed; a precision or a budget decides its own."""
    plain = PLAIN_BLOCKS if spec.profilers and spec.method == "turns" else 0
    return cases * arms * ((spec.blocks or DEFAULT_BLOCKS) + plain)


def _check_size(spec: Spec, arms: int) -> None:
    sweeps: list[list[Any]] = [spec.ranks, spec.ranks_per_node or [1], spec.threads]
    sweeps += spec.params.values()
    runs = planned_runs(spec, math.prod(map(len, sweeps)), arms)
    if runs > MAX_RUNS:
        raise InputError(
            f"the study has {runs:,} runs, and the limit is {MAX_RUNS:,}: "
            "sweep fewer values, use fewer blocks, or split it."
        )


def _layouts(spec: Spec, skipped: list[str], launched: bool) -> Iterator[Layout]:
    cores = cores_here()
    sweep = product(spec.ranks, spec.ranks_per_node or [0], spec.threads)
    for ranks, per_node, threads in dict.fromkeys(sweep):
        per_node = per_node or ranks
        if ranks % per_node:
            skipped.append(f"{ranks} rank(s) do not fill nodes of {per_node}")
        elif launched:
            yield Layout(ranks, per_node, threads, "external")
        elif ranks > per_node:
            skipped.append(f"{ranks} ranks at {per_node} per node need more than this one node")
        elif per_node * threads <= cores:
            yield Layout(ranks, per_node, threads)
        elif spec.oversubscribe:
            yield Layout(ranks, per_node, threads, "none")
        else:
            raise InputError(
                f"{per_node} rank(s) of {threads} thread(s) need {per_node * threads} cores, and "
                f"this node has {cores}. Use fewer, or allow it with --oversubscribe "
                "(oversubscribe = true); the times will then mean little."
            )


def _case(
    number: int,
    spec: Spec,
    target: targets.Target,
    home: Path,
    params: dict[str, Any],
    layout: Layout,
) -> Case:
    planned = apps.Plan(params)
    if target.kind == "app":
        planned = apps.plan_case(apps.resolve(target.program), params, layout.ranks)
        needed, available = planned.memory_bytes / layout.nodes, memory_here()
        if needed > available and layout.binding != "external":
            raise InputError(
                f"{target.name} with {params} needs {needed / 1e9:,.1f} GB on each node, and "
                f"{available / 1e9:,.1f} GB are available. Use a smaller grid or more nodes."
            )
    values = _values(planned.params, layout)
    patterns = [*spec.inputs, *targets.named_files(target, values, home)]
    inputs = targets.find_inputs(patterns, values, home)
    return Case(number, planned.params, layout, planned.points, inputs)


def _check_placeholders(study: Study) -> None:
    """A parameter that reaches nothing would be swept to no effect, and look like a result."""
    spec = study.spec
    files = {file for case in study.cases for file in case.inputs.values()}
    texts = [*spec.command, *spec.inputs, *filter(None, map(targets.template, files))]
    used = targets.placeholders([*texts, json.dumps(spec.tool_tables)])
    for name in spec.params.keys() - used:
        hint = f" They use {{{'}, {'.join(sorted(used))}}}." if used else ""
        raise InputError(
            f"the parameter {name!r} is used nowhere: put {{{name}}} in the command "
            f"or in an input file.{hint}"
        )
    known = study.cases[0].values
    for word in study.target.arguments:
        for name in targets.placeholders([word]) - known.keys():
            if word.rpartition("=")[2] == f"{{{name}}}":
                raise unknown("placeholder", name, known)
