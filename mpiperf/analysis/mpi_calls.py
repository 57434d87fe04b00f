"""One run's MPI calls by site, with an estimate of the time that they spent waiting.

After Mao and others (EuroMPI 2014), the quickest call of a kind and size is taken not to have
waited, and the others to have waited for as long as they took more.
"""

import numpy as np
import pandas as pd

from ..core import Run
from ..profilers.pmpi.roles import CallRole, role

LARGE_BYTES = 1 << 16

# Where a sender is always late, no receive is free of waiting. So a small message is also taken
# to need no more than a slow network's time.
_SLOW_LATENCY_S, _SLOW_BYTES_PER_S = 50e-6, 100e6
_BETWEEN_TWO = (
    CallRole.SEND,
    CallRole.RECEIVE,
    CallRole.EXCHANGE,
    CallRole.COMPLETION,
    CallRole.PROBE,
)
_NEVER_WAIT = (CallRole.START, CallRole.POST, CallRole.FILE, CallRole.LOCAL)
_ONLY_WAIT = (CallRole.POLL, CallRole.IDLE_POLL)
_NO_CALLS = pd.DataFrame(
    columns=[
        *("rank", "site", "counted", "size_class", "calls"),
        *("time_s", "size", "quickest_s", "quickest_size"),
    ],
    dtype=int,
)


def calls_of(run: Run) -> pd.DataFrame:
    """Its table `mpi_sites`, with each row's `name`, `where`, `role` and `waiting_s`."""
    if "mpi_sites" not in run.tables:
        return with_waiting(_NO_CALLS, pd.DataFrame({"name": [], "site": []}), 1)
    calls, names = (pd.DataFrame(run.tables[name]) for name in ("mpi_sites", "mpi_site_names"))
    return with_waiting(calls, names, run.case.layout.ranks)


def with_waiting(calls: pd.DataFrame, names: pd.DataFrame, ranks: int) -> pd.DataFrame:
    of_sites = {"name": names["name"], "where": names["site"], "role": names["name"].map(role)}
    calls = calls.assign(
        counted=calls["counted"].astype(bool),
        each_s=calls["time_s"] / calls["calls"],
        each_bytes=calls["size"] / calls["calls"],
        **{key: pd.Categorical(cells).take(calls["site"]) for key, cells in of_sites.items()},
    )
    return calls.assign(
        waiting_s=(calls["time_s"] - calls["calls"] * _free_s(calls, ranks)).clip(0)
    )


def _free_s(calls: pd.DataFrame, ranks: int) -> pd.Series:
    """What one call of each row takes when it does not wait."""
    kind, size, sites = calls["role"], calls["size_class"], calls["site"]

    def quickest(rows: pd.DataFrame, *keys: pd.Series) -> pd.Series:
        # A size class spans a factor of two, which a large message's time follows.
        time_s = rows["quickest_s"].groupby([*keys, size], observed=True).transform("min")
        rate = rows["quickest_s"] / rows["quickest_size"].clip(1)
        per_byte_s = rate.groupby([*keys, size], observed=True).transform("min")
        return np.maximum(time_s, per_byte_s * calls["each_bytes"])

    # A site that every rank passes has its own communicator, and some rank comes to it last.
    shared = calls["rank"].groupby([sites, size]).transform("nunique") == ranks
    free_s = quickest(calls, sites).where(shared, quickest(calls, calls["name"]))

    # Elsewhere, a message needs no longer at one end than it took at the other.
    blocking = kind.isin((CallRole.SEND, CallRole.RECEIVE))
    partner_s = quickest(calls.assign(quickest_s=calls["quickest_s"].where(blocking, np.inf)))
    lopsided = (blocking | (kind == CallRole.COMPLETION)) & ~shared
    free_s = free_s.mask(lopsided, np.fmin(free_s, partner_s))

    small = kind.isin(_BETWEEN_TWO) & (calls["each_bytes"] < LARGE_BYTES) & (size < 64)
    slow_s = _SLOW_LATENCY_S + calls["each_bytes"] / _SLOW_BYTES_PER_S
    free_s = free_s.mask(small, np.minimum(free_s, slow_s))

    # A file system's speed varies from call to call, so here whole ranks are compared.
    least_mean_s = calls["each_s"].groupby([sites, size]).transform("min")
    free_s = free_s.mask(kind == CallRole.COLLECTIVE_FILE, least_mean_s)
    return free_s.mask(kind.isin(_NEVER_WAIT), calls["each_s"]).mask(kind.isin(_ONLY_WAIT), 0.0)


def by_site_and_rank(calls: pd.DataFrame) -> pd.DataFrame:
    groups = calls.groupby(["name", "where", "rank"], observed=True)
    table = groups[["calls", "time_s", "waiting_s"]].sum().reset_index()
    table = table.rename(columns={"where": "site", "time_s": "total_s"})
    return table.astype({"name": object, "site": object})


def by_site(calls: pd.DataFrame, ranks: int) -> pd.DataFrame:
    """Costliest first. waited_for: at a site that all ranks pass, the one that waits far less."""
    table = by_site_and_rank(calls)
    groups = table.groupby(["name", "site"])
    waits = groups["waiting_s"]
    last = pd.Series(table["rank"][waits.idxmin()].to_numpy(), waits.size().index, "Int64")
    totals = groups[["calls", "total_s", "waiting_s"]].sum()
    totals = totals.assign(
        max_waiting_s=waits.max(),
        max_waiting_rank=table["rank"][waits.idxmax()].to_numpy(),
        waited_for=last.where((waits.size() == ranks) & (waits.min() < waits.mean() / 2)),
    )
    return totals.reset_index().sort_values("total_s", ascending=False, kind="stable")


def by_region(calls: pd.DataFrame, ranks: int) -> pd.DataFrame:
    """Costliest first."""
    rows = []
    for (region, name), own in calls.groupby(["region", "name"]):
        by_rank = own.groupby("rank")["time_s"].sum().reindex(range(ranks), fill_value=0.0)
        rows.append(
            {
                "region": region,
                "name": name,
                "calls": own["calls"].sum(),
                "total_s": by_rank.sum(),
                "bytes": own["bytes"].sum() if own["bytes"].min() >= 0 else None,
                "min_s": by_rank.min(),
                "max_s": by_rank.max(),
                "max_rank": by_rank.idxmax(),
            }
        )
    table = pd.DataFrame(rows).astype({"bytes": "Int64"})
    return table.sort_values("total_s", ascending=False, kind="stable")


def by_size(calls: pd.DataFrame) -> pd.DataFrame:
    """Only of the functions that moved anything."""
    moving = calls[calls["name"].isin(calls.loc[calls["bytes"] > 0, "name"])]
    bins = moving.groupby(["name", "min_bytes", "max_bytes"])
    totals = bins.agg(calls=("calls", "sum"), total_s=("time_s", "sum"), bytes=("bytes", "sum"))
    return totals.reset_index()
