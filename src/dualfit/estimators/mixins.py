"""scikit-learn's mixins, with a `score` whose targets and weights may lie on a GPU or a cluster."""

from __future__ import annotations

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from dualfit.devices import to_host
from dualfit.split import gathered, in_step


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        return _scored("r2_score", self, X, y, sample_weight)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return _scored("accuracy_score", self, X, y, sample_weight)


def _scored(metric: str, model: Any, X: Any, y: Any, weights: Any) -> float:
    from sklearn import metrics  # It is slow to import.

    X, y, weights = in_step(X, y, weights)
    y, predicted, weights = (gathered(to_host(part)) for part in (y, model.predict(X), weights))
    return float(getattr(metrics, metric)(y, predicted, sample_weight=weights))
