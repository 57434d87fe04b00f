"""The vector fits and the timing checks, on tables with planted answers."""

import math

import numpy as np
import pandas as pd
import pytest

from mpiperf.analysis.gpu import kernel_flags
from mpiperf_solvers.gemm import model as gemm
from mpiperf_solvers.vector import model as vector

SIZES = 2 ** np.arange(6, 28)


def runs_of(time_s, device="cpu", regime="memory", peak=math.nan, noise=0.0):
    """Five runs of AXPY on two ranks, of which the first is the slower."""
    rng, moved = np.random.default_rng(0), 24 * SIZES
    labels = {"device": device, "op": "axpy", "cache": "warm", "regime": regime, "n": SIZES}
    tables = []
    for run in range(5):
        times = time_s(moved) * (1 + noise * rng.standard_normal(len(SIZES)))
        for share in (1, 0.5):
            measured = {"each_s": share * times, "batch_s": share * times}
            sizes = {"bytes": moved // 2, "peak_bytes_per_s": peak / 2}
            tables.append(pd.DataFrame({"run": run, **labels, **sizes, **measured}))
    return vector.by_run(pd.concat(tables))


def checks(runs):
    return {flag.check for flag in vector.flags(vector.curves(runs), vector.fits(runs))}


def test_a_planted_line_is_recovered_with_its_latency():
    runs = runs_of(lambda moved: 5e-6 + moved / 2e10, peak=3e10, noise=0.02)
    line = vector.fits(runs).iloc[0]
    assert line["alpha_low_s"] < 5e-6 < line["alpha_high_s"] < 5.2e-6
    assert line["beta_low"] < 2e10 < line["beta_high"] < 2.1e10
    assert line["half_bytes"] == pytest.approx(1e5, rel=0.03)
    assert not checks(runs)


def test_regimes_are_fitted_apart_and_a_negative_intercept_is_no_latency():
    regime = np.where(24 * SIZES < 1e6, "L2", "memory")
    runs = runs_of(lambda b: np.where(b < 1e6, 1e-6 + b / 1e11, b / 1e10 - 5e-5), regime=regime)
    lines = vector.fits(runs).query("timing == 'each'").set_index("regime")
    assert lines["beta_bytes_per_s"].tolist() == pytest.approx([1e11, 1e10])
    assert lines["is_latency"].tolist() == [True, False]
    assert checks(runs) == {"negative intercept"}


def test_launches_that_overlap_the_work_do_not_inflate_beta():
    runs = runs_of(lambda moved: np.maximum(9e-6, 2e-6 + moved / 4e12), "gpu")
    lines = vector.fits(runs).query("timing == 'batch'").set_index("regime")
    assert lines.loc["memory", "beta_bytes_per_s"] == pytest.approx(4e12)
    assert lines.loc["launch", "alpha_s"] == pytest.approx(9e-6)


def test_a_flat_line_has_no_beta_and_a_rate_above_the_peak_is_flagged():
    runs = runs_of(lambda moved: 1e-5 + 0 * moved, "gpu", peak=4e12)
    assert vector.fits(runs)["beta_bytes_per_s"].isna().all()
    assert checks(runs) == {"above peak"}


def test_the_crossover_is_where_the_planted_lines_meet():
    cpu = vector.curves(runs_of(lambda moved: 1e-6 + moved / 1e10))
    gpu = vector.curves(runs_of(lambda moved: 1e-5 + moved / 1e12, "gpu"))
    meet = 9e-6 / (1e-10 - 1e-12) / 24
    assert vector.crossovers(cpu, gpu)["n"].tolist() == pytest.approx([meet] * 2, rel=0.02)
    assert vector.overtakes_at([1, 2, 4, 8], [0.5, 2, 2, 0.5]) == pytest.approx(32**0.5)
    assert math.isnan(vector.overtakes_at([1, 2], [0.5, 2]))
    assert vector.overtakes_at([1, 2], [0.5, 0.5]) == 1


def product_checks(asked="auto", **changed):
    vendor = {"run": 0, "device": "gpu", "precision": "single", "transpose": "NN", "calls": 10}
    vendor |= {"m": 1000, "n": 1000, "k": 1000, "kernel": "vendor", "ran_on": "gpu", "error": 1e-7}
    vendor |= {"time_s": 1e-3, "launch_s": 1e-3, "first_s": 2e-3, "peak_flop_per_s": 4e12}
    rates = gemm.rates(pd.DataFrame([vendor, vendor | {"kernel": "mine"} | changed]))
    assert rates["share_of_peak"][0] == pytest.approx(0.5)
    return {flag.check for flag in gemm.flags(rates, {"steps": 5, "calls": asked})}


def test_each_check_of_a_product():
    assert not product_checks(time_s=9e-3, launch_s=1e-5)
    assert product_checks(time_s=11e-3) == {"slow kernel"}
    assert product_checks(time_s=1e-4) == {"above peak"}
    assert product_checks(10, launch_s=1e-5) == {"above peak", "unsynchronised"}
    assert product_checks(first_s=1.0) == {"first call"}
    assert product_checks(error=3e-4) == {"inexact"}


def test_each_check_of_a_kernel():
    columns = ["kernel", "calls", "host_s", "device_s", "first_s"]
    rows = [("mpi", 9, 1, 1, 0.1), ("launch", 9, 0.01, 1, 0.1), ("compiles", 9, 1, 1, 0.9)]
    found = kernel_flags(pd.DataFrame(rows, columns=columns))
    assert [(flag.check, flag.subject) for flag in found] == [
        ("unsynchronised", "launch"),
        ("first call", "compiles"),
    ]
