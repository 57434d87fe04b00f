"""Proof that an MPI tool attached: its call counts against those of a run under `mpi`."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ..core import Profile
from .pmpi.calls import CALLS

# Every MPI tool wraps these. Of other calls, only those that a tool reports are compared.
_WRAPPED_BY_ALL = re.compile(
    r"MPI_(I?[bsr]?send|I?recv|Sendrecv(_replace)?|Wait(all)?|Bcast|(All)?reduce|Reduce_scatter"
    r"|Scan|(All)?gatherv?|Scatterv?|Alltoallv?)",
    re.I,
)
# How often a program polls depends on timing, and tools add barriers of their own.
_UNSTEADY = re.compile(r"MPI_(Test\w*|Im?probe|Waitsome|Win_test|Request_get\w*|Parrived|Barrier)")
# Tools make communicators for themselves, and differ in whether they count those calls.
_HOUSEKEEPING = re.compile(r"MPI_(Comm|Intercomm|Cart|Graph|Dist|Buffer|Session)_")
_SHOWN = 3

SAW_NOTHING = (
    "the tool saw no MPI communication: either the program has none, or the tool missed it, as "
    "most do with mpi4py on MPICH 4 or later and with Fortran that they were not built for"
)


@dataclass(frozen=True)
class Finding:
    """wrong: the counts differ. doubt: no call shows that the tool attached."""

    wrong: str = ""
    doubt: str = ""
    agreed: bool = False
    notes: tuple[str, ...] = ()


def communicates(profile: Profile) -> bool:
    """Whether the tool saw any call that moves data or synchronises."""
    names = {entry.name for entry in profile.entries if entry.kind == "mpi"}
    return any(call.name in names and not _HOUSEKEEPING.match(call.name) for call in CALLS)


def totals(profile: Profile) -> Counter[str]:
    """The calls of each MPI function, summed over ranks."""
    calls: Counter[str] = Counter()
    for entry in profile.entries:
        if entry.kind == "mpi":
            calls[entry.name] += entry.calls
    return calls


def compare(profile: Profile, expected: Mapping[str, int]) -> Finding:
    seen = totals(profile)
    bounded = {entry.name for entry in profile.entries if entry.lower_bound}

    def agrees(name: str) -> bool:
        short = expected.get(name, 0) - seen[name]
        if name not in bounded:
            return short == 0
        return short >= 0 and (profile.rounding is None or short <= profile.rounding)

    made = sorted(expected, key=lambda name: -expected[name])
    made = [name for name in made if expected[name] and not _HOUSEKEEPING.match(name)]
    steady = [name for name in made if not _UNSTEADY.fullmatch(name)]
    compared = [name for name in steady if seen[name] or _WRAPPED_BY_ALL.fullmatch(name)]
    if differing := [name for name in compared if not agrees(name)]:
        counts = (f"{seen[name]:,} of {expected[name]:,} {name}" for name in differing[:_SHOWN])
        return Finding(wrong=f"the tool counted {', '.join(counts)} calls")

    notes: tuple[str, ...] = ()
    if blind := [name for name in made if not seen[name]]:
        counts = (f"{expected[name]:,} {name}" for name in blind[:_SHOWN])
        more = " and others" if len(blind) > _SHOWN else ""
        notes = (f"It does not record the program's {', '.join(counts)} calls{more}.",)
    if compared or any(seen[name] for name in made):
        return Finding(agreed=bool(compared), notes=notes)
    if made:
        return Finding(doubt="it records none of the MPI calls that the program makes", notes=notes)
    return Finding(doubt="the program makes no MPI call whose count could show that it attached")
