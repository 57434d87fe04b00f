"""What every format is read into: headings, and rows of text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sheet:
    """rows: each with its line. mark: the decimal mark, if the format fixes it.

    figures: the headings that the format says are measured, and so are no parameters.
    time: the one of them that the format says is the time.
    remarks: its title and comments.
    """

    headings: Sequence[str]
    rows: Sequence[tuple[int, Sequence[str]]]
    delimiter: str = ""
    mark: str = ""
    figures: frozenset[str] = frozenset()
    time: str = ""
    notes: Sequence[str] = ()
    remarks: str = ""


def of_records(
    records: Sequence[tuple[int, Mapping[str, object]]],
    figures: Iterable[str],
    time: str = "",
    notes: Sequence[str] = (),
) -> Sheet:
    headings = list(dict.fromkeys(key for _, record in records for key in record))
    rows = [
        (line, ["" if record.get(key) is None else str(record[key]) for key in headings])
        for line, record in records
    ]
    return Sheet(headings, rows, "", ".", frozenset(figures), time, notes)
