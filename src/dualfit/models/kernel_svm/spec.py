"""The five kernel SVMs, `SVCCV` and `SVRCV`."""

from functools import partial
from typing import Any

from dualfit.core.spec import COSTS, ModelSpec, Params, Traits, in_target_units, three_digits


def _svr_defaults(y: Any, given: Params, searched: bool) -> Params:
    if searched:  # `SVRCV` scales its own.
        return {}
    defaults = in_target_units(y, given, searched)
    return defaults | {"epsilon": three_digits(defaults["C"] / 10)}


_CLASSES = f"{__package__}.estimators"
_spec = partial(
    ModelSpec,
    verifier=f"{__package__}.verify:certify",
    panels=("coefficients", "kernel", "support_vectors", "margins"),
    sklearn_tol=1e-4,
    gpu=True,
)
_SVC = _spec("svc", f"{_CLASSES}.svc:SVC", "Support vector classifier", "classification")
_SVR = _spec(
    "svr",
    f"{_CLASSES}.svr:SVR",
    "Support vector regression",
    "regression",
    traits=Traits(defaults=_svr_defaults),
)
SPECS = (
    _SVC,
    _SVC.search(f"{__package__}.cv:SVCCV", "scores_on_grid"),
    _SVR,
    _SVR.search(f"{__package__}.cv:SVRCV", "scores_on_grid"),
    _spec(
        "nu-svc",
        f"{_CLASSES}.svc:NuSVC",
        "ν-support vector classifier",
        "classification",
        traits=Traits(candidates=("nu", (0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02))),
    ),
    _spec(
        "nu-svr",
        f"{_CLASSES}.svr:NuSVR",
        "ν-support vector regression",
        "regression",
        traits=Traits(defaults=in_target_units, candidates=COSTS),
    ),
    _spec(
        "one-class-svm",
        f"{_CLASSES}.one_class:OneClassSVM",
        "One-class support vector machine",
        "outliers",
    ),
)
