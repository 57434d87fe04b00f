"""Extra-P's input files: text, both forms of JSON, and JSON Lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...core import InputError
from . import headings as words
from .sheet import Sheet, of_records

# Call paths that stand for the whole program. Any other may be a part, or leave out its callees.
_WHOLE = ("step", "run", "total")


class _Measured(NamedTuple):
    line: int
    point: Mapping[str, object]
    path: str
    metric: str
    values: Sequence[object]


def is_text(text: str) -> bool:
    return bool(re.match(r"(\s*#.*\n)*\s*PARAMETER\s", text))


def is_lines(text: str) -> bool:
    return bool(re.match(r'\s*\{(?=.*"param(eter)?s"\s*:\s*\{)(?=.*"value"\s*:)', text))


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"(parameters|measurements|callpaths|coordinates)"', text))


def read_text(lines: Sequence[str]) -> Sheet:
    names: list[str] = []
    points: list[list[str]] = []
    found: dict[tuple[str, str], list[_Measured]] = defaultdict(list)
    current = {"REGION": "", "METRIC": "time"}
    for line, text in enumerate(lines, 1):
        keyword, *cells = text.split() or ["#"]
        if keyword == "PARAMETER":
            names += cells
        elif keyword == "POINTS" and names:
            points += _points(" ".join(cells), len(names), line)
        elif keyword in current:
            current[keyword] = " ".join(cells)
        elif keyword == "DATA":
            path, metric = current.values()
            own = found[path, metric]
            if len(own) == len(points):
                raise InputError(f"line {line}: there are more lines of DATA than POINTS.")
            point = dict(zip(names, points[len(own)], strict=True))
            own.append(_Measured(line, point, path, metric, cells))
        elif keyword[0] != "#":
            raise InputError(f"line {line}: {keyword[:40]!r} is no keyword of Extra-P's.")
    for (path, _), own in found.items():
        if len(own) < len(points):
            raise InputError(f"{path!r} has {len(own)} lines of DATA for {len(points)} POINTS.")
    return _sheet(one for own in found.values() for one in own)


def _points(text: str, coordinates: int, line: int) -> list[list[str]]:
    flat = re.findall(r"[^\s()]+", text)
    if len(flat) % coordinates:
        raise InputError(f"line {line}: give each point {coordinates} coordinates.")
    return [flat[n : n + coordinates] for n in range(0, len(flat), coordinates)]


def read_lines(lines: Sequence[str]) -> Sheet:
    def measured() -> Iterator[_Measured]:
        for line, text in enumerate(lines, 1):
            if text.strip():
                one = json.loads(text.replace(';"', ',"'))  # the TaLPas form has semicolons
                values = one["value"] if isinstance(one["value"], list) else [one["value"]]
                point = one.get("params") or one["parameters"]
                yield _Measured(line, point, one.get("callpath", ""), one.get("metric", ""), values)

    return _sheet(measured())


def read_json(data: Mapping[str, Any]) -> Sheet:
    if isinstance(data["measurements"], list):
        return _sheet(_by_ids(data))
    return _sheet(
        _Measured(n, dict(zip(data["parameters"], one["point"], strict=True)), *key, one["values"])
        for path, metrics in data["measurements"].items()
        for key in ((path, metric) for metric in metrics)
        for n, one in enumerate(metrics[key[1]], 1)
    )


def _by_ids(data: Mapping[str, Any]) -> Iterator[_Measured]:
    paths, metrics, names = (
        {one["id"]: one["name"] for one in data[key]}
        for key in ("callpaths", "metrics", "parameters")
    )
    points = {
        one["id"]: {
            names[pair["parameter_id"]]: pair["parameter_value"]
            for pair in one["parameter_value_pairs"]
        }
        for one in data["coordinates"]
    }
    for number, one in enumerate(data["measurements"], 1):
        path, metric = paths[one["callpath_id"]], metrics[one["metric_id"]]
        yield _Measured(number, points[one["coordinate_id"]], path, metric, [one["value"]])


def _sheet(measured: Iterable[_Measured]) -> Sheet:
    """A column for each call path and metric, and a row for each repeat of a point."""
    every = list(measured)
    several = len({one.path for one in every}) > 1
    records: dict[tuple[str, int], tuple[int, dict[str, object]]] = {}
    repeats: dict[tuple[str, str], int] = defaultdict(int)
    figures: dict[str, _Measured] = {}
    for one in every:
        metric, point = one.metric or "time", repr(sorted(one.point.items()))
        figures[heading := f"{one.path} {metric}" if several else metric] = one
        for value in one.values:
            repeats[point, heading] += 1
            key = (point, repeats[point, heading])
            records.setdefault(key, (one.line, dict(one.point)))[1][heading] = value
    timed = {
        one.path: heading
        for heading, one in figures.items()
        if words.name(one.metric or "time") == words.TIME
    }
    time = next((timed[path] for path in _WHOLE if path in timed), "")
    return of_records(list(records.values()), figures, time)
