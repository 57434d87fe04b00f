"""The scheme's pointwise work on the CPU. Binding a tile compiles its loop, so no step does."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

from ..decomposition import Action
from ..fft.transform import Pointwise, Tile, within
from .scheme import KleinGordon

# NumPy's error model drops the test for division by zero, which would keep a loop scalar.
_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


@_compiled
def _cube(u: np.ndarray) -> None:
    for i in range(u.size):
        u[i] *= u[i].real * u[i].real + u[i].imag * u[i].imag


@_compiled
def _update(
    f: np.ndarray,
    v: np.ndarray,
    dv: np.ndarray,
    k2_outer: np.ndarray,
    k2_middle: np.ndarray,
    k2_inner: np.ndarray,
    constants: np.ndarray,
) -> None:
    """Advance v and dv, and write v over f. The arrays are real views of complex ones."""
    scale, rate, quarter, one = constants[0], constants[1], constants[2], constants[3]
    for i in range(v.shape[0]):
        for j in range(v.shape[1]):
            across = one + k2_outer[i] + k2_middle[j]
            for k in range(v.shape[2]):
                w = across + k2_inner[k]
                change = dv[i, j, k] + (scale * f[i, j, k] - w * v[i, j, k]) / (rate + quarter * w)
                new = v[i, j, k] + change
                dv[i, j, k], v[i, j, k], f[i, j, k] = change, new, new


def pointwise(state: KleinGordon) -> tuple[Pointwise, Pointwise]:
    """The work on the field, and that on the spectrum."""
    real = state.v.real.dtype
    # An array, so that single precision is not widened.
    constants = np.array([1 / state.points, 1 / state.dt**2, 1 / 4, 1], real)
    k2_twice = [k2.repeat(2) for k2 in state.k2]

    def cube(tile: Tile) -> Action:
        return _bound(_cube, tile.storage.reshape(-1))

    def update(tile: Tile) -> Action:
        mine = within(tile.box, state.fft.spectrum_box)
        v, dv = (a[mine].transpose(tile.order).view(real) for a in (state.v, state.dv))
        outer, middle, inner = tile.order
        k2 = [state.k2[axis][tile.box[axis]] for axis in (outer, middle)]
        k2.append(k2_twice[inner][2 * tile.box[inner].start :])
        return _bound(_update, tile.storage.view(real), v, dv, *k2, constants)

    return Pointwise("cube", cube), Pointwise("update", update)


def _bound(loop: Any, *arrays: np.ndarray) -> Action:
    # The compiled entry point, without the dispatcher's look at the types in every call.
    compiled: Callable[..., None] = loop.compile(tuple(map(numba.typeof, arrays)))
    return partial(compiled, *arrays)
