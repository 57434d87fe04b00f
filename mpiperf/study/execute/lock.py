"""One driver at a time in a study's folder."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...core import InputError
from ...system import processes

_BEAT_S = 5.0
_STALE_S = 60.0


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """A lock that needs no help from the file system beyond creating a file exclusively.

    Its holder touches it every few seconds. A dead holder's lock is passed by creating the next
    number, which only one contender can do. It needs no hard links, and deletes only its own files.
    """
    number = max(_numbers(path), default=0)
    busy = f"another mpiperf is running the study in {path}"
    if holder := _live_holder(path / f".lock.{number}"):
        raise InputError(f"{busy} ({holder}). Wait for it, or give -o a new folder.")
    lock = path / f".lock.{number + 1}"
    try:
        with lock.open("x") as file:
            file.write(_process_name(os.getpid()))
    except FileExistsError:
        raise InputError(f"{busy}. Wait for it, or give -o a new folder.") from None
    except OSError:  # on a full disk, an empty lock would hold the next attempt up
        lock.unlink(missing_ok=True)
        raise

    released = threading.Event()

    def keep_fresh() -> None:
        while not released.wait(_BEAT_S):
            with suppress(OSError):
                os.utime(lock)

    threading.Thread(target=keep_fresh, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        for passed in sorted(_numbers(path)):
            (path / f".lock.{passed}").unlink(missing_ok=True)


def _numbers(path: Path) -> list[int]:
    """Editors and synchronisers leave files such as .lock.1~, which are not ours."""
    names = (re.fullmatch(r"\.lock\.([1-9][0-9]*)", file.name) for file in path.glob(".lock.*"))
    return [int(name[1]) for name in names if name]


def _process_name(pid: int) -> str:
    """Host, process and start time, which together survive the reuse of process numbers."""
    return f"{os.uname().nodename} {pid} {processes.stat(pid)[19].decode()}"


def _live_holder(lock: Path) -> str:
    try:
        name, age_s = lock.read_text(errors="replace"), time.time() - lock.stat().st_mtime
    except FileNotFoundError:
        return ""
    if not re.fullmatch(r"\S+ [0-9]+ [0-9]+", name):  # its holder is writing it, or died doing so
        return "it is starting" if age_s < _BEAT_S else ""
    host, pid, _ = name.split()
    if host == os.uname().nodename:
        alive = processes.alive(int(pid)) and _process_name(int(pid)) == name
        return f"process {pid}" if alive else ""
    holder = f"process {pid} on {host}; if that is dead, retry in a minute"
    return holder if age_s < _STALE_S else ""
