"""The linear hinge SVM against liblinear, its growth with the rows, and the hard margin.

liblinear is the copy inside scikit-learn, because the stand-alone one stops after 1000 passes. It
penalises the intercept, so each library is scored against the optimum of its own problem.
"""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import dualfit
from benchmarks.contestants import OURS, estimator_class
from benchmarks.datasets import Labelled, libsvm, news20_halves, two_classes
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import best_time, warm_up_rows

PEER = "sklearn"
COSTS = (1, 100)
ACCURACY = 1e-4
MAX_PASSES = 100_000
LADDER = (3, 1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
# For each cost, liblinear's loosest tolerance that reaches ACCURACY or runs into MAX_PASSES.
# `--sweep` finds them again.
TOLERANCES = {
    "a9a": {1: 0.1, 100: 0.1},
    "w8a": {1: 0.03, 100: 0.01},
    "cod-rna": {1: 0.1, 100: 0.1},
    "ijcnn1": {1: 0.1, 100: 0.03},
    "news20": {1: 0.01, 100: 1e-4},
}


def _gaussian(rows: int, noise: float) -> Labelled:
    """20 columns, labelled by a random hyperplane after noise is added to their distances."""
    rng = np.random.default_rng(0)
    X, normal = rng.normal(size=(rows, 20)), rng.normal(size=20)
    return X, np.sign(X @ normal / np.linalg.norm(normal) + noise * rng.normal(size=rows))


TALL = {name: partial(two_classes, name) for name in ("a9a", "w8a", "cod-rna", "ijcnn1")}
WIDE = {"news20": news20_halves}
GROWING = {f"rows-1e{power}": partial(_gaussian, 10**power, 0.3) for power in (4, 5, 6)}
HARD = {
    name: partial(_gaussian, 100_000, noise)
    for name, noise in {"separable": 0.0, "barely-overlapping": 5e-4, "overlapping": 0.3}.items()
}
UNSCALED = {
    name.removesuffix(".xz"): partial(libsvm, name)
    for name in ("svmguide1", "cpusmall.xz", "cadata.xz")
}
SETS = TALL | WIDE | GROWING | HARD | UNSCALED


class Result(NamedTuple):
    seconds: float
    iterations: int
    objective: float


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        yield _sweep(options)
        return
    yield from _against_liblinear(options)
    if options.contestants([OURS]):
        yield _alone(options)


def _against_liblinear(options: Options) -> Iterator[Table]:
    contestants, answers = options.contestants([OURS, PEER]), []
    for sets in (TALL, WIDE):
        seconds: dict[int, dict[str, dict[str, float]]] = {}
        for name, data in options.load(sets):
            for C in COSTS:
                for contestant in contestants:
                    tol = ACCURACY if contestant == OURS else TOLERANCES[name][C]
                    result = isolated(measure, contestant, data, C, tol)
                    progress(f"{name}, C = {C}, {contestant}: {result.seconds:.3f} s")
                    seconds.setdefault(C, {}).setdefault(name, {})[contestant] = result.seconds
                    excess = result.objective / _optimum(contestant, data, C) - 1
                    cells = [C, contestant, tol, result.iterations, f"{result.objective:.2f}"]
                    answers.append([name, *map(str, cells), f"{excess:.1e}"])
        for C, times in seconds.items():
            yield speed_table(f"LinearSVC(loss='hinge', C={C}).fit", times)
    header = ["Set", "C", "Library", "tol", "Iterations", "Objective", "Above its optimum"]
    yield Table("The answers, scored by one float64 objective", header, answers)


def measure(contestant: str, data: Labelled, C: float, tol: float) -> Result:
    X, y = data
    rows = warm_up_rows(len(y))
    _fit(contestant, (X[rows], y[rows]), 1, tol)
    seconds, model = best_time(lambda: _fit(contestant, data, C, tol))
    return Result(seconds, int(model.n_iter_), _objective(contestant, model, data))


def _fit(contestant: str, data: Labelled, C: float, tol: float) -> Any:
    model = estimator_class(contestant, "svm", "LinearSVC")(loss="hinge", C=C, tol=tol)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.set_params(max_iter=MAX_PASSES, random_state=0).fit(*data)


def _objective(contestant: str, model: Any, data: Labelled) -> float:
    (X, y), beta, b = data, model.coef_[0], model.intercept_[0]
    size = beta @ beta + (0 if contestant == OURS else b * b)
    return float(size / 2 + model.C * np.maximum(1 - y * (X @ beta + b), 0).sum())


def _optimum(contestant: str, data: Labelled, C: float) -> float:
    """A certified lower bound, a hundred times closer than the accuracy asked for."""
    X, y = data
    if contestant != OURS:
        X = sparse.hstack([sparse.csr_matrix(X), np.ones((len(y), 1))], format="csr")
    model = dualfit.LinearSVC(
        loss="hinge", C=C, tol=ACCURACY / 100, fit_intercept=contestant == OURS
    )
    return model.fit(X, y).certificate_.dual


def _sweep(options: Options) -> Table:
    rows = []
    for name, data in options.load(TALL | WIDE):
        for C in COSTS:
            optimum = _optimum(PEER, data, C)
            for tol in LADDER:
                model = _fit(PEER, data, C, tol)
                excess = _objective(PEER, model, data) / optimum - 1
                progress(f"{name}, C = {C}, tol = {tol}: {excess:.1e} in {model.n_iter_} passes")
                if excess <= ACCURACY or model.n_iter_ >= MAX_PASSES:
                    break
            rows.append([name, str(C), str(tol), str(model.n_iter_), f"{excess:.1e}"])
    header = ["Set", "C", "tol", "Passes", "Above its optimum"]
    return Table("liblinear's loosest sufficient tolerances", header, rows)


def _alone(options: Options) -> Table:
    rows = []
    for sets, costs in ((GROWING, [1]), (HARD, [1, math.inf]), (UNSCALED, [1, 1e4])):
        for name, (X, y) in options.load(sets):
            for C in costs:
                two = len(np.unique(y)) == 2
                model = dualfit.LinearSVC(loss="hinge", C=C) if two else dualfit.LinearSVR(C=C)
                seconds, outcome = best_time(partial(_outcome, model, X, y))
                rows.append([name, type(model).__name__, f"{C:g}", f"{seconds:.3f}", outcome])
    header = ["Set", "Model", "C", "Seconds", "Outcome"]
    return Table("Many rows, the hard margin and unscaled columns", header, rows)


def _outcome(model: Any, X: Any, y: np.ndarray) -> str:
    try:
        return f"{model.fit(X, y).certificate_.status} in {model.n_iter_} steps"
    except dualfit.NotSeparableError as error:
        return f"not separable; the witness's means are {error.distance:.0e} apart"
