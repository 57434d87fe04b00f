"""The real GPU, which tests skip without, and the simulated one of tests/simulated."""

import os
import subprocess
import sys
from functools import cache

import pytest
from harness import ROOT


@cache
def has_gpu():
    ask = [sys.executable, "-c", "import cupy; cupy.cuda.runtime.getDeviceCount()"]
    return subprocess.run(ask, capture_output=True).returncode == 0


def real(cli):
    if not has_gpu():
        pytest.skip("needs CuPy and a CUDA device")
    return cli


def simulated(cli):
    paths = [str(ROOT / "tests" / "simulated"), *filter(None, [os.environ.get("PYTHONPATH")])]
    cli.env |= {"PYTHONPATH": os.pathsep.join(paths), "CUPY_CACHE_DIR": str(cli.folder)}
    return cli


BOTH = pytest.mark.parametrize(
    "on",
    [
        pytest.param(simulated, marks=pytest.mark.thorough),
        pytest.param(real, marks=pytest.mark.gpu),
    ],
)


def run_app(cli, app, ranks=1, status=0, **params):
    """What `show` gives for one run; or, if it is to fail, its message."""
    settings = [word for name, value in params.items() for word in ("--set", f"{name}={value}")]
    done = cli("run", "--force", "--oversubscribe", "-n", ranks, *settings, app, status=status)
    return " ".join(done.stderr.split()) if status else cli.show("run.h5")
