import numpy as np
import pytest
from synthetic import forge

import mpiperf
from mpiperf import analysis
from mpiperf.cli.sources import read_cases
from mpiperf.report.figures import render
from mpiperf.report.sections import scaling as section
from mpiperf.store.tables.columns import ColumnChoice

RATE = {
    "purpose": "metric",
    "name": "rate",
    "pattern": "(x)",
    "unit": "steps/s",
    "better": "higher",
}


def step_s(n, ranks):
    return 1e-3 * n**2 * (0.1 + 0.9 / ranks)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each block has a speed of its own, which all its cases share."""
    folder = tmp_path_factory.mktemp("study")
    cases = [(2, 1), (4, 1), (8, 1), (8, 2), (8, 4)]
    for number, (n, ranks) in enumerate(cases):
        for block, slower in enumerate((1 / 1.2, 1.2)):
            time_s = slower * step_s(n, ranks)
            meta = {"study": "one", "case": number, "block": block, "params": {"n": n}, "points": 0}
            meta |= {"target": "solver", "patterns": [RATE], "metrics": {"rate": 1 / time_s}}
            forge(folder / f"{number}-{block}.h5", np.full((ranks, 3, 1), time_s), ["work"], **meta)
    return mpiperf.load(folder)


def rows(sections, along):
    return [row for row in sections[0].data["scaling_series"] if row["along"] == along]


@pytest.mark.parametrize("metric", ["rate", "step", "work"])
def test_a_study_scales_alike_by_a_time_and_by_its_rate(results, metric):
    found = section.of_metric(results, metric)
    last = rows(found, "ranks")[-1]
    assert last["value"] == pytest.approx(step_s(8, 4) ** (-1 if metric == "rate" else 1))
    assert [last["speed_up"], last["efficiency"]] == pytest.approx([1 / 0.325, 0.25 / 0.325])
    assert last["efficiency_low"] == pytest.approx(last["efficiency"])  # the blocks' drift cancels
    assert last["value_low"] < last["value"] / 1.2
    assert [row["exponent"] for row in rows(found, "n")[1:]] == pytest.approx([2, 2])


def test_a_rate_is_predicted_with_its_band_the_right_way_up(results):
    (found,) = analysis.predict(results, 1, metric="rate", n=16).to_dict("records")
    assert found["value"] == pytest.approx(1 / step_s(16, 1))
    assert found["value_low"] < found["value"] < found["value_high"]
    assert (found["metric"], found["unit"], found["wall_s"]) == ("rate", "steps/s", None)


def of_table(tmp_path, text, **columns):
    (tmp_path / "t.csv").write_text(text)
    return section.of_tables(*read_cases([tmp_path / "t.csv"], ColumnChoice(columns)))


@pytest.mark.parametrize(
    ("text", "columns", "scaling", "efficiency"),
    [
        ("ranks,time,iterations\n1,8,10\n2,5,20\n4,4,40", {}, "strong", 0.5),
        ("ranks,time,atoms\n1,8,10\n2,10,20", {}, "weak", 0.8),
        ("threads,time\n1,8\n2,5\n4,4", {}, "strong", 0.5),
        ("p,n,f\n1,5,10\n4,20,32", {"ranks": "p", "size": "n", "rate": "f"}, "weak", 0.8),
        ("p,n,f\n1,5,10\n4,20,8", {"ranks": "p", "size": "n", "rate": "f"}, "weak", 0.8),
    ],
)
def test_a_table_is_held_to_the_right_ideal(tmp_path, text, columns, scaling, efficiency):
    last = of_table(tmp_path, text, **columns)[0].data["scaling_series"][-1]
    assert (last["scaling"], last["efficiency"]) == (scaling, pytest.approx(efficiency))


def test_a_flat_time_alone_is_not_taken_for_weak_scaling(tmp_path):
    last = of_table(tmp_path, "nodes,time\n1,8\n2,9\n4,10")[0].data["scaling_series"][-1]
    assert last["scaling"] is None


def test_repeats_give_intervals_and_each_series_its_line(tmp_path):
    lines = [
        f"{p},_{s},{k * (8 + r) / p}" for p in (1, 2) for k, s in enumerate("ab", 1) for r in (0, 1)
    ]
    (found,) = of_table(tmp_path, "\n".join(["ranks,solver,time", *lines]))
    last = found.data["scaling_series"][-1]
    assert last["speed_up_low"] < last["speed_up"] == pytest.approx(2)
    assert b"solver=_b" in render(found.figures[0], "svg")
