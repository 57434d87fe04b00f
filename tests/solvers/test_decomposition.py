import sys
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mpiperf_solvers.decomposition import block, length, process_grids


@given(st.integers(0, 200), st.integers(1, 40))
def test_blocks_cover_every_item_once_and_evenly(size, parts):
    blocks = [block(size, parts, index) for index in range(parts)]
    assert [item for part in blocks for item in range(size)[part]] == list(range(size))
    assert max(map(length, blocks)) - min(map(length, blocks)) <= 1


def test_process_grids_fit_their_limits():
    assert process_grids(12, (6, 4)) == [(6, 2), (4, 3), (3, 4)]
    assert process_grids(7, (6, 4)) == []


def test_transposes_move_every_element_also_past_a_lowered_count_limit(each_mpi):
    script = Path(__file__).with_name("transposes.py")
    done = each_mpi.run([*each_mpi.mpiexec(3), sys.executable, "-m", "mpi4py", script])
    assert done.stdout.split() == ["72"]
