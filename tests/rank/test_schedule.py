import subprocess
import sys
import uuid
from itertools import islice

import numpy as np
import pytest
from harness import TIMEOUT_S

from mpiperf.rank.job import Job, Turns
from mpiperf.rank.spool import SpoolFlag, flags, prepare
from mpiperf.rank.supervisor.link import Baton
from mpiperf.rank.supervisor.schedule import SET_UP, schedule
from mpiperf.system import processes


def counted(seed, steps, mean_steps):
    """Which of a run's steps are counted."""
    counts = []
    for turn in schedule(Turns("", 0, 1, seed, mean_steps, warm=True)):
        if turn.round != SET_UP:
            counts += [False] * turn.warm + [True] * (turn.steps - turn.warm)
        if len(counts) >= steps:
            return np.array(counts[:steps])
    raise AssertionError("the schedule has no end")


def test_each_round_gives_every_arm_one_turn_of_the_same_length_in_a_new_order():
    taken = list(islice(schedule(Turns("", 0, 4, 7, 5, True)), 4 * 50))
    rounds = [taken[start : start + 4] for start in range(0, len(taken), 4)]

    assert all(sorted(turn.arm for turn in turns) == [0, 1, 2, 3] for turns in rounds)
    assert all(len({(turn.round, turn.steps) for turn in turns}) == 1 for turns in rounds)
    assert len({tuple(turn.arm for turn in turns) for turns in rounds}) > 10
    assert {turns[0].steps for turns in rounds[2:]} == {3, 4, 5, 6, 7}


@pytest.mark.parametrize("mean_steps", [3, 5, 12])
def test_a_pause_every_200_steps_is_counted_fairly_at_every_phase(mean_steps):
    flags = np.array([counted(seed, 601, mean_steps) for seed in range(1000)])
    pauses = flags[:, 1:].reshape(len(flags), 3, 200).sum(axis=1)
    seen_per_step = (pauses / flags.sum(axis=1, keepdims=True)).mean(axis=0)

    assert not flags[:, 0].any()
    assert seen_per_step == pytest.approx(np.full(200, 1 / 200), rel=0.06)


@pytest.fixture
def driver():
    """The name of one that has ended."""
    ended = subprocess.Popen(["true"])
    ended.wait()
    return f"{processes.own_name().rpartition(' ')[0]} {ended.pid}"


def test_an_arm_stops_waiting_for_its_turn_when_its_driver_has_ended(driver):
    assert not processes.has_ended(processes.own_name())
    assert not processes.has_ended(f"elsewhere{driver}")
    with pytest.raises(ProcessLookupError):
        for arm in range(2):  # the first in the order finds no one to pass to
            baton = Baton(Turns(uuid.uuid4().hex, arm, 2, 1, 5, True, driver), 0)
            baton.take(), baton.give()


def test_a_supervisor_that_outlived_its_driver_does_not_wait_for_it(tmp_path, driver):
    turns = Turns(uuid.uuid4().hex, 0, 2, 1, 5, True, driver)
    prepare(spool := tmp_path / "spool", Job(1, "", str(tmp_path), turns=turns))
    script = (
        "from mpiperf.rank.supervisor import __main__ as m; m._FOR_DRIVER_S = 1e6; exit(m.main())"
    )

    done = subprocess.run([sys.executable, "-c", script, spool, "true"], timeout=TIMEOUT_S)
    assert done.returncode == 1 and SpoolFlag.FAILED in flags(spool)
