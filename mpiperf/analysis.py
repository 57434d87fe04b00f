"""The models, each as one function on loaded results. docs/api.md describes their columns."""

from typing import Any

import pandas as pd

from .models import cases as _cases
from .models import compare as _compare
from .models import coupling as _coupling
from .models import coupling_rows as _coupling_rows
from .models import distortion as _distortion
from .models import fft as _fft
from .models import from_runs as _from_runs
from .models import gemm as _gemm
from .models import overhead as _overhead
from .models import prediction as _prediction
from .models import question as _question
from .models import sweeps as _sweeps
from .models import vector as _vector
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
    "mpi_shares",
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
    """What each profiler adds to each kernel. docs/profilers.md describes this and the next two."""
    return _distortion.kernel_costs(results.runs, results.kernels, overhead(results))


def mpi_shares(results: Results) -> pd.DataFrame:
    """The share of the run that each MPI tool puts in MPI, against the lightest tool's."""
    return _distortion.mpi_shares(results.runs, results.mpi, overhead(results))


def advice(results: Results) -> pd.DataFrame:
    """Each profiler against its study's overhead budget."""
    return _distortion.advice(results.runs, overhead(results))


def vector_fits(results: Results) -> pd.DataFrame:
    """α + bytes/β for each vector operation and regime. docs/gpu.md describes this and the next."""
    measured = _vector.by_case(results)
    return pd.DataFrame([one.case | fit for one in measured for fit in one.fits.to_dict("records")])


def gemm(results: Results) -> pd.DataFrame:
    """Each matrix product's rate, error and share of the peak."""
    return pd.DataFrame([row for found in _gemm.by_case(results) for row in _gemm.rows(*found)])


def layouts(results: Results) -> pd.DataFrame:
    """Each layout's time, cost and explanation. docs/clusters.md describes this and the next."""
    return _sweeps.as_table(row for _, row in _sweeps.layouts(results))


def contention(results: Results) -> pd.DataFrame:
    """Each layout's time as measured, and as the contention model predicts it."""
    return _sweeps.as_table(tested.row for tested in _sweeps.contention(results))


def coupling(results: Results) -> pd.DataFrame:
    """Each chain's coupling value in each case. docs/prediction.md describes this and the next."""
    values = _coupling_rows.values(_from_runs.observe(results))
    return pd.DataFrame([_coupling_rows.value_row(*found) for found in values])


def held_out(results: Results) -> pd.DataFrame:
    """Each case's step as measured, and as each model predicts it from its lone kernels."""
    estimates = _coupling.estimates(_from_runs.observe(results))
    return pd.DataFrame([_coupling_rows.estimate_row(estimate) for estimate in estimates])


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
    return pd.DataFrame([_prediction.predict(question).row()])
