"""Why a file did not open as a run, in the user's terms."""

import os
from pathlib import Path

import h5py

_HDF5 = b"\x89HDF\r\n\x1a\n"
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd")
_READ = (
    "mpiperf reads its own runs (HDF5), CSV tables of times, and the output of mpiP, FPMPI, TAU, "
    "Score-P and Scalasca (Cube 4, OTF2), EZTrace, CrayPat (as text), perf, py-spy and viztracer. "
    "If it is a table, name its columns, as in --column ranks=HEADING --column time=HEADING"
)


def why_unreadable(path: Path, error: Exception) -> str:
    """`error` is what reading it raised."""
    try:
        with path.open("rb") as stream:
            start = stream.read(512)
    except OSError as refusal:
        return f"it cannot be opened: {refusal.strerror}"
    if not start:
        return "it is empty"
    if start.startswith(_ARCHIVES) or start[257:262] == b"ustar":
        return "it is an archive, or compressed: unpack it first"
    if start.startswith(b"version https://git-lfs"):
        return "it is only a Git LFS pointer: fetch the file with `git lfs pull`"
    if not _HDF5.startswith(start[:8]) and not h5py.is_hdf5(os.fspath(path)):
        return f"it is not HDF5, nor of another format that is known here. {_READ}"
    # HDF5 tells its errors apart by their words alone.
    said = str(error).replace(str(path), "")
    if isinstance(error, BlockingIOError) or "file locking" in said or "already open" in said:
        return "it is locked, for a program has it open: close it there, or read a copy"
    return f"it is truncated or damaged ({error})"
