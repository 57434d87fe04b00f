"""ReFrame's perflogs: version 4's, under a line of headings, and the older name=value lines."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...system.text import many
from . import headings as words
from .sheet import Sheet, of_records

_COUNTS = {
    "num_tasks": "ranks",
    "num_procs": "ranks",
    "num_nodes": "nodes",
    "num_tasks_per_node": "ranks_per_node",
}
_UNSET = ("", "null", "None")


class _Entry(NamedTuple):
    """figures: by name and unit. fields: all else, under ReFrame's names."""

    line: int
    fields: Mapping[str, str]
    figures: Mapping[str, str]


def recognises(text: str) -> bool:
    first = text.lstrip().partition("\n")[0]
    return "|reframe " in first or bool(re.search(r"(^|[|,])job_completion_time[|,]", first))


def read(lines: Sequence[str]) -> Sheet:
    # A job has a line for each of its figures, or one for them all.
    jobs: dict[str, tuple[int, dict[str, object]]] = {}
    figures: set[str] = set()
    failed = set()
    entries = list(_entries(lines))
    layouts = {(_test_name(e.fields), repr([*map(e.fields.get, _COUNTS)])) for e in entries}
    swept = {test for test, count in Counter(test for test, *_ in layouts).items() if count > 1}
    for line, fields, own in entries:
        facts = _facts(fields, swept)
        job = repr((facts, fields.get("jobid"), fields.get("job_completion_time")))
        if fields.get("result", "pass") == "fail":
            failed.add(job)
            continue
        if own.keys() & jobs.get(job, (0, {}))[1].keys():
            job += str(line)
        jobs.setdefault(job, (line, facts))[1].update(own)
        figures |= own.keys()
    notes = [f"Left out {many(len(failed), 'job')} that failed."] if failed else []
    return of_records(list(jobs.values()), figures, notes=notes)


def _heading(name: str, unit: str) -> str:
    return name if unit in _UNSET else f"{name} ({unit})"


def _entries(lines: Sequence[str]) -> Iterator[_Entry]:
    headings: list[str] = []
    separator = "|"
    for line, text in enumerate(map(str.strip, lines), 1):
        if "job_completion_time" in text:
            separator = "|" if "|" in text else ","
            headings = text.split(separator)
        elif text and headings:
            fields = dict(zip(headings, text.split(separator), strict=False))
            for name, value in (("perf_var", "perf_value"), ("pvar", "pval")):
                if name in fields:
                    unit = fields.get("perf_unit", fields.get("punit", ""))
                    yield _Entry(line, fields, {_heading(fields[name], unit): fields[value]})
                    break
            else:
                names = [key.removesuffix("_unit") for key in fields if key.endswith("_unit")]
                own = {_heading(n, fields[f"{n}_unit"]): fields[f"{n}_value"] for n in names}
                yield _Entry(line, fields, {k: v for k, v in own.items() if v not in _UNSET})
        elif text:
            yield _old_entry(line, text.split("|"))


def _old_entry(line: int, cells: Sequence[str]) -> _Entry:
    """The figure is the last name=value before the reference. Its unit stands on either side."""
    reference = next((n for n, cell in enumerate(cells) if cell.startswith("ref=")), len(cells))
    at = max(n for n in range(reference) if "=" in cells[n])
    unit = cells[at + 1 : reference] or cells[reference + 1 : reference + 2] or [""]
    name, _, value = cells[at].partition("=")
    fields = dict(re.findall(r"\b(jobid|num_\w+)=(\w+)", "|".join(cells)))
    fields |= {"job_completion_time": cells[0], "info": cells[2]}
    return _Entry(line, fields, {_heading(name, unit[0]): value})


def _test_name(fields: Mapping[str, str]) -> str:
    return (_info(fields).split() or ["test"])[0]


def _info(fields: Mapping[str, str]) -> str:
    return fields.get("info") or fields.get("display_name") or fields.get("name", "")


def _facts(fields: Mapping[str, str], swept: Container[str]) -> dict[str, object]:
    """The test's name, parameters, place and counts."""
    info, test = _info(fields), _test_name(fields)
    counts = {ours: fields[n] for n, ours in _COUNTS.items() if fields.get(n, "") not in _UNSET}
    params = dict(re.findall(r"%([\w.]+)=(\S+)", info))
    # A parameter or a suffix that only repeats a count would make each count another test.
    for name in [name for name in params if words.name(name) in words.COUNTS]:
        counts.setdefault(words.name(name), params.pop(name))
    repeated = list(counts.values())
    if {"ranks", "nodes"} <= counts.keys():
        repeated.append(str(int(counts["ranks"]) // max(1, int(counts["nodes"]))))
    # If one name ran with several counts, its suffix is a size that met one of them by chance.
    while test not in swept and (parts := test.rpartition("_"))[0] and parts[2] in repeated:
        test = parts[0]
    place = re.search(r"(?: on |@)([^\s+]+)(?: using |\+)(\S+)", info)
    where = place.groups() if place else [fields.get(n) for n in ("system", "partition", "environ")]
    machine = "+".join(filter(None, where))
    return {"app": test, **({"machine": machine} if machine else {}), **counts, **params}
