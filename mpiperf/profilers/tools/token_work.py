"""A rank's pieces of work between MPI calls, matched kind by kind across the levels of tokens."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..pmpi.read.output import Summary

MAX_LEVELS, _OCTAVES = 4, 32  # as in profile.h and tokens.c
_GAP_OCTAVES = 3  # more than sharing changes a piece's length by, from one level to the next
_STRAY = 0.05  # of the time on either side of a gap, that may lie in it


class MatchedWork(NamedTuple):
    """Of the rank's work, in the proportions in which it comes.

    full_s: by level, how long the work that was timed both there and on a full node takes on a full
        node. It is scaled so that, for the full node itself, it is all the time that was measured.
    time_s: by level, how long that work takes there.
    passed_s: how long all the work, timed or not, takes on a full node.
    weights: by tally of tokens.c, how often a second of its pieces counts in each of `time_s`
        (the first row) and of `full_s` (the second).
    """

    time_s: np.ndarray
    full_s: np.ndarray
    passed_s: float
    weights: dict[int, np.ndarray]


def matched_work(summary: Summary) -> MatchedWork:
    tallies = summary.counts.limited
    level, kind = tallies["key"] % (MAX_LEVELS + 1), _kinds(tallies)
    tallied_s = tallies["ticks"] * summary.tick_s
    if not (measured_s := tallied_s[level == 0].sum()):
        return MatchedWork(np.zeros(MAX_LEVELS), np.zeros(MAX_LEVELS), 0.0, {})

    # The last level is of the pieces that were timed for none.
    counts, times_s = np.zeros((2, MAX_LEVELS + 1, kind.max() + 1))
    np.add.at(counts, (level, kind), tallies["calls"])
    np.add.at(times_s, (level, kind), tallied_s)
    all_counts = counts.sum(axis=0)
    usual_s = np.where(counts[0], times_s[0] / counts[0].clip(1), times_s.sum(axis=0) / all_counts)
    passed_s = all_counts @ usual_s

    timed = counts[:MAX_LEVELS]
    stood_for = all_counts * (timed > 0) * (timed[0] > 0) * measured_s / passed_s
    stood_for[0] *= measured_s / (stood_for[0] @ usual_s)
    each = stood_for[:, kind] / counts[level, kind]
    weights = np.array([each * (level == np.arange(MAX_LEVELS)[:, None]), each * (level == 0)])
    names = (tallies["site"] << 32 | tallies["key"]).tolist()
    by_tally = dict(zip(names, weights.transpose(2, 0, 1), strict=True))
    time_s, full_s = weights @ tallied_s
    return MatchedWork(time_s, full_s, float(passed_s), by_tally)


def _kinds(tallies: np.ndarray) -> np.ndarray:
    """A number for each tally's calls and length, whatever its level."""
    context, octave = np.divmod(tallies["key"] // (MAX_LEVELS + 1), _OCTAVES)
    places, place = np.unique(tallies["site"] << 32 | context, return_inverse=True)
    ticks = np.zeros((len(places), _OCTAVES))
    np.add.at(ticks, (place, octave), tallies["ticks"])
    return np.unique(place * _OCTAVES + _lengths(ticks)[place, octave], return_inverse=True)[1]


def _lengths(ticks: np.ndarray) -> np.ndarray:
    """A number for each octave of each place, which changes at a wide gap between lengths.

    A loop's rare long step, such as one that rebuilds a list, is thus a kind of its own.
    """
    padded = np.pad(ticks, ((0, 0), (0, _GAP_OCTAVES - 1)))
    inside = sliding_window_view(padded, _GAP_OCTAVES, axis=1).sum(axis=2)
    below = ticks.cumsum(axis=1) - ticks
    above = ticks.sum(axis=1, keepdims=True) - below - inside
    return (inside < _STRAY * np.minimum(below, above)).cumsum(axis=1)
