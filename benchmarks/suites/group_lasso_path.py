"""A group lasso path of 100 alphas. adelie has the loosest tolerance that is accurate enough."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.datasets import Matrix, data_file, fashion_mnist, libsvm, standardise
from benchmarks.options import Options
from benchmarks.path_peers import PathProblem
from benchmarks.path_trials import compare
from benchmarks.report import Table

# The indicators of each of the census's 14 questions.
_A9A_SIZES = [5, 8, 5, 16, 5, 7, 14, 6, 5, 2, 2, 2, 5, 41]


def _norms(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's norm in each column of ``values``, and the groups' weights."""
    sizes = np.diff(starts, append=len(values))
    return np.sqrt(np.add.reduceat(values**2, starts)), np.sqrt(sizes)[:, None]


def _problem(X: Matrix, y: np.ndarray, sizes: int | list[int], smallest: float) -> PathProblem:
    X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(standardise(X))
    starts = np.arange(0, X.shape[1], sizes) if np.isscalar(sizes) else np.cumsum(sizes) - sizes
    y = y - y.mean()
    largest = np.divide(*_norms(X.T @ y[:, None], starts)).max() / len(y)
    return PathProblem(X, y, largest * np.geomspace(1, smallest, 100), limit=20, starts=starts)


def _genes(name: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(data_file(f"wide/{name}.csv.xz"))
    return table.drop(columns="y").to_numpy(float), table["y"].to_numpy(float)


def _leukemia() -> PathProblem:
    X, y = _genes("leukemia")
    return _problem((standardise(X)[..., None] ** [1, 2, 3]).reshape(len(y), -1), y, 3, 1e-2)


def _news20() -> PathProblem:
    X, classes = libsvm("news20_tfidf.xz")
    return _problem(X, np.where(classes <= 10, 1.0, -1.0), 5, 1e-2)


def _fashion() -> PathProblem:
    images, classes = fashion_mnist()
    tiles = images[:10_000].reshape(-1, 7, 4, 7, 4).swapaxes(2, 3).reshape(-1, 784)
    return _problem(tiles, np.where(classes[:10_000] == 6, 1.0, -1.0), 16, 1e-2)


def _simulated() -> PathProblem:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 10_000)) + rng.normal(size=(500, 1_000)).repeat(10, axis=1)
    signal = X[:, :200] @ rng.normal(size=200)
    return _problem(X, signal + signal.std() / 3 * rng.normal(size=500), 10, 1e-2)


SETS = {
    "leukemia": _leukemia,
    "riboflavin": lambda: _problem(*_genes("riboflavin"), 10, 1e-2),
    "simulated": _simulated,
    "news20": _news20,
    "a9a": lambda: _problem(*libsvm("a9a.xz"), _A9A_SIZES, 1e-3),
    "fashion": _fashion,
}

# `--sweep` finds these: the digits of adelie's tolerance, in the order of `SETS`.
DIGITS = {"adelie": (11, 11, 11, 9, 10, 10)}


def objectives(problem: PathProblem, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The primal value at each alpha, and the dual value of its rescaled residuals."""
    X, y, alphas = problem[:3]
    r = y[:, None] - X @ coefs
    penalties = np.multiply(*_norms(coefs, problem.starts)).sum(axis=0)
    primal = np.mean(r * r, axis=0) / 2 + alphas * penalties
    r /= np.maximum(np.divide(*_norms(X.T @ r, problem.starts)).max(axis=0) / len(y) / alphas, 1.0)
    return primal, np.mean(r * (y[:, None] - r / 2), axis=0)


def run(options: Options) -> Iterator[Table]:
    return compare("A group lasso path of 100 alphas", SETS, DIGITS, objectives, options)
