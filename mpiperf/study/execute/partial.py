"""Recover what a lone run had measured, if it was cut short or failed at its very end."""

import time
from contextlib import suppress
from dataclasses import replace

from ...core import Cause, Fault, Profile, Status
from ...profilers.interface import NoProfile
from ...rank.record import Record
from ...rank.spool import Deliveries
from ..judge.outcome import Outcome
from ..judge.validity import Verdict
from ..plan.trial import Trial

_FOR_TOOLS_S = 0.5  # Open MPI follows SIGTERM with SIGKILL after a second


def after_signal(trial: Trial) -> tuple[Outcome, Verdict] | None:
    """The steps and calls up to the signal; None if there are none, or a rank had failed."""
    if not (recovered := _recover(trial, {Cause.CUT})):
        return None
    outcome, profiles = recovered
    steps, ranks = outcome.records[0].kept_steps, len(outcome.records)
    reason = f"a signal cut it short after {steps:,} steps" if steps else "a signal cut it short"
    if (covered := _covered(profiles, ranks)) < ranks:
        reason += f", and its profile covers only {covered} of the {ranks} ranks"
    return outcome, Verdict(Status.CUT, reason, profiles=profiles)


def after_failure(trial: Trial, fault: Fault) -> tuple[Outcome, Verdict] | None:
    """The measurements of a program that did its work, and then exited with an error status."""
    if fault.kind != Cause.EXITED or not (recovered := _recover(trial, {Cause.CUT, Cause.EXITED})):
        return None
    outcome, profiles = recovered
    marks = outcome.records[fault.rank or 0].marks
    # A profiler writes in MPI_Finalize, so a rank that left before that is missing from its output.
    ranks = len(outcome.records)
    is_whole = _has_entries(profiles) and _covered(profiles, ranks) == ranks
    if not is_whole and not (marks and marks.ended and not marks.cut_steps):
        return None
    return outcome, Verdict(Status.FAILED, str(fault), profiles=profiles, fault=fault)


def _recover(trial: Trial, allowed: set[Cause]) -> tuple[Outcome, list[Profile]] | None:
    left, ranks = Deliveries(trial.spool), trial.case.layout.ranks
    causes = {own.fault.kind for own in left.by_rank.values() if own.fault}
    if len(left.by_rank) < ranks or not causes <= allowed:
        return None
    records = [Record.load(left, rank) for rank in range(ranks)]
    # A rank's record comes before its tools have saved.
    deadline = time.monotonic() + _FOR_TOOLS_S
    while _covered(profiles := _profiles(trial), ranks) < ranks and time.monotonic() < deadline:
        time.sleep(0.05)
    outcome = with_common_steps(Outcome(trial, records))
    return (outcome, profiles) if outcome.records[0].kept_steps or _has_entries(profiles) else None


def with_common_steps(outcome: Outcome) -> Outcome:
    """Keep only the steps that every rank finished."""
    steps = min(record.stored_steps for record in outcome.records)
    return replace(outcome, records=[replace(one, kept_steps=steps) for one in outcome.records])


def _profiles(trial: Trial) -> list[Profile]:
    profiles = []
    for tool in trial.toolset.tools:
        with suppress(NoProfile):
            profiles.append(tool.read(trial.output))
    return profiles


def _has_entries(profiles: list[Profile]) -> bool:
    return any(profile.entries for profile in profiles)


def _covered(profiles: list[Profile], ranks: int) -> int:
    return min((profile.ranks for profile in profiles if profile.ranks), default=ranks)
