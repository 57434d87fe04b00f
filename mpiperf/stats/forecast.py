"""A time where none was measured, and how far off such times have been on real series.

The one curve that fits all the cases is bent to pass through each. Past the cases it is blended
with the trend of the nearest ones, and counts only as far as it has extrapolated better.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from . import curves, trend
from .curves import NONE_KNOWN, POINTS, RANKS, Exponents

WORKERS = (RANKS, "threads")
_FOLDS = 3
# Of many curves one extrapolates well by luck, so it must beat the trend by this factor.
_HANDICAP = 4.0
# A curve that gives each case from the others this many times better needs no other proof.
_FIT_TO_REACH = 20.0
_LARGEST_EDGE = 5000  # a size beyond it is seldom the edge of a grid


class Margins(NamedTuple):
    """How far below and above a time its band reaches, as logarithms."""

    down: float
    up: float


class _Calibration(NamedTuple):
    """The margins at a distance of 1, for a smooth series; and what roughness adds to each."""

    down: float
    up: float
    rough: float
    roughest: float

    def margins(self, distance: float, roughness: float) -> np.ndarray:
        extra = self.rough * min(roughness, self.roughest)
        return (np.array([self.down, self.up]) + extra) * distance**_GROWTH


# Set so that 95% of the points of published series fell within: see benchmarks/extrapolation.py.
_GROWTH = 0.7
_MOST_DOUBT = 0.5  # of a size's exponent
_OF_WORKERS = _Calibration(down=0.40, up=0.62, rough=1.5, roughest=0.2)
_OF_SIZES = _Calibration(down=0.13, up=0.24, rough=1.0, roughest=0.3)


def directions(places: np.ndarray) -> int:
    """In how many independent ways the cases vary: one, if size and ranks only grew together."""
    logs = np.log(places)
    return int(np.linalg.matrix_rank(logs - logs.mean(axis=0), tol=0.05))


def beyond(places: np.ndarray, point: np.ndarray) -> np.ndarray:
    """On each axis, the logarithm of how many times the point lies above (+) or below the cases."""
    return np.log(point / point.clip(places.min(axis=0), places.max(axis=0)))


def _ceiling(work: np.ndarray, times: np.ndarray, scatter: float) -> float:
    """The upper end of a fixed cost plus work in proportion, where `work` is 1.

    It is 0 if the cases, each off by about `scatter` of itself, rule that law out.
    """
    from scipy.special import chdtri  # slow to load

    design = np.column_stack([np.ones_like(work), work]) / times[:, None]
    weights = np.linalg.pinv(design)
    fixed, growing = weights.sum(axis=1)
    misses = design @ [fixed, growing] - 1
    if fixed < 0 or misses @ misses > chdtri(len(times) - 2, 0.05) * scatter**2:
        return 0.0
    return float(fixed + growing + 2 * scatter * np.linalg.norm(weights.sum(axis=0)))


class Forecast:
    """`x` has a row for each of at least two cases. `whole` is the time of which `y` is a part."""

    def __init__(
        self,
        axes: Sequence[str],
        x: np.ndarray,
        y: np.ndarray,
        whole: np.ndarray | None = None,
        exponents: Exponents = NONE_KNOWN,
    ) -> None:
        self.axes, self.x, self.y, self.whole, self.exponents = axes, x, y, whole, exponents
        self.curve = curves.fit(axes, x, y, whole, exponents)
        self._sides: dict[float, tuple[trend.Trend, float]] = {}

    @cached_property
    def _line(self) -> int | None:
        """The axis along which the cases lie in a row, if they do, and all have a logarithm."""
        apart = [n for n, values in enumerate(self.x.T) if len(set(values)) == len(values)]
        if not apart or directions(self.x) > 1 or not self.y.all():
            return None
        return next((n for n in apart if self.axes[n] in WORKERS), apart[0])

    def __call__(self, point: np.ndarray) -> float:
        bent = self._bent(point)
        if self._line is None or not (side := np.sign(beyond(self.x, point)[self._line])):
            return bent
        carried, share = self._side(side)
        logarithm = carried(math.log(point[self._line]))
        if bent > 0:
            logarithm += share * (math.log(bent) - logarithm)
        return math.exp(min(logarithm, 700))

    @cached_property
    def _misses(self) -> np.ndarray:
        """Each case over the curve, as a logarithm; 0 where either is nothing."""
        fitted = np.array([self.curve(place) for place in self.x])
        both = (fitted > 0) & (self.y > 0)
        return np.log(np.where(both, self.y, 1) / np.where(both, fitted, 1))

    def _bent(self, point: np.ndarray) -> float:
        if self._line is None:
            weights = (np.log(self.x / point) ** 2).sum(axis=1).clip(1e-12) ** -2
            miss = np.average(self._misses, weights=weights)
        else:
            along = np.log(self.x[:, self._line])
            order = np.argsort(along)
            miss = np.interp(math.log(point[self._line]), along[order], self._misses[order])
        return self.curve(point) * math.exp(miss)

    def _family(self, axis: int) -> trend.Family:
        name = self.axes[axis]
        if name in self.exponents and np.count_nonzero(np.ptp(self.x, axis=0)) == 1:
            return trend.known(self.exponents[name])
        if name in WORKERS:
            return trend.WORKERS
        if name == POINTS:
            return trend.POINTS
        edge = 0.4 if self.x[:, axis].max() <= _LARGEST_EDGE else 0.03
        return trend.sizes({1: 1.0, 2: edge / 2, 3: edge, -1: 0.03})

    def _side(self, side: float) -> tuple[trend.Trend, float]:
        """The trend at the upper (+) or lower end, and the curve's share beside it."""
        assert self._line is not None
        if side not in self._sides:
            order, family = np.argsort(side * self.x[:, self._line]), self._family(self._line)
            along, logs = np.log(self.x[order, self._line]), np.log(self.y[order])
            errors = []
            for count in range(2, len(order))[-_FOLDS:]:
                inner, outer = order[:count], self.x[order[-1]]
                whole = None if self.whole is None else self.whole[inner]
                early = Forecast(self.axes, self.x[inner], self.y[inner], whole, self.exponents)
                by_trend = trend.Trend(along[:count], logs[:count], family)(along[-1])
                errors.append(np.array([math.log(early._bent(outer) or 1e-300), by_trend]))
            share = float(self.curve.error < 1e-6)
            if errors:
                of_curve, of_trend = np.sqrt(((np.array(errors) - logs[-1]) ** 2).mean(axis=0))
                of_curve = _HANDICAP * min(of_curve, _FIT_TO_REACH * self.curve.error)
                share = of_trend**4 / (of_trend**4 + of_curve**4 + 1e-300)
            self._sides[side] = trend.Trend(along, logs, family), share
        return self._sides[side]

    def curve_share(self, point: np.ndarray) -> float:
        """The curve's part in the time at this point; the rest is the trend's."""
        side = self._line is not None and np.sign(beyond(self.x, point)[self._line])
        return self._side(side)[1] if side else 1.0

    def margins(self, point: np.ndarray, noise: float = 0.0) -> Margins:
        """For the way from the nearest case to the point. They leave out each case's `noise`."""
        nearest = self.x[np.argmin((np.log(self.x / point) ** 2).sum(axis=1))]
        reach = np.log(point / nearest)
        if self._line is not None:
            roughness = self._side(np.sign(reach[self._line]) or 1.0)[0].roughness(noise)
            legs = [(self._line, nearest)]
        else:
            roughness = self.curve.error
            own = np.eye(len(point), dtype=bool)
            legs = [(int(n), np.where(own[n], nearest, point)) for n in np.flatnonzero(reach)]

        squares = np.zeros(2)
        for axis, start in legs:
            distance = abs(reach[axis])
            if self.axes[axis] in WORKERS:
                squares += _OF_WORKERS.margins(distance, roughness) ** 2
            else:
                change = abs(math.log(max(self(point), 1e-300) / max(self(start), 1e-300)))
                squares += _OF_SIZES.margins(max(distance, change), roughness) ** 2
        if self._line is None:
            squares += self._disagreement(point) ** 2
        elif self.axes[self._line] not in (*WORKERS, POINTS) and reach[self._line]:
            # Small cases may hide whether the size is an edge or a volume.
            carried, share = self._side(np.sign(reach[self._line]))
            doubt = carried.doubt(math.log(point[self._line]))
            squares += ((1 - share) * doubt.clip(max=_MOST_DOUBT * abs(reach[self._line]))) ** 2
        down, up = np.sqrt(squares)
        return Margins(float(down), max(float(up), self._hidden(point, noise)))

    def _hidden(self, point: np.ndarray, noise: float) -> float:
        """How far above the forecast a larger size may lie, as a logarithm.

        A fixed cost, such as start-up, flattens the trend of small cases, and hides their work.
        """
        line = self._line
        if line is None or self.axes[line] in (*WORKERS, POINTS, *self.exponents):
            return 0.0
        sizes, scatter = self.x[:, line], max(noise, self.curve.error)
        if point[line] <= sizes.max():
            return 0.0
        powers = (1, 2, 3) if sizes.max() <= _LARGEST_EDGE else (1,)
        highest = max(_ceiling((sizes / point[line]) ** n, self.y, scatter) for n in powers)
        return math.log(max(highest / self(point), 1))

    def _disagreement(self, point: np.ndarray) -> float:
        """How far from the curve lie others that fit the cases about as well, as a logarithm."""
        alternatives = curves.alternatives(
            self.axes, self.x, self.y, self.whole, exponents=self.exponents
        )
        times = np.array([curve(point) for curve in alternatives]).clip(1e-300)
        return float(np.abs(np.log(times / times[0])).max())
