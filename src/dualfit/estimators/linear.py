"""What all linear regressors share: their input, their tags and their prediction."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualfit.arrays import Floats
from dualfit.certificate import Certificate
from dualfit.compute.design import row_products
from dualfit.estimators.mixins import Regressor
from dualfit.formulation.linear import RegressionData, checked_rows, regression_data
from dualfit.parameters import require_flag


class LinearRegressor(Regressor, BaseEstimator):  # type: ignore[misc]
    """A model `X @ coef_.T + intercept_`."""

    _several_targets: ClassVar[bool] = True

    device: str | None = None  # For pickles older than the parameter.
    coef_: Floats
    intercept_: Any
    certificate_: Certificate

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True
    ) -> RegressionData:
        """The checked data, rows of weight 0 included."""
        require_flag("fit_intercept", self.fit_intercept)
        return regression_data(self, X, y, sample_weight, reset, self._several_targets)

    def predict(self, X: Any) -> Floats:
        """One value for each row of `X`, or one for each row and target."""
        check_is_fitted(self)
        return np.asarray(row_products(checked_rows(self, X), self.coef_.T) + self.intercept_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags
