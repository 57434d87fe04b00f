"""A rank's failure gives its cause, no sample and no orphan, and the rest goes on."""

import re

import pytest

pytestmark = pytest.mark.thorough

FAULTY = """
    import os, sys, time
    from mpi4py import MPI
    import mpiperf

    comm, fault = MPI.COMM_WORLD, sys.argv[1]
    for step in mpiperf.steps(5):
        if step == 2 and comm.rank == 1:
            if fault == "raise":
                raise OverflowError("too hot")
            if fault == "status":
                sys.exit(3)
            if fault == "vanish":
                os._exit(0)
            if fault == "leave":
                sys.exit()
            if fault == "hang":
                time.sleep(300)
        comm.Barrier()
"""


def test_each_fault_is_named_and_the_other_cases_run(each_mpi):
    each_mpi.write("faulty.py", FAULTY)
    each_mpi.write(
        "study.toml",
        """
        command = ["faulty.py", "{fault}"]
        ranks = 2
        oversubscribe = true
        blocks = 2
        [params]
        fault = ["raise", "status", "vanish", "none"]
        """,
    )
    done = each_mpi("study", "study.toml", "-o", "out", status=1)

    cases = {case["params"]["fault"]: case for case in each_mpi.show("out")["cases"]}
    good = cases.pop("none")
    assert (good["status"], good["runs"]) == ("ok", 2)
    assert {(c["status"], c["runs"], c["step_s"]) for c in cases.values()} == {("failed", 0, None)}
    assert cases["raise"]["reason"].startswith("rank 1 raised OverflowError: too hot")
    assert 'faulty.py", line 10' in cases["raise"]["reason"]
    assert "rank 1 exited early with sys.exit(3)" in cases["status"]["reason"]
    assert "rank 1 exited early" in cases["vanish"]["reason"]
    assert "too hot" in done.stderr
    assert each_mpi.survivors() == []


def test_a_hang_names_the_line_where_each_rank_was(cli):
    cli.write("faulty.py", FAULTY)
    done = cli("run", "-n", 2, "--oversubscribe", "--timeout", 3, "faulty.py", "hang", status=1)

    assert "returned from an MPI call or wrote output for 3 s" in done.stderr
    assert re.findall(r'faulty.py", line (\d+)', done.stderr) == ["19", "18"], done.stderr
    assert [path.name for path in cli.folder.iterdir()] == ["faulty.py"]
    assert cli.survivors() == []


def test_a_hang_names_the_main_threads_line_though_it_blocks_signals_for_a_moment(cli):
    cli.write(
        "blocking.py",
        """
        import ctypes, select, signal, threading, time
        threading.Thread(target=time.sleep, args=(300,), daemon=True).start()
        mask = (ctypes.c_ulong * 16)(1 << signal.SIGUSR2 - 1)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        select.select([ctypes.CDLL(None).signalfd(-1, mask, 0)], [], [])
        time.sleep(0.02); signal.pthread_sigmask(signal.SIG_SETMASK, []); time.sleep(300)
        """,
    )
    done = cli("run", "-n", 1, "--timeout", 3, "blocking.py", status=1)

    assert 'blocking.py", line 7' in done.stderr, done.stderr


@pytest.mark.parametrize("loop", ["mpiperf.steps", "range"])
def test_a_rank_that_leaves_quietly_is_found_without_a_timeout(cli, loop):
    cli.write("faulty.py", FAULTY.replace("mpiperf.steps", loop))
    done = cli("run", "-n", 2, "--oversubscribe", "faulty.py", "leave", status=1)

    assert "rank 0 hung in MPI, because rank 1 exited early" in done.stderr
    assert cli.survivors() == []


def test_a_failure_under_the_users_own_launcher_ends_the_job(each_mpi):
    each_mpi.write("faulty.py", FAULTY)
    done = each_mpi("run", "faulty.py", "raise", before=each_mpi.mpiexec(2), status=None)

    assert done.returncode and "rank 1 raised OverflowError" in done.stderr
    assert not (each_mpi.folder / "run.h5").exists()
    assert each_mpi.survivors() == []


def test_ranks_that_iterate_differently_give_no_sample(cli):
    cli.write(
        "uneven.py",
        """
        from mpi4py import MPI
        import mpiperf
        for step in mpiperf.steps(3 + MPI.COMM_WORLD.rank):
            pass
        """,
    )
    done = cli("run", "-n", 2, "--oversubscribe", "uneven.py", status=1)

    assert "rank 0 took 3 steps and rank 1 took 4" in done.stderr


def test_a_tool_that_changes_the_answer_or_leaves_nothing_gets_no_number(cli):
    cli.write(
        "toy.py",
        """
        import os, pathlib
        from mpiperf import App, Solver

        def setup(context):
            pathlib.Path("own.txt").write_text("the program's own output")
            if "WRITES" in os.environ:
                pathlib.Path("tool-1.txt").write_text("a profile")
            answer = context.params["scale"] + float(os.environ.get("SKEW", 0))
            return Solver([("idle", lambda: None)], lambda: {"answer": answer})

        app = App({"scale": 1.0, "steps": 4}, setup)
        """,
    )
    cli.write(
        "study.toml",
        """
        app = "toy.py:app"
        profilers = ["skews", "silent", "absent", "writes"]
        blocks = 2
        params = { steps = 4 }
        [profiler]
        skews = { env = { SKEW = 1e-6 } }
        silent = { output = "*.txt" }
        absent = { prefix = ["no-such-tool", "--"] }
        writes = { env = { WRITES = 1 }, prefix = "env", output = "*-{ranks}.txt" }
        """,
    )
    cli("study", "study.toml", "-o", "out", status=1)

    rows = {row["profiler"]: row for row in cli.show("out")["overhead"]}
    statuses = {name: (row["status"], row["percent"] is None) for name, row in rows.items()}
    assert statuses == {
        "skews": ("invalid", True),
        "silent": ("invalid", True),
        "absent": ("unavailable", True),
        "writes": ("ok", False),
    }
    assert "answer is 1.000001" in rows["skews"]["reason"]
    assert rows["writes"]["output_bytes"] == len("a profile")
