"""The paths that a command names, and those that its decks and scripts name in turn."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_WORD = re.compile(r"[^\s\0'\"`=,;:<>|&(){}$@%\\]+")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|'([^'\n]+)'")
_CLIMBING = re.compile(rb"(?<![\w.])\.\./[\w./+-]*")
_PATTERN = re.compile(r"[\w-]*\*[\w-]*\.\w+|[\w-]+\.\*")
_TEXT_BYTES = 1 << 20
_PROGRAM_BYTES = 1 << 26
_MOST_TEXTS = 1000


@dataclass
class Mentions:
    """Paths are absolute, and links in them are kept. `climb`: how far any goes above `home`."""

    home: Path
    paths: dict[Path, None] = field(default_factory=dict)  # in the order found
    climb: int = 0
    absolute: dict[Path, None] = field(default_factory=dict)  # among the arguments
    _listings: dict[Path, set[str]] = field(default_factory=dict)
    _followed: set[Path] = field(default_factory=set)

    def in_arguments(self, words: Iterable[str]) -> list[Path]:
        """Whole words, and parts as in --in=a,b, -Ia, @a or the line that `sh -c` takes."""
        names = []
        for word in words:
            names += [word, word.partition("=")[2], *_names(word)]
            if re.match(r"-\w[^=]*/", word):
                names.append(word[2:])
        self.absolute |= dict.fromkeys(Path(name) for name in names if name.startswith("/"))
        return self.add(names)

    def in_text(self, text: str) -> None:
        self._add_likely(_names(text), self.home)

    def in_scripts(self, scripts: Iterable[Path]) -> None:
        """Add what scripts name beside themselves, as in "$(dirname "$0")/solver"."""
        for script in scripts:
            names = _names(os.fsdecode(_head(script, _TEXT_BYTES)))
            self._add_likely([*names, *(name.partition("/")[2] for name in names)], script.parent)

    def in_bystander(self, file: Path) -> None:
        """A file that may be read, or an executable: of its words, only those that lead up."""
        words = _CLIMBING.findall(_head(file, _PROGRAM_BYTES))
        self.add(word for word in map(os.fsdecode, words) if os.path.lexists(self.home / word))

    def follow(self, files: Iterable[Path]) -> None:
        """Read these files for paths, then the files that they name, and so on."""
        queue = list(files)
        for file in queue:
            if file in self._followed or len(self._followed) >= _MOST_TEXTS:
                continue
            self._followed.add(file)
            if b"\0" not in _head(file, 4096):
                names = _names(os.fsdecode(_head(file, _TEXT_BYTES)))
                # An included file is looked for from the working folder, or beside its includer.
                queue += self._add_likely(names, self.home)
                if file.parent != self.home and file.parent.is_relative_to(self.home):
                    queue += self._add_likely(names, file.parent)

    def _add_likely(self, names: Iterable[str], start: Path) -> list[Path]:
        """To look every word of a text up on the disk would take minutes."""
        if start not in self._listings:
            entries = start.iterdir() if os.access(start, os.R_OK) else ()
            self._listings[start] = {".", "..", *(entry.name for entry in entries)}
        known = self._listings[start]
        likely = (n for n in names if n.partition("/")[0] in known or _PATTERN.fullmatch(n))
        return self.add(likely, start)

    def add(self, names: Iterable[str], start: Path | None = None) -> list[Path]:
        start = start or self.home
        found: list[Path] = []
        for name in dict.fromkeys(names):
            if name[:1] in ("", "/") or len(name) > 4096 or "\0" in name:
                continue
            path = Path(os.path.normpath(start / name))
            # It counts even if nothing is there: the program may write to it.
            self.climb = max(self.climb, os.path.relpath(path, self.home).split("/").count(".."))
            found += [match for match in self._matches(path) if not self._holds_home(match)]
        self.paths |= dict.fromkeys(found)
        return found

    def _holds_home(self, path: Path) -> bool:
        return self.home.is_relative_to(path)

    def _matches(self, path: Path) -> Iterator[Path]:
        name = os.path.relpath(path, self.home)
        if os.path.lexists(path):
            yield path
        elif re.search(r"[*?]|\[.+]", name) and re.search(r"\w", name):
            matches = glob.glob(name, root_dir=self.home)  # noqa: PTH207  (it may begin with ..)
            yield from (Path(os.path.normpath(self.home / match)) for match in sorted(matches))
        elif os.path.isdir(path.parent):  # noqa: PTH112  (Path.is_dir raises on a long name)
            yield path.parent  # for a stem, as in data/frame_%d; or for the program to write in


def is_script(file: Path) -> bool:
    return not _head(file, 4).startswith(b"\x7fELF")


def _names(text: str) -> list[str]:
    quoted = (double or single for double, single in _QUOTED.findall(text))
    return list(dict.fromkeys([*_WORD.findall(text), *quoted]))


def _head(file: Path, limit: int) -> bytes:
    if not os.access(file, os.R_OK) or not file.is_file():
        return b""
    with file.open("rb") as stream:
        return stream.read(limit)
