"""A program that makes progress is never killed, a real hang is, and no measurement is lost."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from compilers import PROGRAMS, build_c
from harness import MPIPERF, Cli, need

import mpiperf
from mpiperf.analysis import switched
from mpiperf.core import Arm

pytestmark = pytest.mark.thorough

TWO = ("-n", 2, "--oversubscribe")
LIMIT_S = 1.5  # on a busy host, a rank may start a second after another, or lack a core for half


def stalls(cli):
    return build_c(cli, PROGRAMS / "stalls.c")


@pytest.mark.parametrize("kind", ["messages", "sleeps", "one-computes"])
@pytest.mark.parametrize("profiler", ["timers", "timers+mpi"])
def test_an_unmarked_program_runs_far_past_the_limit(each_mpi, kind, profiler):
    each_mpi("run", *TWO, "--timeout", LIMIT_S, "--profiler", profiler, stalls(each_mpi), kind, 7)

    assert each_mpi.show("run.h5")["wall_s"] > 6


IN_LIBC = """
    #include <mpi.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    int main(void) {
        int rank;
        MPI_Init(0, 0);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        if (rank) MPI_Barrier(MPI_COMM_WORLD);
        /* Its rows are one long string, so this sort would take hours. */
        char *text = memset(calloc(1 << 26, 1), 'a', (1 << 26) - 1);
        signal(SIGALRM, _exit), alarm(12);
        qsort(text, 1 << 18, 16, (int (*)(const void *, const void *))strcmp);
    }
"""


@pytest.mark.parametrize("profiler", ["timers", "mpi+functions"])
def test_a_rank_may_compute_long_inside_the_c_library(each_mpi, profiler):
    program = build_c(each_mpi, each_mpi.write("sorts.c", IN_LIBC))
    said = each_mpi("run", *TWO, "--timeout", 3, "--profiler", profiler, program, status=1).stderr

    assert f"status {signal.SIGALRM:d}" in said and "hung" not in said


def test_a_python_rank_may_compute_long_inside_one_marked_step(cli):
    script = """
        import time, mpiperf
        from mpi4py import MPI
        for step in mpiperf.steps(4):
            end = time.time() + 6 * (step == 3 and MPI.COMM_WORLD.rank)
            while time.time() < end:
                pass
            MPI.COMM_WORLD.Barrier()
    """
    cli("run", *TWO, "--timeout", LIMIT_S, cli.write("long.py", script))

    assert cli.show("run.h5")["wall_s"] > 6


def test_python_ranks_may_be_in_mpi_nearly_all_the_time(cli):
    """Their brief moments in Python must not pass for the marks that a kernel's sampling leaves."""
    script = """
        import time
        import numpy as np
        from mpi4py import MPI
        values, end = np.zeros(3 * 10**7), time.time() + 12
        while not values[0]:
            values[0] = time.time() > end
            MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, values)
    """
    cli("run", *TWO, "--timeout", 3, "--profiler", "timers", cli.write("long.py", script))

    assert cli.show("run.h5")["wall_s"] > 12


LONG_CALLBACK = """
    import time
    from mpi4py import MPI
    def slowly(*arguments):
        end = time.time() + 10
        while time.time() < end:
            pass
    world = MPI.COMM_WORLD
    world.Reduce(bytearray(1), bytearray(1), MPI.Op.Create(slowly))
    world.Barrier()
"""
ONE_SLEEPS = """
    import time
    from mpi4py import MPI
    end = time.time() + 10
    time.sleep(10 * MPI.COMM_WORLD.rank)
    while time.time() < end:
        pass
"""


def test_a_callback_may_compute_long_inside_one_mpi_call(cli):
    cli("run", *TWO, "--timeout", 3, cli.write("long.py", LONG_CALLBACK))

    assert cli.show("run.h5")["wall_s"] > 10


@contextmanager
def beside(*commands):
    others = [subprocess.Popen(command) for command in commands]
    try:
        yield
    finally:
        for other in others:
            other.kill(), other.wait()


def exiting(pause_s):
    """Python processes that start and exit. Each marks Python's code as used, for every process."""
    return ["sh", "-c", f"while :; do {sys.executable} -S -c ''; sleep {pause_s}; done"]


@pytest.mark.alone
@pytest.mark.parametrize("script", [LONG_CALLBACK, ONE_SLEEPS], ids=["callback", "one-sleeps"])
@pytest.mark.parametrize("profiler", ["timers", "mpi+functions"])
def test_a_rank_may_compute_while_other_processes_keep_exiting(cli, script, profiler):
    with beside(exiting(0), exiting(0)):
        cli("run", *TWO, "--timeout", 3, "--profiler", profiler, cli.write("long.py", script))

    assert cli.show("run.h5")["wall_s"] > 10


def test_under_the_users_launcher_rank_0_waits_for_a_rank_that_still_works(cli):
    cli("run", "--timeout", LIMIT_S, stalls(cli), "one-works-on", 7, before=cli.mpiexec(2))

    assert cli.show("run.h5")["wall_s"] > 6


@pytest.mark.parametrize(("profiler", "said"), [("timers", "hung:"), ("mpi", "hung in MPI_Recv:")])
def test_a_deadlock_is_ended_and_named(each_mpi, profiler, said):
    words = ("--timeout", 1, "--profiler", profiler, stalls(each_mpi), "deadlock", 0)

    assert said in each_mpi("run", *TWO, *words, status=1).stderr
    assert each_mpi.survivors() == []


def test_unmarked_lammps_runs_past_the_limit(tmp_path):
    need(shutil.which("lmp"), "LAMMPS is not installed")
    cli = Cli(tmp_path, "openmpi")
    deck = """
        lattice fcc 0.84
        region box block 0 6 0 6 0 6
        create_box 1 box
        create_atoms 1 box
        mass * 1
        pair_style lj/cut 2.5
        pair_coeff * * 1 1
        fix move all nve
        timer timeout 7 every 100
        run 100000000
    """
    command = ("lmp", "-in", cli.write("in.lj", deck), "-screen", "none", "-log", "none")
    cli("run", *TWO, "--timeout", LIMIT_S, "--", *command)

    assert cli.show("run.h5")["wall_s"] > 6


ENDLESS = """
    #include <mpi.h>
    #include <stdio.h>
    #include <unistd.h>
    int main(void) {
        MPI_Init(0, 0);
        for (int step = 0, value = 0;; step++) {
            usleep(200000);
            MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
            if (step == 5) fclose(fopen("under-way", "w"));
        }
    }
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_run_that_is_cut_short_is_diagnosed_as_cut(cli, ending):
    process = cli.start("run", *TWO, build_c(cli, cli.write("endless.c", ENDLESS)))
    while not (cli.folder / "under-way").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(ending)
    assert "Traceback" not in process.communicate()[1]

    shown, said = cli.show("run.h5"), cli("show", "run.h5").stdout
    assert shown["cases"][0]["status"] == "cut" and "wall_s" not in shown
    assert shown["mpi"]["MPI_Allreduce"]["calls"] > 2 and shown["efficiency"]["parallel"] > 0
    assert "This run was cut short" in said and "The ranks' time is" in said


def test_a_run_that_its_launcher_did_not_bind_keeps_its_profile(tmp_path):
    cli = Cli(tmp_path, "openmpi")
    launcher = f"{next(cli.mpi.programs('mpirun'))} --bind-to none"
    said = cli("run", "--launcher", launcher, stalls(cli), "steps", 0).stdout

    assert "not placed or bound as asked" in said
    assert cli.show("run.h5")["mpi"]["MPI_Barrier"]["calls"] == 101


def test_a_finished_run_that_exits_with_an_error_keeps_its_profile(cli):
    said = cli("run", *TWO, stalls(cli), "steps", 0, 3, status=1).stderr

    assert "exited with status 3" in said and "What it measured is in" in said
    shown = cli.show("run.h5")
    assert (shown["cases"][0]["status"], shown["mpi"]["MPI_Barrier"]["calls"]) == ("failed", 202)
    assert mpiperf.load(cli.folder / "run.h5").valid.empty


def test_a_program_that_writes_decimal_commas_gets_a_figure(cli):
    need(shutil.which("localedef"), "localedef is not installed")
    made = cli.run(["localedef", "-i", "de_DE", "-f", "UTF-8", "./de_DE.UTF-8"], status=None)
    need(not made.returncode, "the locales' sources are not installed")
    words = ("--profilers", "mpi", "--blocks", 2, "-o", "out", "--", stalls(cli), "steps", 0)
    cli("overhead", *words, LOCPATH=str(cli.folder), LC_ALL="de_DE.UTF-8")

    # Noise can speak against switching, so the figure that is shown may be another method's.
    runs = mpiperf.load(cli.folder / "out").all
    launches = switched.launches(runs, Arm("mpi"))
    assert launches and all(one.estimate and one.inside > 0 for one in launches)
    assert all(run.is_valid for run in runs) and cli.show("out")["overhead"][0]["status"] == "ok"


def test_ctrl_c_while_the_libraries_load_gives_no_traceback(cli):
    cli.write("slow.py", "import time; time.sleep(60)")
    for wait_s in (0, 0.03, 0.06, 0.1, 0.2, 0.4):
        # Python's own start-up is over once it reports our first import.
        process = subprocess.Popen(
            [MPIPERF[0], "-X", "importtime", *MPIPERF[1:], "run", "slow.py"],
            cwd=cli.folder,
            env=cli.env,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        next(line for line in process.stderr if "mpiperf.core" in line)
        time.sleep(wait_s)
        process.send_signal(signal.SIGINT)

        assert "Traceback" not in process.stderr.read()
        assert process.wait() in (-signal.SIGINT, 128 + signal.SIGINT)


DEADLOCK = """
    import time
    from mpi4py import MPI
    time.sleep(0.2)
    MPI.COMM_WORLD.Barrier()
    open(f"waiting-{MPI.COMM_WORLD.rank}", "w").close()
    MPI.COMM_WORLD.Recv(bytearray(1))
"""
EXITING = exiting(0.3)
BUSY = [
    sys.executable,
    "-c",
    "import ast\nwhile True: compile(open(ast.__file__).read(), '', 'exec')",
]


@pytest.mark.alone
@pytest.mark.parametrize(
    ("profiler", "others"), [("timers", EXITING), ("mpi", EXITING), ("mpi+functions", BUSY)]
)
def test_a_deadlock_is_ended_while_other_processes_use_its_libraries(cli, profiler, others):
    """They mark the pages of Python's code as used, for every process."""
    began = time.monotonic()
    with beside(others):
        words = ("--oversubscribe", "--timeout", 3, "--profiler", profiler)
        done = cli("run", "-n", 2, *words, cli.write("stuck.py", DEADLOCK), status=1)
    assert "hung" in done.stderr and time.monotonic() - began < 200


def test_a_run_that_is_cut_in_a_call_counts_the_wait_in_it(cli):
    process = cli.start("run", "-n", 2, "--oversubscribe", cli.write("stuck.py", DEADLOCK))
    while len(list(cli.folder.glob("waiting-*"))) < 2 and process.poll() is None:
        time.sleep(0.05)
    time.sleep(3)
    process.terminate()
    process.communicate(timeout=100)

    shown = cli.show(next(cli.folder.glob("*.h5")))
    assert shown["mpi"]["MPI_Recv"]["total_s"] > 2 * 2.9
    assert shown["efficiency"]["parallel"] < 0.3
