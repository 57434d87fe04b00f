"""All that one launch leaves. The stored keys and the columns of `runs` are named here alone."""

import math
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from . import environment
from .arm import BASELINE, Arm
from .case import Case, Coupling, Params, Program, Scaling
from .layout import Binding, Layout
from .method import Method
from .pattern import Pattern

if TYPE_CHECKING:
    import numpy as np

Columns = Mapping[str, "np.ndarray"]
# A row of a public table, or an object of the JSON: data on its way in or out.
Row = dict[str, Any]

# A check holds one of these, or what is wrong.
PASSED = "passed"
NOT_CHECKED = "not checked"

# A run is disturbed if a rank was kept off its core for this share of its time, and this long.
_DISTURBED, LEAST_OFF_CORE_S = 0.1, 0.05
DISTURBED_WARNING = (
    "A run was disturbed: other load kept a rank off its core, so its times are too long. "
    "Measure again on idle cores."
)


class Status(StrEnum):
    OK = "ok"
    UNVERIFIED = "unverified"  # nothing shows that its profiler attached, or that it did not
    INVALID = "invalid"
    FAILED = "failed"
    UNAVAILABLE = "unavailable"
    CUT = "cut"  # a signal ended it: it keeps the steps so far, and is never a sample

    @property
    def is_valid(self) -> bool:
        """Whether such a run holds samples."""
        return self in (Status.OK, Status.UNVERIFIED)


class RankRow(NamedTuple):
    """One rank of a run. docs/reference/format.md describes the fields."""

    host: str
    cores: str
    threads: int
    wall_s: float
    startup_s: float
    shutdown_s: float
    memory_bytes: int
    asleep_s: float
    asleep_cpu_s: float


@dataclass(frozen=True)
class Provenance:
    """The facts that let someone repeat a run. An imported one has none."""

    invocation: Sequence[str] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    system: str = ""
    cpu: str = ""
    cpus: int = 0
    caches: Mapping[str, int] = field(default_factory=dict)
    gpus: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    spec: Params = field(default_factory=dict)
    mpi_library: str = ""
    launcher: Sequence[str] = ()
    command: Sequence[str] = ()
    rank_environment: Mapping[str, str] = field(default_factory=dict)
    recorded: Sequence[str] = ()  # the allow-list behind `environment`

    @property
    def _asked(self) -> Params:
        """The study's keys, under those of its first variant, which gives each case's time."""
        first: Params = next(iter(self.spec.get("variant", {}).values()), {})
        return {**self.spec, **first, "env": {**self.spec.get("env", {}), **first.get("env", {})}}

    @property
    def settings(self) -> dict[str, str]:
        """The variables that may change its speed: inherited, or as its study file has them."""
        asked = {name: str(value) for name, value in self._asked["env"].items()}
        return environment.settings(self.environment) | asked

    def unlike_settings(self, other: "Provenance") -> list[tuple[str, str, str]]:
        """(name, its value, the other's) of each variable that is known to differ."""
        pairs = (
            (name, self._setting(name), other._setting(name))
            for name in sorted({*self.settings, *other.settings})
        )
        return [
            (name, own, theirs) for name, own, theirs in pairs if own and theirs and own != theirs
        ]

    def _setting(self, name: str) -> str:
        """Empty if it may have been inherited, and an earlier release did not record it."""
        if name in self.settings:
            return shlex.quote(self.settings[name])
        known = environment.matches(name, self.recorded or environment.FIRST_RECORDED)
        return "unset" if known or not environment.matches(name, environment.RECORDED) else ""

    @property
    def circumstances(self) -> dict[str, str]:
        """What tells two runs apart when their program, parameters and layout do not.

        Nodes of one kind are one machine, whatever their host names.
        """
        gpus = "".join(f", {gpu}" for gpu in dict.fromkeys(self.gpus))
        return {
            "machine": f"{self.cpus} × {self.cpu}{gpus}",
            "mpi": self.mpi_library,
            "command": shlex.join(self._asked.get("command", ())),
            "environment": shlex.join(map("=".join, sorted(self.settings.items()))),
        }

    def stored(self) -> Row:
        return dict(vars(self)) if self.invocation else {}


@dataclass(frozen=True, eq=False)
class Run:
    """In docs/reference/, format.md has the stored fields, and api.md those made on reading."""

    id: str
    study: str
    case: Case
    arm: Arm
    method: Method
    status: Status
    provenance: Provenance = field(default_factory=Provenance)

    # Each of these is stored under its own name.
    block: int = 0
    finished: str = ""
    compared: Sequence[str] = field(default_factory=list)
    why_launches: str = ""
    seed: int = 0
    overhead_budget: float | None = None
    precision: float = 0
    pilot_blocks: int = 0
    block_s: float = 0.0
    mpi_calls: int | None = None
    reason: str = ""
    checks: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = field(default_factory=list)
    results: Mapping[str, float] = field(default_factory=dict)
    choices: Params = field(default_factory=dict)
    output_bytes: int = 0
    variant: str = ""
    decide_by: str = ""
    patterns: Sequence[Pattern] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    answers: Mapping[str, float] = field(default_factory=dict)
    why_not_switched: str = ""
    aided: bool = False
    asides: Sequence[str] = field(default_factory=list)
    fault: str = ""

    # These are made on reading. Times are the slowest rank's.
    path: str = ""
    source: str = ""
    wall_s: float = math.nan
    startup_s: float = math.nan
    shutdown_s: float = math.nan
    memory_bytes: float = math.nan
    asleep_cpu_share: float = math.nan
    hosts: Sequence[str] = field(default_factory=list)
    steps: int = 0
    loops: int = 0
    loop: int = 0  # the one that takes the most time, which all step times are of
    loop_share: float = 1.0  # its share of the time of all the loops
    step_growth: float = 0.0  # what each step adds to the one before, as a share of the mean step
    off_core_share: float = 0.0
    step_s: float = math.nan
    loop_s: float = math.nan
    tables: Sequence[str] = field(default_factory=list)
    log: str = ""

    # Its rows of the tables with these names.
    turns: Columns = field(default_factory=dict)
    kernels: Columns = field(default_factory=dict)
    profile: Columns = field(default_factory=dict)

    @property
    def is_valid(self) -> bool:
        return self.status.is_valid

    @property
    def compares(self) -> bool:
        """Whether its study sets arms against a baseline."""
        return bool(self.compared or self.variant)

    @property
    def is_baseline(self) -> bool:
        return self.arm == BASELINE

    @property
    def is_rival(self) -> bool:
        """Whether it is of a variant after the first, and so never gives its case's time."""
        return bool(self.variant) and not self.is_baseline

    @property
    def mean_step_s(self) -> float:
        """The mean after step 0, which is start-up; the only step, if there is no other."""
        return self.loop_s / (self.steps - 1) if self.steps > 1 else self.step_s

    @property
    def is_disturbed(self) -> bool:
        return self.off_core_share >= _DISTURBED

    @property
    def warnings(self) -> list[str]:
        """What casts doubt on its times. Every figure that is made from them carries these."""
        doubts = [note for note in self.notes if note not in self.asides]
        return [DISTURBED_WARNING, *doubts] if self.is_disturbed else doubts

    @property
    def has_measurements(self) -> bool:
        """True of a valid run; and of a lone run that was cut short or failed a check."""
        return self.is_valid or bool(self.steps or self.kernels or self.profile)

    @property
    def short_name(self) -> str:
        """Its file, from its study's folder on."""
        path = Path(self.path)
        return path.name if self.path == self.source else str(Path(*path.parts[-4:]))

    def identity(self) -> Row:
        """The columns that name its case in a table."""
        case, layout = self.case, self.case.layout
        return {
            "study": self.study,
            "source": self.source,
            "case": case.number,
            "target": case.program.name,
            "params": dict(case.params),
            "ranks": layout.ranks,
            "nodes": layout.nodes,
            "ranks_per_node": layout.ranks_per_node,
            "emulated_nodes": layout.emulated_nodes,
            "threads": layout.threads,
            "binding": str(layout.binding),
            "points": case.points,
        }

    def row(self) -> Row:
        """As `Results.runs` has it."""
        row = self.identity() | {name: getattr(self, name) for name in (*_STORED, *_DERIVED)}
        row |= {
            "run": self.id,
            "options": _options(self.case),
            "profiler": self.arm.name,
            "method": str(self.method),
            "status": str(self.status),
            "provenance": self.provenance.stored(),
            "patterns": [dict(vars(pattern)) for pattern in self.patterns],
        }
        return {name: row[name] for name in _FIRST_COLUMNS} | row

    def stored(self) -> Row:
        """As its file has it."""
        return {name: value for name, value in self.row().items() if name not in _DERIVED}

    @classmethod
    def from_row(cls, row: Row, **tables: Columns) -> "Run":
        """From either form. A key that a later release added is passed over."""
        options = row["options"]
        case = Case(
            row["case"],
            Program(row["target"]),
            row["params"],
            Layout(
                row["ranks"],
                row["ranks_per_node"],
                row["threads"],
                Binding(row["binding"]),
                row["emulated_nodes"],
                seen_nodes=row["nodes"],
            ),
            row["points"],
            series=options.get("series"),
            scaling=Scaling(options.get("scaling", Scaling.STRONG)),
            coupling=Coupling(**options["coupling"]) if "coupling" in options else None,
            env=options.get("env", {}),
        )
        # A table holds None as NaN, which alone differs from itself.
        plain = {n: row[n] for n in (*_STORED, *_DERIVED) if n in row and row[n] == row[n]}
        plain.update(tables, patterns=tuple(Pattern(**one) for one in row.get("patterns", ())))
        made = {name: value for name, value in row["provenance"].items() if name in _PROVENANCE}
        arm, method = Arm.named(row["profiler"]), Method(row["method"])
        status, provenance = Status(row["status"]), Provenance(**made)
        return cls(row["run"], row["study"], case, arm, method, status, provenance, **plain)


def warnings_of(runs: Iterable[Run]) -> list[str]:
    """The warnings of the valid runs, each once."""
    return list(dict.fromkeys(text for run in runs if run.is_valid for text in run.warnings))


def _options(case: Case) -> Row:
    options = {
        "series": case.series,
        "scaling": None if case.scaling == Scaling.STRONG else str(case.scaling),
        "coupling": case.coupling and asdict(case.coupling),
        "env": dict(case.env) or None,
    }
    return {name: value for name, value in options.items() if value is not None}


_FIELDS = [entry.name for entry in fields(Run)]
_STORED = _FIELDS[_FIELDS.index("block") : _FIELDS.index("path")]
_DERIVED = _FIELDS[_FIELDS.index("path") : _FIELDS.index("turns")]
_PROVENANCE = {entry.name for entry in fields(Provenance)}
# An exported table keeps the order of its columns from release to release.
_FIRST_COLUMNS = """
    path source run study case block finished target params points options ranks nodes
    ranks_per_node emulated_nodes threads binding profiler compared method why_launches seed
    overhead_budget precision pilot_blocks block_s mpi_calls status reason checks notes results
    choices output_bytes provenance wall_s startup_s shutdown_s memory_bytes asleep_cpu_share hosts
    steps loops step_s loop_s tables
""".split()  # noqa: SIM905
LAYOUT_COLUMNS = ["ranks", "nodes", "ranks_per_node", "emulated_nodes", "threads", "binding"]
IDENTITY = ["study", "source", "case", "target", "params", *LAYOUT_COLUMNS, "points"]
