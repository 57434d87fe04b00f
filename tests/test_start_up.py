"""Each process imports only what it needs. benchmarks/start_up.py times what that saves."""

import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import mpiperf
from mpiperf import core

SLOW = {"numpy", "scipy", "pandas", "matplotlib", "h5py", "pydantic", "typer", "rich", "numba"}


@pytest.mark.parametrize("module", ["rank.supervisor.__main__", "rank.python.program"])
def test_a_supervisor_and_a_rank_load_no_library_and_few_nouns(module):
    script = f"import sys, mpiperf.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "mpiperf.core.fault" in loaded
    assert not {*SLOW, "mpiperf.core.run", "importlib.metadata"} & set(loaded)


def test_every_noun_loads_from_the_module_that_type_checkers_are_told():
    nodes = ast.walk(ast.parse(Path(core.__file__).read_text()))
    homes = {
        alias.name: node.module
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }

    assert "Run" in homes and not hasattr(core, "Walk")
    for name, home in homes.items():
        assert getattr(core, name) is getattr(import_module(f"mpiperf.core.{home}"), name)


def imported(done):
    """By the driver, the supervisors and the ranks together."""
    return set(re.findall(r"(?m)^import time:.*\| +([\w.]+)$", done.stderr))


@pytest.mark.thorough
def test_a_damaged_cache_changes_no_answer_and_a_warm_one_spares_the_slow_imports(cli):
    def run():
        words = ["run", "gemm", "-n", 2, "--oversubscribe", "--force", "--set", "n=33"]
        words += ["--set", "precision=double"]
        done = cli(*words, XDG_CACHE_HOME=str(cli.folder / "cache"), PYTHONPROFILEIMPORTTIME="1")
        return imported(done), mpiperf.load(cli.folder / "run.h5").all[0].results

    cold, answers = run()
    entries = list(cli.folder.glob("cache/mpiperf/compiled/*/*"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-1])
    damaged, again = run()
    warm, once_more = run()

    assert entries and answers and answers == again == once_more
    assert "numba" in cold & damaged
    assert "pandas" in warm and not {"numba", "scipy", "matplotlib"} & warm


@pytest.mark.thorough
def test_a_race_that_the_favourite_won_is_not_run_again(cli):
    def run():
        words = ["run", "klein-gordon", "-n", 1, "--force", "--set", "n=64", "--set", "steps=2"]
        done = cli(*words, XDG_CACHE_HOME=str(cli.folder / "cache"), PYTHONPROFILEIMPORTTIME="1")
        return imported(done), mpiperf.load(cli.folder / "run.h5").all[0].choices

    (cold, raced), (warm, recalled) = run(), run()

    assert "pyfftw" in cold
    assert (raced == recalled) == (raced["fft"] == "fused") == ("pyfftw" not in warm)
