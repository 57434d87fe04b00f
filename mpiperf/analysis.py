"""The models, each as one function on loaded results. docs/api.md describes their columns."""

import pandas as pd

from .models import cases as _cases
from .models import compare as _compare
from .models import overhead as _overhead
from .store.results import Results

__all__ = ["cases", "compare", "overhead"]


def cases(results: Results) -> pd.DataFrame:
    """Each case's time for a step and for a whole run, with 95% intervals."""
    return _cases.cases(results.runs)


def overhead(results: Results) -> pd.DataFrame:
    """What each profiler costs in each case. The profiler "baseline-2" is the noise floor."""
    return _overhead.overhead(results.runs, results.turns)


def compare(a: Results, b: Results) -> pd.DataFrame:
    """B's time against A's, for each case's step and kernels."""
    return _compare.compare(a.runs, a.kernels, b.runs, b.kernels)
