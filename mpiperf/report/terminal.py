"""A document in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from .document import Section, Table

_MAX_ROWS = 40


def show(document: Sequence[Section]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a log keeps each row on one line
    for section in document:
        if section.appendix or not (section.tables or section.findings or section.notes):
            continue
        console.print(f"\n{section.title}", style="bold")
        for table in section.tables:
            if table.rows:
                console.print(_table(table))
        for finding in section.findings:
            console.print(finding)
        for note in section.notes:
            console.print(note, style="dim")


def _table(table: Table) -> RichTable:
    hidden = len(table.rows) - _MAX_ROWS
    shown = RichTable(
        title=Text(table.title) if table.title else None,
        caption=f"and {hidden} more rows: see --json" if hidden > 0 else None,
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
    )
    columns, numeric = table.columns, table.numeric_columns
    for name in columns:
        shown.add_column(
            Text(name), justify="right" if name in numeric else "left", overflow="fold"
        )
    for row in table.rows[:_MAX_ROWS]:
        shown.add_row(*(Text(row.get(heading, "")) for heading in columns))
    return shown
