"""Gaussian processes: the search for hyperparameters, its maxima, and errors on many rows."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.gaussian_process import kernels as k

from benchmarks.contestants import OURS, estimator_class
from benchmarks.datasets import data_file
from benchmarks.fresh_fit import peak_memory
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.suites import kernel_ridge
from benchmarks.timing import timed

SEARCHED_ROWS, POINTS, WARM_UP_ROWS = 2000, 200, 40


class Search(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    kernel: Any


def _columns(name: str, columns: list[str], target: str) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(data_file(f"tables/{name}.csv"))
    return frame[columns].to_numpy(float), frame[target].to_numpy(float)


def _kin40k() -> Search:
    X, y, *_ = kernel_ridge.SETS["kin40k"]().first(SEARCHED_ROWS)
    return Search(X, y, 1.0 * k.RBF(np.ones(8)) + k.WhiteKernel(0.1))


def _meuse() -> Search:
    X, zinc = _columns("meuse", ["x", "y"], "zinc")
    return Search(X, np.log(zinc), 1.0 * k.Matern([500.0, 500.0], nu=1.5) + k.WhiteKernel(0.1))


def _mcycle() -> Search:
    return Search(*_columns("mcycle", ["times"], "accel"), 1.0 * k.RBF(5.0) + k.WhiteKernel(0.1))


def _co2() -> Search:
    """Monthly means, with a trend, a season that drifts, and irregularities."""
    frame = pd.read_csv(data_file("tables/co2.csv"), parse_dates=["date"]).dropna()
    months = frame["co2"].groupby(12 * frame["date"].dt.year + frame["date"].dt.month).mean()
    season = 0.02 * k.RBF(100.0) * k.ExpSineSquared(1.0, 1.0, periodicity_bounds="fixed")
    kernel = 10.0 * k.RBF(50.0) + season + 0.001 * k.RationalQuadratic() + k.WhiteKernel(1e-4)
    return Search(months.index.to_numpy()[:, None] / 12, months.to_numpy(), kernel)


SEARCHES = {"kin40k": _kin40k, "meuse": _meuse, "co2": _co2, "mcycle": _mcycle}
ERRORS = {"kin40k-errors": kernel_ridge.SETS["kin40k"]}
SETS = SEARCHES | ERRORS


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants = options.contestants([OURS, "sklearn"])
    seconds: dict[str, dict[str, float]] = {}
    answers, errors = [], []
    for name, problem in options.load(SETS):
        if name in ERRORS:
            errors += [[name, *isolated(bracket, problem)]] if OURS in contestants else []
            continue
        for contestant in contestants:
            time, before, peak, theta = isolated(search, contestant, problem)
            progress(f"{name}, {contestant}: fit in {time:.3f} s")
            seconds.setdefault(name, {})[contestant] = time
            sizes = (f"{size / 1e6:.0f}" for size in (peak, peak - before))
            answers.append([name, contestant, f"{likelihood(problem, theta):.6f}", *sizes])
    if seconds:
        yield speed_table("GaussianProcessRegressor(normalize_y=True).fit", seconds)
        header = ["Set", "Library", "Log likelihood", "Peak (MB)", "Of that, the fit's (MB)"]
        yield Table("The maxima, scored by scikit-learn's likelihood", header, answers)
    if errors:
        header = ["Set", "Fit (s)", "Errors (s)", "Errors / fit", "Widest bracket", "Peak (MB)"]
        yield Table(f"KernelRidge.std_bounds of {POINTS} rows", header, errors)


def _model(contestant: str, kernel: Any, **options: Any) -> Any:
    kind = estimator_class(contestant, "gaussian_process", "GaussianProcessRegressor")
    return kind(kernel, normalize_y=True, **options)


def search(contestant: str, problem: Search) -> tuple[float, int, int, np.ndarray]:
    """Seconds, the peak memory before and after, and the hyperparameters' logarithms."""
    X, y, kernel = problem
    warnings.simplefilter("ignore")
    _model(contestant, kernel, optimizer=None).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    before = peak_memory()
    seconds, model = timed(lambda: _model(contestant, kernel).fit(X, y))
    return seconds, before, peak_memory(), model.kernel_.theta


def likelihood(problem: Search, theta: np.ndarray) -> float:
    model = _model("sklearn", problem.kernel.clone_with_theta(theta), optimizer=None)
    return float(model.fit(problem.X, problem.y).log_marginal_likelihood())


def bracket(problem: kernel_ridge.RidgeSet) -> list[str]:
    kind = estimator_class(OURS, "kernel_ridge", "KernelRidge")
    make = partial(kind, kernel_ridge.ALPHA, kernel="rbf", gamma=problem.gamma)
    X, y, points, *_ = problem.first(kernel_ridge.WARM_UP_ROWS)
    make(cache_size=30).fit(X, y).std_bounds(points[:2])
    fit, model = timed(lambda: make().fit(problem.X, problem.y))
    progress(f"fit in {fit:.1f} s")
    seconds, (lower, upper) = timed(lambda: model.std_bounds(points[:POINTS]))
    width, peak = 1 - ((lower / upper) ** 2).min(), peak_memory() / 1e6
    return [f"{fit:.1f}", f"{seconds:.1f}", f"{seconds / fit:.1f}", f"{width:.2%}", f"{peak:.0f}"]
