"""`ffte` and `fused`: each stage works on a tile at a time, in a scratch block held in cache.

A tile is gathered from receive order, transformed, and written straight into send order, so
packing and unpacking make no pass of their own over memory. `fused` goes further and keeps no
field or spectrum: at each end of the route it turns round while the tile is still in cache.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..decomposition import Action, Box, extent, length
from .engines import BY_NAME, CACHE_LINE, aligned
from .links import Link, Pieces, by_messages, by_window
from .options import Options
from .stages import Route, Stage
from .team import FFT, POINTWISE, Operation, Team, copy
from .transform import Kernel, Pointwise, Tile, Visit, chunks, within
from .whole import pointwise_kernel

TILE_BYTES = 256 * 1024
ROWS_BYTES = 64 * 1024

Operations = list[Operation]


@dataclass(frozen=True)
class _Rows:
    """Some rows of the field, and their transforms along z into and out of a scratch block."""

    tile: Tile
    forward: Operation
    inverse: Operation


@dataclass(frozen=True)
class _Block:
    """One tile of one stage. `tile` is its place in the scratch block.

    outward: from the field's side to the spectrum's; homeward: back. At the first stage these
    leave out the transforms along z, which are in `rows`.
    """

    tile: Tile
    outward: Operations
    homeward: Operations
    rows: list[_Rows]


class BlockedFft:
    def __init__(self, route: Route, options: Options, team: Team) -> None:
        self.shape, self.spectrum_box = options.shape, route.stages[-1].box
        self._route, self._options, self._team = route, options, team
        self._engine = BY_NAME[options.engine]
        self._plans: dict[tuple[object, ...], Operation] = {}

        connect = by_window if options.exchange == "window" else by_messages
        self._links: list[Link] = [connect(m, options.spectrum_dtype) for m in route.transposes]
        near: list[Pieces] = [[], *(link.far for link in self._links)]
        far: list[Pieces] = [*(link.near for link in self._links), []]
        self._is_fused = options.algorithm == "fused"
        if not self._is_fused:
            self._field = aligned(extent(route.field_box), options.dtype)
            self._spectrum = self.empty_spectrum()
            far[-1] = [(within(self.spectrum_box, self.spectrum_box), self._spectrum)]
        # By stage, then by thread.
        self._blocks = [self._cut(*sides) for sides in zip(route.stages, near, far, strict=True)]

    def empty_spectrum(self) -> np.ndarray:
        nx, ny, nz = extent(self.spectrum_box)
        return aligned((ny, nx, nz), self._options.spectrum_dtype).swapaxes(0, 1)

    def forward(self, fill: Visit, take: Visit) -> None:
        first = self._pass(0, lambda block: _from_field(block, _visiting(fill)))
        last = self._pass(-1, lambda block: block.outward + _visiting(take)(block.tile))
        self._run([first, *(kernel for _, kernel in self._between(outward=True)), last])

    def inverse(self, fill: Visit, take: Visit) -> None:
        if self._is_fused:
            first = self._pass(-1, lambda block: _visiting(fill)(block.tile) + block.homeward)
        else:
            first = self._pass(-1, lambda b: _visiting(fill)(self._kept(b.tile)) + b.homeward)
        last = self._pass(0, lambda block: _to_field(block, _visiting(take)))
        self._run([first, *(kernel for _, kernel in self._between(outward=False)), last])

    def step(self, on_field: Pointwise, on_spectrum: Pointwise) -> list[Kernel]:
        """The kernels that take the field to the spectrum and back, with this work at each end."""
        first, last = self._route.stages[0].name, self._route.stages[-1].name
        if self._is_fused:
            at_field = [(f"{on_field.name}_{first}", self._pass(0, partial(_turn, on_field)))]
            turn = self._pass(-1, lambda b: [*b.outward, _bound(on_spectrum, b.tile), *b.homeward])
            at_spectrum, home = [(f"{on_spectrum.name}_{last}", turn)], []
        else:
            at_field = [
                pointwise_kernel(self._team, on_field, self._field, self._route.field_box),
                (f"fft_{first}", self._pass(0, _from_field)),
            ]
            at_spectrum = [
                (f"fft_{last}", self._pass(-1, lambda block: block.outward)),
                pointwise_kernel(self._team, on_spectrum, self._spectrum, self.spectrum_box, 1),
                (f"ifft_{last}", self._pass(-1, lambda block: block.homeward)),
            ]
            home = [(f"ifft_{first}", self._pass(0, _to_field))]
        return [*at_field, *self._between(True), *at_spectrum, *self._between(False), *home]

    def _run(self, passes: Iterable[Action]) -> None:
        for link in self._links:
            link.settle()
        for action in passes:
            action()

    def _pass(self, stage: int, work: Callable[[_Block], Operations]) -> Action:
        lanes = self._blocks[stage]
        return self._team.together([op for block in lane for op in work(block)] for lane in lanes)

    def _between(self, outward: bool) -> list[Kernel]:
        """The kernels between the first stage and the last."""
        kernels: list[Kernel] = []
        for index, link in enumerate(self._links):
            if index:
                name = f"{'fft' if outward else 'ifft'}_{self._route.stages[index].name}"
                work = self._pass(index, lambda b: b.outward if outward else b.homeward)
                kernels.append((name, work))
            comm = self._route.transposes[index].comm
            exchange = self._team.exchange(comm, link.outward if outward else link.homeward)
            kernels.append((self._route.names[index][not outward], exchange))
        return kernels if outward else kernels[::-1]

    def _kept(self, tile: Tile) -> Tile:
        values = self._spectrum[within(tile.box, self.spectrum_box)]
        return Tile(tile.box, values, values.swapaxes(0, 1), 1)

    def _cut(self, stage: Stage, near: Pieces, far: Pieces) -> list[list[_Block]]:
        """A stage's blocks, for each thread. A thread's blocks share one scratch block."""
        dtype, across = self._options.spectrum_dtype, 1 if 0 in stage.axes else 0
        lanes = []
        for share in self._team.shares(length(stage.box[across])):
            start = stage.box[across].start
            mine = list(stage.box)
            mine[across] = slice(start + share.start, start + share.stop)
            boxes = list(chunks(tuple(mine), across, TILE_BYTES // dtype.itemsize))
            sizes = extent(boxes[0])
            scratch = aligned((sizes[across], sizes[1 - across], _padded(sizes[2], dtype)), dtype)
            tiles = [_tile(box, scratch[: length(box[across])], across) for box in boxes]
            rows = self._rows(tiles) if 2 in stage.axes else ([] for _ in tiles)
            lanes.append([self._block(stage, *t, near, far) for t in zip(tiles, rows, strict=True)])
        return lanes

    def _block(
        self, stage: Stage, tile: Tile, rows: list[_Rows], near: Pieces, far: Pieces
    ) -> _Block:
        place = within(tile.box, stage.box)
        nearer, farther = (list(_overlaps(tile.values, place, side)) for side in (near, far))
        axes = tuple(axis for axis in stage.axes if axis != 2)
        forward, inverse = (
            [self._plan(tile.values, tile.values, axes, inverse)] if axes else []
            for inverse in (False, True)
        )
        return _Block(
            tile,
            [*(copy(a, b) for a, b in nearer), *forward, *(copy(b, a) for a, b in farther)],
            [*(copy(a, b) for a, b in farther), *inverse, *(copy(b, a) for a, b in nearer)],
            rows,
        )

    def _rows(self, tiles: list[Tile]) -> Iterator[list[_Rows]]:
        """For each tile, its rows of the field: a few at a time if fused, to stay in near cache."""
        dtype, field_box = np.dtype(self._options.dtype), self._route.field_box
        scratch = None
        for tile in tiles:
            whole, rows = (*tile.box[:2], field_box[2]), []
            for box in (
                chunks(whole, 1, ROWS_BYTES // dtype.itemsize) if self._is_fused else [whole]
            ):
                if self._is_fused:
                    size = int(np.prod(extent(box)))
                    scratch = (
                        aligned((size,), dtype)
                        if scratch is None or size > scratch.size
                        else scratch
                    )
                    field = scratch[:size].reshape(extent(box))
                else:
                    field = self._field[within(box, field_box)]
                lines = tile.values[within(box, whole)[:2]]
                plans = self._plan(field, lines, (2,), False), self._plan(lines, field, (2,), True)
                rows.append(_Rows(Tile(box, field, field), *plans))
            yield rows

    def _plan(
        self, source: np.ndarray, target: np.ndarray, axes: tuple[int, ...], inverse: bool
    ) -> Operation:
        """Tiles that use the same scratch share their plans."""
        key = (source.ctypes.data, target.ctypes.data, source.shape, axes, inverse)
        if key not in self._plans:
            self._plans[key] = Operation(FFT, self._engine(source, target, axes, inverse))
        return self._plans[key]


def _padded(size: int, dtype: np.dtype) -> int:
    """A row length of an odd number of cache lines, which spreads a column over all cache sets."""
    per_line = CACHE_LINE // dtype.itemsize
    return (-(-size // per_line) | 1) * per_line


def _tile(box: Box, storage: np.ndarray, outermost: int) -> Tile:
    return Tile(box, storage.swapaxes(0, outermost)[..., : length(box[2])], storage, outermost)


def _overlaps(
    values: np.ndarray, place: Box, pieces: Pieces
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Matching views of a tile that lies at `place`, and of each piece."""
    for box, piece in pieces:
        both = tuple(
            slice(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(place, box, strict=True)
        )
        yield values[within(both, place)], piece[within(both, box)]


def _nothing(tile: Tile) -> Operations:
    return []


def _visiting(visit: Visit) -> Callable[[Tile], Operations]:
    return lambda tile: [Operation(POINTWISE, partial(visit, tile))]


def _bound(work: Pointwise, tile: Tile) -> Operation:
    return Operation(POINTWISE, work.bind(tile))


def _from_field(block: _Block, first: Callable[[Tile], Operations] = _nothing) -> Operations:
    return [op for rows in block.rows for op in (*first(rows.tile), rows.forward)] + block.outward


def _to_field(block: _Block, then: Callable[[Tile], Operations] = _nothing) -> Operations:
    return block.homeward + [op for rows in block.rows for op in (rows.inverse, *then(rows.tile))]


def _turn(work: Pointwise, block: _Block) -> Operations:
    there_and_back = ((rows.inverse, _bound(work, rows.tile), rows.forward) for rows in block.rows)
    return [*block.homeward, *(op for three in there_and_back for op in three), *block.outward]
