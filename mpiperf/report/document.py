"""What a report holds, apart from how it is shown."""

import math
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..store import imported
from ..store.results import Results
from . import sections, words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NUMBER = re.compile(r"$|(below |[-+−±<≥[] ?)?-?\d")


@dataclass(frozen=True)
class Table:
    """Cells are plain text. Each row maps a column's heading to its cell."""

    title: str
    rows: Sequence[Mapping[str, str]]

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
    draw: Callable[["Axes"], None]
    height_in: float = 3.2


@dataclass(frozen=True)
class Section:
    """findings: sentences for the top of a report. data: the keys that it adds to the JSON.

    An `appendix` is left out of the terminal, and follows the method in a page.
    """

    title: str
    findings: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    notes: Sequence[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    appendix: bool = False

    @property
    def has_body(self) -> bool:
        return bool(self.figures or self.notes or any(table.rows for table in self.tables))


def build(results: Results) -> list[Section]:
    """Each module of `sections` has an `ORDER`, and a `build` that gives Section(s) or None.

    A profiler's own output holds no times, so only a module that sets `SHOWS_IMPORTED` sees it.
    """
    files = (module.name for module in pkgutil.iter_modules(sections.__path__))
    modules = [import_module(f"{sections.__name__}.{name}") for name in files]
    launched = replace(results, runs=results.runs[results.runs["method"] != imported.METHOD])
    built: list[Section | None] = []
    for module in sorted(modules, key=lambda module: module.ORDER):
        seen = results if getattr(module, "SHOWS_IMPORTED", False) else launched
        found = module.build(seen) if len(seen.runs) else None
        built += found if isinstance(found, list) else [found]
    names = words.study_names(results.runs[["study", "source"]].to_dict("records"))
    document = [_attributed(section, names) for section in built if section]
    appendices = [section for section in document if section.appendix]
    return [section for section in document if not section.appendix] + appendices[::-1]


def _attributed(section: Section, names: Mapping[str, str]) -> Section:
    """Name the study that a section is of, if it is of one among several."""
    own = set(_studies(section.data)) & names.keys() if len(names) > 1 else set()
    return (
        replace(section, title=f"{section.title}: {names[own.pop()]}") if len(own) == 1 else section
    )


def _studies(data: Any) -> Iterator[str]:
    if isinstance(data, Mapping) and isinstance(data.get("study"), str):
        yield data["study"]
    elif isinstance(data, Mapping | list):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from _studies(item)


def as_json(document: Sequence[Section]) -> dict[str, Any]:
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
