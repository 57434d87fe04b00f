"""`slab` and `2decomp`: each transform, pack and unpack is a pass over all of a rank's data."""

import math
from collections.abc import Sequence

import numpy as np

from ..decomposition import Action, Transpose, extent, in_turn
from .engines import BY_NAME, aligned
from .options import Options
from .stages import Route, Stage
from .team import FFT, Operation, Team, copy
from .transform import Kernel, Pointwise, Tile, WholeArrays, within


class WholeFft(WholeArrays):
    def __init__(self, route: Route, options: Options, team: Team) -> None:
        self.shape, self._team, self._engine = options.shape, team, BY_NAME[options.engine]
        self.field_box, self.spectrum_box = route.field_box, route.stages[-1].box
        self.field = aligned(extent(self.field_box), options.dtype)

        # Once packed, a stage's array is dead: so all stages share one.
        shapes = [extent(stage.box) for stage in route.stages]
        most, dtype = (max(map(math.prod, shapes)),), options.spectrum_dtype
        self._work, self._outer = aligned(most, dtype), aligned(most, dtype)
        # A slab's pieces arrive as the spectrum's rows, in order, and need no unpacking.
        self._inner = self._work if options.algorithm == "slab" else aligned(most, dtype)
        arrays = [self._work[: math.prod(shape)].reshape(shape) for shape in shapes]
        self.spectrum = arrays[-1]

        self._outward: list[Kernel] = []
        self._homeward: list[Kernel] = []
        self._add_transforms(route.stages[0], self.field, arrays[0])
        for index, (move, (there, back)) in enumerate(
            zip(route.transposes, route.names, strict=True)
        ):
            near, far = arrays[index : index + 2]
            self._outward.append((there, self._move(move, near, self._outer, self._inner, far)))
            self._homeward.insert(
                0, (back, self._move(move.reverse, far, self._inner, self._outer, near))
            )
            self._add_transforms(route.stages[index + 1], far, far)

    def field_to_spectrum(self) -> None:
        for _, kernel in self._outward:
            kernel()

    def spectrum_to_field(self) -> None:
        for _, kernel in self._homeward:
            kernel()

    def step(self, on_field: Pointwise, on_spectrum: Pointwise) -> list[Kernel]:
        return [
            self._team.pointwise(on_field, Tile.of(self.field, self.field_box)),
            *self._outward,
            self._team.pointwise(on_spectrum, Tile.of(self.spectrum, self.spectrum_box)),
            *self._homeward,
        ]

    def _add_transforms(self, stage: Stage, source: np.ndarray, target: np.ndarray) -> None:
        forward, inverse = [], []
        for share in self._team.shares(stage.box, stage.batch_axis):
            index = within(share, stage.box)[:2]
            after = target[index]
            before = after if source is target else source[index]
            forward.append([Operation(FFT, self._engine(before, after, stage.axes, False))])
            inverse.append([Operation(FFT, self._engine(after, before, stage.axes, True))])
        self._outward.append((f"fft_{stage.name}", self._team.together(forward)))
        self._homeward.insert(0, (f"ifft_{stage.name}", self._team.together(inverse)))

    def _move(
        self,
        move: Transpose,
        source: np.ndarray,
        send: np.ndarray,
        received: np.ndarray,
        target: np.ndarray,
    ) -> Action:
        # Within a group of one rank, the source already is the target.
        alone = move.comm.size == 1
        passes = [self._team.exchange(move.comm, move.exchange(send, received, keep_own=alone))]
        if not alone and send is not self._work:
            passes.insert(0, self._copies([(to, source[box]) for box, to in move.pieces(send)]))
        if not alone and received is not self._work:
            pieces = move.reverse.pieces(received)
            passes.append(self._copies([(target[box], piece) for box, piece in pieces]))
        return in_turn(passes)

    def _copies(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Action:
        lanes: list[list[Operation]] = [[] for _ in range(self._team.threads)]
        for target, source in pairs:
            shares = self._team.shares((slice(0, len(source)),), 0)
            for lane, share in zip(lanes, shares, strict=False):
                lane.append(copy(target[share], source[share]))
        return self._team.together(filter(None, lanes))
