"""The models, each as one function on loaded results. docs/api.md describes their columns."""

from typing import Any

import pandas as pd

from .models import cases as _cases
from .models import compare as _compare
from .models import distortion as _distortion
from .models import fft as _fft
from .models import from_runs as _from_runs
from .models import overhead as _overhead
from .models import prediction as _prediction
from .models import question as _question
from .report.prediction import section as _section
from .report.sections import contention as _contention
from .report.sections import coupling as _coupling
from .report.sections import gemm as _gemm
from .report.sections import layouts as _layouts
from .report.sections import vector as _vector
from .report.sweeps import as_table as _as_table
from .store.results import Results

__all__ = [
    "advice",
    "cases",
    "compare",
    "contention",
    "coupling",
    "fft_comparisons",
    "fft_parts",
    "gemm",
    "held_out",
    "kernel_costs",
    "layouts",
    "overhead",
    "predict",
    "vector_fits",
]


def cases(results: Results) -> pd.DataFrame:
    """Each case's time for a step and for a whole run, with 95% intervals."""
    return _cases.cases(results.runs)


def overhead(results: Results) -> pd.DataFrame:
    """What each profiler costs in each case. The profiler "baseline-2" is the noise floor."""
    return _overhead.overhead(results.runs, results.turns)


def compare(a: Results, b: Results) -> pd.DataFrame:
    """B's time against A's, for each case's step and kernels."""
    return _compare.compare(a.runs, a.kernels, b.runs, b.kernels)


def kernel_costs(results: Results) -> pd.DataFrame:
    """What each profiler adds to each kernel. docs/profilers.md describes this and the next."""
    return _distortion.kernel_costs(results.runs, results.kernels, overhead(results))


def advice(results: Results) -> pd.DataFrame:
    """Each profiler against its study's overhead budget."""
    return _distortion.advice(results.runs, overhead(results))


def vector_fits(results: Results) -> pd.DataFrame:
    """α + bytes/β for each vector operation and regime. docs/gpu.md describes this and the next."""
    section = _vector.build(results)
    found = section.data["vector"] if section else []
    rows = [case | fit for case in found for fit in case["fits"]]
    return pd.DataFrame(rows).drop(columns=["times", "fits"], errors="ignore")


def gemm(results: Results) -> pd.DataFrame:
    """Each matrix product's rate, error and share of the peak."""
    section = _gemm.build(results)
    return pd.DataFrame(section.data["gemm"] if section else [])


def layouts(results: Results) -> pd.DataFrame:
    """Each layout's time, cost and explanation. docs/clusters.md describes this and the next."""
    return _as_table(_layouts.build(results))


def contention(results: Results) -> pd.DataFrame:
    """Each layout's time as measured, and as the contention model predicts it."""
    return _as_table(_contention.build(results))


def coupling(results: Results) -> pd.DataFrame:
    """Each chain's coupling value in each case. docs/prediction.md describes this and the next."""
    return _coupling.table(results, "coupling_values")


def held_out(results: Results) -> pd.DataFrame:
    """Each case's step as measured, and as each model predicts it from its lone kernels."""
    return _coupling.table(results, "coupling")


def fft_parts(results: Results) -> pd.DataFrame:
    """Each case's step in parts. docs/klein-gordon.md describes this and the next."""
    return _fft.breakdown(results.runs, results.kernels)


def fft_comparisons(results: Results) -> pd.DataFrame:
    """Each two FFT variants of one problem, and the part that decides between them."""
    return _fft.comparisons(results.runs, results.kernels)


def predict(
    results: Results, ranks: int | None = None, *, target: str = "", **params: Any
) -> pd.DataFrame:
    """One row with the keys of `mpiperf predict --json`. Raises InputError if it declines."""
    question = _question.pose(_from_runs.observe(results), params, ranks, target)
    return pd.DataFrame([_section(_prediction.predict(question)).data])
