"""What `doctor` tries on an allocation's nodes. tests/launch/ has it on two real ones."""

import subprocess

import mpis
import pytest
from harness import need

from mpiperf.launch.launchers import find_launcher
from mpiperf.launch.layout import cores_here
from mpiperf.study.execute import node_checks
from mpiperf.study.plan.planner import plan
from mpiperf.study.plan.spec import check_spec

# Admits two launches at once, and then does as it is told.
LAUNCHER = """\
    #!/bin/bash
    [ "$1" = --version ] && exec {mpiexec} --version
    for place in 1 2; do
        exec 9>{folder}/place-$place
        flock -n 9 && exec {mpiexec} "$@" {input}
    done
    {otherwise}
"""
CUDA = """
#include <stdio.h>
#include <stdlib.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int *count) { return !(*count = 1); }
int cuDeviceGet(int *device, int number) { return *device = 0; }
int cuDeviceGetPCIBusId(char *bus, int size, int device)
{
    return snprintf(bus, size, "0000:0%s:00.0", getenv(getenv("BUS_FROM"))) < 0;
}
"""


@pytest.fixture
def examine(cli, monkeypatch):
    need(cores_here() >= 2, "binding two ranks needs two cores")
    (folder := cli.folder / "scratch").mkdir()
    # The program only decides the layout and the launcher: the ranks load mpi4py's library.
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)

    def examine(launcher, **env):
        for name, value in env.items():
            monkeypatch.setenv(name, str(value))
        keys = {"command": ["true"], "ranks": 2, "launcher": str(launcher)}
        checks = node_checks.examine_nodes(plan(check_spec(keys), cli.folder), folder)
        return {check.name: check for check in checks}

    return examine


def admits_two(cli, otherwise, input=""):
    mpiexec = find_launcher(cli.mpi).path
    text = LAUNCHER.format(mpiexec=mpiexec, folder=cli.folder, otherwise=otherwise, input=input)
    (path := cli.write("admits_two", text)).chmod(0o755)
    return path


def assert_none_is_left(cli):
    for place in cli.folder.glob("place-*"):
        subprocess.run(["flock", "--wait", "20", place, "true"], check=True)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("otherwise", "input", "why"),
    [
        ("echo no room >&2; exit 3", "", "the launcher exited with status 3: no room"),
        ("exit 3", "</dev/null", "the launcher exited with status 3"),
        ("sleep 600", "", "it had not started after"),
    ],
    ids=["refused", "with no input", "stalled"],
)
def test_the_count_of_resident_jobs_is_found(cli, examine, otherwise, input, why):
    found = examine(admits_two(cli, otherwise, input))
    assert found["nodes"].usable and found["resident jobs"].usable
    assert found["resident jobs"].detail.startswith(f"2 at once, and not 3 ({why}")
    assert found["resident jobs"].detail.endswith("put resident_jobs = 2 in the site file")
    assert_none_is_left(cli)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("variable", "verdict"),
    [("PMI_RANK", "2 GPUs, and each rank can have"), ("PMI_SIZE", "1 GPU, and ranks share")],
)
def test_gpus_that_are_all_number_zero_are_told_apart(cli, examine, variable, verdict):
    library = cli.folder / "libcuda.so.1"
    cli.run(["cc", "-shared", "-fPIC", "-o", library, cli.write("cuda.c", CUDA)])
    found = examine(admits_two(cli, "exit 1"), LD_LIBRARY_PATH=cli.folder, BUS_FROM=variable)
    assert found["GPUs by rank"].detail.startswith(verdict)


@pytest.mark.thorough
def test_a_launcher_that_starts_copies_of_rank_zero_fails_the_nodes(cli, examine):
    need("openmpi" in mpis.installed() and cli.mpi.family == "mpich", "this needs two MPIs")
    openmpi = mpis.installed()["openmpi"][0]
    found = examine(find_launcher(cli.mpi).path, MPI4PY_LIBMPI=openmpi.library)
    assert list(found) == ["nodes"] and not found["nodes"].usable
