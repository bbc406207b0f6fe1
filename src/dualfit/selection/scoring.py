"""Scores of a model on held-out rows. As in scikit-learn, higher is better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names

from dualfit.core.arrays import Floats
from dualfit.selection.folds import Sample

Scorer: TypeAlias = Callable[[Any, Sample], float]


def scorer(scoring: Any) -> Scorer:
    """For a name of scikit-learn's, a callable `scoring(model, X, y)`, or `None` for `score`.

    It passes `sample_weight` only if the rows' weights differ, so that any callable serves a fit
    without weights.
    """
    named = isinstance(scoring, str) and scoring in get_scorer_names()
    if not (scoring is None or named or callable(scoring)):
        raise ValueError(
            "scoring must be None, one of sklearn.metrics.get_scorer_names(), or a callable "
            f"scoring(model, X, y); got {scoring!r}."
        )

    def score(model: Any, test: Sample) -> float:
        options = {"sample_weight": test.weights} if np.ptp(test.weights) else {}
        if scoring is None:
            return float(model.score(test.X, test.y, **options))
        try:
            return float(get_scorer(scoring)(model, test.X, test.y, **options))
        except AttributeError as error:
            if not (named and "predict_proba" in str(error)):
                raise
            raise ValueError(
                f"scoring={scoring!r} needs a classifier with probability=True."
            ) from error

    return score


class Answers(BaseEstimator):  # type: ignore[misc]
    """What a model said about one fold's test rows, in the form that a named scorer asks for."""

    def __init__(self, predicted: Any, decisions: Any = None, classes: Any = None) -> None:
        self.predicted, self.decisions, self.classes = predicted, decisions, classes
        self.classes_ = classes

    def predict(self, X: Any) -> Any:
        return self.predicted

    def decision_function(self, X: Any) -> Any:
        return self.decisions

    def __sklearn_tags__(self) -> Any:
        kind = "regressor" if self.classes is None else "classifier"
        return replace(super().__sklearn_tags__(), estimator_type=kind)


def score_answers(scoring: str | None, answers: Answers, test: Sample) -> float:
    """The default scores skip scikit-learn's checks, which take longer than a small fold's fit."""
    if scoring in (None, "r2") and answers.classes is None and np.ptp(test.y, axis=0).all():
        spread = test.weights @ (test.y - np.average(test.y, 0, test.weights)) ** 2
        return float(1 - np.mean(test.weights @ (answers.predicted - test.y) ** 2 / spread))
    if scoring in (None, "accuracy") and answers.classes is not None:
        return float(np.average(answers.predicted == test.y, weights=test.weights))
    return scorer(scoring or "r2")(answers, test)


def mean_squared_errors(predictions: Floats, test: Sample) -> Floats:
    """The weighted error of each column of `predictions`."""
    return np.asarray(test.weights @ (predictions - test.y[:, None]) ** 2 / test.weights.sum())
