"""The driver's decisions, played out on planted runs."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import forge

import mpiperf
from mpiperf import analysis
from mpiperf.stats.intervals import PILOT_BLOCKS
from mpiperf.store.read import read_run
from mpiperf.store.results import tabulate
from mpiperf.study.plan.blocks import next_block
from mpiperf.study.plan.history import History
from mpiperf.study.plan.pilot import Pilot
from mpiperf.study.plan.planner import plan
from mpiperf.study.plan.spec import check_spec


def play(folder, noise=0.0, memory_bytes=10**12, freed_bytes=0, **keys):
    """The blocks that a study asks for, and their results. Each rank takes 10**8 bytes."""
    study = plan(check_spec({"command": ["true"], "profilers": ["timers"]} | keys), folder)
    rng, runs, blocks = np.random.default_rng(0), [], []
    history = History(study, study.cases[0], Pilot(50, 0.01), runs, memory_bytes)
    while block := next_block(replace(history)):
        for arm in block.arms:
            path = forge(
                folder / f"{len(blocks)}-{arm.name}.h5",
                [np.full((50, 1), 0.01 * (1 + noise * rng.normal()))],
                ["work"],
                turn_steps=5 * (block.method == "turns"),
                study="played",
                block=len(blocks),
                profiler=arm.name,
                compared=[arm.name for arm in study.arms[1:]],
                why_launches=block.choices[arm].why_launches if arm in block.choices else "",
                pilot_blocks=PILOT_BLOCKS * ("precision" in keys),
            )
            runs.append(read_run(path))
        blocks.append((block.method, [arm.name for arm in block.arms]))
        if len(blocks) == 2:  # as if it were resumed on an emptier node
            history = replace(history, memory_bytes=memory_bytes + freed_bytes)
    return blocks, analysis.overhead(tabulate(runs)).set_index("profiler")


@pytest.mark.parametrize(("noise", "least", "most"), [(0.001, 8, 8), (0.02, 10, 80)])
def test_a_pilot_of_eight_blocks_fixes_the_count_for_a_precision(tmp_path, noise, least, most):
    _, table = play(tmp_path, noise, precision=1)

    row = table.loc["timers"]
    assert least <= row["blocks"] <= most
    assert (row["ci_high"] - row["ci_low"]) / 2 <= 1.02


def test_arms_that_do_not_fit_together_take_turns_in_groups_each_with_a_baseline(tmp_path):
    tools = ["timers", "cprofile", "timers+cprofile"]
    blocks, table = play(tmp_path, memory_bytes=4 * 10**8, profilers=tools, blocks=3)

    groups = [arms for method, arms in blocks if method == "turns"]
    assert all(len(arms) <= 3 and arms[0] == "baseline" for arms in groups)
    assert set(table["method"]) == {"turns"} and set(table.loc[tools, "blocks"]) == {3}


def test_with_room_for_only_one_run_whole_launches_serve(tmp_path):
    _, table = play(tmp_path, memory_bytes=2 * 10**8, freed_bytes=10**9, blocks=5)

    assert table.loc["timers", "blocks"] == 5
    assert "do not fit in memory" in table.loc["timers", "reason"]


def test_the_noise_floor_is_measured_when_no_tool_takes_turns(tmp_path):
    tool = {"sampler": {"background": True}}
    _, table = play(tmp_path, 0.01, profilers=["sampler"], profiler=tool, blocks=3)

    assert table.loc["baseline-2", ["status", "method", "blocks"]].tolist() == ["ok", "launches", 3]


def test_a_budget_ends_a_real_study_and_a_gate_fails_it(cli):
    cli.write("program.py", "")
    command = ["overhead", "--budget", 3, "--json", "-o", "out", "program.py"]
    assert cli(*command, status=None).stderr.startswith("[1/?]")
    spent = len(mpiperf.load(cli.folder / "out").runs)
    done = cli(*command, "--fail-above", -100, status=1)
    # A slow machine fits only one block in that budget, and then fails for want of an interval.
    counted = ["--blocks", 2, "-o", "counted", "program.py"]
    gated = cli("overhead", "--fail-above", -100, *counted, status=1)

    assert 3 <= spent < 1000 and done.stdout.startswith("{") and "mpiperf: timers" in gated.stderr
