"""`RidgeClassifierCV`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import indexable
from sklearn.utils.validation import validate_data

from dualfit.core.arrays import Floats
from dualfit.core.devices import to_host
from dualfit.core.parameters import keep_parameters, require_flag
from dualfit.core.spec import public
from dualfit.inputs.rows import checked_rows
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import require_fitted, warn_unless_optimal
from dualfit.models.base.linear.estimator import affine
from dualfit.models.base.mixins import Classifier
from dualfit.models.least_squares.class_targets import Labels, signs
from dualfit.models.least_squares.cv import RidgeSearch
from dualfit.models.least_squares.estimators.base import IF_STALLED
from dualfit.models.least_squares.estimators.ridge_classifier import RidgeClassifier, SignClassifier
from dualfit.operators.dask import gathered, in_step
from dualfit.selection.folds import Sample, transformed
from dualfit.selection.routing import RoutesGroups
from dualfit.selection.scoring import Answers


class _Decisions(Classifier, Answers):
    """With the `score` that a callable scorer may ask for."""


@public()
@documented(RidgeClassifier)
class RidgeClassifierCV(RidgeSearch, SignClassifier, RoutesGroups):
    """`RidgeClassifier` with `alpha` chosen by exact leave-one-out cross-validation, or by folds.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
        The candidates. They must be positive unless `cv` is given.
    scoring : str or callable, optional
        A scorer. As in scikit-learn, the default is the mean squared error of the targets ±1
        without `cv`, and accuracy with it.
    cv : int, splitter or list of (train, test) rows, optional
        By default one row is left out at a time, at the cost of a few fits for all rows and
        alphas. A number gives stratified folds.
    class_weight : dict or "balanced", optional
        A factor for the weight of each class's rows, in fitting and in scoring.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Only without `cv`.
    rule : {"best", "one_se"}, default="best"
        `"one_se"` takes the largest alpha within one standard error of the best.
    preprocessor : transformer, optional
        A clone of it is fitted to the training rows of each fold. Without `cv` that takes a fit
        for every row.
    max_iter : int, optional
        The most steps of an iterative solver; by default no limit.
    time_limit : float, optional
        Seconds after which those stop.

    Attributes
    ----------
    alpha_ : float
        The choice.
    best_params_ : dict
        The same, by name.
    best_score_ : float
        Its mean score.
    cv_results_ : ndarray of shape (n_samples, n_scores, n_alphas)
        The weighted squared error of leaving each row out; with `scoring`, its score instead.
    preprocessor_ : transformer or None
        The clone fitted to all rows.
    classes_, multilabel_, coef_, intercept_, certificate_, solver_, n_iter_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from dualfit import RidgeClassifierCV
    >>> X, y = load_wine(return_X_y=True)
    >>> model = RidgeClassifierCV(alphas=[1e-3, 1.0, 1e3]).fit(X, y)
    >>> print(model.alpha_, model.certificate_.status)
    1.0 optimal
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        store_cv_results: bool = False,
        rule: str = "best",
        preprocessor: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose `alpha`, and fit all rows with it."""
        for name, proof in self._search(X, y, sample_weight, groups):
            warn_unless_optimal(name, proof, self.tol, IF_STALLED)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The scores of the rows of `X`, which `preprocessor_` transforms first."""
        require_fitted(self)
        if self.preprocessor_ is None:
            return super().decision_function(X)
        X = checked_rows(BaseEstimator(), transformed(self.preprocessor_, X))
        return affine(self.coef_, self.intercept_, X)

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """`X` is left for the preprocessor to check, if any."""
        require_flag("fit_intercept", self.fit_intercept)
        X, y, sample_weight = map(gathered, in_step(to_host(X), y, sample_weight))
        if self.preprocessor is None:
            X = checked_rows(self, X, reset=True)
        else:
            (X,) = indexable(validate_data(self, X, skip_check_array=True))
        self._name_classes(labels := Labels.of(self, X, y, sample_weight))
        return Sample(X, labels.y, labels.weights)

    def _checked(self, sample: Sample) -> Sample:
        if self.preprocessor is None:
            return sample
        return sample._replace(X=checked_rows(BaseEstimator(), sample.X))

    def _targets(self, y: NDArray[Any]) -> Floats:
        return signs(self.classes_, y)

    def _unfitted(self, alpha: float) -> Any:
        model = RidgeClassifier(alpha, fit_intercept=self.fit_intercept)
        model.classes_, model.multilabel_ = self.classes_, self.multilabel_
        return model

    def _default_score(self, values: Floats, test: Sample) -> float:
        chosen = self._chosen_classes(values[:, 0] if values.shape[1] == 1 else values)
        right = (chosen == test.y).reshape(len(values), -1).all(axis=1)
        return float(np.average(right, weights=test.weights))

    def _answers(self, values: Floats) -> Answers:
        return _Decisions(self._chosen_classes(values), values, self.classes_)

    def _detached(self) -> Self:
        settings = super()._detached()
        settings.classes_, settings.multilabel_ = self.classes_, self.multilabel_
        return settings
