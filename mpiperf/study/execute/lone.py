"""Store a lone run, however it ended. It may have taken hours, so no measurement is dropped."""

import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from ...store.write import write_run
from ..judge.outcome import Outcome, failure
from ..judge.validity import Verdict, judge
from ..plan.trial import Trial
from . import partial
from .destination import Destination, has_files, place_output
from .save import lone_run


@dataclass(frozen=True)
class Keeper:
    trial: Trial
    destination: Destination
    keeps_output: bool

    def after_exit(self, outcome: Outcome) -> Path:
        """Store a valid run and return its file. Any other raises, once what it has is stored."""
        verdict = judge(outcome)
        if verdict.status.is_valid:
            return self._store(outcome, verdict)
        if outcome.fault:
            recovered = partial.after_failure(self.trial, outcome.fault)
        elif any(record.gpu and record.gpu.error for record in outcome.records):
            recovered = None  # its times are wrong
        else:
            recovered = partial.with_common_steps(outcome), verdict
        if not recovered and self.keeps_output and has_files(self.trial.output):
            # A tool's files may show why the program failed.
            place_output(self.trial.output, self.destination.choose(True, "failed"))
        where = f"\n{self._store_partial(*recovered)}" if recovered else ""
        raise failure(verdict.fault, verdict.reason + where)

    def after_signal(self) -> None:
        # A scheduler and a launcher may each send one.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if recovered := partial.after_signal(self.trial):
            where = self._store_partial(*recovered)
            print(f"mpiperf: {recovered[1].reason}. {where}", file=sys.stderr)

    def _store_partial(self, outcome: Outcome, verdict: Verdict) -> str:
        """Store a run that is no sample, never in place of a whole one, and say where it is."""
        path = self._store(outcome, verdict, beside=str(verdict.status))
        return f"What it measured is in {path}, which `mpiperf show` diagnoses."

    def _store(self, outcome: Outcome, verdict: Verdict, beside: str = "") -> Path:
        has_output = self.keeps_output and has_files(self.trial.output)
        path = self.destination.choose(has_output, beside)
        write_run(path, lone_run(outcome, verdict), outcome.records, verdict.profiles, True)
        place_output(self.trial.output if has_output else None, path)
        return path
