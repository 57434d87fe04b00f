"""Which runs a prediction takes for one case."""

import numpy as np
import pytest
from synthetic import forge, made_by

import mpiperf
from mpiperf import InputError, analysis


def lone_run(folder, step_s, kernels=("work",), **meta):
    meta = {"target": "solver.py", "points": 0, "params": {}} | meta
    path = folder / f"{len(list(folder.iterdir()))}.h5"
    forge(path, np.full((1, 3, len(kernels)), step_s / len(kernels)), kernels, **meta)


def test_runs_with_other_arguments_are_other_cases(tmp_path):
    for size in (1, 8):
        lone_run(tmp_path, size, **made_by("solver.py", f"--size={size}"))
    results = mpiperf.load(tmp_path)

    with pytest.raises(InputError, match="give --set command="):
        analysis.predict(results)
    assert analysis.predict(results, command="size=8")["step_s"].item() == pytest.approx(8)


def test_runs_under_a_heavy_profiler_are_used_only_if_asked_for(tmp_path):
    for profiler, step_s in {"timers": 1, "timers+mpi": 1, "cprofile": 3}.items():
        lone_run(tmp_path, step_s, profiler=profiler)
    results = mpiperf.load(tmp_path)

    assert analysis.predict(results)["step_s"].item() == pytest.approx(1)
    assert analysis.predict(results, profiler="cprofile")["step_s"].item() == pytest.approx(3)


def test_a_parameter_may_be_called_threads(tmp_path):
    for threads in (1, 2, 4):
        lone_run(tmp_path, 1 / threads, params={"threads": threads})

    found = analysis.predict(mpiperf.load(tmp_path), threads=3)
    assert found["step_s"].item() == pytest.approx(1 / 3)


def test_sizes_with_different_kernels_share_only_a_curve_of_the_whole_step(tmp_path):
    for n in (1, 2, 4, 8):
        lone_run(tmp_path, n, ["fused"] if n > 2 else ["fft", "update"], params={"n": n})

    found = analysis.predict(mpiperf.load(tmp_path), n=6).iloc[0]
    assert found["step_s"] == pytest.approx(6)
    assert [model["model"] for model in found["models"]] == ["curve"]
