"""Notice a job in which no rank makes progress.

A rank that waits may be waiting for one that works. So it first raises an alarm in the spool, and
any rank that makes progress takes the alarm down. The job has hung if one alarm stands long enough.
"""

import linecache
import os
import re
import struct
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...core import Cause, Fault
from ...native import records
from ...system import processes
from ..job import Job
from ..link import STACK_SIGNAL, Beat, Part
from ..spool import SpoolFlag, flags, raise_flag
from .activity import Observer, OpenCall, RankState
from .link import Link

# Without a stated time-out, a job has hung after this long with no progress.
OUTSIDE_LOOP_S = 3600.0
IN_LOOP_S = 120.0
DESERTED_S = 8.0  # blocked in MPI after another rank has ended
SLOWEST_STEPS = 20  # the last two limits are at least this many of the slowest step so far
# At the end of a turn, a rank waits for the others this long, or as long as it took to set up or
# ten of its slowest steps. To give up too soon costs only precision, since launches take over.
BARRIER_S = 8.0

POLL_S = 1.0
_CROWDED_POLL_S = 0.05  # so that most looks fall between the marks that others make
_UNCLEAR_S = 8.0  # then a rank counts as working
# A rank is observed after the first share of the limit, and may be unclear for the second. With the
# polls between, it still takes down another's alarm before the limit.
_UNOBSERVED_SHARE, _UNCLEAR_SHARE = 1 / 4, 1 / 3
_LOOK_S = 2.0  # between two looks at the spool, unless the time-out is short
_LOOKS_TO_ANSWER = 4  # another rank must see the alarm, observe itself, and take it down
_MOST_CALLING_S = 5.0
_LOOKS_PER_S = 100  # at the shared file system, by all of a job's ranks together
_COLLECTIVE = r"barrier|bcast|(all)?(reduce|gather)v?|scatterv?|alltoall[vw]?|scan"
_FRAME = re.compile(r'File "(.*)", line (\d+)')


class Stuck(Exception):
    def __init__(self, kind: Cause, details: str) -> None:
        self.fault = Fault(kind, details)


class Watchdog:
    def __init__(self, spool: Path, job: Job, rank: int, link: Link) -> None:
        self._spool, self._rank, self._link = spool, rank, link
        self._timeout_s = job.timeout_s
        self._usual_poll_s = min(POLL_S, (job.timeout_s or OUTSIDE_LOOP_S) / 10)
        self._look_s = max(_LOOK_S * self._usual_poll_s, job.ranks / _LOOKS_PER_S)
        self._slowest_s = 0.0
        self._flags: set[SpoolFlag] = set()
        self.wake(0)

    @property
    def poll_s(self) -> float:
        is_crowded = self._observer and self._observer.is_crowded
        return min(self._usual_poll_s, _CROWDED_POLL_S) if is_crowded else self._usual_poll_s

    def wake(self, pulses: int) -> None:
        self._woke = self._pulsed = self._looked = time.monotonic()
        self._pulses = pulses
        self._restart()

    def _restart(self) -> None:
        self._progressed = time.monotonic()
        self._observer: Observer | None = None
        self._alarm, self._alarm_seen = "", 0.0

    def check(self, beat: Beat) -> None:
        """Raise Stuck if the job has made no progress for too long."""
        self._check_barrier(beat)
        now = time.monotonic()
        if is_due := now - self._looked >= self._look_s:
            self._looked, self._flags = now, flags(self._spool)
            if beat.ended and SpoolFlag.ENDED not in self._flags:
                raise_flag(self._spool, SpoolFlag.ENDED, str(self._rank))
        if SpoolFlag.HUNG in self._flags:
            raise Stuck(Cause.HUNG, "was ended, as the job had hung.")
        activity = self._activity(beat)
        if activity == RankState.WORKING:
            if SpoolFlag.STALLED in self._flags:
                (self._spool / SpoolFlag.STALLED).unlink(missing_ok=True)
                self._flags.remove(SpoolFlag.STALLED)
            self._restart()
        elif activity == RankState.WAITING and is_due:
            self._check_alarm(beat)

    def has_aborted(self, look_now: bool) -> bool:
        """Whether a rank has ended the job by an MPI_Abort that is accepted."""
        return SpoolFlag.ABORTED in (flags(self._spool) if look_now else self._flags)

    def call_others(self) -> None:
        """Give the other ranks time to say where they are, before the launcher ends them."""
        raise_flag(self._spool, SpoolFlag.HUNG)
        time.sleep(min(_LOOKS_TO_ANSWER * self._look_s, _MOST_CALLING_S))

    def _limit_s(self, beat: Beat) -> float:
        # The first step may compile or read input, so it counts as set-up.
        in_loop_s = max(IN_LOOP_S, SLOWEST_STEPS * self._slowest_s)
        return self._timeout_s or (
            in_loop_s if beat.in_loop and beat.pulses > 1 else OUTSIDE_LOOP_S
        )

    def _activity(self, beat: Beat) -> RankState:
        now = time.monotonic()
        if passed := beat.pulses - self._pulses:
            if self._pulses:
                self._slowest_s = max(self._slowest_s, (now - self._pulsed) / passed)
            self._pulses, self._pulsed = beat.pulses, now
            return RankState.WORKING
        if self._observer:
            return self._observer.look()
        # Observing costs the rank a little, so it begins only when there is a reason.
        limit_s = DESERTED_S if self._may_be_deserted(beat) else self._limit_s(beat)
        if SpoolFlag.STALLED in self._flags or now - self._progressed > _UNOBSERVED_SHARE * limit_s:
            patience_s = min(_UNCLEAR_S, _UNCLEAR_SHARE * limit_s)
            self._observer = Observer(partial(_open_call, self._link), patience_s)
        return RankState.UNCLEAR

    def _may_be_deserted(self, beat: Beat) -> bool:
        return SpoolFlag.ENDED in self._flags and not beat.ended and bool(self._link.stack())

    def _check_alarm(self, beat: Beat) -> None:
        raise_flag(self._spool, SpoolFlag.STALLED, os.urandom(8).hex())
        alarm = ""
        with suppress(OSError):
            alarm = (self._spool / SpoolFlag.STALLED).read_text()
        if not alarm or alarm != self._alarm:
            self._alarm, self._alarm_seen = alarm, time.monotonic()
        stood_s = time.monotonic() - self._alarm_seen
        if stood_s < _LOOKS_TO_ANSWER * self._look_s:
            return
        if stood_s > (limit_s := self._limit_s(beat)):
            call = current_call(self._link)
            raise Stuck(
                Cause.HUNG,
                f"hung{f' in {call}' if call else ''}: no rank computed, returned from an MPI call "
                f"or wrote output for {limit_s:.3g} s. If it needs longer, raise the timeout.",
            )
        deserted_s = max(DESERTED_S, SLOWEST_STEPS * self._slowest_s, self._timeout_s or 0)
        if stood_s > deserted_s and self._may_be_deserted(beat) and self._needs_all_ranks(beat):
            deserter = (self._spool / SpoolFlag.ENDED).read_text()
            raise Stuck(Cause.HUNG, f"hung in MPI, because rank {deserter} exited early.")

    def _check_barrier(self, beat: Beat) -> None:
        if not beat.waiting_since_ns:
            return
        since = beat.waiting_since_ns * 1e-9
        set_up_s = 0.0 if beat.longest_step_ns else since - self._woke
        limit_s = max(BARRIER_S, 10e-9 * beat.longest_step_ns, set_up_s)
        if self._timeout_s:  # the rank that cannot come must not be taken for hung first
            limit_s = min(limit_s, self._timeout_s / 2)
        if time.monotonic() - since > limit_s:
            raise Stuck(
                Cause.TURNS_BLOCKED,
                f"waited {limit_s:.3g} s for the others to end their turn: a rank may be blocked "
                "until another's next step, and such a program cannot take turns.",
            )

    def _needs_all_ranks(self, beat: Beat) -> bool:
        """Whether a Python rank is in an MPI call that a rank which has ended would block.

        Outside a step loop only collectives count: a worker may rightly wait long for a message.
        """
        frame = _FRAME.search(self.dump_stack(beat))
        line = linecache.getline(frame[1], int(frame[2])) if frame else ""
        calls = f"{_COLLECTIVE}|send|recv|sendrecv|wait(all|any)?" if beat.in_loop else _COLLECTIVE
        return bool(re.search(rf"(?<!np\.)(?<!\w)({calls})\(", line, re.IGNORECASE))

    def dump_stack(self, beat: Beat) -> str:
        """Have a Python rank write where it is. Any other program has no handler for the signal."""
        if not self._link.stack() or not (pid := processes.descendant_numbered(beat.pid)):
            return ""
        self._link.clear_stack()
        processes.signal_main_thread(pid, STACK_SIGNAL)
        time.sleep(0.1)
        return self._link.stack().decode(errors="replace")


def _open_call(link: Link) -> OpenCall | None:
    """The MPI call that the rank's main thread is in, if our profiler is there to say."""
    with suppress(OSError, struct.error):
        pid, address = records.CALL_PLACE.unpack(link.told().get(Part.CALL, b""))
        pid = processes.descendant_numbered(pid) or 0
        with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            found = os.pread(memory.fileno(), records.OPEN_CALL.size, address)
            symbol, begin = records.OPEN_CALL.unpack(found)
            text = os.pread(memory.fileno(), 64, symbol).partition(b"\0")[0]
        return OpenCall(pid, text.decode(errors="replace"), begin)
    return None


def current_call(link: Link) -> str:
    """The name of that call, in C's spelling; or ""."""
    symbol = found.symbol if (found := _open_call(link)) else ""
    call = re.fullmatch(r"mpi_(\w+?)(_c|_f08(ts)?)?_*", symbol, re.IGNORECASE)
    return f"MPI_{call[1].capitalize()}" if call else ""
