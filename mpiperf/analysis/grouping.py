"""Sort cases into series: those that differ only in their ranks, or only in one size."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..core import Metric, Params, Scaling
from ..stats.curves import POINTS
from ..store.tables.headings import is_size
from .observed.case import size_of
from .series import Point, Series

NODES, THREADS = "nodes", "threads"
# Over this many times the ranks, a fixed problem would have become faster somewhere.
_WEAK_RANGE = 4
_WEAK_GAIN = 0.9


def _grows(sizes: Sequence[tuple[int, Params]], names: Iterable[str]) -> bool:
    """Whether a size grows with the workers. One that equals them is only their count again."""
    for name in filter(is_size, names):
        pairs = sorted((workers, size_of(facts.get(name))) for workers, facts in sizes)
        if pairs and pairs[-1][1] > pairs[0][1] and any(a != b for a, b in pairs):
            return True
    return False


def scaling_of(
    workers: Sequence[int],
    costs: Sequence[float],
    sizes: Sequence[tuple[int, Params]],
    followers: Iterable[str],
) -> Scaling | None:
    """For cases that do not say. `followers` are the parameters that changed with the workers.

    None if the time never fell and no size grew: that is weak scaling, or a total failure to scale.
    """
    if _grows(sizes, followers):
        return Scaling.WEAK
    first = int(np.argmin(workers))
    flat = max(workers) >= _WEAK_RANGE * workers[first] and min(costs) >= _WEAK_GAIN * costs[first]
    return None if flat else Scaling.STRONG


def _grouped(points: Iterable[Point], free: Iterable[str], workers: bool) -> list[list[Point]]:
    """Points that share all but the `free` facts; and their workers too, if that is asked."""
    groups: dict[str, list[Point]] = {}
    free = set(free)
    for point in points:
        rest = sorted((name, str(v)) for name, v in point.facts.items() if name not in free)
        key = repr((point.group, point.target, rest, workers and point.workers))
        groups.setdefault(key, []).append(point)
    return list(groups.values())


def _shared(points: Sequence[Point]) -> dict[str, object]:
    return {k: v for k, v in points[0].facts.items() if all(p.facts.get(k) == v for p in points)}


def _followers(points: Sequence[Point], along: Mapping[Point, object]) -> list[str]:
    """The parameters that take no part in telling the points apart, given their places."""
    names = list(dict.fromkeys(name for point in points for name in point.facts))
    values = {name: {str(point.facts.get(name)) for point in points} for name in names}
    needed: list[str] = []
    followers = []
    for name in sorted(names, key=lambda name: len(values[name])):
        keys = [(along[p], *(str(p.facts.get(other)) for other in needed)) for p in points]
        own = [(*key, str(p.facts.get(name))) for key, p in zip(keys, points, strict=True)]
        if len(set(own)) > len(set(keys)):
            needed.append(name)
        elif len(values[name]) > 1:
            followers.append(name)
    return followers


def over_workers(
    points: Sequence[Point], along: str, metric: Metric, paired: bool
) -> Iterator[Series]:
    for program in _grouped(points, (name for point in points for name in point.facts), False):
        followers = _followers(program, {point: point.workers for point in program})
        # A study says which of its problems grow with the ranks.
        followers = [] if program[0].scaling == Scaling.STRONG else followers
        for own in _grouped(program, followers, workers=False):
            own.sort(key=lambda point: point.workers)
            counts = [point.workers for point in own]
            if len(set(counts)) < max(2, len(counts)):
                continue
            sizes = [(point.workers, point.facts) for point in own]
            costs = [point.cost.estimate for point in own]
            scaling = own[0].scaling or scaling_of(counts, costs, sizes, followers)
            yield Series(along, counts, own, _shared(own), metric, paired, scaling, not scaling)


def over_sizes(
    points: Sequence[Point], workers: str, metric: Metric, paired: bool
) -> Iterator[Series]:
    """Along an app's points; else along each parameter that is a number."""
    for program in _grouped(points, (name for point in points for name in point.facts), False):
        sized = all(point.points for point in program)
        idle = _followers(program, {point: point.workers for point in program})
        params = [name for name in program[0].identity["params"] if name in program[0].facts]
        names = [name for name in params if name not in idle]
        for name in [POINTS] if sized else names:
            place = {p: p.points if sized else size_of(p.facts.get(name)) for p in program}
            if not all(map(math.isfinite, place.values())):
                continue
            free = [name, *_followers(program, {p: (p.workers, place[p]) for p in program})]
            for own in _grouped(program, free, workers=True):
                own.sort(key=place.__getitem__)
                places = [place[point] for point in own]
                # Two values of any other parameter may only number two choices.
                if len(set(places)) == len(places) > (1 if sized or is_size(name) else 2):
                    fixed = _shared(own) | ({workers: own[0].workers} if workers else {})
                    yield Series(name, places, own, fixed, metric, paired)
