"""Fit a model as a user would, and collect what it says about the held-out rows."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from user_sweep.wrappers import WRAPPERS

# The size of a nudge: the relative gap to which the SVMs are solved.
NUDGE = 1e-4


class Answers(NamedTuple):
    """`outputs` by method, and `scores` by metric, where higher is better."""

    model: Any
    outputs: dict
    scores: dict
    complaints: list


def last_step(model):
    return model[-1] if isinstance(model, Pipeline) else model


def setting(model, name):
    """The value of a parameter, however deep inside meta-estimators it lies."""
    found = (value for key, value in model.get_params().items() if key.endswith(name))
    return next(found, None)


def answers(model, data):
    model, options = clone(model), {}
    if data.weights is not None:
        prefix = f"{model.steps[-1][0]}__" if isinstance(model, Pipeline) else ""
        options[f"{prefix}sample_weight"] = data.weights.copy()
    X, y = data.stored(slice(data.rows, None))
    methods = ["predict", "predict_proba"]
    if not isinstance(model, BaggingClassifier):  # It cannot add those of bags that miss a class.
        methods.append("decision_function")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*data.stored(slice(data.rows)), **options)
        outputs = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    complaints = [str(w.message) for w in caught if issubclass(w.category, ConvergenceWarning)]
    # A hyperparameter may well be best at its bound.
    complaints = [text for text in complaints if "close to the specified" not in text]
    return Answers(model, outputs, _scores(model, outputs, X, y), complaints)


def _scores(model, outputs, X, y):
    if not (is_classifier(model) or is_regressor(model)):
        return {}
    # The `score` of these searches follows their `scoring`. Any other is accuracy, R² or D².
    search = last_step(model)
    usual = not type(search).__name__.endswith(("SearchCV", "RegressionCV", "RegressorCV"))
    metric = metrics.accuracy_score if is_classifier(model) else metrics.r2_score
    score = model.score(X, y) if usual else metric(y, outputs["predict"])
    if is_classifier(model):
        scores = {"accuracy": score}
        if "predict_proba" in outputs:
            of_truth = outputs["predict_proba"][np.asarray(y)[:, None] == model.classes_]
            scores["log loss"] = np.log(of_truth.clip(min=1e-15)).mean()
        return scores
    if (level := setting(model, "quantile")) is not None:
        return {"D²": metrics.d2_pinball_score(y, outputs["predict"], alpha=level)}
    return {"R²": score}


def in_float64(data):
    """The same values, on which scikit-learn's solvers can meet a tight tolerance."""
    if data.traits["inside"] == "Pipeline":
        return data  # Its peer widens the rows after the scaler has rounded them.
    storage = data.traits["storage"].replace("float32", "array")
    return replace(data, traits=data.traits | {"storage": storage})


def reseeded(model, seed):
    """With other folds for its probabilities, if it has any. An ensemble draws other rows too."""
    keys = [key for key in model.get_params() if key.endswith("random_state")]
    return clone(model).set_params(
        **dict.fromkeys(keys * bool(setting(model, "probability")), seed)
    )


def nudged(data, seed, size=NUDGE):
    """Columns shuffled, and they and the weights rescaled by a hair. That breaks ties at random,
    while equal rows stay equal and dependent columns dependent."""
    rng, width = np.random.default_rng(seed), data.X.shape[1]
    X = data.X if data.traits["storage"] == "table" else data.X[:, rng.permutation(width)]
    weights = 1 + size * rng.normal(size=data.rows)
    if data.weights is not None:
        weights *= data.weights
    if not WRAPPERS[data.traits["inside"]].takes_weights:
        weights = None
    return replace(data, X=X * (1 + size * rng.normal(size=width)), weights=weights)
