"""Each library's lasso path, Gaussian or binomial, timed in a process of its own."""

import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.contestants import OURS, require
from benchmarks.datasets import Matrix, MissingError
from benchmarks.isolation import TooSlowError, deadline, isolated
from benchmarks.timing import best_time, timed

LIMIT_SECONDS = 5
UNLIMITED = 10**6  # iterations, so that only the tolerance ends a fit
LOADING_SECONDS = 5
SCRIPTS = Path(__file__).parent / "peer_scripts"

Solver = Callable[[Matrix, np.ndarray, np.ndarray], np.ndarray]


class PathProblem(NamedTuple):
    """``‖y − Xβ‖² / 2n + α‖β‖₁`` for each of ``alphas``. ``X`` is stored by columns.

    If ``binomial``, ``y`` is 0 or 1 and the first term is the mean log loss. A library that needs
    over ``limit`` seconds for one path is stopped. With ``starts``, a group of columns begins at
    each, and adds ``α√size‖β_G‖``; only dualfit and adelie take them.
    """

    X: Matrix
    y: np.ndarray
    alphas: np.ndarray
    binomial: bool = False
    limit: float = LIMIT_SECONDS
    starts: np.ndarray | None = None


def require_peer(name: str) -> None:
    if name in ("glmnet", "adelie"):
        _command(name)
    else:
        require(name)


def path(name: str, problem: PathProblem, tol: float, repeat: bool) -> tuple[float, np.ndarray]:
    """The seconds, and a column of coefficients for each alpha. It may raise ``TooSlowError``."""
    if name in ("glmnet", "adelie"):
        return _by_script(name, problem, tol, repeat)
    return isolated(_in_python, name, problem, tol, repeat)


def _in_python(name: str, problem: PathProblem, tol: float, repeat: bool) -> tuple:
    warnings.simplefilter("error" if name == OURS else "ignore", UserWarning)
    X, y, alphas, binomial, limit, starts = problem
    solve = (_binomial_solver if binomial else _solver)(name, tol)
    if starts is not None:
        solve = _group_solver(np.searchsorted(starts, np.arange(X.shape[1]), "right"), tol)
    solve(X, y, alphas[:8])
    with deadline(limit):
        result = timed(lambda: solve(X, y, alphas))
    if repeat and result[0] < 2:
        return best_time(lambda: solve(X, y, alphas))
    return result


def _solver(name: str, tol: float) -> Solver:
    if name == "celer":
        celer_path = import_module("celer").celer_path
        return lambda X, y, alphas: celer_path(X, y, "lasso", alphas=alphas, tol=tol, prune=1)[1]
    if name == "skglm":
        model = import_module("skglm").Lasso(tol=tol, fit_intercept=False, max_iter=1000)
        return lambda X, y, alphas: model.path(X, y, alphas)[1]
    solve = import_module(OURS if name == OURS else "sklearn.linear_model").lasso_path
    options = {"tol": tol, "max_iter": UNLIMITED, "copy_X": False}
    return lambda X, y, alphas: solve(X, y, alphas=alphas, **options)[1]


def _group_solver(labels: np.ndarray, tol: float) -> Solver:
    solve = import_module(OURS).lasso_path
    return lambda X, y, alphas: solve(X, y, alphas=alphas, tol=tol, feature_groups=labels)[1]


def _binomial_solver(name: str, tol: float) -> Solver:
    """celer and skglm get their proximal Newton solvers, and labels of ±1."""
    library = import_module(name)

    def ours(X: Matrix, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        options = {"family": "binomial", "fit_intercept": False, "tol": tol}
        return library.glm_path(X, y, alphas=alphas, **options)[1]

    def celer(X: Matrix, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        options = {"tol": tol, "prune": 1, "use_PN": True, "max_iter": 100}
        return library.celer_path(X, 2 * y - 1, "logreg", alphas=alphas * len(y), **options)[1]

    def skglm(X: Matrix, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        solver = import_module("skglm.solvers").ProxNewton(tol=tol, fit_intercept=False)
        loss, penalty = import_module("skglm.datafits").Logistic(), import_module("skglm.penalties")
        coefs = [np.zeros(X.shape[1])]
        for alpha in alphas:
            start = coefs[-1].copy()
            coefs.append(solver.solve(X, 2 * y - 1, loss, penalty.L1(alpha), start, X @ start)[0])
        return np.column_stack(coefs[1:])

    return {OURS: ours, "celer": celer, "skglm": skglm}[name]


def _command(name: str) -> list[str]:
    if name == "glmnet":
        if not shutil.which("Rscript"):
            raise MissingError("not installed; install Debian's r-cran-glmnet")
        return ["Rscript", str(SCRIPTS / "glmnet_path.R")]
    if "DUALFIT_ADELIE_PYTHON" not in os.environ:
        raise MissingError(
            "it pins an old NumPy; install it in another environment, and set "
            "DUALFIT_ADELIE_PYTHON to that environment's python"
        )
    return [os.environ["DUALFIT_ADELIE_PYTHON"], str(SCRIPTS / "adelie_path.py")]


def _by_script(name: str, problem: PathProblem, tol: float, repeat: bool) -> tuple:
    """The script reads and writes raw float64 files in its folder, and does its own timing."""
    X, y, alphas, binomial, limit, starts = problem
    files = {"y": y, "alphas": alphas, "settings": [tol, repeat, binomial]}
    if starts is not None:
        files["groups"] = starts
    if sparse.issparse(X):
        files |= {"X": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        files["X"] = X.ravel(order="F")
    with tempfile.TemporaryDirectory() as folder:
        for key, values in files.items():
            np.asarray(values, np.float64).tofile(Path(folder) / key)
        try:
            limit = limit * (1 + repeat) + LOADING_SECONDS  # a script repeats short runs
            subprocess.run(_command(name), cwd=folder, check=True, timeout=limit)
        except subprocess.TimeoutExpired:
            raise TooSlowError from None
        answer = np.fromfile(Path(folder) / "answer")
    return float(answer[0]), answer[1:].reshape(-1, X.shape[1]).T
