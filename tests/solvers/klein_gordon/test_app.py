"""The app as users meet it: what is refused before a launch, and the FFT study."""

import re

import pytest
from harness import ROOT

from mpiperf import InputError
from mpiperf.apps import plan_case
from mpiperf_solvers.klein_gordon import app


@pytest.mark.parametrize(
    ("params", "ranks", "message"),
    [
        ({"n": "17x10x9", "fft": "slab"}, 11, "use at most 10 ranks"),
        ({"n": 4}, 7, "use a rank count of 6 or 8,"),
        ({"n": 4}, 10**9, "use a rank count of 12,"),
        ({"n": 4, "process_grid": "6x1"}, 6, "use 3x2, 2x3 or auto"),
        ({"process_grid": "2x2"}, 3, "use 3x1, 1x3 or auto"),
        ({"process_grid": "2x2", "fft": "slab"}, 4, "use 4x1 or auto"),
        ({"process_grid": 4}, 4, 'such as "4x2"'),
        ({"n": "64x64"}, 1, "give one size"),
        ({"n": 0}, 1, "give one size"),
        ({"n": 6.5}, 1, "give one size"),
        ({"n": 10**30}, 1, "each from 1 to 1,048,576"),
        ({"dt": "nan"}, 1, "give a time step"),
        ({"fft": "fftw"}, 1, "auto, fused, ffte, slab, 2decomp"),
        ({"fft": "2decomp", "exchange": "window"}, 1, "use fft = fused or ffte"),
        ({"breakdown": "sure"}, 1, "give true or false"),
        ({"device": "gpu", "engine": "scipy"}, 1, "use auto, or device = cpu"),
        ({"engine": "simd", "n": 38}, 1, "no prime factor above 17"),
        ({"engine": "simd", "n": "8x8x9"}, 1, "an even last size"),
        ({"device": "gpu", "n": 4}, 6, "use at most 4 ranks"),
    ],
)
def test_what_cannot_run_is_refused_with_values_that_work(params, ranks, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan_case(app, params, ranks)


def test_values_are_taken_as_people_type_them():
    given = {"n": "17 × 10 X 9", "fft": " FFTE", "process_grid": "2 X 3", "breakdown": "True"}
    plan = plan_case(app, given, 6)
    assert plan.points == 17 * 10 * 9
    assert [plan.params[name] for name in given][1:] == ["ffte", "2x3", True]


@pytest.mark.parametrize(
    ("fft", "n", "engine"),
    [("fused", 48, "simd"), ("fused", 38, "fftw"), ("ffte", 48, "fftw"), ("auto", 48, "auto")],
)
def test_a_case_names_the_engine_that_it_will_get(fft, n, engine):
    assert plan_case(app, {"fft": fft, "n": n}, 1).params["engine"] == engine


def test_a_grid_that_will_not_fit_is_refused_before_any_launch(cli):
    done = cli("run", "-n", 1, "--set", "n=20000", "-o", "run.h5", "klein-gordon", status=2)
    assert "GB on each node" in done.stderr
    assert not list(cli.folder.iterdir())


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("exchange", "kernels", "calls"),
    [
        ("overlap", ["transpose_back+cube_planes", "transpose+update_lines"], ["MPI_Startall"]),
        ("rma", ["cube_planes", "transpose+update_lines+transpose_back"], ["MPI_Get", "MPI_Put"]),
    ],
)
def test_a_profiler_sees_all_that_a_woven_transpose_moves(each_mpi, exchange, kernels, calls):
    sets = ["--set", "n=16", "--set", "steps=5", "--set", f"exchange={exchange}"]
    under = ["--oversubscribe", "--profiler", "timers+mpi"]
    done = each_mpi("run", "-n", 2, *under, *sets, "klein-gordon")
    shown = each_mpi.show("run.h5")

    assert "MPICH:" not in done.stdout + done.stderr  # it lists each request that was never freed
    assert set(shown["kernels"]) == set(kernels)
    rows = [row for row in shown["mpi_by_region"] if row["region"] in kernels]
    moved = sum(row["bytes"] for row in rows if row["name"] in calls)
    # Half of the spectrum changes hands twice in a step, in padded layers. Both ends count a send.
    least = 5 * 16 * 16 * 9 * 16 * {"overlap": 2, "rma": 1}[exchange]
    assert least <= moved < 1.1 * least


@pytest.mark.thorough
def test_the_fft_job_splits_every_step_and_compares_every_pair(cli):
    job = (ROOT / "jobs" / "fft.toml").read_text()
    for key, value in {"ranks": "2\noversubscribe = true\nblocks = 2", "n": 16}.items():
        job = re.sub(f"(?m)^{key} = .*", f"{key} = {value}", job)
    cli("study", cli.write("fft.toml", job), "-o", "out")
    shown = cli.show("out")
    found = shown["fft"]
    assert (len(found["parts"]), len(found["comparisons"])) == (3, 3)
    assert cli.methods("out") == {"ffte-fftw": "turns", "ffte-scipy": "turns"}
    for case in found["parts"]:
        parts = ("fft", "packing", "exchange", "waiting", "pointwise", "other")
        assert all(0 < case[f"{part}_s"] < case["step_s"] for part in parts), case
