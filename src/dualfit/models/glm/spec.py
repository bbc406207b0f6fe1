"""Logistic, Poisson, Gamma and Tweedie regression."""

from dataclasses import replace
from functools import partial

from dualfit.core.spec import COSTS, ModelSpec, Traits

_spec = partial(
    ModelSpec,
    task="regression",
    verifier=f"{__package__}.verify:certify",
    panels=("coefficients", "ratios"),
    traits=Traits(candidates=("alpha", (1, 0.1, 0.01, 0.001, 0.0001))),
    sklearn_tol=1e-6,
    shards=True,
    offset=True,
)
_REGRESSORS = f"{__package__}.estimators.regressors"
_LOGISTIC = _spec(
    "logistic-regression",
    f"{__package__}.estimators.logistic:LogisticRegression",
    "Logistic regression",
    task="classification",
    traits=Traits(candidates=COSTS),
)
SPECS: tuple[ModelSpec, ...] = (
    _LOGISTIC,
    _spec("poisson-regressor", f"{_REGRESSORS}:PoissonRegressor", "Poisson regression"),
    _spec("gamma-regressor", f"{_REGRESSORS}:GammaRegressor", "Gamma regression"),
    _spec("tweedie-regressor", f"{_REGRESSORS}:TweedieRegressor", "Tweedie regression"),
)
SPECS += tuple(
    replace(search, verifier=f"{__package__}.verify:certify_search")
    for search in (
        _LOGISTIC.search(f"{__package__}.cv.logistic:LogisticRegressionCV", "scores_on_grid", 1e-6),
        SPECS[-1].search(f"{__package__}.cv.tweedie:TweedieRegressorCV", "scores_by_alpha"),
    )
)
FUNCTIONS = (f"{__package__}.paths:glm_path",)
