"""`LogisticRegression`."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters, require_flag, require_number, require_option
from dualfit.core.spec import public
from dualfit.models.base.docstrings import documented
from dualfit.models.base.linear.classifier import LinearClassifier, of_scores
from dualfit.models.base.mixins import scored
from dualfit.models.glm.estimators.base import GLM, warn_of_status, with_offset
from dualfit.models.glm.parameters import alpha_of, logistic_strength

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticPredictor(LinearClassifier):
    """The predictions of a logistic regression, or of its search."""

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log odds of the second of two classes, and otherwise a score for each class."""
        scores: Floats = with_offset(super().decision_function(X), offset)
        return scores

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row of `X`."""
        return self._chosen_classes(self.decision_function(X, offset))

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """For each row of `X`, the probability of each of `classes_`."""
        return of_scores(_probabilities, self.decision_function(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        return of_scores(_log_probabilities, self.decision_function(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return scored("accuracy_score", self, X, y, sample_weight, offset=offset)


@public()
@documented()
class LogisticRegression(LogisticPredictor, GLM):
    """Logistic regression for two or more classes, certified by a duality gap.

    Minimises `Σ w·logloss / W + (ρ‖β‖₁ + (1 − ρ)‖β‖²/2) / (C·W)`, where `w` is a row's weight
    times its class's, `W = Σw` and `ρ` is `l1_ratio`. More than two classes share one multinomial
    model. The intercept is never penalised.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to choose the penalty. If given, it overrules `l1_ratio`, and `None`
        overrules `C`.
    C : float, default=1.0
        The inverse of the penalty's strength. `inf` fits without a penalty.
    l1_ratio : float, default=0.0
        0 is the ridge penalty, 1 the lasso's, and values between mix them.
    dual : bool, default=False
        Accepted, and without effect.
    tol : float, default=1e-6
        The relative duality gap to reach. Small fits and unpenalised ones go on to rounding.
    intercept_scaling : float, default=1
        Accepted, and without effect.
    random_state : int, optional
        Accepted, and without effect.
    solver : str, default="lbfgs"
        Any of scikit-learn's names. All give the same model, so "liblinear" does not penalise the
        intercept here.
    max_iter : int, optional
        The most Newton steps. By default there is no limit.
    multi_class : {"auto", "multinomial", "ovr"}, optional
        Accepted for scikit-learn 1.7's programs, where it does not change the model.
    device : {"cpu", "cuda"}, optional
        Where the products with `X` are made. By default, where `X` lies.
    feature_groups : array-like, dict or Series, optional
        A label for each column. Under the L1 penalty, columns with the same label enter or leave
        together, for all classes at once.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have weight.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients. With two classes, they are those of the second one's log odds.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    certificate_
    separating_direction_ : ndarray or None
        If the status is `separated`, a direction along which the loss falls for ever. It is laid
        out like `coef_`, with one more column for the intercept.
    n_iter_ : ndarray of shape (1,)
        The number of Newton steps.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import LogisticRegression
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["no", "no", "yes", "yes"]
    >>> model = LogisticRegression().fit(X, y)
    >>> model.predict_proba([[2.5]]).round(2).tolist()
    [[0.28, 0.72]]
    >>> print(model.certificate_.status)
    optimal
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int | None = None,
        multi_class: str = "deprecated",
        verbose: bool | int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        time_limit: float | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as that row twice.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            A known part of `decision_function`. Pass it to the predictions too.

        Returns
        -------
        self
            The fitted model.
        """
        C, l1_ratio = logistic_strength(self, warn=True)
        require_solver_options(self)
        data, steps = self._fit(X, y, sample_weight, offset, partial(alpha_of, C), l1_ratio)
        assert data.classes is not None
        self.classes_, self.n_iter_ = data.classes.names, np.array([steps], np.int32)
        warn_of_status(self)
        return self


def require_solver_options(model: Any) -> None:
    """These have no effect, but a value that scikit-learn would refuse is a mistake."""
    require_option("solver", model.solver, SOLVERS)
    require_flag("dual", model.dual)
    require_number("intercept_scaling", model.intercept_scaling, above=0)


def _probabilities(scores: Floats) -> Floats:
    if scores.ndim > 1:
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))
    return np.asarray(special.expit(np.multiply.outer(scores, [-1.0, 1.0])))


def _log_probabilities(scores: Floats) -> Floats:
    if scores.ndim > 1:
        return np.asarray(special.log_softmax(scores, axis=1) if len(scores) else scores)
    return np.asarray(special.log_expit(np.multiply.outer(scores, [-1.0, 1.0])))
