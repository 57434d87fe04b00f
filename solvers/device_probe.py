"""Whether MPI takes GPU buffers. One that does not crashes, so a throw-away MPI job finds out."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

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
