import sys

import h5py
import pytest

import mpiperf

SCRIPT = """
    import sys, time
    from mpi4py import MPI
    import mpiperf

    @mpiperf.region("solve")
    def solve(depth):
        "Its own docstring."
        with mpiperf.region("inner"):
            time.sleep(0.004)
        return solve(depth - 1) if depth else "solved"

    with mpiperf.region("set-up"):
        time.sleep(0.01)
    seen = []
    for step in mpiperf.steps(int(sys.argv[1])):
        seen += [step, *mpiperf.steps(1)]
        assert solve(1) == "solved" and solve.__doc__ == "Its own docstring."
        if MPI.COMM_WORLD.rank == 1 and step == 2:
            with mpiperf.region("only rank 1"):
                pass
    print(seen, __name__)
"""


def test_a_regions_parent_is_the_one_that_it_has_in_the_steps_and_never_itself(cli):
    script = """
        from mpiperf import region, steps
        with region("set-up"), region("halo"), region("loop"):
            pass
        with region("loop"):
            for _ in steps(2):
                with region("solve"), region("dot"):
                    pass
                with region("set-up"):
                    pass
        for _ in steps(1):
            with region("sweep"), region("halo"):
                pass
    """
    cli("run", cli.write("marked.py", script))
    parents = {name: row["parent"] for name, row in cli.show("run.h5")["kernels"].items()}
    assert (parents["halo"], parents["dot"], parents["set-up"]) == ("sweep", "solve", "")


def test_outside_mpiperf_a_marked_script_runs_as_before(cli):
    done = cli.run([sys.executable, cli.write("marked.py", SCRIPT), 2])

    assert done.stdout == "[0, 0, 1, 0] __main__\n"
    assert [path.name for path in cli.folder.iterdir()] == ["marked.py"]


def test_regions_nest_recurse_and_are_stored_by_rank_step_and_kernel(each_mpi):
    each_mpi.write("marked.py", SCRIPT)
    each_mpi("run", "marked.py", 4, before=each_mpi.mpiexec(3))

    shown = each_mpi.show("run.h5")
    kernels = shown["kernels"]
    assert (shown["ranks"], shown["nodes"]) == (3, 1)
    assert {name: kernel["calls"] for name, kernel in kernels.items()} == {
        "solve": 24,
        "inner": 24,
        "set-up": 3,
        "only rank 1": 1,
    }
    assert kernels["inner"]["parent"] == "solve"
    assert kernels["inner"]["total_s"] >= 24 * 0.004
    assert kernels["solve"]["total_s"] == pytest.approx(
        kernels["solve"]["self_s"] + kernels["inner"]["total_s"]
    )

    with h5py.File(each_mpi.folder / "run.h5") as file:
        names = [name.decode() for name in file["kernels/names"]["name"]]
        times, steps = file["kernels/time_s"][()], file["steps/time_s"][()]
    assert times.shape == (3, 4, 4)
    assert (times[..., names.index("solve")] <= steps).all()  # recursion is not timed twice
    assert not times[..., names.index("set-up")].any()
    assert list(zip(*times[..., names.index("only rank 1")].nonzero(), strict=True)) == [(1, 2)]


def test_a_region_lets_exceptions_through_and_needs_a_name():
    with pytest.raises(KeyError), mpiperf.region("raises"):
        raise KeyError
    with pytest.raises(TypeError, match="needs a name"):
        mpiperf.region(print)
    with pytest.raises(TypeError):
        mpiperf.steps(2.5)


def test_a_rank_imports_none_of_the_heavy_libraries(cli):
    cli.write(
        "light.py",
        """
        import sys
        from mpiperf import App, region, steps
        assert not {"pandas", "matplotlib", "pydantic", "h5py", "mpi4py.MPI"} & set(sys.modules)
        """,
    )
    cli("run", "-n", 1, "--profiler", "timers+cprofile", "light.py")

    assert cli.show("run.h5")["checks"]["world_size"] == "not checked"
