"""`LinearRegression`, `Ridge`, `RidgeClassifier` and their searches."""

from functools import partial

from dualfit.core.spec import ModelSpec, Params, Traits, three_digits


def _alphas(rows: int, _: int) -> Params:
    return {"alphas": [three_digits(rows * 10 ** (k / 4 - 7)) for k in range(41)]}


_spec = partial(
    ModelSpec,
    task="regression",
    verifier=f"{__package__}.verify:certify",
    sklearn_tol=1e-6,
    shards=True,
    gpu=True,
)
_RIDGE = _spec(
    "ridge",
    f"{__package__}.estimators.ridge:Ridge",
    "Ridge regression",
    panels=("coefficients", "ridge_path"),
    traits=Traits(grids=_alphas),
)
_CLASSIFIER = _spec(
    "ridge-classifier",
    f"{__package__}.estimators.ridge_classifier:RidgeClassifier",
    "Ridge classifier",
    task="classification",
    panels=("coefficients",),
    traits=Traits(grids=_alphas),
)
SPECS = (
    _spec(
        "linear-regression",
        f"{__package__}.estimators.linear_regression:LinearRegression",
        "Least squares",
        panels=("coefficients", "confidence_band"),
        traits=Traits(unpenalised=True),
    ),
    _RIDGE,
    _RIDGE.search(f"{__package__}.cv:RidgeCV", "scores_left_out", sklearn_tol=1e-6),
    _CLASSIFIER,
    _CLASSIFIER.search(
        f"{__package__}.classifier_cv:RidgeClassifierCV", "scores_left_out", sklearn_tol=1e-6
    ),
)
