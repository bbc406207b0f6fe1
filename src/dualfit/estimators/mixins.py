"""scikit-learn's mixins, with a `score` whose targets and weights may lie on a GPU or a cluster."""

from __future__ import annotations

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from dualfit.devices import to_host
from dualfit.split import gathered


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        return _scored("r2_score", y, self.predict(X), sample_weight)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return _scored("accuracy_score", y, self.predict(X), sample_weight)


def _scored(metric: str, *columns: Any) -> float:
    from sklearn import metrics  # It is slow to import.

    y, predicted, weights = (gathered(to_host(column)) for column in columns)
    return float(getattr(metrics, metric)(y, predicted, sample_weight=weights))
