"""An L1-penalised logistic path of 100 alphas. celer fits no intercept, so no library does."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.datasets import Matrix, data_file, libsvm, standardise
from benchmarks.options import Options
from benchmarks.path_peers import PathProblem
from benchmarks.path_trials import REFERENCE_TOL, compare
from benchmarks.report import Table

LIMIT_SECONDS = 12


def _problem(X: Matrix, positive: np.ndarray, smallest: float) -> PathProblem:
    X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(standardise(X))
    y = positive.astype(float)
    alphas = np.abs(X.T @ (y - 0.5)).max() / len(y) * np.geomspace(1, smallest, 100)
    return PathProblem(X, y, alphas, binomial=True, limit=LIMIT_SECONDS)


def _genes(name: str) -> PathProblem:
    table = pd.read_csv(data_file(f"wide/{name}.csv.xz"))
    return _problem(table.drop(columns="y").to_numpy(float), table["y"].to_numpy() > 0, 1e-2)


def _a9a() -> PathProblem:
    X, y = libsvm("a9a.xz")
    return _problem(X, y > 0, 1e-3)


def _news20() -> PathProblem:
    X, classes = libsvm("news20_tfidf.xz")
    return _problem(X, classes <= 10, 1e-2)


SETS = {
    "leukemia": lambda: _genes("leukemia"),
    "colon": lambda: _genes("colon"),
    "a9a": _a9a,
    "news20": _news20,
}

# `--sweep` finds these: the digits of each peer's tolerance, in the order of `SETS`. Where a peer
# runs out of time before it is accurate, they are those of a run that was stopped.
DIGITS = {
    "celer": (5, 5, 3, 3),
    "skglm": (6, 6, 5, 6),
    "glmnet": (9, 10, 8, 8),
    "adelie": (9, 10, 8, 8),
}


def objectives(problem: PathProblem, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The primal value at each alpha, and the lower bound that holds if this is the reference path.

    Rescaled residuals would bound even that path only to 1e-4, so its own certificates stand in.
    """
    X, y, alphas = problem[:3]
    margins = (2 * y[:, None] - 1) * (X @ coefs)
    primal = np.logaddexp(0, -margins).mean(axis=0) + alphas * np.abs(coefs).sum(axis=0)
    return primal, primal * (1 - REFERENCE_TOL)


def run(options: Options) -> Iterator[Table]:
    return compare("A binomial L1 path of 100 alphas", SETS, DIGITS, objectives, options)
