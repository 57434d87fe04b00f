"""One problem on several layouts: which is fastest, which is cheapest, and how well it scales."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .cases import by_case, timing_runs
from .intervals import Interval, geometric_interval


@dataclass(frozen=True)
class Point:
    """One layout. runs: all of its case's. times: one for each block, in the order run."""

    case: dict[str, Any]
    runs: pd.DataFrame
    times: np.ndarray

    @property
    def time(self) -> Interval:
        return geometric_interval(self.times)

    @property
    def cores(self) -> int:
        return self.case["ranks"] * self.case["threads"]


@dataclass(frozen=True)
class Series:
    """scaling: "strong", "weak" or "copies". measure: "step", or "run" if it has no steps."""

    scaling: str
    measure: str
    points: tuple[Point, ...]

    @property
    def emulated(self) -> bool:
        return any(point.case["emulated_nodes"] for point in self.points)

    @property
    def fastest(self) -> Point:
        return min(self.points, key=lambda point: point.time.estimate)

    @property
    def smallest(self) -> Point:
        """The reference for scaling: the fastest of the layouts with the fewest cores."""
        return min(self.points, key=lambda point: (point.cores, point.time.estimate))

    def cost(self, point: Point) -> float:
        """Node-seconds for each second of time and each unit of work."""
        return point.case["nodes"] / (1 if self.scaling == "strong" else point.case["ranks"])

    @property
    def cheapest(self) -> Point:
        return min(self.points, key=lambda point: point.time.estimate * self.cost(point))

    def efficiency(self, point: Point) -> Interval:
        """The share of perfect scaling from the smallest layout, by cores."""
        base = self.smallest
        work = 1 if self.scaling == "strong" else point.case["ranks"] / base.case["ranks"]
        return ratio(base, point, work * base.cores / point.cores)


def sweeps(runs: pd.DataFrame) -> Iterator[Series]:
    """Each problem that one study timed on two layouts or more."""
    groups: dict[tuple[str, int], list[tuple[dict[str, Any], pd.DataFrame]]] = {}
    for case, own in by_case(runs):
        number = own["options"].iloc[0].get("series")
        if number is not None and len(timing_runs(own)):
            groups.setdefault((case["study"], number), []).append((case, own))

    for members in (members for members in groups.values() if len(members) > 1):
        timed = [timing_runs(own) for _, own in members]
        stepped = all(chosen["step_s"].notna().all() for chosen in timed)
        points = tuple(
            Point(case, own, chosen["step_s" if stepped else "wall_s"].to_numpy(float))
            for (case, own), chosen in zip(members, timed, strict=True)
        )
        scaling = timed[0]["options"].iloc[0].get("scaling", "strong")
        yield Series(scaling, "step" if stepped else "run", points)


def ratio(point: Point, other: Point, factor: float = 1.0) -> Interval:
    """`factor` times one layout's time over another's, block by block, which cancels drift."""
    blocks = min(len(point.times), len(other.times))
    return geometric_interval(factor * point.times[:blocks] / other.times[:blocks])


def pop(useful: pd.DataFrame) -> dict[str, float]:
    """The POP efficiencies, from each rank's `useful_s` and `run_s`."""
    if useful.empty:
        return dict.fromkeys(("load_balance", "communication", "parallel"), np.nan)
    balance = useful["useful_s"].mean() / useful["useful_s"].max()
    communication = useful["useful_s"].max() / useful["run_s"].max()
    return {
        "load_balance": balance,
        "communication": communication,
        "parallel": balance * communication,
    }
