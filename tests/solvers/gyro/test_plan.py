import math
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpiperf import InputError
from mpiperf.apps import plan_case, resolve
from mpiperf.cli.options import parse_settings
from mpiperf_solvers.gyro import app, layout
from mpiperf_solvers.gyro.cases import CASES, Grid, configure
from mpiperf_solvers.gyro.model import Model


def plan(ranks=1, **params):
    return plan_case(app, params, ranks)


@pytest.mark.parametrize(
    ("case", "sizes"),
    [
        ("b1-std", (16, 141, 8, 8, 20)),
        ("B2_cy", (16, 129, 8, 8, 20)),
        ("b3-gtc", (64, 401, 8, 8, 20)),
    ],
)
def test_the_benchmarks_have_their_grids(case, sizes):
    assert plan(case=case).points == math.prod(sizes)


def test_parameters_override_the_grid_and_a_plan_can_be_planned_again():
    planned = plan(case="b1-std", radii=40, energies=3)
    assert configure(planned.params).grid == Grid(16, 41, 8, 3, 20)
    assert plan(**planned.params) == planned


def test_a_linear_case_lasts_as_long_whatever_its_time_step_and_longer_at_a_slower_ky():
    steps = [
        plan(case="cyclone-linear", **more).params["steps"]
        for more in ({}, {"dt": 0.02}, {"ky": 0.15}, {"steps": 0})
    ]
    assert steps == [900, 1800, 3600, 0]


def test_a_number_may_be_typed_in_any_way():
    typed = parse_settings(["dt=1e-3", "ky=0.30"])
    assert plan(**typed) == plan(dt=0.001, ky=0.3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"case": "b4"}, "choose from slab-itg, "),
        ({"radii": 1}, "radii = 1: give a whole number from 3 "),
        ({"modes": 2.5}, "modes = 2.5: give a whole number"),
        ({"thetas": 10**12}, "to 1024"),
        ({"case": "cyclone-linear", "modes": 4}, "has exactly one"),
        ({"ky": "fast"}, "give a number from 0.01 to 2"),
        ({"ky": math.nan}, "give a number"),
        ({"dt": 0}, "dt = 0: "),
        ({"dt": "0,01"}, "Give a time step"),
        ({"layout": "3x1"}, "choose from auto, 2x1, 1x2"),
        ({"layout": 2}, "choose from auto, 2x1, 1x2"),
        ({"case": "slab-itg", "layout": "1x2"}, "choose from auto, 2x1 "),
        ({"device": "tpu"}, "cpu"),
        ({"exchange": "window"}, "choose from mpi, overlap"),
        ({"exchange": "overlap", "device": "gpu"}, "use exchange = mpi"),
        ({"output_every": 0}, "1 or more"),
        ({"output": "notes.txt"}, "ends in .h5"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(2, **params)


@pytest.mark.parametrize("case", CASES)
def test_an_unstable_time_step_is_refused_with_one_that_is_taken(case):
    with pytest.raises(InputError, match="stable up to") as refusal:
        plan(case=case, dt=0.5)
    limit = float(re.search(r"up to ([\d.]+\d)", str(refusal.value))[1])
    assert plan(case=case, dt=limit).params["dt"] == limit
    with pytest.raises(InputError):
        plan(case=case, dt=limit * 1.001)


def growth(case, dt):
    """The most that one step multiplies any state by."""
    reference = resolve(f"{Path(__file__).with_name('gyro_reference.py')}:Reference")(case, dt)
    _, radii, pitches, energies, thetas = case.grid
    units = np.eye(math.prod(case.grid)).reshape(-1, 1, energies, pitches, thetas, radii)
    return abs(np.linalg.eigvals([reference.step(unit).ravel() for unit in units])).max()


@pytest.mark.parametrize(("name", "radii"), [("slab-itg", 1), ("cyclone-linear", 3)])
def test_the_limit_on_dt_is_stable_and_not_far_from_the_true_one(name, radii):
    case = replace(CASES[name], grid=Grid(1, radii, 4, 3, 8), kappa_n=0.0, kappa_t=0.0)
    limit = Model(case).largest_dt()
    # With no gradient to drive it, nothing may grow by more than the grid's own error.
    assert growth(case, limit) < 1.01 < 1.5 < growth(case, 2 * limit)


@pytest.mark.parametrize("ky", [0.5, 1.0])
def test_the_limit_on_dt_holds_where_the_drive_is_faster_than_streaming(ky):
    case = replace(CASES["slab-itg"], grid=Grid(1, 1, 2, 2, 4), ky=ky)  # too coarse to be unstable
    assert growth(case, Model(case).largest_dt()) < 1.01


def test_the_automatic_layout_is_balanced_and_then_splits_modes_first():
    grid = CASES["b1-std"].grid
    chosen = [layout.choose(grid, ranks) for ranks in (1, 2, 3, 16, 64, 1024)]
    assert chosen == [(1, 1), (1, 2), (3, 1), (1, 16), (4, 16), (64, 16)]
    assert layout.choose(grid, 4, " 2 X 2") == (2, 2)


def test_only_an_open_layout_has_several_candidates():
    grid = CASES["b1-std"].grid
    assert layout.candidates(grid, 4) == [(1, 4), (2, 2), (4, 1)]
    assert layout.candidates(grid, 4, "2x2") == [(2, 2)]
    assert layout.candidates(grid, 4, "balanced") == [(1, 4)]


def test_the_exchange_is_among_a_case_s_parameters_only_if_it_was_given():
    assert "exchange" not in plan().params
    assert plan(exchange=" Overlap").params["exchange"] == "overlap"


@given(st.integers(1, 6), st.integers(2, 3), st.integers(1, 40))
def test_a_rank_count_gets_a_layout_or_the_nearest_counts_that_do(modes, pitches, ranks):
    grid = Grid(modes, 3, pitches, 2, 4)
    possible = {p1 * p2 for p1 in range(1, 2 * pitches + 1) for p2 in range(1, modes + 1)}
    if ranks in possible:
        assert math.prod(layout.choose(grid, ranks)) == ranks
        return
    with pytest.raises(InputError) as refusal:
        layout.choose(grid, ranks)
    offered = list(map(int, re.findall(r"\d+", str(refusal.value).partition("Use")[2])))
    below, above = (sorted(n for n in possible if (n > ranks) == side) for side in (False, True))
    assert offered == below[-1:] + above[:1]


def test_planning_starts_no_mpi_and_loads_no_compiler():
    code = (
        "import sys, mpiperf.apps, mpiperf_solvers.gyro as g; mpiperf.apps.plan_case(g.app, {}, 2);"
        "print({'mpi4py.MPI', 'numba', 'cupy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
