"""`QuantileRegressor` against scikit-learn's, with each of its HiGHS solvers."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.contestants import OURS, estimator_class
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import best_time

PEER = "sklearn"
SOLVERS = ("highs-ipm", "highs-ds")  # `--sweep` times both, and keeps the faster.
WARM_UP_ROWS = 300


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    quantile: float
    alpha: float


def _heavy_tailed(quantile: float, alpha: float) -> Problem:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 20))
    return Problem(X, X @ rng.normal(size=20) + rng.standard_t(3, len(X)), quantile, alpha)


SETS = {
    "median": partial(_heavy_tailed, 0.5, 0.0),
    "penalised-decile": partial(_heavy_tailed, 0.9, 0.01),
}


def run(options: Options) -> Iterator[Table]:
    seconds: dict[str, dict[str, float]] = {}
    answers = []
    for name, problem in options.load(SETS):
        for contestant in options.contestants([OURS, PEER]):
            for solver in SOLVERS if options.sweep and contestant == PEER else SOLVERS[:1]:
                time, objective = isolated(measure, contestant, problem, solver)
                progress(f"{name}, {contestant}: {time:.3f} s")
                times = seconds.setdefault(name, {})
                times[contestant] = min(time, times.get(contestant, time))
                label = contestant if contestant == OURS else f"{contestant}, {solver}"
                answers.append([name, label, f"{time:.3f}", f"{objective:.12f}"])
    yield speed_table("QuantileRegressor.fit on 20,000 × 20", seconds)
    header = ["Set", "Library", "Seconds", "Objective"]
    yield Table("The answers, scored by one float64 objective", header, answers)


def measure(contestant: str, problem: Problem, solver: str) -> tuple[float, float]:
    """The seconds of a fit, and the objective that it reaches."""
    X, y, quantile, alpha = problem
    kind = estimator_class(contestant, "linear_model", "QuantileRegressor")
    model = kind(quantile=quantile, alpha=alpha, solver=solver)
    model.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    seconds, _ = best_time(lambda: model.fit(X, y))
    r = y - X @ model.coef_ - model.intercept_
    loss = np.maximum(quantile * r, (quantile - 1) * r).mean()
    return seconds, float(loss + alpha * np.abs(model.coef_).sum())
