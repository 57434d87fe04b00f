"""Show a program's large-count (`_c`) calls to a tool that wraps only the plain ones.

On MPICH 4 and later, mpi4py makes no others. A back end calls `check` from its own `check`, and
`wrap` from its own `wrap`. Both do nothing on an MPI without such calls.
"""

from dataclasses import replace

from ...core import Mpi, Unavailable
from ...system.libraries import mentions
from ..interface import Command
from .libraries import FORWARDER

NOTE = (
    "Large-count calls (MPI_*_c) were forwarded to the plain ones, which alone the tool sees. "
    "The forwarding is part of its cost."
)


def is_needed(mpi: Mpi) -> bool:
    """Whether the library has `_c` calls. Runs nothing."""
    return mpi.family == "mpich" and mentions(mpi.library, "MPI_Allreduce_c")


def check(mpi: Mpi) -> None:
    try:
        if is_needed(mpi):
            FORWARDER.build(mpi)
    except Unavailable as reason:
        raise Unavailable(f"it needs a library that forwards MPI_*_c calls: {reason}") from None


def wrap(command: Command, mpi: Mpi) -> Command:
    if not is_needed(mpi) or NOTE in command.notes:
        return command
    return replace(command.with_preload(FORWARDER.path(mpi)), notes=(*command.notes, NOTE))
