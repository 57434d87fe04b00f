"""Comparisons of programs that would run for hours keep to a budget, by real launches."""

import json
import shutil
import sys

import pytest
from compilers import PROGRAMS, build_c
from harness import ROOT, Cli, mpi_environments, need

import mpiperf
from mpiperf.analysis.comparison import of_profiler
from mpiperf.analysis.profiler_cost import whole_run
from mpiperf.core import CaseRuns

FOR_EVER = 10**9
TWO = ("-n", 2, "--oversubscribe")
# Later launches repeat the first one's steps. On shared cores each meeting of two ranks may cost a
# time slice, so with much shorter steps than this they could take ten times as long as it did.
STEP_US = 5000
STEP_LINE = ("--progress", r"^Step = (\d+)")
TIME_LINE = ("--progress", r"^Time = (\S+)")


def compared(cli, command, *words, key="overhead", budget=60, status=0):
    """The rows of a comparison. Two blocks end it long before its budget."""
    before = {file: file.read_bytes() for file in cli.folder.iterdir() if file.is_file()}
    options = (*TWO, "--budget", budget, "--blocks", 2, "--json", "-o", "out")
    done = cli(command, *options, *words, status=status)

    after = {file: file.read_bytes() for file in cli.folder.iterdir() if file.is_file()}
    assert after == before and not cli.survivors()
    return done.stderr if status == 2 else json.loads(done.stdout)[key]


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["irregular-uneven", "unsynced"])
def test_a_profilers_cost_comes_from_launches_that_all_stop_at_one_point(each_mpi, kind):
    program = build_c(each_mpi, PROGRAMS / "unmarked.c")
    words = ("--profilers", "mpi", "--", program, FOR_EVER, STEP_US, kind)
    (row,) = compared(each_mpi, "overhead", *words, budget=25)
    results = mpiperf.load(each_mpi.folder / "out")

    assert each_mpi.methods("out") == {"mpi": "switch"}, row["reason"]
    assert (row["status"], row["stopped"]) == ("ok", True)
    assert row["covered_s"] > 0 and results.runs["stopped"].all()
    plain = [run for run in results.all if run.method == "launches"]
    assert len({run.calls.signature for run in plain}) == 1


def with_sleeping_tool(cli, step_us, setting):
    """A program, and the file of a study of it."""
    program = build_c(cli, PROGRAMS / "unmarked.c")
    build_c(cli, PROGRAMS / "sleeping_tool.c", "-shared", "-fPIC", name="tool.so")
    keys = f"""
        command = ["{program}", "{FOR_EVER}", "{step_us}"]
        profilers = ["tool"]
        budget = 30
        blocks = 4
        profiler.tool.env = {{ LD_PRELOAD = "./tool.so", {setting} }}
        profiler.tool.output = "attached.txt"
    """
    return program, cli.write("study.toml", keys)


@pytest.mark.thorough
def test_one_plain_pair_gives_a_tools_shutdown_where_launches_are_stopped(cli):
    program, study = with_sleeping_tool(cli, 500, 'FINAL = "500000"')
    # On a loaded machine, compiling our libraries could take the whole budget.
    cli(
        "overhead", "--profilers", "mpi", "--blocks", 1, "-o", "warm", program, 50, 200, status=None
    )
    cli("study", study, "-o", "out")
    every = mpiperf.load(cli.folder / "out").all
    runs = [run for run in every if run.arm.name == "tool"]
    # A noisy machine may have called for more plain launches, but not before these blocks.
    assert [run.method for run in runs[:4]] == ["launches", "switch", "switch", "switch"]

    early = [run for run in every if run.block <= runs[3].block]
    cost = of_profiler(CaseRuns(early), runs[0].arm)
    whole = whole_run(cost)
    own, usual = runs[0].times, next(run.times for run in early if run.is_baseline)
    assert own.shutdown_s > 0.5 and whole.shutdown_error_s > 0
    assert whole.shutdown_s == pytest.approx(own.shutdown_s - usual.shutdown_s)
    added_s = cost.percent.estimate / 100 * usual.covered_s + whole.startup_s + whole.shutdown_s
    assert whole.total_percent == pytest.approx(100 * added_s / usual.wall_s)
    assert whole.total_error_percent > 0


@pytest.mark.thorough
def test_a_shutdown_that_grows_with_the_calls_fits_no_length_of_run(cli):
    _, study = with_sleeping_tool(cli, 1000, 'WRITE = "500"')
    cli("study", study, "-o", "out")

    (advice,) = cli.show("out")["advice"]
    assert advice["verdict"] != "fits" and advice["shortest_run_s"] is None
    assert all("progress_span" in run.tables for run in mpiperf.load(cli.folder / "out").all)


@pytest.mark.thorough
def test_an_app_with_a_long_deck_is_stopped_too(cli):
    settings = ("--set", "n=48", "--set", f"steps={FOR_EVER}", "klein-gordon")
    (row,) = compared(cli, "overhead", "--profilers", "timers", *settings, budget=45)
    assert (row["status"], row["stopped"]) == ("ok", True)


@pytest.mark.thorough
def test_variants_that_make_the_same_calls_take_turns_until_they_are_stopped(cli):
    program = build_c(cli, PROGRAMS / "printing.c")
    commands = (f"{program} 10000 1", f"{program} 15000 1")
    (row,) = compared(cli, "race", *commands, key="variants", budget=30)
    by_turns = [run for run in mpiperf.load(cli.folder / "out").all if run.method == "turns"]

    assert by_turns and all(run.is_valid and run.stopped for run in by_turns)
    assert [*cli.methods("out").values()] == ["turns"], row["reason"]
    assert row["stopped"] and row["percent"] > 10


@pytest.mark.thorough
def test_a_long_budget_buys_more_launches_and_not_only_longer_ones(cli):
    """An eighteenth of it is 5 s, and of a short budget 0.8 s."""
    command = f"{build_c(cli, PROGRAMS / 'printing.c')} 50000 1"
    (row,) = compared(
        cli, "race", "--method", "launches", command, command, key="variants", budget=90
    )
    assert row["stopped"] and 0.8 < row["covered_s"] < 3.5


PHASES = """
    import sys, time
    from mpi4py import MPI
    kind, comm = sys.argv[1], MPI.COMM_WORLD
    if kind.endswith(".log"):
        time.sleep(1)
        log = open(f"{kind}{comm.rank}", "a", buffering=1)
    for step in range(10**9):
        time.sleep(0.4 if kind == "checkpoint" and step == 180 else 0.01)
        comm.Bcast(bytearray(1)) if kind == "set-up" and step < 180 else comm.Barrier()
        if kind.endswith(".log"):
            print(step, file=log)
"""


@pytest.mark.thorough
@pytest.mark.alone
@pytest.mark.parametrize("kind", ["set-up", "checkpoint"])
def test_launches_are_not_shortened_to_before_what_the_first_one_reached(cli, kind):
    """The first launch takes some 300 steps, and half of them would end before the change."""
    command = f"{sys.executable} {cli.write('phases.py', PHASES)} {kind}"
    (row,) = compared(cli, "race", command, command, key="variants")
    assert row["stopped"] and row["covered_s"] > 2


@pytest.mark.thorough
def test_a_log_that_is_opened_late_and_elsewhere_does_not_use_up_the_budget(cli, tmp_path_factory):
    log = tmp_path_factory.mktemp("elsewhere") / "run.log"
    command = f"{sys.executable} {cli.write('phases.py', PHASES)} {log}"
    (row,) = compared(cli, "race", command, command, key="variants", budget=36)
    assert row["stopped"] and row["ci_low"] is not None


def percent_only_by_printed_steps(cli, commands, refusal, budget):
    """The race's figure with --progress, once it has been refused without."""
    assert refusal in compared(cli, "race", *commands, budget=budget, status=2)

    shutil.rmtree(cli.folder / "out")
    (row,) = compared(cli, "race", *STEP_LINE, *commands, key="variants", budget=budget)
    assert (row["method"], row["metric"]) == ("launches", "progress")
    return row["percent"]


@pytest.mark.thorough
def test_variants_that_do_unlike_work_are_compared_only_by_what_they_print(cli):
    """B meets a quarter as often. By its sync points, it would seem four times as slow."""
    program = build_c(cli, PROGRAMS / "printing.c")
    commands = (f"{program} 20000 1", f"{program} 20000 4")
    assert abs(percent_only_by_printed_steps(cli, commands, "their MPI calls differ", 30)) < 50


@pytest.mark.thorough
def test_ranks_with_no_call_in_common_are_compared_only_by_what_they_print(cli):
    """The clock stops both, so by their times alone they would seem equally fast."""
    program = build_c(cli, PROGRAMS / "served.c")
    commands = (f"{program} 20000", f"{program} 60000")
    percent = percent_only_by_printed_steps(cli, commands, "Give --progress", 45)
    assert 100 < percent < 260  # 200, but for late wake-ups


@pytest.mark.thorough
@pytest.mark.parametrize("change", ["red=2", "split=1"])
def test_a_variant_with_one_more_reduction_in_a_step_is_not_compared_by_calls(cli, change):
    """Its steps are long, since their rhythm shows only while waits for a core are the shorter."""
    program = build_c(cli, PROGRAMS / "stepper.c")
    commands = (f"{program} ms=20", f"{program} ms=24 {change}")
    assert "their MPI calls differ" in compared(cli, "race", *commands, budget=30, status=2)


@pytest.mark.thorough
def test_a_rebuilt_program_that_prints_the_same_progress_takes_turns(cli):
    builds = (build_c(cli, PROGRAMS / "stepper.c", f"-{name}", name=name) for name in ("O0", "O2"))
    commands = (f"{build} ms=10 out=0.002" for build in builds)
    (row,) = compared(cli, "race", *TIME_LINE, *commands, key="variants", budget=30)
    assert row["status"] == "ok" and "MPI calls" not in row["reason"]


@pytest.mark.thorough
def test_a_race_names_output_that_is_buffered(cli):
    command = f"{build_c(cli, PROGRAMS / 'stepper.c')} buffer={2**20}"
    said = compared(cli, "race", *TIME_LINE, command, command, budget=30, status=2)
    assert "buffers its output" in said


SIMULATED_TIME = """
    import sys, time, mpiperf
    step_s, dt, steps = map(float, sys.argv[1:])
    for step in mpiperf.steps(int(steps)):
        time.sleep(step_s)
        print("Time =", step * dt, flush=True)
"""


@pytest.mark.thorough
def test_a_marked_variant_whose_steps_are_worth_more_goes_by_what_it_prints(cli):
    cli.write("p.py", SIMULATED_TIME)
    words = ("--progress", r"^Time = (\S+)", "p.py 0.01 1 1e9", "p.py 0.015 3 1e9")
    (row,) = compared(cli, "race", *words, key="variants", budget=30)
    assert row["metric"] == "progress" and row["percent"] < -25


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--progress", r"^Step = (\S+)", "p.py 0.015 3 1e9"), "too few lines"),
        (("p.py 0.015 1 20",), "one of them came to its end"),
    ],
)
def test_marked_variants_that_share_no_known_work_are_refused(cli, words, said):
    cli.write("p.py", SIMULATED_TIME)
    assert said in compared(cli, "race", "p.py 0.01 1 1e9", *words, budget=30, status=2)


@pytest.mark.thorough
def test_a_tool_that_hangs_is_dropped_and_the_other_gets_its_figure(cli):
    program = build_c(cli, PROGRAMS / "unmarked.c")
    keys = f"""
        command = ["{program}", "{FOR_EVER}", "{STEP_US}"]
        ranks = 2
        oversubscribe = true
        profilers = ["mpi", "stuck"]
        budget = 36
        blocks = 2
        profiler.stuck.prefix = ["sh", "-c", "while :; do :; done", "stuck"]
    """
    done = cli("study", cli.write("study.toml", keys), "-o", "out", "--json", status=1)
    rows = {row["profiler"]: row for row in json.loads(done.stdout)["overhead"]}

    assert rows["mpi"]["status"] == "ok" and rows["stuck"]["status"] == "failed"
    assert "it hung, or is too slow" in rows["stuck"]["reason"] and not cli.survivors()


@pytest.mark.thorough
def test_a_tool_that_is_overdue_in_its_first_step_is_run_until_it_can_be_compared(cli):
    """As one that replays GPU kernels."""
    script = """
        import os, time, mpiperf
        first_s, later_s = map(float, os.environ.get("STEPS_S", "0.02 0.02").split())
        for step in mpiperf.steps(10**9):
            time.sleep(later_s if step else first_s)
    """
    cli.write("p.py", script)
    keys = """
        command = ["p.py"]
        profilers = ["slow"]
        method = "launches"
        budget = 72
        blocks = 2
        profiler.slow.env = { STEPS_S = "11.5 0.2" }
    """
    done = cli("study", cli.write("study.toml", keys), "-o", "out", "--json", status=None)
    (row,) = [row for row in json.loads(done.stdout)["overhead"] if row["profiler"] == "slow"]
    assert 500 < row["percent"] < 1300  # 900, but for late wake-ups


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("words", "said"),
    [((), "no step or MPI call at which"), (("--whole",), "must run to its end")],
)
def test_a_first_launch_that_cannot_be_stopped_ends_the_study_with_the_reason(cli, words, said):
    assert said in compared(cli, "overhead", *words, "sleep", 1000, budget=9, status=2)


def test_a_lone_tool_that_is_unavailable_is_said_before_any_launch(cli):
    done = cli("overhead", "--profilers", "craypat", "-o", "out", "--", "touch", "ran", status=2)
    assert "craypat is unavailable" in done.stderr and not any(cli.folder.iterdir())


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("deck", "command"), [("lammps", "lmp -in in.lj"), ("qe", "pw.x -in si.in")]
)
def test_a_packaged_application_answers_from_a_deck_of_hours(tmp_path, deck, command):
    need(shutil.which(command.split()[0]), f"{deck} is not installed")
    need("openmpi" in mpi_environments(), "Open MPI is not installed")
    shutil.copytree(ROOT / "benchmarks/decks" / deck, tmp_path, dirs_exist_ok=True)

    words = ("--profilers", "mpi", "--", *command.split())
    cli = Cli(tmp_path, "openmpi")
    (row,) = compared(cli, "overhead", *words)
    assert cli.methods("out") == {"mpi": "switch"}, row["reason"]
    assert (row["status"], row["stopped"]) == ("ok", True)
