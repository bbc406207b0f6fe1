"""`KernelRidgeCV`"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.blas_threads import blas_limit
from dualfit.core.parameters import keep_parameters, require_flag, require_number
from dualfit.core.spec import public
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.kernels.by_name import ridge_kernel
from dualfit.models.base.docstrings import documented
from dualfit.models.base.kernel.grid import Folds
from dualfit.models.base.kernel.search import KernelSearch, grid_values, mean_diagonal
from dualfit.models.base.mixins import Regressor
from dualfit.models.kernel_ridge.cv_folds import SharedKernel
from dualfit.models.kernel_ridge.estimators import KernelRidge
from dualfit.selection.folds import Sample
from dualfit.selection.scoring import Answers, score_answers

# The default alphas span these multiples of the mean `k(x, x)`.
_ALPHA_RANGE = (1e-3, 10.0)


@public()
@documented(KernelRidge)
class KernelRidgeCV(Regressor, KernelSearch):
    """Kernel ridge regression with `alpha` and `gamma` chosen by cross-validation.

    The default kernel is "rbf". Several targets share one choice.

    Parameters
    ----------
    alphas : int or array-like
        The values of the penalty `alpha` to try, or how many to choose from the data. By default
        five, and more beyond an edge at which the score is still rising.
    gammas : int or array-like
        The same for `gamma`. A larger one lets the model bend more sharply.
    scoring : str or callable
        One of scikit-learn's scorers. By default, R².
    rule : {"best", "one_se"}
        "best" takes the best mean score, and "one_se" the simplest model within one standard error
        of it.
    time_limit : float
        Seconds for the search and the final fit together.

    Attributes
    ----------
    best_estimator_ : KernelRidge
        The winning model, fitted to all rows.
    best_params_, best_score_, best_index_, cv_results_, n_splits_, preprocessor_
    certificate_ : Certificate
        The proof of how close to optimal `best_estimator_` is.
    n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import KernelRidgeCV
    >>> X = np.random.default_rng(0).uniform(0, 6, (60, 1))
    >>> search = KernelRidgeCV(alphas=[0.01, 10], gammas=[0.5]).fit(X, np.sin(X[:, 0]))
    >>> print(search.best_params_["alpha"], search.certificate_.status)
    0.01 optimal
    """

    _model, _penalty, _larger_is_simpler = KernelRidge, "alpha", True

    def __init__(
        self,
        *,
        alphas: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        kernel: Any = "rbf",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        cache_size: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictions of `best_estimator_`, after `preprocessor_`.

        With `return_std`, also the standard error of each, without the noise of a new observation.
        """
        X = self._transformed(X)
        return self.best_estimator_.predict(X, return_std)

    def std_bounds(self, X: Any) -> tuple[Floats, Floats]:
        """Proven bounds on the standard error of each prediction."""
        X = self._transformed(X)
        return KernelRidge.std_bounds(self.best_estimator_, X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """The range in which a new observation of weight 1 falls, with its noise."""
        X = self._transformed(X)
        return KernelRidge.predict_interval(self.best_estimator_, X, coverage)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _template(self, whole: Sample) -> Any:
        require_flag("fit_intercept", self.fit_intercept)
        if self.cache_size is not None:
            require_number("cache_size", self.cache_size, above=0)
        return super()._template(whole)

    def _penalties(self, model: Any, whole: Sample) -> Floats:
        X, _, weights = whole
        kernel = ridge_kernel(model, X, weights)
        kernel.check_rows(X)
        return grid_values("alphas", self.alphas, mean_diagonal(kernel, whole), _ALPHA_RANGE)

    def _shared_scores(
        self, model: Any, folds: Folds, penalties: Floats, rule: StoppingRule, workers: Workers
    ) -> Floats:
        scores = np.full((len(penalties), len(folds.tests)), np.nan)
        with blas_limit(1), suppress(TimeoutError):
            if shared := SharedKernel.of(model, folds, workers):
                for k, fold, predicted in shared.held_out(penalties, rule):
                    test = folds.sample.take(folds.tests[fold])
                    scores[k, fold] = score_answers(self.scoring, Answers(predicted), test)
        return scores
