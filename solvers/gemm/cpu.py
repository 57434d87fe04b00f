"""GEMM on the CPU: numpy's BLAS, a tiled kernel, and the processor's measured peak."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from threadpoolctl import threadpool_info

from ..benchmark import no_wait
from ..decomposition import Action
from ..processor import vector_bytes

_COLUMNS, _DEPTH = 256, 128  # a tile of B fits in the second-level cache
# Independent multiply-adds: enough to fill the pipelines, and few enough for the registers.
_CHAINS = 12
_PEAK_ROUNDS, _PEAK_TRIES = 500_000, 20


class CpuProducts:
    device, xp = "cpu", np

    def __init__(self, threads: int) -> None:
        self.wait, self._threads = no_wait, threads
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        self.library = " ".join(f"{p['internal_api']} {p['version']}" for p in pools[:1]) or "BLAS"

    def reserve(self, matrix_bytes: int) -> None:
        """The plan has checked the host's memory."""

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def vendor(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Action:
        return partial(np.matmul, a, b, out=c)

    def tiled(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Action:
        # Read-only views of any layout, so that one compiled loop serves every transpose.
        element = numba.from_dtype(c.dtype)
        strided = numba.types.Array(element, 2, "A", readonly=True)
        packs = np.empty((self._threads, _DEPTH, _COLUMNS), c.dtype)
        loop = _tiled.compile((strided, strided, numba.typeof(c), numba.typeof(packs)))
        return partial(loop, a, b, c, packs)

    def ran_on(self, call: Callable[[], Any], result: Any) -> str:
        return "cpu"

    def peak_flops(self, double: bool) -> float:
        """The best rate of bare multiply-adds on one core, times the threads.

        It is measured, as a processor does not tell its clock under load or its count of units.
        """
        spin = partial(_multiply_adds, _PEAK_ROUNDS, 0.5)
        spin()
        best_s = np.inf
        for _ in range(_PEAK_TRIES):
            began = time.perf_counter()
            spin()
            best_s = min(best_s, time.perf_counter() - began)
        lanes = vector_bytes() // (8 if double else 4)
        return 2 * lanes * _CHAINS * _PEAK_ROUNDS / best_s * self._threads


@numba.njit(cache=True, parallel=True, fastmath={"contract"})
def _tiled(a: np.ndarray, b: np.ndarray, c: np.ndarray, packs: np.ndarray) -> None:
    """Each thread takes some rows of C, and copies each tile of B to its own pack."""
    (m, k), n, threads = a.shape, b.shape[1], len(packs)
    for thread in numba.prange(threads):
        first, last, pack = thread * m // threads, (thread + 1) * m // threads, packs[thread]
        for i in range(first, last):
            for j in range(n):
                c[i, j] = 0
        for left in range(0, n, _COLUMNS):
            width = min(_COLUMNS, n - left)
            for top in range(0, k, _DEPTH):
                depth = min(_DEPTH, k - top)
                for p in range(depth):
                    for j in range(width):
                        pack[p, j] = b[top + p, left + j]
                for i in range(first, last):
                    _add_row(a[i, top : top + depth], pack, c[i, left : left + width])


@numba.njit(cache=True, fastmath={"contract"})
def _add_row(a: np.ndarray, pack: np.ndarray, c: np.ndarray) -> None:
    """c += a·pack, four rows of the pack at a time, which quarters the stores."""
    whole = len(a) // 4 * 4
    for p in range(0, whole, 4):
        a0, a1, a2, a3 = a[p], a[p + 1], a[p + 2], a[p + 3]
        b0, b1, b2, b3 = pack[p], pack[p + 1], pack[p + 2], pack[p + 3]
        for j in range(len(c)):
            c[j] = c[j] + a0 * b0[j] + a1 * b1[j] + a2 * b2[j] + a3 * b3[j]
    for p in range(whole, len(a)):
        for j in range(len(c)):
            c[j] += a[p] * pack[p, j]


@intrinsic
def _chains(typing: Any, rounds: Any, factor: Any) -> Any:
    """Written in LLVM's vectors: left to itself, the compiler prefers narrower ones."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.core import cgutils

        lanes = vector_bytes() // 8
        vector = ir.VectorType(ir.DoubleType(), lanes)
        x = vector(None)
        for lane in range(lanes):
            x = builder.insert_element(x, arguments[1], ir.IntType(32)(lane))
        starts = [
            vector([float(chain * lanes + i) for i in range(lanes)]) for chain in range(_CHAINS)
        ]
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, arguments[0]):
            for total in sums:
                product = builder.fmul(builder.load(total), x, flags=["contract"])
                builder.store(builder.fadd(product, x, flags=["contract"]), total)
        result = arguments[1]
        for total in sums:
            for lane in range(lanes):
                entry = builder.extract_element(builder.load(total), ir.IntType(32)(lane))
                result = builder.fadd(result, entry)
        return result

    return numba.float64(numba.int64, numba.float64), generate


@numba.njit(cache=True)
def _multiply_adds(rounds: int, factor: float) -> float:
    return _chains(rounds, factor)  # type: ignore[call-arg]
