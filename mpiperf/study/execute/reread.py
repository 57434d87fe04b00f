"""Bring a study's finished runs up to its present metrics and checks, from their stored output."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core import PASSED, Purpose, Run
from ...store.read import read_run
from ...store.reread import keep
from ..judge.output import Read, check_key, read_output, reference_for, require_metrics
from ..plan.spec import Spec
from ..plan.study import Study


def reread(study: Study, cases: Sequence[list[Run]]) -> None:
    """Each case's list is changed in place. Nothing is stored if a metric is found nowhere."""
    reads = [_reread(study, runs) for runs in cases]
    require_metrics([read for own in reads for read in own])
    for runs, own in zip(cases, reads, strict=True):
        stored = {run.id: run for run in runs}
        runs[:] = [read.run for read in own]
        for run in runs:
            if _is_behind(stored[run.id], study.spec):
                keep(run)


def failed_a_dropped_check(run: Run, spec: Spec) -> bool:
    return any(
        run.checks.get(check_key(check), PASSED) != PASSED
        for check in run.patterns
        if check.purpose == Purpose.CHECK and check not in spec.patterns
    )


def _is_behind(run: Run, spec: Spec) -> bool:
    return (tuple(run.patterns), run.decide_by) != (spec.patterns, spec.decide_by)


def _reread(study: Study, runs: Sequence[Run]) -> list[Read]:
    spec = study.spec
    reads: list[Read] = []
    for run in sorted(runs, key=lambda run: (run.block, not run.is_baseline)):
        path = Path(run.path)
        if _is_behind(run, spec) and not run.is_valid:
            # If a check that was added later invalid it, its file still holds its samples.
            written = read_run(path)
            run = replace(run, status=written.status, reason=written.reason)
        reference = reference_for(run, [read.run for read in reads]) if spec.check else None
        run = replace(run, decide_by=spec.decide_by)
        reads.append(read_output(run, study, path.parent, reference))
    return reads
