"""The tool of `partition`: `mpi` and the sampler, while only some ranks compute at once.

native/profile/tokens.c says how. docs/reference/format.md lists the tables' columns.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ...core import Mpi, Profile, Tables
from ..columns import as_columns
from ..interface import Command, NoProfile
from ..pmpi.read.output import Summary, summaries
from ..sampler.output import processes
from ..sampler.tables import computing_in_pieces
from .mpi import MpiProfiler
from .sampler import Sampler
from .token_work import MAX_LEVELS, MatchedWork, matched_work

_MOST_FUNCTIONS = 40
_TOTALS = "touched_bytes calls side_calls bytes side_bytes slots timeouts"


class Tokens(MpiProfiler):
    switchable = False

    def __init__(self, launch: int, seed: int, after_init_s: float, until_s: float) -> None:
        """launch: its number, which chooses the node. There are tokens between the two times."""
        super().__init__()
        self._settings = f"{launch} {seed} {1e3 * after_init_s:.0f} {1e3 * until_s:.0f}"
        self._after_init_s = after_init_s
        self._sampler = Sampler({"required": False})

    def check(self, mpi: Mpi, python: bool) -> None:
        super().check(mpi, python)
        self._sampler.check(mpi, python)

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        sampled = self._sampler.wrap(command, mpi, output)
        return super().wrap(sampled, mpi, output).with_env(MPIPERF_TOKENS=self._settings)

    def read(self, output: Path) -> Profile:
        """The usual tables would count the waits for tokens, and so are left out."""
        found = summaries(output)
        limited = [summary for summary in found if summary.tokens]
        if not limited:
            raise NoProfile("by MPI's account, no two ranks share a node")
        messages, ranks = _messages(limited), [(one, matched_work(one)) for one in limited]
        by_level = [row for rank in ranks for row in _by_level(*rank, messages)]
        totals = [_totals(*rank, self._after_init_s) for rank in ranks]
        traffic = "sent_bytes received_bytes hops most_hops"
        tables = {
            "token_levels": as_columns(f"rank ranks_per_node time_s full_s {traffic}", by_level),
            "token_ranks": as_columns(f"rank run_s from_s reached_s {_TOTALS}", totals),
            **_functions(output, limited[0].tokens["levels"], {s.rank: w for s, w in ranks}),
        }
        return Profile(len({summary.rank for summary in found}), tables=tables)


def _run_s(summary: Summary) -> float:
    return float(summary.tokens["run_ticks"] * summary.tick_s)


def _messages(limited: Sequence[Summary]) -> np.ndarray:
    """Rows of a sender, a receiver and bytes a second. Only one end of a message counts it."""
    rows = []
    for summary in filter(_run_s, limited):
        for key in ("to", "from"):
            for peer, size in np.reshape(summary.tokens[key], (-1, 2)):
                ends = (summary.rank, peer) if key == "to" else (peer, summary.rank)
                rows.append((*ends, size / _run_s(summary)))
    return np.reshape(rows, (-1, 3))


def _by_level(summary: Summary, work: MatchedWork, messages: np.ndarray) -> Iterator[tuple]:
    tokens = summary.tokens
    # Its rows as a sender, and as a receiver.
    own = [messages[messages[:, end] == summary.rank] for end in (0, 1)]

    for at, ranks in enumerate(tokens["levels"]):
        rates = (rows[rows[:, 0] // ranks != rows[:, 1] // ranks, 2].sum() for rows in own)
        crossing = (
            round(tokens["collective_bytes"][at] + rate * _run_s(summary)) for rate in rates
        )
        hops = tokens["hops"][at], tokens["most_hops"][at]
        yield summary.rank, ranks, work.time_s[at], work.full_s[at], *crossing, *hops


def _totals(summary: Summary, work: MatchedWork, after_init_s: float) -> tuple:
    run_s = _run_s(summary)
    reached_s = after_init_s + (work.passed_s and work.passed_s * run_s / work.full_s[0])
    totals = (summary.tokens[name] for name in _TOTALS.split())
    return summary.rank, run_s, after_init_s, reached_s, *totals


def _functions(output: Path, levels: Sequence[int], work: Mapping[int, MatchedWork]) -> Tables:
    """Each one's share of a level's matched work: there, and on a full node."""
    try:
        samples = computing_in_pieces(processes(output))
    except NoProfile:
        return {}
    times_s = defaultdict[str, np.ndarray](lambda: np.zeros((2, MAX_LEVELS)))
    for rank, tally, name, time_s in samples:
        times_s[name] += time_s * work[rank].weights.get(tally, 0)
    all_s = sum(times_s.values(), np.zeros((2, MAX_LEVELS)))
    rows = [
        (name, ranks, *times_s[name][:, at] / all_s[:, at])
        for name in sorted(times_s, key=lambda name: -times_s[name].sum())[:_MOST_FUNCTIONS]
        for at, ranks in enumerate(levels)
        if all_s[:, at].all()
    ]
    return {"token_functions": as_columns("name ranks_per_node share full_share", rows)}
