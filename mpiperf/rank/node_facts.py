"""`python -m mpiperf.rank.node_facts QUESTIONS`: what each rank finds on its node, for `doctor`.

It answers on standard output, so that it needs no shared folder. It then stays resident until a
line arrives on its standard input, so that further launches can be tried beside it.
"""

import ctypes
import json
import os
import select
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from ..core import Placement
from ..system.cores import settle

ANSWER = "mpiperf-node "
_RESIDENT_S = 300


@dataclass(frozen=True)
class Questions:
    """pins: see `Layout`. folders: to be written in. variables: to be read."""

    pins: Sequence[Sequence[int]]
    folders: Sequence[str]
    variables: Sequence[str]


@dataclass(frozen=True)
class Sighting:
    """refusals: why each folder cannot be written in, or "". gpus: the visible ones' bus ids."""

    placement: Placement
    mpi: str
    refusals: Mapping[str, str]
    variables: Mapping[str, str | None]
    gpus: Sequence[str]


def read_answer(output: str) -> list[Sighting]:
    """Each rank's, from all that a launch has printed so far; none until it is whole."""
    line, whole, _ = output.partition(ANSWER)[2].partition("\n")
    ranks = json.loads(line) if whole else []
    return [Sighting(**rank | {"placement": Placement(**rank["placement"])}) for rank in ranks]


def _refusal(folder: str) -> str:
    try:
        with tempfile.TemporaryFile(dir=folder):
            return ""
    except OSError as error:
        return error.strerror or str(error)


def _gpus() -> list[str]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, bus = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(32)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for number in range(count.value):
        cuda.cuDeviceGet(ctypes.byref(device), number)
        cuda.cuDeviceGetPCIBusId(bus, len(bus), device)
        found.append(bus.value.decode())
    return found


def main() -> None:
    asked = Questions(**json.loads(sys.argv[1]))
    variables = {name: os.environ.get(name) for name in asked.variables}  # MPI_Init sets some
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    mpi = " ".join(MPI.Get_library_version().strip("\0").splitlines()[0].split(",")[0].split())
    refusals = {folder: _refusal(folder) for folder in asked.folders}
    seen = Sighting(settle(asked.pins, world.rank), mpi, refusals, variables, _gpus())
    if everyone := world.gather(asdict(seen)):
        # One write, since a foreign launcher starts many copies of rank 0.
        sys.stdout.write(f"{ANSWER}{json.dumps(everyone)}\n")
        sys.stdout.flush()
        if select.select([sys.stdin], [], [], _RESIDENT_S)[0] and not sys.stdin.readline():
            time.sleep(_RESIDENT_S)  # the launcher passes on no input, and will be ended instead
    released = world.Ibarrier()
    while not released.Test():
        time.sleep(0.05)  # a blocking call would spin on the cores of the next launch


if __name__ == "__main__":
    main()
