"""Try on every node of an allocation what a study will need there, before hours are spent."""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from ...core import mismatch
from ...core.environment import recorded, settings
from ...launch.resident import resident
from ...profilers.pmpi.libraries import PROFILER
from ...rank import node_facts
from ...rank.node_facts import Questions, Sighting, read_answer
from ...system.text import many, some
from ..judge.placement import misplacement
from ..plan.study import Study

_FIRST_LAUNCH_S = 60
_FURTHER_LAUNCH_S = 15  # or five times what the first took
_MOST_RESIDENT = 6  # four profilers, the baseline and the control


class Diagnosis(NamedTuple):
    name: str
    usable: bool
    detail: str


def examine_nodes(study: Study, folder: Path) -> Iterator[Diagnosis]:
    """The study's one case spans the allocation. `folder` is new, and where results would go."""
    layout, cache = study.cases[0].layout, PROFILER.path(study.mpi).parent
    with ExitStack() as stack:
        try:
            cache.mkdir(parents=True, exist_ok=True)
            # A node may have a cache of its own at the same path, but not this new folder in it.
            in_cache = stack.enter_context(tempfile.TemporaryDirectory(dir=cache))
        except OSError:
            in_cache = str(cache / "absent")
        names = list(settings(recorded(os.environ)))
        questions = json.dumps(asdict(Questions(layout.pins, [str(folder), in_cache], names)))
        argv = [*study.launcher.command(layout), sys.executable, "-P", "-m", node_facts.__name__]

        def launch(limit_s: float) -> tuple[list[Sighting], str]:
            one = stack.enter_context(resident([*argv, questions], study.launcher.environment()))
            problem = one.wait(read_answer, limit_s)
            return read_answer(one.output()), problem

        began = time.monotonic()
        ranks, problem = launch(_FIRST_LAUNCH_S)
        took_s = time.monotonic() - began
        yield _nodes(study, ranks, problem, took_s)
        if len(ranks) != layout.ranks:
            return
        remedy = "give --folder, and a study's -o, a path on a shared file system"
        yield _shared("shared folder", folder.parent, str(folder), ranks, remedy)
        yield _shared(
            "shared cache", cache, in_cache, ranks, "point XDG_CACHE_HOME at a shared one"
        )
        yield _environment(ranks, names)
        yield _gpus(ranks)
        limit_s = max(_FURTHER_LAUNCH_S, 5 * took_s)
        yield _residents(study.allocation.resident_jobs, lambda: launch(limit_s)[1])


def _nodes(study: Study, ranks: Sequence[Sighting], problem: str, took_s: float) -> Diagnosis:
    layout = study.cases[0].layout
    if not problem and len(ranks) != layout.ranks:
        why = mismatch(study.launcher.version, study.mpi.version)
        problem = f"the world has {many(len(ranks), 'rank')}: {why}"
    problem = problem or misplacement(layout, [rank.placement for rank in ranks])
    if not problem and len(mpis := {rank.mpi: rank.placement.host for rank in ranks}) > 1:
        problem = some(f"{host} loads {mpi}" for mpi, host in mpis.items())
    if problem:
        return Diagnosis("nodes", False, f"{layout}: {problem}")
    hosts = some(rank.placement.host for rank in ranks)
    return Diagnosis("nodes", True, f"{layout}: started on {hosts} in {took_s:.1f} s")


def _shared(name: str, path: Path, tried: str, ranks: Sequence[Sighting], remedy: str) -> Diagnosis:
    refused = {rank.placement.host: why for rank in ranks if (why := rank.refusals[tried])}
    if not refused:
        return Diagnosis(name, True, f"every node writes in {path}")
    causes = some(refused.values())
    return Diagnosis(
        name, False, f"{some(refused)} cannot write in this host's {path} ({causes}): {remedy}"
    )


def _environment(ranks: Sequence[Sighting], names: Sequence[str]) -> Diagnosis:
    wrong = [
        f"{name} is {'unset' if value is None else repr(value)} on {rank.placement.host}"
        for rank in ranks
        for name, value in rank.variables.items()
        if value != os.environ[name]
    ]
    if wrong:
        remedy = "look at the launcher's options and the nodes' login scripts"
        return Diagnosis("environment", False, f"{some(wrong)}, unlike here: {remedy}")
    return Diagnosis(
        "environment", True, f"every rank has the {many(len(names), 'recorded setting')}"
    )


def _gpus(ranks: Sequence[Sighting]) -> Diagnosis:
    """By bus id, since ranks that are each given one GPU all call theirs number 0."""
    name = "GPUs by rank"
    if not any(rank.gpus for rank in ranks):
        return Diagnosis(name, False, "no rank sees a CUDA device")
    if blind := [f"rank {n} on {r.placement.host}" for n, r in enumerate(ranks) if not r.gpus]:
        return Diagnosis(name, False, f"no CUDA device is seen by {some(blind)}")
    devices = {(rank.placement.host, bus) for rank in ranks for bus in rank.gpus}
    gpus, users = Counter(host for host, _ in devices), Counter(r.placement.host for r in ranks)
    sharing = [host for host in users if gpus[host] < users[host]]
    seen = some(f"rank {n} sees {' '.join(r.gpus)}" for n, r in enumerate(ranks))
    verdict = f"ranks share one on {some(sharing)}" if sharing else "each rank can have its own"
    return Diagnosis(name, True, f"{many(len(devices), 'GPU')}, and {verdict}: {seen}")


def _residents(stated: int | None, launch_another: Callable[[], str]) -> Diagnosis:
    """One launch is resident already. stated: the site's limit, which is not tried past."""
    wanted, count, problem = min(stated or _MOST_RESIDENT, _MOST_RESIDENT), 1, ""
    while count < wanted and not (problem := launch_another()):
        count += 1
    if problem:
        detail = (
            f"{count} at once, and not {count + 1} ({problem}): "
            f"put resident_jobs = {count} in the site file"
        )
    else:
        detail = f"{count} at once" + (", the site's limit" if count == stated else " at least")
    if count == 1:
        detail += ". Arms cannot take turns"
    return Diagnosis("resident jobs", count > 1 and not (stated and problem), detail)
