"""What a report holds, apart from how it is shown."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = object  # matplotlib is slow to load, and only a page needs it

_NUMBER = re.compile(r"$|([-+−±<≥[] ?)?-?\d(?![\d,]* (rank|node|thread))")


@dataclass(frozen=True)
class Table:
    """Cells are plain text. Each row maps a column's heading to its cell.

    ranges: what the ranges in its cells are, for a paper's caption.
    """

    title: str
    rows: Sequence[Mapping[str, str]]
    ranges: str = "95% intervals"

    @property
    def columns(self) -> list[str]:
        """The headings, without those of empty columns."""
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in headings if any(row.get(heading) for row in self.rows)]

    @property
    def numeric_columns(self) -> set[str]:
        """Those that are aligned to the right."""
        return {h for h in self.columns if all(_NUMBER.match(r.get(h, "")) for r in self.rows)}


@dataclass(frozen=True)
class Figure:
    """`name` is its file name when saved. `draw` is called only for a report with figures."""

    name: str
    caption: str
    draw: Callable[[Axes], None]
    height_in: float = 3.2
    width_in: float = 7.0  # long labels add to it, and a paper's column replaces it


@dataclass(frozen=True)
class Section:
    """findings: its answer, as sentences, the first of which can stand alone.

    data: the keys that it adds to the JSON.
    appendix: the terminal leaves it out. A page puts it last, and its findings under the title.
    warnings: what a reader must know before trusting any figure of the report.
    terms: the meaning of each word or heading that is its own.
    general: it describes any run, so the summary of a comparison leaves it out.
    lines: to be pasted into a shell, and so never wrapped. They follow its first finding.
    compact: its table for a paper, with a title that can be its caption; if not, its first table.
    context: its findings only say what was run, so a page puts them under the title.
    """

    title: str
    findings: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    notes: Sequence[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    appendix: bool = False
    warnings: Sequence[str] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    general: bool = False
    lines: Sequence[str] = ()
    compact: Table | None = None
    context: bool = False

    @property
    def has_body(self) -> bool:
        return bool(self.figures or self.notes or any(table.rows for table in self.tables))


def as_json(document: Sequence[Section]) -> Row:
    return {key: plain(value) for section in document for key, value in section.data.items()}


def plain(value: Any) -> Any:
    """The value in JSON's own types; a number that is not finite becomes None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if value is pd.NA:
        return None
    return None if isinstance(value, float) and not math.isfinite(value) else value


def answer_first(document: Sequence[Section]) -> list[Section]:
    """The sections that bear on the answer, which is in the first one that has findings.

    Those that describe any run do not bear on a comparison's.
    """
    sections = [section for section in document if not section.appendix]
    answer = next((section for section in sections if section.findings), None)
    if answer is None:
        return sections
    others = (s for s in sections if s is not answer and (answer.general or not s.general))
    return [answer, *others]
