"""mpiperf changes or deletes only what it made."""

import hashlib
import os
import random
import signal
import time

import h5py
import pytest

import mpiperf

thorough = pytest.mark.thorough


def checksums(top):
    """Every name under a folder, with a file's digest or a link's target."""
    return {
        path: path.readlink()
        if path.is_symlink()
        else path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        for path in top.rglob("*")
    }


def script(cli, name, text):
    path = cli.write(name, f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


# It makes random links, renames, deletions and writes, but never itself passes through a link.
VANDAL = """
    import os, random, shutil, sys, time
    from pathlib import Path

    rng, outside = random.Random(int(sys.argv[1])), Path(os.environ["OUTSIDE"])
    names = ["data", "data/mesh", "data/sub", "data/sub/deep", "data/empty", "deck", "profile"]
    names += ["run.h5", "run.output", "new", "vandal.py"]

    def is_own(path):
        return path.parent.is_dir() and path.parent.resolve() == Path.cwd() / path.parent

    def remove(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(True)

    for _ in range(12):
        path, other = (Path(rng.choice(names)) for _ in range(2))
        action = rng.choice(
            ["link", "link", "cross-link", "hard link", "rename", "delete", "write"]
        )
        if not (is_own(path) and is_own(other)):
            continue
        if action == "rename":
            nested = other.is_relative_to(path) or path.is_relative_to(other)
            if os.path.lexists(path) and not nested:
                remove(other)
                path.rename(other)
            continue
        remove(path)
        if action == "link":
            path.symlink_to(outside / path)
        elif action == "cross-link":
            path.symlink_to(outside / other)
        elif action == "hard link":
            os.link(outside / "deck", path)
        elif action == "write":
            path.write_text("written")
    if os.environ.get("WAIT"):
        Path(os.environ["WAIT"]).touch()
        time.sleep(60)
"""
COMMANDS = {
    "run": lambda seed: ["run", "--profiler", "cprofile", "vandal.py", seed],
    "race": lambda seed: ["race", "--blocks", 2, "-o", "../out", *[f"vandal.py {seed}"] * 2],
    "study": lambda seed: ["study", "study.toml", "-o", "../out"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=thorough) for n in range(1, 6))])
def test_whatever_a_program_does_in_its_folder_nothing_outside_changes(cli, command, seed):
    top = cli.folder
    for tree in ("outside", "case"):
        for name in ("data/mesh", "data/sub/deep", "deck"):
            os.utime(cli.write(f"{tree}/{name}", name), (1e9, 1e9))  # alike in size and date
        (top / tree / "data/empty").mkdir()
    for name in ("profile", "run.output"):
        (top / "outside" / name).mkdir()
    cli.write("outside/run.h5", "the user's")
    cli.write("case/vandal.py", VANDAL)
    keys = (
        f'command = "vandal.py {seed}"\nprofilers = ["cprofile"]\nblocks = 2\nmethod = "launches"'
    )
    cli.write("case/study.toml", keys)
    # A lone run works in the user's own folder, so there the program may change what it likes.
    guarded = [top / "outside"] + ([] if command == "run" else [top / "case"])
    before = list(map(checksums, guarded))
    cli.folder, cli.env["OUTSIDE"] = top / "case", str(top / "outside")

    if seed % 2:
        cli.env["WAIT"] = str(top / "waiting")
        process = cli.start(*COMMANDS[command](seed))
        while not (top / "waiting").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(random.Random(seed).choice([signal.SIGINT, signal.SIGTERM, 9]))
        process.communicate()
        assert list(map(checksums, guarded)) == before
        del cli.env["WAIT"]
    if command != "run" or not seed % 2:  # an interrupted study resumes, and clears what was left
        cli(*COMMANDS[command](seed))

    assert list(map(checksums, guarded)) == before


def test_data_that_a_run_links_to_keeps_its_files(cli):
    cli.write("data/mesh.dat", "mesh")
    script(cli, "case/run.sh", f"rm -rf input; ln -s {cli.folder}/data input; cat input/mesh.dat")
    top, cli.folder = cli.folder, cli.folder / "case"
    cli.run(["./run.sh"])
    cli("race", "--blocks", 2, "-o", "../out", "./run.sh", "./run.sh")

    assert (top / "data/mesh.dat").read_text() == "mesh"


def test_a_file_that_a_run_moves_over_its_copy_is_not_taken_for_the_copy(cli):
    for name in ("case/mesh", "store/mesh"):
        os.utime(cli.write(name, name[:4]), (1e9, 1e9))
    cli.write("case/s.toml", f'command = ["mv", "{cli.folder}/store/mesh", "mesh"]\nblocks = 1')
    cli("study", "case/s.toml", "-o", "out")

    assert (cli.folder / "out/case-000/block-000/timers/mesh").read_text() == "stor"


def test_a_programs_own_run_file_and_a_folder_that_we_never_made_survive(cli):
    cli.write("sim.py", "import h5py\nwith h5py.File('run.h5', 'w') as f: f['answer'] = [42]")
    assert "The run is in" in cli("run", "sim.py").stderr
    with h5py.File(cli.folder / "run.h5") as file:
        assert list(file) == ["answer"]
    assert cli.show("run.mpiperf.h5")["ranks"] == 1

    fields = cli.write("case1.output/fields.dat", "precious")
    cli("run", "-o", "case1.h5", "--force", "true")
    cli("run", "-o", "case1.h5", "--force", "--profiler", "cprofile", "sim.py", status=2)
    assert fields.read_text() == "precious"


def test_force_replaces_our_own_output_until_something_is_added_to_it(cli):
    command = ("run", "--force", "--profiler", "cprofile", cli.write("program.py", ""))
    cli(*command)
    first = mpiperf.load(cli.folder / "run.h5").runs["run"][0]
    cli(*command)
    assert mpiperf.load(cli.folder / "run.h5").runs["run"][0] != first

    notes = cli.write("run.output/notes.txt", "mine")
    assert "did not put there" in cli(*command, status=2).stderr and notes.exists()


@pytest.mark.parametrize(
    "words",
    [
        ["report"],
        ["export"],
        ["export", "--table", "cases"],
        ["export", "--format", "extrap"],
        ["export", "--format", "hatchet"],
    ],
    ids=" ".join,
)
def test_force_replaces_only_our_own_reports_and_exports(cli, words):
    cli("run", cli.write("a.py", "import mpiperf\nwith mpiperf.region('r'): pass"))
    theirs = cli.write("theirs", "ranks,time\n1,2\n")
    for name in ("theirs", "a.py"):
        assert "did not write it" in cli(*words, "run.h5", "-o", name, "--force", status=2).stderr
    cli(*words, "run.h5", "-o", "ours")
    cli(*words, "run.h5", "-o", "ours", "--force")

    assert theirs.read_text() == "ranks,time\n1,2\n"


def test_a_program_is_never_replaced_by_its_own_run(cli):
    program = script(cli, "p", "true")
    assert "not an mpiperf run" in cli("run", "-o", "p", "--force", "--", "./p", status=2).stderr
    assert program.read_text().endswith("true\n")


BESIDE = {
    "./run.sh": 'cd "$(dirname "$0")"; cat restart.dat; echo 200 > restart.dat',
    "../bin/run.sh": 'here=$(dirname "$0"); cat $here/restart.dat; echo 200 > $here/restart.dat',
    "sub/run.py": "import pathlib\n"
    "file = pathlib.Path(__file__).resolve().with_name('restart.dat')\n"
    "print(file.read_text(), end=''); file.write_text('200')",
}


@pytest.mark.parametrize("named", ["relative", "linked", "absolute"])
@pytest.mark.parametrize("name", BESIDE)
def test_a_script_that_works_beside_itself_gets_the_runs_copy(cli, name, named):
    (home := cli.folder / "case").mkdir()
    file = script(cli, os.path.normpath(f"case/{name}"), BESIDE[name])
    restart = cli.write(file.with_name("restart.dat"), "0\n")
    if named == "linked" and name.endswith(".py"):
        (home / (name := "link.py")).symlink_to(file)
    elif named == "absolute" and file.is_relative_to(home):
        name = file
    cli.write("case/s.toml", f'command = ["{name}"]\nblocks = 2')
    cli("study", "case/s.toml", "-o", "out")

    assert [log.read_text() for log in cli.folder.glob("out/*/*/*.log")] == ["0\n"] * 2
    assert restart.read_text() == "0\n"


def test_a_link_to_a_script_in_a_sibling_folder_leads_to_the_runs_copy(cli):
    line = 'cd "$(dirname "$(readlink -f "$0")")"; cat restart.dat; echo 200 > restart.dat'
    script(cli, "real/run.sh", line)
    restart = cli.write("real/restart.dat", "0\n")
    study = cli.write("case/s.toml", 'command = ["./run.sh"]\nblocks = 2')
    study.with_name("run.sh").symlink_to("../real/run.sh")
    cli("study", study, "-o", "out")

    assert [log.read_text() for log in cli.folder.glob("out/*/*/*.log")] == ["0\n"] * 2
    assert restart.read_text() == "0\n"


def test_a_wildcard_reads_no_figure_of_an_earlier_run_and_withholds_no_input(cli):
    cli.write("timing.0.log", "rate 1000\n")
    cli.write("timing.settings.log", "10")
    script(cli, "run.sh", 'echo "rate $(cat timing.s*.log)" >> timing.0.log')
    metric = 'pattern = "rate (.+)"\nfile = "timing.*.log"\ntake = "mean"'
    cli.write("s.toml", f'command = ["./run.sh"]\nblocks = 2\n[metric.rate]\n{metric}')
    cli("study", "s.toml", "-o", "out")

    assert cli.show("out")["metrics"][0]["value"] == pytest.approx(10)


def test_a_study_is_not_resumed_with_another_build_of_a_library(cli):
    def build(answer):
        source = cli.write("lib/a.c", f"int answer(void) {{ return {answer}; }}")
        cli.run(["cc", "-shared", "-fPIC", "-o", "lib/liba.so", source])

    build(0)
    main = cli.write("main.c", "int answer(void); int main(void) { return answer() - answer(); }")
    cli.run(["cc", "-o", "main", main, "-Llib", "-la", f"-Wl,-rpath,{cli.folder}/lib"])
    cli("study", cli.write("s.toml", 'command = ["./main"]\nblocks = 1'), "-o", "out")
    build(1)

    assert "changed: libraries" in cli("study", "s.toml", "-o", "out", status=2).stderr
