from dataclasses import replace

import numpy as np
import pytest
from planted import JOINTS, coupled_case, formula_s, lone_times

from mpiperf import InputError
from mpiperf.analysis.kernel_coupling import counts
from mpiperf.analysis.kernel_coupling import model as coupling
from mpiperf.analysis.kernel_coupling import rows as coupling_rows
from mpiperf.analysis.observed.case import Observed, Sample, Work, merged
from mpiperf.core.chains import circular_from, windows
from mpiperf.stats.drift import steady_times


def case_of(order, times, step_s=np.nan):
    loops = {tuple(chain): time for chain, time in times.items()}
    return Observed("toy", {}, 1, 1, [Sample(step_s, loops)], order=tuple(order))


def test_the_worked_example():
    times = {"A": 1, "B": 2, "C": 3, "D": 4, "AB": 2.7, "BC": 5.5, "CD": 6.3, "DA": 5.0}
    case = case_of("ABCD", times)
    values = [coupling.value(case, chain).estimate for chain in windows("ABCD", 2)]
    assert values == pytest.approx([0.9, 1.1, 0.9, 1.0])
    (estimate,) = coupling.estimates([case])
    assert estimate.times["coupling"] == pytest.approx(9.789880, abs=5e-7)
    assert estimate.times["summation"] == pytest.approx(10)
    assert not estimate.borrowed


def test_a_repeated_kernel_has_a_coefficient_for_each_place():
    times = {"A": 1, "B": 1, "C": 1, "AB": 1, "BA": 1, "AC": 2, "CA": 2}
    assert coupling.coefficients(case_of("ABAC", times), 2) == pytest.approx([5 / 6, 0.5, 5 / 6, 1])


@pytest.mark.parametrize(("order", "length"), [("ABC", 3), ("ABC", 4), ("ABAB", 2)])
def test_a_chain_that_is_the_step_is_refused(order, length):
    with pytest.raises(InputError, match="circular"):
        coupling.coefficients(case_of(order, {}), length)
    assert circular_from("ABAC") == 4


def test_intervals_cover_planted_couplings_despite_drift_between_runs():
    rng = np.random.default_rng(1)
    cases = [coupled_case(32, runs=5, noise=0.01, rng=rng) for _ in range(150)]
    found = [(coupling.value(c, pair), 1 + gain) for c in cases for pair, gain in JOINTS.items()]
    assert 0.92 < np.mean([value.low <= truth <= value.high for value, truth in found]) < 0.98
    assert np.median([value.half_width for value, _ in found]) < 0.02


def study():
    rng = np.random.default_rng(2)
    sizes = {16: False, 24: True, 32: False, 48: True, 64: False}
    return [coupled_case(n, 1, held, 5, 0.003, rng) for n, held in sizes.items()]


def test_borrowed_coefficients_beat_summation_where_couplings_are_planted():
    held = [e for e in coupling.estimates(study()) if e.case.held_out]
    assert len(held) == 2
    for estimate in held:
        n, gain = (
            estimate.case.params["n"],
            estimate.times["coupling"] / estimate.times["summation"],
        )
        assert gain == pytest.approx(formula_s(n) / sum(lone_times(n, 1).values()), rel=0.01)
        planted = sum(lone_times(n, 1).values()) / coupled_case(n).step_s - 1
        assert estimate.error("summation") == pytest.approx(planted, abs=0.01)
        assert coupling.advantage(estimate).low > planted / 2


@pytest.mark.parametrize("changed", [1, 2])
def test_no_case_is_predicted_from_its_own_step(changed):
    cases = study()
    before = coupling.estimates(cases)
    slower = [replace(sample, step_s=3 * sample.step_s) for sample in cases[changed].samples]
    cases[changed] = replace(cases[changed], samples=slower)
    after = coupling.estimates(cases)

    same = [repr(old.times) == repr(new.times) for old, new in zip(before, after, strict=True)]
    assert same[changed]
    assert all(same) == cases[changed].held_out  # a training case does teach the others


def test_chains_of_a_held_out_case_are_not_used():
    training, held = coupled_case(16), coupled_case(32, held_out=True)
    odd = {
        chain: time * (9 if len(chain) > 1 else 1) for chain, time in coupled_case(32).loops.items()
    }
    with_chains = replace(held, samples=[Sample(held.step_s, odd)])
    one, other = (coupling.estimates([training, case]) for case in (held, with_chains))
    assert [repr(e.times) for e in one] == [repr(e.times) for e in other]


def test_the_length_is_chosen_on_training_cases():
    def case(n, held_out, step_s):
        times = dict.fromkeys("ABCD", n) | dict.fromkeys(windows("ABCD", 2), 1.6 * n)
        times |= dict.fromkeys(windows("ABCD", 3), 3.6 * n)
        return replace(case_of("ABCD", times, step_s * n), params={"n": n}, held_out=held_out)

    # Pairs predict 3.2 and triples 4.8. Only the held-out case would prefer triples.
    *_, held = coupling.estimates([case(1, False, 3.2), case(2, False, 3.2), case(4, True, 4.8)])
    assert (held.length, held.times["coupling"]) == (2, pytest.approx(4 * 3.2))


def test_borrowing_prefers_the_same_ranks_and_needs_the_same_kernels():
    case = coupled_case(32, 2)
    pool = [coupled_case(32, 1), coupled_case(16, 2), coupled_case(64, 2), coupled_case(512, 2)]
    donors = [
        (donor.params["n"], donor.ranks, weight) for donor, weight in coupling.nearest(case, pool)
    ]
    assert donors == [(16, 2, 0.5), (64, 2, 0.5)]

    other = replace(coupled_case(32, held_out=True), order=tuple("abdc"))
    assert np.isnan(coupling.estimates([pool[0], other])[1].times["coupling"])


def test_the_models_errors_are_over_the_same_cases():
    """As when a larger size chooses another algorithm, whose kernels no training case has."""
    other = replace(coupled_case(96, held_out=True), order=tuple("abdc"))
    rows = coupling_rows.errors(coupling.estimates([*study(), other]))

    assert {row.cases for row in rows if row.held_out} == {2}


def test_a_case_in_two_studies_cannot_predict_itself():
    (case,) = merged([coupled_case(32), coupled_case(32)])
    assert len(case.samples) == 2
    assert len(merged([coupled_case(32), coupled_case(32, setting={"machine": "there"})])) == 2


def test_jumps_in_the_machines_speed_are_taken_out():
    rng = np.random.default_rng(3)
    truth = rng.uniform(1, 3, 30)
    plain, steady = [], []
    for _ in range(10):
        loop = np.concatenate([rng.permutation(30) for _ in range(5)])
        slow = np.cumsum(rng.random(len(loop)) < 0.04) % 2
        time_s = truth[loop] * (1 + 0.5 * slow) * rng.normal(1, 0.005, len(loop))
        plain.append(np.log([np.median(time_s[loop == n]) for n in range(30)] / truth).std())
        steady.append(np.log(steady_times(loop, time_s) / truth).std())
    assert np.mean(steady) < 0.02 < 0.08 < np.mean(plain)


HERE = {
    "flops_per_s": 1e10,
    "memory_bytes_per_s": 1e10,
    "latency_s": 1e-6,
    "message_bytes_per_s": 1e9,
}


def counted_case():
    work = {
        "dense": Work(1e9, 0),
        "stream": Work(0, 1e9),
        "sum": Work(0, 0, messages=100),
    }
    shares, mpi = {"dense": 0.5, "stream": 0.3, "sum": 0.2}, {"sum": 0.2}
    return replace(coupled_case(32), work=work, shares=shares, mpi_shares=mpi, constants=HERE)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, 1.0),
        ({"flops_per_s": 2e10}, 0.75),
        ({"memory_bytes_per_s": 5e9}, 1.3),
        ({"latency_s": 1e-5}, 2.8),
        ({"message_bytes_per_s": 1e3}, 1.0),
    ],
)
def test_each_constant_scales_only_the_kernels_that_count_on_it(change, expected):
    case = counted_case()
    assert counts.slowdown(case, case.work, HERE | change) == pytest.approx(expected)
    least, most = counts.limits(HERE, HERE | change)
    assert least <= expected <= most


def test_counts_predict_a_case_with_more_work():
    case = counted_case()
    bigger = replace(case, work={**case.work, "dense": Work(3e9, 0)}).blind()
    assert counts.step_s(case, bigger) == pytest.approx(2 * case.step_s)
