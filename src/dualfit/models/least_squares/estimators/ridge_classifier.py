"""`RidgeClassifier`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters, require_flag
from dualfit.core.spec import public
from dualfit.inputs.rows import RegressionData
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.base.linear.classifier import LinearClassifier, of_scores
from dualfit.models.least_squares.class_targets import Labels, signed_rows
from dualfit.models.least_squares.estimators.base import IF_STALLED
from dualfit.models.least_squares.estimators.ridge import fit_ridge


class SignClassifier(LinearClassifier):
    """One whose scores are a regression on targets of ±1, with one label to a row or several."""

    multilabel_: bool

    def _name_classes(self, labels: Labels) -> None:
        self.classes_, self.multilabel_ = labels.classes, labels.y.ndim == 2

    def _chosen_classes(self, scores: Floats) -> NDArray[Any]:
        return of_scores(_positive, scores) if self.multilabel_ else super()._chosen_classes(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _positive(scores: Floats) -> NDArray[Any]:
    return (scores > 0).astype(np.int64)


@public()
@documented()
class RidgeClassifier(SignClassifier):
    """Classification by ridge regression on targets of ±1, certified by a duality gap.

    Each class is fitted against the rest, all from one factorisation, and the highest score wins.
    `y` may also have a column of 0 and 1 for each of several labels.

    Parameters
    ----------
    alpha : float or array-like, default=1.0
        The strength of the penalty, at least 0; or one for each column of scores.
    solver : str, default="auto"
        "auto" factors `XᵀX` or `XXᵀ`, whichever is smaller, and iterates if both are too large.
        "qr" always factors the data, and "lsmr" iterates. scikit-learn's other names mean "auto".
    tol : float, default=1e-6
        The relative duality gap to reach. A factorisation goes far below it.
    max_iter : int, optional
        The most steps of an iterative solver; by default no limit.
    time_limit : float, optional
        Seconds after which those stop. A factorisation always runs to its end.
    warm_start : bool, default=False
        Whether those start from the last fit's `coef_`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have weight, or the numbers of the labels.
    multilabel_ : bool
        Whether `y` had a column for each label, as `predict` then has.
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
        A vector for two classes, whose score is positive for the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts, or the number 0 without them.
    certificate_ : Certificate
        The proof of the fit, with a part for each of several columns of scores.
    solver_ : str
        The method used: "direct", "qr", "lsmr", "cg" or "active_set".
    n_iter_ : ndarray of shape (1,) or (n_classes,)
        Its steps for each column of scores; 1 for a factorisation.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import RidgeClassifier
    >>> model = RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> print(model.predict([[2], [3]]), model.certificate_.status)
    ['low' 'high'] optimal
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
        copy_X: bool = True,
        random_state: Any = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 2 counts as that row twice."""
        fit_ridge(self, X, y, sample_weight)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def _fitting_data(self, X: Any, y: Any, sample_weight: Any) -> RegressionData:
        require_flag("fit_intercept", self.fit_intercept)
        data, labels = signed_rows(self, X, y, sample_weight, reset=True)
        self._name_classes(labels)
        return data
