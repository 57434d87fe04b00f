"""Known answers, and a serial solver that shares no code with the real one."""

import json
import math
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from harness import Cli

from mpiperf_solvers.fft.options import ALGORITHMS

RANKS, GRIDS, AWKWARD = (1, 2, 3), ((17, 10, 9), (12, 12, 12)), "17x10x9"
DT = (0.02, 0.01, 0.005)
OTHER_WAYS = {
    "window": {"exchange": "window"},
    "overlap": {"exchange": "overlap"},
    "rma, breakdown": {"exchange": "rma", "fft": "ffte", "breakdown": True},
    "scipy": {"fft": "ffte", "engine": "scipy"},
    "pencils": {"process_grid": "1x3"},
    "threads": {"threads": 2},
    "threads, unfused": {"fft": "2decomp", "threads": 2},
    "breakdown": {"breakdown": True},
    "complex": {"field": "complex"},
}
TASKS = {
    "64": ("solve", 2, {"n": 64, "fft": "fused"}),
    "single": ("solve", 2, {"n": AWKWARD, "precision": "single"}),
    "complex soliton": ("soliton", 2, {"dt": 0.01, "phase": 1}),
    **{f"soliton {dt}": ("soliton", 3, {"dt": dt}) for dt in DT},
    **{name: ("solve", 3, {"n": AWKWARD, **how}) for name, how in OTHER_WAYS.items()},
    **{f"scrambled {fft}": ("scrambled", 3, {"n": AWKWARD, "fft": fft}) for fft in ALGORITHMS},
    **{
        f"scrambled {exchange}": ("scrambled", 3, {"n": AWKWARD, "exchange": exchange})
        for exchange in ("window", "overlap", "rma")
    },
    **{
        f"no {kernel}": ("without", 2, {"n": AWKWARD, "fft": "slab", "kernel": kernel})
        for kernel in ("cube", "transpose")
    },
    **{
        f"{fft} {shape} {ranks}": ("field", ranks, {"shape": shape, "algorithm": fft})
        for fft, shape, ranks in product(ALGORITHMS, GRIDS, RANKS)
    },
}


def serial(shape, steps=30, dt=0.001, length=3):
    """The three-level scheme as it is published: u, and its energy."""
    x = np.meshgrid(*(np.pi * length * (2 * np.arange(n) / n - 1) for n in shape), indexing="ij")
    modes = [np.fft.fftfreq(n, 1 / n) * (2 * np.arange(n) != n) / length for n in shape]
    k = np.meshgrid(*modes, indexing="ij")
    w = 1 + sum(part**2 for part in k)
    u = u_old = 0.5 * np.exp(-sum(part**2 for part in x))
    v = v_old = np.fft.fftn(u)
    for _ in range(steps):
        right = (2 * v - v_old) / dt**2 - w * (2 * v + v_old) / 4 + np.fft.fftn(u**3)
        v, v_old = right / (1 / dt**2 + w / 4), v
        u, u_old = np.fft.ifftn(v).real, u
    gradient = sum(np.fft.ifftn(1j * part * (v + v_old) / 2).real ** 2 for part in k)
    quadratic = ((u - u_old) / dt) ** 2 + gradient + ((u + u_old) / 2) ** 2
    return u, (quadratic / 2 - (u**4 + u_old**4) / 8).mean() * (2 * np.pi * length) ** 3


def solved(cli, tasks):
    script, file = Path(__file__).with_name("answers.py"), cli.write("t.json", json.dumps(tasks))
    done = cli.run([*cli.mpiexec(3), sys.executable, "-m", "mpi4py", script, file, cli.folder])
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return solved(Cli(tmp_path_factory.mktemp("klein-gordon")), TASKS)


def test_energy_drift_and_peak_at_64(found):
    answers, exact = found["64"], (math.pi / 2) ** 1.5 / 2 - (math.pi / 4) ** 1.5 / 64
    assert answers["initial_energy"] == pytest.approx(exact, abs=1e-9)
    assert answers["energy"] / answers["initial_energy"] - 1 == pytest.approx(-9.0e-10, abs=5e-12)
    assert answers["u_max"] == pytest.approx(0.4984317648, abs=5e-11)


def test_the_soliton_converges_at_second_order(found):
    assert [f"{found[f'soliton {dt}']:.2e}" for dt in DT] == ["9.86e-05", "2.45e-05", "6.10e-06"]
    assert f"{found['complex soliton']:.2e}" == "2.45e-05"


@pytest.mark.parametrize("shape", GRIDS)
def test_every_algorithm_agrees_with_the_serial_solver_at_every_point(found, shape):
    u, _ = serial(shape)
    for fft, ranks in product(ALGORITHMS, RANKS):
        assert abs(found[f"{fft} {shape} {ranks}"] - u).max() < 1e-12, (fft, ranks)


def test_every_setting_and_a_reset_give_the_serial_answers(found):
    u, energy = serial(GRIDS[0])
    for name in [*OTHER_WAYS, "single", *(name for name in TASKS if "scrambled" in name)]:
        answers = found[name]["energy"], found[name]["u_max"]
        assert answers == pytest.approx((energy, u.max()), abs=1e-6 if name == "single" else 1e-12)


def test_the_energy_check_fails_when_a_kernel_is_left_out(found):
    assert "the energy drifted by" in found["no cube"]
    assert "the energy drifted by" in found["no transpose"]


@pytest.mark.thorough
def test_auto_races_once_and_later_layouts_keep_its_choice(cli):
    race = {"n": "48x48x48", "steps": 1}
    (cli.folder / "fft-auto-48x48x48-float64-auto.json").write_text('{"fused": 0.')
    (cli.folder / "fftw-wisdom.json").write_text('{"double": "(fftw-3.3.5 fftw_wisdom #x1"}')
    flat = {"n": "2x240x240", "steps": 1}  # three ranks cannot cut this grid into slabs
    tasks = {f"race {ranks}": ("solve", ranks, race) for ranks in (2, 1, 3)}
    tasks |= {f"flat {ranks}": ("solve", ranks, flat) for ranks in (2, 3)}

    first = solved(cli, tasks)
    times = first["race 2"]["fft_step_s"]
    assert set(times) == set(ALGORITHMS)
    assert times[first["race 2"]["fft"]] <= 1.1 * min(times.values())
    for ranks in (1, 3):
        assert first[f"race {ranks}"]["fft_step_s"] == times
        assert first[f"race {ranks}"]["fft"] == first["race 2"]["fft"]
    assert first["flat 2"]["fft_step_s"] == times and first["flat 3"]["fft"] != "slab"

    # Later launches measure nothing, and with the same plans they agree to the last bit.
    wisdom = (cli.folder / "fftw-wisdom.json").stat().st_mtime_ns
    assert solved(cli, tasks) == solved(cli, tasks)
    assert (cli.folder / "fftw-wisdom.json").stat().st_mtime_ns == wisdom
