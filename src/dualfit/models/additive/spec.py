"""Additive models."""

from functools import partial

from dualfit.core.spec import ModelSpec, Traits

_spec = partial(
    ModelSpec,
    verifier=f"{__package__}.verify:certify",
    panels=("terms", "standard_errors"),
    traits=Traits(chooses_alpha_unless=frozenset({"alpha"}), unpenalised=True),
    offset=True,
)
SPECS = (
    _spec(
        "additive-classifier",
        f"{__package__}.estimators.classifier:AdditiveClassifier",
        "Additive logistic regression",
        "classification",
    ),
    _spec(
        "additive-regressor",
        f"{__package__}.estimators.regressor:AdditiveRegressor",
        "Additive regression",
        "regression",
    ),
)
