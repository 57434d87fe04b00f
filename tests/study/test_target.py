"""Unmodified programs, with their input files and swept arguments."""

import shlex

import pytest

import mpiperf
from mpiperf.study.target import fill

PROGRAM = r"""
    #include <mpi.h>
    #include <stdio.h>

    int main(int argc, char **argv) {
        int rank, size;
        char line[99];
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        fgets(line, sizeof line, fopen("deck/input.nml", "r"));
        if (rank == 0) fprintf(fopen("result.txt", "w"), "%d|%s|%s", size, argv[1], line);
        return MPI_Finalize();
    }
"""


def test_an_executable_gets_its_own_folder_its_inputs_and_its_librarys_launcher(each_mpi):
    cli = each_mpi
    cli.run([next(cli.mpi.programs("mpicc")), cli.write("a.c", PROGRAM), "-w", "-o", "my solver"])
    cli.write("deck/input.nml", "n = {n}, np = {ranks}, keep = ${n} {other}")
    cli.write("result.txt", "the user's own")
    cli.write(
        "study.toml",
        """
        command = ["./my solver", "--label={label}"]
        inputs = ["deck"]
        ranks = [1, 2]
        oversubscribe = true
        blocks = 1
        [params]
        n = [8, 16]
        label = "$(touch oops); 'x'"
        """,
    )
    cli.env.pop("MPI4PY_LIBMPI", None)
    cli("study", "study.toml", "-o", "out dir")

    written = {file.read_text() for file in cli.folder.glob("out dir/*/*/timers/result.txt")}
    assert written == {
        f"{ranks}|--label=$(touch oops); 'x'|n = {n}, np = {ranks}, keep = ${{n}} {{other}}"
        for ranks in (1, 2)
        for n in (8, 16)
    }
    assert (cli.folder / "result.txt").read_text() == "the user's own"
    assert not list(cli.folder.rglob("oops"))
    assert {(case["status"], case["runs"]) for case in cli.show("out dir")["cases"]} == {("ok", 1)}


def test_a_script_finds_its_modules_and_the_files_that_its_arguments_name(cli):
    cli.write("helper.py", "SCALE = 3")
    cli.write("data.txt", "14")
    cli.write(
        "script.py",
        """
        import sys, helper
        from mpi4py import MPI
        assert int(open(sys.argv[2]).read()) * helper.SCALE == 42 and sys.argv[3] == "007"
        MPI.Finalize()
        """,
    )
    command = ["-o", "o", "--", "script.py", "--data", "data.txt", "{id}"]
    cli("overhead", "--profilers", "cprofile", "--blocks", 2, "--set", "id=007", *command)

    shown = cli.show("o")
    assert shown["overhead"][0]["status"] == "ok"
    assert shown["checks"]["world_size"] == "passed"
    assert not list(cli.folder.glob("o/**/data.txt"))  # unchanged copies are not hoarded


def test_a_dry_run_prints_what_then_runs_and_writes_nothing(cli):
    cli.write("a b.py", "")
    cli.write("study.toml", """command = ["a b.py", "it's"]\nblocks = 1""")
    printed = cli("study", "study.toml", "-o", "out", "--dry-run").stdout
    assert not (cli.folder / "out").exists()
    cli("study", "study.toml", "-o", "out")

    ran = mpiperf.load(cli.folder / "out").runs["provenance"][0]
    assert shlex.join(ran["launcher"]) in printed
    assert printed.rstrip().endswith(shlex.join(ran["command"]))


@pytest.mark.parametrize(
    ("text", "filled"),
    [("{n}x{n}", "4x4"), ("${n}", "${n}"), ("{print $1}", "{print $1}"), ("{text}", "{n}")],
)
def test_only_known_placeholders_are_filled_and_only_once(text, filled):
    assert fill(text, {"n": 4, "text": "{n}"}) == filled
