import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from synthetic import changed, forge, made_by

import mpiperf
from mpiperf import InputError, analysis
from mpiperf.core import Arm
from mpiperf.stats.intervals import change_interval


def study(folder, kernels, sizes=(8, 16), blocks=5):
    rng = np.random.default_rng(len(folder.name))
    for case, n in enumerate(sizes):
        for block in range(blocks):
            times = n * np.array([*kernels.values()]) * rng.normal(1, 0.005, len(kernels))
            place = {"study": folder.name, "case": case, "block": block, "params": {"n": n}}
            forge(folder / f"{case}-{block}.h5", [np.tile(times, (6, 1))], kernels, **place)
    return mpiperf.load(folder)


def test_the_kernel_that_changed_is_found_and_fails_the_gate(cli):
    study(cli.folder / "old", {"fft": 0.003, "halo": 0.001, "gone": 0.001})
    study(cli.folder / "newer", {"fft": 0.003, "halo": 0.0012, "added": 0.001}, sizes=(16, 8))

    done = cli("compare", "old", "newer", "--fail-above", 10, "--json", status=1)
    rows = {r["name"]: r for r in json.loads(done.stdout)["compare"] if r["params"] == {"n": 8}}
    assert rows["halo"]["percent"] == pytest.approx(20, abs=1)
    assert rows["step"]["percent"] == pytest.approx(4, abs=1)
    assert abs(rows["fft"]["percent"]) < 1
    assert rows["gone"]["percent"] is None and rows["added"]["a_s"] is None
    assert done.stderr.endswith(": halo.\n")
    assert "slower in B" in cli("compare", "old", "newer", "--fail-above", 25).stdout


def test_lone_runs_give_no_interval_and_unlike_studies_no_table(tmp_path):
    a = study(tmp_path / "a", {"fft": 1.0}, sizes=[8], blocks=1)
    b = study(tmp_path / "b", {"fft": 1.0}, sizes=[16, 32], blocks=1)

    assert analysis.compare(a, a)["ci_low"].isna().all()
    with pytest.raises(InputError, match="no case in common"):
        analysis.compare(a, b)


def test_lone_runs_with_other_arguments_do_not_pool(tmp_path):
    for side, factor in (("a", 1), ("b", 1.1)):
        for size in (1, 8):
            times = np.full((1, 3, 1), factor * size)
            forge(tmp_path / side / f"{size}.h5", times, ["k"], **made_by("x.py", str(size)))

    table = analysis.compare(*(mpiperf.load(tmp_path / side) for side in "ab")).query("name == 'k'")
    assert list(table["a_s"]) == pytest.approx([1, 8])
    assert list(table["percent"]) == pytest.approx([10, 10])
    assert [params["command"] for params in table["params"]] == ["x.py 1", "x.py 8"]


def test_whole_runs_of_different_lengths_do_not_pool(tmp_path):
    results = study(tmp_path, {"fft": 1.0}, blocks=2)
    unmarked = changed(
        results,
        lambda run: {
            "case": replace(run.case, params={"steps": run.case.params["n"]}),
            "times": replace(run.times, steps=0, loop_s=np.nan),
        },
    )

    assert list(analysis.compare(unmarked, unmarked).query("kind == 'run'")["a_blocks"]) == [2, 2]


def test_a_time_per_step_is_not_set_against_a_total(tmp_path):
    a = study(tmp_path, {"fft": 1.0}, sizes=[8], blocks=2)
    in_set_up = changed(a, lambda run: {"kernels": {**run.kernels, "mean_step_s": np.zeros(1)}})

    table = analysis.compare(a, in_set_up).query("name == 'fft'")
    assert list(table["per"]) == ["step", "run"] and table["percent"].isna().all()


def test_what_differs_between_two_lone_cases_is_named(tmp_path):
    a, b = (study(tmp_path / f"{n}", {"fft": 1.0}, sizes=[n], blocks=1) for n in (8, 16))
    b = changed(b, lambda run: {"arm": Arm("cprofile")})

    assert analysis.compare(a, b)["differences"][0] == [
        "n is 8 in A and 16 in B",
        f"profiler is {a.runs['profiler'][0]} in A and cprofile in B",
    ]


def test_the_interval_is_welchs():
    before, after = [1.0, 1.2, 1.1], [1.5, 1.1, 1.9, 1.4]
    bounds = stats.ttest_ind(np.log(after), np.log(before), equal_var=False).confidence_interval()

    assert change_interval(before, after)[1:] == pytest.approx(100 * np.expm1(bounds))
