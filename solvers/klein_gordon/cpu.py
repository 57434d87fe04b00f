"""Set the solver up on the CPU, and choose its transform if that is left open."""

import gc
import json
import math
from dataclasses import replace
from functools import partial

from mpi4py import MPI

from mpiperf import Context, Solver

from ..compiled import disk_cache
from ..compiled.native import name_of
from ..fft import tuning
from ..fft.links import ranks_on_node
from ..fft.options import Options
from ..fft.team import Team
from ..fft.variants import build
from .loops import pointwise
from .operations import operations
from .parameters import candidates
from .scheme import KleinGordon

_RACE_FROM_POINTS = 48**3


def setup(context: Context) -> Solver:
    options, *others = candidates(context.params, context.comm.size)
    choices: dict[str, object] = {}
    if others:
        runners = {runner.algorithm: runner for runner in (options, *others)}
        file = context.tuning / f"fft-auto-{options.dtype}-{context.params['engine']}.json"
        race = partial(_race, context, [options, *others])
        name, seconds = tuning.settled(context.comm, file, list(runners), race)
        options, choices = runners[name], {"fft_step_s": seconds} if seconds else {}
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


def _race(context: Context, runners: list[Options]) -> dict[str, float]:
    """A win of the favourite is kept between launches. An upset is not, as noise can cause one."""
    if math.prod(runners[0].shape) < _RACE_FROM_POINTS:
        return {}
    comm = context.comm
    layout = comm.size, ranks_on_node(comm), context.threads
    name = name_of((runners, layout, MPI.Get_library_version()))
    if kept := comm.bcast(disk_cache.fetch(name) if comm.rank == 0 else None):
        return json.loads(kept)
    seconds = {}
    for options in runners:
        seconds[options.algorithm] = tuning.best_step_s(comm, _solver(context, options).kernels)
        gc.collect()  # one runner's arrays at a time
    if comm.rank == 0 and tuning.fastest(seconds, list(seconds)) == runners[0].algorithm:
        disk_cache.keep(name, json.dumps(seconds).encode())
    return seconds
