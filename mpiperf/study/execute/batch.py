"""A study as a batch job: its script, what it may cost, and queueing it."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from ...core import Binding, InputError
from ...launch import directives, schedulers
from ...launch.allocation import assume
from ...launch.site import Site
from ...store.load import readable_runs
from ...system.text import many
from ..plan import dry_run
from ..plan.folder import BATCH
from ..plan.owner import check_owner
from ..plan.planner import plan
from ..plan.spec import Spec
from ..plan.study import Study
from .claim import create


@dataclass(frozen=True)
class Batch:
    study: Study
    site: Site
    scheduler: str
    folder: Path
    script: str

    def summary(self) -> Iterator[str]:
        nodes, site = _nodes(self.study), self.site
        node_hours = site.jobs * nodes * site.walltime / 3600
        yield from dry_run.summary(self.study)
        yield (
            f"{many(site.jobs, 'job')} of {many(nodes, 'node')} for {_clock(site.walltime)}: "
            f"at most {node_hours:,.2f} node-hours."
        )


def _nodes(study: Study) -> int:
    return max(case.layout.nodes for case in study.cases)


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def prepare(
    spec: Spec, file: Path, folder: Path, site: Site, site_file: Path | None, flags: Sequence[str]
) -> Batch:
    """Refuse now whatever the job would refuse after its wait in the queue."""
    scheduler = site.scheduler or schedulers.installed_scheduler()
    site = site.model_copy(update={"scheduler": scheduler})
    file, folder = file.absolute(), folder.absolute()
    if scheduler == "slurm" and "\\" in str(folder):
        raise InputError(f"Slurm cannot write a log under {folder}: give -o a path with no \\.")
    study = plan(spec, file.parent, allocation=assume(site))
    if check_owner(folder, study) and _has_emulated_nodes(folder):
        raise InputError(f"{folder} holds runs on emulated nodes: give -o a new folder.")

    _check_reach(site, study, [file, folder, *filter(None, [site_file])])

    busiest = max(case.layout.ranks_per_node * case.layout.threads for case in study.cases)
    unbound = any(case.layout.binding == Binding.NONE for case in study.cases)
    python = [sys.executable, "-P", "-m", "mpiperf"]
    nodes = _nodes(study)
    cores = site.cores_per_node or (study.allocation.cores if unbound else busiest)
    size = {"nodes": nodes, "cores_per_node": cores, "cores": nodes * cores}
    values = {
        # A scheduler expands patterns in a log's name, and some limit a job's to 15 characters.
        "name": "mp-" + re.sub(r"[^A-Za-z0-9_.-]", "_", file.stem)[:12],
        **size,
        "walltime": _clock(site.walltime),
        "walltime_s": site.walltime,
        **site.model_dump(include={"account", "modules", "setup"}),
        "queue": site.queue_for(nodes),
        "directives": directives.fill(site.directives, size),
        "site": site_file or "",
        "folder": file.parent,
        "command": [*python, "study", file, "-o", folder, *flags],
    }
    template = site_file.parent / site.template if site_file and site.template else None
    script = schedulers.render(scheduler, values, template, site.drop)
    return Batch(study, site, scheduler, folder, script)


def _check_reach(site: Site, study: Study, named: Sequence[Path]) -> None:
    """The job must find its own files, the program's, and mpiperf with its Python."""
    files = {file for case in study.cases for file in study.files(case)}
    for path in (*named, *sorted(files), Path(sys.executable), Path(__file__)):
        for folder in site.login_only:
            if path.is_relative_to(folder) or path.resolve().is_relative_to(Path(folder).resolve()):
                raise InputError(
                    f"the job needs {path}, and the site's compute nodes have no {folder}: "
                    "put it on a file system that they have."
                )


def _has_emulated_nodes(folder: Path) -> bool:
    firsts = (run for case in folder.glob("case-*") for run in islice(readable_runs(case), 1))
    return any(run.case.layout.emulated_nodes for run in firsts)


def describe(batch: Batch) -> Iterator[str]:
    """The script, then all else as its comments, so that the output can itself be submitted."""
    command = shlex.join(schedulers.submit_command(batch.scheduler, batch.folder / BATCH))
    lines = [*batch.summary(), f"It is given to `{command}` in {batch.folder / BATCH}."]
    lines += [line.removeprefix("# ") for line in dry_run.launches(batch.study, batch.folder)]
    yield batch.script
    yield dry_run.comment("\n".join(lines))


def submit(batch: Batch) -> Iterator[str]:
    """Yields each job's id. A job waits for the one before it, and resumes what that left."""
    batch.study.launcher  # noqa: B018  (a missing launcher is refused before a folder is made)
    logs = batch.folder / BATCH
    create(logs)
    _keep_script(logs, batch.script)
    job = ""
    for _ in range(batch.site.jobs):
        job = schedulers.submit(batch.scheduler, batch.script, logs, after=job)
        yield job


def _keep_script(folder: Path, script: str) -> None:
    """Save a copy as job.sh, or as job.2.sh and so on if another script has that name."""
    content = os.fsencode(script)
    for number in count(1):
        file = folder / ("job.sh" if number == 1 else f"job.{number}.sh")
        if not os.path.lexists(file):
            file.write_bytes(content)
        if file.is_file() and file.read_bytes() == content:
            return
