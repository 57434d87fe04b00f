"""`tau`: the TAU Performance System, through tau_exec."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from ...core import Entry, Mpi, Profile, Unavailable
from ..external import SPARE_CHILDREN, Interposer
from ..interface import Command, NoProfile, Options
from ..locate import ask
from ..readers import outputs
from ..readers.outputs import amount

_FILE = re.compile(r"profile\.(\d+)\.\d+\.\d+")
_TIMER = re.compile(r'"(.*)" (\S+) \S+ (\S+) (\S+) \S+ GROUP="(.*)"\s*')
_SIZES = re.compile(r'^"Message size for ([\w-]+?)c?" (\S+) \S+ \S+ (\S+) \S+\s*$', re.M)
# TAU's other size events each mix several calls, or both directions.
_SIZED = {"all-reduce": "MPI_Allreduce", "reduce": "MPI_Reduce", "broadcast": "MPI_Bcast"}
_THROTTLED = "[THROTTLED]"
_SAMPLE = "[SAMPLE]"
_SYNC = "MPI Collective Sync"
_COLLECTIVE = re.compile(r"MPI_(All|Barrier|Bcast|Exscan|Gather|Neighbor|Reduce|Scan|Scatter)")


class _Timer(NamedTuple):
    label: str
    calls: int
    own_s: float
    whole_s: float
    groups: str

    @property
    def name(self) -> str:
        return self.label.replace(_THROTTLED, "").strip()


class Tau(Interposer):
    files = ("tau_exec",)
    module = "TAU"
    defaults: ClassVar[Options] = {
        **Interposer.defaults,
        "args": [],
        "regions": True,
        "trace": False,
    }

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        # -T chooses a build. Its other options add sampling or wrappers, which stay on.
        self.switchable = all(word == "-T" for word in self.args if word.startswith("-"))

    def library(self, mpi: Mpi) -> Path:
        shown = ask(self.locate(), "-s", *self.args, "true")
        if not (found := re.search(r"[^\s:=]+/libTAU\.so", shown)):
            raise Unavailable(f"tau_exec chooses no library: {' '.join(shown.split())[:200]}")
        return Path(found[0])

    def attach(self, command: Command, mpi: Mpi, output: Path) -> Command:
        command = self.with_regions(command, mpi, "tau").with_env(PROFILEDIR=str(output))
        if self.options["trace"]:
            command = command.with_env(TAU_TRACE="1", TAU_PROFILE="1", TRACEDIR=str(output))
        prefix = (*command.prefix, str(self.locate()), *self.args)
        return replace(command, prefix=prefix, hooks=(*command.hooks, SPARE_CHILDREN))

    def find(self, path: Path) -> Iterable[Path]:
        if path.is_dir():
            return [path] if not path.name.startswith("MULTI__") and _files(path) else []
        # One rank's file is a part of its run's profile.
        if _FILE.fullmatch(path.name):
            return [path.parent]
        return outputs.matching(path, "profile.*.*.*", rb"^\W*\d+ templated_functions")

    def read(self, output: Path) -> Profile:
        files = _files(output) if output.is_dir() else {output: 0}
        if not files:
            raise NoProfile("TAU left no profile.*.0.0")
        outputs.require_every_rank(files.values(), "TAU")
        entries: list[Entry] = []
        for file, rank in files.items():
            with outputs.parsing(file, "TAU"):
                entries += _entries(file, rank)
        notes = []
        if throttled := sorted({entry.name for entry in entries if entry.lower_bound}):
            notes.append(
                f"TAU stopped timing {', '.join(throttled)}, so their figures are lower bounds."
            )
        if any(entry.name.startswith(_SAMPLE) for entry in entries):
            notes.append(f"The time of TAU's {_SAMPLE} rows is in its timers' rows too.")
        return Profile(len(set(files.values())), outputs.merged(entries), notes=tuple(notes))


def _files(folder: Path) -> dict[Path, int]:
    """{file: rank}. With several metrics, each has a folder."""
    found = sorted(folder.glob("profile.*")) or sorted(folder.glob("MULTI__*TIME*/profile.*"))
    return {file: int(match[1]) for file in found if (match := _FILE.fullmatch(file.name))}


def _entries(file: Path, rank: int) -> Iterator[Entry]:
    text = outputs.whole_text(file, "TAU", r"\A\s*\d+ templated_functions", r"^\d+ aggregates")
    timers = _timers(file, text)
    sizes = {
        (_SIZED.get(event), amount(calls)): round(amount(calls) * amount(mean))
        for event, calls, mean in _SIZES.findall(text)
    }
    nested_s = _nested_mpi(timers)
    for timer in timers:
        name, stopped = timer.name, _THROTTLED in timer.label
        # Call paths and call sites repeat what the flat timers hold.
        if re.search(r" => |^\[(CONTEXT|CALLSITE|UNWIND|SUMMARY)\]", name):
            continue
        entry = Entry("function", name, rank, timer.calls, timer.own_s, -1, "", stopped)
        if call := _call(name):
            size = sizes.get((call, entry.calls), -1)  # only if it is of the same calls
            # MPI calls MPI, in MPI_Finalize and for files, and that time must count once. With
            # no call paths, all that is known is that a collective holds TAU's barrier.
            if nested_s is not None:
                entry = replace(entry, time_s=max(timer.own_s, timer.whole_s - nested_s[name]))
            elif _COLLECTIVE.match(call):
                entry = replace(entry, time_s=timer.whole_s)
            yield replace(entry, kind="mpi", name=call, bytes=size)
        elif timer.groups == "TAU_USER" and name != ".TAU application":
            yield replace(entry, kind="region", time_s=timer.whole_s)
        elif name != _SYNC:  # it is inside the collectives' times
            yield replace(entry, calls=-1) if name.startswith(_SAMPLE) else entry


def _timers(file: Path, text: str) -> list[_Timer]:
    first, _, *lines = filter(str.strip, text.splitlines())
    count, kind = first.split()[:2]
    if "MULTI" in kind and not re.search("TIME|CLOCK", kind):
        raise NoProfile(f"{file.name} holds {kind.partition('MULTI_')[2]}, not time")
    at = next(number for number, line in enumerate(lines) if re.match(r"\d+ aggregates", line))
    if at != int(count):
        raise ValueError(f"it has {at} timers, and says {count}")

    # A thread that had no event ends here.
    stated, *events = lines[at + 1 :] or ["0 userevents"]
    whole = re.fullmatch(r"(\d+) userevents\s*", stated)
    # Only an event's last figure, which is not used, can be cut unnoticed.
    events = [line for line in events if re.fullmatch(r'".*"( \S+){5}', line)]
    if not whole or len(events) != int(stated.split()[0]):
        raise NoProfile(f"{file.name} is truncated or damaged: it lacks the end of TAU's report")

    timers = []
    for line in lines[:at]:
        if not (match := _TIMER.fullmatch(line)):
            raise ValueError(f"{line[:60]!r} is no timer")
        label, calls, own_us, whole_us, groups = match.groups()
        own_s, whole_s = amount(own_us) * 1e-6, amount(whole_us) * 1e-6
        timers.append(_Timer(label, int(amount(calls)), own_s, whole_s, groups))
    return timers


def _call(name: str) -> str:
    return outputs.mpi_name(name) if name.endswith("()") else ""


def _nested_mpi(timers: list[_Timer]) -> dict[str, float] | None:
    """The time that each timer spent in MPI calls that it made. None if no call path shows any."""
    paths = [(timer.name.split(" => "), timer) for timer in timers if " => " in timer.name]
    nested_s: dict[str, float] = defaultdict(float)
    for path, timer in paths:
        if _call(path[-1].strip()):
            nested_s[path[-2].strip()] += timer.whole_s
    return nested_s or None
