"""`SVCCV` and `SVRCV`."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters, require_number
from dualfit.core.spec import public, three_digits
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs import class_pairs
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.weights import class_weights
from dualfit.kernels.by_name import chosen_kernel
from dualfit.models.base.docstrings import documented
from dualfit.models.base.kernel.grid import Folds
from dualfit.models.base.kernel.search import KernelSearch, grid_values, mean_diagonal
from dualfit.models.base.mixins import Classifier, Regressor
from dualfit.models.kernel_svm.cv_folds import held_out, held_out_bytes, weighted_std
from dualfit.models.kernel_svm.estimators.svc import SVC, gives_probabilities
from dualfit.models.kernel_svm.estimators.svr import SVR
from dualfit.selection.folds import Sample
from dualfit.selection.scoring import Answers, score_answers

# The default costs span these multiples of the targets' deviation over the mean `k(x, x)`.
_C_RANGE = (0.1, 1000.0)
_EPSILON_PER_STD = 0.1


class _SVMSearch(KernelSearch):
    _penalty, _larger_is_simpler = "C", False

    def _costs(self, model: Any, whole: Sample, std: float) -> Floats:
        X, _, weights = whole
        kernel = chosen_kernel(model.kernel, model.gamma, model.degree, model.coef0, X, weights)
        return grid_values("Cs", self.Cs, std / mean_diagonal(kernel, whole), _C_RANGE)

    def _shared_bytes(self, model: Any, folds: Folds, penalties: Floats) -> float:
        return held_out_bytes(model, folds.sample, len(folds.tests), len(penalties))


@public()
@documented(SVC)
class SVCCV(Classifier, _SVMSearch):
    """A support vector classifier with `C` and `gamma` chosen by cross-validation.

    It does the job of a `GridSearchCV` over an `SVC`, and can find its own grid.

    Parameters
    ----------
    Cs : int or array-like
        The values of the cost `C` to try, or how many to choose from the data. By default
        five, and more beyond an edge at which the score is still rising.
    gammas : int or array-like
        The same for `gamma`. A larger one lets the model bend more sharply.
    cv : int, splitter or list of (train, test)
        The number of stratified folds, a splitter, or the rows of each fold. By default, 5 folds.
    scoring : str or callable
        One of scikit-learn's scorers. By default, the accuracy.
    rule : {"best", "one_se"}
        "best" takes the best mean score, and "one_se" the simplest model within one standard error
        of it.
    time_limit : float
        Seconds for the search and the final fit together.

    Attributes
    ----------
    best_estimator_ : SVC
        The winning model, fitted to all rows.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, preprocessor_
    certificate_ : Certificate
        The proof of how close to optimal `best_estimator_` is.
    classes_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualfit import SVCCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SVCCV(Cs=[0.01, 1], gammas=[0.1]).fit(X, y)
    >>> print(search.best_params_["C"], search.certificate_.status)
    1.0 optimal
    """

    _model = SVC

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        break_ties: bool = False,
        random_state: Any = None,
        tol: float = 1e-4,
        cache_size: float | None = None,
        max_iter: int | None = -1,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def decision_function(self, X: Any) -> Floats:
        """The scores that `best_estimator_` gives the rows, after `preprocessor_`."""
        X = self._transformed(X)
        return np.asarray(self.best_estimator_.decision_function(X))

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class, after `preprocessor_`. Needs `probability=True`."""
        X = self._transformed(X)
        return np.asarray(self.best_estimator_.predict_proba(X))

    def _penalties(self, model: Any, whole: Sample) -> Floats:
        Classes.of(whole.y, whole.weights, self.class_weight).require_room_for_pairs()
        return self._costs(model, whole, 1.0)

    def _shared_scores(
        self, model: Any, folds: Folds, penalties: Floats, rule: StoppingRule, workers: Workers
    ) -> Floats:
        scores = np.full((len(penalties), len(folds.tests)), np.nan)
        if self.scoring is None:
            model.set_params(probability=False)
        names, labels = np.unique(folds.sample.y, return_inverse=True)
        factors = [class_weights(self.class_weight, names, labels, w) for w in folds.training]
        training = folds.training * np.array(factors)[:, labels]
        if gives_probabilities(model) or not np.bincount(labels, training.sum(axis=0)).all():
            return scores
        found = held_out(model, folds.sample._replace(y=labels), training, penalties, rule, workers)
        if found is None:
            return scores
        for fold, rows in enumerate(folds.tests):
            values, test = found.values(fold, rows), folds.answered(rows)
            flat, shape = values.reshape(-1, values.shape[2]), (*values.shape[:2], -1)
            winners = class_pairs.votes(flat, len(names), self.break_ties).argmax(axis=1)
            if len(names) > 2 and self.scoring is not None:
                flat = class_pairs.votes(flat, len(names), break_ties=True)
            predicted, decisions = names[winners].reshape(shape[:2]), flat.reshape(shape)
            for k in found.solved(fold):
                decision = decisions[k] if len(names) > 2 else decisions[k, :, 0]
                answers = Answers(predicted[k], decision, names)
                scores[k, fold] = score_answers(self.scoring, answers, test)
        return scores


@public()
@documented(SVR)
class SVRCV(Regressor, _SVMSearch):
    """Support vector regression with `C` and `gamma` chosen by cross-validation.

    It does the job of a `GridSearchCV` over an `SVR`, and can find its own grid.

    Parameters
    ----------
    Cs : int or array-like
        The values of the cost `C` to try, in the units of `y`, or how many to choose. By default
        five, and more beyond an edge at which the score is still rising.
    gammas : int or array-like
        The same for `gamma`. A larger one lets the model bend more sharply.
    epsilon : float
        The size of residual that costs nothing. By default, a tenth of the standard deviation of
        `y`.
    scoring : str or callable
        One of scikit-learn's scorers. By default, R².
    rule : {"best", "one_se"}
        "best" takes the best mean score, and "one_se" the simplest model within one standard error
        of it.
    time_limit : float
        Seconds for the search and the final fit together.

    Attributes
    ----------
    best_estimator_ : SVR
        The winning model, fitted to all rows.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, preprocessor_
    certificate_ : Certificate
        The proof of how close to optimal `best_estimator_` is.
    n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import SVRCV
    >>> X = np.random.default_rng(0).uniform(0, 6, (60, 1))
    >>> search = SVRCV(Cs=[0.01, 10], gammas=[0.5]).fit(X, np.sin(X[:, 0]))
    >>> print(search.best_params_["C"], search.certificate_.status)
    10.0 optimal
    """

    _model = SVR

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilon: float | None = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-4,
        cache_size: float | None = None,
        max_iter: int | None = -1,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def _template(self, whole: Sample) -> Any:
        default = three_digits(_EPSILON_PER_STD * weighted_std(whole.y, whole.weights))
        epsilon = default if self.epsilon is None else self.epsilon
        require_number("epsilon", epsilon, at_least=0)
        return super()._template(whole).set_params(epsilon=epsilon)

    def _penalties(self, model: Any, whole: Sample) -> Floats:
        return self._costs(model, whole, weighted_std(whole.y, whole.weights))

    def _shared_scores(
        self, model: Any, folds: Folds, penalties: Floats, rule: StoppingRule, workers: Workers
    ) -> Floats:
        scores = np.full((len(penalties), len(folds.tests)), np.nan)
        if found := held_out(model, folds.sample, folds.training, penalties, rule, workers):
            for fold, rows in enumerate(folds.tests):
                values, test = found.values(fold, rows), folds.answered(rows)
                for k in found.solved(fold):
                    scores[k, fold] = score_answers(self.scoring, Answers(values[k, :, 0]), test)
        return scores
