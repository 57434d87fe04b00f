"""One step on any back end: collisions, then RK4 with a field solve after each stage."""

import math
from typing import Any

import numpy as np
from mpi4py import MPI

from ..decomposition import Action, Transpose, block, in_turn, length, split, stay
from .backend import Array, Backend
from .layout import Layout
from .model import Model

Kernels = list[tuple[str, Action]]


class Gyro:
    """A rank's share of g[mode, velocity, θ, kx], and the kernels that advance it.

    Each kernel reads and writes fixed arrays and makes the same MPI calls whatever they hold, so
    kernels may be called in any order.
    """

    def __init__(
        self, comm: MPI.Intracomm, layout: Layout, model: Model, dt: float, backend: Backend
    ) -> None:
        self.comm, self.model, self.dt, self.backend = comm, model, dt, backend
        self.comm1, self.comm2 = split(comm, layout)
        grid = model.case.grid
        self.velocities = block(grid.velocities, self.comm1.size, self.comm1.rank)
        self.modes = block(grid.modes, self.comm2.size, self.comm2.rank)
        modes, velocities = length(self.modes), length(self.velocities)
        self.shape = (modes, velocities, grid.thetas, grid.radii)

        # NL_tr trades modes for planes of velocity × θ. Coll_tr trades velocities for points.
        self._to_planes = Transpose(
            self.comm2, (grid.modes, velocities * grid.thetas, grid.radii), 0, 1
        )
        self._to_points = Transpose(
            self.comm1, (modes, grid.velocities, grid.thetas * grid.radii), 1, 2
        )
        self._allocate()
        self._tabulate()

        self.collisions = self._collisions()
        self.solve_field = self._field(self.g)
        self.bracket = self._bracket(self.g) if model.case.nonlinear else []
        self.kernels: Kernels = [*self.collisions, ("field", self.solve_field), *self._rk4()]

    def reset(self) -> None:
        for array in (self.g, self._stage, self._sum):
            array[...] = self._initial[:, None]
        for array in (self.rhs, self.all_phi, *self._spare):
            array[...] = 0
        self.solve_field()

    def _allocate(self) -> None:
        empty, grid = self.backend.empty, self.model.case.grid
        self.g, self._stage, self._sum, self.rhs = (
            empty(math.prod(self.shape)).reshape(self.shape) for _ in range(4)
        )
        self.all_phi = empty(grid.modes * grid.thetas * grid.radii).reshape(-1, *self.shape[2:])
        self.phi = self.all_phi[self.modes]
        self.n = empty(self.phi.size).reshape(self.phi.shape)

        # The two transposes never overlap in time, so they share their buffers.
        moves = [move for move in (self._to_planes, self._to_points) if move.comm.size > 1]
        sizes = [math.prod(shape) for move in moves for shape in (self.shape, move.target_shape)]
        self._spare = [empty(max(sizes)) for _ in range(3)] if moves else []

    def _tabulate(self) -> None:
        model, upload = self.model, self.backend.upload
        j0, weight = model.j0(self.modes, self.velocities), model.weight[self.velocities]
        by_row = np.bincount(j0.row, weight)
        gamma0 = np.einsum("r,mrtx,mrtx->mtx", by_row, j0.values, j0.values, order="C")
        self.comm1.Allreduce(MPI.IN_PLACE, gamma0)

        self.weight, self._initial = upload(weight), upload(model.initial(self.modes))
        self.j0 = self._upload(j0)
        self.terms = self._upload(model.terms(self.modes, self.velocities))
        self._a_j1 = self._upload(model.a_j1(self.modes, self.velocities))
        self._response = self._upload(model.field(self.modes, gamma0))

        # NL makes χ from φ and its own J0, which is cheaper than transposing χ as well as g.
        self._planes_j0 = self.j0
        self._first_plane = 0
        if self.comm2.size > 1:
            thetas, start = self.shape[2], self.velocities.start
            planes = block(self._to_planes.shape[1], self.comm2.size, self.comm2.rank)
            first, self._first_plane = divmod(planes.start, thetas)
            touched = slice(start + first, start + math.ceil(planes.stop / thetas))
            self._planes_j0 = self._upload(model.j0(slice(None), touched))

    def _upload(self, tables: Any) -> Any:
        return tables._make(map(self.backend.upload, tables))

    def _collisions(self) -> Kernels:
        backend, grid, move = self.backend, self.model.case.grid, self._to_points
        points = home = self.g.reshape(move.source_shape)
        there: Action = stay
        back: Action = stay
        if self.comm1.size > 1:
            points, scratch = _view(self._spare[0], move.target_shape), self._spare[1:]
            there = backend.transpose(move, home, points, scratch)
            back = backend.transpose(move.reverse, points, home, scratch)
        collide = backend.collide(
            points.reshape(self.shape[0], grid.energies, grid.pitches, points.shape[2]),
            backend.upload(self.model.collision_matrices(self.dt)),
            block(move.shape[2], self.comm1.size, self.comm1.rank).start,
            grid.radii,
        )
        return [("Coll_tr", there), ("Coll", collide), ("Coll_tr", back)]

    def _field(self, g: Array) -> Action:
        backend = self.backend
        actions = [backend.density(g, self.j0, self.weight, self.n)]
        if self.comm1.size > 1:
            actions.append(backend.allreduce(self.comm1, self.n))
        return in_turn([*actions, backend.potential(self.n, self._response, self.phi)])

    def _bracket(self, g: Array) -> Kernels:
        """The kernels that write the E×B term of `g` to `rhs`."""
        backend, move, comm = self.backend, self._to_planes, self.comm2
        planes, result = g.reshape(move.source_shape), self.rhs.reshape(move.source_shape)
        there: Action = stay
        back: Action = stay
        if comm.size > 1:
            # The result has a buffer of its own: NL, looped on its own output, would underflow.
            home, rhs, scratch = planes, result, [self._spare[2]] * 2
            planes, result = (_view(spare, move.target_shape) for spare in self._spare[:2])
            shares = [block(move.shape[0], comm.size, peer) for peer in range(comm.size)]
            gather = backend.allgather(comm, self.all_phi, [self.all_phi[s].size for s in shares])
            there = in_turn([gather, backend.transpose(move, home, planes, scratch)])
            back = backend.transpose(move.reverse, result, rhs, scratch)
        ky, kx = backend.upload(self.model.ky), self.terms.kx
        bracket = backend.bracket(
            planes, self.all_phi, self._planes_j0, self._first_plane, ky, kx, result
        )
        return [("NL_tr", there), ("NL", bracket), ("NL_tr", back)]

    def _rk4(self) -> Kernels:
        g, stage, total, rhs, dt = self.g, self._stage, self._sum, self.rhs, self.dt
        backend, nonlinear = self.backend, self.model.case.nonlinear

        def slope(state: Array, bracket: Kernels) -> Kernels:
            linear = backend.linear(
                state, self.phi, self.j0, self._a_j1, self.terms, rhs, nonlinear
            )
            return [*bracket, ("lin_RHS", linear)]

        at_g, at_stage = slope(g, self.bracket), slope(stage, self.bracket and self._bracket(stage))
        stage_field = self._field(stage)
        stages = [
            (at_g, [(stage, g, dt / 2), (total, g, dt / 6)], stage_field),
            (at_stage, [(stage, g, dt / 2), (total, total, dt / 3)], stage_field),
            (at_stage, [(stage, g, dt), (total, total, dt / 3)], stage_field),
            (at_stage, [(g, total, dt / 6)], self.solve_field),
        ]
        return [
            kernel
            for kernels, updates, field in stages
            for kernel in (*kernels, ("extras", backend.advance(rhs, updates)), ("field", field))
        ]


def _view(buffer: Array, shape: tuple[int, ...]) -> Array:
    return buffer[: math.prod(shape)].reshape(shape)
