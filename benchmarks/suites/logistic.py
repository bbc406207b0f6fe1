"""L2 logistic regression at C = 1, against scikit-learn's solvers, intelex and liblinear.

liblinear penalises the intercept, so it is scored against the optimum of its own problem. The
optimum is taken to be dualfit's answer, which can only favour a peer. `--sweep` races every solver
on every set, and lets the first one finish.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

import dualfit
from benchmarks.contestants import Settings, estimator_class, own_code_only
from benchmarks.datasets import (
    Labelled,
    Matrix,
    dense_libsvm,
    fashion_mnist,
    news20_halves,
    two_classes,
)
from benchmarks.objectives import logistic_objective
from benchmarks.options import Options
from benchmarks.race import Entrant, certified, race, tables
from benchmarks.report import Table
from benchmarks.timing import warm_up_rows


def _fashion() -> Labelled:
    images, classes = fashion_mnist()
    return images / 255.0, classes


SETS = {
    **{name: partial(two_classes, name) for name in ("a9a", "w8a", "ijcnn1", "cod-rna")},
    "news20": news20_halves,
    "usps": partial(dense_libsvm, "usps.xz"),
    "letter": partial(dense_libsvm, "letter.scale.xz"),
    "fashion": _fashion,
}
# Each with a `tol` that is too loose, from which to start.
SOLVERS = {
    ("intelex", "lbfgs"): 30,
    ("liblinear", "primal"): 0.1,
    ("liblinear", "dual"): 10,
    ("sklearn", "newton-cg"): 0.01,
    ("sklearn", "newton-cholesky"): 0.01,
    ("sklearn", "lbfgs"): 1e-3,
    ("sklearn", "liblinear"): 0.1,
    ("intelex", "newton-cg"): 30,
    ("sklearn", "sag"): 0.1,
    ("sklearn", "saga"): 0.1,
}
# Where fits take minutes, only the two likeliest winners run.
SHORTLISTS = {"fashion": {("sklearn", "newton-cg"): 1e-6, ("intelex", "lbfgs"): 0.1}}
MOST_DENSE_COLUMNS = 1000


def run(options: Options) -> Iterator[Table]:
    libraries = options.contestants(dict(SOLVERS.keys()))
    races = {}
    for name, data in options.load(SETS):
        seconds, model = certified(dualfit.LogisticRegression(), data, _some_rows(*data))
        solvers = SOLVERS if options.sweep else SHORTLISTS.get(name, SOLVERS)
        solvers = {pair: tol for pair, tol in solvers.items() if pair[0] in libraries}
        races[name] = race(name, seconds, _entrants(solvers, data, model), options.sweep)
    yield from tables("LogisticRegression().fit", races)


def _entrants(
    solvers: dict[tuple[str, str], float], data: Labelled, ours: Any
) -> Iterator[Entrant]:
    (X, y), binary = data, len(ours.classes_) == 2
    narrow, optima = X.shape[1] <= MOST_DENSE_COLUMNS, {}
    optima[False] = logistic_objective(ours, X, y)
    storages = ["sparse"] * sparse.issparse(X) + ["dense"] * narrow
    for (library, solver), storage in product(solvers, storages):
        own_problem = "liblinear" in (library, solver)
        if (
            (own_problem and not (binary and storage == storages[0]))
            or (solver == "newton-cholesky" and not narrow)
            or (library == "intelex" and storage == "sparse")  # It hands those to scikit-learn.
        ):
            continue
        if own_problem not in optima:
            optima[True] = _liblinear_optimum(X, y)
        excess = partial(_excess, data, own_problem, optima[own_problem])
        storage = "sparse" if library == "liblinear" else storage
        prepare = partial(_prepare, library, solver, storage, X, y)
        yield Entrant(library, f"{solver}, {storage}", prepare, excess, solvers[library, solver])


def _excess(data: Labelled, own_problem: bool, optimum: float, model: Any) -> float:
    return logistic_objective(model, *data, penalised_intercept=own_problem) / optimum - 1


def _liblinear_optimum(X: Matrix, y: np.ndarray) -> float:
    X = sparse.hstack([sparse.csr_matrix(X), np.ones((len(y), 1))], format="csr")
    _, model = certified(dualfit.LogisticRegression(fit_intercept=False), (X, y), _some_rows(X, y))
    return logistic_objective(model, X, y)


def _some_rows(X: Matrix, y: np.ndarray) -> Labelled:
    rows = warm_up_rows(len(y))
    return X[rows], y[rows]


def _prepare(
    library: str, solver: str, storage: str, X: Matrix, y: np.ndarray
) -> Callable[[float], Any]:
    X = Settings(storage, "float64", 0).convert(X)
    fit = partial(_liblinear if library == "liblinear" else partial(_drop_in, library), solver)
    os.environ["SKLEARNEX_PREVIEW"] = "1"  # Otherwise intelex hands newton-cg to scikit-learn.
    with own_code_only(library):
        fit(*_some_rows(X, y), 0.1)
    return partial(fit, X, y)


def _drop_in(library: str, solver: str, X: Matrix, y: np.ndarray, tol: float) -> Any:
    model = estimator_class(library, "linear_model", "LogisticRegression")
    return model(solver=solver, tol=tol, max_iter=100_000, random_state=0).fit(X, y)


def _liblinear(solver: str, X: Matrix, y: np.ndarray, tol: float) -> Any:
    from liblinear.liblinearutil import train

    model = train(y, X, f"-s {0 if solver == 'primal' else 7} -c 1 -B 1 -e {tol} -q")
    w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,)) * model.get_labels()[0]
    return SimpleNamespace(coef_=w[None, :-1], intercept_=w[-1:])
