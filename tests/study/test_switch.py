"""Switching and sync points by real launches of programs that have no marks."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from compilers import PROGRAMS, build_c, build_fortran
from harness import Cli, mpi_environments, need

import mpiperf
from mpiperf.store.read import read_run

MELT = Path("/usr/share/lammps/examples/melt/in.melt")


def study(cli, command, tools, *lines, ranks=2, blocks=2, status=0):
    """The rows of `overhead` by tool. A tool is a built-in one, or a kind of planted_tool.c."""
    keys = [f"command = {list(map(str, command))}", f"profilers = {list(tools)}"]
    keys += [f"ranks = {ranks}", "oversubscribe = true", f"blocks = {blocks}", *lines]
    for name, microseconds in tools.items():
        if microseconds is not None:
            if not (cli.folder / "tool.so").exists():
                flags = ("-shared", "-fPIC", "-w", "-ldl", "-pthread")
                build_c(cli, PROGRAMS / "planted_tool.c", *flags, name="tool.so")
            env = f'LD_PRELOAD = "./tool.so", PLANTED = "{name}", PLANTED_US = "{microseconds}"'
            keys.append(f'profiler.{name} = {{ env = {{ {env} }}, output = "planted-*.txt" }}')
    cli("study", cli.write("study.toml", "\n".join(keys)), "-o", "out", status=status)
    return {row["profiler"]: row for row in cli.show("out")["overhead"]}


def unmarked(cli, *arguments):
    return [build_c(cli, PROGRAMS / "unmarked.c"), *arguments]


def runs_of(cli, profiler, method):
    runs = mpiperf.load(cli.folder / "out").runs
    return runs[(runs["profiler"] == profiler) & (runs["method"] == method)]


def test_a_tool_sees_half_of_the_steps_and_the_end_of_each_request_that_it_saw_begin(every_mpi):
    row = study(every_mpi, unmarked(every_mpi, 100, 500), {"next": 1000})["next"]

    assert every_mpi.methods("out") == {"next": "switch"}, row["reason"]
    switched = runs_of(every_mpi, "next", "switch")
    assert (row["status"], row["steps"], list(switched["status"])) == ("ok", 99, ["ok", "ok"])
    for path in switched["path"]:
        calls, added_s, begun, ended, strangers = np.loadtxt(f"{path[:-3]}/planted-0.txt")
        assert 45 <= calls <= 60 and begun == ended and not strangers
        assert added_s >= 1e-3 * calls
    # Each reduction, of the four calls in a step, waits at least so long.
    assert row["added_per_call_s"] >= 0.95e-3 / 4 and row["inside_percent"] > 0


@pytest.mark.thorough
def test_a_program_with_no_marks_takes_turns_at_its_sync_points_and_gets_a_step_time(each_mpi):
    command = unmarked(each_mpi, 60, 1000, "barrier")
    row = study(each_mpi, command, {"steady": 3000}, 'method = "turns"')["steady"]

    assert each_mpi.methods("out") == {"steady": "turns"}, row["reason"]
    assert (row["basis"], row["steps"]) == ("steps", 59)
    assert any("with 2 collective calls" in warning for warning in row["warnings"])
    assert runs_of(each_mpi, "steady", "turns")["step_s"].min() >= 4e-3
    assert runs_of(each_mpi, "baseline", "launches")["step_s"].min() >= 1e-3


@pytest.mark.thorough
def test_collectives_that_do_not_repeat_serve_for_turns_but_give_no_step_time(cli):
    command = unmarked(cli, 100, 1000, "irregular")
    row = study(cli, command, {"steady": 3000}, 'method = "turns"')["steady"]

    assert (cli.methods("out"), row["status"]) == ({"steady": "turns"}, "ok"), row["reason"]
    assert row["blocks"] == 2 or row["method"] != "turns"
    assert runs_of(cli, "steady", "turns")["loop_s"].min() >= 99 * 4e-3
    assert not runs_of(cli, "baseline", "launches")["steps"].any()
    assert cli.show("out")["cases"][0]["step_s"] is None


@pytest.mark.thorough
def test_a_program_with_no_sync_points_is_switched_where_all_ranks_pass_alike(each_mpi):
    row = study(each_mpi, unmarked(each_mpi, 40, 30_000, "unsynced"), {"flush": 0})["flush"]

    assert (each_mpi.methods("out"), row["status"]) == ({"flush": "switch"}, "ok"), row["reason"]
    assert row["blocks"] == 2 or row["method"] != "switch"
    assert any("send or receive equally often" in warning for warning in row["warnings"])
    for path in runs_of(each_mpi, "flush", "switch")["path"]:
        counts = [np.loadtxt(f"{path[:-3]}/planted-{rank}.txt") for rank in (0, 1)]
        calls, _, begun, ended, strangers = np.transpose(counts)
        assert 16 <= calls[0] == calls[1] <= 26 and all(begun == ended) and not any(strangers)
        slots = read_run(Path(path)).tables["switch"]
        assert np.median(slots["time_s"] / slots["steps"]) >= 0.029


def test_a_program_with_no_place_to_switch_at_still_gets_its_inside_cost(cli):
    row = study(cli, unmarked(cli, 100, 200, "lopsided"), {"steady": 300})["steady"]

    assert (row["method"], row["basis"]) == ("launches", "wall")
    assert "too few collective calls" in row["reason"]
    assert row["added_per_call_s"] >= 0.95 * 300e-6 / 4 and row["inside_percent"] > 0


@pytest.mark.thorough
def test_tools_that_switching_would_wrong_get_another_method_and_its_reason(cli):
    tools = {"crash": 0, "background": 2000, "swallow": 0}
    rows = study(cli, unmarked(cli, 100, 1000, "barrier"), tools, ranks=1)

    assert cli.methods("out")["crash"] == "turns" and "not by switching" in rows["crash"]["reason"]
    assert rows["background"]["method"] == "launches"
    assert "keeps working" in rows["background"]["reason"] or (
        "thread of its own" in rows["background"]["reason"]
    )
    # It does a call's work itself, so what is inside it is not all cost.
    assert rows["swallow"]["status"] == "ok" and rows["swallow"]["inside_percent"] is None


FORTRAN = """
    program steps
      use {module}
      implicit none
      integer :: step, total, error
      call MPI_Init(error)
      do step = 1, 80
        call MPI_Allreduce(step, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
      end do
      call MPI_Finalize(error)
    end program
"""


@pytest.mark.thorough
@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_fortran_is_switched(each_mpi, module):
    program = build_fortran(each_mpi, each_mpi.write("steps.f90", FORTRAN.format(module=module)))
    row = study(each_mpi, [program], {"mpi": None})["mpi"]

    assert each_mpi.methods("out") == {"mpi": "switch"}, row["reason"]
    assert (row["status"], row["steps"]) == ("ok", 79)


THREADS = """
    import threading, numpy as np
    from mpi4py import MPI

    for step in range(60):
        thread = threading.Thread(target=MPI.COMM_SELF.sendrecv, args=(step, 0))
        thread.start(), thread.join()
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, np.zeros(1))
"""


@pytest.mark.thorough
def test_calls_from_several_threads_are_not_switched(cli):
    row = study(cli, [cli.write("threads.py", THREADS)], {"mpi": None}, ranks=1)["mpi"]

    assert cli.methods("out") == {"mpi": "turns"}, row["reason"]
    assert (row["status"], row["inside_percent"]) == ("ok", None)
    assert "several threads" in row["reason"]


PYTHON = """
    import sys, time
    from mpi4py import MPI

    traced = 0
    for step in range(80):
        traced += bool(sys.getprofile() or getattr(sys, "monitoring", None) and
                       sys.monitoring.get_events(sys.monitoring.PROFILER_ID))
        time.sleep(0.002)
        MPI.COMM_WORLD.Barrier()
    open("traced", "w").write(str(traced))
"""


def test_pythons_own_profiler_is_switched(cli):
    row = study(cli, [cli.write("loop.py", PYTHON)], {"cprofile": None}, ranks=1)["cprofile"]

    def traced(method):
        paths = runs_of(cli, "cprofile", method)["path"]
        return {int(Path(path[:-3], "traced").read_text()) for path in paths}

    assert cli.methods("out") == {"cprofile": "switch"}, row["reason"]
    assert traced("launches") == {80}
    # Half of the steps, give or take half a slot of at most 7, and the two before the first slot.
    assert all(37 <= steps <= 46 for steps in traced("switch"))


@pytest.mark.thorough
@pytest.mark.alone  # one stall outside so short a loop would hide it
def test_packaged_lammps_is_switched_under_packaged_eztrace_and_can_be_given_more_blocks(tmp_path):
    need(shutil.which("lmp") and MELT.exists(), "LAMMPS and its examples are not installed")
    need(shutil.which("eztrace") and "openmpi" in mpi_environments(), "EZTrace is not installed")
    cli = Cli(tmp_path, "openmpi")
    text = MELT.read_text().replace("0 10", "0 6")
    cli.write("in.melt", text.partition("\nthermo")[0] + "\nthermo 5\nrun 600\n")
    command, tools = ["lmp", "-in", "in.melt"], {"eztrace": None, "mpi": None}

    for blocks in (2, 3):
        for row in study(cli, command, tools, blocks=blocks).values():
            assert (row["method"], row["status"], row["blocks"]) == ("switch", "ok", blocks)
            assert row["steps"] == pytest.approx(600 / 5, abs=1)
            assert row["inside_percent"] > 0 and row["added_per_call_s"] > 0
