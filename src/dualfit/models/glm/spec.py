"""Logistic, Poisson, Gamma and Tweedie regression."""

from dataclasses import replace
from functools import partial
from typing import Any

from dualfit.core.spec import ModelSpec, Params, Traits, three_digits


def _light_penalty(power: float | None, y: Any, given: Params, searched: bool) -> Params:
    """A ten-thousandth of the loss's curvature, whatever the target's unit. It moves a category
    with 1% of the rows by about 1%, and keeps one whose targets are all 0 finite."""
    import numpy as np

    defaults = {"power": 1.5} if power is None and np.min(y) >= 0 < np.max(y) else {}
    power = (defaults | given).get("power", power or 0)
    if searched or not (isinstance(power, int | float) and 0 <= power <= 3):
        return defaults
    mean = float(np.mean(y))
    unit = mean ** (2 - power) if mean > 0 and (power or given.get("link") == "log") else 1.0
    return defaults | {"alpha": three_digits(1e-4 * unit)}


def _costs(*_: int) -> Params:
    """Accuracy ties over many values of `C`, of which most would spoil the probabilities."""
    return {"Cs": [three_digits(10 ** (k / 2)) for k in range(-7, 7)], "scoring": "neg_log_loss"}


def _traits(power: float | None) -> Traits:
    """Without a search of its own, `--tune` multiplies the default `alpha` by the candidates."""
    factors = (10_000, 3000, 1000, 300, 100, 30, 10, 1, 0.1)
    return Traits(defaults=partial(_light_penalty, power), candidates=("alpha", factors))


_spec = partial(
    ModelSpec,
    task="regression",
    verifier=f"{__package__}.verify:certify",
    panels=("coefficients", "ratios"),
    sklearn_tol=1e-6,
    shards=True,
    gpu=True,
    offset=True,
)
_REGRESSORS = f"{__package__}.estimators.regressors"
_LOGISTIC = _spec(
    "logistic-regression",
    f"{__package__}.estimators.logistic:LogisticRegression",
    "Logistic regression",
    task="classification",
    traits=Traits(grids=_costs),
)
SPECS: tuple[ModelSpec, ...] = (
    _LOGISTIC,
    _spec(
        "poisson-regressor",
        f"{_REGRESSORS}:PoissonRegressor",
        "Poisson regression",
        traits=_traits(1),
    ),
    _spec(
        "gamma-regressor", f"{_REGRESSORS}:GammaRegressor", "Gamma regression", traits=_traits(2)
    ),
    _spec(
        "tweedie-regressor",
        f"{_REGRESSORS}:TweedieRegressor",
        "Tweedie regression",
        traits=_traits(None),
    ),
)
SPECS += tuple(
    replace(search, verifier=f"{__package__}.verify:certify_search")
    for search in (
        _LOGISTIC.search(f"{__package__}.cv.logistic:LogisticRegressionCV", "scores_on_grid", 1e-6),
        SPECS[-1].search(f"{__package__}.cv.tweedie:TweedieRegressorCV", "scores_by_alpha"),
    )
)
FUNCTIONS = (f"{__package__}.paths:glm_path",)
