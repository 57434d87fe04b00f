"""Both mini-apps with device = gpu, and what a rank does when it cannot have one."""

import json
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from gpus import BOTH, real, run_app, simulated

import mpiperf
from mpiperf.analysis.gpu import users
from mpiperf_solvers.device import deal
from mpiperf_solvers.device_mpi import survives

AWKWARD_GYRO = {"modes": 3, "radii": 7, "pitches": 3, "energies": 3, "thetas": 5, "steps": 2}
# A long time step, so that an error in the cubic term is far above the tolerance.
SMALL = [
    ("klein-gordon", {"n": "17x10x9", "dt": 0.05, "steps": 4}),
    ("klein-gordon", {"n": "16x8x32", "dt": 0.05, "steps": 4}),
    ("gyro", AWKWARD_GYRO),
]
LARGE = [
    *(("klein-gordon", {"n": n, "fft": "slab", "dt": 0.02}) for n in (64, "48x50x45")),
    *(
        ("klein-gordon", {"n": n, "fft": "fused", "dt": 0.02, "steps": 5})
        for n in (64, "512x128x32", "8x2048x256", "2048x16x8", "16x8x2048", "32x1024x512")
    ),
    ("gyro", {"case": "small"}),
    ("gyro", {"case": "b1-std", "steps": 2}),
    ("gyro", {"case": "cyclone-linear", "steps": 100}),
]


def compare(cli, ranks, cases, **env):
    script = Path(__file__).with_name("gpu_against_cpu.py")
    argv = [*cli.mpiexec(ranks), sys.executable, script, *map(json.dumps, cases)]
    printed = cli.run(argv, **env).stdout
    print(printed)
    rows = [json.loads(row) for row in re.findall("{.*}", printed)]
    assert len(rows) == len(cases)
    assert all(row["error"] < 1e-11 for row in rows)
    return rows


@BOTH
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_answers_are_the_cpus(cli, on, ranks):
    cases = SMALL + [("gyro", AWKWARD_GYRO | {"layout": "1x2"})] * (ranks == 2)
    rows = compare(on(cli), ranks, cases, MPIPERF_GPU_EXCHANGE="staged")
    assert [row["fft"] for row in rows[:2]] == ["slab", "fused"]
    assert {row["gpu_exchange"] for row in rows} == {"staged" if ranks > 1 else "none"}


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_answers_are_the_cpus_on_real_sizes_by_the_probed_route(cli, ranks):
    compare(real(cli), ranks, LARGE)


@pytest.mark.thorough
def test_ranks_are_dealt_to_gpus_and_the_route_is_recorded(cli):
    simulated(cli).env |= {"SIMULATED_GPUS": "2", "MPIPERF_GPU_EXCHANGE": "device"}
    shown = run_app(cli, "klein-gordon", 3, device="gpu", n=6, steps=2)
    assert shown["choices"].items() >= {"ranks_per_gpu": 2, "gpu_exchange": "device"}.items()
    phases = mpiperf.load(cli.folder / "run.h5").table("gpu_setup")["phase"]
    assert {"start-up", "compilation", "planning"} <= set(phases)


@pytest.mark.parametrize(
    ("visible", "dealt"),
    [("ab ab ab", "aba"), ("c a b", "cab"), ("a a b", "aab"), ("ab a", "ba"), ("ab ba ab", "aba")],
)
def test_each_rank_gets_the_least_used_gpu_that_it_sees(visible, dealt):
    assert deal(visible.split()) == list(dealt)


@pytest.mark.thorough
@pytest.mark.parametrize(("shown", "sharers"), [("$PMI_RANK", 1), ("1", 2)])
def test_ranks_that_are_each_shown_one_gpu_share_it_only_if_it_is_the_same(cli, shown, sharers):
    simulated(cli).env |= {"MPIPERF_GPU_EXCHANGE": "device"}
    each = ("sh", "-c", f'SIMULATED_VISIBLE={shown} exec "$@"', "-")
    settings = ("--set", "device=gpu", "--set", "n=6", "--set", "steps=2")
    cli("run", *settings, "klein-gordon", before=[*cli.mpiexec(2), *each])
    assert cli.show("run.h5")["choices"]["ranks_per_gpu"] == sharers


def test_gpus_are_counted_by_host_and_bus():
    ranks = pd.DataFrame({"rank": [0, 1, 3, 4], "bus": ["07", "46", "07", "07"]})
    assert users(ranks, ["a", "a", "a", "b", "b"]) == [1, 1, 2]


def test_a_crash_in_the_probe_is_an_answer():
    assert survives("pass")
    assert not survives("import ctypes; ctypes.string_at(8)")


def test_no_cupy_is_an_error_and_never_a_run_on_the_cpu(cli):
    cli.write("absent/cupy.py", "raise ModuleNotFoundError(name='cupy')")
    cli.env["PYTHONPATH"] = f"{cli.folder / 'absent'}:{cli.env.get('PYTHONPATH', '')}"
    message = run_app(cli, "gyro", status=2, device="gpu")
    assert "CuPy is not installed" in message
    assert "Traceback" not in message
    assert not (cli.folder / "run.h5").exists()


@BOTH
def test_no_gpu_and_a_grid_too_big_for_it_are_errors(cli, on):
    n = 256 if on is simulated else 1536
    assert "GB free" in run_app(on(cli), "klein-gordon", status=2, device="gpu", n=n)
    cli.env |= {"SIMULATED_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}
    assert "CUDA finds no GPU" in run_app(cli, "klein-gordon", status=2, device="gpu")


@pytest.mark.gpu
def test_kernels_looped_for_coupling_add_up_to_the_step(cli):
    real(cli).write(
        "study.toml",
        """
        app = "klein-gordon"
        blocks = 1
        probe = false
        params = { device = "gpu", fft = "slab", n = [256, 320], steps = 20 }
        coupling = { rounds = 2, lengths = [2], held_out = { n = 320 } }
        """,
    )
    cli("study", "study.toml", "-o", "study")
    held = cli.show("study")["coupling"][1]
    print(held)
    # Launch times would be a tenth of it. The margin is for a GPU that others are using.
    assert 0.4 < held["coupling_s"] / held["measured_s"] < 2.5
