"""What timing decided, kept in a folder that many launches share.

Rank 0 alone reads and writes, and a file appears whole or not at all. One that is damaged counts
as absent.
"""

import json
import math
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from ..decomposition import in_turn
from .transform import Kernel

_RACE_S = 0.1
_RACE_STEPS = 4
_TIE = 0.1  # a short race cannot part steps that are closer than this


def best_step_s(comm: MPI.Intracomm, kernels: Sequence[Kernel]) -> float:
    """The least of a few steps, each as its slowest rank took it."""
    step = in_turn([kernel for _, kernel in kernels])
    times: list[float] = []
    while len(times) < _RACE_STEPS or sum(times) < _RACE_S:
        start = time.perf_counter()
        step()
        slowest = np.array(time.perf_counter() - start)
        comm.Allreduce(MPI.IN_PLACE, slowest, MPI.MAX)
        times.append(float(slowest))
    return min(times)


def fastest(seconds: Mapping[str, float], names: Sequence[str]) -> str:
    """A tie goes to the earliest, so that noise does not change the choice from study to study."""
    times = [seconds.get(name, math.inf) for name in names]
    return next(n for n, t in zip(names, times, strict=True) if t <= (1 + _TIE) * min(times))


def settled(
    comm: MPI.Intracomm, file: Path, names: Sequence[str], race: Callable[[], dict[str, float]]
) -> tuple[str, dict[str, float]]:
    """Choose among `names` once for a whole study, so that a sweep does not also sweep the choice.

    Returns the choice, and the step times of the race that made it. The first case to ask races;
    a later one takes the best of those that it can run. `race` may time nothing, for a small case.
    """
    seconds = recall(comm, file)
    if not seconds or not all(type(time) is float and time >= 0 for time in seconds.values()):
        seconds = race() or {names[0]: 0.0}
        remember(comm, file, seconds)
    return fastest(seconds, names), seconds if len(seconds) > 1 else {}


def recall(comm: MPI.Intracomm, file: Path) -> dict[str, Any]:
    """The same answer on every rank; empty if nothing is stored."""
    return comm.bcast(_read(file) if comm.rank == 0 else None)


def remember(comm: MPI.Intracomm, file: Path, facts: dict[str, Any]) -> None:
    if comm.rank == 0:
        draft = file.with_name(f".{file.name}.{uuid.uuid4().hex}")
        draft.write_text(json.dumps(facts))
        draft.replace(file)


def _read(file: Path) -> dict[str, Any]:
    try:
        facts = json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return facts if isinstance(facts, dict) else {}


@contextmanager
def shared_wisdom(comm: MPI.Intracomm, folder: Path) -> Iterator[None]:
    """Plan with the folder's FFTW wisdom, and add to it what any rank had to measure."""
    import pyfftw

    file = folder / "fftw-wisdom.json"
    stored = recall(comm, file)
    # FFTW itself rejects wisdom that is garbled, or from another build.
    pyfftw.import_wisdom([str(stored.get(name, "")).encode() for name in _PRECISIONS])
    known = _lines(pyfftw.export_wisdom())
    yield

    mine = pyfftw.export_wisdom()
    # Not `gather`: EZTrace 2.0 crashes in MPI_Gatherv.
    learnt = list(filter(None, comm.allgather(mine if _lines(mine) != known else None)))
    if learnt and comm.rank == 0:
        for wisdom in learnt:
            pyfftw.import_wisdom(wisdom)
        merged = (text.decode() for text in pyfftw.export_wisdom())
        remember(comm, file, dict(zip(_PRECISIONS, merged, strict=True)))


_PRECISIONS = ("double", "single", "long double")


def _lines(wisdom: tuple[bytes, ...]) -> set[bytes]:
    return {line for text in wisdom for line in text.splitlines()}
