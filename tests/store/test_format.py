"""Stored results open, whole, in every later release; what cannot be opened is named."""

import json
import shutil
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from synthetic import DATA, forge

import mpiperf
from mpiperf.store import datasets, write
from mpiperf.store.share import write_copy


def assert_holds(found, expected):
    """Every key of `expected` is in `found`, with its value; more keys may have come."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("name", ["run.h5", "study"])
def test_results_of_format_1_still_give_their_numbers(cli, name):
    assert_holds(cli.show(DATA / name), json.loads((DATA / "expected.json").read_text())[name])


def test_analysis_needs_no_mpi(cli):
    script = f"""
        import sys
        sys.modules["mpi4py"] = sys.modules["numba"] = None
        sys.modules["mpiperf.native._marks"] = None
        from mpiperf.cli import main
        sys.argv = ["mpiperf", "report", {str(DATA / "study")!r}]
        main()
    """
    cli.run([sys.executable, cli.write("laptop.py", script)], PATH="")

    assert "Profiler overhead" in (cli.folder / "report.html").read_text()


@given(arrays(float, array_shapes(min_dims=3, max_dims=3), elements=st.floats(1e-6, 10)))
def test_times_come_back_as_they_went_in_however_they_are_read(tmp_path_factory, times):
    times = times.round(9)
    names = [f"k{number}" for number in range(times.shape[2])]
    path = forge(tmp_path_factory.mktemp("run") / "run.h5", times, names)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets, "SLAB_VALUES", 1)
        results = mpiperf.load(path)

    samples = pd.concat(results.samples(results.runs["run"][0])).query("kernel != ''")
    assert samples["time_s"].to_numpy() == pytest.approx(times.ravel())
    assert results.kernels["total_s"].to_numpy() == pytest.approx(times.sum(axis=(0, 1)))
    assert results.runs["step_s"][0] == pytest.approx(np.median(times.sum(axis=2).max(axis=0)))


@pytest.mark.parametrize("many_files", [400, 2], ids=["one process", "several"])
def test_truncated_foreign_and_newer_files_are_named_and_skipped(cli, monkeypatch, many_files):
    monkeypatch.setattr("mpiperf.store.load._MANY_FILES", many_files)
    whole = (DATA / "run.h5").read_bytes()
    for name, content in {"good": whole, "copy": whole, "newer": whole, "empty": b""}.items():
        (cli.folder / f"{name}.h5").write_bytes(content)
    (cli.folder / "cut.h5").write_bytes(whole[: len(whole) // 2])
    with h5py.File(cli.folder / "newer.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with h5py.File(cli.folder / "foreign.h5", "w") as file:
        file["temperature"] = [1.0]

    shown = cli.show(".")
    reasons = {file["path"].rpartition("/")[2]: file["reason"] for file in shown["skipped"]}
    assert [case["runs"] for case in shown["cases"]] == [1]  # its copy is not counted again
    assert set(reasons) == {"cut.h5", "empty.h5", "foreign.h5", "newer.h5"}
    assert "version 99" in reasons["newer.h5"] and "not an mpiperf run" in reasons["foreign.h5"]
    assert "truncated" in cli("show", "cut.h5", status=2).stderr


NO_LOCKS = """
    #include <errno.h>
    int flock(int fd, int operation) { errno = ENOLCK; return -1; }
    int lockf(int fd, int command, long length) { errno = ENOLCK; return -1; }
"""


def test_a_file_system_that_refuses_locks(cli):
    cli.run(["cc", "-shared", "-fPIC", cli.write("no.c", NO_LOCKS), "-o", "no.so"])
    cli.write("study.toml", 'command = ["true"]\nblocks = 2')
    refusing = {"LD_PRELOAD": str(cli.folder / "no.so")}

    plain = "import h5py; h5py.File('x.h5', 'w')"
    assert "lock" in cli.run([sys.executable, "-c", plain], 1, **refusing).stderr
    done = cli("study", "study.toml", "-o", "out", "--json", **refusing)
    assert json.loads(done.stdout)["cases"][0]["runs"] == 2


CRAMPED = """
    import errno, resource, sys
    from pathlib import Path
    sys.path.insert(0, sys.argv[1])
    import numpy as np
    from synthetic import forge

    times = np.random.default_rng(0).random((2, 40_000, 2))
    size = forge(Path("whole.h5"), times, ["a", "b"]).stat().st_size
    for limit in np.linspace(1000, size - 1000, 12, dtype=int).tolist():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, size))
        try:
            forge(Path("cut.h5"), times, ["a", "b"])
        except OSError as error:
            print(errno.errorcode[error.errno])
"""


def test_a_write_that_fails_at_any_point_is_one_error_and_leaves_no_file(cli):
    done = cli.run([sys.executable, cli.write("cramped.py", CRAMPED), ROOT / "tests"])

    assert (done.stdout.split(), done.stderr) == (["EFBIG"] * 12, "")
    assert [file.name for file in cli.folder.glob("*.h5*")] == ["whole.h5"]


@pytest.mark.thorough
def test_a_full_disk_stops_the_study_and_loses_nothing(cli):
    mount = "mkdir -p disk && mount -t tmpfs -o size=100k none disk"
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    if not shutil.which("unshare") or cli.run([*private, mount], None).returncode:
        pytest.skip("cannot mount a small file system here")
    cli.write("program.py", "import mpiperf\nfor _ in mpiperf.steps(9): pass")
    cli.write("study.toml", 'command = ["program.py"]\nblocks = 7')
    script = f"""
        {mount}
        "$@"; echo "first $?"; cp -r disk/out before
        mount -o remount,size=20m disk
        "$@"; echo "second $?"; cp -r disk/out after
    """
    done = cli("study", "study.toml", "-o", "disk/out", before=[*private, script, "sh"])

    assert "first 1" in done.stdout and "second 0" in done.stdout
    assert "space" in done.stderr and "Traceback" not in done.stderr
    before, after = (mpiperf.load(cli.folder / name) for name in ("before", "after"))
    assert not before.skipped and set(before.runs["run"]) < set(after.runs["run"])
    assert list(after.runs["status"]) == ["ok"] * 7


def test_sparse_and_dense_files_give_the_same_tables(cli, monkeypatch):
    def sparsely(record):
        samples = record.samples()
        record.samples = lambda: samples[samples["time"] > 0]
        return record

    rng = np.random.default_rng(0)
    times = rng.random((3, 21, 4)) * (rng.random((3, 21, 4)) < [0.05, 0.2, 0.6, 1])
    write_kernels = write._write_kernels
    monkeypatch.setattr(
        write, "_write_kernels", lambda f, own, n: write_kernels(f, list(map(sparsely, own)), n)
    )
    dense = mpiperf.load(forge(cli.folder / "dense.h5", times, list("abcd")))
    for name in ("_SMALL_CELLS", "_SPARSE_CELLS"):
        monkeypatch.setattr(write, name, 0)
    monkeypatch.setattr(datasets, "SLAB_VALUES", 7)
    sparse = mpiperf.load(forge(cli.folder / "sparse.h5", times, list("abcd")))

    for name, layout in (("dense", h5py.Dataset), ("sparse", h5py.Group)):
        with h5py.File(cli.folder / f"{name}.h5") as file:
            assert isinstance(file["kernels/time_s"], layout)
    write_copy(sparse, cli.folder / "copy")
    for other in (sparse, mpiperf.load(cli.folder / "copy")):
        for table in (lambda r: r.kernels, lambda r: pd.concat(r.samples(r.runs["run"][0]))):
            ids = ["run", "study", "source"]
            tables = (table(r).drop(columns=ids, errors="ignore") for r in (dense, other))
            pd.testing.assert_frame_equal(*tables)
