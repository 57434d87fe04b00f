"""Read the file that seams.c leaves in a pilot."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

SEAM = np.dtype([("site", "i8"), ("call", "i8"), ("ns", "i8")])
PASS = np.dtype([("site", "i8"), ("ns", "i8")])
_SITES = 4096


@dataclass(frozen=True)
class CallTrace:
    """Rank 0's seams, and its passes of the sites that send or receive.

    lead_ns: by site, how far the first rank is ahead of the last there. It is NaN unless all
        ranks pass the site equally often between any two collective calls.
    """

    seams: np.ndarray = field(default_factory=lambda: np.empty(0, SEAM))
    passes: np.ndarray = field(default_factory=lambda: np.empty(0, PASS))
    lead_ns: np.ndarray = field(default_factory=lambda: np.empty(0))

    def passed_ns(self, site: int) -> np.ndarray:
        return self.passes["ns"][self.passes["site"] == site]


def read_record(path: Path) -> CallTrace | None:
    """None if the ranks did not count alike, as when several threads make collectives."""
    if not path.exists():
        return CallTrace()
    with path.open("rb") as file:
        most, minus_fewest, threads, count = np.fromfile(file, "i8", 4)
        highest, minus_lowest, last, minus_first = np.fromfile(file, ("f8", 4), _SITES).T
        passes, seams = np.fromfile(file, PASS, count), np.fromfile(file, SEAM)
    if threads or most != -minus_fewest:
        return None
    return CallTrace(seams, passes, np.where(highest == -minus_lowest, last + minus_first, np.nan))
