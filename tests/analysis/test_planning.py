"""Goals, the next run, counts and metrics."""

from dataclasses import replace

import pytest
from planted import coupled_case, plain_case

from mpiperf import InputError
from mpiperf.analysis.kernel_coupling import model as coupling
from mpiperf.analysis.kernel_coupling import rows as coupling_rows
from mpiperf.analysis.observed.case import Observed, Sample, Traffic
from mpiperf.analysis.prediction.model import predict
from mpiperf.analysis.prediction.planning import next_run, plan
from mpiperf.analysis.prediction.question import pose
from mpiperf.report.sections import coupling as coupling_section
from mpiperf.report.sections.prediction_warnings import prediction_warnings


def amdahl(per_node=4, slower=1.0):
    def case(ranks):
        sample = Sample(wall_s=slower * (100 + 3200 / ranks))
        return Observed("toy", {}, ranks, min(ranks, per_node), [sample], {"machine": "here"})

    return [case(ranks) for ranks in (4, 8, 16, 32)]


def test_the_most_ranks_that_keep_an_efficiency():
    found = plan(amdahl(), {}, "", {}, efficiency=0.44, deadline_s=None)
    assert (found.likely.found.case.ranks, found.sure.found.case.ranks) == (48, 32)
    assert found.likely.efficiency.estimate == pytest.approx(900 * 4 / 48 / (100 + 3200 / 48))


def test_the_cheapest_layout_that_meets_a_deadline():
    cases = [*amdahl(), *amdahl(per_node=2, slower=0.4)]
    cheapest = plan(cases, {}, "", {}, None, deadline_s=130).likely.row()
    assert (cheapest["ranks"], cheapest["nodes"]) == (16, 8)
    assert cheapest["node_hours"] == pytest.approx(8 * 120 / 3600)
    assert plan(cases, {}, "", {}, None, deadline_s=20).likely is None
    with pytest.raises(InputError, match="give neither"):
        plan(cases, {"ranks": 8}, "", {}, None, 130)


def test_the_next_run_narrows_the_band_as_promised():
    question = pose(amdahl(), {}, 128)
    advice = next_run(question, found := predict(question))
    assert advice.at == {"ranks": 64}

    ran = replace(amdahl()[0], ranks=64, samples=[Sample(wall_s=150)])
    after = predict(pose([*amdahl(), ran], {}, 128)).band
    assert after.high / after.low == pytest.approx(advice.width, rel=0.02)
    assert advice.width < 0.7 * found.band.high / found.band.low
    inside = pose(amdahl(), {}, 12)
    assert next_run(inside, predict(inside)) is None


def test_the_next_run_of_a_fractional_parameter_is_not_rounded_away():
    question = pose([plain_case(t, t=t) for t in (0.01, 0.02, 0.04)], {"t": 1}, 1)
    assert next_run(question, predict(question)).at == {"t": 0.2}


def test_a_band_too_wide_to_plan_by_says_so():
    near, far = (predict(pose(amdahl(), {}, ranks)) for ranks in (128, 4096))
    assert (near.row()["useful"], far.row()["useful"]) == (True, False)
    assert "too wide to plan by" in prediction_warnings(far)[-1]


def test_counts_of_calls_foresee_the_turn_that_the_times_hide():
    def case(ranks):
        calls = 2 * ranks
        time_s = 100 / ranks + 1e-3 * calls + 0.5
        traffic = Traffic(calls, 1e6 / ranks, 1e-3 * calls / time_s)
        return replace(plain_case(time_s, ranks, 1), traffic=traffic)

    found = predict(pose([case(ranks) for ranks in (2, 4, 8, 16, 32)], {}, 1024))
    assert found.answers[0].model == "counted_curves"
    assert found.step.estimate == pytest.approx(case(1024).step_s, rel=0.01)


def test_phases_show_the_work_that_start_up_hides():
    def case(n):
        phases = {"forces": 1e-5 * n**3, "halo": 1e-4 * n**2} | ({"input": 1e-3} if n < 6 else {})
        wall_s = 2 + 0.01 * n + sum(phases.values())
        shares = {name: time_s / wall_s for name, time_s in phases.items()}
        return Observed("toy", {"n": n}, 1, 1, [Sample(wall_s=wall_s)], shares=shares)

    found = predict(pose([case(n) for n in (4, 6, 8, 10, 12)], {"n": 96}, 1))
    (by_phase,) = [one for one in found.answers if one.model == "kernel_curves"]
    assert by_phase.time_s == pytest.approx(case(96).mean("wall_s"), rel=0.1)
    assert found.wall.low < case(96).mean("wall_s") < found.wall.high


@pytest.mark.parametrize(("exponents", "message"), [({"m": 3}, "axis"), ({"ranks": 0}, "than 0")])
def test_a_bad_exponent_is_refused(exponents, message):
    with pytest.raises(InputError, match=message):
        pose(amdahl(), {}, 64).knowing(exponents)


def test_the_model_that_best_predicts_a_later_run_leads_and_answers():
    """Real steps are planted at the plain sum, which the steps among the loops are not."""

    def case(n):
        one = coupled_case(n, held_out=n == 40, runs=3)
        real = [replace(sample, own_step_s=1.01 * one.lone_s.sum()) for sample in one.samples]
        return replace(one, samples=real)

    cases = [case(n) for n in (16, 24, 32, 40, 48)]
    errors = {e.model: e for e in coupling_rows.errors(coupling.estimates(cases)) if e.held_out}
    assert errors["summation"].later_mean_percent == pytest.approx(100 - 100 / 1.01)
    assert errors["summation"].mean_percent > errors["coupling"].mean_percent
    assert (
        "best predicted by the model summation" in coupling_section.sections(cases)[0].findings[0]
    )
    assert predict(pose(cases, {"n": 40}, 1)).answers[0].model == "summation"
