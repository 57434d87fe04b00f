"""The app's parameters and limits. The driver imports this, so nothing here may start MPI."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mpiperf import InputError, Plan

from ..fft.options import ALGORITHMS, BLOCKED, ENGINES, EXCHANGES, SIMD_SIZES, Options

Params = Mapping[str, Any]

# The first value of each is its default.
_WORDS = {
    "fft": ("auto", *ALGORITHMS),
    "engine": ("auto", *ENGINES),
    "exchange": EXCHANGES,
    "field": ("real", "complex"),
    "precision": ("double", "single"),
    "device": ("cpu", "gpu"),
}
DEFAULTS = {
    **{"n": 64, "steps": 30, "dt": 0.001},
    **{name: words[0] for name, words in _WORDS.items()},
    **{"process_grid": "auto", "breakdown": False},
}

_DTYPES = {
    ("real", "double"): "float64",
    ("real", "single"): "float32",
    ("complex", "double"): "complex128",
    ("complex", "single"): "complex64",
}
_ON_GPU = {
    "fft": ("auto", "slab", "fused"),
    **{name: (DEFAULTS[name],) for name in ("engine", "exchange", "field", "precision")},
    **{name: (DEFAULTS[name],) for name in ("process_grid", "breakdown")},
}
_MOST_POINTS = 2**20  # on one axis
_LEAST_DT, _MOST_DT = 1e-9, 0.5


def plan(given: Params, ranks: int) -> Plan:
    params = {**given, **{name: _word(name, given[name]) for name in _WORDS}}
    params["breakdown"] = _switch("breakdown", given["breakdown"])
    chosen = _process_grid(given["process_grid"])
    params["process_grid"] = "{}x{}".format(*chosen) if chosen else "auto"
    if not _LEAST_DT <= params["dt"] <= _MOST_DT:
        raise InputError(f"dt = {params['dt']}: give a time step from {_LEAST_DT} to {_MOST_DT}.")
    if params["exchange"] != "mpi" and params["fft"] not in ("auto", *BLOCKED):
        raise InputError(
            f"exchange = {params['exchange']} does not go with fft = {params['fft']}: "
            "use fft = fused or ffte, or exchange = mpi."
        )

    points = math.prod(grid(params["n"]))
    if params["device"] == "gpu":
        return Plan(params, 2 * _on_gpu(params, ranks).spectrum_bytes, points)
    runners = candidates(params, ranks)
    if params["fft"] != "auto":
        params["engine"] = runners[0].engine
    state = 2 * runners[0].spectrum_bytes
    return Plan(params, state + max(options.memory_bytes(ranks) for options in runners), points)


def candidates(params: Params, ranks: int) -> list[Options]:
    """The transforms that a case may use: the one asked for, or those that `auto` will race."""
    options = _options(params, "fused" if params["fft"] == "auto" else params["fft"])
    options.grid_for(ranks)
    if params["fft"] != "auto" or params["exchange"] != "mpi":
        return [options]
    runners = (_options(params, name) for name in ALGORITHMS)
    return [runner for runner in runners if runner.can_run(ranks)]


def grid(n: object) -> tuple[int, ...]:
    """The three sizes, from 64 or "17x10x9"."""
    sizes = _sizes(n)
    if len(sizes) not in (1, 3):
        raise InputError(
            f'n = {n!r}: give one size, such as 64, or three, such as "17x10x9", '
            f"each from 1 to {_MOST_POINTS:,}."
        )
    return sizes * (3 // len(sizes))


def _options(params: Params, algorithm: str) -> Options:
    dtype = _DTYPES[params["field"], params["precision"]]
    chosen = _process_grid(params["process_grid"])
    engine = params["engine"]
    options = Options(grid(params["n"]), algorithm, engine, params["exchange"], dtype, chosen)
    if engine == "simd" and not options.suits_simd:
        raise InputError(
            f"n = {params['n']} does not go with engine = simd, which takes {SIMD_SIZES}: "
            "use engine = fftw."
        )
    if engine == "auto":  # the other algorithms stand for codes that call FFTW
        engine = "simd" if algorithm == "fused" and options.suits_simd else "fftw"
    return replace(options, engine=engine)


def _on_gpu(params: Params, ranks: int) -> Options:
    for name, allowed in _ON_GPU.items():
        if params[name] not in allowed:
            raise InputError(
                f"{name} = {str(params[name]).lower()} does not go with device = gpu: "
                f"use {' or '.join(map(str, allowed)).lower()}, or device = cpu."
            )
    options = _options(params, "slab")
    if not options.can_run(ranks):
        raise InputError(
            f"n = {params['n']} cannot be cut into slabs for {ranks} ranks, as device = gpu needs: "
            f"use at most {options.most_parts[0]} ranks, or a larger grid."
        )
    return options


def _sizes(value: object) -> tuple[int, ...]:
    """The numbers in "17x10x9"; none if it is anything else."""
    words = re.split(r"\s*[x×]\s*", str(value).strip().lower())
    fit = all(re.fullmatch("[0-9]{1,7}", word) and 0 < int(word) <= _MOST_POINTS for word in words)
    return tuple(map(int, words)) if fit else ()


def _process_grid(value: object) -> tuple[int, int] | None:
    if str(value).strip().lower() == "auto":
        return None
    if len(sizes := _sizes(value)) != 2:
        raise InputError(f'process_grid = {value!r}: give two counts, such as "4x2", or auto.')
    return sizes[0], sizes[1]


def _word(name: str, value: object) -> str:
    word = str(value).strip().lower()
    if word not in _WORDS[name]:
        raise InputError(f"{name} = {value!r}: give one of {', '.join(_WORDS[name])}.")
    return word


def _switch(name: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise InputError(f"{name} = {value!r}: give true or false.")
    return word == "true"
