"""A traced run as a timeline, in the Trace Event JSON that Perfetto opens."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core import InputError, Method, Run
from ..profilers.interface import NoProfile
from ..profilers.pmpi.read import output as files
from ..store import migrate
from ..store.results import Results

_LISTED_RUNS = 3


def export(results: Results, path: Path) -> list[str]:
    """Write the one traced case of these results. Returns what its reader should know."""
    run, notes = _traced_run(results)
    found = _summaries(Path(run.path), run.case.layout.ranks)
    with path.open("w", encoding="ascii") as stream:
        stream.writelines(_document(found))

    if dropped := sum(summary.dropped for summary in found):
        notes.append(f"The trace reached max_events, and lacks {dropped:,} later events.")
    if error := max(a.error for summary in found for a in summary.alignments):
        notes.append(f"Clocks are aligned to within {error / 1000:.3g} µs of rank 0's.")
    return notes


def _traced_run(results: Results) -> tuple[Run, list[str]]:
    runs = [run for run in results.all if "trace" in run.tables]
    if not runs:
        raise InputError("a timeline needs a traced run: make one with --profiler trace.")
    # An arm that takes turns sleeps for most of its timeline.
    runs = [run for run in runs if run.method != Method.TURNS] or runs
    cases = {(run.study, run.case.number, run.arm): run for run in runs}
    if len(cases) > 1:
        paths = ", ".join(run.path for run in list(cases.values())[:_LISTED_RUNS])
        raise InputError(
            f"a timeline shows one run, and {len(cases)} cases or profilers were traced: "
            f"give one run's file, such as {paths}."
        )
    run = runs[-1]
    notes = [f"Of {len(runs)} traced runs, this is {run.path}."] if len(runs) > 1 else []
    if run.method == Method.TURNS:
        notes.append("The run took turns: it slept in the gaps between its steps.")
    return run, notes


def _summaries(run_file: Path, ranks: int) -> list[files.Summary]:
    lone, in_study = run_file.with_suffix(".output"), run_file.with_suffix("") / "profile"
    folder = lone if lone.is_dir() or not in_study.parent.is_dir() else in_study
    if not any(folder.glob(f"{files.PREFIX}-*")):
        raise InputError(f"the events of {run_file} are not in {folder}: copy that folder too.")
    try:
        found = files.summaries(folder, migrate.trace_summary)
        for summary in found:
            summary.check_events()
        if missing := set(range(ranks)) - {summary.rank for summary in found}:
            raise NoProfile(f"it lacks rank {min(missing)}")
    except NoProfile as problem:
        raise InputError(f"the trace in {folder} is damaged: {problem}.") from None
    return found


def _document(found: Sequence[files.Summary]) -> Iterator[str]:
    origin_ns = min(int(s.aligned_ns(np.array(s.ticks[:1]))[0]) for s in found)
    labels = (json.dumps(label) for summary in found for label in _labels(summary, origin_ns))
    yield '{"displayTimeUnit":"ns","traceEvents":[\n' + ",\n".join(labels)
    for summary in found:
        yield from _slices(summary, origin_ns)
    yield "\n]}\n"


def _ids(summary: files.Summary, thread: int) -> dict[str, int]:
    """Perfetto takes 0 for the idle task, and needs a thread's id to be unique among processes."""
    return {"pid": summary.rank + 1, "tid": summary.rank + 1 + thread * summary.ranks}


def _labels(summary: files.Summary, origin_ns: int) -> Iterator[dict[str, object]]:
    def label(kind: str, thread: int, **values: Any) -> dict[str, object]:
        return {"ph": "M", "name": kind, **_ids(summary, thread), "args": values}

    yield label("process_name", 0, name=f"rank {summary.rank} on {summary.host}")
    yield label("process_sort_index", 0, sort_index=summary.rank)
    for thread in range(summary.threads):
        yield label("thread_name", thread, name=f"thread {thread}" if thread else "main")
    if summary.dropped:
        end_us = summary.aligned_ns(np.array([summary.cut_off]), origin_ns)[0] / 1000
        name = f"max_events reached: {summary.dropped:,} later events are missing"
        yield {"ph": "i", "s": "p", "name": name, "ts": end_us, **_ids(summary, 0)}


def _slices(summary: files.Summary, origin_ns: int) -> Iterator[str]:
    """A chunk at a time, so that a trace of any length fits in memory."""
    kinds = {files.STEP_EVENT: ("step", "step"), files.FLUSH_EVENT: ("trace", "trace flush")}
    named = [*(("mpi", n) for n in summary.calls), *(("region", n) for n in summary.regions)]
    heads = {
        what: f',\n{{"ph":"X","cat":"{kind}","name":{json.dumps(name)}'
        for what, (kind, name) in (kinds | dict(enumerate(named))).items()
    }
    lanes = ['"pid":{pid},"tid":{tid}'.format(**_ids(summary, t)) for t in range(summary.threads)]
    for chunk in summary.event_chunks():
        begins = summary.aligned_ns(chunk["begin"], origin_ns)
        lengths = summary.aligned_ns(chunk["end"], origin_ns) - begins
        columns = (chunk["what"], chunk["thread"], begins / 1000, lengths / 1000, chunk["bytes"])
        yield "".join(
            f'{heads[what]},{lanes[thread]},"ts":{begin:.3f},"dur":{length:.3f}'
            + (f',"args":{{"bytes":{size}}}}}' if size > 0 else "}")
            for what, thread, begin, length, size in zip(
                *(c.tolist() for c in columns), strict=True
            )
        )
