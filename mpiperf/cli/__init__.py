"""The command line. Commands parse arguments, and import what they need only when they run."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import time

from ..core import InputError, RunError, Unreadable
from ..rank.job import announced_rank
from ..system.processes import ENDINGS
from ..system.text import printable
from .commands import app

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Log(io.TextIOWrapper):
    """A launcher gives each rank a terminal of its own, wherever its output then goes."""

    def isatty(self) -> bool:
        return False


def main() -> None:
    # Imports make a few hundred thousand objects and no garbage. Searching them for some, again and
    # again and once more at exit, only lengthens a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if announced_rank() and not os.isatty(0):
        sys.stdout = _Log(
            io.FileIO(1, "w", closefd=False), sys.stdout.encoding, line_buffering=True
        )
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # A scheduler's SIGTERM unwinds as Ctrl-C does, which ends the launchers and frees the folder.
    for signum in set(ENDINGS) - {signal.SIGINT}:
        if signal.getsignal(signum) is not signal.SIG_IGN:
            signal.signal(signum, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="mpiperf")
    except InputError as error:
        # Under a launcher every rank finds the same fault. The others let rank 0 say it.
        if (announced_rank() or (0, 1))[0]:
            time.sleep(5)
        _exit(2, error)
    except Unreadable as error:
        _exit(2, error)
    except RunError as error:
        _exit(1, error)
    except OSError as error:
        _exit(1, _explained(error))


def _explained(error: OSError) -> str:
    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
        return str(error)
    place = f" that holds {error.filename}" if error.filename else ""
    return (
        f"the disk{place} is full ({os.strerror(error.errno)}). "
        "Free some space, and give the same command again."
    )


def _exit(status: int, error: Exception | str) -> None:
    print(f"mpiperf: {printable(str(error))}", file=sys.stderr)
    sys.exit(status)
