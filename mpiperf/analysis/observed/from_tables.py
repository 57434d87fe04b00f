"""Cases from tables: of whole times, or of kernels and chains that a code looped itself."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...core import InputError, Scaling, unknown
from ...core.chains import Chain, refuse_circular, windows
from ...store.tables.columns import Line
from .case import Counted, Observed, Sample

MAX_KERNELS = 500
_JOINS = r"\s*(?:\+|->|→|>|,)\s*"
_PER_ROW = ("run", "position", "passes", "held_out")
_NO, _YES = ("", "0", "no", "n", "false", "f", "-"), ("1", "yes", "y", "true", "t", "x")


def from_rows(rows: Sequence[Line]) -> list[Observed]:
    groups: dict[tuple[Any, ...], list[Line]] = defaultdict(list)
    filled = {name for row in rows for name, cell in row.cells.items() if cell != ""}
    for row in rows:
        facts = {name: cell for name, cell in row.cells.items() if name not in _PER_ROW}
        for name, cell in facts.items():
            if cell == "" and name in filled:
                raise InputError(f"line {row.line} has no {name}: give it in every row.")
        key = tuple((name, str(cell).lower()) for name, cell in facts.items())
        groups[key].append(row)
    if len(groups) == len(rows) > 1 and not all(row.is_whole for row in rows):
        raise InputError(
            f"every row is a case of its own, as the columns {', '.join(rows[0].cells)} are taken "
            "for parameters: delete those that are not. If the rows are whole times, name each "
            "step, or name the columns to read with --column."
        )
    spellings = {name.lower(): name for row in reversed(rows) for name in _names(row)}
    return [_case(group, spellings) for group in groups.values()]


def _names(row: Line) -> list[str]:
    return re.split(_JOINS, " ".join(row.kernels.split()))


def _count(row: Line, name: str, default: int) -> int:
    value = row.cells.get(name, "")
    if value != "" and not (isinstance(value, int) and value >= 1):
        raise InputError(f"line {row.line}: {name} is {value!r}: give a whole number, 1 or more.")
    return int(value or default)


def _held_out(row: Line) -> bool:
    text = str(row.cells.get("held_out", "")).lower()
    if text not in _NO + _YES:
        raise InputError(f"line {row.line}: held_out is {text!r}: write yes or no.")
    return text in _YES


def _case(rows: Sequence[Line], spellings: Mapping[str, str]) -> Observed:
    runs: dict[object, list[Line]] = defaultdict(list)
    repeats = all(row.is_whole for row in rows)
    for number, row in enumerate(rows):
        runs[number if repeats else row.cells.get("run")].append(row)
    read = [_run(run, spellings) for run in runs.values()]
    order = read[0][0]
    for (other, _), run in zip(read, runs.values(), strict=True):
        if other != order:
            raise InputError(
                f"the run that begins on line {run[0].line} lists {' '.join(other) or 'no kernel'}"
                f", and the case's first lists {' '.join(order)}: list the same in each."
            )

    first = rows[0]
    ranks, per_node, counted = _layout(first)
    params = {k: v for k, v in first.cells.items() if k not in _PER_ROW and v != ""}
    for name in ("ranks", "ranks_per_node", "nodes"):
        params.pop(name, None)
    target, machine = (str(params.pop(name, "table")) for name in ("app", "machine"))
    stated = str(params.get("scaling")).lower()
    scaling = Scaling(stated) if stated in (Scaling.STRONG, Scaling.WEAK) else None
    return Observed(
        target,
        params,
        ranks,
        per_node,
        [
            one if first.kernels and not first.measure else Sample(wall_s=one.step_s)
            for _, one in read
        ],
        {"machine": machine},
        held_out=any([_held_out(row) for row in rows]),  # noqa: C419  (each row is checked)
        order=order,
        counted=counted,
        measure=first.measure,
        tabled=not first.kernels,
        scaling=scaling,
    )


def _layout(row: Line) -> tuple[int, int, Counted]:
    """The ranks, and those on a node."""
    ranks, nodes, per_node = (_count(row, n, 0) for n in ("ranks", "nodes", "ranks_per_node"))
    if not (nodes or per_node):
        return ranks or 1, ranks or 1, Counted.RANKS if ranks else Counted.NEITHER
    if not (ranks or per_node):
        return nodes, 1, Counted.NODES
    ranks = ranks or (nodes or 1) * per_node
    per_node = -(-ranks // nodes) if nodes else min(ranks, per_node)
    if nodes and -(-ranks // per_node) != nodes:
        raise InputError(
            f"line {row.line}: {ranks} ranks do not fill {nodes} nodes. If they are a node's, give "
            "--column nodes=HEADING --column ranks_per_node=HEADING --column time=HEADING."
        )
    return ranks, per_node, Counted.BOTH


def _run(rows: Sequence[Line], spellings: Mapping[str, str]) -> tuple[Chain, Sample]:
    """One run's step, from the order of its lone kernels, and its times."""
    times: dict[Chain, list[float]] = defaultdict(list)
    lines: dict[Chain, int] = {}
    lone: list[tuple[Line, str]] = []
    for row in rows:
        chain = () if row.is_whole else tuple(spellings[name.lower()] for name in _names(row))
        if chain in times and "position" not in row.cells:
            raise InputError(
                f"line {row.line} gives {row.kernels} again, after line {lines[chain]}. If it is a "
                "repeated measurement, number them in a column run; if the kernel comes twice in a "
                "step, number the lone kernels in a column position."
            )
        times[chain].append(row.time_s / _count(row, "passes", 1))
        lines.setdefault(chain, row.line)
        if len(chain) == 1:
            lone.append((row, chain[0]))

    order = _order(lone)
    loops = {chain: sum(values) / len(values) for chain, values in times.items()}
    step_s = loops.pop((), math.nan)
    _check_names(order, lines)
    _check_chains(order, {chain: lines[chain] for chain in loops if len(chain) > 1})
    return order, Sample(step_s, loops)


def _order(lone: Sequence[tuple[Line, str]]) -> Chain:
    if len(lone) > MAX_KERNELS:
        raise InputError(f"a step has {len(lone):,} kernels, and the limit is {MAX_KERNELS}.")
    placed: dict[float, str] = {}
    for row, name in lone:
        position = row.cells.get("position", row.line)
        if isinstance(position, str) or position in placed:
            raise InputError(
                f"line {row.line}: position is {position!r}: give each lone kernel its own number."
            )
        placed[position] = name
    return tuple(placed[position] for position in sorted(placed))


def _check_names(order: Chain, lines: Mapping[Chain, int]) -> None:
    """A chain typed as AB, A-B or "A B" would pass for a kernel, and be summed as one."""
    for name in order:
        if re.fullmatch(r"(grand |sub)?(totals?|sum|all)( time)?:?", name.lower()):
            raise InputError(
                f"line {lines[name,]}: {name} may be a sum of other rows. Delete it; or, if it is "
                "a measured whole step, name it step; or, if it is a kernel, rename it."
            )
        for first in order:
            rest = name.removeprefix(first).lstrip(" -_/&;.")
            if name != first and name.startswith(first) and rest in order:
                raise InputError(
                    f"line {lines[name,]}: {name} looks like a chain: write it as {first}+{rest}. "
                    "If it is a kernel, give it another name."
                )


def _check_chains(order: Chain, lines: Mapping[Chain, int]) -> None:
    for chain, line in lines.items():
        for name in chain:
            if name not in order:
                raise InputError(
                    f"line {line}: {unknown('kernel', name, order)} Each needs a row of its own."
                )
    for length in sorted({len(chain) for chain in lines}):
        given = {chain: line for chain, line in lines.items() if len(chain) == length}
        line = min(given.values())
        try:
            refuse_circular(length, order)
        except InputError as error:
            raise InputError(f"line {line}: {error} Name the whole step's row step.") from None
        needed = windows(order, length)
        for chain in [chain for chain in given if chain not in needed][:1]:
            raise InputError(
                f"line {given[chain]}: {'+'.join(chain)} are not adjacent in {' '.join(order)}: "
                "list the lone kernels in the order of a step, or number them in a column position."
            )
        if missing := dict.fromkeys("+".join(chain) for chain in needed if chain not in given):
            raise InputError(
                f"the case of line {line} lacks {', '.join(missing)}: give the chain that begins "
                "at every kernel. The last ones wrap round to the start of the step."
            )
