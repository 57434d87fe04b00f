"""A rank's pieces of work between MPI calls, matched kind by kind across the levels of tokens."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..pmpi.read.output import Summary

_MAX_LEVELS, _OCTAVES = 4, 32  # as in profile.h and tokens.c
_GAP_OCTAVES = 3  # more than sharing changes a piece's length by, from one level to the next
_STRAY = 0.05  # of the time on either side of a gap, that may lie in it


class MatchedWork(NamedTuple):
    """Each array is by level, and of the rank's work in the proportions in which it comes.

    full_s: how long the work that was timed both there and on a full node takes on a full node.
        It is scaled so that, for the full node itself, it is all the time that was measured.
    time_s: how long that work takes at the level.
    skew: the share of the level's timed work that is out of proportion.
    passed_s: how long all the work, timed or not, takes on a full node.
    """

    time_s: np.ndarray
    full_s: np.ndarray
    skew: np.ndarray
    passed_s: float


def matched_work(summary: Summary) -> MatchedWork:
    counts, times_s = _by_level_and_kind(summary)
    all_counts, means_s = counts.sum(axis=0), times_s / counts.clip(1)
    usual_s = np.where(counts[0], means_s[0], times_s.sum(axis=0) / all_counts)
    counts, means_s = counts[:_MAX_LEVELS], means_s[:_MAX_LEVELS]
    if not (measured_s := times_s[0].sum()):
        nothing = np.zeros(_MAX_LEVELS)
        return MatchedWork(nothing, nothing, nothing, 0.0)

    passed_s = all_counts @ usual_s
    weights = all_counts * (counts > 0) * (counts[0] > 0) * measured_s / passed_s
    time_s, full_s = (weights * means_s).sum(axis=1), weights @ usual_s
    time_s[0] = full_s[0] = measured_s

    shares = counts * usual_s / (counts @ usual_s).clip(1e-12)[:, None]
    skew = np.abs(shares - all_counts * usual_s / passed_s).sum(axis=1) / 2
    return MatchedWork(time_s, full_s, skew, float(passed_s))


def _by_level_and_kind(summary: Summary) -> np.ndarray:
    """The counts and the times. The last level is of the pieces that were timed for none."""
    tallies = summary.counts.limited
    rest, level = np.divmod(tallies["key"], _MAX_LEVELS + 1)
    context, octave = np.divmod(rest, _OCTAVES)
    places, place = np.unique(tallies["site"] << 32 | context, return_inverse=True)
    ticks = np.zeros((len(places), _OCTAVES))
    np.add.at(ticks, (place, octave), tallies["ticks"])

    kinds, kind = np.unique(place * _OCTAVES + _lengths(ticks)[place, octave], return_inverse=True)
    sums = np.zeros((2, _MAX_LEVELS + 1, len(kinds)))
    np.add.at(sums[0], (level, kind), tallies["calls"])
    np.add.at(sums[1], (level, kind), tallies["ticks"] * summary.tick_s)
    return sums


def _lengths(ticks: np.ndarray) -> np.ndarray:
    """A number for each octave of each place, which changes at a wide gap between lengths.

    A loop's rare long step, such as one that rebuilds a list, is thus a kind of its own.
    """
    padded = np.pad(ticks, ((0, 0), (0, _GAP_OCTAVES - 1)))
    inside = sliding_window_view(padded, _GAP_OCTAVES, axis=1).sum(axis=2)
    below = ticks.cumsum(axis=1) - ticks
    above = ticks.sum(axis=1, keepdims=True) - below - inside
    return (inside < _STRAY * np.minimum(below, above)).cumsum(axis=1)
