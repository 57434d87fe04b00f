"""What a study would launch, as text."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from .folder import Folder, check_owner
from .plan import Study, planned_runs
from .spec import DEFAULT_BLOCKS
from .trial import Trial


def describe(study: Study, path: Path) -> Iterator[str]:
    """Each arm's command in each case's next block. Later blocks differ only in their folder."""
    spec, folder = study.spec, Folder(path.absolute())
    check_owner(folder.path, study)
    blocks = f"{spec.blocks or DEFAULT_BLOCKS} blocks"
    runs = f"at most {planned_runs(spec, len(study.cases), len(study.arms))} runs"
    if not spec.blocks and (spec.precision or spec.budget):
        blocks, runs = "as many blocks as the precision and budget decide", "an open count of runs"
    yield f"# {len(study.cases)} case(s) × {len(study.arms)} arm(s) × {blocks}: {runs}."
    yield f"# Order is shuffled from seed {study.seed}. Each case may begin with a pilot launch."
    yield from (f"# Skipped: {reason}." for reason in study.skipped)

    for case in study.cases:
        yield f"\n# case {case.number}: {case.layout}, {dict(case.params)}"
        block = folder.unfinished(case, f"{folder.next_block(case):03}")
        for arm in study.arms:
            trial = Trial.in_block(study, case, arm, block, folder.tuning)
            if reason := trial.why_unavailable():
                yield f"# {arm.name} is unavailable: {' '.join(reason.split())}"
                continue
            settings = [f"{name}={value}" for name, value in trial.launch.env.items()]
            command = shlex.join(["env", *settings, *trial.launch.argv])
            yield f"# {arm.name}\ncd {shlex.quote(str(trial.folder))} && {command}"
