"""What all linear models share: their input, their tags and their prediction."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.certificate import Certificate
from dualfit.core.parameters import require_flag
from dualfit.inputs.rows import RegressionData, checked_rows, regression_data
from dualfit.inputs.sharded_rows import lazily, regression_shards
from dualfit.models.base.fitting import require_fitted
from dualfit.models.base.mixins import Regressor
from dualfit.operators.dask import gathered, in_step, is_lazy
from dualfit.operators.design.fast import row_products


def affine(coef: Floats, intercept: Any, X: Matrix) -> Floats:
    values: Floats = row_products(X, coef.T) + intercept
    return values


def at_rows(model: Any, X: Any, function: Callable[[Matrix], Any]) -> Any:
    """`function` of the checked `X`, which for a Dask collection is a lazy Dask array."""
    return lazily(model, X, function) if is_lazy(X) else function(checked_rows(model, X))


class LinearModel(BaseEstimator):  # type: ignore[misc]
    device: str | None = None  # For pickles older than the parameter.

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must outlast the cluster that holds the values of the training rows."""
        return {name: gathered(value) for name, value in super().__getstate__().items()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(Regressor, LinearModel):
    """A model `X @ coef_.T + intercept_`."""

    _several_targets: ClassVar[bool] = True

    coef_: Floats
    intercept_: Any
    certificate_: Certificate

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True
    ) -> RegressionData:
        """The checked data, rows of weight 0 included."""
        require_flag("fit_intercept", self.fit_intercept)
        X, y, sample_weight = map(gathered, in_step(X, y, sample_weight))
        return regression_data(self, X, y, sample_weight, reset, self._several_targets)

    def _fitting_data(self, X: Any, y: Any, sample_weight: Any) -> RegressionData:
        """As `_training_data`, but the rows of a Dask collection stay in their shards."""
        if not is_lazy(X):
            return self._training_data(X, y, sample_weight)
        require_flag("fit_intercept", self.fit_intercept)
        return regression_shards(self, X, y, sample_weight, True, self._several_targets)

    def predict(self, X: Any) -> Floats:
        """One value for each row of `X`, or one for each row and target. Lazy, if `X` is Dask's."""
        require_fitted(self)
        values: Floats = at_rows(self, X, partial(affine, self.coef_, self.intercept_))
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._several_targets
        return tags
