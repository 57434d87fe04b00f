"""Read any mix of run files, study folders and tables as cases for the predictive models."""

from collections.abc import Sequence
from pathlib import Path

from ..analysis.observed.case import Counted, Observed, merged
from ..analysis.observed.from_runs import observe
from ..analysis.observed.from_tables import from_rows
from ..core import InputError
from ..store.load import load
from ..store.spreadsheet import files, is_table, read_rows
from ..store.tables.columns import ColumnChoice


def read_cases(paths: Sequence[Path], choice: ColumnChoice) -> tuple[list[Observed], list[str]]:
    """The cases of any mix of run files, study folders and tables; and notes on reading them."""
    tables = [path for path in paths if is_table(path, bool(choice.columns))]
    if choice.columns and not tables:
        raise InputError("--column names the columns of a table, and no PATH is one.")
    cases, notes = read_tables(tables, choice)
    if not (runs := [path for path in paths if path not in tables]):
        return cases, notes
    results = load(*runs)
    skipped = [f"Skipped {file}: {reason}." for file, reason in results.skipped]
    return merged([*observe(results, choice.metric), *cases]), [*skipped, *notes]


def read_tables(paths: Sequence[Path], choice: ColumnChoice) -> tuple[list[Observed], list[str]]:
    """The cases, and notes on how they were read. They are of one program, unless a column says."""
    tables = {file.resolve(): file for path in paths for file in files(path)}.values()
    cases, notes, refusals = [], [], []
    for path in tables:
        try:
            rows, own = read_rows(path, choice)
            cases += from_rows(rows)
            notes += own
        except InputError as error:
            refusals.append(f"{path}: {error}")
            # A folder of ReFrame's holds the logs of many tests, and not all of them have a time.
            if path in {given.resolve() for given in paths} or path in paths:
                raise InputError(refusals[-1]) from None
    if refusals and not cases:
        raise InputError(refusals[0])
    notes += [f"Skipped {refusal}" for refusal in refusals]
    if len({(case.measure, case.counted == Counted.NODES) for case in cases}) > 1:
        raise InputError("the tables do not count or measure the same thing: give them one by one.")
    return merged(cases), list(dict.fromkeys(notes))
