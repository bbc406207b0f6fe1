"""`LinearSVC`, `LinearSVR`, `QuantileRegressor` and `HuberRegressor`."""

from functools import partial

from dualfit.core.spec import COSTS, ModelSpec, Traits, in_target_units

_spec = partial(ModelSpec, verifier=f"{__package__}.verify:certify", shards=True, gpu=True)
SPECS = (
    _spec(
        "linear-svc",
        f"{__package__}.estimators.linear_svc:LinearSVC",
        "Linear support vector classifier",
        "classification",
        panels=("coefficients", "margins"),
        traits=Traits(candidates=COSTS),
    ),
    _spec(
        "linear-svr",
        f"{__package__}.estimators.linear_svr:LinearSVR",
        "Linear support vector regression",
        "regression",
        panels=("coefficients",),
        traits=Traits(defaults=in_target_units, candidates=COSTS),
    ),
    _spec(
        "quantile-regressor",
        f"{__package__}.estimators.quantile:QuantileRegressor",
        "Quantile regression",
        "regression",
        panels=("coefficients", "quantile"),
        traits=Traits(
            defaults=lambda *_: {"alpha": 0.0},  # At 1, every standardised coefficient is 0.
            candidates=("alpha", (0.1, 0.03, 0.01, 0.003, 0.001, 0.0001, 0.0)),
            unpenalised=True,
        ),
    ),
    ModelSpec(
        "huber-regressor",
        f"{__package__}.estimators.huber:HuberRegressor",
        "Huber regression",
        "regression",
        f"{__package__}.verify:certify_huber",
        panels=("coefficients",),
        traits=Traits(candidates=("epsilon", (3.0, 2.0, 1.5, 1.35, 1.1)), unpenalised=True),
    ),
)
