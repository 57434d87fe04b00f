"""What fewer ranks on a node would gain, from launches with tokens. See docs/partition.md.

Every figure is over that of a full node, and a launch is one sample.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import CaseRuns, Method, Run
from ..stats.intervals import UNKNOWN, Interval, geometric_interval, mean_interval
from ..store.frames import stored_table
from ..store.results import Results
from . import machine
from .sampled import Sampled, is_sampled

# Unless it is measured or given, a node's link is taken to be one of 100 Gbit/s.
_USUAL_BYTES_PER_S, _USUAL_LATENCY_S = 12.5e9, 2e-6
_LEAST_MATCHED = 0.5  # of the work, which must have been timed both at a level and on a full node
_LIKE_OTHERS = 0.8  # of the share that most launches matched
_LEAST_WORK_S = 0.005
_SIDE_SHARE, _LEAST_SIDE_BYTES = 0.1, 10**6  # of the main threads' calls or bytes
_BUSIEST = 0.9  # of the largest time for computing: ranks above this set the job's pace
_TIMEOUTS = 0.25  # of the slots
_LEAST_FUNCTION = 0.03  # of the computing
_WIDEST_FUNCTION = 10  # the ratio of the ends of its interval
_LEAST_SEEN = 1 / 3  # of the memory probe's gain on an idle node, that it must make under tokens
_NOTABLE_LATE_GAIN = 0.9  # it rests on one core in each probe
NOTABLE_GAIN = 0.95
_ONE = Interval(1.0, 1.0, 1.0)


class Obstacle(Enum):
    """Why a launch with tokens says nothing."""

    THREADS_CALL_MPI = auto()
    WAITS_OUTSIDE_MPI = auto()


class LinkSource(StrEnum):
    MEASURED = auto()
    GIVEN = auto()
    ASSUMED = auto()


class NodeLink(NamedTuple):
    bytes_per_s: float  # in one direction
    latency_s: float
    source: LinkSource  # of the rate


@dataclass(frozen=True)
class Level:
    """One count of ranks on a node.

    measured: the time for the same computing, under tokens. computing: that, with the gain from the
        cache and the clock of a node whose other cores are idle.
    is_bound: that gain may be large, and its size is unknown, so `computing` leaves it out.
    network: the time of the messages between nodes, as a share of a full node's time.
    """

    ranks_per_node: int
    nodes: int
    launches: int
    measured: Interval
    computing: Interval
    is_bound: bool
    network: Interval
    time: Interval
    node_hours: Interval


class Sufferer(NamedTuple):
    """A function, with its share of a full node's computing, and its time at each level."""

    name: str
    share: float
    times: dict[int, Interval]


@dataclass(frozen=True, eq=False)
class Partition:
    of: CaseRuns

    @cached_property
    def obstacles(self) -> dict[Run, Obstacle | None]:
        launches = (run for run in self.of.runs if run.method == Method.TOKENS and run.is_valid)
        return {run: _obstacle(run) for run in launches}

    @cached_property
    def runs(self) -> list[Run]:
        return [run for run, obstacle in self.obstacles.items() if not obstacle]

    @cached_property
    def _work(self) -> pd.DataFrame:
        """By run, rank and level, with the rank's totals."""
        by_level, totals = (stored_table(self.runs, f"token_{n}") for n in ("levels", "ranks"))
        return by_level.merge(totals, on=["run", "rank"]).query("run_s > 0")

    @cached_property
    def counts(self) -> list[int]:
        """Of ranks on a node, from the full one."""
        return sorted(set(self._work["ranks_per_node"]), reverse=True) if self.runs else []

    @property
    def touched_bytes(self) -> float:
        return float(self._work["touched_bytes"].median())

    @cached_property
    def _reached_s(self) -> pd.Series:
        """By run: how far into the job it got."""
        return self._work.groupby("run")["reached_s"].median()

    @property
    def covered_s(self) -> tuple[float, float]:
        """The part of the job that most launches measured, in its own time after MPI_Init."""
        return float(self._work["from_s"].min()), float(self._reached_s.median())

    @cached_property
    def _sums(self) -> pd.DataFrame:
        return self._work.groupby(["run", "ranks_per_node"])[["time_s", "full_s"]].sum().unstack()

    @cached_property
    def _matched(self) -> pd.DataFrame:
        """By run and level: the share of the work that was timed both there and on a full node.

        NaN where that is too little.
        """
        full_s = self._sums["full_s"]
        shares = full_s.div(full_s[self.counts[0]], axis=0)
        return shares.where((shares >= _LEAST_MATCHED) & (full_s >= _LEAST_WORK_S))

    @cached_property
    def _ratios(self) -> pd.DataFrame:
        """By run and level. NaN also for a launch that missed work which the others timed."""
        usual = self._matched.quantile(0.5, interpolation="lower")
        is_enough = self._matched >= _LIKE_OTHERS * usual
        return (self._sums["time_s"] / self._sums["full_s"]).where(is_enough)

    @cached_property
    def _shares(self) -> pd.DataFrame:
        """By run, and then by `share` or `full_share`, level and function. May be empty."""
        if (rows := stored_table(self.runs, "token_functions")).empty:
            return rows
        return rows.pivot_table(["share", "full_share"], "run", ["ranks_per_node", "name"])

    @cached_property
    def _usual_shares(self) -> pd.Series:
        """By function, in the first launch. Never waiting for tokens, it saw more of the job."""
        plain = [run for run in self.of.runs if run.method == Method.LAUNCHES and is_sampled(run)]
        if not plain:
            return pd.Series(dtype=float)
        init_s = plain[0].tables["mpi_ranks"]["init_s"].max()
        return Sampled(plain[0]).computing_after(init_s + self.covered_s[0])

    def _missed(self, count: int) -> float:
        """The share of the job's computing that is missing from a level's matched work."""
        if ("full_share", count) not in self._shares:
            return 0.0
        seen = self._shares["full_share", count].reindex(self._ratios[count].dropna().index)
        seen = seen.sum().reindex(self._usual_shares.index, fill_value=0.0)
        lacking = self._usual_shares - self._usual_shares.sum() * seen / (seen.sum() or 1)
        return float(lacking[lacking >= _LEAST_FUNCTION].sum())  # less is the samples' noise

    @cached_property
    def untimed(self) -> dict[int, float]:
        """By level: the share of the job's computing about which its figure says nothing."""
        # Work that comes late is met only by the launches that get further than most.
        further = self._matched[self._reached_s > self._reached_s.median()]
        unmatched = 1 - np.fmin(self._matched.mean(), further.min())
        return {count: max(unmatched[count], self._missed(count)) for count in self.counts[1:]}

    def _for_all_work(self, count: int, ratios: pd.Series) -> Interval:
        """The work that was not timed may gain nothing, or take half as long as the rest."""
        estimate, low, high = geometric_interval(ratios.dropna())
        rest = self.untimed[count]
        return Interval(estimate, low * (1 - rest / 2), high + rest * max(0, 1 - high))

    def _measured(self, count: int) -> Interval:
        return self._for_all_work(count, self._ratios[count])

    def _measured_at_busiest(self, count: int) -> Interval:
        """As `_measured`, for the ranks that the others wait for. Those may differ by level."""
        work = self._work.pivot(index=["run", "rank"], columns="ranks_per_node")
        full = work.xs(self.counts[0], axis=1, level="ranks_per_node")
        busy = full["full_s"] / full["run_s"]
        ratios = _of_busiest(busy * work["time_s", count] / work["full_s", count]) / _of_busiest(
            busy
        )
        return self._for_all_work(count, ratios.where(self._ratios[count].notna()))

    @property
    def has_figure(self) -> bool:
        return any(math.isfinite(level.measured.low) for level in self.levels[1:])

    @cached_property
    def computing_share(self) -> float:
        """Of the time on a full node, for the rank that the others wait for."""
        full = self._work[self._work["ranks_per_node"] == self.counts[0]]
        return float((full["full_s"] / full["run_s"]).groupby(full["run"]).max().mean())

    @cached_property
    def link(self) -> NodeLink:
        given = self.of.runs[-1].provenance.spec.get("partition", {})
        probed = NodeLink(_USUAL_BYTES_PER_S, _USUAL_LATENCY_S, LinkSource.ASSUMED)
        if not (rows := stored_table(self.of.runs, "link")).empty:
            size = rows["bytes"].max()
            least_s, most_s = (machine.cost_s(rows, "round_trip", one) / 2 for one in (0, size))
            probed = NodeLink(size / most_s, least_s, LinkSource.MEASURED)
        latency_s = 1e-6 * given.get("latency_us", 0) or probed.latency_s
        if rate := 1e9 * given.get("link_gb_per_s", 0):
            return NodeLink(rate, latency_s, LinkSource.GIVEN)
        return probed._replace(latency_s=latency_s)

    def _network(self, count: int) -> Interval:
        """The ranks of a node share its link, and each pays its own latencies.

        At best both directions are busy at once. At worst they take turns, as a large message
        waits for its receiver's consent, which may be queued behind data that go the other way.
        """
        own = self._work[self._work["ranks_per_node"] == count]
        rates = own[["sent_bytes", "received_bytes"]].div(own["run_s"], axis=0)
        by_node = rates.groupby([own["run"], own["rank"] // count]).sum()
        best, worst = (
            mean_interval(
                moved.groupby("run").max() / self.link.bytes_per_s
                + (own[hops] / own["run_s"]).groupby(own["run"]).max() * self.link.latency_s
            )
            for moved, hops in ((by_node.max(axis=1), "hops"), (by_node.sum(axis=1), "most_hops"))
        )
        return Interval((best.estimate + worst.estimate) / 2, np.maximum(best.low, 0), worst.high)

    @cached_property
    def _sharing(self) -> pd.DataFrame:
        return stored_table(self.of.runs, "sharing")

    @cached_property
    def _probes(self) -> pd.DataFrame:
        """By run, and then by way, loop and level: the time over a full node's."""
        if (rows := self._sharing).empty:
            return rows
        rows = rows[rows["probe"] != "rested"]
        by_rank = rows.assign(log=np.log(rows["time_s"])).pivot_table(
            "log", ["run", "rank"], ["is_alone", "probe", "ranks_per_node"]
        )
        by_turns, alone = (by_rank.xs(is_alone, axis=1) for is_alone in (False, True))
        # Few ranks were timed alone, and cores differ. So each is held against its own turns.
        logs, gains = (one.groupby("run").mean() for one in (by_turns, alone - by_turns))
        ways = {
            is_alone: own.sub(own.xs(self.counts[0], axis=1, level=1), level="probe")
            for is_alone, own in ((False, logs), (True, logs + gains))
        }
        return pd.concat(ways, axis=1).sort_index(axis=1).apply(np.exp)

    @cached_property
    def late_gain(self) -> float:
        """A lone core's time after a long rest of the others, over that after a short one.

        It is 1 unless every probe found a gain after the long one.
        """
        rows = self._sharing
        if rows.empty or (rows := rows[rows["probe"] == "rested"]).empty:
            return 1.0
        times_s = rows.set_index(["is_alone", "run"])["time_s"]
        at_once = self._probes[True, "compute", 1] / self._probes[False, "compute", 1]
        rested = times_s.xs(True) / times_s.xs(False)
        is_late = max(rested.max(), rested.mean() / at_once.mean()) < _NOTABLE_LATE_GAIN
        return float(rested.min() / at_once.mean()) if is_late else 1.0

    @cached_property
    def memory_share(self) -> Interval | None:
        """The share of the computing that follows the memory's speed, by how much tokens gain.

        None if the probe's own sweep of memory changes too little under them to tell. A program may
        gain a few percent for other reasons, as in page faults, and the model would multiply those.
        """
        timed = [count for count in self.counts[1:] if self._ratios[count].count() > 1]
        if self._probes.empty or not timed:
            return None
        sweep, arithmetic, lone_sweep = (
            self._probes[way][timed].mean(axis=1)
            for way in ((False, "memory"), (False, "compute"), (True, "memory"))
        )
        swept = mean_interval(arithmetic - sweep)
        own = mean_interval(
            arithmetic.mean() - self._ratios[timed].mean(axis=1, skipna=False).dropna()
        )
        is_seen = swept.low > 0 and swept.estimate > _LEAST_SEEN * (1 - lone_sweep.mean())
        if not is_seen or math.isnan(own.low):
            return None
        ends = [end / of_sweep for end in own[1:] for of_sweep in swept[1:]]
        return Interval(
            *np.clip([own.estimate / swept.estimate, min(ends), max(ends)], 0, 1).tolist()
        )

    def _gain(self, count: int, memory_share: float) -> Interval:
        """The time on an otherwise idle node over that under tokens, for this mix of loops.

        It is 1 unless every probe found a gain.
        """
        alone, by_turns = (
            memory_share * self._probes[is_alone, "memory", count]
            + (1 - memory_share) * self._probes[is_alone, "compute", count]
            for is_alone in (True, False)
        )
        return geometric_interval(alone / by_turns) if (alone < by_turns).all() else _ONE

    def _computing(self, count: int, measured: Interval) -> tuple[Interval, bool]:
        """Waiting for a token only costs, so the interval always reaches what was measured.

        The model is rough, so the interval reaches as far again to the other side.
        """
        # For the same reason, a time above that of a full node is the tokens' own doing.
        measured = Interval(min(measured.estimate, 1), min(measured.low, 1), measured.high)
        if self._probes.empty:
            return measured, True
        share = self.memory_share or Interval(0.0, 0.0, 1.0)
        gains = [self._gain(count, one) for one in share]
        gain, most = gains[0].estimate, min(one.estimate for one in gains)
        is_bound = self.late_gain < 1 or (not self.memory_share and most < NOTABLE_GAIN * gain)
        # A lone probe has no interval.
        least = np.nanmin([most, gain**2, *(one.low for one in gains)])
        low = measured.low * least * self.late_gain
        return Interval(measured.estimate * (1 if is_bound else gain), low, measured.high), is_bound

    def _time(self, computing: Interval, network: Interval) -> Interval:
        """Between two ways in which the rest of a full node's time may go.

        At best it shrinks as the computing does, and passes while messages cross the network.
        At worst it stays, and the network's time is added. If the slowest rank changes from step to
        step, what the others save becomes waiting, so the interval lets the rest double by that.
        """
        share = self.computing_share
        rest = max(0.0, 1 - share - self._network(self.counts[0]).estimate)
        best, worst = (
            [
                share * ratio + join(ratio, sent)
                for ratio, sent in zip(computing, network, strict=True)
            ]
            for join in (lambda ratio, sent: max(rest * ratio, sent), lambda _, sent: rest + sent)
        )
        now = share + rest + self._network(self.counts[0]).estimate
        longest = worst[2] + np.clip(share * (1 - computing.high), 0, rest)
        return Interval((best[0] + worst[0]) / 2 / now, best[1] / now, longest / now)

    @cached_property
    def levels(self) -> list[Level]:
        return [self._level(count) for count in self.counts]

    def _level(self, count: int) -> Level:
        ranks, launches = self.of.case.layout.ranks, int(self._ratios[count].count())
        nodes, network = math.ceil(ranks / count), self._network(count)
        if count == self.counts[0]:
            return Level(count, nodes, launches, _ONE, _ONE, False, network, _ONE, _ONE)
        if not launches:
            return Level(count, nodes, 0, UNKNOWN, UNKNOWN, False, network, UNKNOWN, UNKNOWN)

        measured = self._measured(count)
        computing, is_bound = self._computing(count, measured)
        time = self._time(self._computing(count, self._measured_at_busiest(count))[0], network)
        more = nodes / math.ceil(ranks / self.counts[0])
        node_hours = Interval(*(more * bound for bound in time))
        return Level(
            count, nodes, launches, measured, computing, is_bound, network, time, node_hours
        )

    @cached_property
    def functions(self) -> list[Sufferer]:
        """Those whose time falls by the most come first."""
        if ("share", self.counts[0]) not in self._shares:
            return []
        gains = self._shares["share"] / self._shares["full_share"]
        usual = self._shares["share", self.counts[0]].fillna(0).mean()
        found = []
        for name, share in usual[usual >= _LEAST_FUNCTION].items():
            own = gains.xs(name, axis=1, level="name").reindex(columns=self.counts) * self._ratios
            times = {count: _of_function(own[count]) for count in self.counts[1:]}
            found.append(Sufferer(name, share, times))
        return sorted(found, key=_saving, reverse=True)


def _of_busiest(busy: pd.Series) -> pd.Series:
    """By run. All launches choose the ranks, since the largest of noisy times is too large."""
    usual = busy.groupby("rank").transform("mean")
    return busy[usual >= _BUSIEST * usual.groupby("run").transform("max")].groupby("run").mean()


def _of_function(ratios: pd.Series) -> Interval:
    """Unknown if too few launches sampled it to bound it."""
    found = geometric_interval(ratios[(ratios > 0) & np.isfinite(ratios)])
    return found if found.high < _WIDEST_FUNCTION * found.low else UNKNOWN


def _saving(function: Sufferer) -> float:
    ratios = [one.estimate for one in function.times.values() if math.isfinite(one.estimate)]
    return function.share * (1 - ratios[-1]) if ratios else 0.0


def _obstacle(run: Run) -> Obstacle | None:
    totals = run.tables["token_ranks"]
    has_side_calls = totals["side_calls"].sum() > _SIDE_SHARE * totals["calls"].sum()
    most_side_bytes = max(_LEAST_SIDE_BYTES, _SIDE_SHARE * totals["bytes"].sum())
    if has_side_calls or totals["side_bytes"].sum() > most_side_bytes:
        return Obstacle.THREADS_CALL_MPI
    timeouts, slots = totals["timeouts"].max(), totals["slots"].max()
    return Obstacle.WAITS_OUTSIDE_MPI if timeouts > max(1, _TIMEOUTS * slots) else None


def partitions(results: Results) -> Sequence[Partition]:
    return [Partition(case) for case in results.cases if "partition" in case.first.provenance.spec]
