"""What a model said about some rows, beside what was true of them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dualfit.core.arrays import Floats, Indices
from dualfit.io.models import last_step, split_model
from dualfit.report.ranking import Ranking

# With more classes, a score for each row and class is too much to hold and to sort.
MOST_RANKED_CLASSES = 100
# Two classes with equal votes have scores within this of each other.
_TIED_VOTES = 2 / 3


@dataclass(frozen=True, eq=False)
class Predictions:
    """Every array but `classes` has an entry for each row.

    `scores` and `probabilities` have a column for each class. `rows` are the rows' places in their
    file, and `folds` number the models that predicted them.
    """

    values: NDArray[Any]
    classes: Any = None
    scores: Any = None
    probabilities: Any = None
    y: Any = None
    weights: Any = None
    offset: Any = None
    groups: Any = None
    rows: Any = None
    folds: Any = None
    lower: Any = None
    upper: Any = None

    @classmethod
    def of(cls, model: Any, X: Any, offset: Any = None, ranked: bool = True) -> Predictions:
        """Without `ranked`, a classifier gives only its classes."""
        options = {} if offset is None else {"offset": offset}
        classes = getattr(last_step(model), "classes_", None)
        ranked = ranked and not getattr(last_step(model), "multilabel_", False)
        if classes is None or not ranked or len(classes) < 2:
            return cls(np.asarray(model.predict(X, **options)), classes, offset=offset)
        encoder, model = split_model(model)
        model = copy.copy(getattr(model, "best_estimator_", model))
        if hasattr(model, "decision_function_shape"):
            model.decision_function_shape = "ovr"
        X = X if encoder is None else encoder.transform(X)
        scores = np.asarray(model.decision_function(X, **options), np.float64)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        # A kernel model's pass over the rows is slow, so `predict` gets only those that may tie.
        values, (second, first) = classes[scores.argmax(axis=1)], np.sort(scores)[:, -2:].T
        if len(tied := np.flatnonzero(first - second <= _TIED_VOTES * (len(classes) > 2))):
            own = {name: value[tied] for name, value in options.items()}
            values[tied] = model.predict(X.iloc[tied] if hasattr(X, "iloc") else X[tied], **own)
        chances = model.predict_proba(X, **options) if hasattr(model, "predict_proba") else None
        return cls(values, classes, scores, chances, offset=offset)

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        names = parts[0]._by_row()
        whole = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return replace(parts[0], **whole)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[Any]) -> Predictions:
        return replace(self, **{name: values[rows] for name, values in self._by_row().items()})

    def with_interval(self, model: Any, X: Any, coverage: float) -> Predictions:
        """`lower` and `upper` bound a new observation at each of the same rows."""
        encoder, model = split_model(model)
        options = {} if self.offset is None else {"offset": self.offset}
        X = X if encoder is None else encoder.transform(X)
        lower, upper = model.predict_interval(X, coverage, **options)
        return replace(self, lower=lower, upper=upper)

    def among(self, classes: Any) -> Predictions:
        """With columns for the classes that a fold lacked, which it never predicts."""
        if self.classes is None or len(classes) == len(self.classes):
            return self
        places = class_indices(self.classes, classes)
        scores, chances = (
            None if table is None else np.where(places < 0, absent, table[:, places])
            for table, absent in ((self.scores, -np.inf), (self.probabilities, 0.0))
        )
        return replace(self, classes=classes, scores=scores, probabilities=chances)

    def confidence(self, k: int) -> Floats:
        """What a threshold applies to: a class's probability, or else its score."""
        return np.asarray((self.scores if self.probabilities is None else self.probabilities)[:, k])

    def at_threshold(self, positive: int, threshold: Any) -> Predictions:
        found = self.confidence(positive) >= threshold
        return replace(self, values=self.classes[np.where(found, positive, 1 - positive)])

    def by_class(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The weight of each class's rows, of the predictions of it, and of the right ones."""
        right = np.where(self.actual == self.predicted, self.actual, -1)
        sizes, calls, found = (
            np.bincount(places + 1, weights, len(self.classes) + 1)[1:].astype(float)
            for places in (self.actual, self.predicted, right)
        )
        return sizes, calls, found

    @cached_property
    def row_weights(self) -> Floats:
        """At most 1, so that their sums cannot overflow."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.max()

    @cached_property
    def actual(self) -> Indices:
        return class_indices(self.classes, self.y)

    @cached_property
    def predicted(self) -> Indices:
        return class_indices(self.classes, self.values)

    @cached_property
    def rankings(self) -> list[Ranking]:
        """Of each class against the rest."""
        return [Ranking(scores, self.actual == k) for k, scores in enumerate(self.ranked_by.T)]

    @property
    def ranked_by(self) -> Floats:
        """A multinomial model's score for one class means nothing without the others'."""
        own = self.probabilities is None or len(self.classes) == 2
        return np.asarray(self.scores if own else self.probabilities)

    @cached_property
    def by_fold(self) -> list[tuple[Indices, Predictions]]:
        if self.folds is None:
            return []
        each = (np.flatnonzero(self.folds == fold) for fold in np.unique(self.folds))
        return [(rows, replace(self.take(rows), folds=None)) for rows in each]

    def _by_row(self) -> dict[str, NDArray[Any]]:
        held = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: v for name, v in held.items() if v is not None and name != "classes"}


def class_indices(classes: NDArray[Any], labels: NDArray[Any]) -> Indices:
    """The place of each label among `classes`, or −1."""
    numbers = classes.dtype.kind in "fiu" and labels.dtype.kind in "fiu"
    known, asked = (each if numbers else each.astype(object) for each in (classes, labels))
    if not (index := pd.Index(known, dtype=known.dtype)).is_unique:
        raise ValueError("the model names a class twice")
    return np.asarray(index.get_indexer(asked))
