"""`LassoCV` and `ElasticNetCV`."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_grid_size
from dualfit.core.spec import public
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.base.linear.search import TunedLinearRegressor
from dualfit.models.elastic_net.coefficients import CoefficientPath
from dualfit.models.elastic_net.cv_folds import AlphaGrid, moments_pay, paths, paths_from_moments
from dualfit.models.elastic_net.estimators import ElasticNet
from dualfit.models.elastic_net.moments import Moments
from dualfit.models.elastic_net.multi_task.problem import data_of
from dualfit.models.elastic_net.parameters import (
    alpha_grid,
    by_column,
    checked_penalty,
    given_alphas,
    groups_by_column,
    require_solver_options,
)
from dualfit.models.elastic_net.paths import IF_STALLED, enet_path, lasso_path
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.path import first_entry
from dualfit.models.elastic_net.solvers.targets import fitted_path
from dualfit.operators.dask.independent_fits import fit_each
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.protocol import Design
from dualfit.selection.folds import (
    Fold,
    Sample,
    detached,
    fitted_preprocessor,
    is_partition,
    split,
    transformed,
)
from dualfit.selection.rule import require_rule, select
from dualfit.selection.scoring import mean_squared_errors, scorer


class PathSearch(TunedLinearRegressor):
    """Scores whole paths on each fold, then fits all rows at the chosen point."""

    feature_groups: Any = None  # For pickles older than the parameter.

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty by cross-validation, and fit all rows with it."""
        require_solver_options(self.precompute, self.copy_X, self.selection)
        require_rule(self.rule)
        scorer(self.scoring)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            sample = self._sample(X, y, sample_weight)
            folds = split(self.cv, sample, groups)
            whole = self._final_sample(sample)
            source = X if self.preprocessor is None else self.preprocessor_
            used = UsedColumns(None, whole.X.shape[1])
            if self.preprocessor is None and not callable(self.scoring):  # No other code reads X.
                used = UsedColumns.of(sample.X)
                sample, whole = (s._replace(X=used.narrowed(s.X)) for s in (sample, whole))
            design, penalties = self._design(whole, workers), self._penalties(source, used.width)
            require_column_range(design, used.indices)
            grids = self._grids(design, whole.y, [p.on(used.indices) for p in penalties], rule)
            parts: list[Moments] = []
            fits = len(folds) * sum(len(grid.alphas) for grid in grids)
            if self.preprocessor is None and moments_pay(design, fits, whole.y[0].size):
                parts = self._moments(sample, folds, workers)

            scored = partial(detached(self)._fold_scores, sample, parts, grids, workers)
            # One part of the time is the final fit's.
            found = fit_each(scored, list(enumerate(folds)), rule, shares=len(folds) + 1)
            tables = [table for table, _ in found]
            proofs = [proof for _, own in found for proof in own]
            # By l1_ratio, alpha and fold.
            errors, scores = np.transpose(tables, (2, 1, 3, 0))
            ratio = select(scores.reshape(-1, len(folds)), np.empty(0), "best") // scores.shape[1]
            penalty, alphas = grids[ratio]
            chosen = select(scores[ratio], alphas, self.rule)

            grams = GramCache(design)
            if parts:
                pooled, width = Moments.pooled(parts), design.shape[1]
                grams = GramCache(design, pooled.scatter[:width, :width] / pooled.weight)
            data = data_of(design, whole.y, penalty)
            path, (final,) = fitted_path(data, alphas[[chosen]], rule, None, grams)

        self.alpha_ = float(alphas[chosen])
        self.best_params_ = {"alpha": self.alpha_}
        if "l1_ratio" in self.get_params(deep=False):
            self.l1_ratio_ = self.best_params_["l1_ratio"] = penalty.l1_ratio
        self.best_score_ = float(scores[ratio, chosen].mean())
        shared = len(grids) == 1 or given_alphas(self._wanted_alphas()) is not None
        self.alphas_ = alphas if shared else np.array([grid.alphas for grid in grids])
        self.mse_path_, self.score_path_ = np.squeeze(errors), np.squeeze(scores)
        self.coef_ = used.widened(path.dense(design.shape[1]).T[0].copy())
        self.intercept_ = path.intercepts[0] if self.fit_intercept else np.float64(0.0)
        self.penalty_factor_ = penalties[ratio].factors
        self.feature_groups_ = groups_by_column(self.feature_groups, source, used.width)
        self.certificate_ = final.certificate(rule.tol)
        self.dual_gap_, self.n_iter_ = self.certificate_.gap, final.iterations
        name = type(self).__name__
        warn_unless_optimal(f"A fold of {name}", Certificate.combine(proofs), self.tol, IF_STALLED)
        warn_unless_optimal(name, self.certificate_, self.tol, IF_STALLED)
        return self

    def _design(self, sample: Sample, workers: Workers, centred: bool = True) -> Design:
        return fast_design(sample.X, sample.weights, centred and bool(self.fit_intercept), workers)

    def _penalties(self, source: Any, width: int, strict: bool = True) -> list[Penalty]:
        ratios = np.atleast_1d(np.array(getattr(self, "l1_ratio", 1.0), object)).tolist()
        if not ratios:
            raise ValueError("l1_ratio must be a number, or a list of at least one.")
        factors = by_column(self.penalty_factor, source, width, strict)
        labels = groups_by_column(self.feature_groups, source, width, strict)
        return [checked_penalty(r, factors, self.positive, width, labels) for r in ratios]

    def _wanted_alphas(self) -> Any:
        """A list or a number. Before 1.7, scikit-learn took the number only as `n_alphas`."""
        count = require_grid_size("n_alphas", self.n_alphas)
        unset = self.alphas is None or (isinstance(self.alphas, int) and self.alphas == 100)
        return count if unset else self.alphas

    def _grids(
        self, design: Design, y: Floats, penalties: list[Penalty], rule: StoppingRule
    ) -> list[AlphaGrid]:
        wanted = self._wanted_alphas()
        if (alphas := given_alphas(wanted)) is not None:
            return [AlphaGrid(penalty, alphas) for penalty in penalties]
        entry = first_entry(data_of(design, y, penalties[0]), rule)
        return [AlphaGrid(p, alpha_grid(entry, p.l1_ratio, self.eps, wanted)) for p in penalties]

    def _moments(self, sample: Sample, folds: list[Fold], workers: Workers) -> list[Moments]:
        """Those of each fold's test rows, if the training rows are the other folds' test rows."""
        if not is_partition(folds, sample.weights):
            return []
        tests = (sample.take(fold.test) for fold in folds)
        return [Moments.of(self._design(test, workers), test.y) for test in tests]

    def _fold_scores(
        self,
        sample: Sample,
        parts: list[Moments],
        grids: list[AlphaGrid],
        workers: Workers,
        numbered: tuple[int, Fold],
        rule: StoppingRule,
    ) -> tuple[list[tuple[Floats, Floats]], list[Certificate]]:
        """One fold's errors and scores on each grid, and the certificates of its fits."""
        (k, fold), found = numbered, None
        if parts:
            others = Moments.pooled(parts[:k] + parts[k + 1 :])
            found = paths_from_moments(others, grids, rule, workers)
        if found:
            test = sample.take(fold.test)
        else:
            fitted, train = fitted_preprocessor(self.preprocessor, sample.take(fold.train))
            test, own = sample.take(fold.test), grids
            train, test = map(self._checked, (train, test._replace(X=transformed(fitted, test.X))))
            if fitted is not None:  # An encoder may make fewer columns from a fold.
                penalties = self._penalties(fitted, train.X.shape[1], strict=False)
                own = [AlphaGrid(p, grid.alphas) for p, grid in zip(penalties, grids, strict=True)]
            found = paths(self._design(train, workers), train.y, own, rule)
        tested = self._design(test, workers, centred=False)
        pairs = zip(found, grids, strict=True)
        table = [self._scores(path, grid, test, tested) for (path, _), grid in pairs]
        return table, [proof for _, proofs in found for proof in proofs]

    def _scores(
        self, path: CoefficientPath, grid: AlphaGrid, test: Sample, design: Design
    ) -> tuple[Floats, Floats]:
        """The mean squared error and the score of each alpha."""
        used, width, by_task = path.columns, design.shape[1], []
        for own, y in zip(path.tasks(), test.y.reshape(len(test.y), -1).T, strict=True):
            predictions = np.tile(own.intercepts, (len(y), 1))
            if 2 * len(used) > width:
                predictions += design.product(own.dense(width))
            elif len(used):
                predictions += design.product(own.coefs.T, used)
            by_task.append(mean_squared_errors(predictions, test._replace(y=y)))
        errors = np.mean(by_task, axis=0)
        if self.scoring is None:
            return errors, -errors
        score, scores = scorer(self.scoring), []
        for k, alpha in enumerate(grid.alphas):
            model = ElasticNet(alpha, l1_ratio=grid.penalty.l1_ratio)
            model.coef_, model.intercept_ = np.zeros((*test.y.shape[1:], width)), path.intercepts[k]
            model.coef_[..., used] = path.coefs[k]
            scores.append(score(model, test))
        return errors, np.array(scores)


@public()
@documented(ElasticNet)
class LassoCV(PathSearch):
    """A lasso with `alpha` chosen by cross-validation.

    Each fold is fitted along the path of `alphas`, and then all rows are fitted with the choice.

    Parameters
    ----------
    eps : float
        The smallest alpha of an automatic grid, as a share of the largest.
    alphas : int or array-like
        The alphas, or their number. A number spaces them evenly in the logarithm, from the alpha at
        which the first coefficient enters to `eps` times that.
    n_alphas : int
        Their number, if `alphas` is `None` or left at its default.
    scoring : str or callable
        One of scikit-learn's scorers. By default, the mean squared error.
    max_iter : int
        The most passes for each alpha of each fold. By default there is no limit.
    time_limit : float
        Seconds for all folds and the final fit.

    Attributes
    ----------
    alpha_ : float
        The choice.
    best_params_, best_score_
    alphas_ : ndarray of shape (n_alphas,)
        The alphas that were tried.
    mse_path_, score_path_ : ndarray of shape (n_alphas, n_folds)
        The error and the score on the held-out rows.
    preprocessor_, coef_, intercept_, certificate_, dual_gap_, n_iter_
    penalty_factor_, feature_groups_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import LassoCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 8))
    >>> y = 3 * X[:, 2] + rng.normal(size=100)
    >>> np.flatnonzero(LassoCV(rule="one_se").fit(X, y).coef_).tolist()
    [2]
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        n_alphas: int = 100,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())


@public()
@documented(LassoCV)
class ElasticNetCV(PathSearch):
    """An elastic net with `alpha` and `l1_ratio` chosen by cross-validation.

    Each fold is fitted along the path of `alphas`, and then all rows are fitted with the choice.

    Parameters
    ----------
    l1_ratio : float or list of float
        The L1 penalty's share, from 0 to 1, or the values to try. With a list, `mse_path_`,
        `score_path_` and an automatic `alphas_` gain a first axis.

    Attributes
    ----------
    alpha_
    l1_ratio_ : float
        The value with the best score. "one_se" then chooses among its alphas.
    best_params_, best_score_, alphas_, mse_path_, score_path_, preprocessor_, coef_, intercept_
    certificate_, dual_gap_, n_iter_, penalty_factor_, feature_groups_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import ElasticNetCV
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> ElasticNetCV(l1_ratio=[0.1, 0.9], alphas=[0.01, 1]).fit(X, X[:, 0]).best_params_
    {'alpha': 0.01, 'l1_ratio': 0.9}
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        n_alphas: int = 100,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())
