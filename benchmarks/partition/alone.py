"""How fast ranks compute when there really are so few, measured without mpiperf's tools.

A job is started for each count of ranks. All but one are frozen at any time, and they take turns a
few steps long, on cores that change. So neither a drift of the host nor a slow core favours one.

As a script, it runs an app's steps on each rank by itself: alone.py APP PARAMS-AS-JSON
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

LEAST_TURN_S, LEAST_STEPS, LOOK_S = 0.2, 4, 0.02


class Job:
    def __init__(self, folder, argv, env):
        self.clocks = Path(tempfile.mkdtemp(dir=folder))
        env = os.environ | env | {"STEP_CLOCKS": str(self.clocks), "OMP_NUM_THREADS": "1"}
        self.launcher = subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.DEVNULL)

    def files(self):
        if self.launcher.poll() is not None:
            raise RuntimeError(f"{self.launcher.args} ended")
        return sorted(self.clocks.iterdir())

    def steps(self):
        return np.array([file.stat().st_size // 8 for file in self.files()])

    def send(self, number):
        for file in self.clocks.iterdir():
            with suppress(ProcessLookupError):
                os.kill(int(file.name), number)

    def take_turn(self, shift):
        """The mean rank's computing in a step. The first third refills the caches."""
        cores, files, before = sorted(os.sched_getaffinity(0)), self.files(), self.steps()
        for rank, file in enumerate(files):
            core = cores[(shift + rank * len(cores) // len(files)) % len(cores)]
            os.sched_setaffinity(int(file.name), {core})
        self.send(signal.SIGCONT)
        time.sleep(LEAST_TURN_S)
        while (steps := min(self.steps() - before)) < LEAST_STEPS:
            time.sleep(LOOK_S)
        self.send(signal.SIGSTOP)
        ends_s = [np.fromfile(f)[first:][:steps] for f, first in zip(files, before, strict=True)]
        return np.diff(ends_s)[:, steps // 3 :].mean()

    def close(self):
        self.send(signal.SIGCONT)
        self.launcher.terminate()
        self.launcher.wait()


def step_times_s(folder, commands, step, seconds):
    """A row for each round, and a column for each of `commands`, which are by count of ranks.

    step: the MPI call that ends one, and how many of those calls a step has.
    """
    clock = folder / "step_clock.so"
    source = Path(__file__).with_name("step_clock.c")
    subprocess.run(
        ["mpicc", "-O2", "-shared", "-fPIC", "-Wl,--no-as-needed", source, "-o", clock], check=True
    )
    env = {"STEP_END": step[0], "STEP_CALLS": str(step[1])}
    launcher = ["mpiexec", "--bind-to", "none", "-x", f"LD_PRELOAD={clock}", "-n"]
    with ExitStack() as stack:
        jobs = {}
        for ranks, command in commands.items():
            job = stack.enter_context(closing(Job(folder, [*launcher, str(ranks), *command], env)))
            while len(job.files()) < ranks or min(job.steps()) < LEAST_STEPS:
                time.sleep(LOOK_S)
            job.send(signal.SIGSTOP)
            jobs[ranks] = job

        rounds, draws, until = [], random.Random(0), time.monotonic() + seconds
        while time.monotonic() < until:
            shift = draws.randrange(os.cpu_count())
            found = {n: jobs[n].take_turn(shift) for n in draws.sample([*jobs], len(jobs))}
            rounds.append([found[ranks] for ranks in jobs])
        return np.array(rounds)


def step_for_ever(name, params):
    from mpi4py import MPI

    from mpiperf import Context, apps

    app = apps.resolve(apps.installed()[name])
    params = apps.plan_case(app, params, 1).params
    solver = app.setup(Context(MPI.COMM_SELF, params, 1, Path()))
    while True:
        for _, kernel in solver.kernels:
            kernel()
        MPI.COMM_SELF.Barrier()


if __name__ == "__main__":
    step_for_ever(sys.argv[1], json.loads(sys.argv[2]))
