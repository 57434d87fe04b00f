"""The `simd` engine: Stockham's FFT on several lines at once, compiled for each array's strides.

The first pass reads the source, the last writes the target, and the rest stays in the first-level
cache. So a transform gathers and scatters as it goes, in whatever order its arrays are.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce

import numpy as np

from ..decomposition import Action, Shape, in_turn
from ..processor import vector_bytes
from .assembler import Assembler, Lines, Vector
from .options import radices

Pass = Callable[[Lines, Lines], None]


@dataclass(frozen=True)
class _Problem:
    """Strides are by (point, line, sheet). A real line is taken as complex pairs."""

    dtype: np.dtype
    points: int
    strides: tuple[Shape, Shape]  # the source's and the target's
    sign: int
    is_real: bool
    lanes: int


def plan(source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], inverse: bool) -> Action:
    *others, last = axes
    if target.dtype.kind == "f":
        legs = [*((source, source, axis) for axis in others), (source, target, last)]
    else:
        legs = [(source, target, last), *((target, target, axis) for axis in others)]
    return in_turn([action for leg in legs for action in _along(*leg, 1 if inverse else -1)])


def _along(source: np.ndarray, target: np.ndarray, axis: int, sign: int) -> Iterator[Action]:
    """The lines that fill vectors, and then the rest, one by one."""
    dtype, is_real = np.result_type(source, target), source.dtype != target.dtype

    def spacing(other: int) -> tuple[bool, int]:
        return source.shape[other] == 1, min(source.strides[other], target.strides[other])

    order = (axis, *sorted({0, 1, 2} - {axis}, key=spacing))
    ends = [array.view(dtype).transpose(order) for array in (source, target)]
    lanes = 2 * vector_bytes() // dtype.itemsize
    full = ends[0].shape[1] // lanes * lanes
    for lines, width in (slice(full), lanes), (slice(full, None), 1):
        a, b = (end[:, lines] for end in ends)
        if a.size:
            points, count, sheets = min(a.shape, b.shape)
            problem = _Problem(dtype, points, (a.strides, b.strides), sign, is_real, width)
            # Such a pointer keeps its array alive.
            pointers = (end.ctypes.data_as(ctypes.c_void_p) for end in (a, b))
            yield partial(_compiled(problem), *pointers, count // width, sheets)


@cache
def _compiled(problem: _Problem) -> Callable[..., None]:
    points, lanes, sign = problem.points, problem.lanes, problem.sign
    code, factors = Assembler(problem.dtype, lanes), radices(points)
    passes: list[Pass] = [
        partial(_join, code, points, math.prod(factors[:number]), radix, sign)
        for number, radix in enumerate(factors)
    ]
    if problem.is_real:
        passes.insert(len(passes) if sign < 0 else 0, partial(_mirror, code, points, sign))

    scratch = code.scratch(points), code.scratch(points)
    with code.loop(code.sheets) as sheet, code.loop(code.groups) as group:
        source, target = (
            Lines(code.advanced(code.advanced(start, sheet, gap), group, lanes * line), point, line)
            for start, (point, line, gap) in zip(
                (code.source, code.target), problem.strides, strict=True
            )
        )
        stops = [source, *(scratch[number % 2] for number in range(len(passes) - 1)), target]
        for one_pass, before, after in zip(passes, stops, stops[1:], strict=False):
            one_pass(before, after)
    return code.compile()


def _join(
    code: Assembler, points: int, done: int, radix: int, sign: int, before: Lines, after: Lines
) -> None:
    """Join each `radix` transforms of `done` points into one."""
    turns = np.outer(range(done), range(radix)) / (done * radix)
    twiddles = code.factors(np.exp(sign * 2j * np.pi * turns).ravel())
    with code.loop(points // (done * radix)) as block, code.loop(done) as k:
        reading = code.onward(code.onward(before, block, done), k)
        values = [code.load(reading, r * points // radix) for r in range(radix)]
        if done > 1:
            row = code.onward(twiddles, k, radix)
            values[1:] = [code.times_factor(values[r], row, r) for r in range(1, radix)]
        writing = code.onward(code.onward(after, block, done * radix), k)
        for r, value in enumerate(_dft(code, values, sign)):
            code.store(writing, r * done, value)


def _dft(code: Assembler, values: Sequence[Vector], sign: int) -> Sequence[Vector]:
    """Of a power of two, or of an odd prime."""
    size = len(values)
    if size % 2 == 0:
        halves = zip(_dft(code, values[::2], sign), _dft(code, values[1::2], sign), strict=True)
        pairs = [code.plus_and_minus(*both, sign * k / size) for k, both in enumerate(halves)]
        return [pair[side] for side in (0, 1) for pair in pairs]

    half = range(1, size // 2 + 1)
    pairs = [code.plus_and_minus(values[j], values[-j]) for j in half]
    sums, differences = ([pair[side] for pair in pairs] for side in (0, 1))
    result = [reduce(code.add, sums, values[0])] * size
    for k in half:
        angles = [2 * math.pi * (j * k % size) / size for j in half]
        even = reduce(code.add, map(code.scaled, sums, map(math.cos, angles)), values[0])
        odd = reduce(code.add, map(code.scaled, differences, map(math.sin, angles)))
        result[k], result[-k] = code.plus_and_minus(even, odd, sign / 4)
    return result


def _mirror(code: Assembler, points: int, sign: int, before: Lines, after: Lines) -> None:
    """Between the transform of a real line's pairs and the line's own, which has one more point."""
    scale, modes = 0.5 if sign < 0 else 1.0, np.arange(points // 2 + 1)
    twiddles = code.factors(scale * sign * 1j * np.exp(sign * 1j * np.pi * modes / points))

    def mixed(low: Vector, high: Vector, twiddle: Lines) -> tuple[Vector, Vector]:
        even, odd = code.plus_and_minus(low, code.scaled(high, 1, -1))
        even, odd = code.scaled(even, scale), code.times_factor(odd, twiddle, 0)
        return code.add(even, odd), code.add(code.scaled(even, 1, -1), code.scaled(odd, -1, 1))

    if sign < 0:
        low, high = mixed(code.load(before, 0), code.load(before, 0), twiddles)
        code.store(after, points, high)
    else:  # the first and last modes of a real line are real
        first, last = (code.scaled(code.load(before, mode), 1, 0) for mode in (0, points))
        low, _ = mixed(first, last, twiddles)
    code.store(after, 0, low)
    if points == 1:
        return
    with code.loop(points // 2) as k:
        low = code.load(code.onward(before, k), 1)
        high = code.load(code.onward(before, k, -1), points - 1)
        low, high = mixed(low, high, code.onward(code.onward(twiddles, k), 1))
        code.store(code.onward(after, k), 1, low)
        code.store(code.onward(after, k, -1), points - 1, high)
