"""For each of our estimators, scikit-learn's class with its parameters and fitted attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import LabelBinarizer, StandardScaler

from dualfit.core.spec import ModelSpec
from dualfit.interop.compact import PER_ROW
from dualfit.interop.counterparts.kernels import (
    callable_kernel,
    named_kernel,
    no_counterpart,
    require_dense,
)
from dualfit.interop.counterparts.svm import svm_parameters, svm_state
from dualfit.io.registry import ESTIMATORS
from dualfit.kernels import Custom, Kernel
from dualfit.models import SPECS

# Where scikit-learn has the classes of each of our families.
_MODULES = {
    "elastic_net": "linear_model",
    "gaussian_process": "gaussian_process",
    "glm": "linear_model",
    "kernel_ridge": "kernel_ridge",
    "kernel_svm": "svm",
    "least_squares": "linear_model",
    "piecewise": "linear_model",
}
# These steer a solver, and mean something else to the other library's.
SOLVER_PARAMETERS = frozenset({"cache_size", "max_iter", "solver", "tol", "verbose", "warm_start"})
_DOCUMENTED = re.compile(r"^\s*([A-Za-z]\w*_) ?:", re.MULTILINE)
# What predictions need. `python -OO` leaves no docstring to name the rest.
_ESSENTIAL = (
    *("coef_", "intercept_", "classes_", "n_features_in_", "feature_names_in_"),
    *("X_fit_", "dual_coef_", "offset_", "kernel_", "L_"),
)


def family_of(spec: ModelSpec) -> str:
    return spec.path.split(".")[2]


@cache
def sklearn_class(key: str) -> type[Any] | None:
    """The class of the same name, if scikit-learn has one."""
    spec = SPECS[key]
    module = "svm" if spec.name.startswith("LinearSV") else _MODULES.get(family_of(spec))
    return getattr(import_module(f"sklearn.{module}"), spec.name, None) if module else None


def sklearn_estimator(model: Any, replace: Callable[[Any], Any]) -> Any:
    """A search that scikit-learn lacks gives way to the model that it chose."""
    spec = SPECS[str(ESTIMATORS.name_of(model))]
    kind = sklearn_class(spec.key)
    if kind is None and hasattr(model, "best_estimator_"):
        plain = sklearn_estimator(model.best_estimator_, replace)
        if hasattr(model, "feature_names_in_"):
            vars(getattr(plain, "regressor_", plain))["feature_names_in_"] = model.feature_names_in_
        return plain
    if kind is None and (spec.tunes is None or (kind := sklearn_class(spec.tunes.key)) is None):
        raise no_counterpart(spec.name)
    plain, defaults = kind(), vars(type(model)())
    for name in defaults.keys() & plain.get_params().keys() - SOLVER_PARAMETERS - {"n_jobs"}:
        value, default = getattr(model, name), defaults[name]
        if type(value) is not type(default) or not np.array_equal(value, default):
            setattr(plain, name, value)
    if kind.__name__ != spec.name:
        chosen = getattr(model, "best_params_", {})
        vars(plain).update({name: chosen[name] for name in chosen.keys() & vars(plain).keys()})
    if hasattr(plain, "kernel"):
        vars(plain).update(_kernel_parameters(model, family_of(spec), replace))
    for name, value in plain.get_params(deep=False).items():
        setattr(plain, name, replace(value))
    if not hasattr(model, "certificate_"):
        return plain
    adopt_fit(plain, model, replace)
    for name in PER_ROW:
        vars(plain).pop(name, None)
    if family_of(spec) == "kernel_ridge" and np.any(model.intercept_):
        return _with_intercept(plain, model.intercept_)
    return plain


def adopt_fit(plain: Any, model: Any, replace: Callable[[Any], Any], exact: bool = True) -> None:
    """Give `plain` the fitted attributes that its class documents, and its private ones."""
    kind, family = type(plain), family_of(SPECS[str(ESTIMATORS.name_of(model))])
    state = {}
    for name in _DOCUMENTED.findall(kind.__doc__ or "") or _ESSENTIAL:
        own = name == "kernel_" and family != "gaussian_process"
        if not (own or hasattr(kind, name)) and (value := getattr(model, name, kind)) is not kind:
            state[name] = replace(value)
    if family == "kernel_svm":
        state |= svm_state(model, exact)
    elif family == "gaussian_process":
        used = model.sample_weight_ > 0
        state |= {name: getattr(model, name)[used] for name in ("X_train_", "y_train_", "alpha_")}
        state |= {"_y_train_mean": model.y_mean_, "_y_train_std": model.y_std_}
    elif family == "glm" and hasattr(plain, "_get_loss"):
        state["_base_loss"] = plain._get_loss()
    elif hasattr(model, "multilabel_"):
        labels = np.eye(len(model.classes_), dtype=int) if model.multilabel_ else model.classes_
        state["_label_binarizer"] = LabelBinarizer(pos_label=1, neg_label=-1).fit(labels)
    vars(plain).update(state)


def _kernel_parameters(model: Any, family: str, replace: Callable[[Any], Any]) -> dict[str, Any]:
    kernel = getattr(model, "kernel_", model.kernel)
    if family == "gaussian_process":
        return {"kernel": None if isinstance(kernel, str) else replace(kernel)}
    if not isinstance(kernel, Kernel):  # It is not fitted.
        return {}
    if family == "kernel_svm":
        return svm_parameters(kernel)
    if isinstance(kernel, Custom) and not isinstance(model.kernel, Kernel):
        return {}  # The user's function of two rows.
    if params := named_kernel(kernel):
        return params
    require_dense(kernel, sparse.issparse(getattr(model, "X_fit_", None)))
    return {"kernel": callable_kernel(kernel), "gamma": None}


def _with_intercept(ridge: Any, intercept: Any) -> Any:
    """scikit-learn's kernel ridge has none, so it predicts a target that was centred by it."""
    from sklearn.base import clone
    from sklearn.compose import TransformedTargetRegressor  # Seldom needed.

    whole = TransformedTargetRegressor(clone(ridge), transformer=StandardScaler(with_std=False))
    whole.transformer_ = clone(whole.transformer).fit(np.reshape(intercept, (1, -1)))
    whole.regressor_, whole._training_dim = ridge, ridge.dual_coef_.ndim
    return whole
