"""scikit-learn's interface, for targets on a GPU or a cluster and for kernels that are frozen."""

from __future__ import annotations

from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from dualfit.core.devices import to_host
from dualfit.kernels.nested import nested_parameters, with_parameters
from dualfit.operators.dask import gathered, in_step


class Regressor(RegressorMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        return scored("r2_score", self, X, y, sample_weight)


class Classifier(ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return scored("accuracy_score", self, X, y, sample_weight)


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    """One whose `kernel` may be an object, with parameters such as `kernel__length_scale`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, also those of a kernel object."""
        params: dict[str, Any] = super().get_params(deep)
        return params | nested_parameters(params.get("kernel"), "kernel") if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A kernel object may be shared, so a changed copy takes its place."""
        nested = {key: value for key, value in params.items() if key.startswith("kernel__")}
        # One of scikit-learn's own kernels is a callable that sets its parameters itself.
        if nested and not hasattr(kernel := params.get("kernel", self.kernel), "set_params"):
            params = {key: value for key, value in params.items() if key not in nested}
            params["kernel"] = with_parameters(kernel, "kernel", nested)
        super().set_params(**params)
        return self


def scored(metric: str, model: Any, X: Any, y: Any, weights: Any, **per_row: Any) -> float:
    """scikit-learn's `metric` of `model.predict(X, **per_row)`."""
    from sklearn import metrics  # It is slow to import.

    X, y, weights, *others = in_step(X, y, weights, *per_row.values())
    predicted = model.predict(X, **dict(zip(per_row, others, strict=True)))
    y, predicted, weights = (gathered(to_host(part)) for part in (y, predicted, weights))
    return float(getattr(metrics, metric)(y, predicted, sample_weight=weights))
