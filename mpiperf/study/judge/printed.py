"""Find a pattern in a program's output, a line at a time, however long the output is."""

import codecs
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from ...core import Pattern, Take

MAX_LINE = 1 << 20
_CANDIDATES = 200
_SHOWN_LINES = 3
_SHOWN_CHARACTERS = 160
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Fortran writes 1.5D-03, and leaves the letter out of 1.5-103. "1,234" could mean two things.
_NUMBER = re.compile(
    r"([-+]?(?:\d+\.?\d*|\.\d+|\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,}))"
    r"(?:[EeDdQq]([-+]?\d+)|([-+]\d{3}))?",
    re.ASCII,
)


class Found(NamedTuple):
    """problem: why there is nothing to use, with the lines that show it."""

    value: float = math.nan
    problem: str = ""


def number(text: str) -> float:
    """NaN unless the text is one finite number."""
    match = _NUMBER.fullmatch(text.strip().rstrip(",;"))
    if not match or (match[3] and "." not in match[1]):
        return math.nan
    value = float(f"{match[1].replace(',', '')}e{match[2] or match[3] or 0}")
    return value if math.isfinite(value) else math.nan


def search(pattern: Pattern, files: Sequence[Path], place: str) -> Found:
    """`place` names the files in a message."""
    matches = filter(None, map(re.compile(pattern.pattern).search, _lines(files)))
    count, total, least, most, last = 0, 0.0, math.inf, -math.inf, None
    for last in matches:
        if not pattern.needs_number:
            return Found()
        if pattern.take == Take.FIRST:
            break
        if pattern.take != Take.LAST:
            if math.isnan(value := number(last[1] or "")) or _splits_a_number(last):
                break
            count, total = count + 1, total + value
            least, most = min(least, value), max(most, value)

    if last is None:
        return Found(
            problem=f"'{pattern.pattern}' matches no line of {_missed(pattern, files, place)}"
        )
    # A figure that went bad is never replaced by an earlier one that looks right.
    if math.isnan(value := number(last[1] or "")):
        taken = (last[1] or "")[:_SHOWN_CHARACTERS]
        return Found(
            problem=f"'{pattern.pattern}' takes {taken!r}, which is no number, from this line "
            f"of {place}:\n{_quoted(last.string)}"
        )
    if _splits_a_number(last):
        return Found(
            problem=f"'{pattern.pattern}' takes {last[1]!r}, which begins or ends inside a number, "
            f"from this line of {place}:\n{_quoted(last.string)}\n"
            "Take the whole number, as (\\S+) does."
        )
    of_all = {Take.MIN: least, Take.MAX: most, Take.SUM: total, Take.MEAN: total / max(count, 1)}
    return Found(of_all.get(pattern.take, value))


def has_match(pattern: Pattern, file: Path) -> bool:
    return any(map(re.compile(pattern.pattern).search, _lines([file])))


def _splits_a_number(match: re.Match[str]) -> bool:
    """Whether the group is only a part of a number, such as 1.02 of 1.02e+00, or 2 of 2,10."""
    taken = match[1].strip()
    start = match.start(1) + match[1].index(taken)
    before, after = match.string[:start][-8:], match.string[start + len(taken) :][:8]
    if re.match(r"\d|\.\d|[EeDdQq][-+]?\d", after) and taken[-1] not in ",;":
        return True
    if re.search(r"(\d|\d\.|\d\.?[EeDdQq][-+]?|(?<![\w.])\.)$", before) and taken[0] not in "-+":
        return True
    # These may also separate two numbers. A pattern that spells the mark out says that they do.
    source, is_whole = match.re.pattern, taken.isdigit()
    marks = {
        ",(": is_whole and re.search(r"\d,$", before),
        "),": is_whole and re.match(r",\d", after),
        ":(": re.search(r"(?<![\w.])\d+:$", before) and re.match(r"\d\d(\.|$)", taken),
        "):": is_whole and re.match(r":\d\d", after),
        ")m": is_whole and re.match(r"m\d", after),  # the shell's 1m59.5s
        "m(": re.search(r"(?<![\w.])\d+m$", before) and after.startswith("s"),
        "-(": re.search(r"(?<![\w-])-$", before),
        ")-": "." in taken and re.match(r"[-+]\d{3}(?![\d.])", after),  # Fortran's 1.5-103
    }
    return any(found and spelt not in source for spelt, found in marks.items())


def _lines(files: Sequence[Path]) -> Iterator[str]:
    """A line past the limit is passed over whole, since a cut could fall inside a number."""
    for file in files:
        with file.open("rb") as stream:
            wide = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with file.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as text:
            begun, too_long = "", False
            while piece := text.read(MAX_LINE):
                piece = begun + piece
                *whole, begun = (_COLOUR.sub("", piece) if "\x1b" in piece else piece).split("\n")
                if whole:
                    yield from whole[int(too_long or len(whole[0]) > MAX_LINE) :]
                    too_long = False
                if len(begun) > MAX_LINE:
                    begun, too_long = "", True
            if begun and not too_long:
                yield begun


def _missed(pattern: Pattern, files: Sequence[Path], place: str) -> str:
    """The place, and those of its lines that are most like the pattern's plain text."""
    plain = re.sub(r"\\[A-Za-z]|\[.*?\]|[\\^$()*+?|]", "", pattern.pattern).lower()
    longest = sorted(re.findall(r"[a-z]{2,}", plain), key=len)[-2:]
    alike: deque[str] = deque(maxlen=_CANDIDATES)
    tail: deque[str] = deque(maxlen=_CANDIDATES)
    first, second = (longest or ["\n"])[0], (longest or ["\n"])[-1]
    for line in filter(None, _lines(files)):
        tail.append(line := line[:_SHOWN_CHARACTERS])
        if first in (lowered := line.lower()) or second in lowered:
            alike.append(line)
    if not tail:
        return f"{place}, which is empty or missing"

    def likeness(line: str) -> tuple[int, float]:
        matcher = SequenceMatcher(None, plain, line.lower())
        return matcher.find_longest_match().size, matcher.ratio()

    nearest = sorted(dict.fromkeys([*alike, *tail]), key=likeness, reverse=True)[:_SHOWN_LINES]
    return "\n".join([f"{place}.", "The nearest lines are:", *map(_quoted, nearest)])


def _quoted(line: str) -> str:
    return "    " + "".join(c if c.isprintable() else " " for c in line[:_SHOWN_CHARACTERS])
