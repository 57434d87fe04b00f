"""The contention model and the probes' costs, on planted answers."""

import numpy as np
import pandas as pd
import pytest

from mpiperf.analysis import machine
from mpiperf.analysis.contention_fit import Observation, fit
from mpiperf.analysis.layout_sweeps import pop
from mpiperf.report.sections.contention import reason

GAMMAS = np.array([1.25, 1.0, 2.0, 1.5])
DRIFT = np.array([0.0, 0.1, -0.1])


def observed(times, gammas=GAMMAS, communication=(0.4, 0.9, 0.1, 0.2), scatter=0.0):
    return [
        Observation(
            time + sent + DRIFT, 1e10 / gamma * np.array([1 - scatter, 1, 1 + scatter]), sent
        )
        for time, gamma, sent in zip(times, gammas, communication, strict=False)
    ]


def test_a_planted_model_is_recovered_from_the_two_extreme_layouts():
    model = fit(observed(3 + 2 * GAMMAS))
    assert model.status == "fits" and model.worst_percent == pytest.approx(0, abs=1e-9)
    assert (model.compute_s.estimate, model.memory_s.estimate) == pytest.approx((3, 2))
    assert [row.held_out for row in model.predictions] == [True, False, False, True]
    assert model.flat_percent == pytest.approx(100 * 1 / 6.2)


def test_a_held_out_time_has_no_say_in_its_prediction():
    model = fit(observed(3 + 2 * GAMMAS + [0, 0, 0, 1.8]))
    assert model.predictions[3].predicted_s == pytest.approx(6.2)
    assert model.predictions[3].error_percent.estimate == pytest.approx(-22.5)
    assert model.status == "does not fit" and "22.5%" in reason(model)


@pytest.mark.parametrize(
    ("observations", "status", "said"),
    [
        (observed([5.5, 5.0]), "untested", "a third"),
        (observed([5, 6, 7], [1, 1.02, 1.05]), "ill-conditioned", "by 5%"),
        (observed(3 + 2 * GAMMAS, scatter=0.5), "ill-conditioned", "scatter"),
        (observed(9 - 2 * GAMMAS), "does not fit", "T_M is negative"),
        (observed(-3 + 5 * GAMMAS), "does not fit", "T_C is negative"),
    ],
)
def test_what_cannot_be_claimed_is_not(observations, status, said):
    model = fit(observations)
    assert model.status == status and said in reason(model)


def test_calls_are_priced_at_their_size():
    probes = [("alltoall", 100, 1.0), ("alltoall", 300, 2.0), ("allreduce", 8, 0.1)]
    operations = pd.DataFrame(
        [*probes, ("exchange", 8, 0.01)], columns=["probe", "bytes", "time_s"]
    )
    calls = [
        ("MPI_Alltoallv", 2, 400),  # between the probed sizes
        ("MPI_Ialltoall", 1, 900),  # beyond them
        ("MPI_Barrier", 10, 0),
        ("MPI_Isend", 100, 800),
        ("MPI_Irecv", 100, 800),
        ("MPI_Waitall", 50, 0),
    ]
    table = pd.DataFrame(calls, columns=["name", "calls", "bytes"])
    assert machine.communication_s(operations, table) == pytest.approx(3 + 6 + 1 + 1)


def test_pop_efficiencies():
    found = pop(pd.DataFrame({"useful_s": [8.0, 4.0], "run_s": [10.0, 10.0]}))
    assert found == pytest.approx({"load_balance": 0.75, "communication": 0.8, "parallel": 0.6})
