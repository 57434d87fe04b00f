"""An MPI is known by its symbols, whatever its file is called."""

import shutil
import subprocess

import mpis
import pytest
from harness import Cli, need

from mpiperf import load
from mpiperf.core import Unavailable
from mpiperf.launch import library
from mpiperf.profilers.locate import preloaded
from mpiperf.system.libraries import defines, is_mpi, needed_by

MAIN = "#include <mpi.h>\nint main() { MPI_Init(0, 0); return MPI_Finalize(); }"


def shared(folder, name, source, *words):
    argv = ["cc", "-shared", "-fPIC", "-o", folder / name, "-x", "c", "-", "-x", "none", *words]
    subprocess.run(argv, input=source, text=True, check=True)
    return folder / name


def installed(name):
    need(name in mpis.installed(), f"{name} is not installed")
    return mpis.installed()[name][0]


def test_a_symbol_is_defined_only_if_it_is_given_whole(tmp_path):
    source = "int needed(void); static int kept; int Pgiven(void) { return needed() + kept; }"
    file = shared(tmp_path, "lib.so", source, "-s")
    names = ("Pgiven", "given", "Pgive", "needed", "kept")
    assert [name for name in names if defines(file, name)] == ["Pgiven"]

    for size in (0, 5, 70, file.stat().st_size - 7):
        (cut := tmp_path / f"cut-{size}").write_bytes(file.read_bytes()[:size])
        assert not defines(cut, "Pgiven")
    assert not defines(tmp_path, "Pgiven") and not defines(tmp_path / "absent", "Pgiven")


def test_a_serial_stub_or_a_tool_with_an_mpis_name_is_no_mpi(tmp_path):
    stub = "int MPI_Init() { return 0; } int MPI_Comm_rank() { return 0; }"
    tool = (
        "int PMPI_Init() { return 0; } int PMPI_Comm_rank(); int f() { return PMPI_Comm_rank(); }"
    )
    assert not is_mpi(shared(tmp_path, "libmpi.so.12", stub))
    assert not is_mpi(shared(tmp_path, "libmpich.so.12", tool))


@pytest.mark.parametrize("name", [*mpis.QUICK, *mpis.FURTHER])
def test_the_family_does_not_come_from_the_name(tmp_path, name):
    mpi = installed(name)
    misleading = tmp_path / ("libmpi.so.12" if mpi.family == "openmpi" else "libmpi_abi.so.40")
    misleading.symlink_to(mpi.library)
    found = library.identify(misleading, "")
    assert is_mpi(misleading) and (found.family, found.standard_abi) == (mpi.family, False)


@pytest.mark.parametrize("name", ["mpich", "intel"])
def test_a_program_on_the_standard_abi(tmp_path, name):
    mpi, cli = installed(name), Cli(tmp_path, name)
    cli.write("main.c", MAIN)
    cli.run([next(mpi.programs("mpicc")), "-mpi-abi", "main.c", "-o", "main"])
    found = library.of_executable(str(tmp_path / "main"))
    assert found.library.name.startswith("libmpi_abi")
    assert (found.family, found.standard_abi, found.ilp64) == ("mpich", True, False)


@pytest.mark.thorough
@pytest.mark.parametrize("flags", [(), ("-ilp64", "-fdefault-integer-8")])
def test_a_program_with_wide_fortran_integers(tmp_path, flags):
    mpi, cli = installed("intel"), Cli(tmp_path, "intel")
    cli.write("main.f90", "call MPI_Init(i)\ncall MPI_Finalize(i)\nend\n")
    cli.run([next(mpi.programs("mpif90")), *flags, "-Wl,--no-as-needed", "main.f90", "-o", "main"])
    found = library.of_executable(str(tmp_path / "main"))
    assert found.library.samefile(mpi.library) and found.ilp64 == bool(flags)


@pytest.fixture(scope="module")
def cray(tmp_path_factory):
    """MPICH's wheel, with its library renamed inside and out, as Cray names one for a compiler."""
    wheel, root = installed("mpich").library.parents[1], tmp_path_factory.mktemp("cray")
    for part in ("bin", "include"):
        shutil.copytree(wheel / part, root / part)
    (root / "lib").mkdir()
    (root / "lib/mpich").symlink_to(wheel / "lib/mpich")
    # The name inside the file can only be swapped for one of its own length.
    renamed = (wheel / "lib/libmpi.so.12").read_bytes().replace(b"libmpi.so.12", b"libm_nv.so.9")
    (root / "lib/libm_nv.so.9").write_bytes(renamed)
    (root / "lib/libmpi.so").symlink_to("libm_nv.so.9")
    # mpi4py's wheel needs the usual name inside.
    shutil.copy(wheel / "lib/libmpi.so.12", root / "lib/libmpi_nvidia.so.12")
    return root


@pytest.mark.thorough
def test_an_executable_on_a_renamed_library_is_profiled(cray, tmp_path):
    cli = Cli(tmp_path, "openmpi")  # what mpi4py loads is not the program's MPI
    cli.env["XDG_CACHE_HOME"] = str(cray / "cache")
    cli.write("main.c", MAIN.replace("return", "MPI_Barrier(MPI_COMM_WORLD); return"))
    cli.run([cray / "bin/mpicc", "main.c", "-o", "main"])
    assert list(needed_by(tmp_path / "main").mpi) == ["libm_nv.so.9"]

    cli("run", "-n", "2", "--oversubscribe", "--profiler", "mpi", "./main")
    assert load(tmp_path / "run.h5").mpi.query("name == 'MPI_Barrier'")["calls"].sum() == 2


@pytest.mark.thorough
def test_mpi4py_on_a_renamed_library(cray, tmp_path):
    cli = Cli(tmp_path, "mpich")
    cli.env["MPI4PY_LIBMPI"] = str(cray / "lib/libmpi_nvidia.so.12")
    cli.write("main.py", "from mpi4py import MPI\nassert MPI.COMM_WORLD.size == 2")
    cli("run", "-n", "2", "--oversubscribe", "--profiler", "timers", "main.py")
    (run,) = load(tmp_path / "run.h5").runs["provenance"]
    assert run["launcher"][0] == str(cray / "bin/mpiexec")


def test_a_preloaded_tool_must_link_the_programs_own_library(cray, tmp_path):
    own = library.identify(cray / "lib/libmpi.so", "Cray")
    source = "int PMPI_Finalize(); int MPI_Finalize() { return PMPI_Finalize(); }"
    tool = shared(tmp_path, "tool.so", source, own.library, f"-Wl,-rpath,{cray / 'lib'}")
    assert preloaded(str(tool), {}, own) == tool
    with pytest.raises(Unavailable, match="built for another MPI: it links libm_nv"):
        preloaded(str(tool), {}, installed("mpich"))
