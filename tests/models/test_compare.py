import json

import numpy as np
import pytest
from scipy import stats
from synthetic import forge

import mpiperf
from mpiperf import InputError, analysis
from mpiperf.models.intervals import change_interval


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


def test_the_interval_is_welchs():
    before, after = [1.0, 1.2, 1.1], [1.5, 1.1, 1.9, 1.4]
    bounds = stats.ttest_ind(np.log(after), np.log(before), equal_var=False).confidence_interval()

    assert change_interval(before, after)[1:] == pytest.approx(100 * np.expm1(bounds))
