"""Read the lines that the sampler's processes leave."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..interface import NoProfile
from ..symbols import Place

FILES = "samples-*.jsonl"
MAIN_ROOT, OTHERS_ROOT = 0, 1
_LEAST_RISES = 16  # bins in which a count of the main loop's calls rises


class FileUse(NamedTuple):
    """files.c's File. bursts: the four numbers of each Burst that was kept."""

    first: str
    other: str
    calls: int
    ns: int
    read_bytes: int
    written_bytes: int
    bursts: Sequence[int]


@dataclass(frozen=True, eq=False)
class Samples:
    """One process's call tree. A node comes after its parent.

    times: rows of a node, a bin, and the nanoseconds there. calls: MPI calls so far, by bin.
    steady_calls: that count, or one in call_counters.h whose pace is steadier.
    pieces: as `times`, with the tokens' tally for a piece of work in place of a bin.
    gpu_idle: the part of `times` during which the GPU had no work.
    event_samples: those that Linux's event timed. paced_samples: those for which it was refused.
    workers_at_once: the mean number of other threads that shared their computing.
    """

    rank: int
    began_ns: int
    ended_ns: int
    bin_ns: int
    has_source: bool
    event_error: int
    is_signal_taken: bool
    samples: int
    event_samples: int
    paced_samples: int
    workers_at_once: float
    functions: Sequence[Place]
    parents: np.ndarray
    node_functions: np.ndarray
    times: np.ndarray
    pieces: np.ndarray
    gpu_idle: np.ndarray
    calls: np.ndarray
    steady_calls: np.ndarray
    files: Sequence[FileUse]
    objects: Sequence[str]


def processes(output: Path) -> list[Samples]:
    latest = {}
    shared: dict[Place, Place] = {}  # all ranks name the same functions
    for file, line in _lines(output):
        try:
            raw = json.loads(line.decode(errors="surrogateescape"))
            # A process that outlived a signal has a later line too.
            latest[file, raw["pid"], raw["began_ns"]] = _samples(raw, shared)
        except (ValueError, LookupError, TypeError) as error:
            raise NoProfile(f"{file.name} is truncated or is not mpiperf's: {error}") from None
    if not latest:
        raise NoProfile(
            "the sampler needs a C compiler, and a program that is linked dynamically, has no "
            "thread or memory sanitiser, and is not killed"
        )
    return sorted(latest.values(), key=lambda own: (own.rank, own.began_ns))


def as_text(name: str) -> str:
    """A name from the file system, which need not be UTF-8, as text that can be stored."""
    return os.fsencode(name).decode(errors="replace")


def _lines(output: Path) -> Iterator[tuple[Path, bytes]]:
    for file in sorted(output.glob(FILES)):
        with file.open("rb") as stream:
            yield from ((file, line) for line in stream)


def _samples(raw: dict, shared: dict[Place, Place]) -> Samples:
    parents, node_functions = np.array(raw["nodes"], "i4").reshape(-1, 2).T
    places = (Place(*place) for place in raw["functions"])
    counts = np.maximum.accumulate([raw["calls"], *raw.get("counters", [])], axis=1)
    facts = ("began_ns", "ended_ns", "bin_ns", "has_source", "event_error", "is_signal_taken")
    return Samples(
        rank=int(raw["rank"]),
        functions=[shared.setdefault(place, place) for place in places],
        parents=parents,
        node_functions=node_functions,
        times=np.array(raw["times"], "i8").reshape(-1, 3),
        pieces=np.array(raw.get("pieces", []), "i8").reshape(-1, 3),
        gpu_idle=np.array(raw.get("gpu_idle", []), "i8").reshape(-1, 3),
        calls=counts[0].copy(),
        steady_calls=_steadiest(counts).copy(),
        files=[
            FileUse(as_text(first), as_text(other), *rest) for first, other, *rest in raw["files"]
        ],
        objects=raw["objects"],
        workers_at_once=max(1.0, raw["workers_ns"] / max(raw["workers_span_ns"], 1)),
        **{key: raw[key] for key in (*facts, "samples", "event_samples", "paced_samples")},
    )


def _steadiest(counts: np.ndarray) -> np.ndarray:
    """Of the first row, and of the others that last through the main loop, the straightest.

    If steps take longer, every count slows. If only some do, steps make fewer of those calls.
    """
    rises = [np.flatnonzero(np.diff(row, prepend=0)) for row in counts]
    spans = {row: np.ptp(bins) for row, bins in enumerate(rises) if len(bins) >= _LEAST_RISES}
    longest = max((span for row, span in spans.items() if row), default=0)

    def crookedness(row: int) -> float:
        own = counts[row, rises[row]]
        return float(np.std((own - own[0]) / np.ptp(own) - rises[row] / spans[row]))

    lasting = [row for row, span in spans.items() if span >= 0.75 * longest]
    return counts[min(lasting, key=crookedness, default=0)]
