"""Stop a study before its scheduler does, so that no node time goes on a block that is lost."""

from .launch import Machine

_SLACK = 1.25  # a block may take this much longer than the last did
_MARGIN_S = 60.0  # for saving and for the closing report; less in a short job


class OutOfTime(Exception):
    """The next block would not end before the job does."""


class WallTime:
    def __init__(self, machine: Machine) -> None:
        left_s, self._now = machine.seconds_left(), machine.now
        self._stop = None
        if left_s is not None:
            self._stop = self._now() + left_s - min(_MARGIN_S, abs(left_s) / 10)
        self._begun = False

    def check(self, expected_s: float) -> None:
        """Raise OutOfTime if a block would not end in time.

        A job's first block is tried whatever is expected of it, or no job might ever try it.
        """
        needed_s = _SLACK * expected_s if self._begun else 0.0
        self._begun = True
        if self._stop is not None and self._now() + needed_s > self._stop:
            raise OutOfTime(
                "Stopped before the wall time, with the study unfinished. "
                "Finished blocks are kept: the next job resumes it."
            )
