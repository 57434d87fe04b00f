"""GEMM on the GPU: cuBLAS, the tiled kernel of gpu.cu, and proof of where a function ran."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..decomposition import Action
from ..device import Gpu

_TILE, _DEPTH, _THREADS = 64, 16, 256  # as in gpu.cu
_HOLD_S = 0.02


class GpuProducts:
    device, library = "gpu", "cuBLAS"

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.xp, self.wait, self.peak_flops = gpu, gpu.xp, gpu.wait, gpu.peak_flops
        self._module = gpu.compile(Path(__file__).with_suffix(".cu"))

    def reserve(self, matrix_bytes: int) -> None:
        self._gpu.reserve(matrix_bytes, "the largest product")

    def to_host(self, array: Any) -> np.ndarray:
        return self.xp.asnumpy(array)

    def vendor(self, a: Any, b: Any, c: Any) -> Action:
        from cupy import cublas

        # It passes a transposed view on as a transpose, where `matmul` might copy it.
        return partial(cublas.gemm, "N", "N", a, b, c)

    def tiled(self, a: Any, b: Any, c: Any) -> Action:
        (m, k), n = a.shape, b.shape[1]
        blocks = -(-m // _TILE) * -(-n // _TILE)
        shared_bytes = 2 * _DEPTH * (_TILE + 1) * c.itemsize
        kernel = self._gpu.launcher(
            self._module, f"tiled_{c.dtype}", blocks, _THREADS, shared_bytes
        )
        a_steps, b_steps = ([stride // c.itemsize for stride in x.strides] for x in (a, b))
        return partial(kernel, a, *a_steps, b, *b_steps, c, m, n, k)

    def ran_on(self, call: Callable[[], Any], result: Any) -> str:
        """A function that returns while the GPU is still held up cannot have seen its inputs on
        the host, so its right answer was worked out on the GPU. One that waits may have."""
        if not isinstance(result, self.xp.ndarray):
            return "cpu"
        cycles = int(_HOLD_S * 1e3 * self._gpu.attributes["ClockRate"])
        self._gpu.launcher(self._module, "hold", 1, 1)(cycles)
        held = self.xp.cuda.Event()
        held.record()
        call()
        proved = not held.done
        self.wait()
        return "gpu" if proved else "unknown"
