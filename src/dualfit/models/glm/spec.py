"""Logistic, Poisson, Gamma and Tweedie regression."""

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
SPECS = (
    _LOGISTIC,
    _spec("poisson-regressor", f"{_REGRESSORS}:PoissonRegressor", "Poisson regression"),
    _spec("gamma-regressor", f"{_REGRESSORS}:GammaRegressor", "Gamma regression"),
    _spec("tweedie-regressor", f"{_REGRESSORS}:TweedieRegressor", "Tweedie regression"),
)
