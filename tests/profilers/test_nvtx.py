from importlib.util import find_spec

from harness import need

import mpiperf


def test_every_region_becomes_a_range_and_an_unmarked_program_is_no_profile(cli):
    need(find_spec("nvtx") or find_spec("cupy"), "needs the nvtx package")
    cli.write("marked.py", "import mpiperf\nfor _ in range(3):\n    with mpiperf.region('a'): pass")
    cli("run", "--profiler", "nvtx", "marked.py")
    table = mpiperf.load(cli.folder / "run.h5").table("nvtx")
    assert table[["rank", "kernel", "ranges"]].to_numpy().tolist() == [[0, "a", 3]]

    cli.write("plain.py", "pass")
    failed = cli("run", "--force", "--profiler", "nvtx", "plain.py", status=1)
    assert "no NVTX range" in " ".join(failed.stderr.split())
