"""The I/O kernel: rank 0 appends the diagnostics to an HDF5 file, at an interval."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from mpiperf import InputError

from ..decomposition import block, length
from .diagnostics import Diagnostics

_CHUNK_BYTES = 1 << 12


class Output:
    """Without a `name` the same bytes go to a nameless file in `scratch`, and nothing is left."""

    def __init__(
        self, diagnostics: Diagnostics, every: int, name: str | None, scratch: Path
    ) -> None:
        self._diagnostics, self._every = diagnostics, every
        self._gyro = gyro = diagnostics.gyro
        grid, comm2 = gyro.model.case.grid, gyro.comm2

        self._midplane = np.zeros((length(gyro.modes), grid.radii), complex)
        self._download = gyro.backend.download(gyro.phi[:, grid.thetas // 2], self._midplane)
        self._record = {
            "time": np.zeros(()),
            "rescalings": np.zeros((), np.int64),
            "free_energy": diagnostics.energies,
            "phi": np.zeros((grid.modes, grid.radii), complex),
        }
        shares = [length(block(grid.modes, comm2.size, peer)) for peer in range(comm2.size)]
        self._gathered = [self._record["phi"], [share * grid.radii for share in shares]]

        self._file = None
        self._series: list[tuple[Any, np.ndarray]] = []
        if gyro.comm.rank == 0:
            self._file = file = _create(name) if name else _create_nameless(scratch)
            file["ky"], file["kx"] = gyro.model.ky, gyro.model.kx
            self._series = [(_series(file, *item), item[1]) for item in self._record.items()]

    def reset(self) -> None:
        self._calls = 0
        for dataset, _ in self._series:
            dataset.resize(0, axis=0)

    def write(self) -> None:
        """Write after the first step, and every `every` steps from then on."""
        index, wait = divmod(self._calls, self._every)
        self._calls += 1
        if wait or self._gyro.comm1.rank:
            return
        self._download()
        # Not Gatherv: EZTrace 2.0 crashes in it on every rank but the root.
        self._gyro.comm2.Allgatherv(self._midplane, self._gathered)
        if self._file is None:
            return
        self._record["time"][...] = self._diagnostics.step * self._gyro.dt
        self._record["rescalings"][...] = self._diagnostics.rescalings
        for dataset, value in self._series:
            dataset.resize(index + 1, axis=0)
            dataset[index] = value
        self._file.flush()


def _create(name: str | Path) -> Any:
    import h5py

    if Path(name).exists():
        raise InputError(f"output = {str(name)!r} exists: give another name, or remove it.")
    try:
        # One writer needs no lock, and some parallel file systems refuse them.
        return h5py.File(name, "x", locking=False)
    except OSError:
        raise InputError(
            f"output = {str(name)!r} cannot be created: name a file in a folder that you can write."
        ) from None


def _create_nameless(folder: Path) -> Any:
    # NFS keeps a hidden name for a file that is open, and then the folder cannot be removed yet.
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as private:
        return _create(Path(private, "diagnostics.h5"))


def _series(file: Any, name: str, value: np.ndarray) -> Any:
    chunk = (max(1, _CHUNK_BYTES // value.nbytes), *value.shape)
    return file.create_dataset(
        name, (0, *value.shape), value.dtype, maxshape=(None, *value.shape), chunks=chunk
    )
