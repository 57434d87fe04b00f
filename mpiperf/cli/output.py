"""What a command prints: a sentence; or results, as JSON, whole or in a screenful."""

import json
import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..system.text import printable

if TYPE_CHECKING:
    from ..report.document import Section
    from ..store.results import Results


def say(text: str, start: str = "") -> None:
    """Within the terminal's width, but for a long path. Later lines begin where the text did."""
    lines = textwrap.wrap(
        start + printable(text),
        shutil.get_terminal_size().columns,
        subsequent_indent=" " * (len(start) or 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
    print(*lines, sep="\n")


def command_line(*words: str | Path) -> str:
    """One for the user to type, in which no path reads as an option."""
    texts = (f"./{w}" if isinstance(w, Path) and str(w)[0] == "-" else str(w) for w in words)
    return printable(shlex.join(["mpiperf", *texts]))


def present(path: Path, as_json: bool = False, full: bool = False) -> "Results":
    """The results that a command has just stored."""
    from ..report import topics
    from ..store.load import load

    results = load(path)
    print_sections(topics.build(results), as_json, full, ["show", path])
    return results


def print_sections(
    sections: list["Section"], as_json: bool, full: bool, again: Sequence[str | Path] = ()
) -> None:
    """again: the command that prints them once more, if not the one that is running."""
    from ..report import document, terminal

    if as_json:
        print(json.dumps(document.as_json(sections), indent=1, allow_nan=False))
    elif full:
        terminal.show(sections)
    else:
        words = list(again or sys.argv[1:])
        words.insert(words.index("--") if "--" in words else len(words), "--full")
        terminal.summarise(sections, command_line(*words))
