"""Overhead studies by real launches, on scripts that try to break the turns."""

import itertools

import numpy as np
import pytest

import mpiperf

pytestmark = pytest.mark.thorough

HEAD = """
import os, sys, time
from mpi4py import MPI
import mpiperf

comm = MPI.COMM_WORLD
"""


def study(cli, body, *lines, ranks=2, status=0):
    """Run `body` with and without a tool that sets TOOL; returns the tool's row of `overhead`."""
    cli.write("program.py", HEAD + cli.write("body", body).read_text())
    keys = ['command = ["program.py"]', f"ranks = {ranks}", "oversubscribe = true", "blocks = 2"]
    tool = ['profilers = ["tool"]', *lines, "[profiler.tool]", 'env = { TOOL = "1" }']
    cli.write("study.toml", "\n".join(keys + tool))
    cli("study", "study.toml", "-o", "out", status=status)
    return cli.show("out")["overhead"][0]


def test_arms_never_overlap_and_a_planted_cost_is_found_despite_a_pending_send(every_mpi):
    row = study(
        every_mpi,
        """
        sent, received, request, spans = bytearray(1 << 20), bytearray(1 << 20), None, []
        for step in mpiperf.steps(41):
            begin = time.monotonic()
            if request:
                comm.Recv(received, 1 - comm.rank)
                request.Wait()
            time.sleep(0.012 if "TOOL" in os.environ else 0.006)
            request = comm.Isend(sent, 1 - comm.rank)
            spans.append(f"{begin} {time.monotonic()}")
        comm.Recv(received, 1 - comm.rank)
        request.Wait()
        open(f"spans-{comm.rank}", "w").write("\\n".join(spans))
        """,
    )

    assert every_mpi.methods("out") == {"tool": "turns"}, row["reason"]
    assert row["blocks"] == 2 or row["method"] != "turns"
    assert row["status"] == "unverified" and row["percent"] > 0
    files = sorted(every_mpi.folder.glob("out/case-000/block-001/*/spans-*"))
    spans = sorted((*span, file.parent.name) for file in files for span in np.loadtxt(file))
    handovers = [(a, b) for a, b in itertools.pairwise(spans) if a[2] != b[2]]
    assert len(files) == 6 and len(handovers) > 15
    assert all(earlier[1] <= later[0] for earlier, later in handovers)


def test_turns_survive_a_break_and_a_second_loop(cli):
    row = study(
        cli,
        """
        for step in mpiperf.steps(10**9):
            time.sleep(0.005), comm.Barrier()
            if step == 59:
                break
        for step in mpiperf.steps(7):
            comm.Barrier()
        """,
    )

    results = mpiperf.load(cli.folder / "out")
    assert cli.methods("out") == {"tool": "turns"}, row["reason"]
    assert row["blocks"] == 2 or row["method"] != "turns"
    assert row["steps"] == 59
    assert set(results.runs["loops"]) == {2}
    assert results.turns.groupby("run")[["steps", "warm_steps"]].sum().sum(axis=1).max() < 59
    assert any("several step loops" in warning for warning in row["warnings"])


@pytest.mark.parametrize(
    ("body", "why", "basis"),
    [
        ("for step in mpiperf.steps(3): comm.Barrier()", "3 steps are too few", "steps"),
        ("comm.Barrier()", "no step marks", "wall"),
    ],
)
def test_whole_launches_serve_where_turns_cannot(cli, body, why, basis):
    row = study(cli, body, ranks=1)

    assert (row["method"], row["basis"], row["blocks"]) == ("launches", basis, 2)
    assert why in row["reason"]
    assert row["ci_low"] < row["percent"] < row["ci_high"]


def test_a_tool_that_works_while_asleep_is_moved_to_whole_launches(cli):
    row = study(
        cli,
        """
        import threading
        def sample():
            while True:
                sum(range(20_000))
                time.sleep(0.001)
        if "TOOL" in os.environ:
            threading.Thread(target=sample, daemon=True).start()
        for step in mpiperf.steps(40):
            time.sleep(0.002)
        """,
        ranks=1,
    )

    assert row["method"] == "launches"
    assert "keeps working while its program sleeps" in row["reason"]


def test_time_asleep_is_no_hang(cli):
    body = """
        if "TOOL" in os.environ and "MPIPERF_TURNS" in os.environ:
            body = lambda: time.sleep(1.5 * (step in (1, 2, 3, 4)))
        else:
            body = lambda: None
        for step in mpiperf.steps(400):
            body()
    """
    study(cli, body, "timeout = 4")

    runs = mpiperf.load(cli.folder / "out").runs
    assert runs["status"].isin(["ok", "unverified"]).all()
    assert runs[runs["method"] == "turns"]["loop_s"].max() > 4


def test_an_arm_that_dies_in_its_turn_ends_the_others_and_is_measured_by_launches(cli):
    row = study(
        cli,
        """
        open("fields.h5", "w").write("the program's own")
        for step in mpiperf.steps(40):
            if step == 20 and comm.rank and {"TOOL", "MPIPERF_TURNS"} <= set(os.environ):
                os.abort()
            comm.Barrier()
        """,
    )

    assert (row["status"], row["method"]) == ("unverified", "launches")
    assert "rank 1 was killed by SIGABRT" in row["reason"]
    assert not mpiperf.load(cli.folder / "out").skipped
    assert cli.survivors() == []
