"""One of a report's tables in LaTeX or Markdown, or one of its figures, for a paper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..core import InputError, unknown
from ..system.text import printable
from .document import Figure, Section, Table, answer_first

SIGNATURE = "Made by mpiperf"
_COLUMN_LETTERS = 58  # that fit across one column of a two-column page, in small type
_INTERVAL = re.compile(r"\(.* to .*\)|±")
_PERCENTS = re.compile(r"(\S+)% \((\S+)% to (\S+)%\)")
_MINUS = re.compile(r"(?<![\w.)-])-(?=\d)")


def choose_table(document: Sequence[Section], name: str) -> Table:
    """The answer's table, or that of the section whose title has `name` in it."""
    tabled = [s for s in (*answer_first(document), *document) if any(t.rows for t in s.tables)]
    if not tabled:
        raise InputError("these results have no table: see mpiperf show.")
    wanted = re.sub("[-_]", " ", name).lower()
    matching = (s for s in tabled if name in s.data or wanted in s.title.lower())
    if not (section := next(matching, None)):
        titles = "; ".join(dict.fromkeys(section.title for section in tabled))
        raise InputError(
            f"no table's title has {name!r} in it. Give a word of one of these: {titles}."
        )
    table = section.compact or next(table for table in section.tables if table.rows)
    title = (
        table.title if section.compact else ": ".join(filter(None, (section.title, table.title)))
    )
    if any(_INTERVAL.search(cell) for row in table.rows for cell in row.values()):
        title += f", with {table.ranges}"
    rows = [
        {key: _PERCENTS.sub(r"\1% (\2 to \3)", cell) for key, cell in row.items()}
        for row in table.rows
    ]
    return replace(table, title=f"{title}.", rows=rows)


def choose_figure(document: Sequence[Section], name: str) -> Figure:
    figures = [
        figure for section in (*answer_first(document), *document) for figure in section.figures
    ]
    if not figures:
        raise InputError("these results have no figure: see mpiperf show.")
    if not (found := [figure for figure in figures if name.lower() in ("", figure.name)]):
        raise unknown("figure", name, {figure.name for figure in figures})
    return found[0]


def latex(table: Table, remarks: Sequence[str]) -> str:
    """It needs no package. remarks: what must be known to trust it, which goes under it."""
    lines = _cells(table, _latex_text)
    letters = sum(2 + max(len(row.get(name, "")) for row in table.rows) for name in table.columns)
    environment = "table" if letters <= _COLUMN_LETTERS else "table*"
    alignment = "".join("r" if name in table.numeric_columns else "l" for name in table.columns)
    # The braces keep a bracket or a star that begins a row from being read as part of the \\.
    heading, *rows = (f"{{}}{' & '.join(cells)} \\\\" for cells in lines)
    notes = [rf"\par\smallskip {{\footnotesize {_latex_text(remark)}}}" for remark in remarks]
    return "\n".join(
        [
            f"% {SIGNATURE}",
            *(rf"\begin{{{environment}}}", r"\centering\small"),
            rf"\caption{{{_latex_text(table.title)}}}",
            *(rf"\begin{{tabular}}{{{alignment}}}", r"\hline", heading, r"\hline"),
            *(*rows, r"\hline", r"\end{tabular}"),
            *(*notes, rf"\end{{{environment}}}", ""),
        ]
    )


def markdown(table: Table, remarks: Sequence[str]) -> str:
    heading, *rows = _cells(table, _markdown_text)
    rule = ["---:" if name in table.numeric_columns else "---" for name in table.columns]
    body = "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, rule, *rows))
    texts = [_markdown_text(table.title), body, *map(_markdown_text, remarks)]
    return "\n\n".join([*texts, f"<!-- {SIGNATURE} -->\n"])


def _cells(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [table.columns, *([row.get(name, "") for name in table.columns] for row in table.rows)]
    return [list(map(escape, row)) for row in rows]


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _latex_text(text: str) -> str:
    from pylatexenc.latexencode import RULE_DICT, UnicodeToLatexEncoder
    from pylatexenc.latexencode import UnicodeToLatexConversionRule as Rule

    # LaTeX's default font lacks the first two, and would join two hyphens into a dash.
    own = {"|": r"\textbar", '"': r'\texttt{"}', "-": "-{}", "−": "$-$"}
    rule = Rule(RULE_DICT, {ord(letter): macro for letter, macro in own.items()})
    encoder = UnicodeToLatexEncoder(
        conversion_rules=[rule, "defaults"],
        unknown_char_policy="unihex",
        unknown_char_warning=False,
    )
    return encoder.unicode_to_latex(_MINUS.sub("−", _one_line(text)))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", _one_line(text))
