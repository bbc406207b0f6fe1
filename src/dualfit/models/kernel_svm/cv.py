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
class SVCCV(Classifier, _SVMSearch):
    """`SVC`, with `C` and `gamma` chosen by cross-validation.

    Parameters
    ----------
    Cs, gammas : the values to try, or how many to choose from the data; by default five of each,
        and more beyond an edge at which the score is still rising.
    cv : a number of stratified folds, a splitter, or pairs of training and test rows.
    scoring : one of scikit-learn's names or a callable; by default the accuracy.
    rule : "best", or "one_se" for the simplest model within a standard error of the best.
    preprocessor : a transformer, which is fitted inside each fold.
    time_limit : seconds for the search and the final fit together.

    The others are those of `SVC`.

    Attributes
    ----------
    best_estimator_ : the winning `SVC`, fitted to all rows.
    best_params_, best_score_, best_index_, cv_results_, n_splits_ : as in `GridSearchCV`.
    preprocessor_ : the transformer fitted to all rows, or `None`.
    certificate_ : that of `best_estimator_`.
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
        """That of `best_estimator_`, after `preprocessor_`."""
        X = self._transformed(X)
        return np.asarray(self.best_estimator_.decision_function(X))

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """That of `best_estimator_`, after `preprocessor_`. Needs `probability=True`."""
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
class SVRCV(Regressor, _SVMSearch):
    """`SVR`, with `C` and `gamma` chosen by cross-validation, by default for the best R².

    The default `Cs` are in the units of `y`, and so is `epsilon=None`: a tenth of its standard
    deviation. The other parameters and the attributes are as in `SVCCV`.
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
