"""`run --for` stops programs that would run for hours, cleanly and by real launches."""

import threading

import numpy as np
import pytest
from compilers import PROGRAMS, build_c, build_fortran

import mpiperf
from mpiperf.rank.job import Job
from mpiperf.rank.progress import Stop
from mpiperf.rank.supervisor import stopping
from mpiperf.rank.supervisor.link import Link

FOR_EVER = 10**9
TWO = ("-n", 2, "--oversubscribe")

PYTHON = """
    import sys, time, mpiperf
    from mpi4py import MPI
    comm, kind = MPI.COMM_WORLD, sys.argv[1]
    results = open(f"results-{comm.rank}.txt", "w")
    for step in mpiperf.steps(10**9) if kind == "marked" else range(10**9):
        time.sleep(0.002)
        results.write(f"{step}\\n")
        if kind == "ring":
            comm.Sendrecv_replace(bytearray(8), 1 - comm.rank)
        else:
            comm.Barrier()
"""
MARKED_C = """
    #include <mpi.h>
    #include <unistd.h>
    #include "mpiperf.h"
    int main(int argc, char **argv)
    {
        MPI_Init(&argc, &argv);
        for (;;) mpiperf_step(), usleep(1000);
    }
"""
FORTRAN = """
    program steps
      use {module}
      implicit none
      integer :: step, total, error
      call MPI_Init(error)
      open(10, file="steps.txt")
      do step = 1, huge(step) - 1
        call MPI_Allreduce(step, total, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, error)
        if (step == 1) write(10, *) "begun"
      end do
    end program
"""


def stopped(cli, *words, duration="1s"):
    """What `show` gives of a run that was stopped, and left nothing behind."""
    cli("run", *TWO, "--for", duration, *words)
    shown = cli.show("run.h5")
    assert shown["stopped"] and shown["cases"][0]["status"] == "ok" and not cli.survivors()
    assert shown["wall_s"] is None, "the time of a part must not pass for that of the run"
    assert any("outputs are unfinished" in warning for warning in shown["warnings"])
    return shown


@pytest.mark.parametrize("kind", ["", pytest.param("unsynced", marks=pytest.mark.thorough)])
def test_an_unmarked_c_program_is_stopped_and_diagnosed(every_mpi, kind):
    program = build_c(every_mpi, PROGRAMS / "unmarked.c", "-g")
    shown = stopped(every_mpi, "--", program, FOR_EVER, 200, kind)

    assert shown["mpi"]["MPI_Allreduce"]["calls"] > 10 and shown["efficiency"]["parallel"] > 0
    assert all("main" in site["site"] for site in shown["mpi_by_site"])


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["marked", "unmarked", "ring"])
def test_python_ranks_stop_together_and_their_files_are_flushed(each_mpi, kind):
    stopped(each_mpi, each_mpi.write("loop.py", PYTHON), kind, duration="2s")
    first, second = ((each_mpi.folder / f"results-{rank}.txt").read_text() for rank in (0, 1))
    assert abs(first.count("\n") - second.count("\n")) <= (kind == "ring")
    for own in (first, second):
        assert own.split() == [str(n) for n in range(own.count("\n"))] != []


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["neighbours", "get-and-put"])
def test_a_loop_of_only_neighbourhood_or_one_sided_calls_is_stopped(each_mpi, kind):
    stopped(each_mpi, "--", build_c(each_mpi, PROGRAMS / "messages.c", "-pthread"), kind, FOR_EVER)


HELPER = """
    #include <mpi.h>
    #include <pthread.h>
    #include <unistd.h>
    static void *help(void *unused)
    {
        for (int value = 0;; usleep(5000))
            MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        return unused;
    }
    int main(int argc, char **argv)
    {
        pthread_t helper;
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &argc);
        pthread_create(&helper, NULL, help, NULL);
        for (;;) usleep(2000), MPI_Barrier(MPI_COMM_WORLD);
    }
"""


@pytest.mark.thorough
def test_a_helper_thread_does_not_call_mpi_while_a_stopped_rank_ends_it(each_mpi):
    stopped(each_mpi, build_c(each_mpi, each_mpi.write("helper.c", HELPER), "-pthread"))


@pytest.mark.thorough
def test_a_marked_c_program_that_makes_no_mpi_call_stops_at_a_step(each_mpi):
    program = build_c(each_mpi, each_mpi.write("marked.c", MARKED_C), "-ldl")
    assert stopped(each_mpi, program)["mean_step_s"] >= 1e-3


@pytest.mark.thorough
@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_fortran_is_stopped_with_its_units_flushed_and_its_calls_named(each_mpi, module):
    source = each_mpi.write("steps.f90", FORTRAN.format(module=module))
    shown = stopped(each_mpi, build_fortran(each_mpi, source, "-g"))

    assert "begun" in (each_mpi.folder / "steps.txt").read_text()
    assert "steps.f90" in shown["mpi_by_site"][0]["site"]


@pytest.mark.thorough
def test_an_app_is_forecast_from_its_own_count_of_steps(cli):
    settings = ("--set", "n=16", "--set", f"steps={FOR_EVER}")
    shown = stopped(cli, *settings, "klein-gordon", duration="4s")
    forecast = shown["forecast"]

    assert forecast["until"] == FOR_EVER and forecast["reached"] > 5
    # The load may change the pace, so the band is held to those of the run's own parts.
    (run,) = mpiperf.load(cli.folder / "run.h5").all
    paces_s = [part.mean() for part in np.array_split(run.read_steps_s()[1:], 10) if len(part)]
    assert forecast["wall_low_s"] < FOR_EVER * max(paces_s)
    assert forecast["wall_high_s"] > FOR_EVER * min(paces_s)

    cli("report", "run.h5", "-o", "run.html")
    assert "range is not one" in (cli.folder / "run.html").read_text()


def test_a_script_does_not_go_on_as_if_its_program_had_finished(cli):
    program = build_c(cli, PROGRAMS / "unmarked.c")
    script = cli.write("job.sh", f"#!/bin/sh\n{program} {FOR_EVER} 200\nrm -f input.dat\n")
    script.chmod(0o755)
    cli.write("input.dat", "the only copy")

    stopped(cli, "./job.sh")
    assert (cli.folder / "input.dat").exists()


CHECKPOINT = """
    import time
    from mpi4py import MPI
    comm, began = MPI.COMM_WORLD, time.monotonic()
    for number in range(10**9):
        with open(f"checkpoint-{comm.rank}-{number}", "wb", buffering=0) as file:
            for part in range(20):
                file.write(bytes(100)), time.sleep(0.02), comm.Barrier()
        for step in range(50):
            time.sleep(0.01), comm.Barrier()
"""


@pytest.mark.thorough
@pytest.mark.parametrize("duration", ["2.0s", "2.3s", "2.6s"])
def test_a_checkpoint_with_collective_calls_in_it_is_finished_first(cli, duration):
    """A file that stays open for half of the time may pass for a log, so that is far longer."""
    stopped(cli, cli.write("checkpoints.py", CHECKPOINT), duration=duration)
    assert {file.stat().st_size for file in cli.folder.glob("checkpoint-*")} == {2000}


REWRITTEN = """
    import time
    from mpi4py import MPI
    while True:
        with open(f"checkpoint-{MPI.COMM_WORLD.rank}", "w", buffering=1) as file:
            for line in range(50):
                print(line, file=file), time.sleep(0.02), MPI.COMM_WORLD.Barrier()
        for step in range(10):
            time.sleep(0.02), MPI.COMM_WORLD.Barrier()
"""


@pytest.mark.thorough
def test_a_checkpoint_that_is_rewritten_under_one_name_is_not_taken_for_a_log(cli):
    stopped(cli, cli.write("checkpoints.py", REWRITTEN), duration="4s")
    assert {len(file.read_text().split()) for file in cli.folder.glob("checkpoint-*")} == {50}


def test_a_program_whose_collective_calls_do_not_block_is_stopped(cli):
    program = """
        from mpi4py import MPI
        while True:
            MPI.COMM_WORLD.Ibarrier().Wait()
    """
    stopped(cli, cli.write("program.py", program))


@pytest.mark.parametrize("ranks", [2, pytest.param(5, marks=pytest.mark.thorough)])
def test_a_master_and_its_workers_are_stopped_with_no_call_in_common(each_mpi, ranks):
    program = build_c(each_mpi, PROGRAMS / "served.c")
    each_mpi("run", "-n", ranks, "--oversubscribe", "--for", "1s", "--", program, 10_000)

    assert each_mpi.show("run.h5")["stopped"] and not each_mpi.survivors()
    files = each_mpi.folder.glob("tasks-*")
    tasks = sorted(int(task) for file in files for task in file.read_text().split())
    assert tasks == [*range(1, len(tasks) + 1)] != []


@pytest.mark.thorough
def test_a_worker_that_hangs_does_not_pass_for_stopped_and_the_others_go_on(cli):
    words = ("--for", "1s", "--", build_c(cli, PROGRAMS / "served.c"), 10_000, "hangs")
    done = cli(
        "run", "-n", 3, "--oversubscribe", *words, before=("timeout", "-sINT", 25), status=None
    )

    assert "the job goes on" in done.stderr and not cli.survivors()
    assert done.stdout.count("Step = ") > 500  # of up to 2,500


ASKING = r"""
    #include <mpi.h>
    #include <stdio.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        int rank, word = 0;
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        for (int step = 1;; step++) {
            if (rank) usleep(200000), MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
            MPI_Recv(&word, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (!rank) MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            if (!rank) printf("Step = %d\n", step), fflush(stdout);
        }
    }
"""
STEP_LINE = ("--progress", r"^Step = (\d+)")
TIME_LINE = ("--progress", r"^Time = (\S+)")


def test_printed_progress_forecasts_the_whole_run_and_is_still_printed(each_mpi):
    program = build_c(each_mpi, PROGRAMS / "printing.c")
    words = ("run", *TWO, "--for", "3s", *STEP_LINE, "--until", 10**6, "--", program, 10_000, 1)
    printed = each_mpi(*words).stdout
    forecast = each_mpi.show("run.h5")["forecast"]

    assert f"Step = {forecast['reached']:.0f}\n" in printed
    assert forecast["wall_low_s"] < forecast["wall_s"] < forecast["wall_high_s"]
    assert forecast["wall_s"] > 0.95 * 10**4 and f"--time={forecast['time_limit']}." in printed


@pytest.mark.thorough
def test_a_forecast_leaves_out_the_time_in_which_the_ranks_were_held(cli):
    """Both ranks send as often, but they cannot both wait before their next send."""
    words = ("--", build_c(cli, cli.write("asking.c", ASKING)))
    cli("run", *TWO, "--for", "3s", *STEP_LINE, "--until", 1000, *words)

    assert cli.show("run.h5")["forecast"]["wall_s"] == pytest.approx(200, rel=0.1)


def test_a_pattern_that_finds_no_progress_is_named_and_the_diagnosis_stands(cli):
    program = build_c(cli, PROGRAMS / "unmarked.c")
    words = ("run", *TWO, "--for", "1s", *STEP_LINE, "--until", 100, "--", program, FOR_EVER, 200)
    assert "found 0 rising numbers" in cli(*words).stdout
    assert cli.show("run.h5")["forecast"]["wall_s"] is None


@pytest.mark.parametrize(("ended_ns", "notices"), [(0, 1), (1, 0)])
def test_a_job_is_said_to_go_on_once_unless_it_has_ended(
    tmp_path, monkeypatch, capsys, ended_ns, notices
):
    monkeypatch.setattr(stopping, "_LEAST_FOR_FILES_S", 0.0)
    monkeypatch.setattr(stopping, "ANSWER_S", 0.0)
    job, tries = Job(1, "mpirun", str(tmp_path)), iter(range(3))

    def wait(seconds):
        """No rank ever counts a point. After a few tries, it is gone."""
        if seconds >= stopping._RETRY_S / 2 and next(tries, None) is None:
            raise ProcessLookupError
        threading.Event().wait(seconds)

    monkeypatch.setattr(stopping.time, "sleep", wait)
    (link := Link(job, 0)).counters._set(ended_ns=ended_ns)
    (stopper := stopping.Stopper(tmp_path, job, Stop(1e-9), 0, link)).start()
    stopper.join()
    assert capsys.readouterr().err.count("the job goes on") == notices


def test_a_program_that_ends_in_time_is_not_stopped(cli):
    cli("run", *TWO, "--for", "1h", "--", build_c(cli, PROGRAMS / "unmarked.c"), 20, 200)
    assert not (shown := cli.show("run.h5"))["stopped"] and shown["wall_s"] > 0


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--for", "soon"), "give a time such as"),
        (("--until", "5"), "and --for"),
        (("--for", "1s", "--progress", "Step"), "in parentheses"),
    ],
)
def test_bad_options_are_refused(cli, words, said):
    assert said in cli("run", *words, "true", status=2).stderr


def test_output_that_is_buffered_gives_no_forecast_and_is_named(cli):
    words = (build_c(cli, PROGRAMS / "stepper.c"), "ms=0.1", "out=0.001", f"buffer={2**24}")
    done = cli("run", *TWO, "--for", "1s", *TIME_LINE, "--until", 1000, "--", *words)
    assert "buffers its output" in done.stdout
    assert cli.show("run.h5")["forecast"]["wall_s"] is None


HELPED = """
    import multiprocessing, subprocess, sys, time
    from mpi4py import MPI
    MONITOR = "while True: sum(range(10**6)), __import__('time').sleep(0.05)"
    if sys.argv[1] == "joined":
        multiprocessing.get_context("fork").Process(target=exec, args=[MONITOR]).start()
    else:
        subprocess.Popen([sys.executable, "-c", MONITOR], start_new_session=True)
    while sys.argv[1] != "brief":
        time.sleep(0.01), MPI.COMM_WORLD.Barrier()
"""


@pytest.mark.parametrize("kind", ["detached", pytest.param("joined", marks=pytest.mark.thorough)])
def test_a_helper_that_keeps_working_is_ended_after_the_stop(cli, kind):
    stopped(cli, cli.write("helped.py", HELPED), kind)


@pytest.mark.thorough
def test_a_helper_that_outlives_a_brief_program_is_ended_at_the_time_limit(cli):
    cli("run", *TWO, "--for", "2s", cli.write("helped.py", HELPED), "brief")
    assert not cli.survivors()


DRIFTING = """
    import time, mpiperf
    from mpi4py import MPI
    MPI.COMM_WORLD.Barrier()
    for _ in mpiperf.steps(10**9):
        time.sleep(0.01 * (1 + MPI.COMM_WORLD.rank))
"""


def test_ranks_that_drift_apart_are_stopped_when_the_slowest_has_caught_up(cli):
    stopped(cli, cli.write("drifting.py", DRIFTING), duration="2s")

    (run,) = mpiperf.load(cli.folder / "run.h5").all
    assert run.times.steps <= 400, "the faster rank is held at the first attempt"
