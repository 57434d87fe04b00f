"""Read a table of times, in whichever format it is."""

import io
import json
import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..core import InputError
from .tables import columns, delimited, extrap, hyperfine, reframe
from .tables.columns import ColumnChoice, Line
from .tables.sheet import Sheet

MAX_BYTES = 20_000_000
_SURE_SUFFIXES = (".csv", ".tsv")
_TEXT_SUFFIXES = (".txt", ".dat", ".md", ".tab", ".out", ".log")
_HEAD_BYTES = 16_000
_FORMATS = (extrap.is_text, extrap.is_lines, extrap.is_json, hyperfine.is_json, reframe.recognises)


def is_table(path: Path, named: bool = False) -> bool:
    """A folder is one if it holds ReFrame's perflogs. `named`: the user gave its columns."""
    if path.is_dir():
        return any(_perflogs(path))
    if path.suffix.lower() in _SURE_SUFFIXES or (named and path.suffix != ".h5"):
        return True
    head = _head(path)
    if any(recognises(head) for recognises in _FORMATS) or path.suffix.lower() == ".dat":
        return bool(head)
    with suppress(InputError):
        lines = head.splitlines(keepends=True)
        return path.suffix.lower() in _TEXT_SUFFIXES and delimited.recognises(lines)
    return False


def files(path: Path) -> list[Path]:
    return list(_perflogs(path)) if path.is_dir() else [path]


def _head(path: Path) -> str:
    with suppress(OSError):
        if path.is_file() and path.suffix != ".h5":
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    return ""


def _perflogs(folder: Path) -> Iterator[Path]:
    """ReFrame keeps them by system, partition and test; a study's logs are never searched."""
    for parent, folders, names in os.walk(folder):
        if any(name == "study.json" or name.endswith(".h5") for name in names):
            return
        deeper = len(Path(parent).relative_to(folder).parts) < 4
        folders[:] = sorted(name for name in folders if deeper and name[0] != ".")
        logs = (Path(parent, name) for name in sorted(names) if name.endswith(".log"))
        yield from (log for log in logs if reframe.recognises(_head(log)))


def read_rows(path: Path, choice: ColumnChoice) -> tuple[list[Line], list[str]]:
    """The rows, and notes on how they were read. Messages name a line; the caller adds the file."""
    return columns.lines(_sheet(_text(path), choice), choice)


def _text(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}: split it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError('it is not UTF-8 text: save it as "CSV UTF-8".') from None
    return unicodedata.normalize("NFKC", text)


def _sheet(text: str, choice: ColumnChoice) -> Sheet:
    lines, head = list(io.StringIO(text)), text[:_HEAD_BYTES]
    try:
        if extrap.is_text(head):
            return extrap.read_text(lines)
        if extrap.is_lines(head):
            return extrap.read_lines(lines)
        if extrap.is_json(head):
            return extrap.read_json(json.loads(text))
        if hyperfine.is_json(head):
            return hyperfine.read(json.loads(text))
        if reframe.recognises(head):
            return reframe.read(lines)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"it begins as a file of Extra-P, hyperfine or ReFrame, but is cut short or damaged "
            f"({type(error).__name__}: {error}): write it again."
        ) from None
    return delimited.read(lines, [*choice.columns.values(), *filter(None, [choice.metric])])
