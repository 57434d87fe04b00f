"""Cut one stage of a blocked transform into tiles, and prepare each tile's operations.

A tile is gathered from receive order, transformed in a scratch block that stays in cache, and
written straight into send order. Where it lies in a single piece, the FFT itself reads or writes
that piece, and there is no copy at all.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..decomposition import Box, Shape, extent, length
from ..processor import CACHE_LINE
from .engines import BY_NAME, aligned, spread
from .links import Pieces
from .stages import Stage
from .team import FFT, PACKING, Operation, copy
from .transform import NATURAL, Order, Tile, chunks, within

TILE_BYTES = 256 * 1024
ROWS_BYTES = 128 * 1024
_BY_ROWS = (1, 0, 2)  # a tile of the last stage, as it arrives
_BY_LINES = (1, 2, 0)

# FFTW does a line of up to this length in one pass. A longer one it revisits, which costs more
# than a copy when its points are far apart.
_ONE_PASS_POINTS = 128
_PAGE = 4096
_CACHED_BYTES = 4 * 1024**2

Operations = list[Operation]


@dataclass(frozen=True)
class Rows:
    """Some rows of the field, and their transforms along z into and out of a scratch block."""

    tile: Tile
    forward: Operation
    inverse: Operation


@dataclass(frozen=True)
class Block:
    """One tile of one stage. At the last stage, `tile` holds its part of the spectrum.

    outward: towards the spectrum; homeward: back. Transforms along z are apart, in `rows`.
    """

    tile: Tile
    outward: Operations
    homeward: Operations
    rows: list[Rows]


@dataclass(frozen=True)
class Sides:
    """Where a stage's data rests: towards the field, and towards the spectrum.

    At an end of the route there are no pieces; `end` is the whole field or spectrum, if kept.
    """

    near: Pieces
    far: Pieces
    end: np.ndarray | None


class _Access(NamedTuple):
    """The array that an FFT uses on one side, and what precedes its read or follows its write."""

    array: np.ndarray
    read: Operations
    write: Operations


def spectrum_order(engine: str) -> Order:
    """Libraries are fastest along a line at unit stride, and `simd` across neighbouring lines."""
    return _BY_ROWS if engine == "simd" else _BY_LINES


class Cutter:
    """Prepares one thread's blocks of one stage. They share its scratch, and so most plans."""

    def __init__(
        self, stage: Stage, sides: Sides, engine: str, field: np.dtype, field_box: Box
    ) -> None:
        self._stage, self._sides, self._engine = stage, sides, engine
        self._field, self._field_box = field, field_box
        self._complex = np.result_type(field, np.complex64)
        self._memory: dict[str, np.ndarray] = {}
        self._plans: dict[tuple[object, ...], Operation] = {}

    def cut(self, share: Box) -> list[Block]:
        boxes = chunks(share, self._stage.batch_axis, TILE_BYTES // self._complex.itemsize)
        return [self._block(box) for box in boxes]

    def _block(self, box: Box) -> Block:
        stage, sides = self._stage, self._sides
        place = within(box, stage.box)
        if 0 not in stage.axes:
            tile = self._scratch("tile", box, NATURAL)
            staging = tile.values
        else:
            order = spectrum_order(self._engine)
            if sides.end is None:
                tile = self._scratch("tile", box, order)
            else:
                tile = Tile.of(sides.end[place], box, order)
            arriving = tile if order == _BY_ROWS else self._scratch("staging", box, _BY_ROWS)
            staging = arriving.values

        axes = tuple(axis for axis in stage.axes if axis != 2)
        near = self._meet(staging, place, sides.near, axes)
        far = self._meet(tile.values, place, sides.far, axes)
        forward = [self._plan(near.array, far.array, axes, False)] if axes else []
        inverse = [self._plan(far.array, near.array, axes, True)] if axes else []
        return Block(
            tile,
            [*near.read, *forward, *far.write],
            [*far.read, *inverse, *near.write],
            self._rows(tile) if 2 in stage.axes else [],
        )

    def _rows(self, tile: Tile) -> list[Rows]:
        """Without a whole field, a few rows at a time, which stay in a nearer cache."""
        whole, kept = (*tile.box[:2], self._field_box[2]), self._sides.end
        points = ROWS_BYTES // self._field.itemsize
        rows = []
        for box in chunks(whole, 1, points) if kept is None else [whole]:
            if kept is None:
                field = self._array("rows", extent(box), self._field)
            else:
                field = kept[within(box, self._field_box)]
            lines = tile.values[within(box, whole)[:2]]
            plans = self._plan(field, lines, (2,), False), self._plan(lines, field, (2,), True)
            rows.append(Rows(Tile.of(field, box), *plans))
        return rows

    def _scratch(self, name: str, box: Box, order: Order) -> Tile:
        outer, middle, inner = (length(box[axis]) for axis in order)
        storage = self._array(name, (outer, middle, spread(inner, self._complex)), self._complex)
        return Tile(box, storage[..., :inner].transpose(np.argsort(order)), storage, order)

    def _array(self, name: str, shape: Shape, dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape)
        if name not in self._memory or self._memory[name].size < size:
            self._memory[name] = aligned((size,), dtype)
        return self._memory[name][:size].reshape(shape)

    def _plan(
        self, source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], inverse: bool
    ) -> Operation:
        key = (source.ctypes.data, target.ctypes.data, source.shape, axes, inverse)
        if key not in self._plans:
            self._plans[key] = Operation(FFT, BY_NAME[self._engine](source, target, axes, inverse))
        return self._plans[key]

    def _meet(
        self, scratch: np.ndarray, place: Box, pieces: Pieces, axes: tuple[int, ...]
    ) -> _Access:
        pairs = []
        for box, piece in pieces:
            both = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(place, box, strict=True)
            )
            pairs.append((scratch[within(both, place)], piece[within(both, box)]))
        if not (axes and len(pairs) == 1 and self._takes(view := pairs[0][1], axes[0])):
            return _Access(scratch, [copy(a, b) for a, b in pairs], [copy(b, a) for a, b in pairs])
        is_cold = axes == (1,) and pieces[0][1].nbytes > _CACHED_BYTES
        return _Access(view, [_fetch(view)] if is_cold else [], [])

    def _takes(self, view: np.ndarray, axis: int) -> bool:
        """Whether lines along `axis` are better transformed where they lie than copied first."""
        if view.strides[axis] % _PAGE == 0:  # all points of a line would share one cache set
            return False
        return axis == 1 or self._engine == "simd" or view.shape[axis] <= _ONE_PASS_POINTS


def _fetch(planes: np.ndarray) -> Operation:
    """Read a word of each cache line, in order: the FFT's walk down columns defeats prefetching."""
    span = sum((size - 1) * gap for size, gap in zip(planes.shape, planes.strides, strict=True))
    words = as_strided(planes.view(np.uint64), (span // CACHE_LINE,), (CACHE_LINE,))
    return Operation(PACKING, partial(np.bitwise_or.reduce, words, out=np.zeros((), np.uint64)))
