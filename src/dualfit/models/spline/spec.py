"""`SmoothingSpline`."""

from dualfit.core.spec import ModelSpec, Traits

SPECS = (
    ModelSpec(
        "smoothing-spline",
        f"{__package__}.estimators:SmoothingSpline",
        "Smoothing spline",
        "regression",
        f"{__package__}.verify:certify",
        panels=("smoothing",),
        traits=Traits(chooses_alpha_unless=frozenset({"alpha", "df"}), one_column=True),
    ),
)
