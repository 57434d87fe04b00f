"""The sampler's library, on real programs: what it sees, and that they do not notice it."""

import os
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from compilers import PROGRAMS, build_c, build_fortran
from harness import Cli

import mpiperf
from mpiperf.profilers.interface import Command, NoProfile
from mpiperf.profilers.tools.sampler import Sampler

RUN = ("run", "--oversubscribe", "--force")


def sample(cli, *command, before=(), **options):
    """The sampler's profile of a command that is started with no launcher."""
    tool, output = Sampler(options), cli.folder / "samples"
    output.mkdir(exist_ok=True)
    for old in output.iterdir():
        old.unlink()
    tool.check(cli.mpi, python=False)
    env = tool.wrap(Command(()), cli.mpi, output).env
    settings = [f"{name}={value.replace(Command.RANK, '0')}" for name, value in env.items()]
    printed = cli.run([*before, "env", *settings, *command]).stdout
    return tool.read(output), printed


def functions(profile):
    names = pd.DataFrame(profile.tables["function_names"])
    return (
        pd.DataFrame(profile.tables["function_times"]).join(names, on="function").set_index("name")
    )


def paths(profile):
    tree, found = profile.tables["call_tree"], []
    for parent, name in zip(tree["parent"], tree["name"], strict=True):
        found.append(f"{found[parent]} > {name}" if parent >= 0 else name)
    return dict(zip(found, tree["total_s"], strict=True))


@pytest.fixture(scope="module")
def delicate(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("delicate"))
    cli.run(["g++", "-O1", "-pthread", PROGRAMS / "delicate.cc", "-o", "delicate", "-ldl"])
    return cli.folder / "delicate"


@pytest.mark.parametrize("timer", ["auto", pytest.param("event", marks=pytest.mark.thorough)])
@pytest.mark.parametrize(
    "habit",
    [
        "sleeps",
        "reads",
        "sigprof",
        "sigalrm",
        "forks",
        "loads",
        "throws",
        "faults",
        "bus",
        "masks",
        "stacks",
    ],
)
def test_a_sampled_program_is_left_alone(cli, delicate, habit, timer):
    profile, _ = sample(cli, delicate, habit, timer=timer)

    found = functions(profile)
    assert found["self_s"].sum() > 0.3 and "main" in found.index


@pytest.mark.thorough
def test_a_descriptor_that_the_program_took_over_is_not_closed(cli, delicate):
    assert sample(cli, delicate, "closes", timer="event")[0].ranks == 1


def test_a_program_that_wants_the_signal_gets_it_alone(cli, delicate):
    with pytest.raises(NoProfile, match="uses the signal SIGURG"):
        sample(cli, delicate, "sigurg")


def test_assembly_that_misleads_the_unwinder_keeps_its_callers(cli, delicate):
    found = paths(sample(cli, delicate, "assembly")[0])

    assert found["main > runs_assembly > misdescribed"] > found.get("misdescribed", 0)


def test_sleep_is_laid_to_the_function_that_sleeps(cli):
    source = """
        #include <unistd.h>
        void long_nap(void) { usleep(300000); }
        void short_naps(void) { for (int i = 0; i < 200; i++) usleep(500); }
        int main(void) { long_nap(), short_naps(); }
    """
    found = paths(sample(cli, build_c(cli, cli.write("naps.c", source)))[0])

    assert found["main > long_nap > usleep"] >= 0.3 and found["main > short_naps > usleep"] > 0.07


@pytest.mark.thorough
def test_python_has_its_own_functions_with_the_native_calls_under_them(cli):
    script = """
        import time
        import numpy as np
        class Größe:
            def plain(self):
                until = time.process_time() + 0.3
                while time.process_time() < until:
                    sum(range(9999))
        def multiply(a=np.ones((300, 300))):
            until = time.process_time() + 0.3
            while time.process_time() < until:
                a @ a
        Größe().plain(), multiply(), np.save("field.npy", np.ones(1_000_000))
    """
    one_thread = ("env", "OPENBLAS_NUM_THREADS=1")
    profile, _ = sample(cli, sys.executable, cli.write("s.py", script), before=one_thread)

    found = functions(profile)
    assert found.loc["Größe.plain", "self_s"] > 0.2 and found.loc["multiply", "library"] == "s.py"
    assert found.loc["multiply", "self_s"] < 0.1 < found.loc["multiply", "total_s"]
    libraries = pd.DataFrame(profile.tables["time_by_library"])
    assert libraries.groupby("kind")["self_s"].sum()["BLAS"] > 0.2
    assert written(profile)["field.npy"] == (cli.folder / "field.npy").stat().st_size


def written(profile):
    files = profile.tables["files"]
    return {
        name.rpartition("/")[2]: n
        for name, n in zip(files["name"], files["written_bytes"], strict=True)
    }


def test_each_way_to_write_a_file_is_counted_to_the_byte(cli):
    source = """
        #define _GNU_SOURCE
        #include <fcntl.h>
        #include <wchar.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void)
        {
            static char data[100000], name[32];
            int file = open("posix.bin", O_WRONLY | O_CREAT, 0600);
            write(file, data, 70000), pwrite(file, data, 1, 70000), close(file);
            FILE *text = fopen("stdio.txt", "w");
            for (int i = 0; i < 5000; i++) fprintf(text, "%5d", i), putc(10, text);
            fclose(text);
            for (int i = 8; i < 12; i++) {
                sprintf(name, "v2-step%d.h5", i);
                FILE *dump = fopen(name, "w");
                fwrite(data, 1, sizeof data, dump), fclose(dump);
            }
            text = fopen("first.txt", "w");
            fputs("one", text), fwprintf(fopen("wide\\377.txt", "w"), L"%9d", 1);
            fputs("other", freopen("second.txt", "w", text));
            file = open("copy.bin", O_WRONLY | O_CREAT, 0600);
            copy_file_range(open("posix.bin", O_RDONLY), 0, file, 0, 500, 0);
            return fread(data, 1, sizeof data, fopen("stdio.txt", "r")) != 30000;
        }
    """
    profile, _ = sample(cli, build_c(cli, cli.write("files.c", source)))

    assert written(profile) == {
        **{"posix.bin": 70001, "stdio.txt": 30000, "v2-step*.h5": 400000, "copy.bin": 500},
        **{"first.txt": 3, "second.txt": 5, "wide\ufffd.txt": 9},
    }
    assert profile.tables["files"]["read_bytes"].sum() == 30500


@pytest.mark.thorough
def test_fortran_and_hdf5_files_are_counted(tmp_path):
    cli = Cli(tmp_path, "openmpi")
    fortran = """\
        open(10, file="table.txt")
        do i = 1, 200000
          write(10, "(es20.10)") real(i)
        end do
        end
    """
    profile, _ = sample(cli, build_fortran(cli, cli.write("table.f90", fortran)))
    assert written(profile)["table.txt"] == 200000 * 21
    parts = pd.DataFrame(profile.tables["part_times"]).set_index("part")["time_s"]
    parts.index = profile.tables["part_names"]["name"][parts.index]
    assert parts.drop("blocked", errors="ignore").idxmax() == "I/O"

    script = "import h5py, numpy\nh5py.File('field.h5', 'w')['u'] = numpy.ones(4_000_000)"
    assert written(sample(cli, sys.executable, "-c", script)[0])["field.h5"] >= 32e6


@pytest.mark.alone
@pytest.mark.thorough
@pytest.mark.parametrize(("pace", "unit"), [("counted", 1), ("paced", 0.4)])
def test_planted_shares_are_found(cli, pace, unit):
    """The paced loop lasts 4 ms, so the kernel's ticks would fall on the same places in it."""
    program = build_c(cli, PROGRAMS / "inside.c", "-O2", "-fopenmp")
    printed = cli(*RUN, "-n", 1, program, pace, 5, unit).stdout

    spent_s = [float(word) for word in re.search(r"spent (\S+) (\S+) (\S+)", printed).groups()]
    shown = cli.show("run.h5")
    names = [f"paced_{n}" if pace == "paced" else n for n in ("forces", "neighbours", "integrate")]
    found_s = [shown["functions"][name]["total_s"] for name in names]
    # Three times the error of as many independent samples.
    assert found_s == pytest.approx(spent_s, abs=0.045 * sum(spent_s))
    assert shown["functions"][names[0]]["library"] == "program"
    assert set(names) <= shown["kernels"].keys()
    # Counted work truly slows down when the host does.
    of_host = {"disturbed", "slowdown"} if pace == "counted" else {"disturbed"}
    assert {row["kind"] for row in shown["findings"]} <= of_host


def stolen_s():
    """The time for which the host has taken this virtual machine's cores, unseen by any rank."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


@pytest.mark.alone
@pytest.mark.thorough
@pytest.mark.parametrize(
    ("fault", "layout", "kind", "claims"),
    [
        ("uneven", ("-n", 2), "imbalance", ["excess is in paced_neighbours"]),
        ("slows", ("-n", 1), "slowdown", ["growth is paced_neighbours"]),
        ("formats", ("-n", 1), "I/O", ["values.txt", "converting the data"]),
        ("checkpoints", ("-n", 2), "I/O", ["on rank 0", "state-*.bin", "in spikes of"]),
        ("serial", ("-n", 1, "--threads", 2), "idle threads", ["serial", "in paced_forces"]),
        ("threaded", ("-n", 1, "--threads", 2), None, []),
        ("sleeps", ("-n", 2), None, []),
    ],
)
def test_a_planted_fault_gets_its_finding(cli, fault, layout, kind, claims):
    program = build_c(cli, PROGRAMS / "inside.c", "-O2", "-fopenmp")
    before_s = stolen_s()
    cli(*RUN, *layout, program, fault, 1.5)
    is_stalled = stolen_s() - before_s >= 0.15  # a tenth of the run, as for the finding

    shown, (run,) = cli.show("run.h5"), mpiperf.load(cli.folder / "run.h5").all
    found = {row["kind"]: row["text"] for row in shown["findings"]}
    if run.is_disturbed or is_stalled:
        pytest.skip("other load disturbed the run")
    assert list(found) == ([kind] if kind else []), found
    assert all(claim in found[kind] for claim in claims), found


@pytest.mark.thorough
def test_parallel_efficiency_is_of_all_the_threads(cli):
    source = """
        #include <mpi.h>
        #include <omp.h>
        #include <stdio.h>
        #include <unistd.h>
        static double work(int us)
        {
            double began = omp_get_wtime();
            usleep(us);
            return omp_get_wtime() - began;
        }
        int main(void)
        {
            double worked_s = 0, began;
            MPI_Init(0, 0);
            began = MPI_Wtime();
            for (int i = 0; i < 30; i++) {
                worked_s += work(30000);
        #pragma omp parallel reduction(+ : worked_s)
                worked_s += work(10000);
                MPI_Barrier(MPI_COMM_WORLD);
            }
            printf("efficiency %f ", worked_s / (MPI_Wtime() - began) / 2);
            return MPI_Finalize();
        }
    """
    program = build_c(cli, cli.write("omp.c", source), "-fopenmp")
    printed = cli(*RUN, "-n", 1, "--threads", 2, program, OMP_WAIT_POLICY="passive").stdout

    expected = pytest.approx(float(printed.split()[1]), abs=0.03)  # 5/8 on an idle machine
    assert cli.show("run.h5")["efficiency"]["parallel"] == expected


@pytest.mark.thorough
def test_where_sampling_is_forbidden_the_rest_stands(cli):
    forbid = build_c(cli, PROGRAMS / "no_events.c", name="forbid")
    program = build_c(cli, PROGRAMS / "inside.c", "-O2", "-fopenmp")

    cli(*RUN, "-n", 2, program, "counted", 0.3, before=[forbid])
    assert "forces" in cli.show("run.h5")["functions"]

    printed = cli(*RUN, "-n", 2, program, "counted", 0.3, before=[forbid, "-t"]).stdout
    shown = cli.show("run.h5")
    assert "functions" not in shown and shown["efficiency"] and shown["mpi_by_site"]
    assert "Functions were not sampled" in printed and "perf_event_paranoid" in printed


@pytest.mark.thorough
def test_a_longer_run_stores_no_more(cli):
    program, sizes = build_c(cli, PROGRAMS / "inside.c", "-O2", "-fopenmp"), []
    for steps in (-40, -400):
        cli(*RUN, "-n", 1, "--", program, "counted", steps)
        sizes.append((cli.folder / "run.h5").stat().st_size)

    assert sizes[1] < 1.1 * sizes[0]
    results = mpiperf.load(cli.folder / "run.h5")
    history = results.table("part_history")
    assert history["time_s"].sum() == pytest.approx(results.runs["wall_s"][0], rel=0.1)


@pytest.mark.thorough
def test_a_race_names_the_function_that_changed(cli):
    program = build_c(cli, PROGRAMS / "inside.c", "-O2", "-fopenmp")
    commands = (f"{program} counted -60 {unit}" for unit in (1, 2))
    cli("race", "--oversubscribe", "--blocks", 4, "--method", "launches", "-o", "race", *commands)

    shown = cli.show("race")
    running = [row for row in shown["changes"] if row["function"] not in ("blocked", "start-up")]
    largest = max(running, key=lambda row: row["points"])
    assert (largest["variant"], largest["function"]) == ("B", "forces")
    whole = sum(row["points"] for row in shown["changes"])
    assert whole == pytest.approx(shown["variants"][0]["percent"])
    assert not list((cli.folder / "race").rglob("samples-*"))


def test_waiting_in_mpi_is_not_taken_for_a_loop_that_the_clock_paces(tmp_path):
    cli = Cli(tmp_path, "openmpi")
    source = """
        #include <mpi.h>
        #include <unistd.h>
        int main(void)
        {
            int rank;
            MPI_Init(0, 0), MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            usleep(rank ? 700000 : 0), MPI_Barrier(MPI_COMM_WORLD);
            return MPI_Finalize();
        }
    """
    cli(*RUN, "-n", 2, build_c(cli, cli.write("late.c", source)), OMPI_MCA_btl="self,tcp")

    assert not mpiperf.load(cli.folder / "run.h5").table("sampled_ranks")["by_event"].any()


def test_a_slow_change_of_timer_is_not_taken_for_the_programs_waiting(cli):
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <sys/syscall.h>
        #include <time.h>
        long syscall(long number, long a, long b, long c, long d, long e, long f)
        {
            long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
            struct timespec pause = {0, 200000000};
            if (number == SYS_perf_event_open) real(SYS_nanosleep, &pause, 0);
            return real(number, a, b, c, d, e, f);
        }
        int main(void)
        {
            struct timespec now;
            for (int i = 0; i < 20000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
        }
    """
    cli.run(["gcc", "-rdynamic", cli.write("paced.c", source), "-o", "paced", "-ldl"])
    profile, _ = sample(cli, "./paced")

    times = paths(profile)
    assert times["(mpiperf)"] >= 0.2
    assert sum(time_s for path, time_s in times.items() if "untimed wait" in path) < 0.1
