"""Set the solver up on the CPU, and choose its transform if that is left open."""

import gc
import math
import time
from dataclasses import replace

import numpy as np
from mpi4py import MPI

from mpiperf import Context, Solver

from ..decomposition import in_turn
from ..fft import tuning
from ..fft.options import ALGORITHMS, Options
from ..fft.team import Team
from ..fft.variants import build
from .loops import pointwise
from .operations import operations
from .parameters import candidates
from .scheme import KleinGordon

_RACE_S = 0.1
_RACE_STEPS = 4
_TIE = 0.1  # a short race cannot part steps that are closer than this


def setup(context: Context) -> Solver:
    options, *others = candidates(context.params, context.comm.size)
    choices: dict[str, object] = {}
    if others:
        seconds = _step_times(context, [options, *others])
        options = _fastest([options, *others], seconds)
        choices["fft_step_s"] = seconds
    grid = "x".join(map(str, options.grid_for(context.comm.size)))
    solver = _solver(context, options, context.params["breakdown"])
    ran = {"fft": options.algorithm, "engine": options.engine, "process_grid": grid}
    return replace(solver, choices=ran | choices)


def _solver(context: Context, options: Options, breakdown: bool = False) -> Solver:
    fft = build(context.comm, options, Team(context.threads, breakdown), context.tuning)
    state = KleinGordon(context.comm, fft, context.params["dt"])
    kernels = fft.step(*pointwise(state))
    counts = operations([name for name, _ in kernels], options, context.comm.size)
    return Solver(kernels, state.check, state.reset, tables=lambda: {"operations": counts})


def _fastest(runners: list[Options], seconds: dict[str, float]) -> Options:
    """A tie goes to the earliest, so that noise does not change the choice from study to study."""
    times = [seconds.get(options.algorithm, math.inf) for options in runners]
    return next(o for o, t in zip(runners, times, strict=True) if t <= (1 + _TIE) * min(times))


def _step_times(context: Context, runners: list[Options]) -> dict[str, float]:
    """Each algorithm's step, as the first layout to meet this grid measured it.

    Later layouts take the fastest of them that they can run, so that a sweep over ranks or
    threads does not also sweep the algorithm.
    """
    first = runners[0]
    size = "x".join(map(str, first.shape))
    file = context.tuning / f"fft-auto-{size}-{first.dtype}-{context.params['engine']}.json"
    stored = tuning.recall(context.comm, file)
    if stored and all(name in ALGORITHMS and type(s) is float for name, s in stored.items()):
        return stored
    seconds = {}
    for options in runners:
        seconds[options.algorithm] = _best_step_s(context.comm, _solver(context, options))
        gc.collect()  # one runner's arrays at a time
    tuning.remember(context.comm, file, seconds)
    return seconds


def _best_step_s(comm: MPI.Intracomm, solver: Solver) -> float:
    step = in_turn([kernel for _, kernel in solver.kernels])
    times: list[float] = []
    while len(times) < _RACE_STEPS or sum(times) < _RACE_S:
        start = time.perf_counter()
        step()
        slowest = np.array(time.perf_counter() - start)
        comm.Allreduce(MPI.IN_PLACE, slowest, MPI.MAX)
        times.append(float(slowest))
    return min(times)
