"""One run's sampled time: by function, by activity, by thread, and as the run goes on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import Run
from ..core.activity import OTHERS, START_UP, Activity
from ..core.run import PRINTED_TABLE
from ..stats.growth import lost_share, step_growth

_PARTS_OF_PROGRESS = 16


def is_sampled(run: Run) -> bool:
    return run.is_valid and "part_times" in run.tables


class Slowdown(NamedTuple):
    """factor: the time for the same work at the end, over that at the beginning.

    lost_s: beyond what the first pace would have taken. part: the one that grows most, with the
    share of the growth that is its own.
    """

    factor: float
    lost_s: float
    part: str
    part_share: float


@dataclass(frozen=True, eq=False)
class Sampled:
    """Columns whose names begin with `loop` leave out start-up, wherever its end is known."""

    run: Run

    def _table(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self.run.tables[name])

    @cached_property
    def ranks(self) -> pd.DataFrame:
        return self._table("sampled_ranks").set_index("rank")

    @cached_property
    def parts(self) -> pd.DataFrame:
        """The main thread's time, by rank and part."""
        return self._table("part_times").join(self._table("part_names"), on="part")

    @cached_property
    def by_activity(self) -> pd.DataFrame:
        """By rank, after start-up."""
        times = self.parts.pivot_table("loop_s", "rank", "activity", "sum", fill_value=0.0)
        return times.reindex(index=self.ranks.index, columns=list(Activity), fill_value=0.0)

    @cached_property
    def functions(self) -> pd.DataFrame:
        """Of all threads, summed over ranks, costliest first. Each has a `name` of its own."""
        rows = self._table("function_times")
        groups = rows.groupby("function")
        table = groups[["self_s", "total_s", "loop_self_s", "loop_total_s"]].sum()
        busiest = rows.loc[groups["total_s"].idxmax()].set_index("function")
        table = table.join(self._table("function_names")).assign(
            imbalance=busiest["total_s"] * len(self.ranks) / table["total_s"],
            busiest_rank=busiest["rank"],
        )
        table = table.sort_values(["loop_self_s", "total_s"], ascending=False, kind="stable")
        apart = table["name"] + " (" + table["library"] + ")"
        return table.assign(name=table["name"].mask(table["name"].duplicated(), apart))

    @property
    def functions_by_rank(self) -> pd.DataFrame:
        names = self.functions[["name", "library", "activity"]]
        return self._table("function_times").join(names, on="function").drop(columns="function")

    @cached_property
    def libraries(self) -> pd.DataFrame:
        """Costliest first. There are none if every sample found the ranks off their cores."""
        columns = {"library": object, "kind": object, "self_s": float, "loop_s": float}
        rows = pd.DataFrame(self.run.tables.get("time_by_library"), columns=[*columns])
        return rows.astype(columns).sort_values("loop_s", ascending=False)

    @cached_property
    def history(self) -> pd.DataFrame:
        """The mean rank's time by part, in bins that are indexed by their ends."""
        times = self._table("part_history").pivot(index="bin", columns="part", values="time_s")
        times.index = pd.Index(self.run.tables["history_bins"]["end_s"], name="end_s")
        times.columns = pd.Index(self.run.tables["part_names"]["name"])
        return times.T.groupby(level=0, sort=False).sum().T.astype(float) / len(self.ranks)

    @cached_property
    def _awaited_io_s(self) -> pd.Series:
        """By rank: the main thread's waiting that the other threads' computing cannot explain."""
        ranks, times = self.ranks, self.by_activity
        waiting_s, io_s = times[Activity.THREADS], ranks["workers_io_s"]
        if "mpi_ranks" in self.run.tables:  # it tells the want of a core from other blocking
            off_core_s = self._table("mpi_ranks").set_index("rank")["off_core_s"]
            blocked_s = times[Activity.BLOCKED] - off_core_s.reindex(ranks.index)
            waiting_s = waiting_s + blocked_s.fillna(0).clip(0)

        # In OpenMP's regions, the others compute beside the main thread, and then one may be late.
        own = self.parts[self.parts["activity"] == Activity.COMPUTING]
        in_regions_s = (own["loop_s"] - own["serial_s"]).groupby(own["rank"]).sum()
        in_regions_s = in_regions_s.reindex(ranks.index, fill_value=0.0)
        beside_s = (self.run.case.layout.threads - 1) * in_regions_s
        computing_s = (ranks["workers_s"] - io_s - beside_s).clip(0)
        explained_s = computing_s.where(in_regions_s > 0, computing_s / ranks["workers_at_once"])
        return (waiting_s - explained_s).clip(0, io_s)

    @property
    def io_s(self) -> pd.Series:
        """By rank: the main thread's I/O, and its wait for that of other threads."""
        return self.by_activity[Activity.FILES] + self._awaited_io_s

    @cached_property
    def busy_s(self) -> pd.DataFrame:
        """By rank: the time between MPI calls and I/O, and how long threads worked during it."""
        times = self.by_activity
        between_s = times.drop(columns=[Activity.MPI, Activity.FILES, Activity.OWN]).sum(axis=1)
        waiting_s = times[Activity.THREADS] + times[Activity.BLOCKED]
        working_s = between_s - waiting_s + self.ranks["workers_s"] - self._awaited_io_s
        between_s -= self._awaited_io_s
        most_s = between_s * self.run.case.layout.threads
        return pd.DataFrame({"between_s": between_s, "working_s": working_s.clip(upper=most_s)})

    @property
    def thread_efficiency(self) -> float:
        """The share of a rank's cores that work while it computes."""
        threads, (between_s, working_s) = self.run.case.layout.threads, self.busy_s.sum()
        return working_s / (threads * between_s) if threads > 1 and between_s else 1.0

    @property
    def serial(self) -> pd.Series:
        """The mean rank's time outside OpenMP's regions, by part. Empty if there is no region."""
        between = self.parts[
            ~self.parts["activity"].isin((Activity.MPI, Activity.FILES, Activity.OWN))
        ]
        has_regions = (between["serial_s"] < 0.99 * between["loop_s"]).any()
        own = between[between["activity"] != Activity.THREADS]
        times = own.groupby("name")["serial_s"].sum() / len(self.ranks)
        return times.sort_values(ascending=False)[: None if has_regions else 0]

    def slowdown(self) -> Slowdown | None:
        """Whether equal amounts of work take steadily longer."""
        time_s, work = self._progress()
        if len(work) < 2 or not work[-1] > work[0]:
            return None
        edges_s = np.interp(np.linspace(work[0], work[-1], _PARTS_OF_PROGRESS + 1), work, time_s)
        if step_growth(np.diff(edges_s)) <= 0:
            return None

        quarter = _PARTS_OF_PROGRESS // 4
        first, last = (
            self._within(*edges_s[[0, quarter]]),
            self._within(*edges_s[[-1 - quarter, -1]]),
        )
        added = (last - first).drop([OTHERS, START_UP], errors="ignore")
        if added.sum() <= 0:
            return None
        # The others' wait for a rank that slows down grows as much as its cause does.
        own = added.drop(Activity.MPI, errors="ignore")
        part = own.idxmax() if len(own) and own.max() > added.sum() / 4 else added.idxmax()
        lost_s = lost_share(np.diff(edges_s)) * (edges_s[-1] - edges_s[0])
        return Slowdown(last.sum() / first.sum(), lost_s, part, min(1.0, added[part] / added.sum()))

    def computing_after(self, begin_s: float) -> pd.Series:
        """Each part that computes and has a name, as a share of the time between MPI calls."""
        names = self.parts.loc[self.parts["activity"] == Activity.COMPUTING, "name"]
        times_s = self._within(begin_s, self.history.index[-1])
        between_s = times_s.drop([Activity.MPI, Activity.OWN, START_UP], errors="ignore").sum()
        return times_s[times_s.index.isin(names) & (times_s.index != OTHERS)] / (between_s or 1)

    def _within(self, begin_s: float, end_s: float) -> pd.Series:
        width_s = self.history.index[0]
        before = (
            (np.array([[begin_s], [end_s]]) - self.history.index.to_numpy()) / width_s + 1
        ).clip(0, 1)
        return self.history.T @ (before[1] - before[0])

    def _progress(self) -> tuple[np.ndarray, np.ndarray]:
        """Times after start-up, with the work done by then: printed, in steps, or in MPI calls."""
        run = self.run
        if PRINTED_TABLE in run.tables:
            rows = self._table(PRINTED_TABLE)
            rows = rows[(rows["rank"] == rows["rank"].min())]
            if len(rows) > _PARTS_OF_PROGRESS and rows["number"].is_monotonic_increasing:
                return rows["time_s"].to_numpy()[1:], rows["number"].to_numpy()[1:]
        if run.times.steps > _PARTS_OF_PROGRESS:
            time_s = run.times.startup_s + np.cumsum([0, *run.read_steps_s()[1:]])
            return time_s, np.arange(len(time_s))

        bins = self._table("history_bins")
        calls = bins["steady_calls"] / len(self.ranks)
        is_under_way = (bins["end_s"] > self.ranks["startup_s"].max()) & (calls > 0)
        rising = is_under_way & (calls < calls.max()) & (calls.diff() > 0)
        if rising.sum() < _PARTS_OF_PROGRESS // 2 or np.ptp(calls[rising]) < _PARTS_OF_PROGRESS:
            return np.empty(0), np.empty(0)
        return bins["end_s"][rising].to_numpy(), calls[rising].to_numpy()
