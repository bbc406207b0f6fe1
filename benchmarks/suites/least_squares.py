"""Least squares, ridge and leave-one-out ridge against scikit-learn, and their growth with rows."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contestants import OURS, estimator_class
from benchmarks.datasets import Labelled, fashion_mnist
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import best_time, warm_up_rows

MODELS: dict[str, dict[str, Any]] = {
    "LinearRegression": {},
    "Ridge": {"alpha": 1.0},
    "RidgeCV": {"alphas": np.geomspace(1e-2, 1e4, 50)},
}
GROWTH_ROWS, GROWTH_COLUMNS = (100_000, 1_000_000), 100


def _fashion() -> Labelled:
    images, classes = fashion_mnist()
    return images / 255.0, np.where(classes == 6, 1.0, -1.0)


def _gaussian() -> Labelled:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(max(GROWTH_ROWS), GROWTH_COLUMNS))
    return X, X @ rng.normal(size=GROWTH_COLUMNS) + rng.normal(size=len(X))


SETS = {"fashion": _fashion, "rows": _gaussian}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:  # The peer's defaults are its fastest settings.
        return
    contestants = options.contestants([OURS, "sklearn"])
    for name, (X, y) in options.load(SETS):
        if name == "fashion":
            yield from _comparison(contestants, X, y)
        elif OURS in contestants:
            yield _growth(X, y)


def _comparison(contestants: list[str], X: np.ndarray, y: np.ndarray) -> Iterator[Table]:
    times: dict[str, dict[str, float]] = {}
    rows = []
    for name in MODELS:
        for contestant in contestants:
            seconds, coef, intercept, alpha = isolated(_fit, contestant, name, X, y)
            objective = np.sum((y - X @ coef - intercept) ** 2) + alpha * coef @ coef
            times.setdefault(name, {})[contestant] = seconds
            rows.append([name, contestant, f"{alpha:.4g}", f"{objective:.12g}"])
            progress(f"{name}, {contestant}: {seconds:.3f} s")
    yield speed_table("Fashion-MNIST, class 6 against the rest", times)
    header = ["Model", "Library", "alpha", "Objective"]
    yield Table("The fits, scored by one float64 objective", header, rows)


def _growth(X: np.ndarray, y: np.ndarray) -> Table:
    rows = []
    for name in MODELS:
        few, many = (_cost(name, X[:count], y[:count]) for count in GROWTH_ROWS)
        seconds = [f"{few[0]:.3f}", f"{many[0]:.3f}", f"{many[0] / few[0]:.1f}×"]
        rows.append([name, *seconds, f"{few[1]:.0f}", f"{many[1]:.0f}", f"{many[1] / few[1]:.1f}×"])
    header = ["Model"]
    for unit in ("s", "MB"):
        header += [*(f"{count:,} rows ({unit})" for count in GROWTH_ROWS), "Ratio"]
    return Table(f"Ten times the rows, of {GROWTH_COLUMNS} columns", header, rows)


def _fit(
    contestant: str, name: str, X: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray, float, float]:
    """The seconds, and the model with its alpha."""
    model = estimator_class(contestant, "linear_model", name)(**MODELS[name])
    some = warm_up_rows(len(y))
    model.fit(X[some], y[some])
    seconds, _ = best_time(partial(model.fit, X, y))
    alpha = getattr(model, "alpha_", getattr(model, "alpha", 0.0))
    return seconds, model.coef_, model.intercept_, alpha


def _cost(name: str, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The seconds, and the peak of the fit's own arrays in MB."""
    seconds = _fit(OURS, name, X, y)[0]
    tracemalloc.start()
    estimator_class(OURS, "linear_model", name)(**MODELS[name]).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20
