"""Linux process trees: tying a child's life to its parent's, CPU time, and ending them."""

import ctypes
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR2)  # the last is LSF's
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# The C library has no tgkill before glibc 2.30. Arm and RISC-V share the last number.
_SYS_TGKILL = {"x86_64": 234, "ppc64le": 250}.get(os.uname().machine, 131)
_VANISHED = (FileNotFoundError, ProcessLookupError)


def die_with_parent(signum: int) -> Callable[[], None]:
    """A `preexec_fn` after which the child gets `signum` when this process ends, however."""
    prctl = ctypes.CDLL(None).prctl
    parent = os.getpid()

    def arrange() -> None:
        # Until the exec, a handler of the parent's would take the signal, and it would be lost.
        if callable(signal.getsignal(signum)):
            signal.signal(signum, signal.SIG_DFL)
        prctl(_PR_SET_PDEATHSIG, int(signum))
        if os.getppid() != parent:
            os._exit(1)

    return arrange


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a signal that would end this process until the block is over. A second acts at once.

    It is for saving what has been measured: HDF5 cannot unwind from an exception in its writes.
    """
    handlers = {number: own for number in ENDINGS if callable(own := signal.getsignal(number))}
    heard: list[int] = []

    def handle(number: int, frame: FrameType | None) -> None:
        if heard:
            heard.clear()
            handlers[signal.Signals(number)](number, frame)
        else:
            heard.append(number)

    for number in handlers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if heard:
            signal.raise_signal(heard[0])


@contextmanager
def unwinding_at_ctrl_c() -> Iterator[None]:
    """Let Ctrl-C raise KeyboardInterrupt in this block, where it would have ended the process."""
    before = signal.getsignal(signal.SIGINT)
    if before is signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def own_name() -> str:
    """Tells this process from those of other hosts and containers."""
    return f"{os.uname().nodename} {Path('/proc/self/ns/pid').readlink()} {os.getpid()}"


def has_ended(name: str) -> bool:
    """Of a process's `own_name`; False if that cannot be seen from here."""
    place, _, pid = name.rpartition(" ")
    return place == own_name().rpartition(" ")[0] and not alive(int(pid))


def end_with_launcher() -> None:
    """Have SIGTERM sent to this process if the launcher that started it is killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def adopt_orphans() -> None:
    """Keep this process's descendants in its tree, even those that detach themselves."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def tree(pid: int) -> list[int]:
    """A process and its descendants."""
    found = [pid]
    for parent in found:
        for thread in threads(parent):
            path = f"/proc/{parent}/task/{thread}/children"
            with suppress(*_VANISHED), open(path, "rb", buffering=0) as file:  # noqa: PTH123
                found += map(int, file.read().split())
    return found


def descendants() -> list[int]:
    """This process's, that are alive."""
    return [pid for pid in tree(os.getpid())[1:] if alive(pid)]


def descendant_numbered(inner: int) -> int | None:
    """Our number for the descendant that knows itself by this one, as in a container."""
    for pid in descendants():
        with suppress(*_VANISHED):
            numbers = re.search(rb"NSpid:(.*)", Path(f"/proc/{pid}/status").read_bytes())
            if inner == (int(numbers[1].split()[-1]) if numbers else pid):
                return pid
    return None


def ancestors() -> Iterator[int]:
    """This process's, from its parent up."""
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            yield pid
            pid = int(stat(pid)[1])


def command(pid: int) -> list[bytes]:
    return _words(pid, "cmdline")


def environment(pid: int) -> list[bytes]:
    return _words(pid, "environ")


def _words(pid: int, file: str) -> list[bytes]:
    """No words, if the process is gone or is another user's."""
    try:
        return Path(f"/proc/{pid}/{file}").read_bytes().split(b"\0")[:-1]
    except OSError:
        return []


def of_this_user() -> Iterator[int]:
    for entry in os.scandir("/proc"):
        with suppress(*_VANISHED):
            if entry.name.isdigit() and entry.stat().st_uid == os.getuid():
                yield int(entry.name)


def stat(pid: int) -> list[bytes]:
    """The fields of proc_pid_stat(5), from the third (the state) on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def cpu_seconds(pid: int) -> float:
    """CPU time used so far by a process, its threads and its descendants, living or reaped."""
    total = 0.0
    for member in tree(pid):
        with suppress(OSError):
            total += own_cpu_seconds(member) + reaped_seconds(member)
    return total


def reaped_seconds(pid: int) -> float:
    """The CPU time of the children that a process has waited for."""
    return sum(map(int, stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def own_cpu_seconds(pid: int) -> float:
    """By the clock that clock_getcpuclockid(3) names, since /proc counts only whole ticks."""
    return time.clock_gettime(~pid << 3 | 2)


def descendants_cpu_seconds() -> float:
    return cpu_seconds(os.getpid()) - time.process_time()


def threads(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))  # noqa: PTH208  (a Path is slow)
    except _VANISHED:
        return []


def thread_counts(thread: int) -> tuple[float, float, int]:
    """The seconds that it ran, those that it was ready and had no core, and its turns on one."""
    with open(f"/proc/{thread}/schedstat", "rb", buffering=0) as file:  # noqa: PTH123
        ran_ns, queued_ns, turns = file.read().split()
    return int(ran_ns) * 1e-9, int(queued_ns) * 1e-9, int(turns)


def off_core_seconds(pid: int) -> float:
    """How long its main thread was ready to run and had no core; 0 if Linux does not count it."""
    try:
        return thread_counts(pid)[1]
    except OSError:
        return 0.0


def wait_for(pids: list[int], limit_s: float) -> list[int]:
    """Returns those that are still alive at the limit."""
    deadline = time.monotonic() + limit_s
    while (pids := list(filter(alive, pids))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return pids


def end(pids: list[int], grace_s: float) -> None:
    """Ask processes to end, and kill those that do not."""
    kill(pids, signal.SIGTERM)
    kill(pids := wait_for(pids, grace_s))
    wait_for(pids, grace_s)


def kill(pids: list[int], number: int = signal.SIGKILL) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def signal_main_thread(pid: int, number: int) -> None:
    """A process's signal goes to another thread if the main one blocks it, as during a sample."""
    ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_SYS_TGKILL, pid, pid, number)))


def alive(pid: int) -> bool:
    try:
        return stat(pid)[0] not in (b"Z", b"X")
    except _VANISHED:
        return False


def own_age_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - int(stat(os.getpid())[19]) / os.sysconf(
        "SC_CLK_TCK"
    )
