"""A cache in any state costs time, and never an answer."""

import ctypes
import os
import pwd
import resource
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mpiperf_solvers import compiled
from mpiperf_solvers.compiled import disk_cache, native


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "mpiperf" / "compiled"


def compiles(factor=3):
    """Whether a new launch has to compile. Either way, its answer must be right."""
    native._loaded.clear()
    written = []

    def write():
        written.append(factor)
        return f"define double @f(double %x) {{\n%y = fmul double %x, {factor}.0\nret double %y\n}}"

    times = compiled.function(("times", factor), write, [ctypes.c_double], ctypes.c_double)
    assert times(7) == 7 * factor
    return bool(written)


@pytest.fixture(autouse=True)
def own_engines(monkeypatch):
    """Other tests' functions must outlive `compiles`."""
    monkeypatch.setattr(native, "_loaded", {})


def entries(folder):
    return sorted(folder.glob("*/*"))


def test_code_is_compiled_once_for_each_key(folder):
    assert [compiles(3), compiles(3), compiles(4), compiles(3)] == [True, False, True, False]
    assert len(entries(folder)) == 2


def test_another_processor_or_version_has_code_of_its_own(monkeypatch):
    triple, name, features = native._processor()
    assert compiles()
    for owner, attribute, other in [
        (native, "_processor", lambda: (triple, "generic", features)),
        (native, "_processor", lambda: (triple, name, f"{features},-aes")),
        (native.llvmlite, "__version__", "0.1"),
        (native, "_SOURCES", "edited"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, attribute, other)
            assert compiles()
    assert not compiles()


def test_an_edit_of_any_source_changes_the_key_and_stops_a_running_rank_from_storing(
    folder, tmp_path, monkeypatch
):
    copy = shutil.copytree(Path(native.__file__).parents[1], tmp_path / "solvers")
    monkeypatch.setattr(native, "__file__", str(copy / "compiled" / "native.py"))
    monkeypatch.setattr(native, "_SOURCES", native._sources())
    with (copy / "fft" / "assembler.py").open("a") as file:
        file.write("\n")

    assert compiles() and not entries(folder)


def flip(entry):
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)


def swap(entry):
    compiles(4)
    (other,) = set(entries(entry.parents[1])) - {entry}
    other.replace(entry)


def replaced_by(make):
    return lambda entry: (entry.unlink(), make(entry))


DAMAGE = {
    "cut": lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
    "one bit": flip,
    "empty": lambda entry: entry.write_bytes(b""),
    "zeros": lambda entry: entry.write_bytes(bytes(entry.stat().st_size)),
    "huge": lambda entry: os.truncate(entry, 1 << 33),
    "another entry": swap,
    "pipe": replaced_by(os.mkfifo),
    "device": replaced_by(lambda entry: entry.symlink_to("/dev/zero")),
    "link to itself": replaced_by(lambda entry: entry.symlink_to(entry)),
    "cleared": lambda entry: shutil.rmtree(entry.parents[3]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_compiled_again_and_mended(folder, damage):
    compiles()
    DAMAGE[damage](*entries(folder))

    assert [compiles(), compiles()] == [True, False]


def test_a_folder_for_an_entry_or_a_file_for_a_folder_only_costs_time(folder):
    compiles()
    (entry,) = entries(folder)
    replaced_by(Path.mkdir)(entry)
    assert compiles() and compiles() and entries(folder) == [entry]

    shutil.rmtree(folder)
    folder.touch()
    assert compiles() and compiles()


def test_a_read_only_cache_is_still_read(folder, tmp_path, monkeypatch):
    compiles(3)
    for path in (folder.parents[1], *folder.parents[1].rglob("*")):
        path.chmod(0o555)
    # Root ignores modes, and nobody else may pass through the folders above this one.
    monkeypatch.chdir(folder.parents[1])
    monkeypatch.setenv("XDG_CACHE_HOME", ".")
    monkeypatch.setattr(native, "_sources", lambda: native._SOURCES)
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        assert [compiles(3), compiles(4), compiles(4)] == [False, True, True]
    finally:
        os.seteuid(user)


def test_a_write_that_finds_no_room_leaves_nothing(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert compiles() and compiles()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not entries(folder)


def test_a_user_without_a_home_compiles_every_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)

    assert compiles() and compiles() and not list(tmp_path.iterdir())


def test_the_oldest_entries_make_room(folder):
    code = bytes(disk_cache.DRAWER_BYTES // 4)
    names = [f"a{number:063x}" for number in range(5)]
    for age, name in enumerate(names):
        disk_cache.keep(name, code)
        os.utime(folder / "a" / name, (age, age))

    assert [entry.name for entry in entries(folder)] == names[2:]


def test_racing_writers_and_trimmers_never_show_a_reader_part_of_an_entry(folder):
    seen = []

    def race(number):
        for turn in range(40):
            name = f"a{(number + turn) % 12:063x}"
            code = name.encode() * 6_000
            disk_cache.keep(name, code)
            seen.append(disk_cache.fetch(name) in (code, None))

    racers = [threading.Thread(target=race, args=[number]) for number in range(4)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()

    assert seen == [True] * 160
    assert all(disk_cache.fetch(entry.name) for entry in entries(folder))


@pytest.mark.thorough
def test_processes_that_race_for_one_entry_all_get_it(folder):
    script = (
        "import ctypes; from mpiperf_solvers import compiled; input()\n"
        "write = lambda: 'define i32 @f() {\\nret i32 42\\n}'\n"
        "print(compiled.function('race', write, [], ctypes.c_int)())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(6)]
    for racer in racers:
        print(file=racer.stdin, flush=True)

    assert [racer.communicate()[0] for racer in racers] == ["42\n"] * 6
    assert len(entries(folder)) == 1


def test_a_name_that_a_later_launch_would_lack_is_refused(folder):
    text = "declare void @absent()\ndefine void @f() {\ncall void @absent()\nret void\n}"
    with pytest.raises(ValueError, match="not absent"):
        compiled.function("foreign", lambda: text, [])
    assert not entries(folder)
