"""Which of our libraries a launch has round its tools, and where they go in a rank's command."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from ...core import Mpi, Unavailable
from ...native.build import Library
from ..interface import Command
from .libraries import BEHIND, FRONT, SYNC_POINTS
from .loop import Loop

SYNC_POINTS_FILE, SWITCH_FILE = ".sync-points", ".switch.json"
# A prefix such as tau_exec puts its own libraries first, so ours are added after it has run.
# TAU clears the variable as it loads, and then only the kernel remembers it.
_SURROUND = (
    r"""tools=${LD_PRELOAD:-$(tr '\0' '\n' </proc/$$/environ | sed -n 's/^LD_PRELOAD=//p')}; """
    'export LD_PRELOAD="$0:$tools:$1"; shift; exec "$@"'
)


@dataclass(frozen=True)
class Switch:
    """With no steps in a slot, the tool stays on, and only the time inside it is taken."""

    seed: int
    slot_steps: int


@dataclass(frozen=True)
class Preloads:
    """records: the sync points are written down. loop: steps are marked at these sync points."""

    records: bool = False
    loop: Loop | None = None
    switch: Switch | None = None

    @property
    def libraries(self) -> list[Library]:
        sync_points = [SYNC_POINTS] if self.records or self.loop else []
        return [*sync_points, FRONT, BEHIND] if self.switch else sync_points

    def build(self, mpi: Mpi) -> None:
        """Raises Unavailable."""
        if self.switch and mpi.ilp64:
            raise Unavailable("it reads Fortran's integers as 32 bits, and this program's have 64")
        with ThreadPoolExecutor() as compilers:
            list(compilers.map(lambda library: library.build(mpi), self.libraries))

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        if self.records:
            command = command.with_env(MPIPERF_SYNC_POINTS_TO=str(output / SYNC_POINTS_FILE))
        if loop := self.loop:
            site = -1 if loop.site is None else loop.site
            steps = f"{loop.first} {loop.period} {loop.steps} {site}"
            command = command.with_env(MPIPERF_SYNC_POINTS=steps)
            command = replace(command, notes=(*command.notes, _what_a_step_is(loop)))
        if switch := self.switch:
            may_wait = not loop or loop.site is None
            command = command.with_env(
                MPIPERF_SWITCH=f"{switch.seed} {switch.slot_steps} {may_wait:d}",
                MPIPERF_SWITCH_TO=str(output / SWITCH_FILE),
            )
        first = [library.path(mpi) for library in self.libraries if library is not BEHIND]
        last = [BEHIND.path(mpi)] if self.switch else []
        return _surrounded(command, first, last) if first else command


def _what_a_step_is(loop: Loop) -> str:
    if loop.site is not None:
        return "The tool is switched at a place where all ranks send or receive equally often."
    if not loop.calls:
        return (
            "The program has no marks, and its collective calls do not repeat: its steps are the "
            "stretches between two of them."
        )
    calls = "one collective call" if loop.period == 1 else f"{loop.period} collective calls"
    return f"The program has no marks: a step is one round of its main loop, with {calls}."


def _surrounded(command: Command, first: Sequence[Path], last: Sequence[Path]) -> Command:
    before, after = (":".join(map(str, side)) for side in (first, last))
    if command.prefix:
        return replace(command, prefix=(*command.prefix, "/bin/sh", "-c", _SURROUND, before, after))
    listed = filter(None, (before, command.env.get("LD_PRELOAD"), after))
    return command.with_env(LD_PRELOAD=":".join(listed))
