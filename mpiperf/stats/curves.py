"""A time as a curve in size and rank count, its terms chosen by cross-validation.

A curve is a sum of at most two terms and a constant, none negative. A term is a product of one
shape on each axis. Errors are relative, so that small cases count as much as large ones.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

RANKS = "ranks"
POINTS = "points"

# The power of an axis that the user knows the time to follow.
Exponents = Mapping[str, float]
NONE_KNOWN: Exponents = MappingProxyType({})

_Shape = tuple[str, Callable[[np.ndarray], np.ndarray]]


def _log(x: np.ndarray) -> np.ndarray:
    return np.log2(np.maximum(x, 1))


# Ties go to the earlier shape. The first is flat; {} stands for the axis.
_SIZE_SHAPES: tuple[_Shape, ...] = (
    ("", np.ones_like),
    ("{}", lambda x: x),
    ("{0}·log2({0})", lambda x: x * _log(x)),
    ("{}^2", lambda x: x**2),
    ("{}^3", lambda x: x**3),
    ("{0}^2·log2({0})", lambda x: x**2 * _log(x)),
    ("{0}^3·log2({0})", lambda x: x**3 * _log(x)),
    ("{}^(2/3)", lambda x: x ** (2 / 3)),
    ("{}^(1/2)", np.sqrt),
    ("{}^(4/3)", lambda x: x ** (4 / 3)),
    ("{}^(3/2)", lambda x: x**1.5),
    ("{}^4", lambda x: x**4),
    ("log2({})", _log),
    ("{}^-1", lambda x: 1 / x),
)
# An app's points are its work, and a step visits each. Noise in a few small cases often favours a
# slower growth, which then extrapolates to a fraction of the truth.
_FACE = "{}^(2/3)"
_POINT_SHAPES = tuple(
    shape
    for shape in _SIZE_SHAPES
    if shape[0] in ("", "{}", "{0}·log2({0})", "{}^2", _FACE, "{}^(4/3)", "{}^(3/2)")
)
_RANK_SHAPES: tuple[_Shape, ...] = (
    ("", np.ones_like),
    ("{}^-1", lambda p: 1 / p),  # work that is shared out
    ("log2({})", _log),  # a tree
    ("{}", lambda p: p),  # a message to every rank
    ("{}^(-1/2)", lambda p: p**-0.5),  # the edge of a 2-D block
    ("{}^(-2/3)", lambda p: p ** (-2 / 3)),  # the face of a 3-D block
    ("({0}-1)·{0}^-2", lambda p: (p - 1) / p**2),  # what an all-to-all moves
)

# Among thousands of pairs some fit by luck, so a richer form must cut the error by this factor,
# and leave this many cases to spare. In order: term; constant + term; two terms; and a constant.
_FORMS = ((1.0, 1), (0.8, 1), (0.5, 3), (0.5, 3))
_MAX_PAIRS = 6000
_TRIED_FIRST = 20
_EXACT = 1e-7
_ROUND_OFF = 1e-6  # of a mean square from the normal equations
_RIVAL = 1.5  # a curve whose error is within this factor of the best cannot be told from it
_SMALL = 0.02  # of the whole: errors in a part smaller than this are measured against it


@dataclass(frozen=True)
class Curve:
    """terms: (coefficient, the index of a shape on each axis). error: left-one-out, relative."""

    axes: tuple[str, ...]
    terms: tuple[tuple[float, tuple[int, ...]], ...]
    error: float
    exponents: Exponents

    def __call__(self, point: ArrayLike) -> float:
        at = np.array([point], float)
        columns = _columns(self.axes, at, [shapes for _, shapes in self.terms], self.exponents)
        return float(columns[0] @ [coefficient for coefficient, _ in self.terms])

    def __str__(self) -> str:
        def text(coefficient: float, chosen: Sequence[int]) -> str:
            pairs = zip(self.axes, chosen, strict=True)
            shapes = (_shapes(axis, self.exponents)[n][0].format(axis) for axis, n in pairs)
            return "·".join([f"{coefficient:.3g}", *filter(None, shapes)])

        return " + ".join(text(*term) for term in self.terms)


def _shapes(axis: str, exponents: Exponents) -> tuple[_Shape, ...]:
    if axis in exponents:
        return _SIZE_SHAPES[0], (f"{{}}^{exponents[axis]:g}", lambda x: x ** exponents[axis])
    return {RANKS: _RANK_SHAPES, POINTS: _POINT_SHAPES}.get(axis, _SIZE_SHAPES)


def _columns(
    axes: Sequence[str], x: np.ndarray, terms: Sequence[Sequence[int]], exponents: Exponents
) -> np.ndarray:
    """Each term's value at each point."""
    columns = np.ones((len(x), len(terms)))
    for number, axis in enumerate(axes):
        shapes = np.stack([shape(x[:, number]) for _, shape in _shapes(axis, exponents)], axis=1)
        columns *= shapes[:, [term[number] for term in terms]]
    return columns


def fit(
    axes: Sequence[str],
    x: np.ndarray,
    y: np.ndarray,
    whole: np.ndarray | None = None,
    exponents: Exponents = NONE_KNOWN,
) -> Curve:
    """`x` has a row for each of at least two cases. `whole` is the time of which `y` is a part."""
    return alternatives(axes, x, y, whole, most=1, exponents=exponents)[0]


def alternatives(
    axes: Sequence[str],
    x: np.ndarray,
    y: np.ndarray,
    whole: np.ndarray | None = None,
    most: int = 50,
    exponents: Exponents = NONE_KNOWN,
) -> list[Curve]:
    """The chosen curve; then others, no richer, that the data cannot rule out."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    varying = [
        range(len(_shapes(a, exponents)) if np.ptp(x[:, n]) else 1) for n, a in enumerate(axes)
    ]
    terms = list(product(*varying))
    if not y.any():
        return [Curve(tuple(axes), ((0.0, terms[0]),), 0.0, exponents)]
    scale = y if whole is None else np.maximum(y, _SMALL * whole)
    columns = _columns(axes, x, terms, exponents) / scale[:, None]
    norms = np.linalg.norm(columns, axis=0).clip(1e-300)
    columns, wanted = columns / norms, y / scale

    # A face's term, such as a halo's, comes only beside another.
    every = np.array([n for n, term in enumerate(terms) if not _is_face(axes, term)])
    tried = [_Fits(columns, wanted, every[:, None])]
    chosen = 0
    for form, (factor, spare) in enumerate(_FORMS[1:], start=1):
        if len(y) < (3 if form == 3 else 2) + spare or len(terms) < (2 if form == 1 else 3):
            break
        sets = every[1:, None] if form == 1 else _pairs(tried[1], len(terms))
        constant = np.zeros((len(sets), form % 2), int)
        tried.append(_Fits(columns, wanted, np.hstack([constant, sets]), prunes=form > 1))
        if tried[form].least < factor * tried[chosen].least:
            chosen = form

    limit = _RIVAL * tried[chosen].least
    curves = []
    for fits in (tried[chosen], *tried[:chosen], *tried[chosen + 1 : 2]):
        closest = np.argsort(fits.errors, kind="stable")[:most]
        for n in closest[fits.errors[closest] <= limit]:
            pairs = zip(fits.coefficients[n] / norms[fits.sets[n]], fits.sets[n], strict=True)
            found = tuple((float(coefficient), terms[term]) for coefficient, term in pairs)
            curves.append(Curve(tuple(axes), found, float(fits.errors[n]), exponents))
    return curves


def _is_face(axes: Sequence[str], term: Sequence[int]) -> bool:
    return POINTS in axes and _POINT_SHAPES[term[axes.index(POINTS)]][0] == _FACE


def _pairs(alone: "_Fits", count: int) -> np.ndarray:
    """Pairs of terms: all of them, or if that is too many, those with one that is good alone."""
    leaders = alone.sets[np.argsort(alone.errors, kind="stable"), -1]
    if count * count // 2 > _MAX_PAIRS:
        leaders = leaders[: max(4, _MAX_PAIRS // count)]
    first, second = (grid.ravel() for grid in np.meshgrid(leaders, np.arange(1, count)))
    codes = np.unique(
        (np.minimum(first, second) * count + np.maximum(first, second))[first != second]
    )
    return np.stack(np.divmod(codes, count), axis=1)


class _Fits:
    """Least squares on many sets of columns at once, each with its leave-one-out error.

    If it `prunes`, a set that cannot come near the best gets an infinite error.
    """

    def __init__(
        self, columns: np.ndarray, wanted: np.ndarray, sets: np.ndarray, prunes: bool = False
    ) -> None:
        gram = (columns.T @ columns)[sets[:, :, None], sets[:, None, :]]
        singular = np.linalg.det(gram) < 1e-12
        gram[singular] = np.eye(sets.shape[1])
        inverse, moments = np.linalg.inv(gram), (wanted @ columns)[sets]
        self.sets, self.coefficients = sets, np.einsum("stu,su->st", inverse, moments)
        usable = np.flatnonzero(~singular & (self.coefficients >= 0).all(axis=1))

        def left_out(chosen: np.ndarray) -> np.ndarray:
            design = columns.T[sets[chosen]]  # set, term, case
            residuals = wanted - np.einsum("st,stc->sc", self.coefficients[chosen], design)
            # What a refit without the case would miss it by. At a leverage of 1 there is none.
            free = 1 - np.einsum("stc,stc->sc", design, inverse[chosen] @ design)
            misses = np.where(free > 1e-9, residuals / free.clip(1e-9), 1.0)
            return np.sqrt((misses**2).mean(axis=1)).clip(_EXACT)

        # The residual of the fit itself costs little, and the left-out error is never smaller.
        squares = (wanted @ wanted - (self.coefficients * moments).sum(axis=1))[usable] / len(
            wanted
        )
        best = left_out(usable[np.argsort(squares)[:_TRIED_FIRST]]).min(initial=np.inf)
        hopeful = usable[squares <= ((_RIVAL * best) ** 2 + _ROUND_OFF if prunes else np.inf)]
        self.errors = np.full(len(sets), np.inf)
        self.errors[hopeful] = left_out(hopeful)
        self.least = float(self.errors.min())
