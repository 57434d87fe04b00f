"""Read a run's datasets without holding all ranks' samples at once."""

from collections.abc import Iterator
from functools import cache

import h5py
import numpy as np

from ..core import Columns
from . import format

SLAB_VALUES = 1 << 22


def columns(dataset: h5py.Dataset) -> Columns:
    """A table's columns, with text as str."""
    return decoded(dataset[()])


def decoded(rows: np.ndarray) -> Columns:
    return {
        name: np.array([cell.decode() for cell in rows[name]], object)
        if rows.dtype[name].kind == "O"
        else rows[name]
        for name in rows.dtype.names or ()
    }


_memory_type = cache(h5py.h5t.py_create)


def whole(file: h5py.File, name: str, dtype: np.dtype) -> np.ndarray:
    """A dataset of a known type. To look the type up would double the cost of reading it."""
    dataset = h5py.h5d.open(file.id, name.encode())
    values = np.zeros(dataset.shape, dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values, _memory_type(dtype))
    return values


def slabs(dataset: h5py.Dataset) -> Iterator[np.ndarray]:
    """A dataset in pieces of a few ranks each."""
    return (dataset[ranks] for ranks in format.by_ranks(dataset, SLAB_VALUES))


def main_steps(file: h5py.File, loop: int) -> range:
    """The places of one loop's steps among all the stored ones."""
    loops = whole(file, "steps/info", format.STEP)["loop"]
    return range(*np.searchsorted(loops, [loop, loop + 1]))
