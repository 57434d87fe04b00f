"""Any valid study file, with planted launches, is shown, reported and exported."""

import io
import json
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from played import play

from mpiperf import InputError, analysis
from mpiperf.report import document, exports, html, terminal, topics
from mpiperf.report.gate import failures
from mpiperf.store.share import write_copy

# Names that are also those of our own columns, and text that means something to some format.
NAMES = st.sampled_from(["n", "p", "target", "binding", "steps", "run", "kernel", "metric", "a-b"])
VALUES = st.sampled_from([0, 1, 64, 2.5, True, "64x64", "<b>", "=1", "$x^$", "é", ""])


def some(values, most=2):
    return st.lists(values, min_size=1, max_size=most, unique=True)


@st.composite
def studies(draw):
    params = draw(st.dictionaries(NAMES, some(VALUES), max_size=2))
    keys = {"command": ["echo", *(f"{{{name}}}" for name in params)], "params": params, "blocks": 2}
    keys |= draw(
        st.sampled_from(
            [
                {},
                {"ranks": [1, 2]},
                {"threads": [1, 2]},
                {"ranks": 2, "nodes": [1, 2]},
                {"ranks": [1, 2], "weak": {"w": [1, 2]}, "env": {"W": "{w}"}},
            ]
        )
    )
    keys |= draw(
        st.sampled_from(
            [
                {"blocks": 1},
                {},
                {"profilers": "timers", "method": "launches"},
                {"variant": {"a": {}, "timers": {"env": {"X": "<1>"}}}},
                {"variant": {"baseline": {}, "b": {}}, "decide_by": "work"},
            ]
        )
    )
    metric = {"pattern": r"^figure (\S+)", "better": draw(st.sampled_from(["lower", "higher"]))}
    keys["metric"] = draw(st.dictionaries(NAMES, st.just(metric), max_size=1))
    keys["check"] = draw(st.dictionaries(NAMES, st.just({"pattern": "^fine"}), max_size=1))
    return keys


@pytest.mark.thorough
@settings(max_examples=12, phases=[Phase.generate])  # to shrink a study would take minutes
@given(studies(), st.sampled_from([1, 50]), st.sampled_from([3, 0, -1, "nan"]), st.integers(0, 3))
def test_any_study_is_shown_reported_and_exported(keys, steps, figure, failing):
    def launch(run):
        fails = run.case.number == failing and (run.arm.is_later_variant or not run.arm.variant)
        return {"steps": steps, "output": f"figure {figure}\n{'' if fails else 'fine'}"}

    with tempfile.TemporaryDirectory() as folder:
        try:
            results = play(Path(folder), keys, launch, most_blocks=3)
        except InputError as refusal:
            assert figure == "nan" and keys["metric"] and "which is no number" in str(refusal)
            return
        sections = topics.build(results)
        shown = json.loads(json.dumps(document.as_json(sections), allow_nan=False))
        terminal.show(sections)
        terminal.summarise(sections, "")
        page = html.page(sections, "any")
        write_copy(results, Path(folder, "copy"))
        failures(results, 1, 1)

        assert len(shown["cases"]) == len(results.cases) and "<b>" not in page
        assert results.runs.columns.is_unique and analysis.cases(results).columns.is_unique
        for table in ("runs", "ranks", *topics.tables()):
            exports.write_csv(results, stream := io.StringIO(), table)
            if table in ("runs", "cases"):
                rows = pd.read_csv(io.StringIO(stream.getvalue()))
                assert len(rows) == len(results.all if table == "runs" else results.cases)
        try:
            exports.write_extrap(results, stream := io.StringIO())
        except InputError as refusal:
            assert "Extra-P" in str(refusal)
        else:
            points = {str(json.loads(line)["params"]) for line in stream.getvalue().splitlines()}
            assert len(points) == sum(bool(case.timed) for case in results.cases)


def test_ranks_and_a_parameter_named_p_stay_apart(tmp_path):
    keys = {"command": ["echo", "{p}"], "ranks": [1, 2], "params": {"p": [3, 4]}, "blocks": 1}
    results = play(tmp_path, keys, lambda run: {})
    exports.write_extrap(results, stream := io.StringIO())

    points = [json.loads(line)["params"] for line in stream.getvalue().splitlines()]
    assert {(one["p"], one["params.p"]) for one in points} == {(1, 3), (1, 4), (2, 3), (2, 4)}
    assert list(results.runs["p"]) == list(analysis.cases(results)["p"]) == [3, 3, 4, 4]
    assert list(results.ranks["rank"]) == [0, 0, 1] * 2 and set(results.ranks["host"]) == {"node1"}
    with pytest.warns(UserWarning, match="Did you mean 'ranks'"):
        assert results.table("rank").empty
