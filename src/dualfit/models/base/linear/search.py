"""What the cross-validated linear regressors share: input that may need a preprocessor first."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d, indexable
from sklearn.utils.validation import validate_data

from dualfit.core.arrays import Floats
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_flag
from dualfit.inputs.rows import checked_rows, regression_data
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.fitting import require_fitted
from dualfit.models.base.linear.estimator import LinearRegressor
from dualfit.operators.design.plain import PlainDesign
from dualfit.selection.folds import Sample, fitted_preprocessor, transformed
from dualfit.selection.routing import RoutesGroups


class TunedLinearRegressor(LinearRegressor, RoutesGroups):
    """`n_features_in_` describes the user's columns, and `coef_` those of `preprocessor_`."""

    _several_targets: ClassVar[bool] = False

    preprocessor_: Any

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """The rows to split into folds. `X` is left for the preprocessor to check, if any."""
        X, y = to_host(X), to_host(y)
        if self.preprocessor is None:
            return Sample(*self._training_data(X, y, sample_weight))
        require_flag("fit_intercept", self.fit_intercept)
        X, y = indexable(*validate_data(self, X, y, skip_check_array=True))
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        y = y if self._several_targets else column_or_1d(y, warn=True)
        return Sample(X, y, sample_weights(sample_weight, len(y)))

    def _final_sample(self, sample: Sample) -> Sample:
        """Fit `preprocessor_`, and return the rows of positive weight, ready for a design."""
        self.preprocessor_, sample = fitted_preprocessor(self.preprocessor, sample)
        return self._checked(sample)

    def _checked(self, sample: Sample) -> Sample:
        """Rows that `prepared` gave, ready for a design."""
        if self.preprocessor is None:
            return sample
        return Sample(*regression_data(BaseEstimator(), *sample))

    def predict(self, X: Any) -> Floats:
        """One value for each row of `X`, which `preprocessor_` transforms first."""
        require_fitted(self)
        if self.preprocessor_ is None:
            return super().predict(X)
        X = checked_rows(BaseEstimator(), transformed(self.preprocessor_, X))
        return np.asarray(PlainDesign(X, centred=False).product(self.coef_.T) + self.intercept_)
