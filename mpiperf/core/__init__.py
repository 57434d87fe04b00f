"""The nouns. Nothing here imports the rest of mpiperf, nor a library that is slow to load.

They load on first use: a supervisor and a rank need few of them, and every launch starts both.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# A name is looked for in this order, which begins with what a rank needs.
_HOMES = (
    *("errors", "fault", "layout", "mpi", "case", "profile", "arm", "method", "environment"),
    *("pattern", "provenance", "run", "blocks", "metric"),
)

if TYPE_CHECKING:
    from .arm import BASELINE, CONFIRM, CONTROL, FIRST_LAUNCH, SEARCH, TOKENS, Arm, Role
    from .blocks import (
        DEFAULT_BLOCKS,
        CaseRuns,
        Pair,
        by_case,
        is_busy_asleep,
        paired,
        timing_runs,
        widest,
    )
    from .case import (
        Case,
        Coupling,
        Kind,
        Lookup,
        Params,
        Program,
        Scaling,
        apart,
        describe_setting,
        placeholder_values,
    )
    from .environment import JOB_VARIABLES
    from .errors import InputError, RunError, Unavailable, Unreadable, unknown
    from .fault import Cause, Fault, mismatch
    from .layout import LAYOUT_COLUMNS, Binding, Layout, Placement
    from .method import Method, MethodChoice, Objection, Reason
    from .metric import (
        CLOCKED,
        MEAN_STEP,
        MEDIAN_STEP,
        PROGRESS,
        STEP,
        WALL,
        Metric,
        Source,
        find_metric,
        known_metrics,
        printed_metrics,
    )
    from .mpi import COLON, RANK, Mpi
    from .pattern import Better, Pattern, Purpose, Take
    from .profile import Entry, Profile, Tables
    from .provenance import Provenance
    from .run import (
        IDENTITY,
        NOT_CHECKED,
        PASSED,
        CallOrder,
        Columns,
        Goal,
        RankRow,
        Row,
        Run,
        RunTimes,
        Status,
        StudySettings,
        warnings_of,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES and not name.startswith("_"):
            for home in _HOMES:
                if name in (found := vars(import_module(f".{home}", __name__))):
                    globals()[name] = found[name]
                    return found[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
