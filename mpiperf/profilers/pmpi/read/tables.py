"""A run's tables, from the summaries. docs/reference/format.md lists the columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ....core import Columns, Entry, Profile
from ..roles import CallRole, role
from .output import CallSite, Summary
from .thin_wrappers import site_names
from .window import STAGES, Window, last_loop_start, stage, windows

UNKNOWN_SIZE = 64  # as a size class


class Named(NamedTuple):
    """One MPI function as called from one place. Addresses with one name are one site."""

    call: str
    name: str


def profile(found: Sequence[Summary]) -> Profile:
    used = [_used_sites(summary) for summary in found]
    distinct = {site for own in used for site in own.values()}
    named = {site: Named(site.call, name) for site, name in site_names(distinct).items()}
    sites = sorted(set(named.values()))
    rows = {site: row for row, site in enumerate(sites)}
    row_of = {site: rows[name] for site, name in named.items()}
    numberings = [_numbering({n: row_of[s] for n, s in own.items()}) for own in used]
    calls = _Calls(sites, sorted({"", *(name for summary in found for name in summary.regions)}))

    spans = windows(found)
    each = list(zip(found, numberings, spans, strict=True))
    cells = _joined(
        {**calls.columns(summary, summary.counts.cells, numbering), "counted": span.cells}
        for summary, numbering, span in each
    )
    started = _joined(calls.columns(own, own.counts.started, numbers) for own, numbers, _ in each)
    tables = {
        "mpi_sizes": calls.by_size(cells),
        "mpi_started": calls.by_size(started),
        "mpi_sites": _by_site(cells),
        "mpi_site_names": {
            "name": np.array([site.call for site in sites], object),
            "site": np.array([site.name for site in sites], object),
        },
        "mpi_ranks": _by_rank(found, spans),
    }

    notes = []
    if any(summary.uncounted for summary in found):
        notes.append("MPI calls made under MPI_Pcontrol(0) are not in the profile.")
    if any(summary.bypassed for summary in found):
        notes.append("The program wraps MPI itself, and its calls of PMPI_ functions are missing.")
    if any(summary.cut for summary in found):
        notes.append("The MPI calls are those that had returned when the run was stopped.")
    filled = {name: table for name, table in tables.items() if len(next(iter(table.values())))}
    ranks = len({summary.rank for summary in found})
    return Profile(ranks, calls.entries(cells), filled, tuple(notes))


def _used_sites(summary: Summary) -> dict[int, CallSite]:
    counts = summary.counts
    numbers = np.union1d(counts.cells["site"], counts.started["site"])
    return {number: counts.sites[number] for number in numbers.tolist()}


def _numbering(rows: Mapping[int, int]) -> np.ndarray:
    """From a process's number for a site to the site's row. No site has the number 0."""
    numbering = np.full(max(rows, default=0) + 1, -1)
    numbering[list(rows)] = list(rows.values())
    return numbering


def _joined(parts: Iterable[Columns]) -> Columns:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _summed(rows: Columns, keys: Sequence[str], sums: Sequence[str], by: str = "") -> Columns:
    """A row for each distinct key. Its other columns are those of its row with the least `by`."""
    order = np.lexsort([rows[name] for name in ([by] if by else []) + list(keys)[::-1]])
    is_first = np.arange(len(order)) == 0
    for name in keys:
        is_first[1:] |= rows[name][order][1:] != rows[name][order][:-1]
    starts = np.flatnonzero(is_first)
    return {
        name: np.add.reduceat(cells[order], starts) if name in sums else cells[order[starts]]
        for name, cells in rows.items()
    }


class _Calls:
    """Tallies of calls as columns of numbers, which stand for these names."""

    def __init__(self, sites: Sequence[Named], regions: Sequence[str]) -> None:
        self._names, self._calls = np.unique([site.call for site in sites], return_inverse=True)
        self._regions = np.array(regions, object)
        self._region_rows = {name: row for row, name in enumerate(regions)}
        completing = (CallRole.COMPLETION, CallRole.POLL)
        self._completes = np.array([role(site.call) in completing for site in sites], bool)

    def columns(self, summary: Summary, tallies: np.ndarray, numbering: np.ndarray) -> Columns:
        sites, size_class = numbering[tallies["site"]], tallies["key"] & 0xFF
        regions = np.array([self._region_rows[name] for name in ("", *summary.regions)])
        size = np.where(size_class == UNKNOWN_SIZE, 0, tallies["bytes"])
        moves = ~self._completes[sites]  # a completion's size is that of what it waits for
        return {
            "rank": np.full(len(tallies), summary.rank, "i4"),
            "site": sites.astype("i4"),
            "call": self._calls[sites].astype("i2"),
            "region": regions[tallies["key"] >> 16].astype("i4"),
            "stage": (stage(tallies) % STAGES.index("outside", 1)).astype("i1"),
            "size_class": size_class.astype("i1"),
            "bits": (size_class * moves).astype("i1"),
            "calls": tallies["calls"],
            "time_s": tallies["ticks"] * summary.tick_s,
            "size": size,
            "bytes": size * moves,
            "quickest_s": tallies["least"] * summary.tick_s,
            "quickest_size": tallies["least_bytes"],
        }

    def entries(self, cells: Columns) -> list[Entry]:
        unknown = (cells["bits"] == UNKNOWN_SIZE).astype(int)
        sums = ("calls", "time_s", "bytes", "unknown")
        rows = _summed({**cells, "unknown": unknown}, ("rank", "region", "call"), sums)
        fields = (
            *(self._names[rows["call"]], rows["rank"], rows["calls"], rows["time_s"]),
            *(np.where(rows["unknown"], -1, rows["bytes"]), self._regions[rows["region"]]),
        )
        return [Entry("mpi", *row) for row in zip(*(f.tolist() for f in fields), strict=True)]

    def by_size(self, cells: Columns) -> Columns:
        stages = np.array(STAGES, object)
        alphabetical = np.argsort(np.argsort(STAGES[:-1]))[cells["stage"]]
        keys = ("rank", "region", "call", "order", "bits")
        rows = _summed({**cells, "order": alphabetical}, keys, ("calls", "time_s", "bytes"))
        limits = np.array([*((2**b // 2, 2**b - 1) for b in range(UNKNOWN_SIZE)), (-1, -1)])
        return {
            "rank": rows["rank"].astype(int),
            "region": self._regions[rows["region"]],
            "name": self._names.astype(object)[rows["call"]],
            "phase": stages[rows["stage"]],
            "min_bytes": limits[rows["bits"], 0],
            "max_bytes": limits[rows["bits"], 1],
            "calls": rows["calls"],
            "time_s": rows["time_s"],
            "bytes": np.where(rows["bits"] == UNKNOWN_SIZE, -1, rows["bytes"]),
        }


def _by_site(cells: Columns) -> Columns:
    keys, sums = ("rank", "site", "counted", "size_class"), ("calls", "time_s", "size")
    rows = _summed(cells, keys, sums, by="quickest_s")
    return {name: rows[name] for name in (*keys, *sums, "quickest_s", "quickest_size")}


def _by_rank(found: Sequence[Summary], spans: Sequence[Window]) -> Columns:
    tick_s = np.array([summary.tick_s for summary in found])
    loaded = np.array([summary.ticks[0] for summary in found])
    begin, end = np.array([summary.counts.running for summary in found]).T
    times = {
        "init_s": (begin - loaded) * tick_s,
        "running_s": (end - begin) * tick_s,
        "off_core_s": np.array([summary.counts.off_core_ns * 1e-9 for summary in found]),
        "startup_s": np.array([span.startup_s for span in spans]),
        "last_loop_s": (np.array([*map(last_loop_start, found)]) - loaded) * tick_s,
        "run_s": np.array([span.run_s for span in spans]),
        "useful_s": np.array([span.useful_s for span in spans]),
    }
    ranks = np.array([summary.rank for summary in found])
    return _summed({"rank": ranks, **times}, ("rank",), tuple(times))
