"""Poisson and Tweedie regression on the car claims, against glum and scikit-learn; and growth.

The claims are per unit of exposure, which weighs the rows. The columns are the six rating columns
and their pairwise interactions. glum may also take them as categories.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import TweedieRegressor

import dualfit
from benchmarks.contestants import OURS
from benchmarks.datasets import data_file
from benchmarks.objectives import tweedie_objective
from benchmarks.options import Options
from benchmarks.race import Entrant, certified, race, tables
from benchmarks.report import BLANK, Table, progress
from benchmarks.timing import warm_up_rows

ALPHA = 1e-4
CATEGORIES = ["veh_body", "veh_age", "gender", "area", "agecat"]
SOLVERS = [
    ("glum", "irls-ls", "sparse"),
    ("glum", "irls-ls", "categories"),
    ("glum", "irls-ls", "dense"),
    ("glum", "irls-cd", "categories"),
    ("glum", "lbfgs", "categories"),
    ("sklearn", "newton-cholesky", "sparse"),
    ("sklearn", "newton-cholesky", "dense"),
    ("sklearn", "lbfgs", "sparse"),
]
ROWS = (10**4, 10**5, 10**6)


class Claims(NamedTuple):
    """``X`` is ``frame`` with an indicator for each category."""

    frame: pd.DataFrame
    X: sparse.csr_matrix
    y: np.ndarray
    weights: np.ndarray
    power: float


@cache
def _rating_columns() -> tuple[pd.DataFrame, pd.DataFrame, sparse.csr_matrix]:
    table = pd.read_csv(data_file("tables/car_claims.csv.xz"))
    levels = table[CATEGORIES].astype(str)
    pairs = {f"{a}:{b}": levels[a] + ":" + levels[b] for a, b in combinations(CATEGORIES, 2)}
    values = pd.get_dummies(levels).mul(table.veh_value, axis=0).add_prefix("veh_value:")
    categories = levels.assign(**pairs).astype("category")
    frame = pd.concat([table.veh_value, values, categories], axis=1)
    return table, frame, sparse.csr_matrix(pd.get_dummies(frame).to_numpy(float))


def _claims(target: str, power: float) -> Claims:
    table, frame, X = _rating_columns()
    return Claims(frame, X, (table[target] / table.exposure).values, table.exposure.values, power)


def _drawn(name: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """20 normal columns, and targets from the model's own distribution."""
    rng = np.random.default_rng(0)
    beta, X = rng.normal(size=20) / 5, rng.normal(size=(rows, 20))
    eta = X @ beta
    if name == "LogisticRegression":
        return X, eta > rng.logistic(size=rows)
    return X, rng.poisson(np.exp(eta)).astype(float)


CLAIMS = {
    "poisson": partial(_claims, "numclaims", 1.0),
    "tweedie": partial(_claims, "claimcst0", 1.5),
}
GROWING = {
    "logistic-growth": lambda: dualfit.LogisticRegression(),
    "poisson-growth": lambda: dualfit.PoissonRegressor(alpha=ALPHA),
}
SETS = CLAIMS | GROWING


def run(options: Options) -> Iterator[Table]:
    libraries, races = options.contestants(["glum", "sklearn"]), {}
    for name, claims in options.load(CLAIMS):
        _, X, y, weights, power = claims
        model, rows = dualfit.TweedieRegressor(power=power, alpha=ALPHA), warm_up_rows(len(y))
        seconds, model = certified(model, (X, y, weights), (X[rows], y[rows], weights[rows]))
        excess = partial(_excess, claims, _objective(claims, model))
        start = 0.3 * np.average(y, weights=weights) ** (2 - power)  # The gradient's units.
        entrants = [
            Entrant(peer, ", ".join(rest), partial(_prepare, claims, peer, *rest), excess, start)
            for peer, *rest in SOLVERS
            if peer in libraries
        ]
        races[name] = race(name, seconds, entrants, options.sweep)
    yield from tables(f"The car claims at alpha={ALPHA:g}", races)
    if options.contestants([OURS]):
        yield _growth(options)


def _objective(claims: Claims, model: Any) -> float:
    return tweedie_objective(model, claims.X, claims.y, claims.weights, claims.power, ALPHA)


def _excess(claims: Claims, optimum: float, model: Any) -> float:
    return _objective(claims, model) / optimum - 1


def _prepare(claims: Claims, library: str, solver: str, storage: str) -> Callable[[float], Any]:
    frame, X, y, weights, power = claims
    shared = {"alpha": ALPHA, "solver": solver, "max_iter": 100_000}
    X = frame if storage == "categories" else X.toarray() if storage == "dense" else X
    if library == "glum":
        from glum import GeneralizedLinearRegressor, TweedieDistribution

        X = X.tocsc() if storage == "sparse" else X
        family = "poisson" if power == 1 else TweedieDistribution(power)

    def fit(tol: float, rows: Any = None) -> Any:
        if library == "glum":
            model = GeneralizedLinearRegressor(family=family, gradient_tol=tol, **shared)
        else:
            model = TweedieRegressor(power=power, tol=tol, **shared)
        arguments = (X, y, weights) if rows is None else (X[rows], y[rows], weights[rows])
        return model.fit(*arguments)

    fit(0.1, slice(3000))
    return fit


def _growth(options: Options) -> Table:
    table = []
    for name, model in options.load(GROWING):
        before, kind = None, type(model).__name__
        for rows in ROWS:
            seconds, _ = certified(model, _drawn(kind, rows), _drawn(kind, ROWS[0]))
            progress(f"{name}, {rows:,} rows: {seconds:.3f} s")
            growth = f"{seconds / before:.1f}×" if before else BLANK
            table.append([kind, f"{rows:,}", f"{seconds:.3f}", growth])
            before = seconds
    return Table("Ten times the rows", ["Model", "Rows", "Seconds", "Growth"], table)
