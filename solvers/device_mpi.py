"""MPI on GPU arrays: directly if the library can, and else through pinned host buffers.

A library that cannot take them crashes, so a throw-away MPI job finds out.
"""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpiperf import InputError

ROUTES = ("device", "staged")
_OVERRIDE = "MPIPERF_GPU_EXCHANGE"
_TIMEOUT_S = 60

# With these, the probe would try to join this rank's job, or load its profiler.
_INHERITED = (
    *("PMI", "PRTE_", "HYDRA_", "PALS_", "SLURM_", "MPIPERF_", "LD_PRELOAD", "OMPI_COMM_"),
    *("OMPI_MCA_ess", "OMPI_MCA_orte", "OMPI_MCA_pmix", "OMPI_APP", "OMPI_NUM", "OMPI_UNIVERSE"),
)
_PROBE = """
import cupy
from mpi4py import MPI

comm = MPI.COMM_WORLD
for size in (8, 1 << 20):  # a library treats short and long messages apart
    sent = cupy.arange(size, dtype=float)
    for call in (comm.Alltoallv, comm.Allreduce, lambda a, b: comm.Sendrecv(a, 0, 0, b)):
        received = cupy.zeros(size)
        cupy.cuda.Device().synchronize()
        call(sent, received)
        if not (received == sent).all():
            raise SystemExit(1)
"""


def exchange_route(comm: Any, tuning: Path) -> str:
    """One of ROUTES, the same on every rank and in every run of a study; "none" for one rank."""
    if comm.size == 1:
        return "none"
    return comm.bcast(_decide(tuning / "gpu-exchange") if comm.rank == 0 else None)


def _decide(remembered: Path) -> str:
    if asked := os.environ.get(_OVERRIDE, "").strip().lower():
        if asked not in ROUTES:
            raise InputError(f"{_OVERRIDE} = {asked!r}: choose from {', '.join(ROUTES)}.")
        return asked
    if remembered.exists() and (route := remembered.read_text()) in ROUTES:
        return route
    route = "device" if not _library_denies() and survives(_PROBE) else "staged"
    remembered.write_text(route)
    return route


def _library_denies() -> bool:
    """A library's yes may mean only that it was built for CUDA; its no saves the probe."""
    from mpi4py import MPI

    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return query is not None and not query()


def survives(program: str) -> bool:
    """Whether a Python program ends well, as an MPI job of its own with one rank."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)}
    no_core = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    command = [sys.executable, "-c", no_core + program]
    try:
        done = subprocess.run(command, env=env, capture_output=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


class Staging:
    """Two pinned buffers, which every exchange shares. They grow on first use, in set-up."""

    def __init__(self, pinned: Callable[[int, Any], np.ndarray]) -> None:
        self._pinned = pinned
        self._buffers: list[np.ndarray] = [np.empty(0, np.uint8)] * 2

    def mirror(self, side: int, array: Any) -> np.ndarray:
        if array.nbytes > self._buffers[side].size:
            self._buffers[side] = self._pinned(array.nbytes, np.uint8)
        return self._buffers[side][: array.nbytes].view(array.dtype)


class DeviceComm:
    """A communicator whose collectives take GPU arrays, in mpi4py's usual forms."""

    def __init__(self, comm: Any, staging: Staging | None, wait: Callable[[], None]) -> None:
        self._comm, self._staging, self._wait = comm, staging, wait
        for name in ("Alltoallv", "Alltoallw", "Allgatherv", "Allreduce"):
            setattr(self, name, partial(self._collective, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._comm, name)

    def _collective(self, name: str, send: Any, receive: Any) -> None:
        # MPI knows nothing of CUDA's streams: kernels may still be filling its buffer, and the
        # last exchange may still be uploading from the pinned one.
        self._wait()
        if not self._staging:
            getattr(self._comm, name)(send, receive)
            return

        (source, *sent), (target, *received) = (
            side if isinstance(side, list) else [side] for side in (send, receive)
        )
        target = target.reshape(-1)
        landed = self._staging.mirror(1, target)
        if name != "Alltoallv":  # it works in place, or leaves gaps that only its types know of
            target.get(out=landed)
        if hasattr(source, "get"):
            fetched = self._staging.mirror(0, source)
            for part in _parts(name, sent):
                source.reshape(-1)[part].get(out=fetched[part])
            send = [fetched, *sent] if sent else fetched
        getattr(self._comm, name)(send, [landed, *received] if received else landed)
        for part in _parts(name, received):
            target[part].set(landed[part])


def _parts(name: str, description: list[Any]) -> list[slice]:
    """The runs of a buffer that a call reads or writes. A rank's own piece may stay at home."""
    if name != "Alltoallv":
        return [slice(None)]
    runs: list[slice] = []
    for count, start in zip(*description[0], strict=True):
        if count:
            joined = runs and runs[-1].stop == start
            runs.append(slice(runs.pop().start if joined else start, start + count))
    return runs
