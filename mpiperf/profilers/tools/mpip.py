"""`mpip`: LLNL's mpiP, preloaded."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ...core import Entry, Mpi, Profile
from ..external import Interposer
from ..interface import Command, NoProfile, Options
from ..readers import outputs
from ..readers.outputs import amount

_BEGINNING = r"^@ mpiP\s*$"
_LONGEST_FOLDER = 180  # mpiP cuts the report's whole path at 255 bytes
_FOLDER_FD = 207
_NUMBERED = re.compile(r"(.+\.\d+\.\d+)\.(\d+)\.mpi[Pp]")  # program, ranks and process; count
_TOP = 20  # call sites in a table of totals
_CONCISE = "@--- Task Time Statistics"

_Cells = dict[str, str]


class MpiP(Interposer):
    thread_multiple = False  # it can crash
    files = ("libmpiP.so",)
    module = "MPIP"
    defaults: ClassVar[Options] = {**Interposer.defaults, "args": []}

    def attach(self, command: Command, mpi: Mpi, output: Path) -> Command:
        folder = str(output)
        # MPIP is split at blanks and commas, so such a folder is passed as an open file.
        if re.search(r"[\s,]", folder) or len(os.fsencode(folder)) > _LONGEST_FOLDER:
            opener = ("bash", "-c", f'exec "$@" {_FOLDER_FD}<"$0"', folder)
            command = replace(command, prefix=(*opener, *command.prefix))
            folder = f"/proc/self/fd/{_FOLDER_FD}"
        given = command.env.get("MPIP", os.environ.get("MPIP", ""))
        flags = " ".join([*given.split(), *self.args, "-f", folder])
        return command.with_preload(self.locate()).with_env(MPIP=flags)

    def find(self, path: Path) -> Iterable[Path]:
        return _finals(outputs.matching(path, "*.mpi[Pp]", rb"(?m)^\W*@ mpiP\s*$"))

    def read(self, output: Path) -> Profile:
        file, *others = _finals(outputs.files_of(output, "*.mpiP", "mpiP"))
        if others:
            raise NoProfile(
                f"mpiP left reports of {1 + len(others)} programs, and which is meant is unknown"
            )
        with outputs.parsing(file, "mpiP"):
            text = outputs.whole_text(file, "mpiP", _BEGINNING, "^@--- End of Report")
            profile = _profile(text)
        reports = [other for other in file.parent.glob("*.mpi[Pp]") if _run(other) == _run(file)]
        if reports[1:]:
            note = (
                f"{file.name} is report {_number(file)} of the {len(reports)} that this run wrote. "
                "Each covers the time since the start, or since the last MPI_Pcontrol(2)."
            )
            return replace(profile, notes=(*profile.notes, note))
        return profile


def _run(file: Path) -> str:
    return found[1] if (found := _NUMBERED.fullmatch(file.name)) else file.name


def _number(file: Path) -> int:
    return int(found[2]) if (found := _NUMBERED.fullmatch(file.name)) else 0


def _finals(files: Iterable[Path]) -> list[Path]:
    """Each run's last report. MPI_Pcontrol(3) writes one on the way, and -v a concise one first."""
    return sorted({_run(file): file for file in sorted(files, key=_number)}.values())


def _profile(text: str) -> Profile:
    if len(re.findall(_BEGINNING, text, re.M)) > 1:
        raise NoProfile("the file holds several of mpiP's reports: give each a file of its own")
    _require_whole_headings(text)
    if _CONCISE in text:
        # It lists no tasks, but has their mean time and their total.
        mean_s, total_s = (
            amount(re.findall(rf"^{row} +(\S+)", text, re.M)[0]) for row in ("Mean", "Aggregate")
        )
        if not (ranks := round(total_s / mean_s)):
            raise ValueError("its tasks' total time is under their mean")
        return _of_totals(text, ranks)

    ranks = len(re.findall(r"^@ MPI Task Assignment", text, re.M))
    tasks = [int(row["Task"]) for row in _section(text, "MPI Time") if row["Task"] != "*"]
    if not tasks or tasks != list(range(ranks or len(tasks))):
        raise ValueError("its table of tasks is incomplete")
    if "@--- Callsite Time statistics" not in text:
        return _of_totals(text, len(tasks))
    return Profile(len(tasks), outputs.merged(_by_rank(text)))


def _require_whole_headings(text: str) -> None:
    """A table that had lost its heading would seem to be one that mpiP left out."""
    headings = len(re.findall(r"^@--- ", text, re.M))
    rules = len(re.findall(r"^-{70,}$", text, re.M))
    if rules > 2 * headings or headings != len(re.findall(r"^@--- .*\n+-{70}", text, re.M)):
        raise ValueError("a table's heading is broken")


def _by_rank(text: str) -> Iterator[Entry]:
    # With a threshold, mpiP leaves out the call sites that took little time.
    pruned = bool(re.search(r"^@ MPIP env var\s*:.*(?<!\S)-t\s*[\d.]*[1-9]", text, re.M))
    sizes = _checked(_section(text, "Callsite Message Sent statistics"), pruned)
    sent = {(row["Name"], row["Site"], row["Rank"]): round(amount(row["Sum"])) for row in sizes}
    rows = _checked(_section(text, "Callsite Time statistics"), pruned)
    for title, details in (("Time", rows), ("Sent Message Size", sizes)):
        costliest = {row["Site"] for row in _section(text, f"Aggregate {title}")}
        if not pruned and not costliest <= {row["Site"] for row in details}:
            raise ValueError("its tables of call sites are incomplete")
    for row in rows:
        calls, size = (
            int(amount(row["Count"])),
            sent.get((row["Name"], row["Site"], row["Rank"]), -1),
        )
        time_s = calls * amount(row["Mean"]) * 1e-3
        yield Entry(
            "mpi", f"MPI_{row['Name']}", int(amount(row["Rank"])), calls, time_s, size, "", pruned
        )


def _checked(rows: Iterable[_Cells], pruned: bool) -> list[_Cells]:
    """The ranks' rows, which must add up to their site's row of totals."""
    rows, excess = list(rows), Counter[str]()
    for row in rows:
        excess[f"{row['Name']} {row['Site']}"] += int(amount(row["Count"])) * (
            -1 if row["Rank"] == "*" else 1
        )
    if not pruned and (site := next((site for site in excess if excess[site]), "")):
        raise ValueError(f"the ranks' calls at the site {site} do not add up")
    return [row for row in rows if row["Rank"] != "*"]


def _of_totals(text: str, ranks: int) -> Profile:
    """A concise report, or one without details (-d), has only sums for its costliest sites."""

    def summed(title: str) -> dict[tuple[str, str], float]:
        rows = _section(text, f"Callsite {title} statistics")
        return {(r["Name"], r["Site"]): int(amount(r["Tasks"])) * amount(r["Mean"]) for r in rows}

    times, sizes = _totals(text, "Time", "MPI%"), _totals(text, "Sent Message Size", "Sent%")
    # The details, where there are any, have a digit more.
    time_ms = {site: amount(row["Time"]) for site, row in times.items()} | summed("Time")
    sent = {site: amount(row["Total"]) for site, row in sizes.items()} | summed("Message Sent")
    partial = len(times) >= _TOP
    if sizes and not times:
        raise ValueError("its table of times is empty")
    if not partial and any(spent and site not in times for site, spent in time_ms.items()):
        raise ValueError("its tables of call sites differ")

    entries = []
    for site in time_ms | sent:
        # In old versions, only the table of sizes has counts.
        count = times.get(site, {}).get("Count") or sizes.get(site, {}).get("Count")
        calls, time_s = int(amount(count or "1")), time_ms.get(site, 0.0) * 1e-3
        size, short = round(sent.get(site, -1)), partial or not count
        entries.append(Entry("mpi", f"MPI_{site[0]}", -1, calls, time_s, size, "", short))
    note = (
        "This report of mpiP's has only its twenty costliest call sites: figures are lower bounds."
    )
    return Profile(ranks, outputs.merged(entries), notes=(note,) if partial else ())


def _totals(text: str, title: str, share: str) -> dict[tuple[str, str], _Cells]:
    rows = list(_section(text, f"Aggregate {title}"))
    if 0 < len(rows) < _TOP and abs(sum(amount(row[share]) for row in rows) - 100) > 0.1:
        raise ValueError("its call sites' shares do not add up")
    return {(row["Call"], row["Site"]): row for row in rows}


def _section(text: str, title: str) -> Iterator[_Cells]:
    found = re.search(rf"^@--- {title}.*?\n-+\s*?\n(.*?)^-{{20}}", text, re.M | re.S)
    rows = [line.split() for line in found[1].splitlines() if line.strip()] if found else []
    for cells in rows[1:]:
        row = dict(zip(rows[0], cells, strict=True))
        if not re.fullmatch(r"\d+ (\d+|\*)", f"{row.get('Site', 0)} {row.get('Rank', 0)}"):
            raise ValueError(f"{' '.join(cells)!r} has no call site or rank")
        yield row
