"""A lasso path of 100 alphas. Each peer has the loosest tolerance that is accurate enough."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.datasets import Matrix, data_file, fashion_mnist, libsvm, standardise
from benchmarks.options import Options
from benchmarks.path_peers import PathProblem
from benchmarks.path_trials import compare
from benchmarks.report import Table


def _problem(X: Matrix, y: np.ndarray, smallest: float) -> PathProblem:
    X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(standardise(X))
    y = y - y.mean()
    return PathProblem(X, y, np.abs(X.T @ y).max() / len(y) * np.geomspace(1, smallest, 100))


def _genes(name: str) -> PathProblem:
    table = pd.read_csv(data_file(f"wide/{name}.csv.xz"))
    return _problem(table.drop(columns="y").to_numpy(float), table["y"].to_numpy(float), 1e-2)


def _news20() -> PathProblem:
    X, classes = libsvm("news20_tfidf.xz")
    return _problem(X, np.where(classes <= 10, 1.0, -1.0), 1e-2)


def _fashion() -> PathProblem:
    images, classes = fashion_mnist()
    return _problem(images, np.where(classes == 6, 1.0, -1.0), 1e-3)


def _cpusmall() -> PathProblem:
    X, y = libsvm("cpusmall.xz")
    products = PolynomialFeatures(4, include_bias=False).fit_transform(standardise(X.toarray()))
    return _problem(products, y, 1e-3)


SETS = {
    "leukemia": lambda: _genes("leukemia"),
    "riboflavin": lambda: _genes("riboflavin"),
    "news20": _news20,
    "fashion": _fashion,
    "cpusmall": _cpusmall,
}

# `--sweep` finds these: the digits of each peer's tolerance, in the order of `SETS`. Where a peer
# runs out of time before it is accurate, they are those of a run that was stopped.
DIGITS = {
    "sklearn": (6, 6, 3, 4, 6),
    "celer": (6, 6, 4, 1, 5),
    "skglm": (6, 6, 7, 5, 4),
    "glmnet": (11, 11, 8, 1, 11),
    "adelie": (11, 11, 8, 7, 11),
}


def objectives(problem: PathProblem, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The primal value at each alpha, and the dual value of its rescaled residuals."""
    X, y, alphas = problem[:3]
    r = y[:, None] - X @ coefs
    primal = np.mean(r * r, axis=0) / 2 + alphas * np.abs(coefs).sum(axis=0)
    r /= np.maximum(np.abs(X.T @ r).max(axis=0) / len(y) / alphas, 1.0)
    return primal, np.mean(r * (y[:, None] - r / 2), axis=0)


def run(options: Options) -> Iterator[Table]:
    return compare("A lasso path of 100 alphas", SETS, DIGITS, objectives, options)
