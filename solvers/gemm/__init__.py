"""Matrix products by the vendor's library and by other kernels: the parameters and limits."""

import re
from collections.abc import Mapping
from typing import Any

from mpiperf import App, Context, InputError, Plan, Solver

from ..benchmark import DEVICES, chosen, items
from ..device import device_name

Size = tuple[int, int, int]

PRECISIONS = {"single": "float32", "double": "float64"}
_MOST_SIDE = 46_340  # so that a C int counts a matrix's entries
_MOST_CALLS = 100_000

_DEFAULTS = {
    "n": "128,256,512,1024",
    "gpu_n": "same",
    "precision": "single,double",
    "transpose": "NN",
    "kernel": "tiled",
    "calls": "auto",
    "device": "cpu",
    "steps": 5,
}


def sizes(params: Mapping[str, Any], device: str) -> list[Size]:
    """Each product's (M, N, K), from a list such as "256,1000x10x500"."""
    name = "gpu_n" if device == "gpu" and params["gpu_n"] != "same" else "n"
    found = [re.split(r"\s*[x×]\s*", size.lower()) for size in items(params[name])]
    if not found or not all(len(s) in (1, 3) and _are_counts(s, _MOST_SIDE) for s in found):
        raise InputError(
            f'{name} = {params[name]!r}: give sizes such as 512, "256,512" or "1000x10x500" '
            f"(M x N x K), each from 1 to {_MOST_SIDE:,}."
        )
    return [(int(s[0]), int(s[len(s) // 2]), int(s[-1])) for s in found]


def call_counts(value: object) -> list[int]:
    """The lengths of the batches that are timed; none if they are left to us."""
    if str(value).strip().lower() == "auto":
        return []
    if not (counts := items(value)) or not _are_counts(counts, _MOST_CALLS):
        raise InputError(
            f'calls = {value!r}: give auto, or counts such as 10 or "1,10,100", '
            f"each from 1 to {_MOST_CALLS:,}."
        )
    return sorted(set(map(int, counts)))


def matrix_bytes(products: list[Size]) -> int:
    """Single and double A, B and C, which every product takes its own views of."""
    return 12 * sum(entries(products))


def entries(products: list[Size]) -> list[int]:
    """The most that A, B and C hold in any of the products."""
    return [max(size[i] * size[j] for size in products) for i, j in ((0, 2), (2, 1), (0, 1))]


def _are_counts(words: list[str], most: int) -> bool:
    return all(re.fullmatch("[0-9]{1,9}", word) and 0 < int(word) <= most for word in words)


def _kernels(value: object) -> str:
    """The vendor's always comes first, as the others are judged by it."""
    names = [name if ":" in name else name.lower() for name in items(value)]
    for name in names:
        if name not in ("vendor", "tiled") and not re.fullmatch(r"(.+\.py|[\w.]+):\w+", name):
            raise InputError(
                f"kernel = {value!r}: give vendor, tiled, or your own as FILE.py:FUNCTION or "
                "MODULE:FUNCTION; or several joined by commas."
            )
    return ",".join(dict.fromkeys(["vendor", *names]))


def _plan(given: Mapping[str, Any], ranks: int) -> Plan:
    params = {
        **given,
        "precision": chosen("precision", given["precision"], list(PRECISIONS)),
        "transpose": chosen("transpose", given["transpose"], ("NN", "NT", "TN", "TT")),
        "kernel": _kernels(given["kernel"]),
        "device": device_name(given["device"], DEVICES),
    }
    params["calls"] = params["calls"] if call_counts(params["calls"]) else "auto"
    on_cpu, on_gpu = sizes(params, "cpu"), sizes(params, "gpu")
    products = {"cpu": on_cpu, "gpu": on_gpu, "all": on_cpu + on_gpu}[params["device"]]
    # The check holds one matrix in long doubles.
    memory_bytes = matrix_bytes(products) + 16 * max(entries(products))
    return Plan(params, ranks * memory_bytes, sum(m * n * k for m, n, k in products))


def _setup(context: Context) -> Solver:
    from .products import setup

    return setup(context)


app = App(_DEFAULTS, _setup, _plan)
