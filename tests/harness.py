"""Real launches for tests. The tests' own process never starts MPI."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import forked
import mpis
import pytest

from mpiperf.core import CONTROL, Method, Reason
from mpiperf.core.layout import Layout
from mpiperf.launch.launchers import find_launcher

ROOT = Path(__file__).parent.parent
MPIPERF = [sys.executable, "-P", "-m", "mpiperf"]
TIMEOUT_S = 500
_DOUBTS = (Reason.DISAGREEMENT, Reason.WORK_ON_WAKING, Reason.WORK_BY_CLOCK)


def need(present, reason):
    """Skip a test whose tool is missing; but in CI, which installs them all, fail it."""
    if not present:
        (pytest.fail if os.environ.get("MPIPERF_TEST_EVERYTHING") else pytest.skip)(reason)


def mpi_environments():
    """{family: (Mpi, the variables that select it)} for the two MPIs of `each_mpi`."""
    return {name: found for name, found in mpis.installed().items() if name in mpis.QUICK}


def _checked(done, status):
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


class Cli:
    def __init__(self, folder, family=None):
        self.folder = folder
        self.mpi, selecting = mpis.installed()[family or min(mpi_environments())]  # MPICH is quick
        self.env = {**os.environ, **selecting, "COLUMNS": "1000"}  # no sentence is wrapped

    def __call__(self, *words, status=0, before=(), **env):
        """Run `mpiperf WORDS`, after the words `before`, and check its exit status."""
        # Python and the loader read some variables only as they start.
        if before or env or self.env.get("PYTHONPATH") != os.environ.get("PYTHONPATH"):
            return self.run([*before, *MPIPERF, *words], status, **env)
        return _checked(forked.run(list(map(str, words)), self.folder, self.env, TIMEOUT_S), status)

    def run(self, argv, status=0, **env):
        done = subprocess.run(
            [str(word) for word in argv],
            cwd=self.folder,
            env=self.env | env,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        return _checked(done, status)

    def start(self, *words):
        return subprocess.Popen(
            [*MPIPERF, *map(str, words)],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            # Tests that run in a shell's background would pass on its deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            text=True,
        )

    def show(self, *paths):
        """What `mpiperf show --json` prints, without the cost of a process."""
        import mpiperf
        from mpiperf.report import document, topics

        results = mpiperf.load(*(self.folder / path for path in paths))
        return json.loads(json.dumps(document.as_json(topics.build(results)), allow_nan=False))

    def methods(self, path):
        """Each contender's method, had no stall made whole launches dispute it or take its place.

        Two blocks on a loaded machine do so now and then. A test of the figure itself reads `show`.
        """
        import mpiperf
        from mpiperf.analysis.comparison import profiler_comparisons, variant_comparisons

        def undoubted(choice):
            doubted = (method for method, why in choice.objections.items() if why.code in _DOUBTS)
            return min(doubted, key=list(Method).index, default=choice.method)

        results = mpiperf.load(self.folder / path)
        found = profiler_comparisons(results) + variant_comparisons(results)
        return {one.arm.label: undoubted(one.choice) for one in found if one.arm != CONTROL}

    def survivors(self):
        """The processes that still work in this test's folder, after a moment to die."""
        for _ in range(100):
            found = []
            for link in Path("/proc").glob("[0-9]*/cwd"):
                with suppress(OSError):
                    if link.readlink().is_relative_to(self.folder):
                        found.append((link.parent / "cmdline").read_text())
            if not found:
                break
            time.sleep(0.1)
        return found

    def mpiexec(self, ranks):
        return find_launcher(self.mpi).command(Layout(ranks, ranks, binding="none"))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path
