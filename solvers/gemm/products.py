"""Set up each product, check it against a reference, and time it."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mpiperf import Context, InputError, Solver

from ..benchmark import Devices, Samples, time_batch
from ..decomposition import Action, in_turn
from . import PRECISIONS, Size, call_counts, entries, matrix_bytes, sizes

# With calls = auto, a batch has about this many operations. Nothing depends on a time, so every
# run makes the same calls.
_BATCH_FLOP = {"cpu": 2e8, "gpu": 2e11}
_MOST_CALLS = 100
_WRONG = 0.01  # no choice of precision explains an error this large


def setup(context: Context) -> Solver:
    devices, backends = Devices(context), list[Any]()
    if devices.cpu:
        from .cpu import CpuProducts

        backends.append(CpuProducts(context.threads))
    if devices.gpu:
        from .gpu import GpuProducts

        backends.append(GpuProducts(devices.gpu))

    samples, kernels, trials = Samples(), list[tuple[str, Action]](), list[Trial]()
    for backend in backends:
        peaks = {name: backend.peak_flops(name == "double") for name in PRECISIONS}
        for trial in _trials(backend, context.params):
            trials.append(trial)
            name = f"{backend.device}_{trial.labels['kernel']}"
            for calls in call_counts(context.params["calls"]) or [trial.usual_calls]:
                peak = peaks[trial.labels["precision"]]
                add = samples.row(**trial.labels, calls=calls, peak_flop_per_s=peak)
                kernels.append((name, partial(_measure, context.comm, trial, calls, add)))

    def check() -> dict[str, float]:
        worst: dict[str, float] = {}
        for trial in trials:
            name = f"error_{trial.labels['precision']}"
            worst[name] = max(worst.get(name, 0.0), trial.verify()[0])
        return worst

    names = dict.fromkeys(name for name, _ in kernels)
    grouped = [(name, in_turn([kernel for n, kernel in kernels if n == name])) for name in names]
    choices = {f"{backend.device}_vendor": backend.library for backend in backends}
    tables = partial(samples.tables, "gemm")
    return devices.described(Solver(grouped, check, choices=choices, tables=tables))


def _measure(comm: Any, trial: "Trial", calls: int, add: Callable[..., None]) -> None:
    comm.Barrier()
    launch_s, time_s = time_batch([trial.call] * calls, trial.backend.wait)
    add(launch_s=launch_s, time_s=time_s)


class Reference:
    """A·B·x for a random x, in long doubles. C·x then weighs every entry of C, in N² operations."""

    def __init__(self, a: np.ndarray, b: np.ndarray) -> None:
        self._x = np.asarray(np.random.default_rng(1).standard_normal(b.shape[1]), np.longdouble)
        self._right = _apply(a, _apply(b, self._x))

    def error(self, c: np.ndarray) -> float:
        """An estimate of ‖C − A·B‖ / ‖A·B‖."""
        return float(np.linalg.norm(_apply(c, self._x) - self._right) / np.linalg.norm(self._right))


def _apply(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", matrix, x, dtype=np.longdouble, casting="safe")


class Trial:
    """One kernel on one product. Making it pays for the first call, which is timed apart."""

    def __init__(
        self, backend: Any, matrices: tuple[Any, ...], reference: Reference, **labels: Any
    ) -> None:
        self.backend, self.labels = backend, labels
        self._c, self._reference = matrices[2], reference
        (m, k), n = matrices[0].shape, matrices[1].shape[1]
        calls = math.ceil(_BATCH_FLOP[backend.device] / (2 * m * n * k))
        self.usual_calls = min(calls, _MOST_CALLS)

        def bind_and_call() -> None:
            self.call = _bind(backend, labels["kernel"], *matrices)
            self.call()

        labels |= {"m": m, "n": n, "k": k, "first_s": time_batch([bind_and_call], backend.wait)[1]}
        error, result = self.verify()
        labels |= {"error": error, "ran_on": backend.ran_on(self.call, result)}

    def verify(self) -> tuple[float, Any]:
        """The error, and the array in which the kernel left its answer."""
        self._c[...] = np.nan  # an entry that is never written must not pass
        returned = self.call()
        self.backend.wait()
        result, what = self._c if returned is None else returned, self.labels["kernel"]
        if not isinstance(result, np.ndarray | self.backend.xp.ndarray):
            raise InputError(
                f"the kernel {what} returned a {type(result).__module__}.{type(result).__name__} "
                f"on the {self.backend.device}: write A·B into its third argument, or return an "
                "array of that kind."
            )
        fits = result.shape == self._c.shape
        error = self._reference.error(self.backend.to_host(result)) if fits else math.inf
        if not error < _WRONG:
            raise ArithmeticError(
                "{kernel} on the {device} is wrong for {m}x{n}x{k} {transpose} in {precision} "
                "precision: ".format(**self.labels)
                + f"its error is {error:.2g}, and the limit is {_WRONG}"
            )
        return error, result


def _trials(backend: Any, params: Mapping[str, Any]) -> Iterator[Trial]:
    products: list[Size] = sizes(params, backend.device)
    backend.reserve(matrix_bytes(products))
    for precision in params["precision"].split(","):
        rng, dtype = np.random.default_rng(0), np.dtype(PRECISIONS[precision])
        hosts = [rng.standard_normal(count, dtype) for count in entries(products)[:2]]
        pools = [*map(backend.xp.asarray, hosts), backend.xp.empty(entries(products)[2], dtype)]
        for (m, n, k), transpose in product(products, params["transpose"].split(",")):
            layouts = list(zip([(m, k), (k, n), (m, n)], transpose + "N", strict=True))
            reference = Reference(*map(_view, hosts, layouts))
            matrices = tuple(map(_view, pools, layouts))
            for kernel in params["kernel"].split(","):
                labels = {"kernel": kernel, "precision": precision, "transpose": transpose}
                yield Trial(backend, matrices, reference, device=backend.device, **labels)


def _view(pool: Any, layout: tuple[tuple[int, int], str]) -> Any:
    """A matrix of this shape; for "T", the transposed view of a row-major one."""
    (rows, columns), flag = layout
    used = pool[: rows * columns]
    return used.reshape(columns, rows).T if flag == "T" else used.reshape(rows, columns)


def _bind(backend: Any, kernel: str, a: Any, b: Any, c: Any) -> Callable[[], Any]:
    if ":" not in kernel:
        return getattr(backend, kernel)(a, b, c)
    home, _, name = kernel.rpartition(":")
    if home.endswith(".py"):
        if not Path(home).is_file():
            raise InputError(
                f"kernel = {kernel!r}: there is no {home} in {Path.cwd()}. Give its path; "
                "in a study, also list it under inputs."
            )
        sys.path.insert(0, str(Path(home).resolve().parent))
        home = Path(home).stem
    try:
        return partial(getattr(import_module(home), name), a, b, c)
    except (ImportError, AttributeError) as error:
        raise InputError(f"kernel = {kernel!r} cannot be loaded: {error}.") from None
