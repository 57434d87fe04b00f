"""Create and delete files inside our own folders, without ever following a link.

A measured program works inside these folders, and may replace any part of them with a link to the
user's data. Every path given here must start from a resolved folder, so a link in it is not ours.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..core import RunError


class Stamp(NamedTuple):
    """Identifies one version of one file. Another file under the same name has another stamp."""

    inode: int
    size: int
    changed_ns: int


def stamp(path: Path) -> Stamp | None:
    """Return the stamp of `path` itself, not of a link's target; None if nothing is there."""
    try:
        found = path.lstat()
    except OSError:
        return None
    return Stamp(found.st_ino, found.st_size, found.st_ctime_ns)


def is_direct(folder: Path) -> bool:
    """Whether a folder is reached without passing through a link."""
    return os.path.realpath(folder) == str(folder)


def require_direct(folder: Path) -> None:
    if not is_direct(folder):
        raise RunError(
            f"{folder} is one of mpiperf's own folders, but a link now leads from there to "
            f"{os.path.realpath(folder)}. Nothing was written: give -o a new name."
        )


def make_folder(folder: Path) -> None:
    """Create a folder and its parents, unless they exist."""
    require_direct(folder)
    folder.mkdir(parents=True, exist_ok=True)


def remove_file(path: Path) -> None:
    """Delete a file, or a link itself."""
    if is_direct(path.parent):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            path.unlink()


def remove_if_empty(folder: Path) -> None:
    if is_direct(folder):
        with suppress(OSError):
            folder.rmdir()


def remove_tree(folder: Path) -> None:
    """Delete a folder with all that it holds, read-only subfolders included."""
    if not is_direct(folder):
        return
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink() and not os.access(child, os.R_OK | os.W_OK | os.X_OK):
                with suppress(OSError):
                    child.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
