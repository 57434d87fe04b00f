"""Create an HDF5 file, so that every failed write is an OSError."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _LateFailingFile(io.FileIO):
    """A failed write is raised on leaving. HDF5 also writes in destructors, which lose errors."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self._error = self._error or error
            self.seek(len(data), os.SEEK_CUR)
            return len(data)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._error:
            raise self._error


@contextmanager
def new_file(path: Path) -> Iterator[h5py.File]:
    """Through a Python file, HDF5 also takes no lock, which some file systems refuse."""
    with _LateFailingFile(path, "x+") as raw:
        stream = io.BufferedRandom(raw)
        with h5py.File(stream, "w") as file:
            yield file
        stream.flush()
        os.fsync(stream.fileno())
