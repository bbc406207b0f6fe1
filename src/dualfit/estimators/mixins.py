"""scikit-learn's mixins, with a `score` whose targets and weights may lie on a GPU."""

from __future__ import annotations

from typing import Any

from sklearn.base import ClassifierMixin, RegressorMixin

from dualfit.devices import to_host


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        return float(super().score(X, to_host(y), to_host(sample_weight)))


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return float(super().score(X, to_host(y), to_host(sample_weight)))
