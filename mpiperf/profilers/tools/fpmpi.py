"""`fpmpi`: Argonne's FPMPI-2, preloaded."""

import re
from collections.abc import Iterable
from pathlib import Path

from ...core import Entry, Mpi, Profile
from ..external import Interposer
from ..interface import Command, NoProfile
from ..readers import outputs
from ..readers.outputs import amount

_FILE = "fpmpi_profile.txt"
_BEGINNING = r"^(MPI Routine Statistics \(FPMPI|Execute time:)"
_ENDING = r"^(Summary of target processes|Detailed partner data|Data volume for each rank)"
_ROUTINE = re.compile(r"^(MPI_\w+):[ \t]*\n((?:[ \t]+\S.*\n)+)", re.M)
# For these, SyncTime is a part of Time. Before the others FPMPI puts a barrier, timed apart.
_WAITS_INSIDE = re.compile("send|recv|wait|test|probe", re.I)
_YEAR_S = 3.2e7

_Fields = dict[str, tuple[float, float | None]]


class Fpmpi(Interposer):
    thread_multiple = False  # it reports wrong counts
    files = ("libfpmpi.so",)
    module = "FPMPI2?"

    def attach(self, command: Command, mpi: Mpi, output: Path) -> Command:
        return command.with_preload(self.locate()).with_env(FPMPI_FILENAME=str(output / _FILE))

    def find(self, path: Path) -> Iterable[Path]:
        signature = rb"MPI Routine Statistics \(FPMPI|\nProcesses:\s+\d+\s+Execute time:"
        named = outputs.matching(path, "fpmpi*.txt", signature)
        return sorted({*named, *outputs.matching(path, "*.fpmpi", signature)})

    def read(self, output: Path) -> Profile:
        (file,) = outputs.files_of(output, _FILE, "FPMPI")
        with outputs.parsing(file, "FPMPI"):
            text = outputs.whole_text(file, "FPMPI", _BEGINNING, _ENDING)
            text = re.sub(r"\n+", "\n", text)
            processes, *others = re.findall(r"^Processes:\s*(.*)", text, re.M)
            if others:
                raise NoProfile(f"{file.name} holds {1 + len(others)} reports: give each a file")
            ranks = int(amount(processes))
            execute_s = float(re.findall(r"^Execute time:\s*(\S+)", text, re.M)[0])
            details = [(name, _fields(lines)) for name, lines in _ROUTINE.findall(text)]
            if sorted(_summary(text)) != sorted(_summed_up(*routine) for routine in details):
                raise NoProfile(f"{file.name} is damaged: its summary and its details differ")
            entries = [_entry(name, fields, ranks) for name, fields in details]
        notes = ["FPMPI's times include its SyncTime, the wait at the barrier that it adds."]
        if execute_s > _YEAR_S:
            notes.append(
                f"FPMPI's own run time, {execute_s:.3g} s, is wrong: it did not see MPI start. "
                "Under mpi4py, set MPI4PY_RC_THREADS=0."
            )
        return Profile(ranks, entries, notes=tuple(notes), rounding=ranks - 1)


def _fields(lines: str) -> _Fields:
    """Each line has a mean over ranks and, mostly, the largest rank's value."""
    if re.search(r"By bin.*(\[.*){3}", lines) and "SyncTime" not in lines:
        raise ValueError("a routine's SyncTime is missing")
    return {
        label: (amount(mean), amount(most) if most else None)
        for label, mean, most in re.findall(
            r"^\s+(Calls|Time|Data Sent|SyncTime)\s*: *(\S+)(?: +(\S+) \[)?", lines, re.M
        )
    }


def _summary(text: str) -> list[tuple[str, list[float]]]:
    """Each routine's mean calls, time and size, which its details repeat."""
    rows = re.findall(r"^(MPI_\w+) *: *(\S+) +(\S+)(?: +(\S+) \S+)?$", text, re.M)
    return [(name[:20], [amount(cell or "0") for cell in cells]) for name, *cells in rows]


def _summed_up(name: str, fields: _Fields) -> tuple[str, list[float]]:
    size, _ = fields.get("Data Sent", (0.0, None))
    return name[:20], [fields["Calls"][0], fields["Time"][0], size]


def _entry(name: str, fields: _Fields, ranks: int) -> Entry:
    # The mean count is rounded down, so it is exact only if no rank made more.
    calls, most_calls = fields["Calls"]
    exact = ranks == 1 or calls == most_calls
    time_s = fields["Time"][0]
    if "SyncTime" in fields and not _WAITS_INSIDE.search(name):
        time_s += fields["SyncTime"][0]
    size, most_size = fields.get("Data Sent", (-1.0, None))
    if most_size and float(f"{most_size:.3g}") == size:
        size = most_size  # the mean has three digits, and the largest has them all
    total = int(max(calls * ranks, most_calls or 1))
    return Entry(
        "mpi", name, -1, total, time_s * ranks, max(-1, round(size * ranks)), "", not exact
    )
