import math
from dataclasses import replace

import numpy as np
import pytest
from planted import coupled_case, formula_s, plain_case

from mpiperf import InputError, Plan
from mpiperf.analysis.observed.case import Sample, Work
from mpiperf.analysis.prediction.model import predict
from mpiperf.analysis.prediction.question import ask
from mpiperf.analysis.prediction.transfer import transfer
from mpiperf.core.layout import Layout
from mpiperf.report.sections.prediction_warnings import prediction_warnings
from mpiperf.stats import curves

SIZES = [16, 24, 32, 48, 64, 96]


def answer(cases, ranks=None, plan=None, **settings):
    return predict(ask(cases, settings, ranks, plan))


@pytest.mark.parametrize(
    ("law", "text"),
    [
        (lambda n, p: 2e-9 * n**3 / p, "2e-09·n^3·ranks^-1"),
        (lambda n, p: 1e-4 + 5e-10 * n**3 * np.log2(n) / p, "0.0001 + 5e-10·n^3·log2(n)·ranks^-1"),
        (
            lambda n, p: 3e-7 * n**2 / p + 2e-5 * np.log2(p),
            "2e-05·log2(ranks) + 3e-07·n^2·ranks^-1",
        ),
    ],
)
def test_a_planted_law_is_recovered(law, text):
    x = np.array([(n, p) for n in SIZES for p in (1, 2, 4, 8)], float)
    y = law(*x.T)
    assert str(curves.fit(["n", "ranks"], x, y)) == text
    noisy = curves.fit(["n", "ranks"], x, y * np.random.default_rng(0).normal(1, 0.01, len(y)))
    assert noisy((192, 16)) == pytest.approx(law(192, 16), rel=0.05)


def test_a_step_of_an_app_grows_at_least_as_its_points():
    points = np.array([[24**3], [32**3], [48**3], [64**3]])
    curve = curves.fit(["points"], points, np.array([171, 301, 640, 1170.0]))
    assert curve([128**3]) > 6 * 1170


def test_flat_times_of_small_cases_do_not_promise_a_flat_large_one():
    def plan(params, ranks):
        return Plan(params, points=params.get("n", 1))

    found = answer([replace(plain_case(1.0, n=n), points=n) for n in (1, 2, 4)], plan=plan, n=400)
    assert found.step.high == pytest.approx(100)


def test_eight_times_the_points_with_a_warning():
    cases = [coupled_case(n) for n in SIZES]
    found, truth = answer(cases, n=192), coupled_case(192).step_s
    times = {one.model: one.time_s for one in found.answers}
    assert times.keys() == {"curve", "coupled_curves"}
    assert times["coupled_curves"] == pytest.approx(formula_s(192), rel=0.01)
    assert found.step.low < truth < found.step.high
    assert found.extrapolating and "2 times the largest" in prediction_warnings(found)[0]

    inside = answer(cases, n=40)
    assert not inside.extrapolating and not prediction_warnings(inside)
    assert inside.step.high / inside.step.low < found.step.high / found.step.low


def test_kernel_curves_win_when_the_kernels_have_different_laws():
    def case(n):
        parts = {"a": 1e-8 * n**3, "b": 2e-5 * n, "c": 1e-10 * n**4}
        total = sum(parts.values())
        return replace(plain_case(total, n=n), shares={k: v / total for k, v in parts.items()})

    found = answer([case(n) for n in SIZES[:4]], n=400)
    assert found.answers[0].model == "kernel_curves"
    assert found.step.estimate == pytest.approx(case(400).step_s, rel=1e-6)


@pytest.mark.parametrize("n", [40, 192])
def test_bands_cover_new_runs(n):
    rng = np.random.default_rng(4)

    def case(n, runs):
        # Caches bend the law, so that no curve of the set is the true one.
        time_s = 5e-5 + 2e-9 * n**3 * (1 + 0.3 * n / (n + 60))
        return plain_case(time_s, runs=runs, noise=0.04, rng=rng, n=n)

    bands = [answer([case(size, 3) for size in SIZES], n=n).step for _ in range(40)]
    assert np.mean([band.low <= case(n, 1).step_s <= band.high for band in bands]) >= 0.9
    assert np.median([band.high / band.estimate for band in bands]) < (1.2 if n == 40 else 1.6)


@pytest.mark.parametrize("start_up", [0.35, 0.6, 0.85])
def test_bands_cover_work_that_start_up_hides(start_up):
    """`start_up` is its share of the largest case's time."""
    rng = np.random.default_rng(4)

    def case(n, runs):
        time_s = start_up + (1 - start_up) * (n / 24) ** 3
        return plain_case(time_s, runs=runs, noise=0.04, rng=rng, n=n)

    bands = [answer([case(n, 3) for n in (12, 14, 16, 20, 24)], n=48).step for _ in range(30)]
    assert np.mean([band.low <= case(48, 1).step_s <= band.high for band in bands]) >= 0.9
    assert np.median([band.high / band.low for band in bands]) < 3.5


@pytest.mark.parametrize("n", [40, 56, 200])
def test_a_held_out_time_changes_no_prediction(n):
    def study(factor):
        rng = np.random.default_rng(5)
        cases = [coupled_case(size, 1, size == 40, 3, 0.003, rng) for size in (*SIZES, 40)]
        samples = [replace(sample, step_s=factor * sample.step_s) for sample in cases[-1].samples]
        return [*cases[:-1], replace(cases[-1], samples=samples)]

    before, after = answer(study(1), n=n), answer(study(5), n=n)
    assert before.step == after.step
    assert [(a.model, a.time_s, a.errors) for a in before.answers] == [
        (a.model, a.time_s, a.errors) for a in after.answers
    ]
    assert not any("held-out" in warning for warning in prediction_warnings(before))
    assert any(
        "missed by more than this band allows" in warning for warning in prediction_warnings(after)
    )
    if n == 40:
        assert before.answers[0].model in ("coupling", "scaled_summation")
        assert after.measured_s == pytest.approx(5 * before.measured_s)


def test_ranks_and_size_at_once():
    cases = [plain_case(1e-8 * n**3 / p, p, min(p, 4), n=n) for n in SIZES[:4] for p in (1, 4, 16)]
    found = answer(cases, 64, n=128)
    assert found.step.estimate == pytest.approx(1e-8 * 128**3 / 64)
    assert (found.case.nodes, len(prediction_warnings(found))) == (16, 2)


def test_leaving_one_node_is_warned_of():
    found = answer([plain_case(1 / p, p) for p in (1, 2, 4, 8)], 32)
    assert any("network" in warning for warning in prediction_warnings(found))


def test_a_measured_case_answers_for_itself():
    case = plain_case(2.0, runs=6, noise=0.05, n=8)
    found = answer([case], n="8.0")
    assert (found.answers[0].model, found.step.estimate) == ("measured", case.step_s)
    assert found.step.low < case.values("step_s").min()
    assert math.isnan(answer([plain_case(2.0, n=8)], n=8).step.low)


def test_a_weak_sweep_predicts_only_along_itself():
    cases = [plain_case(1 + 0.1 * math.log2(p), p, 1, n=100 * p) for p in (1, 2, 4, 8, 16)]
    assert answer(cases, 32, n=3200).step.estimate == pytest.approx(1.5)
    with pytest.raises(InputError, match="tell apart the effects of ranks and n"):
        answer(cases, 2, n=800)


@pytest.mark.parametrize(
    ("ranks", "settings", "message"),
    [
        (4, {"n": 16}, "ranks = 1, 2, and a curve with an error needs at least 3"),
        (None, {"n": 16}, "give -n RANKS"),
        (1, {}, "give --set n="),
        (1, {"n": 20, "solver": "cg"}, "only lu was measured"),
        (1, {"n": "big"}, "cannot predict n = big"),
        (1, {"n": -3}, "cannot predict n = -3"),
        (1, {"nn": 20}, "Did you mean 'n'"),
        (0, {"n": 20}, "ranks = 0"),
        (1, {"n": 20, "steps": 1.5}, "steps = 1.5"),
    ],
)
def test_what_cannot_be_answered_is_declined(ranks, settings, message):
    cases = [plain_case(n / p, p, n=n, solver="lu") for n in SIZES for p in (1, 2)]
    with pytest.raises(InputError, match=message):
        answer(cases, ranks, **settings)


def test_two_sizes_are_too_few():
    with pytest.raises(InputError, match="too few cases to predict n = 20"):
        answer([plain_case(n, n=n) for n in (16, 32)], n=20)


def test_an_app_says_what_its_size_is_and_derives_the_rest():
    def plan(params, ranks):
        full = {"nx": 8, "ny": 8, **params}
        return Plan({"dt": 1 / full["nx"], **full}, points=full["nx"] * full["ny"])

    plans = [plan({"nx": nx}, 1) for nx in SIZES]
    cases = [replace(plain_case(1e-6 * p.points, **p.params), points=p.points) for p in plans]
    found = answer(cases, plan=plan, nx=20, ny=16)
    assert found.step.estimate == pytest.approx(320e-6)
    assert prediction_warnings(found) == [
        "No case varied ny: it is taken to cost only by the points that it adds."
    ]


def test_a_whole_run_is_its_steps_at_their_mean_and_the_rest():
    def case(n):
        sample = Sample(1e-3 * n, own_step_s=1.1e-3 * n, outside_s=2 + 0.01 * n)
        return replace(plain_case(1, n=n), samples=[sample])

    found = answer([case(n) for n in SIZES], n=50, steps=1000)
    assert found.wall.estimate == pytest.approx(2.5 + 55)


def test_another_machine_scales_the_time_and_is_tested_where_it_ran_too():
    here = {"flops_per_s": 1e10, "memory_bytes_per_s": 1e10}
    here |= {"latency_s": math.nan, "message_bytes_per_s": math.nan}
    there = here | {"memory_bytes_per_s": 2e10}

    def case(n, constants, time_s):
        work = {"copy": Work(0, 8 * n)}
        return replace(plain_case(time_s, n=n), work=work, shares={"copy": 1}, constants=constants)

    found = answer([case(n, here, n) for n in SIZES], n=40)
    moved = transfer(found, {Layout(1, 1): there}, [])
    assert moved.step == pytest.approx((20, 20, 40))
    assert "no held-out error" in prediction_warnings(moved)[-1]

    tested = transfer(found, {Layout(1, 1): there}, [case(32, there, 20)])
    assert (tested.step.estimate, tested.answers[0].tests) == (
        moved.step.estimate,
        [pytest.approx(-0.2)],
    )
    with pytest.raises(InputError, match="no constants for 1 node"):
        transfer(found, {Layout(8, 8): there}, [])
