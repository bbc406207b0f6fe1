"""One call on one of scikit-learn's estimators, made by ours of the same name."""

from __future__ import annotations

import inspect
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from dualfit.core.arrays import dense
from dualfit.core.certificate import Certificate, Status
from dualfit.inputs.class_pairs import by_pair
from dualfit.interop.counterparts.estimators import SOLVER_PARAMETERS, adopt_fit
from dualfit.io.registry import ESTIMATORS
from dualfit.kernels.by_name import chosen_kernel

REFUSALS = (ValueError, TypeError, MemoryError)

# Plain data under a private name, so that the model unpickles without dualfit.
_CERTIFICATE = "_dualfit_certificate"
# scikit-learn's defaults for parameters that it is retiring or changing.
_UNSET = ("deprecated", "warn")
# LIBSVM's own tolerance on a decision value, and a relative gap that usually meets it.
_DECISION_TOLERANCE, _TIGHT_GAP = 1e-3, 1e-9
# Below this many kernel values, LIBSVM has predicted before our threads have started.
_FEWEST_KERNEL_VALUES = 20_000


class KeptCertificate:
    """`certificate_` of a model that dualfit fitted. An attribute of that name comes first."""

    def __get__(self, model: Any, _: Any = None) -> Any:
        if model is None:
            return self
        fields, coefficients = vars(model).get(_CERTIFICATE, (None, None))
        # A fit that scikit-learn made since, perhaps in another process, has other coefficients.
        if fields is None or coefficients != _checksum(model):
            raise AttributeError(f"dualfit did not fit this {type(model).__name__}")
        return _certificate(**fields)


def _checksum(model: Any) -> int:
    name = next(name for name in ("coef_", "dual_coef_", "alpha_") if name in vars(model))
    values = vars(model)[name]
    return zlib.crc32((values.data if sparse.issparse(values) else values).tobytes())


def _certificate(status: str, parts: Any, **fields: Any) -> Certificate:
    return Certificate(
        status=Status(status), parts=tuple(_certificate(**p) for p in parts), **fields
    )


def forget(model: Any) -> None:
    vars(model).pop(_CERTIFICATE, None)


def fit(
    model: Any, key: str, original: Callable[..., Any], arguments: Any, keywords: Any
) -> Certificate:
    """Fit `model` with our solver, or raise one of `REFUSALS` and leave it as it was."""
    given = inspect.signature(original).bind(model, *arguments, **keywords).arguments
    del given["self"]
    given |= given.pop("params", {})
    given.pop("check_input", None)
    if sklearn.get_config()["array_api_dispatch"]:
        raise ValueError("array API dispatch is on")
    if vars(model).get("_skl_callbacks"):
        raise ValueError("it has callbacks")
    model._validate_params()
    if isinstance(getattr(model, "cv", None), Iterator):  # scikit-learn may need it after us.
        model.cv = list(model.cv)
    ours = ESTIMATORS.class_of(key)(**_parameters(model))
    ours.fit(**given)
    if getattr(model, "solver", None) == "liblinear" and len(ours.classes_) > 2:
        raise ValueError("liblinear has no multinomial model")
    if getattr(model, "kernel", None) == "linear" and hasattr(ours, "support_"):
        if _dual_error(ours) > _DECISION_TOLERANCE:
            ours.set_params(tol=_TIGHT_GAP, warm_start=True).fit(**given)
        if (error := _dual_error(ours)) > _DECISION_TOLERANCE:
            raise ValueError(f"its multipliers give the decision values only to {error:.1g}")
    fitted = object.__new__(type(model))
    vars(fitted).update(model.get_params(deep=False))
    adopt_fit(fitted, ours, lambda value: value, exact=False)
    for name in [name for name in vars(model) if name.endswith("_") and name[0] != "_"]:
        delattr(model, name)
    vars(model).update(vars(fitted))
    vars(model)[_CERTIFICATE] = asdict(ours.certificate_, dict_factory=_plain), _checksum(model)
    certificate: Certificate = ours.certificate_
    return certificate


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value.value if name == "status" else value for name, value in fields}


def _parameters(model: Any) -> dict[str, Any]:
    """Those that say which problem to solve."""
    params = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in SOLVER_PARAMETERS and not (isinstance(value, str) and value in _UNSET)
    }
    if hasattr(model, "shrinking") and callable(model.kernel):
        raise ValueError("its kernel is a function, which expects all the training rows")
    if getattr(model, "warm_start", False):
        raise ValueError("with warm_start, a fit may be meant as one step")
    return params


def _dual_error(svm: Any) -> float:
    """scikit-learn predicts from the multipliers, which give `coef_` only to within the gap."""
    by_class = np.split(np.arange(len(svm.support_)), np.cumsum(svm.n_support_)[:-1])
    a, vectors = dense(svm.dual_coef_), svm.support_vectors_
    if len(by_class) <= 2:
        weights = vectors.T @ a.T
    else:
        weights = by_pair([vectors[own].T @ a[:, own].T for own in by_class])
    return float(np.abs(vectors @ (weights - dense(svm.coef_).T)).max(initial=0.0))


def our_svm(model: Any, key: str, X: Any) -> Any:
    """Our SVM on the arrays of scikit-learn's fitted one, if it would predict `X` sooner."""
    state = vars(model)
    if _CERTIFICATE not in state or model.kernel not in ("rbf", "poly", "sigmoid"):
        return None
    rows = X.shape[0] if getattr(X, "shape", ()) else 0
    if rows * len(model.support_) < _FEWEST_KERNEL_VALUES or (
        sparse.issparse(X) and not model._sparse
    ):
        return None
    svm = ESTIMATORS.class_of(key)()
    vars(svm).update({name: value for name, value in state.items() if name.endswith("_")})
    for name in {"decision_function_shape", "break_ties"} & vars(svm).keys():
        setattr(svm, name, state[name])
    svm.n_support_ = model.n_support_
    svm.kernel_ = chosen_kernel(
        model.kernel, model._gamma, model.degree, model.coef0, X, np.ones(0)
    )
    return svm
