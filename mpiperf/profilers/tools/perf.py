"""`perf`: Linux's sampler of native code."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ...core import Entry, Mpi, Profile, Unavailable
from ..external import External
from ..interface import Command, NoProfile
from ..locate import ask
from ..readers import outputs

_FILES = "perf-*.data"
_REPORT = ("report", "--stdio", "--header", "--force", "--no-children", "-g", "none", "-t", "\t")


class Perf(External):
    files = ("perf",)
    module = "(?:LINUX_)?PERF"

    def check(self, mpi: Mpi, python: bool) -> None:
        super().check(mpi, python)
        ask(self.locate(), "stat", "-e", "task-clock", "true")  # the kernel may forbid it

    def wrap(self, command: Command, mpi: Mpi, output: Path) -> Command:
        file = str(output / _FILES.replace("*", Command.RANK))
        record = (str(self.locate()), "record", "--quiet", "-o", file, *self.args, "--")
        return replace(command, prefix=(*record, *command.prefix))

    def find(self, path: Path) -> Iterable[Path]:
        if path.is_dir() and any(path.glob(_FILES)):
            return [path]
        return outputs.matching(path, "perf.data", rb"^PERFILE2")

    def read(self, output: Path) -> Profile:
        files = outputs.ranked(output, _FILES, "perf")
        entries: list[Entry] = []
        for rank, file in files.items():
            with outputs.parsing(file, "perf"):
                entries += self._entries(file, rank)
        return Profile(len(files), outputs.merged(entries))

    def _entries(self, file: Path, rank: int) -> Iterator[Entry]:
        _require_whole(file)
        try:
            argv = (self.locate(), *_REPORT, "-F", "sample,period,dso,sym", "-i", file)
        except Unavailable:
            raise NoProfile(f"reading {file.name} needs perf on PATH") from None
        header, *events = re.split(
            r"^# Samples: ", "".join(outputs.printed(file, *argv)), flags=re.M
        )
        rows = re.findall(
            r"^ *(\d+) *\t *(\d+) *\t(.*?) *\t(?:\[.\] )?(.*?) *$", "".join(events[:1]), re.M
        )
        if not rows:
            raise NoProfile(f"{file.name} holds no sample")
        # A clock's period is in ns. Any other event tells time only if sampled at a set rate.
        clock = re.match(r".*event '(cpu|task)-clock", events[0])
        rate = re.search(r"sample_freq \} = (\d+).*\bfreq = 1", header)
        if not clock and not rate:
            raise NoProfile(f"{file.name} was sampled by count, so it tells no time: use -F")
        for samples, period, library, symbol in rows:
            time_s = int(samples) / int(rate[1]) if rate and not clock else int(period) * 1e-9
            name = "unnamed" if symbol.startswith("0x") else symbol
            yield Entry("function", f"{name} ({library.strip()})", rank, -1, time_s)


def _require_whole(file: Path) -> None:
    """perf reports what it can of a cut file, and exits 0."""
    start = outputs.head(file)
    if not start.startswith(b"PERFILE2"):
        raise NoProfile(f"{file.name} is not perf's")
    offset, size = (int.from_bytes(start[at : at + 8], "little") for at in (40, 48))
    if not size or file.stat().st_size <= offset + size:
        raise NoProfile(f"{file.name} is truncated: its samples do not end")
