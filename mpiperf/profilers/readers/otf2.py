"""Sum up an OTF2 trace. otf2-print reads it: PyPI's otf2 refuses EZTrace's definitions."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ...core import Entry, Profile, Unavailable
from ..interface import NoProfile
from ..locate import find_file
from . import outputs

_LOCATION = re.compile(r'LOCATION +(\d+) .*Group: "(?:P#|MPI Rank )(\d+)"')
_SENT = re.compile(r"(?:Length|Sent): (\d+)")
_SENDS = ("MPI_SEND", "MPI_ISEND", "MPI_COLLECTIVE_END")


@dataclass
class _Tally:
    calls: int = 0
    ticks: int = 0
    own_ticks: int = 0
    sent: int = -1


def printer() -> Path:
    return find_file(["otf2-print"], "OTF2", "")


def read(anchor: Path) -> Profile:
    try:
        program = printer()
    except Unavailable:
        raise NoProfile(f"reading {anchor.name} needs otf2-print on PATH") from None
    with outputs.parsing(anchor, "OTF2"):
        definitions = "".join(outputs.printed(anchor, program, "-G", anchor))
        ranks = {location: int(rank) for location, rank in _LOCATION.findall(definitions)}
        outputs.require_every_rank(ranks.values(), "the trace")
        tick_s = 1 / int(re.findall(r"Ticks per Seconds: (\d+)", definitions)[0])
        regions = set(re.findall(r'^REGION .*? Name: "user:(.*?)" <', definitions, re.M))
        entries = []
        for (location, name), tally in _tallies(anchor, program, ranks).items():
            own = Entry("function", name, ranks[location], tally.calls, tally.own_ticks * tick_s)
            whole = (own.rank, own.calls, tally.ticks * tick_s)
            if call := outputs.mpi_name(name):
                own = Entry("mpi", call, *whole, tally.sent)
            elif name.removeprefix("user:") in regions:
                own = Entry("region", name.removeprefix("user:"), *whole)
            entries.append(own)
    return Profile(len(set(ranks.values())), outputs.merged(entries))


def _tallies(anchor: Path, program: Path, ranks: dict[str, int]) -> dict[tuple[str, str], _Tally]:
    tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
    entered: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for line in outputs.printed(anchor, program, anchor):
        if not line.startswith(("ENTER ", "LEAVE ", *_SENDS)):
            continue
        event, location, time, rest = line.split(None, 3)
        stack = entered[location]
        if event in _SENDS:
            if stack and (size := _SENT.search(rest)):
                tally = tallies[location, stack[-1][0]]
                tally.sent = max(tally.sent, 0) + int(size[1])
        elif event == "ENTER":
            stack.append((rest[rest.index('"') + 1 : rest.rindex('"')], int(time)))
        elif event == "LEAVE":
            # EZTrace leaves its last two regions out of order.
            name = rest[rest.index('"') + 1 : rest.rindex('"')]
            depth = max(depth for depth, (other, _) in enumerate(stack) if other == name)
            ticks = int(time) - stack.pop(depth)[1]
            tally = tallies[location, name]
            tally.calls += 1
            tally.ticks += ticks
            tally.own_ticks += ticks
            if depth:
                tallies[location, stack[depth - 1][0]].own_ticks -= ticks

    ended = {ranks[location] for location, stack in entered.items() if not stack}
    if cut := set(ranks.values()) - ended:
        raise NoProfile(f"{anchor.name} is truncated: rank {min(cut)}'s events do not end")
    return tallies
