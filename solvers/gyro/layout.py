"""The two-communicator layout: P1 ranks share the velocities (COMM1), P2 the modes (COMM2)."""

import math
import re
from enum import Enum
from functools import partial

from mpiperf import InputError

from ..decomposition import process_grids
from .cases import Grid

Layout = tuple[int, int]


class Exchange(Enum):
    """How the transposes move their data: by blocking collectives, or by tiles during the work."""

    MPI = "mpi"
    OVERLAP = "overlap"


def exchange(given: object, device: str = "cpu") -> Exchange:
    known = {kind.value: kind for kind in Exchange}
    if (kind := known.get("mpi" if given is None else _word(given))) is None:
        raise InputError(f"exchange = {given!r}: choose from {', '.join(known)}.")
    if kind is Exchange.OVERLAP and device == "gpu":
        raise InputError("exchange = overlap does not go with device = gpu: use exchange = mpi.")
    return kind


def candidates(grid: Grid, ranks: int, wanted: object = "auto") -> list[Layout]:
    """The layout that `wanted` names; or those that "auto" races, the best balanced first."""
    first = choose(grid, ranks, wanted)
    if _word(wanted) != "auto":
        return [first]
    return sorted(process_grids(ranks, _most(grid)), key=partial(_merit, grid))


def choose(grid: Grid, ranks: int, wanted: object = "auto") -> Layout:
    """The layout that `wanted` names, such as "2x4"; or else the best balanced."""
    layouts = process_grids(ranks, _most(grid))
    if not layouts:
        raise InputError(
            f"the grid {grid} has no layout on {ranks} ranks: they must be P1 x P2, with P1 "
            f"at most {grid.velocities} and P2 at most {grid.modes}. "
            f"Use {_nearest(grid, ranks)} ranks, or a larger grid."
        )
    if (text := _word(wanted)) in ("auto", "balanced"):
        return min(layouts, key=partial(_merit, grid))
    match = re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", text)
    if not match or (layout := (int(match[1]), int(match[2]))) not in layouts:
        raise InputError(
            f"layout = {wanted!r} does not fit a rank count of {ranks} and the grid "
            f"{grid}: choose from auto, {', '.join(map(name, layouts))} (velocities x modes) "
            "or balanced."
        )
    return layout


def name(layout: Layout) -> str:
    return f"{layout[0]}x{layout[1]}"


def _most(grid: Grid) -> Layout:
    return grid.velocities, grid.modes


def _word(given: object) -> str:
    return str(given).strip().lower()


def _merit(grid: Grid, layout: Layout) -> tuple[int, int]:
    """The busiest rank's share. Among equals, modes are split first, as GYRO splits them."""
    return math.ceil(grid.velocities / layout[0]) * math.ceil(grid.modes / layout[1]), layout[0]


def _nearest(grid: Grid, ranks: int) -> str:
    """The rank counts on either side of `ranks` that have a layout."""
    p1_most, p2_most = _most(grid)
    seconds = range(1, p2_most + 1)
    below = max(p2 * min(p1_most, ranks // p2) for p2 in seconds)
    above = [p2 * (ranks // p2 + 1) for p2 in seconds if ranks // p2 < p1_most]
    return f"{below} or {min(above)}" if above else f"at most {below}"
