"""A lasso path of 100 alphas. Each peer has the loosest tolerance that is accurate enough."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.contestants import OURS
from benchmarks.datasets import Matrix, data_file, fashion_mnist, libsvm, standardise
from benchmarks.isolation import TooSlowError
from benchmarks.options import Options
from benchmarks.path_peers import LIMIT_SECONDS, PathProblem, path, require_peer
from benchmarks.report import BLANK, Table, progress, speed_table

ACCURACY = 1e-6  # of the objective at every alpha, relative to its optimum; dualfit's default tol
REFERENCE_TOL = 1e-9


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
    X, y, alphas = problem
    r = y[:, None] - X @ coefs
    primal = np.mean(r * r, axis=0) / 2 + alphas * np.abs(coefs).sum(axis=0)
    r /= np.maximum(np.abs(X.T @ r).max(axis=0) / len(y) / alphas, 1.0)
    return primal, np.mean(r * (y[:, None] - r / 2), axis=0)


def run(options: Options) -> Iterator[Table]:
    contestants = options.contestants(DIGITS if options.sweep else [OURS, *DIGITS], require_peer)
    times: dict[str, dict[str, float]] = {}
    rows = []
    for name, problem in options.load(SETS):
        _, optimum = objectives(problem, path(OURS, problem, REFERENCE_TOL, repeat=False)[1])
        for contestant in contestants:
            digits = 6 if contestant == OURS else DIGITS[contestant][list(SETS).index(name)]
            trials = {digits: _trial(contestant, problem, digits, optimum, not options.sweep)}
            while options.sweep and (digits := _next_digits(trials)):
                trials[digits] = _trial(contestant, problem, digits, optimum, repeat=False)
            for digits, (seconds, excess) in sorted(trials.items()):
                shown = [f"over {LIMIT_SECONDS}", BLANK]
                if seconds < math.inf:
                    shown = [f"{seconds:.3f}", f"{excess:.1e}"]
                if seconds < math.inf and excess <= ACCURACY:
                    times.setdefault(name, {})[contestant] = seconds
                rows.append([name, contestant, f"1e-{digits}", *shown])
                progress(", ".join(rows[-1]))
    if not options.sweep:
        yield speed_table("A lasso path of 100 alphas", _against_fastest(times))
    header = ["Set", "Library", "Tolerance", "Seconds", "Worst relative excess"]
    yield Table("The paths, scored by one float64 objective", header, rows)


def _against_fastest(times: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    reduced = {}
    for name, seconds in times.items():
        peers = [value for contestant, value in seconds.items() if contestant != OURS]
        reduced[name] = {OURS: seconds[OURS]} if OURS in seconds else {}
        reduced[name] |= {"fastest peer": min(peers)} if peers else {}
    return reduced


def _trial(
    contestant: str, problem: PathProblem, digits: int, optimum: np.ndarray, repeat: bool
) -> tuple[float, float]:
    """The seconds, and the worst excess over the optimum: infinite and 0 for a stopped run."""
    try:
        seconds, coefs = path(contestant, problem, 10.0**-digits, repeat)
    except TooSlowError:
        return math.inf, 0.0
    if coefs.shape[1] < len(optimum):
        return seconds, math.inf
    return seconds, float(np.max(objectives(problem, coefs)[0] / optimum - 1))


def _next_digits(trials: dict[int, tuple[float, float]]) -> int | None:
    """Tighten until a run is accurate or stopped, and loosen until one is not."""
    if trials[max(trials)][1] > ACCURACY:
        return max(trials) + 1 if max(trials) < np.finfo(float).precision else None
    return min(trials) - 1 if trials[min(trials)][1] <= ACCURACY else None
