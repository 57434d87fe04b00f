"""`partition` finds a planted slowdown, counts the messages that would cross nodes, and ends."""

import re
import sys

import namespaces
import pytest
from compilers import PROGRAMS, build_c, build_fortran
from harness import ROOT, Cli

import mpiperf
from mpiperf.analysis.partitioned import partitions

thorough = pytest.mark.thorough
# Three launches, each of which the program ends by itself.
BRIEF = "budget = 200\nblocks = 2\noversubscribe = true"


def crowded(cli):
    return build_c(cli, PROGRAMS / "crowded.c", "-O1", "-pthread", name="crowded")


def partition(cli, ranks, *words, status=0, keys="", table=""):
    """The ranks sleep in place of computing, so that the machine's load matters little."""
    command = f"command = {[str(crowded(cli)), *map(str, words)]}"
    cli.write(
        "study.toml",
        f"{command}\nranks = {ranks}\n{BRIEF}\nenv.SLEEPS = 1\n{keys}\n[partition]\n{table}",
    )
    said = cli("study", "study.toml", "-o", "out", status=status).stdout
    assert cli.survivors() == []
    return said, {row["ranks_per_node"]: row for row in cli.show("out")["partition"]}


def on_two_cores(folder):
    """Its libraries are built, so that compiling takes none of a budget."""
    cli = Cli(folder, "openmpi")
    cli.env["OMPI_MCA_mpi_yield_when_idle"] = "0"
    cli("run", "-n", 2, crowded(cli), "ring", 1)
    return cli


def timed_alone(folder, kind, budget_s):
    cli = on_two_cores(folder)
    cli("partition", "-n", 2, "--budget", budget_s, "-o", "out", "--", "./crowded", kind)
    return cli


@thorough
@pytest.mark.alone
def test_a_planted_slowdown_is_found_and_put_down_to_its_function(tmp_path):
    cli = on_two_cores(tmp_path)
    said = cli("partition", "-n", 2, "--budget", 22, "-o", "out", "--", "./crowded", "ring").stdout

    shown = cli.show("out")
    full, alone = shown["partition"]
    assert (full["ranks_per_node"], full["computing"], alone["nodes"]) == (2, 1, 2)
    assert alone["measured"] == pytest.approx((2 + 2) / (4 + 2), abs=0.04)
    assert alone["computing_low"] <= alone["computing"] <= alone["computing_high"] < 1
    assert alone["node_hours"] == pytest.approx(2 * alone["time"])
    times = {row["name"]: row["measured"] for row in shown["partition_functions"]}
    times.pop("now", None)  # both read the clock by it, which takes a few percent on some machines
    assert times == pytest.approx({"contended": 0.5, "steady": 1.0}, abs=0.15)
    assert "With 1 rank on a node in place of 2" in said and re.search("sharing.*contended", said)
    assert "which is assumed" in said
    # The other sections describe the job as it is, and not as it waited for tokens.
    assert shown["efficiency"]["parallel"] > 0.8 and shown["cases"][0]["runs"] == 1
    assert cli.survivors() == []


@thorough
@pytest.mark.alone
@pytest.mark.parametrize("kind", ["long-step", "long-phase"])
def test_rare_long_work_weighs_as_much_as_it_does_in_the_job(tmp_path, kind):
    cli = timed_alone(tmp_path, kind, 30)

    assert cli.show("out")["partition"][1]["measured"] == pytest.approx(2 / 3, abs=0.05)


@thorough
@pytest.mark.alone
def test_a_set_up_that_is_a_loop_too_is_left_out(tmp_path):
    cli = timed_alone(tmp_path, "set-up", 45)

    assert cli.show("out")["partition"][1]["measured"] == pytest.approx(2 / 3, abs=0.05)
    (found,) = partitions(mpiperf.load(cli.folder / "out"))
    assert 3 <= found.covered_s[0] < found.covered_s[1]


@thorough
@pytest.mark.alone
def test_each_function_keeps_its_own_figure_in_a_job_with_phases(tmp_path):
    shown = timed_alone(tmp_path, "two-phases", 30).show("out")

    times = {row["name"]: row["measured"] for row in shown["partition_functions"]}
    assert [times["contended"], times["steady"]] == pytest.approx([0.5, 1.0], abs=0.1)


@thorough
@pytest.mark.alone
def test_work_that_only_the_first_launch_reaches_is_allowed_for(tmp_path):
    alone = timed_alone(tmp_path, "late-step", 30).show("out")["partition"][1]

    # The first launch has 3.5 s of work, of which 1 s would halve.
    assert alone["measured_low"] < 0.9 and alone["measured_high"] > 3 / 3.5


@thorough
@pytest.mark.alone
def test_the_link_is_measured_from_the_jobs_own_cores(tmp_path):
    """These two nodes have cores in common. On the same one, a message would wait for a tick."""
    namespaces.require("links.sh", ["tc"])
    cli = Cli(tmp_path, "openmpi")
    cli.env["OMPI_MCA_mpi_yield_when_idle"] = "0"
    command = f"command = {[str(crowded(cli)), 'ring', '80', '8']}"
    keys = 'ranks = 2\nnodes = 1\nbinding = "spread"\nhostfile = "/run/hosts"'
    cli.write("study.toml", f"{command}\n{keys}\nbudget = 200\nblocks = 2\n[partition]")
    links = ("bash", ROOT / "benchmarks" / "gyro" / "links.sh", 2, "200mbit")
    cli("study", "study.toml", "-o", "out", before=links)

    link = cli.show("out")["partition_link"]
    assert link["source"] == "measured" and link["latency_s"] < 5e-4
    assert link["bytes_per_s"] == pytest.approx(25e6, rel=0.1)


@thorough
@pytest.mark.alone
def test_the_long_rest_finds_a_gain_that_comes_late(cli):
    script = """
        import os, time
        from mpi4py import MPI
        from mpiperf.rank.python.sharing_probe import _after_a_rest
        from mpiperf.system.processes import own_cpu_seconds
        world = MPI.COMM_WORLD
        other, used_s, busy_at = world.allgather(os.getpid())[1 - world.rank], 0.0, 0.0

        def twice_as_fast_once_the_other_has_idled():
            global used_s, busy_at
            if (now_s := own_cpu_seconds(other)) > used_s + 1e-3:
                used_s, busy_at = now_s, time.monotonic()
            time.sleep(0.005 if time.monotonic() > busy_at + 0.25 else 0.01)

        for *_, time_s in _after_a_rest(world, twice_as_fast_once_the_other_has_idled, 0.2, 0.5):
            print(time_s)
    """
    printed = cli.run([*cli.mpiexec(2), sys.executable, cli.write("rest.py", script)]).stdout

    busy_s, rested_s = map(float, printed.split())
    assert rested_s / busy_s == pytest.approx(0.5, abs=0.1)


def crossing(cli, kilobytes):
    """By ranks on a node: each rank's messages that would leave it, over those at one to a node."""
    table = mpiperf.load(cli.folder / "out").table("token_levels")
    sent = table.pivot_table("sent_bytes", "rank", "ranks_per_node", "sum")
    assert (sent[1] > 0).all() and (sent[1] % (1000 * kilobytes) == 0).all()
    return sent.div(sent[1], axis=0).round(3).to_dict("list")


@pytest.mark.parametrize(
    ("kind", "at_two"),
    [
        ("ring", [0, 1, 0, 1]),
        ("polls", [0, 1, 0, 1]),  # by persistent requests
        ("reordered", [1, 1, 1, 1]),
        ("all-to-all", [0.667] * 4),
    ],
)
@thorough
def test_the_messages_that_would_cross_nodes_are_counted(tmp_path, kind, at_two):
    cli = Cli(tmp_path, "openmpi")  # its ranks yield their cores
    said, rows = partition(cli, 4, kind, 80, 8, table="link_gb_per_s = 0.001\nlatency_us = 1")

    assert crossing(cli, 8) == {4: [0] * 4, 2: at_two, 1: [1] * 4}
    assert list(rows) == [4, 2, 1] and rows[4]["network"] == 0
    assert rows[1]["measured"] < rows[2]["measured"] < 1
    assert rows[1]["network"] > 0.1 and rows[1]["time"] > rows[1]["computing"]
    assert "links of 1.00 MB/s and 1.00 µs, as given" in said


def messages(cli, kind):
    build_c(cli, PROGRAMS / "messages.c", "-pthread", name="messages")
    keys = f'command = "./messages {kind} 300"\nranks = 2\n{BRIEF}\nprobe = false\n[partition]'
    return cli("study", cli.write("study.toml", keys), "-o", "out", status=None).stdout


@thorough
@pytest.mark.parametrize(
    ("kind", "blocks_in", "most_hops"),
    [
        ("broadcast", 1, 1),
        ("uneven", 1, 1),
        ("neighbours", 1, 1),
        ("two-groups", 1, 1),
        ("get-and-put", 2, 1),
        ("ping-pong", 1, 2),
    ],
)
def test_each_kind_of_call_puts_its_own_bytes_on_the_link(tmp_path, kind, blocks_in, most_hops):
    messages(Cli(tmp_path, "openmpi"), kind)

    table = mpiperf.load(tmp_path / "out").table("token_levels")
    first = table.query("rank == 0 and ranks_per_node == 1").sum(numeric_only=True)
    # A step has one sure latency. What the other rank counted is scaled to this one's time.
    assert first["received_bytes"] / first["hops"] == pytest.approx(8000 * blocks_in, rel=0.25)
    assert first["most_hops"] / first["hops"] == pytest.approx(most_hops, rel=0.05)


@thorough
def test_a_helper_threads_rare_large_messages_are_not_passed_over(tmp_path):
    assert "threads call MPI" in messages(Cli(tmp_path, "openmpi"), "helper")


@thorough
@pytest.mark.parametrize("kind", ["polls", "one-sided", "master"])
def test_it_deadlocks_no_way_of_communicating(each_mpi, kind):
    _, rows = partition(each_mpi, 2, kind, 250)

    (found,) = partitions(mpiperf.load(each_mpi.folder / "out"))
    assert [run.status for run in found.of.runs] == ["ok"] * 3
    assert rows[1]["launches"] == 2


@thorough
@pytest.mark.parametrize(
    ("kind", "why"), [("threads", "threads call MPI"), ("flags", "wait for each other outside MPI")]
)
def test_ranks_that_wait_while_they_hold_a_token_end_and_get_no_figure(cli, kind, why):
    said, rows = partition(cli, 2, kind, 150, status=1)

    assert why in said and not rows
    assert set(mpiperf.load(cli.folder / "out").runs["status"]) == {"ok"}


RING = """
    program ring
      use mpi
      implicit none
      integer :: rank, step, error, sent(250) = 0, got(250)
      call MPI_Init(error)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
      do step = 1, 600
        call execute_command_line("")
        call MPI_Sendrecv(sent, 250, MPI_INTEGER, 1 - rank, 0, got, 250, MPI_INTEGER, 1 - rank, 0, &
                          MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
      end do
      call MPI_Finalize(error)
    end program
"""


@thorough
def test_a_fortran_programs_messages_are_counted(tmp_path):
    cli = Cli(tmp_path, "openmpi")
    build_fortran(cli, cli.write("ring.f90", RING))
    cli.write("study.toml", f'command = "./program"\nranks = 2\n{BRIEF}\n[partition]')
    cli("study", "study.toml", "-o", "out", status=None)

    assert crossing(cli, 1) == {2: [0, 0], 1: [1, 1]}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("-n", 1), "one rank on a node"),
        (("-n", 2, "--oversubscribe", "--link-gb-per-s", 0), "greater than 0"),
        (("-n", 2, "--oversubscribe", "--budget", -1), "greater than 0"),
    ],
)
def test_bad_input_is_refused(cli, words, said):
    assert said in cli("partition", *words, "-o", "out", "--", "true", status=2).stderr
    assert not (cli.folder / "out").exists()
