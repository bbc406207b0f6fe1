"""What `train` must know of a model beyond its class: one entry for each `--model`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualfit.cli.data import Data
from dualfit.models.base.kernel.search import rounded

Params = dict[str, Any]


@dataclass(frozen=True)
class Traits:
    # Where the class's own default would give a useless model of a standardised table. It is given
    # the data, the user's parameters, and whether a CV estimator will run.
    defaults: Callable[[Data, Params, bool], Params] = lambda *_: {}
    # For its CV estimator, where scikit-learn's default grid is too small to call the result tuned.
    grids: Callable[[Data], Params] = lambda _: {}
    # A search compares fits to at most this many rows.
    tuning_rows: int | None = None
    # What --tune tries without a CV estimator, simplest first. Those of `C` multiply its default.
    candidates: tuple[str, tuple[float, ...]] | None = None
    # Its own fit chooses `alpha`, unless one of these is given.
    chooses_alpha_unless: frozenset[str] = frozenset()
    supervised: bool = True
    # Beside an intercept, an indicator for every category would leave it many solutions.
    unpenalised: bool = False
    # It takes one column, and its parameters are in that column's units.
    one_column: bool = False


def _in_target_units(data: Data, given: Params, _: bool) -> Params:
    """An SVR with `C` and `epsilon` times `s` is the SVR of the target divided by `s`, so the
    target itself can stay in its own units. A squared loss has no units to match."""
    spread = rounded(float(np.std(np.asarray(data.y))) or 1.0)
    return {} if "squared" in str(given.get("loss")) else {"C": spread}


def _svr_defaults(data: Data, given: Params, searched: bool) -> Params:
    if searched:  # `SVRCV` scales its own.
        return {}
    defaults = _in_target_units(data, given, searched)
    return defaults | {"epsilon": rounded(defaults["C"] / 10)}


def _ridge_grid(data: Data) -> Params:
    return {"alphas": [rounded(a) for a in data.X.shape[0] * np.logspace(-7, 3, 41)]}


def _path_grid(data: Data) -> Params:
    """With few rows for each column, the smallest penalties only interpolate, and slowly."""
    return {"eps": 1e-4} if data.X.shape[0] > 10 * data.X.shape[1] else {}


_COSTS = ("C", (1e-3, 0.01, 0.1, 1, 10, 100))

TRAITS = {
    "elastic-net": Traits(grids=lambda data: _path_grid(data) | {"l1_ratio": [0.1, 0.5, 0.9, 1.0]}),
    "kernel-ridge": Traits(
        defaults=lambda *_: {"kernel": "rbf", "fit_intercept": True},
        tuning_rows=6000,  # The time grows with their square, and the choice moves slowly.
    ),
    "lasso": Traits(grids=_path_grid),
    "linear-regression": Traits(unpenalised=True),
    "linear-svc": Traits(candidates=_COSTS),
    "linear-svr": Traits(defaults=_in_target_units, candidates=_COSTS),
    "nu-svc": Traits(candidates=("nu", (0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02))),
    "nu-svr": Traits(defaults=_in_target_units, candidates=_COSTS),
    "one-class-svm": Traits(supervised=False),
    "quantile-regressor": Traits(
        defaults=lambda *_: {"alpha": 0.0},  # At 1, every standardised column's coefficient is 0.
        candidates=("alpha", (0.1, 0.03, 0.01, 0.003, 0.001, 0.0001, 0.0)),
        unpenalised=True,
    ),
    "ridge": Traits(grids=_ridge_grid),
    "smoothing-spline": Traits(chooses_alpha_unless=frozenset({"alpha", "df"}), one_column=True),
    "svc": Traits(),
    "svr": Traits(defaults=_svr_defaults),
}
