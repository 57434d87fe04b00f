"""A table as people save and type one: CSV with any separator, aligned columns, or JUBE's."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from ...core import InputError
from . import headings as words
from .sheet import Sheet

HEADER_WITHIN = 30  # lines
_DELIMITERS = ",;\t| "
_RULE = "-=:+|` "
_COMMENT = r"#(?!N/A|[A-Z/0]+[!?])"  # and not a spreadsheet's #DIV/0!
_SURE = 4


def _split(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    if delimiter == " ":
        # As in gnuplot's files, a comment may follow the numbers.
        lines = [
            re.sub(rf"\s{_COMMENT}.*", "", line).replace("\t", " ").strip() + "\n" for line in lines
        ]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"it is not CSV ({error}): look for a quote that is not closed.") from None


def _headings(line: str, delimiter: str) -> list[str]:
    line = line[:10_000].lstrip("# " if line[:1] == "#" else "")
    if delimiter == " " and '"' not in line:  # a unit belongs to the word before it
        return re.findall(r"[^\s#]\S*(?:\s+[(\[]\S*[)\]])?", line)
    return next((cells for _, cells in _split([line], delimiter)), [])


def _is_filler(cells: Sequence[str]) -> bool:
    text = "".join(cells)
    return not text.strip(_RULE) or bool(re.match(_COMMENT, text))


def _merit(headings: Sequence[str], below: Sequence[str], named: Collection[str]) -> float:
    """How like a table's headings these are, given the row below them."""
    names = set(map(words.name, headings))
    if named and {words.slug(one) for one in named} <= set(map(words.slug, headings)):
        return _SURE + 1
    if {words.KERNELS, words.TIME} <= names:
        return _SURE
    worded = sum(bool(words.slug(one)) for one in headings)
    if worded < 2 or all(re.fullmatch(r"[\d.,eE+-]*", one) for one in headings):
        return 0
    counted = bool(names & {words.RANKS, words.NODES, words.CORES})
    timed = words.TIME in names
    numbers = sum(bool(re.match(r"[-+]?[.,]?\d", cell)) for cell in below)
    # A title may hold the same words, but then the true headings have the numbers under them.
    if numbers < 2:
        return 1.25 if counted and timed else 0
    return 0.5 + counted + timed + (sum(map(bool, below)) == sum(map(bool, headings))) / 2


def _header(lines: Sequence[str], named: Collection[str]) -> tuple[float, int, str, list[str]]:
    best: tuple[float, int, str, list[str]] = (0, 0, "", [])
    for delimiter in _DELIMITERS:
        for number, line in enumerate(lines[:HEADER_WITHIN]):
            headings = _headings(line, delimiter)
            later = (row for row in lines[number + 1 :] if row[0] != "#")
            rows = (_headings(row.partition(" #")[0], delimiter) for row in later)
            below = next((row for row in islice(rows, HEADER_WITHIN) if not _is_filler(row)), [])
            if (merit := _merit(headings, below, named)) > best[0]:
                best = (merit, number, delimiter, headings)
    return best


def recognises(lines: Sequence[str]) -> bool:
    """Whether headings name both a count and a time, as other text does not by chance."""
    return _header(lines, ())[0] >= 3


def read(lines: Sequence[str], named: Collection[str]) -> Sheet:
    """`named` are headings that the user says it has."""
    merit, start, delimiter, headings = _header(lines, named)
    if not merit:
        raise InputError(
            f"none of its first {HEADER_WITHIN} lines has the headings of a table: put a line "
            "such as ranks,time_s above the rows, or name its columns with --column."
        )
    rows = []
    for number, cells in _split(lines[start + 1 :], delimiter):
        # The headings come again where a second file was appended.
        if _is_filler(cells) or cells == headings:
            continue
        if any(cells[len(headings) :]):
            raise InputError(
                f"line {start + 1 + number} has {len(cells)} cells, and there are {len(headings)} "
                "headings: quote a number that has a comma in it; join a chain's kernels with +."
            )
        rows.append((start + 1 + number, [*cells, *[""] * len(headings)][: len(headings)]))
    if delimiter == " ":
        _refuse_data_sets(lines, rows)
    comments = (line for line in lines[start + 1 :][:HEADER_WITHIN] if re.match(_COMMENT, line))
    return Sheet(headings, rows, delimiter, remarks="".join([*lines[:start], *comments]))


def _refuse_data_sets(lines: Sequence[str], rows: Sequence[tuple[int, Sequence[str]]]) -> None:
    """For gnuplot, two empty lines begin another curve. Its rows are no repeats of the first's."""
    for place, (line, row) in enumerate(rows[1:], 1):
        is_apart = not "".join(lines[line - 3 : line - 1]).strip()
        if is_apart and place > 1 and row[:-1] == rows[0][1][:-1] != rows[place - 1][1][:-1]:
            raise InputError(
                f"line {line} begins a second data set, after two empty lines: give each set a "
                "file of its own, or a column that tells them apart; or, if its rows are repeats, "
                "delete the empty lines."
            )
