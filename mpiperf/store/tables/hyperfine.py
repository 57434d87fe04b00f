"""What `hyperfine --export-json` writes."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from ...system.text import many
from .headings import NODES, PER_NODE, RANKS
from .sheet import Sheet, of_records

_KEYS = r'"(command|times|exit_codes)"'
_MPIEXEC = {
    **dict.fromkeys(("-n", "-np", "--n", "--np"), RANKS),
    **dict.fromkeys(("-N", "-ppn", "--ppn", "-npernode", "--npernode"), PER_NODE),
}
_SRUN = {
    **dict.fromkeys(("-n", "--ntasks"), RANKS),
    **dict.fromkeys(("-N", "--nodes"), NODES),
    "--ntasks-per-node": PER_NODE,
}
_LAUNCHERS = {"mpirun": _MPIEXEC, "mpiexec": _MPIEXEC, "srun": _SRUN}
# Other options whose value is the next word. After one that is not here, no count is looked for.
_VALUES = {
    **dict.fromkeys(("--mca", "-mca", "-genv", "-env"), 2),
    **dict.fromkeys(("-x", "-c", "-p", "-A", "-t", "-m", "-w", "-H", "-f", "-host", "--host"), 1),
    **dict.fromkeys(("--bind-to", "-bind-to", "--map-by", "-map-by", "--rank-by", "-hosts"), 1),
    **dict.fromkeys(("--hostfile", "-hostfile", "--machinefile", "--cpus-per-task", "--mpi"), 1),
    **dict.fromkeys(("--cpu-bind", "--partition", "--account", "--time", "--hint"), 1),
}


class _Command(NamedTuple):
    """counts: those that its launcher is given. form: its text, with a name for each of them."""

    counts: dict[str, str]
    form: str


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"results"\s*:\s*\[\s*\{', text) and re.search(_KEYS, text))


def read(data: Mapping[str, Any]) -> Sheet:
    results, notes = data["results"], []
    if any(result.get("parameters") for result in results) and not results[0].get("parameters"):
        notes.append(f"Left out the reference command, {results[0]['command']!r}.")
        results = results[1:]
    scanned = [result.get("parameters") or {} for result in results]
    commands = [_parse(result["command"]) for result in results]
    # A parameter that fed the launcher is that count, whatever it is called.
    counts = [[one.counts.get(name) for one in commands] for name in (RANKS, NODES, PER_NODE)]
    own = [name for name in scanned[0] if [one.get(name) for one in scanned] not in counts]
    # Each setting of the parameters has the same commands, in the same order.
    each = scanned.count(scanned[0])
    forms = [_form(commands[n % each].form, scanned[0]) for n in range(len(results))]

    records, failed = [], 0
    for number, result in enumerate(results):
        codes = result.get("exit_codes") or [0] * len(result["times"])
        good = [time for time, code in zip(result["times"], codes, strict=True) if code in (0, "0")]
        failed += len(codes) - len(good)
        facts = {name: scanned[number].get(name) for name in own} | commands[number].counts
        facts |= {"command": forms[number]} if len(set(forms)) > 1 else {}
        records += [(number + 1, facts | {"time": time}) for time in good]
    notes += [f"Left out {many(failed, 'run')} that failed."] if failed else []
    return of_records(records, ["time"], "time", notes)


def _parse(command: str) -> _Command:
    """Read the launcher's own options, which end where the program's name begins."""
    words = shlex.split(command)
    names = [PurePath(word).name.partition(".")[0] for word in words]
    start = next((n for n, name in enumerate(names) if name in _LAUNCHERS), None)
    if start is None or ":" in words:  # a colon adds further ranks
        return _Command({}, command)
    options, counts, at = _LAUNCHERS[names[start]], {}, start + 1
    while at < len(words) and words[at].startswith("-"):
        joined = re.fullmatch(r"(-[nN])(\d+)|(--?[\w-]+)=(.*)", words[at])
        option, value = (
            (joined[1] or joined[3], joined[2] or joined[4]) if joined else (words[at], "")
        )
        if option in options:
            at += not joined
            counts[options[option]], words[at] = value or words[at], f"{{{options[option]}}}"
        elif not joined:
            at += _VALUES.get(option, 0)
        at += 1
    return _Command(counts, " ".join(words))


def _form(command: str, facts: Mapping[str, str]) -> str:
    """The command with its parameters' names for their values."""
    for name, value in facts.items():
        parts = re.split(rf"(?<![\w.]){re.escape(value)}(?![\w.])", command)
        command = f"{{{name}}}".join(parts)
    return command
