"""Stop a job after some time, at a point that all of its ranks reach.

The supervisors pause their ranks, and choose a counter that is alike on all of them. Each rank goes
on to the highest count, and waits. Only when all are seen to wait do they stop. Any other outcome
releases them, so a wrong choice costs a moment, and cannot deadlock the program.

Some programs have no such counter. stepwise.py halts those.
"""

import random
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..job import Job
from ..progress import ANY_CALL, STEP_COUNTER, SYNC_COUNTER, Stop
from . import stepwise, writing
from .agreement import ANSWER_S, Assembly
from .link import Link

_ENOUGH_POINTS = 50  # for a launch to be cut into slots or turns
_COMPARABLE_POINTS = 4  # for a slow launch to be compared with one that went further
_RETRY_S = 0.25
_SETTLE_S = 0.002  # for a rank to count a point that it was passing as it was paused
_POINTS_IN_A_ROW = 8  # that are tried for one at which no file is being written
_LEAST_FOR_FILES_S, _LEAST_FOR_LOGS_S = 10.0, 1.0
_LOOKS = 6  # at the open files, in the second half of the time
_RARE = 8  # a counter is passed over for another, if it moved fewer times in half of the run
_STEPWISE_S = 2.5  # the first attempt's limit
_STEPWISE_SHARE = 0.05  # of the time, at most, since a job crawls meanwhile
_OVERDUE = (
    "mpiperf: the job goes on until all its ranks come to the same step, or to an MPI call at "
    "which they can be stopped. Ctrl-C ends it, and keeps what was measured."
)


class _Place(NamedTuple):
    """patience_s: how long a rank may take to get there."""

    counter: int
    number: int
    patience_s: float


class Stopper(threading.Thread):
    """left_open: the files that were still being written when it stopped waiting for them."""

    def __init__(self, spool: Path, job: Job, stop: Stop, rank: int, link: Link) -> None:
        super().__init__(daemon=True)
        self._link, self._counters, self._stop_order = link, link.counters, stop
        self._assembly = Assembly(spool / f"stop-{job.token}", rank, job.ranks)
        self._own_folders, self._tells = job.own_folders, rank == 0
        self._standing: writing.Sizes = {}
        self._lately: writing.Sizes = {}
        self._lately_s = 0.0
        self._began, self._after_s = time.monotonic(), stop.after_s or 0.0
        self.left_open: list[str] = []
        self._attempts, self._stepwise_s, self._stepwise_after_s = 0, _STEPWISE_S, 0.0
        self._paused_ns = self._held_since_ns = 0

    def run(self) -> None:
        if self._tells:
            notice = threading.Timer(ANSWER_S / 2 - self._overdue_s, self._tell_if_overdue)
            notice.daemon = True
            notice.start()
        time.sleep(self._after_s / 2)
        self._halfway = self._counters.counts()
        self._standing = writing.open_for_writing(self._own_folders)
        for look in range(1, _LOOKS + 1):
            time.sleep(max(0.0, self._after_s * (1 + look / _LOOKS) / 2 - self._elapsed_s))
            if self._standing:
                self._files()

        draws = random.Random(0)  # a fixed pause could keep time with the program's checkpoints
        with suppress(OSError):  # a time-out too: some rank has ended
            while not (self._is_due() and self._try_to_stop()):
                self._counters.release()
                time.sleep(_RETRY_S * draws.uniform(0.5, 1.5))
            return
        self._counters.release()

    @property
    def measured_until_ns(self) -> int:
        """When attempts to stop the rank began to hold it up; 0 if all of its time is to count."""
        counter = self._counters.now().held_counter
        keeps_all = self._stop_order.needs_point or counter == STEP_COUNTER
        return 0 if keeps_all and counter != ANY_CALL else self._held_since_ns

    @property
    def _elapsed_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def _overdue_s(self) -> float:
        return self._elapsed_s - self._after_s - max(self._after_s, _LEAST_FOR_FILES_S)

    def _tell_if_overdue(self) -> None:
        """A tool may work for long after its rank has ended."""
        if self.is_alive() and not self._counters.now().ended_ns:
            print(_OVERDUE, file=sys.stderr, flush=True)

    def _files(self) -> writing.Sizes:
        files = writing.open_for_writing(self._own_folders)
        self._standing = writing.still_open(self._standing, files)
        if self._stop_order.needs_point:
            self._note_late_logs(files)
        return files

    def _note_late_logs(self, files: writing.Sizes) -> None:
        """A comparison cannot spend its budget waiting for a log that a slow start opened late."""
        self._lately = writing.logs(self._lately, files)
        if self._elapsed_s > self._lately_s + max(self._after_s / 2, _LEAST_FOR_LOGS_S):
            self._standing = {**self._standing, **self._lately}
            self._lately, self._lately_s = files, self._elapsed_s

    def _is_due(self) -> bool:
        """Whether there is a point to stop at, enough has run, and no new file is open."""
        is_late = any(self._counters.counts()) and self._elapsed_s >= self._stop_order.latest_s
        is_ready, files = is_late or self._has_run_enough(), self._files()
        return self._assembly.decide(is_ready and self._may_leave(files, files), all)

    def _has_run_enough(self) -> bool:
        counts = self._counters.counts()
        if at := self._stop_order.at:
            return counts[at[0]] >= _COMPARABLE_POINTS
        began_s = self._counters.now().began_ns * 1e-9 - self._began
        return max(counts) >= _ENOUGH_POINTS and self._elapsed_s > 2 * began_s

    def _may_leave(self, files: writing.Sizes, last: writing.Sizes) -> bool:
        self.left_open = writing.unfinished(files, last, self._standing)
        return not self.left_open or self._overdue_s > 0

    def _try_to_stop(self) -> bool:
        self._paused_ns = time.monotonic_ns()
        self._counters.pause()
        time.sleep(_SETTLE_S)
        counts, last = self._counters.counts(), self._files()
        counts[STEP_COUNTER] *= bool(self._link.beat().in_loop)
        if not (chosen := self._assembly.decide(counts, self._choose, ANSWER_S)):
            return False

        self._attempts += 1
        place = _Place(*chosen)
        if place.counter == ANY_CALL:
            has_halted = self._halt_stepwise(last)
        else:
            has_halted = self._halt_at(place, last)
        if has_halted:
            self._counters.stop()
        return has_halted

    def _choose(self, counts: Sequence[Sequence[int]]) -> _Place | None:
        """Each attempt takes the next place, and each round of them waits twice as long."""
        moving, resting = _next_points(self._halfway, self._elapsed_s - self._after_s / 2, counts)
        own = self._counters.counts()
        is_calling = own != self._halfway and not own[STEP_COUNTER]
        is_allowed = is_calling and self._elapsed_s > self._stepwise_after_s
        anywhere = [_Place(ANY_CALL, 0, 0.0)] if is_allowed else []
        if self._stop_order.needs_point:
            places = moving + resting + anywhere
        else:  # a count of messages may be alike by chance, and the wait for it would be in vain
            sure = [place for place in moving if place.counter <= SYNC_COUNTER]
            places = [*dict.fromkeys(sure + anywhere + moving + resting)]
        if not places:
            return None
        rounds, index = divmod(self._attempts, len(places))
        return places[index]._replace(patience_s=places[index].patience_s * 2**rounds)

    def _halt_stepwise(self, last: writing.Sizes) -> bool:
        def may_leave() -> bool:
            nonlocal last
            earlier, last = last, self._files()
            return self._may_leave(last, earlier)

        self._held_since_ns = self._held_since_ns or self._paused_ns
        patience_s, self._stepwise_s = self._stepwise_s, 2 * self._stepwise_s
        self._stepwise_after_s = self._elapsed_s + patience_s / _STEPWISE_SHARE
        return stepwise.halt(self._counters, self._assembly, may_leave, patience_s)

    def _halt_at(self, place: _Place, last: writing.Sizes) -> bool:
        counter, first, patience_s = place
        for number in range(first, first + _POINTS_IN_A_ROW):
            if not self._bring_all_to(_Place(counter, number, patience_s)):
                return False
            files = self._files()
            # What a step writes is whole when the next begins.
            may_leave = self._may_leave(files, files if counter == STEP_COUNTER else last)
            if self._assembly.decide(may_leave, all, ANSWER_S):
                return True
            last = files
        return False

    def _bring_all_to(self, place: _Place) -> bool:
        """Ranks that seldom communicate drift apart. They are waited for while they catch up."""
        self._counters.hold(place.counter, place.number)
        while True:
            before = self._counters.counts()[place.counter]
            has_come = self._comes_to(place)
            is_coming = has_come or before < self._counters.counts()[place.counter] <= place.number
            all_came, all_are_coming = self._assembly.decide(
                [has_come, is_coming], _each_by_all, place.patience_s + ANSWER_S
            )
            if not all_came:
                self._held_since_ns = self._held_since_ns or self._paused_ns
            if all_came or not all_are_coming:
                return all_came

    def _comes_to(self, place: _Place) -> bool:
        began = time.monotonic()
        while self._counters.now().waiting_at != place.number:
            waited_s = time.monotonic() - began
            if waited_s > place.patience_s or self._counters.counts()[place.counter] > place.number:
                return False
            time.sleep(min(0.001 + waited_s / 10, 0.05))
        return True


def _each_by_all(answers: Sequence[Sequence[bool]]) -> list[bool]:
    return list(map(all, zip(*answers, strict=True)))


def _next_points(
    halfway: Sequence[int], since_s: float, counts: Sequence[Sequence[int]]
) -> tuple[list[_Place], list[_Place]]:
    """Of the counters that are alike on all ranks: those that still move, and the others.

    Steps come before sync points, and those before other calls. halfway: rank 0's counts
    `since_s` ago.
    """
    places = []
    for counter, own in enumerate(zip(*counts, strict=True)):
        is_alike = counter <= SYNC_COUNTER or max(own) - min(own) <= max(3, max(own) // 100)
        moved = max(own) - halfway[counter]
        if is_alike and min(own) > 0:
            gap_s = since_s / max(moved, 1)
            places.append((-min(moved, _RARE), _Place(counter, max(own), max(_RETRY_S, 3 * gap_s))))
    places.sort()
    return [one for moves, one in places if moves], [one for moves, one in places if not moves]
