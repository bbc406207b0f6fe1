"""`LassoCV` against scikit-learn's, a lasso with a million columns, and its growth with rows."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.contestants import OURS, estimator_class
from benchmarks.datasets import Labelled, Matrix, fashion_mnist
from benchmarks.fresh_fit import peak_memory
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import best_time, warm_up_rows

MB = 1e6
WIDE_ROWS, WIDE_COLUMNS, WIDE_ROW_ENTRIES = 100_000, 1_000_000, 100
GROWTH_ROWS = (100_000, 1_000_000)
ALPHA_SHARE = 0.01  # of the alpha at which the first coefficient enters
# The faster of one thread, whose BLAS uses every core, and a thread for each fold.
PEER_JOBS = (None, -1)


def _generated(rows: int, columns: int, row_entries: int | None = None) -> Labelled:
    """Gaussian columns, of which 1% or at least 20 matter. With ``row_entries`` they are sparse."""
    rng = np.random.default_rng(0)
    if row_entries is None:
        X = rng.normal(size=(rows, columns))
    else:
        starts = np.arange(rows + 1, dtype=np.int32) * row_entries
        places = rng.integers(columns, size=starts[-1], dtype=np.int32)
        X = sparse.csr_matrix((rng.normal(size=starts[-1]), places, starts), (rows, columns))
        X.sum_duplicates()
    truth = rng.normal(size=columns) * (np.arange(columns) < max(columns // 100, 20))
    return X, X @ truth + 0.1 * rng.normal(size=rows)


def _fashion() -> Labelled:
    images, classes = fashion_mnist()
    return images / 255.0, np.where(classes == 6, 1.0, -1.0)


SETS: dict[str, Callable[[], Labelled]] = {
    "fashion": _fashion,
    "million-columns": partial(_generated, WIDE_ROWS, WIDE_COLUMNS, WIDE_ROW_ENTRIES),
    "dense-rows": partial(_generated, max(GROWTH_ROWS), 100),
    "sparse-rows": partial(_generated, max(GROWTH_ROWS), 20_000, 10),
}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants, growth = options.contestants([OURS, "sklearn"]), []
    for name, (X, y) in options.load(SETS):
        if name == "fashion":
            yield from _cross_validation(contestants, X, y)
        elif OURS in contestants and name == "million-columns":
            yield _wide(X, y)
        elif OURS in contestants:
            growth.append([name, *_growth(X, y)])
    sizes = [
        [*(f"{rows:,} rows ({unit})" for rows in GROWTH_ROWS), "Ratio"] for unit in ("s", "MB")
    ]
    yield Table("Lasso on ten times the rows", ["Set", *sizes[0], *sizes[1]], growth)


def _cross_validation(contestants: list[str], X: Matrix, y: np.ndarray) -> Iterator[Table]:
    times, rows = {}, []
    for name in contestants:
        jobs = [None] if name == OURS else PEER_JOBS
        times[name], _, model = min(
            isolated(_fit, name, "LassoCV", {"n_jobs": n}, X, y) for n in jobs
        )
        progress(f"LassoCV, {name}: {times[name]:.3f} s")
        error = f"{model.mse_path_.mean(axis=1).min():.7f}"
        rows.append([name, f"{model.alpha_:.4g}", error, *_score(model, model.alpha_, X, y)])
    yield speed_table("LassoCV: 100 alphas, 5 folds", {"fashion": times})
    header = ["Library", "alpha", "Held-out error", "Non-zeros", "Objective", "Relative gap"]
    yield Table("The chosen fits, scored by one float64 objective", header, rows)


def _wide(X: Matrix, y: np.ndarray) -> Table:
    alpha = _alpha(X, y)
    seconds, peak, model = isolated(_fit, OURS, "Lasso", {"alpha": alpha}, X, y)
    row = [f"{seconds:.2f}", f"{peak / MB:.0f}", *_score(model, alpha, X, y)]
    header = ["Seconds", "Process peak (MB)", "Non-zeros", "Objective", "Relative gap"]
    return Table(f"Lasso on {X.shape[0]:,} × {X.shape[1]:,}, {X.nnz:,} entries", header, [row])


def _growth(X: Matrix, y: np.ndarray) -> list[str]:
    """Memory is the peak of NumPy's arrays beside the data."""
    model, seconds, peaks = estimator_class(OURS, "linear_model", "Lasso")(_alpha(X, y)), [], []
    for rows in GROWTH_ROWS:
        fit = partial(model.fit, X[:rows], y[:rows])
        seconds.append(best_time(fit)[0])
        tracemalloc.start()
        fit()
        peaks.append(tracemalloc.get_traced_memory()[1] / MB)
        tracemalloc.stop()
    return [
        cell
        for (few, many), spec in ((seconds, ".3f"), (peaks, ".0f"))
        for cell in (f"{few:{spec}}", f"{many:{spec}}", f"{many / few:.1f}×")
    ]


def _alpha(X: Matrix, y: np.ndarray) -> float:
    return ALPHA_SHARE * np.abs(X.T @ (y - y.mean())).max() / len(y)


def _fit(contestant: str, name: str, params: dict, X: Matrix, y: np.ndarray) -> tuple:
    """The seconds, the process's peak memory, and the model."""
    model, some = estimator_class(contestant, "linear_model", name)(**params), warm_up_rows(len(y))
    if not sparse.issparse(X):  # Of the sparse set, a few rows are harder than all.
        model.fit(X[some], y[some])
    seconds, _ = best_time(partial(model.fit, X, y))
    return seconds, peak_memory(), model


def _score(model, alpha: float, X: Matrix, y: np.ndarray) -> list[str]:
    r = y - X @ model.coef_ - model.intercept_
    primal = np.mean(r * r) / 2 + alpha * np.abs(model.coef_).sum()
    r -= r.mean()
    r /= max(np.abs(X.T @ r).max() / len(y) / alpha, 1.0)
    gap = 1 - np.mean(r * (y - r / 2)) / primal
    return [f"{np.count_nonzero(model.coef_):,}", f"{primal:.9f}", f"{gap:.0e}"]
