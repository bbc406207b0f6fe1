"""`GaussianProcessRegressor`."""

from dualfit.core.spec import ModelSpec, Traits

SPECS = (
    ModelSpec(
        "gaussian-process",
        f"{__package__}.estimators:GaussianProcessRegressor",
        "Gaussian process regression",
        "regression",
        f"{__package__}.verify:certify",
        panels=("kernel", "standard_errors"),
        traits=Traits(
            defaults=lambda *_: {"kernel": "matern", "normalize_y": True, "block_size": 1000}
        ),
        sklearn_tol=1e-6,
        gpu=True,
    ),
)
