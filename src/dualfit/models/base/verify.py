"""Fresh certificates from a model's public attributes, with plain products and no solver code."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dualfit.core.certificate import Certificate
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_number
from dualfit.inputs.weights import sample_weights
from dualfit.models import SPECS
from dualfit.models.base.docstrings import documented
from dualfit.selection.folds import Sample, transformed

# By package and class: its spec, and the `tol` to use if the model's own is not a relative gap.
_CHECKS = {f"dualfit.{spec.name}": (spec, None) for spec in SPECS.values()} | {
    f"sklearn.{spec.name}": (spec, spec.sklearn_tol) for spec in SPECS.values() if spec.sklearn_tol
}


@documented()
def verify(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    tol: float | None = None,
    *,
    offset: Any = None,
) -> Certificate:
    """Check how close a fitted model is to the best possible one, on its training data.

    It recomputes the proof from the data, and also takes many of scikit-learn's own models.

    Parameters
    ----------
    model : estimator
        A fitted model, also inside a pipeline or a search.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows that it was fitted to.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their targets or classes, if the model has any.
    sample_weight : array-like of shape (n_samples,)
        The weights that it was fitted with.
    tol : float
        The relative duality gap that counts as `optimal`. By default the model's own, and for a
        scikit-learn model the default of dualfit's class of that name.
    offset : array-like of shape (n_samples,) or (n_samples, n_classes)
        A model that was fitted with an offset needs the same one here.

    Returns
    -------
    certificate : Certificate
        Its status is `optimal` if the relative gap is within `tol`, and otherwise `unverified` (or
        `nonconvex`).

    Examples
    --------
    >>> from dualfit import Ridge, verify
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> model = Ridge().fit(X, y)
    >>> print(verify(model, X, y).status, verify(model, X, [5, 3, 1]).status)
    optimal unverified
    """
    X, y = to_host(X), to_host(y)
    while isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    if hasattr(model, "best_estimator_"):  # A search is as good as the model that it chose.
        if (preprocessor := getattr(model, "preprocessor_", None)) is not None:
            sample = Sample(X, np.asarray(y), sample_weights(sample_weight, len(y)))
            X, y, sample_weight = sample.take(kept := np.flatnonzero(sample.weights))
            offset = None if offset is None else np.asarray(offset)[kept]
            X = transformed(preprocessor, X)
        return verify(model.best_estimator_, X, y, sample_weight, tol, offset=offset)
    names = (f"{kind.__module__.split('.')[0]}.{kind.__name__}" for kind in type(model).__mro__)
    known = next((name for name in names if name in _CHECKS), None)
    if known is None:
        raise ValueError(
            f"model is a {type(model).__name__}, but verify takes only {', '.join(_CHECKS)}."
        )
    check_is_fitted(model)
    spec, default = _CHECKS[known]
    tol = require_number("tol", (default or model.tol) if tol is None else tol, at_least=0)
    if offset is not None and not spec.offset:
        raise ValueError(f"offset was given, but a {type(model).__name__} takes none.")
    given = {} if offset is None else {"offset": offset}
    certificate: Certificate = resolve_name(spec.verifier)(model, X, y, sample_weight, tol, **given)
    return certificate
