"""What a profiler back end implements."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from ..launch.library import Mpi
from ..rank.job import RANK


class Unavailable(Exception):
    """The tool cannot run here. The message says why, and what would make it run."""


class NoProfile(Exception):
    """The tool's output is missing, truncated or not its own. The message says which."""


@dataclass(frozen=True)
class Command:
    """How one rank is started: `env`, then `prefix`, `python` and `program`.

    python: the interpreter and its options; empty when the program is not Python.
    hooks: "module:function" names. Inside a Python rank, `function(output, rank)` is entered as a
        context manager before the program and left after it. It may yield a pair of functions,
        which are called with a region's name as it is entered and left.
    regions: whether an app's kernels are marked as regions. The baseline's are not.
    launcher_prefix: words that go before the launcher itself.
    notes: what the reader of the result should know about how the tool was run.

    `Command.RANK` in any word or value becomes the rank's number.
    """

    RANK: ClassVar[str] = RANK

    program: tuple[str, ...]
    python: tuple[str, ...] = ()
    prefix: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    hooks: tuple[str, ...] = ()
    regions: bool = False
    launcher_prefix: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def argv(self) -> tuple[str, ...]:
        return (*self.prefix, *self.python, *self.program)

    def with_env(self, **values: str) -> "Command":
        return replace(self, env={**self.env, **values})

    def with_preload(self, *libraries: str | Path) -> "Command":
        """Preload libraries, after any that are preloaded already."""
        listed = [self.env.get("LD_PRELOAD", ""), *map(str, libraries)]
        return self.with_env(LD_PRELOAD=":".join(filter(None, listed)))


@dataclass(frozen=True)
class Entry:
    """One row of the common table.

    kind: "mpi", "region" or "function".
    rank: -1 for a sum over all ranks.
    time_s: all the time inside an MPI call or a region; of a function, without its callees.
    region: the enclosing region, where the tool knows it.
    calls, bytes: -1 where the tool does not say.
    lower_bound: the tool stopped counting, or rounded down.
    """

    kind: str
    name: str
    rank: int
    calls: int
    time_s: float
    bytes: int = -1
    region: str = ""
    lower_bound: bool = False


@dataclass(frozen=True)
class Profile:
    """A tool's output. `ranks` is how many ranks it covers, or None if that cannot be told.

    tables: anything further, as {table: {column: values}}; it is stored with the run.
    rounding: if lower bounds come of rounding alone, the most calls by which one can fall short.
    """

    ranks: int | None
    entries: Sequence[Entry] = ()
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    rounding: int | None = None


class Profiler:
    """A back end. Subclasses register under the `mpiperf.profilers` entry point.

    defaults: the options that a `[profiler.NAME]` table may set, with their default values.
    background: the tool works while its program sleeps, so it cannot take turns.
    counts_mpi: its MPI call counts are compared with ours, as proof that it attached.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    background: bool = False
    counts_mpi: bool = False

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self.options = {**self.defaults, **(options or {})}

    def check(self, mpi: Mpi, python: bool) -> None:
        """Raise Unavailable if the tool cannot profile a program, Python or not, on this MPI."""

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        """The command under the tool, writing into the folder `output`. Runs nothing."""
        raise NotImplementedError

    def read(self, output: Path) -> Profile:
        """Read what the tool left, or raise NoProfile."""
        raise NotImplementedError

    def find(self, path: Path) -> Iterable[Path]:
        """For `mpiperf show`: the tool's outputs that `path` is, or holds at its top level.

        Each is passed to `read`, which must then take such a file or folder too.
        """
        return ()
