"""Which columns of a sheet are its time, its counts and its parameters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...core import Better, InputError, Metric
from ...system.text import some
from . import headings as words
from . import numbers
from .headings import CORES, COUNTS, KERNELS, NODES, PER_NODE, RANKS, RATE, STATUS, THREADS, TIME
from .jobs import finished_jobs
from .sheet import Sheet

WHOLE = r"((whole|full)[ _]?)?(time[ _]?)?step|whole|full"
_MISSING = ("", "-", "n/a", "na", "nan", "null", "none", "#n/a")
_LISTED = 30
_KNOWN = (*COUNTS, THREADS, "app", "machine", "held_out", "scaling")
_BOTH = "--column ranks=HEADING --column time=HEADING"


@dataclass(frozen=True)
class ColumnChoice:
    """What the user says of a table. columns: a heading, by our name for it.

    metric: the heading of the figure to take in place of the time.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    metric: str = ""


@dataclass(frozen=True)
class Line:
    """`cells` are the other columns, by our name for each; a cell may be a number.

    kernels: "" if the table has no such column.
    """

    line: int
    kernels: str
    time_s: float
    cells: Mapping[str, int | float | str]
    measure: Metric | None = None

    @property
    def is_whole(self) -> bool:
        return not self.kernels or _is_whole(self.kernels)


def _is_whole(kernels: str) -> bool:
    return bool(re.fullmatch(WHOLE, kernels.lower().strip(".:\0")))


def _listing(headings: Sequence[str]) -> str:
    shown = [repr(heading[:60]) for heading in headings if heading]
    return ", ".join(shown[:_LISTED]) + (", ..." if shown[_LISTED:] else "")


def _unclear(sheet: Sheet, problem: str, option: str) -> InputError:
    return InputError(
        f"{problem}. Its headings are {_listing(sheet.headings)}: name the columns to read, as in "
        f"{option}."
    )


def _find(sheet: Sheet, wanted: str) -> int:
    """The column with this heading; failing that, without regard to its case, marks or unit."""
    for form in (str.strip, words.slug, lambda heading: words.split_unit(heading)[0]):
        found = [n for n, heading in enumerate(sheet.headings) if form(heading) == form(wanted)]
        if len(found) == 1:
            return found[0]
    raise _unclear(sheet, f"no one column is headed {wanted!r}", "--column time=HEADING")


def _recognised(sheet: Sheet, metric: str) -> dict[str, int]:
    """Each column that is read, by our name for it, from the headings alone."""
    headings = dict(enumerate(sheet.headings))
    names = {n: words.name(heading) for n, heading in headings.items()}
    time = _time_column(sheet, names, metric)
    names = {
        n: words.slug(headings[n]) if sheet.figures and not name else name
        for n, name in names.items()
        if n != time and name != TIME and headings[n] not in sheet.figures
    }
    names = {n: _in_context(sheet, n, names) for n, name in names.items() if name}
    names |= _job_names(sheet, names)
    for name in filter(None, names.values()):
        if (twice := [headings[n] for n in names if names[n] == name])[1:]:
            raise _unclear(sheet, f"two columns are {name!r}: {_listing(twice)}", _BOTH)
    columns = {name: n for n, name in names.items() if name}
    if KERNELS not in columns and not sheet.figures:
        _refuse_unknown_results(sheet, columns)
    return {TIME: time} | columns


def _time_column(sheet: Sheet, names: Mapping[int, str], metric: str) -> int:
    if metric or sheet.time:
        return _find(sheet, metric or sheet.time)
    if sheet.figures:  # the format says which columns are measured, and a unit which are times
        figures = [n for n in names if sheet.headings[n] in sheet.figures]
        times = [n for n in figures if names[n] == TIME]
        times = times or [n for n in figures if _has_time_unit(sheet.headings[n])]
    else:
        times = [n for n in names if names[n] == TIME]
    if not times:
        raise _unclear(sheet, "no heading names a time", f"{_BOTH}, or rate=HEADING for a speed")
    if times[1:]:
        problem = f"any of {_listing([sheet.headings[n] for n in times])} may be the time"
        raise _unclear(sheet, problem, f"{_BOTH}; or choose one with --metric HEADING")
    return times[0]


def _has_time_unit(heading: str) -> bool:
    return words.split_unit(heading)[1] in [*numbers.UNITS][1:] or heading.endswith(" time")


def _in_context(sheet: Sheet, column: int, names: Mapping[int, str]) -> str:
    """The meaning of a heading that depends on the other columns."""
    name, present = names[column], set(names.values())
    cells = [row[column] for _, row in sheet.rows]
    if name == "name":  # beside a count, names may be of runs or programs
        is_chain = any("+" in cell or _is_whole(cell) for cell in cells)
        return KERNELS if is_chain or not present & {RANKS, NODES, CORES} else name
    if name == CORES and not present & {RANKS, THREADS}:
        return RANKS
    if name == STATUS and len(set(cells)) == 1:
        return ""
    of_kernels = bool(present & {KERNELS, "name"})
    # Without kernels there is no loop that an order or a count of passes could be of.
    is_parameter = name in (CORES, STATUS) or (name in ("position", "passes") and not of_kernels)
    return words.slug(sheet.headings[column]) if is_parameter else name


def _job_names(sheet: Sheet, names: Mapping[int, str]) -> dict[int, str]:
    """A job's name is a parameter if some name, but not the only one, was run on several counts."""
    counts = [n for n, name in names.items() if name in COUNTS]
    for column, heading in enumerate(sheet.headings):
        if words.slug(heading) in ("jobname", "job_name"):
            pairs = {(row[column], *(row[n] for n in counts)) for _, row in sheet.rows}
            if 1 < len({pair[0] for pair in pairs}) < len(pairs):
                return {column: "job_name"}
    return {}


def _refuse_other_unit(sheet: Sheet, heading: str) -> None:
    """A bare heading means seconds, unless something else in the file names another unit."""
    columns = [n for n, one in enumerate(sheet.headings) if words.slug(one) in ("unit", "units")]
    named = [row[n] for n in columns for _, row in sheet.rows]
    named += re.findall(r"(?:\bin |[(\[])(\w+)\b", sheet.remarks)
    for unit in (unit for unit in map(str.lower, named) if numbers.UNITS.get(unit, 1) != 1):
        raise InputError(
            f"{heading!r} has no unit, and the file speaks of {unit}: put the unit in the heading, "
            f"or name the columns with --column, as in --column 'time_{unit}={heading}'."
        )


def _refuse_unknown_results(sheet: Sheet, columns: Mapping[str, int]) -> None:
    """An unknown column is a parameter, unless it differs on every row, as a result would."""
    known = [n for name, n in columns.items() if name in _KNOWN or words.is_size(name)]
    rows = [row for _, row in sheet.rows]
    if not known or len({tuple(row[n] for n in known) for row in rows}) == len(rows):
        return
    for column in (n for n in columns.values() if n not in known):
        if len({row[column] for row in rows}) == len(rows) > 2:
            problem = f"{sheet.headings[column]!r} may be a parameter, or a result of each run"
            raise _unclear(sheet, problem, f"{_BOTH}, and --column NAME=HEADING for a parameter")


def _chosen(sheet: Sheet, choice: ColumnChoice) -> tuple[dict[str, int], str]:
    """Each column that is read, by our name for it; and the time's unit, if the user gave it."""
    if not choice.columns:
        return _recognised(sheet, choice.metric), ""
    columns, unit = {}, ""
    for key, heading in choice.columns.items():
        name = words.name(key) or words.slug(key)
        columns[RANKS if name == CORES else name] = _find(sheet, heading)
        unit = words.split_unit(key)[1] if name == TIME else unit
    if choice.metric:
        columns[TIME] = _find(sheet, choice.metric)
    if (TIME in columns) == (RATE in columns):
        problem = "with --column only the named columns are read, and one must be the time"
        raise _unclear(sheet, problem, "--column time=HEADING, or rate=HEADING for a speed")
    if len(set(columns.values())) < len(columns):
        raise InputError("--column gives one column two meanings: name each once.")
    return columns, unit


def _measure(sheet: Sheet, heading: str, is_rate: bool, choice: ColumnChoice) -> Metric | None:
    """What the figure under `heading` is, if it is no time."""
    is_time = words.name(heading) == TIME or (bool(sheet.figures) and _has_time_unit(heading))
    if is_rate or (choice.metric and words.is_rate(heading)):
        return Metric(heading, unit="", better=Better.HIGHER)
    if not choice.metric or is_time:
        return None
    if not words.is_cost(heading) and not sheet.figures:
        problem = f"nothing says whether more or less of {heading!r} is better"
        raise _unclear(sheet, problem, f"{_BOTH}, or rate=HEADING if more is better")
    return None if words.split_unit(heading)[0].endswith("time") else Metric(heading, unit="")


def _unit(heading: str) -> str:
    if words.is_rate(heading):
        raise InputError(f"{heading!r} looks like a speed: give it as --column 'rate={heading}'.")
    unit = words.split_unit(heading)[1]
    is_per_unknown = "/" in heading and not words.work_unit(heading)
    if unit not in numbers.UNITS or unit == "min" or is_per_unknown:
        raise InputError(  # "min" may be a minimum
            f"the unit of {heading!r} is unclear: head it with s, ms, us, ns, minutes or hours, "
            f"or name the columns with --column, as in --column 'time_minutes={heading}'."
        )
    return unit


def _timed_rows(sheet: Sheet, time: int, kernels: int | None) -> Sheet:
    """Leave out the rows with no time. In a table of kernels, each row must have both."""
    empty = [str(line) for line, row in sheet.rows if row[time].lower() in _MISSING]
    if kernels is None and 0 < len(empty) < len(sheet.rows):
        where = f"lines {some(empty, _LISTED)}" if empty[1:] else f"line {empty[0]}"
        rows = [(line, row) for line, row in sheet.rows if row[time].lower() not in _MISSING]
        notes = sheet.notes if sheet.figures else [*sheet.notes, f"No time on {where}."]
        sheet = replace(sheet, rows=rows, notes=notes)
    if not sheet.rows:
        raise InputError("it has headings and no rows: give a row for each measurement.")
    for line, row in sheet.rows:
        for name, column in ((KERNELS, kernels), (TIME, time)):
            if column is not None and not row[column]:
                raise InputError(
                    f"line {line} ({' '.join(row).strip()[:40]!r}) has nothing under {name}: "
                    "fill it in, delete the row, or begin it with #."
                )
    return sheet


def lines(sheet: Sheet, choice: ColumnChoice) -> tuple[list[Line], list[str]]:
    """The rows, and notes on how they were read."""
    if not sheet.headings:
        raise InputError("it holds no run that succeeded: measure again.")
    sheet = finished_jobs(sheet)
    columns, given_unit = _chosen(sheet, choice)
    is_rate = RATE in columns
    at, kernels = columns.pop(RATE if is_rate else TIME), columns.pop(KERNELS, None)
    heading = sheet.headings[at]
    measure = _measure(sheet, heading, is_rate, choice)
    unit = None if measure else given_unit or _unit(heading)
    sheet = _timed_rows(sheet, at, kernels)
    if unit == "" and any(row[at][-1].isdigit() and ":" not in row[at] for _, row in sheet.rows):
        _refuse_other_unit(sheet, heading)
    rows, notes = sheet.rows, list(sheet.notes)
    mark = sheet.mark or numbers.decimal_mark([row[at] for _, row in rows], sheet.delimiter)
    cells = {
        name: numbers.cells([row[n] for _, row in rows], mark, name in COUNTS)
        for name, n in columns.items()
    }
    if _is_along_nodes(cells):
        notes.append(f"{sheet.headings[columns[RANKS]]!r} never changes, so only the nodes count.")
        del cells[RANKS]
    elif (
        not choice.columns
        and RANKS in cells
        and words.name(sheet.headings[columns[RANKS]]) == CORES
    ):
        notes.append(f"Read {sheet.headings[columns[RANKS]]!r} as the ranks.")
    if work := words.work_unit(heading):
        notes.append(f"Times and costs are for one {'simulated ns' if work == 'ns' else work}.")

    found = []
    for index, (line, row) in enumerate(rows):
        value = numbers.figure(row[at], unit, mark, line)
        cost = 1 / value if measure and measure.better == Better.HIGHER else value
        own = {name: column[index] for name, column in cells.items()}
        found.append(Line(line, "" if kernels is None else row[kernels], cost, own, measure))
    return found, notes


def _is_along_nodes(cells: Mapping[str, Sequence[object]]) -> bool:
    """Whether only the nodes vary. The tasks may then be a node's or the job's."""
    varies = {name: len(set(column)) > 1 for name, column in cells.items()}
    return varies.get(NODES, False) and not varies.get(RANKS, True) and PER_NODE not in cells
