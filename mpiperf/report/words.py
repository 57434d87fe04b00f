"""Numbers and cases as text. A missing number is an empty cell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

_TIME_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))


def _unit(value: float, units: Sequence[tuple[float, str]]) -> tuple[float, str]:
    return next((pair for pair in units if abs(value) >= 0.9995 * pair[0]), units[-1])


def time_unit(value: float) -> tuple[float, str]:
    """The unit that suits a time in seconds, as (its length in seconds, its symbol)."""
    return _unit(value, _TIME_UNITS)


def _scaled(value: float, units: Sequence[tuple[float, str]], sign: str = "") -> str:
    if pd.isna(value):
        return ""
    scale, unit = _unit(value, units)
    digits = ",.0f" if abs(value) / scale >= 99.95 or unit == "B" else "#.3g"
    return f"{value / scale:{sign}{digits}} {unit}"


def seconds(value: float, sign: str = "") -> str:
    if value == 0:
        return "0 s"
    return _scaled(value, _TIME_UNITS, sign)


def size(value: float, sign: str = "") -> str:
    return _scaled(value, ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")), sign)


def count(value: float) -> str:
    return "" if pd.isna(value) else f"{value:,.0f}"


def percent(value: float, sign: str = "+") -> str:
    return "" if pd.isna(value) else f"{value:{sign}.{2 if abs(value) < 10 else 1}f}%"


def between(estimate: str, low: str, high: str) -> str:
    """An estimate with its interval, if it has one."""
    return f"{estimate} ({low} to {high})" if low and high else estimate


def plus_minus(estimate: str, error: str) -> str:
    return f"{estimate} ± {error}" if estimate and error else estimate


def placement(case: Mapping[str, Any]) -> str:
    """Nodes × ranks on each. Nodes that are only parts of one host always say so."""
    if case["emulated_nodes"]:
        return f"{case['emulated_nodes']} × {case['ranks_per_node']} emulated on one host"
    return f"{case['nodes']} × {case['ranks_per_node']}"


def case_labels(cases: Sequence[Mapping[str, Any]]) -> list[str]:
    """A short name for each case, from what differs between them; "" if there is only one."""
    layout = ("target", "ranks", "nodes", "emulated_nodes", "threads", "binding")
    described = [{**{key: case.get(key) for key in layout}, **case["params"]} for case in cases]
    # A parameter that only one program has differs from nothing in the others.
    values: dict[tuple[Any, str], set[str]] = defaultdict(set)
    for facts in described:
        for key, value in facts.items():
            values[None if key in layout else facts["target"], key].add(repr(value))
    labels = [
        " ".join(
            str(value) if key == "target" else f"{key}={value}"
            for key, value in facts.items()
            if len(values[None if key in layout else facts["target"], key]) > 1
        )
        for facts in described
    ]

    # The same case in two studies is told apart by the study's number.
    studies = list(dict.fromkeys(case["study"] for case in cases))
    distinct = {(case["study"], case["case"]) for case in cases}
    if len(set(labels)) == len(distinct) or len(studies) == 1:
        return labels
    return [
        f"#{studies.index(case['study']) + 1} {label}".strip()
        for case, label in zip(cases, labels, strict=True)
    ]
