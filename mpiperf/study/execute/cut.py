"""Save what a lone run had measured when a signal ended it, as at a wall-time limit."""

import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...core import Cause, Profile, Status
from ...profilers.interface import NoProfile
from ...rank.record import Record
from ...rank.spool import Deliveries
from ..judge.outcome import Outcome
from ..judge.validity import Verdict
from ..plan.trial import Trial
from .save import lone_run, save

_FOR_TOOLS_S = 0.5  # Open MPI follows SIGTERM with SIGKILL after a second


def keep_cut(trial: Trial, path: Path) -> None:
    """It never replaces a file, which may hold a whole run."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler and a launcher may each send one
    left, ranks = Deliveries(trial.spool), trial.case.layout.ranks
    faults = [own.fault for own in left.by_rank.values() if own.fault]
    if len(left.by_rank) < ranks or any(fault.kind != Cause.CUT for fault in faults):
        return
    records = [Record.load(left, rank) for rank in range(ranks)]
    steps = min(record.stored_steps for record in records)
    # A rank's record comes before its tools have saved.
    deadline = time.monotonic() + _FOR_TOOLS_S
    while _covered(profiles := _profiles(trial), ranks) < ranks and time.monotonic() < deadline:
        time.sleep(0.05)
    if not steps and not any(profile.entries for profile in profiles):
        return

    reason = f"a signal cut it short after {steps:,} steps" if steps else "a signal cut it short"
    outcome = Outcome(trial, [replace(record, kept_steps=steps) for record in records])
    covered = _covered(profiles, ranks)
    lack = f" Its profile covers only {covered} of the {ranks} ranks." if covered < ranks else ""
    verdict = Verdict(Status.CUT, f"{reason}, so it is no sample.{lack}", profiles=profiles)
    if path.exists():
        path = path.with_suffix(".cut.h5")
    save(path, lone_run(outcome, verdict), outcome, verdict)
    print(f"mpiperf: {reason}. What it measured is in {path}.{lack}", file=sys.stderr)


def _profiles(trial: Trial) -> list[Profile]:
    profiles = []
    for tool in trial.toolset.tools:
        with suppress(NoProfile):
            profiles.append(tool.read(trial.output))
    return profiles


def _covered(profiles: list[Profile], ranks: int) -> int:
    return min((profile.ranks for profile in profiles if profile.ranks), default=ranks)
