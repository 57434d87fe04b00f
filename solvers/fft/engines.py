"""Serial FFTs. An engine plans one unscaled transform between two arrays, which may be one.

A real array at either end makes it a real transform along the last of `axes`. Planning may
overwrite both arrays, and an inverse real transform may overwrite its source.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from ..decomposition import Action, Shape
from ..processor import CACHE_LINE
from .transform import chunks

Engine = Callable[[np.ndarray, np.ndarray, tuple[int, ...], bool], Action]

_TEMPORARY_POINTS = 2**14


def aligned(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line: FFTW's plans, and so its wisdom, depend on alignment."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def spread(points: int, dtype: np.dtype) -> int:
    """At least so many points, in an odd number of cache lines.

    With rows that long, a column is spread over all the cache's sets.
    """
    per_line = CACHE_LINE // dtype.itemsize
    return (-(-points // per_line) | 1) * per_line


def fftw(source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], inverse: bool) -> Action:
    import pyfftw

    direction = "FFTW_BACKWARD" if inverse else "FFTW_FORWARD"
    return pyfftw.FFTW(source, target, axes, direction, ("FFTW_MEASURE",)).execute


def scipy(source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], inverse: bool) -> Action:
    from scipy import fft

    if source.dtype.kind == "f":
        transform = partial(fft.rfftn, axes=axes)
    elif target.dtype.kind == "f":
        sizes = [target.shape[axis] for axis in axes]
        transform = partial(fft.irfftn, s=sizes, axes=axes, norm="forward")
    elif inverse:
        transform = partial(fft.ifftn, axes=axes, norm="forward", overwrite_x=source is target)
    else:
        transform = partial(fft.fftn, axes=axes, overwrite_x=source is target)

    # Out of place, scipy.fft returns a new array. Small ones stay in cache and cause no page
    # faults, which would be charged to whichever algorithm transforms the most at once.
    whole = tuple(slice(0, size) for size in source.shape)
    cuts = [whole] if source is target else chunks(whole, int(0 in axes), _TEMPORARY_POINTS)
    pairs = [(source[cut[:2]], target[cut[:2]]) for cut in cuts]

    def run() -> None:
        for part, result in pairs:
            result[...] = transform(part)  # NumPy skips the copy of an array onto itself

    return run


def simd(source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], inverse: bool) -> Action:
    from .simd import plan

    return plan(source, target, axes, inverse)


BY_NAME: dict[str, Engine] = {"fftw": fftw, "scipy": scipy, "simd": simd}
