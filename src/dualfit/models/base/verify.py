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
from dualfit.selection.folds import Sample, transformed

# By package and class: its spec, and the `tol` to use if the model's own is not a relative gap.
_CHECKS = {f"dualfit.{spec.name}": (spec, None) for spec in SPECS.values()} | {
    f"sklearn.{spec.name}": (spec, spec.sklearn_tol) for spec in SPECS.values() if spec.sklearn_tol
}


def verify(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    tol: float | None = None,
    *,
    offset: Any = None,
) -> Certificate:
    """Certify a fitted model, also inside a pipeline or a search, against its training data.

    The status is `optimal` if the relative gap is within `tol`, and otherwise `unverified` (or
    `nonconvex`). `tol` defaults to the model's own, and for a scikit-learn model to the default of
    dualfit's class of that name. A model that was fitted with an `offset` needs the same one here.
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
