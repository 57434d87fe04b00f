"""The strategy of `partition`: one launch as the job is, and then several with tokens."""

import random

import numpy as np

from ...analysis.evidence import gives_up
from ...core import TOKENS, Cause, InputError, Method, Run
from ...rank.progress import Stop
from .blocks import Block, LaunchOrder
from .choices import PLAIN, with_tokens
from .history import History, StudySoFar
from .probes import PROBED_BLOCKS, sharing_probe_s

# Shares of the budget.
_FIRST_STOP, _FIRST_LATEST, _FIRST_LIMIT = 1 / 8, 1 / 5, 1 / 3
_LAUNCHES, _LEAST_LAUNCHES, _MOST_LAUNCHES = 5, 2, 20
_LEAST_TOKENS_S = 1.0
_TOKENS_S_PER_RANK, _ENOUGH_TOKENS_S = 0.3, 4.8  # for some four rounds of all the levels
_WARM_UP = 0.05  # of the first launch's time after its start-up, and of its calls
_STOP_S = 0.2  # from the tokens' end, since a rank that is being stopped passes on no token
_ENDING_S = 0.5  # for the ranks to be stopped, and their run to be stored
_PROBE_START_S = 1.8


class Partitioner:
    def next(self, so_far: StudySoFar) -> Block | None:
        history = so_far.history(so_far.study.cases[0])
        runs = [run for run in history.runs if run.is_valid or run.block > history.forgiven]
        budget_s = so_far.study.spec.budget or 0.0
        left_s = max(0.0, budget_s - so_far.spent_s)

        if plain := next((run for run in runs if run.arm == PLAIN and run.is_valid), None):
            order = _next_with_tokens(history, plain, [r for r in runs if r.arm == TOKENS], left_s)
        else:
            order = _first(runs[-1] if runs else None, budget_s)
        arms = (TOKENS if plain else PLAIN,)
        method = Method.TOKENS if plain else Method.LAUNCHES
        return order and Block(history.case, method, arms, left_s=left_s, order=order)


def _first(failed: Run | None, budget_s: float) -> LaunchOrder | None:
    limit_s = _FIRST_LIMIT * budget_s
    if failed and failed.fault != Cause.OVERRAN:
        return None
    if failed and failed.block_s > limit_s:
        raise InputError(
            f"the budget of {budget_s:g} s is too short: the first launch had not ended after "
            f"{limit_s:.3g} s. It came to no step or MPI call at which all its ranks could be "
            "stopped. Give a budget of ten launches or more, or shorten the run."
        )
    stop = Stop(_FIRST_STOP * budget_s, _FIRST_LATEST * budget_s)
    return LaunchOrder("a first launch, as the job is", stop, limit_s)


def _next_with_tokens(
    history: History, plain: Run, done: list[Run], left_s: float
) -> LaunchOrder | None:
    """The launches share what is left of the budget. Each is one sample."""
    if "mpi_ranks" not in plain.tables:
        raise InputError(f"partition must see the program's MPI calls. {' '.join(plain.asides)}")
    spec = history.study.spec
    if gives_up(done) or len(done) >= (spec.blocks or _MOST_LAUNCHES):
        return None

    from_s = _warm_s(plain)
    # A program that cannot be stopped runs on to its end.
    ending_s = (
        _STOP_S + _ENDING_S + (0.0 if plain.stopped else min(plain.times.wall_s, left_s / 10))
    )
    beside_s = from_s + ending_s + min(2.0, *(r.block_s - r.times.wall_s for r in (plain, *done)))
    probe_s = _PROBE_START_S + sharing_probe_s(spec)

    def tokens_s(launches: int) -> float:
        probes = min(launches, max(0, PROBED_BLOCKS - len(done)))
        return (left_s - probes * probe_s) / launches - beside_s

    if not done and tokens_s(_LEAST_LAUNCHES) < _LEAST_TOKENS_S:
        launch_s = beside_s + probe_s + _LEAST_TOKENS_S + from_s
        enough_s = 1.25 * (plain.block_s + PROBED_BLOCKS * launch_s)
        raise InputError(
            f"the budget of {spec.budget:g} s is too short for launches that take {from_s:.2g} s "
            f"to start. Give at least {enough_s:,.0f} s."
        )
    rounds_s = min(_TOKENS_S_PER_RANK * plain.case.layout.ranks_per_node, _ENOUGH_TOKENS_S)
    least_s = max(_LEAST_TOKENS_S, from_s, rounds_s)
    wanted = max(1, (spec.blocks or _LAUNCHES) - len(done))
    fitting = sum(tokens_s(count) >= least_s for count in range(1, wanted + 1))
    if not (launches := max(fitting, _LEAST_LAUNCHES - len(done))):
        return None

    until_s = from_s + max(_LEAST_TOKENS_S, tokens_s(launches))
    init_s = plain.tables["mpi_ranks"]["init_s"].max()
    seed = random.Random(f"{history.study.seed} {history.blocks}").getrandbits(32)
    tools = with_tokens(len(done), seed, from_s - init_s, until_s)
    stop = Stop(until_s + _STOP_S, until_s + _STOP_S)
    return LaunchOrder("letting fewer ranks compute at once", stop, float("inf"), tools)


def _warm_s(plain: Run) -> float:
    """When the set-up is over. Under tokens, its long pieces of work would use up a launch."""
    ranks, wall_s = plain.tables["mpi_ranks"], plain.times.wall_s
    startup_s = ranks["startup_s"].max()
    if plain.stopped:  # it would go on for long, so loops that have already ended count for little
        startup_s = max(startup_s, np.median(ranks["last_loop_s"]))
    warm_s = startup_s + _WARM_UP * (wall_s - startup_s)
    if progress := plain.tables.get("progress_calls"):
        calls, times_s = (progress[key][progress["rank"] == 0] for key in ("calls", "time_s"))
        if len(calls):
            warm_s = max(warm_s, min(np.interp(_WARM_UP * calls[-1], calls, times_s), wall_s / 2))
    return float(warm_s)
