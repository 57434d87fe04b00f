"""A sample may follow garbage. The program goes on, and its time stays with the right function."""

import sysconfig

import pytest
from compilers import PROGRAMS

import mpiperf

PREAMBLE = """
import ctypes, mmap, tempfile
from mpi4py import MPI
half_made = ctypes.PyDLL("./half_made.so")

def address_past_the_end_of_a_file():
    global mapping
    with tempfile.TemporaryFile() as file:
        file.truncate(4096)
        mapping = mmap.mmap(file.fileno(), 4096)
        file.truncate(0)
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))
"""


def self_times_s(cli, script):
    headers = f"-I{sysconfig.get_path('include')}"
    cli.run(["cc", "-shared", "-fPIC", headers, PROGRAMS / "half_made.c", "-o", "half_made.so"])
    cli.write("s.py", PREAMBLE + script)
    cli("run", "-o", "out", "s.py")
    results = mpiperf.load(cli.folder / "out")
    names = results.table("function_names")["name"]
    return (
        results.table("function_times").join(names, on="function").groupby("name")["self_s"].sum()
    )


@pytest.mark.parametrize("address", ["3", "0x4141414141414141", "address_past_the_end_of_a_file()"])
def test_a_python_frame_that_is_garbage(cli, address):
    found = self_times_s(cli, f"half_made.work_with_frame(ctypes.c_void_p({address}))")

    assert found["work"] > 0.15


def test_a_python_name_that_is_garbage_stays_within_its_room(cli):
    script = """
name = "\\N{GRINNING FACE}" * 600
def call(): half_made.work_with_freed(ctypes.py_object(name))
call.__code__ = call.__code__.replace(co_qualname=name)
call()
"""
    found = self_times_s(cli, script)

    assert found["work"] > 0.15
    assert 400 < max(len(name.encode()) for name in found.index) < 512
