"""Run a Python rank's program, an app or a script, inside the one failure boundary."""

import runpy
import sys
import traceback
from pathlib import Path

from ..apps import Context, resolve
from ..errors import InputError
from . import _marks
from .job import rank_file, write_json
from .marks import region, steps
from .recorder import Recorder, current


def main(argv: list[str]) -> None:
    assert current, "a rank is started by mpiperf.rank.supervisor"
    try:
        if current.job.app:
            _run_app(current)
        else:
            _run_script(argv)
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            current.fail(f"exited early with sys.exit({leaving.code!r}).")
        # Harmless if every rank does it. If not, this explains why the others hang.
        write_json(rank_file(current.spool, current.rank, "deserted"), None)
    except InputError as error:
        current.fail(f"refused the case: {error}")
    except BaseException as error:
        current.fail(f"raised {_describe(error)}")


def _describe(error: BaseException) -> str:
    """The exception on one line, then its traceback without our own frames."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        f for f in report.stack if f.filename != __file__ and "runpy" not in f.filename
    ]
    return f"{type(error).__name__}: {error}\n{''.join(report.format()).rstrip()}"


def _run_script(argv: list[str]) -> None:
    sys.argv = argv
    sys.path.insert(0, str(Path(argv[0]).resolve().parent))
    runpy.run_path(argv[0], run_name="__main__")


def _run_app(recorder: Recorder) -> None:
    from mpi4py import MPI

    job = recorder.job
    copies = job.options.get("scaling") == "copies"  # each rank solves the whole problem
    comm = MPI.COMM_SELF if copies else MPI.COMM_WORLD
    solver = resolve(job.app).setup(Context(comm, job.params, job.threads, Path(job.tuning)))
    if copies:
        MPI.COMM_WORLD.Barrier()  # they contend only if they step at the same time

    if job.regions:
        kernels = [(region(name), kernel) for name, kernel in solver.kernels]
        for _ in steps(job.params["steps"]):
            for timed, kernel in kernels:
                with timed:
                    kernel()
    else:
        bare = [kernel for _, kernel in solver.kernels]
        for _ in steps(job.params["steps"]):
            for kernel in bare:
                kernel()

    _marks.beat()
    recorder.facts["results"] = {name: float(value) for name, value in solver.check().items()}
    recorder.facts["choices"] = dict(solver.choices)
    for name, columns in solver.tables().items():
        recorder.add_table(name, columns)
