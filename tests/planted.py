"""Synthetic cases with known couplings and scaling laws."""

import numpy as np

from mpiperf.analysis.observed.case import Observed, Sample
from mpiperf.core.chains import windows

# The joint between two kernels adds this part of their time; so a step's truth is known.
JOINTS = {("a", "b"): -0.15, ("b", "c"): -0.10, ("c", "d"): 0.05, ("d", "a"): -0.20}


def lone_times(n, ranks):
    return {
        "a": 2e-9 * n**3 / ranks,
        "b": 4e-10 * n**3 * np.log2(n) / ranks,
        "c": 1e-7 * n**2 + 2e-5,
        "d": 3e-9 * n**3 / ranks,
    }


def coupled_case(n, ranks=1, held_out=False, runs=1, noise=0.0, rng=None, **more):
    """Each run has a speed of its own, ten times as variable as its loops are within it."""
    rng = rng or np.random.default_rng(0)
    lone = lone_times(n, ranks)
    loops = {(kernel,): time for kernel, time in lone.items()}
    chains = {
        pair: (1 + JOINTS[pair]) * (lone[pair[0]] + lone[pair[1]]) for pair in windows("abcd", 2)
    }
    step_s = sum(chains.values()) / 2
    loops |= {} if held_out else chains
    samples = []
    for _ in range(runs):
        speed = np.exp(rng.normal(0, 10 * noise))
        timed = {
            chain: speed * time * np.exp(rng.normal(0, noise)) for chain, time in loops.items()
        }
        samples.append(Sample(speed * step_s * np.exp(rng.normal(0, noise)), timed))
    fields = {"setting": {"machine": "here"}, "order": tuple("abcd"), "held_out": held_out} | more
    return Observed("toy", {"n": n}, ranks, ranks, samples, **fields)


def formula_s(n, ranks=1):
    """The step by the coupling formula with pairs, written out, from the planted values."""
    lone = lone_times(n, ranks)
    chain_s = {pair: (1 + gain) * (lone[pair[0]] + lone[pair[1]]) for pair, gain in JOINTS.items()}
    return sum(
        time
        * sum((1 + JOINTS[pair]) * chain_s[pair] for pair in JOINTS if kernel in pair)
        / sum(chain_s[pair] for pair in JOINTS if kernel in pair)
        for kernel, time in lone.items()
    )


def plain_case(time_s, ranks=1, per_node=None, runs=1, noise=0.0, rng=None, **params):
    """A program with step marks and nothing else."""
    rng = rng or np.random.default_rng(0)
    samples = [Sample(time_s * np.exp(rng.normal(0, noise))) for _ in range(runs)]
    return Observed("toy", params, ranks, per_node or ranks, samples, {"machine": "here"}, steps=9)
