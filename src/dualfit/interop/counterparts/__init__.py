"""`as_sklearn`: the same predictions from scikit-learn's own classes."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dualfit.interop.counterparts.estimators import sklearn_estimator
from dualfit.interop.counterparts.kernels import callable_kernel, no_counterpart
from dualfit.interop.counterparts.table import sklearn_encoder
from dualfit.interop.nested import Replacer
from dualfit.io.models import last_step, split_model, training_of
from dualfit.io.registry import ESTIMATORS
from dualfit.io.table_encoder import TableEncoder
from dualfit.kernels import Kernel


def as_sklearn(model: Any) -> Any:
    """Convert a model to scikit-learn's own fitted classes, with the same predictions.

    The result pickles and predicts where dualfit is not installed. It has no certificate, and
    lacks the parameters that only dualfit has, so fitting it again may give another model.

    Parameters
    ----------
    model : estimator
        A fitted estimator, or a pipeline, search or meta-estimator that holds some. A threshold
        from `dualfit train --threshold` becomes a `FixedThresholdClassifier`.

    Returns
    -------
    estimator
        A copy that shares nothing with `model`.

    Raises
    ------
    ValueError
        If a part has no counterpart in scikit-learn. The message names it.

    Examples
    --------
    >>> import dualfit
    >>> model = dualfit.Ridge(alpha=0.5).fit([[0], [1], [2]], [1, 3, 5])
    >>> plain = dualfit.as_sklearn(model)
    >>> type(plain).__module__.split(".")[0], plain.predict([[3]]).round(2).tolist()
    ('sklearn', [6.2])
    """
    check_is_fitted(model)
    if ESTIMATORS.name_of(last_step(model)):
        check_is_fitted(last_step(model), "certificate_")  # A Gaussian process needs no fit.
    return copy.deepcopy(_Counterparts(counterpart)(model))


class _Counterparts(Replacer):
    def within(self, value: Any) -> Any:
        return as_trained(value, super().within(value))


def counterpart(value: Any, replace: Replacer) -> Any:
    """For one of our objects, fitted or not: a search keeps the estimator that it was given."""
    if isinstance(value, Kernel):
        return callable_kernel(value)
    if type(value) is TableEncoder:
        return sklearn_encoder(value)
    if ESTIMATORS.name_of(value) is None:
        derived = not type(value).__module__.startswith("dualfit")
        raise no_counterpart(type(value).__name__, "a subclass may predict otherwise" * derived)
    encoder, estimator = split_model(value)
    plain = sklearn_estimator(estimator, replace)
    if encoder is not None:
        plain = Pipeline([("preprocessor", replace(encoder)), ("model", plain)])
    return as_trained(value, plain)


def as_trained(model: Any, plain: Any) -> Any:
    """`plain`, with what `dualfit train` said of how `model` is to predict."""
    if "training_" not in getattr(model, "__dict__", ()) or plain is model:
        return plain
    vars(plain).pop("training_", None)
    if (training := training_of(model)) is None:
        return plain
    for role in {"offset", "exposure"}.intersection(training.roles):
        raise no_counterpart(
            f"a model trained with --{role}", "its predict takes no offset; use dualfit export"
        )
    if training.threshold is None:
        return plain
    if hasattr(model, "predict_proba") and hasattr(last_step(plain), "support_"):
        raise no_counterpart(
            "--threshold on an SVM's probability",
            "LIBSVM only approximates it; use dualfit export",
        )
    decided = FixedThresholdClassifier(
        plain,
        threshold=training.threshold,
        pos_label=plain.classes_.tolist()[training.positive],
    )
    decided.estimator_ = plain
    return decided
