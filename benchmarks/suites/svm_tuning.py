"""`SVCCV` and `SVRCV` against `GridSearchCV(n_jobs=-1)`, on the same 5 × 5 grid and five folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import dualfit
from benchmarks import datasets
from benchmarks.contestants import OURS
from benchmarks.datasets import Labelled, dense_libsvm, standardise
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import BLANK, Table, progress, speed_table
from benchmarks.timing import best_time, warm_up_rows

CS = [0.1, 1.0, 10.0, 100.0, 1000.0]
GAMMAS_TIMES_COLUMNS = np.array([1 / 16, 1 / 4, 1, 4, 16])
LETTER_ROWS = 8000


def _standardised(name: str) -> Labelled:
    X, y = dense_libsvm(name)
    return standardise(X), y


def _first(data: Labelled, rows: int) -> Labelled:
    return data[0][:rows], data[1][:rows]


def _abalone() -> Labelled:
    X, y = _first(_standardised("abalone.xz"), 2000)
    return X, standardise(y)


CLASSES = {
    "tune-svmguide1": lambda: _standardised("svmguide1"),
    "tune-splice": lambda: _standardised("splice.xz"),
    "tune-letter": lambda: _first(datasets.svc_set("letter")[:2], LETTER_ROWS),
}
MANY_CLASSES = {"tune-letter-26": lambda: _first(datasets.letters(), LETTER_ROWS)}
REGRESSION = {"tune-abalone": _abalone}
SETS = CLASSES | MANY_CLASSES | REGRESSION


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    choices = []
    groups = {"SVCCV": CLASSES, "SVCCV, many classes": MANY_CLASSES, "SVRCV": REGRESSION}
    for title, sets in groups.items():
        seconds: dict[str, dict[str, float]] = {}
        for name, (X, y) in options.load(sets):
            found = {}
            for contestant in options.contestants([OURS, "sklearn"]):
                taken, found[contestant] = isolated(measure, contestant, sets is REGRESSION, X, y)
                progress(f"{name}, {contestant}: search in {taken:.3f} s")
                seconds.setdefault(name, {})[contestant] = taken
            choices += [[name, *_choice(contestant, found)] for contestant in found]
        yield speed_table(f"{title}: the search and the final fit", seconds)
    header = ["Set", "Library", "C", "gamma", "Own score", "Score in GridSearchCV's table"]
    yield Table("The choices", header, choices)


def measure(contestant: str, regression: bool, X: np.ndarray, y: np.ndarray) -> tuple[float, Any]:
    gammas = (GAMMAS_TIMES_COLUMNS / X.shape[1]).tolist()
    cv = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    if contestant != OURS:
        model = svm.SVR() if regression else svm.SVC()
        search = GridSearchCV(model, {"C": CS, "gamma": gammas}, cv=cv, n_jobs=-1)
    elif regression:
        search = dualfit.SVRCV(Cs=CS, gammas=gammas, cv=cv, epsilon=0.1)
    else:
        search = dualfit.SVCCV(Cs=CS, gammas=gammas, cv=cv)
    rows = warm_up_rows(len(y))[:600]
    search.fit(X[rows], y[rows])
    seconds, _ = best_time(lambda: search.fit(X, y))
    return seconds, search.cv_results_


def _choice(contestant: str, found: dict[str, Any]) -> list[str]:
    scores = found[contestant]["mean_test_score"]
    best = int(np.argmax(scores))
    params = found[contestant]["params"][best]
    theirs = f"{found['sklearn']['mean_test_score'][best]:.4f}" if "sklearn" in found else BLANK
    return [contestant, f"{params['C']:g}", f"{params['gamma']:.3g}", f"{scores[best]:.4f}", theirs]
