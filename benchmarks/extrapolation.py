"""How well published scaling series are extrapolated, beside Extra-P and Amdahl's law.

    python benchmarks/extrapolation.py FOLDER [--extrap PYTHON] [--every-cut]

FOLDER holds a table for each series, with a time and either the ranks or one size. The largest
points are held out, as far as 4 times the largest that is kept; at least three are kept. PYTHON is
that of an environment with `extrap`, whose pins suit no other. Extra-P runs under each of its
settings, and the one with the least mean error on these very series is shown.
"""

import argparse
import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpiperf.analysis.observed.case import Observed
from mpiperf.analysis.prediction.model import predict
from mpiperf.analysis.prediction.question import MIN_VALUES, pose
from mpiperf.cli.sources import read_tables
from mpiperf.stats.intervals import Interval
from mpiperf.store.tables.columns import ColumnChoice

REACH = 4
MEAN_PERCENT, WORST_PERCENT, LEAST_COVERED, WIDEST = 22, 70, 0.9, 10


@dataclass
class Trial:
    """axis: a parameter's name, or "" for the ranks."""

    name: str
    axis: str
    kept: list[Observed]
    held: Observed

    def place(self, case: Observed) -> float:
        return case.params[self.axis] if self.axis else case.ranks

    @property
    def reach(self) -> float:
        return self.place(self.held) / self.place(self.kept[-1])

    def ours(self) -> Interval:
        settings = {self.axis: self.place(self.held)} if self.axis else {}
        question = pose(self.kept, settings, None if self.axis else self.held.ranks)
        return predict(question, tested=False).band

    def amdahl(self) -> float:
        """Through the last point, the nearest weighted most; for a size, a line likewise."""
        x = np.array([self.place(case) for case in (*self.kept, self.held)], float)
        x, y = x / x[-2], np.array([time(case) for case in self.kept]) / time(self.kept[-1])
        change, weights = x ** (1 if self.axis else -1) - 1, (x[:-1] / y) ** 2
        share = np.clip(weights @ (change[:-1] * (y - 1)) / (weights @ change[:-1] ** 2), 0, 1)
        return time(self.kept[-1]) * (1 + share * change[-1])


def runs(case: Observed) -> list[float]:
    return [*case.values("step_s")] or [*case.values("wall_s")]


def time(case: Observed) -> float:
    return math.exp(np.mean(np.log(runs(case))))


def trials(file: Path, every_cut: bool) -> list[Trial]:
    cases, _ = read_tables([file], ColumnChoice())
    axis = "" if len({case.ranks for case in cases}) > 1 else next(iter(cases[0].params))
    place = Trial("", axis, cases, cases[0]).place
    cases.sort(key=place)
    cuts = range(MIN_VALUES, len(cases))
    near = [cut for cut in cuts if REACH * place(cases[cut - 1]) >= place(cases[-1])]
    found = [
        Trial(file.stem, axis, cases[:cut], case)
        for cut in (cuts if every_cut else near[:1] or cuts[-1:])
        for case in cases[cut:]
    ]
    # Sizes often go up eightfold. Such a series is judged on its next point, and listed apart.
    return [one for one in found if one.reach <= REACH or one.held is cases[len(one.kept)]]


def by_extrap(python: str, every: list[Trial]) -> dict[str, list[float]]:
    tasks = [
        {"points": [[one.place(c), runs(c)] for c in one.kept], "at": one.place(one.held)}
        for one in every
    ]
    script = Path(__file__).with_name("extrap_models.py")
    done = subprocess.run(
        [python, script], input=json.dumps(tasks), text=True, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def summary(label: str, every: list[Trial], errors: np.ndarray) -> tuple[float, float]:
    """Each series counts once in the mean, however many of its points were held out."""
    names = np.array([one.name for one in every])
    mean = float(np.mean([errors[names == name].mean() for name in set(names)]))
    over = int((errors > WORST_PERCENT).sum())
    if label:
        print(
            f"  {label:44} mean {mean:5.1f}%  worst {errors.max():5.0f}%  ({over} points over 70%)"
        )
    return mean, errors.max()


def judge(title: str, every: list[Trial], python: str | None) -> bool:
    truth, bands = np.array([time(one.held) for one in every]), [one.ours() for one in every]
    print(f"\n{title}: {len({one.name for one in every})} series, {len(every)} points")
    for one, band, time_s in zip(every, bands, truth, strict=True):
        outside = "" if band.low <= time_s <= band.high else "outside its band"
        print(
            f"    {one.name[:44]:44} ×{one.reach:<5.3g}{band.estimate / time_s - 1:+7.0%}  "
            f"band ×{band.high / band.low:<5.1f}{outside}"
        )

    def errors(times: list[float]) -> np.ndarray:
        return 100 * np.abs(np.array(times) / truth - 1)

    mean, worst = summary("mpiperf", every, errors([band.estimate for band in bands]))
    summary("Amdahl's law, or a line", every, errors([one.amdahl() for one in every]))
    if python:
        settings = {name: errors(times) for name, times in by_extrap(python, every).items()}
        best = min(settings, key=lambda name: summary("", every, settings[name]))
        summary(f"Extra-P: {best}", every, settings[best])
    covered = sum(b.low <= time_s <= b.high for b, time_s in zip(bands, truth, strict=True))
    widths = [band.high / band.low for band in bands]
    print(
        f"  {covered} of {len(every)} points in their bands, which span a factor of "
        f"{np.median(widths):.1f} (median) and {max(widths):.1f} at most"
    )
    accurate = mean <= MEAN_PERCENT and worst <= WORST_PERCENT
    return accurate and covered >= LEAST_COVERED * len(every) and max(widths) <= WIDEST


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extrap", metavar="PYTHON")
    parser.add_argument("--every-cut", action="store_true", help="keep 3 points, then 4, and so on")
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.csv"))
    every = [trial for file in files for trial in trials(file, options.every_cut)]
    if not every:
        parser.error(f"{options.folder} holds no .csv file with more than {MIN_VALUES} cases")
    if far := [one for one in every if one.reach > REACH]:
        judge(f"Beyond {REACH} times", far, options.extrap)
    near = [one for one in every if one.reach <= REACH]
    met = bool(near) and judge(f"Up to {REACH} times", near, options.extrap)
    print(f"\nThe targets are {'met' if met else 'missed'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
