"""Two vectors on one device, and the operations on them, as its usual libraries do them."""

import math
import os
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from ..benchmark import no_wait
from ..decomposition import Action
from ..device import Gpu

FACTOR, FILLING = 0.5, 1.5  # not zero, which libraries take short cuts for
_FLUSHED_CACHES = 2
_USUAL_CACHE_BYTES = 64 << 20  # flushed where the system does not tell


class Vectors:
    """caches: the bytes that this rank can keep in each level, the smallest first."""

    device: str
    xp: Any
    wait: Action
    caches: dict[str, float]
    peak_bytes_per_s = math.nan

    def __init__(self, comm: MPI.Intracomm, entries: int, flush_bytes: int) -> None:
        self.x, self.y = self.xp.empty(entries), self.xp.empty(entries)
        self._evictor = self.xp.ones(_FLUSHED_CACHES * flush_bytes // 8)
        self._comm, self.total = comm, np.zeros(1)
        self.reset()

    def reset(self) -> None:
        self.x[...], self.y[...] = 2.0, 3.0

    def flush(self) -> None:
        """By reading: written lines would still be on their way out during the measurement."""
        self._evictor.sum()

    def operation(self, name: str, part: slice) -> Action:
        x, y = self.x[part], self.y[part]
        if name == "copy":
            return partial(self.xp.copyto, y, x)
        if name == "set":
            return partial(y.fill, FILLING)
        if name != "dot":
            return self._own(name, part)
        local, allreduce = self._own(name, part), self._comm.Allreduce
        mine, total = np.zeros(1), self.total

        def dot() -> None:
            mine[0] = local()
            allreduce(mine, total)

        return dot

    def _own(self, name: str, part: slice) -> Any:
        raise NotImplementedError


class CpuVectors(Vectors):
    device, xp = "cpu", np

    def __init__(self, comm: MPI.Intracomm, entries: int, flushes: bool) -> None:
        self.wait = no_wait
        self.caches, largest = _cpu_caches()
        super().__init__(comm, entries, flushes * largest)

    def _own(self, name: str, part: slice) -> Any:
        from scipy.linalg import blas

        x, y = self.x[part], self.y[part]
        return (
            partial(blas.ddot, x, y) if name == "dot" else partial(blas.daxpy, x, y, len(x), FACTOR)
        )


class GpuVectors(Vectors):
    device = "gpu"

    def __init__(self, gpu: Gpu, comm: MPI.Intracomm, entries: int, flushes: bool) -> None:
        cache_bytes = gpu.attributes["L2CacheSize"]
        gpu.reserve(16 * entries + _FLUSHED_CACHES * cache_bytes, f"n = {entries * comm.size}")
        self.xp, self.wait, self.caches = gpu.xp, gpu.wait, {"L2": cache_bytes / gpu.sharers}
        self.peak_bytes_per_s = gpu.peak_bytes_per_s() / gpu.sharers
        self.host = gpu.pinned(entries, float)
        super().__init__(comm, entries, flushes * cache_bytes)

    def reset(self) -> None:
        super().reset()
        self.wait()
        self.host[...] = 5.0

    def _own(self, name: str, part: slice) -> Any:
        from cupy import cublas

        x, y = self.x[part], self.y[part]
        return {
            "axpy": partial(cublas.axpy, FACTOR, x, y),
            # Given a place on the host, cuBLAS returns only when the sum has arrived there.
            "dot": partial(cublas.dot, x, y, np.zeros(())),
            "to_device": partial(y.set, self.host[part]),
            "to_host": partial(x.get, out=self.host[part], blocking=False),
        }[name]


def _cpu_caches() -> tuple[dict[str, float], int]:
    """This rank's share of the second and third levels, and the size of the largest.

    From Python, a call takes longer than streaming all that the first level holds.
    """
    cores = sorted(os.sched_getaffinity(0))
    found: dict[str, set[tuple[str, int]]] = {}
    for core in cores:
        for index in sorted(Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index[2-9]")):
            if (index / "size").exists():
                level, cpus, size = (
                    (index / name).read_text().strip("K\n")
                    for name in ("level", "shared_cpu_list", "size")
                )
                found.setdefault(f"L{level}", set()).add((cpus, 1024 * int(size)))

    node = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    neighbours = node.allgather(found)
    node.Free()
    users = Counter(
        (level, cache) for rank in neighbours for level in rank for cache in rank[level]
    )
    shares = {
        level: sum(cache[1] / users[level, cache] for cache in own) for level, own in found.items()
    }
    sizes = [size for own in found.values() for _, size in own]
    return shares, max(sizes, default=_USUAL_CACHE_BYTES)
