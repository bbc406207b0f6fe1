"""`KernelRidge` and `KernelRidgeCV`."""

from dualfit.core.spec import ModelSpec, Traits

_RIDGE = ModelSpec(
    "kernel-ridge",
    f"{__package__}.estimators:KernelRidge",
    "Kernel ridge regression",
    "regression",
    f"{__package__}.verify:certify",
    panels=("kernel", "standard_errors"),
    traits=Traits(
        defaults=lambda *_: {"kernel": "rbf", "fit_intercept": True},
        tuning_rows=6000,  # The time grows with their square, and the choice moves slowly.
    ),
    sklearn_tol=1e-6,
    gpu=True,
)
SPECS = (_RIDGE, _RIDGE.search(f"{__package__}.cv:KernelRidgeCV", "scores_on_grid"))
