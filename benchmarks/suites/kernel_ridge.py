"""Time and peak memory of the RBF ``KernelRidge``, on 10,000 rows of a set and on all of them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.contestants import OURS, estimator_class
from benchmarks.datasets import standardise, table
from benchmarks.fresh_fit import peak_memory
from benchmarks.isolation import isolated
from benchmarks.objectives import Score, rbf_product
from benchmarks.options import Options
from benchmarks.report import BLANK, Table, progress, speed_table
from benchmarks.timing import best_time

ALPHA = 0.01
CACHE_SIZE = 1000
SMALL = 10_000  # scikit-learn's memory grows with the square of this
HELD_OUT = 0.1
WARM_UP_ROWS = 4000  # with a small cache, enough to compile the products of conjugate gradients


class RidgeSet(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    gamma: float

    def first(self, rows: int) -> "RidgeSet":
        return self._replace(X=self.X[:rows], y=self.y[:rows])


def _table(name: str, target: str, gamma: float) -> RidgeSet:
    """Shuffled, with every column and the target standardised."""
    X, y = table(f"{name}.csv.xz", target)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = np.ascontiguousarray(standardise(X)[order]), standardise(y)[order]
    rows = round(len(y) * (1 - HELD_OUT))
    return RidgeSet(X[:rows], y[:rows], X[rows:], y[rows:], gamma)


SETS = {
    "kin40k": partial(_table, "kin40k", "y", 0.2),
    "protein_casp": partial(_table, "protein_casp", "RMSD", 0.5),
    "elevators": partial(_table, "elevators", "y", 0.02),
}


class Result(NamedTuple):
    seconds: float
    peak_bytes: int
    a: np.ndarray
    iterations: str
    status: str


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants = options.contestants([OURS, "sklearn"])
    seconds: dict[str, dict[str, float]] = {}
    answers = []
    for name, whole in options.load(SETS):
        for contestant in contestants:
            # scikit-learn computes in the precision of its input, so it has two settings.
            runs = [(SMALL, "float64"), (SMALL, "float32")]
            if contestant == OURS:
                runs[1] = (len(whole.y), "float64")
            for rows, dtype in runs:
                problem, key = whole.first(rows), f"{name}, {rows:,} rows"
                label = contestant if contestant == OURS else f"{contestant} {dtype}"
                result = isolated(measure, contestant, problem, dtype)
                progress(f"{key}, {label}: fit in {result.seconds:.3f} s")
                seconds.setdefault(key, {})[label] = result.seconds
                answers.append([key, label, *_grade(problem, result)])
    yield speed_table(f"KernelRidge(alpha={ALPHA}).fit", seconds)
    header = ["Set", "Library", "Peak (MB)", "Primal", "Relative gap", "Test RMSE", "Steps"]
    yield Table("The answers, scored by one float64 objective", [*header, "Status"], answers)


def measure(contestant: str, problem: RidgeSet, dtype: str) -> Result:
    X, y, ours = problem.X.astype(dtype), problem.y.astype(dtype), contestant == OURS
    kind = estimator_class(contestant, "kernel_ridge", "KernelRidge")
    make = partial(kind, ALPHA, kernel="rbf", gamma=problem.gamma)
    (make(cache_size=30) if ours else make()).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    model = make(cache_size=CACHE_SIZE) if ours else make()
    seconds, _ = best_time(lambda: model.fit(X, y))
    own = (str(model.n_iter_), str(model.certificate_.status)) if ours else (BLANK, BLANK)
    return Result(seconds, peak_memory(), model.dual_coef_.astype(np.float64), *own)


def score(problem: RidgeSet, a: np.ndarray) -> Score:
    """``P = ‖y − Ka‖² + α aᵀKa`` and ``D = α aᵀ(2y − αa − Ka)``."""
    X, y = problem.X, problem.y
    f = rbf_product(X, X, a, problem.gamma)
    return Score((y - f) @ (y - f) + ALPHA * a @ f, ALPHA * a @ (2 * y - ALPHA * a - f), 0.0)


def _grade(problem: RidgeSet, result: Result) -> list[str]:
    found = score(problem, result.a)
    errors = rbf_product(problem.X_test, problem.X, result.a, problem.gamma) - problem.y_test
    return [
        f"{result.peak_bytes / 1e6:.0f}",
        f"{found.primal:.4f}",
        f"{found.relative_gap:.1e}",
        f"{np.sqrt(np.mean(errors**2)):.4f}",
        result.iterations,
        result.status,
    ]
