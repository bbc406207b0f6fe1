"""The parts of a model, whether it is an estimator, a pipeline, or tuned with a preprocessor."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline

from dualfit.io.training import Training


def split_model(model: Any) -> tuple[Any, Any]:
    """The fitted preprocessing, or `None`, and the estimator that takes its output."""
    *steps, estimator = steps_of(model)
    if (preprocessor := getattr(estimator, "preprocessor_", None)) is not None:
        steps += steps_of(preprocessor)
        estimator = _without_preprocessor(estimator)
    if len(steps) > 1:
        return make_pipeline(*steps), estimator
    return (steps[0] if steps else None), estimator


def first_step(model: Any) -> Any:
    """The step that reads the user's columns."""
    encoder, estimator = split_model(model)
    return estimator if encoder is None else steps_of(encoder)[0]


def last_step(model: Any) -> Any:
    """The end of a pipeline, or else the model itself."""
    while isinstance(model, Pipeline) and model.steps:
        model = model.steps[-1][1]
    return model


def training_of(model: Any) -> Training | None:
    """The record that `dualfit train` left, unless the model was fitted again since."""
    training = vars(model).get("training_")
    if not isinstance(training, Training):
        return None
    primal = last_step(model).certificate_.primal
    return training if repr(training.primal) == repr(float(primal)) else None


def is_imported(estimator: Any) -> bool:
    """Whether it came from a LIBSVM model file, and so knows nothing of its fit."""
    return getattr(estimator, "shape_fit_", ())[:1] == (0,)


def steps_of(model: Any) -> list[Any]:
    """The steps of nested pipelines in one list, or else the model alone."""
    if not isinstance(model, Pipeline):
        return [] if model is None or isinstance(model, str) else [model]
    return [part for _, step in model.steps for part in steps_of(step)]


def _without_preprocessor(tuned: Any) -> Any:
    """A copy that shares the arrays, and describes the encoded columns as its input."""
    bare = copy.copy(tuned)
    bare.preprocessor = bare.preprocessor_ = None
    vars(bare).pop("feature_names_in_", None)
    best = getattr(bare, "best_estimator_", None)
    bare.n_features_in_ = bare.coef_.shape[-1] if best is None else best.n_features_in_
    return bare
