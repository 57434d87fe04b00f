"""Odd names and odd surroundings give a result, or one clear message."""

import errno
import gzip
import os
import pwd
import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace

import h5py
import pytest
from harness import MPIPERF, ROOT, need

import mpiperf
from mpiperf import cli as command_line
from mpiperf.launch import library
from mpiperf.profilers.toolset import find_tools
from mpiperf.report import figures, html, terminal
from mpiperf.report.document import Figure, Section, Table
from mpiperf.study.execute.lock import locked

RUN = ROOT / "tests/data/format-1/run.h5"
NAME = "a\x1b[31m\x9b\r\x00\u202e" + os.fsdecode(b"\xe9") + "é"
SPELT = r"a\x1b[31m\x9b\x0d\x00\u202e\xe9" + "é"


def draw(axes):
    axes.barh([NAME, "b"], [1, 2], label=NAME)
    axes.set(title=NAME, xlabel=NAME)
    axes.figure.legend()


SECTION = Section(NAME, findings=[NAME], tables=[Table(NAME, [{NAME: NAME}])], notes=[NAME])


def test_control_characters_are_spelt_out_in_the_terminal_and_on_the_page(capsys):
    terminal.show([SECTION])

    assert capsys.readouterr().out.count(SPELT) == 6
    terminal.summarise([replace(SECTION, warnings=[NAME])], NAME)
    assert capsys.readouterr().out.count(SPELT) == 8
    page = html.page([SECTION], NAME)
    assert SPELT in page and b"\x1b" not in page.encode()


def test_a_figure_with_them_is_well_formed():
    svg = ET.fromstring(figures.render(Figure(name="f", caption="", draw=draw), "svg"))

    assert [text.text for text in svg.iterfind(".//{*}text")].count(SPELT) == 4


def test_they_are_spelt_out_in_an_error(cli):
    assert r"no\x1b[2J\xe9" in cli("show", "no\x1b[2J" + os.fsdecode(b"\xe9"), status=2).stderr


@pytest.mark.parametrize("stray", [".lock.1~", ".lock.bak", ".lock.", ".lock.²", ".lock.1 (copy)"])
def test_a_stray_file_is_no_lock_and_stays(tmp_path, stray):
    (tmp_path / stray).write_text("host 1 1")
    with locked(tmp_path):
        assert (tmp_path / ".lock.1").exists()

    assert [file.name for file in tmp_path.iterdir()] == [stray]


@pytest.mark.parametrize("content", [b"\xff\xfe", os.uname().nodename.encode() + b" x y"])
def test_an_old_garbled_lock_is_passed(tmp_path, content):
    (tmp_path / ".lock.1").write_bytes(content)
    os.utime(tmp_path / ".lock.1", (0, 0))
    with locked(tmp_path):
        assert (tmp_path / ".lock.2").exists()


def test_a_full_disk_is_called_so():
    said = command_line._explained(OSError(errno.EDQUOT, "", "out/study.json"))

    assert said.startswith("the disk that holds out/study.json is full")


@pytest.mark.thorough
def test_a_log_under_a_launcher_is_plain_text(each_mpi):
    cli = each_mpi
    log = cli.run([*cli.mpiexec(1), *MPIPERF, "run", "true"], TERM="xterm-256color").stdout

    assert "Measured times" in log and "\x1b" not in log


def test_a_report_names_the_files_that_it_skipped(cli):
    (cli.folder / "cut.h5").write_bytes(RUN.read_bytes()[:5000])

    assert "Skipped cut.h5: it is truncated or damaged" in cli("report", RUN, "cut.h5").stdout


def test_damage_that_shows_only_after_loading_names_its_file(cli):
    with h5py.File(shutil.copy(RUN, cli.folder), "r+") as file:
        header = h5py.h5o.get_info(file["tables/operations"].id).addr
    with (cli.folder / "run.h5").open("r+b") as file:
        file.seek(header)
        file.write(bytes(16))
    assert not mpiperf.load(cli.folder / "run.h5").skipped

    said = cli("export", "run.h5", "--format", "share", "-o", "copy", status=2).stderr
    assert said.startswith("mpiperf: cannot read run.h5: it is truncated or damaged")
    assert not (cli.folder / "copy").exists()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "words", [("report", "-o", "page.html"), ("export", "--format", "share", "-o", "copy")]
)
def test_a_full_disk_leaves_nothing_to_block_the_next_attempt(cli, words):
    script = """
        mount -t tmpfs -o size=1m none disk && cd disk || exit
        cat /dev/zero > filler 2> /dev/null
        "$@"; echo "status $?"; rm filler; ls -A; "$@"
    """
    (cli.folder / "disk").mkdir()
    need(not cli.run(["unshare", "-rm", "true"], status=None).returncode, "no user namespaces")
    done = cli.run(["unshare", "-rm", "sh", "-c", script, "sh", *MPIPERF, *words, RUN])

    assert done.stdout == f"status 1\nWrote {words[-1]}\n"
    assert "is full" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'<?xml version="1.0"?><ipm_job_profile/>', "nor of another format .* mpiP, FPMPI, TAU"),
        (gzip.compress(b"@ mpiP\n", mtime=0), "compressed: unpack it"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"", "it is empty"),
        (b"\x89HD", "truncated"),
    ],
)
def test_a_file_that_is_no_run_is_called_what_it_is(tmp_path, content, cause):
    (tmp_path / "given").write_bytes(content)
    with pytest.raises(mpiperf.InputError, match=cause):
        mpiperf.load(tmp_path / "given")


def test_a_locked_file_is_not_called_damaged(cli):
    file = shutil.copy(RUN, cli.folder)
    with h5py.File(file, "r+", locking=True):
        assert "Measured times" in cli("show", file).stdout
        with pytest.raises(mpiperf.InputError, match="it is locked"):
            mpiperf.load(file)
        assert "it is locked" in cli("show", file, status=2, HDF5_USE_FILE_LOCKING="TRUE").stderr


def test_a_user_with_no_home_folder_is_told_where_libraries_could_go(monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: {}[uid])

    reason = find_tools("mpi", {}).why_unavailable(library.of_python(), True)
    assert "no home folder" in reason and "XDG_CACHE_HOME" in reason


@pytest.mark.thorough
def test_paths_that_are_not_utf_8_go_from_a_study_to_its_exports(cli):
    odd = os.fsdecode(b"caf\xe9")
    cli.write(f"{odd}/{odd}.dat", "3")
    script = "import sys, mpiperf\nfrom mpi4py import MPI\nn = int(open(sys.argv[1]).read())\n"
    cli.write(f"{odd}.py", script + "for _ in mpiperf.steps(n): MPI.COMM_WORLD.Barrier()")
    keys = ("--blocks", 2, "--method", "launches", "--profilers", "timers+mpi")
    cli("overhead", *keys, "-o", f"{odd}-out", f"{odd}.py", f"{odd}/{odd}.dat")
    cli("report", f"{odd}-out", "-o", f"{odd}.html")
    cli("export", f"{odd}-out", "--format", "csv", "--table", "runs", "-o", "runs.csv")

    assert cli.show(f"{odd}-out")["overhead"][0]["status"] == "ok"
    assert r"caf\xe9.py" in (cli.folder / f"{odd}.html").read_text()
