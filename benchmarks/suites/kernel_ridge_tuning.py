"""`KernelRidgeCV` against `GridSearchCV(n_jobs=-1)`, on the same 5 × 5 grid and five folds."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold

import dualfit
from benchmarks.contestants import OURS
from benchmarks.datasets import Labelled
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import BLANK, Table, progress, speed_table
from benchmarks.suites import kernel_ridge
from benchmarks.suites.svm_tuning import GAMMAS_TIMES_COLUMNS
from benchmarks.timing import best_time

ALPHAS = [0.001, 0.01, 0.1, 1.0, 10.0]
WARM_UP_ROWS = 600
SIZES = (2000, 5000)


def _first(name: str, rows: int) -> Labelled:
    data = kernel_ridge.SETS[name]().first(rows)
    return data.X, data.y


SETS = {
    f"tune-{name}-{rows}": partial(_first, name, rows)
    for rows in SIZES
    for name in kernel_ridge.SETS
}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    seconds: dict[str, dict[str, float]] = {}
    choices = []
    for name, (X, y) in options.load(SETS):
        found = {}
        for contestant in options.contestants([OURS, "sklearn"]):
            taken, found[contestant] = isolated(measure, contestant, X, y)
            progress(f"{name}, {contestant}: search in {taken:.3f} s")
            seconds.setdefault(name, {})[contestant] = taken
        choices += [[name, *_choice(contestant, found)] for contestant in found]
    yield speed_table("KernelRidgeCV: the search and the final fit", seconds)
    header = ["Set", "Library", "alpha", "gamma", "R²", "Largest difference in the 25 scores"]
    yield Table("The choices", header, choices)


def measure(contestant: str, X: np.ndarray, y: np.ndarray) -> tuple[float, Any]:
    gammas = (GAMMAS_TIMES_COLUMNS / X.shape[1]).tolist()
    cv = KFold(5, shuffle=True, random_state=0)
    if contestant == OURS:
        search = dualfit.KernelRidgeCV(alphas=ALPHAS, gammas=gammas, cv=cv)
    else:
        grid = {"alpha": ALPHAS, "gamma": gammas}
        search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=cv, n_jobs=-1)
    search.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
    seconds, _ = best_time(lambda: search.fit(X, y))
    return seconds, search.cv_results_


def _choice(contestant: str, found: dict[str, Any]) -> list[str]:
    scores = found[contestant]["mean_test_score"]
    params, apart = found[contestant]["params"][np.argmax(scores)], BLANK
    if contestant == OURS and "sklearn" in found:
        apart = f"{np.abs(scores - found['sklearn']['mean_test_score']).max():.1e}"
    chosen = [f"{params['alpha']:g}", f"{params['gamma']:.3g}"]
    return [contestant, *chosen, f"{scores.max():.5f}", apart]
