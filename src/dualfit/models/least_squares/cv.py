"""`RidgeCV`, and the search that it shares with `RidgeClassifierCV`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import r2_score

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_flag, require_option
from dualfit.core.spec import public
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.search import TunedLinearRegressor
from dualfit.models.base.mixins import Regressor
from dualfit.models.base.targets import require_target_range
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.estimators.base import IF_STALLED, fit_each_alpha, record
from dualfit.models.least_squares.estimators.ridge import Ridge
from dualfit.models.least_squares.leave_one_out import score_tables
from dualfit.models.least_squares.parameters import penalty_list
from dualfit.models.least_squares.solvers.dispatch import solve
from dualfit.models.least_squares.solvers.ridge_path import LeftOutResiduals, RidgePath
from dualfit.operators.dask.independent_fits import fit_each
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.plain import PlainDesign
from dualfit.selection.folds import Fold, Sample, detached, fitted_preprocessor, prepared, split
from dualfit.selection.rule import require_rule, select
from dualfit.selection.scoring import Answers, scorer


class RidgeSearch(ABC, BaseEstimator):  # type: ignore[misc]
    """The search of `RidgeCV` and `RidgeClassifierCV`, which differ in their targets and scores."""

    alpha_per_target = False

    cv_results_: Floats

    @abstractmethod
    def _targets(self, y: NDArray[Any]) -> Floats:
        """What the regression fits, for the `y` of a sample."""

    @abstractmethod
    def _unfitted(self, alpha: float) -> Any:
        """A candidate for a scorer, but for its coefficients."""

    @abstractmethod
    def _default_score(self, values: Floats, test: Sample) -> float:
        """That of a fold whose rows got these values, with a column for each target."""

    @abstractmethod
    def _answers(self, values: Floats) -> Answers:
        """Lets a scorer judge values that no single model gave."""

    def _detached(self) -> Self:
        settings: Self = detached(self)
        return settings

    def _search(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> list[tuple[str, Certificate]]:
        """Set the attributes, and return the proofs with a name for each."""
        self._require_options(groups)
        alphas = penalty_list("alphas", self.alphas, above=0 if self.cv is None else None)
        if hasattr(self, "cv_results_"):
            del self.cv_results_
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            sample = self._sample(X, y, sample_weight)
            self.preprocessor_, whole = fitted_preprocessor(self.preprocessor, sample)
            whole = self._checked(whole)
            Y, used = _columns(targets := self._targets(whole.y)), UsedColumns.of(whole.X)
            factors = self._factors(whole, used, workers, self.cv is None)
            require_target_range(Y)
            in_place = self.cv is None and self.preprocessor is None
            search = _Search(self if in_place else self._detached(), sample, alphas, workers)
            if self.cv is not None:
                folds = split(self.cv, sample, groups, is_classifier(self))
                tables = [search.fold_scores(folds, rule)]
            else:
                pieces = search.held_out(factors, Y, rule)
                score = None if self.scoring is None else partial(self._left_out_score, sample)
                wanted = len(alphas), score, self.alpha_per_target, self.store_cv_results
                tables, results = score_tables(
                    pieces, self._targets(sample.y), sample.weights, *wanted
                )
                if results is not None:
                    self.cv_results_ = results
            chosen = [select(table, alphas, self.rule) for table in tables]
            each = alphas[chosen].repeat(Y.shape[1] // len(chosen))
            fits = fit_each_alpha(factors, Y, each, rule)

        scores = np.array([table[k].mean() for table, k in zip(tables, chosen, strict=True)])
        self.alpha_ = alphas[chosen] if len(chosen) > 1 else float(alphas[chosen[0]])
        self.best_score_ = scores if len(chosen) > 1 else float(scores[0])
        self.best_params_ = {"alpha": self.alpha_}
        record(self, fits, used, targets, flat=Y.shape[1] == 1)
        name = type(self).__name__
        iterated = (
            [(f"A fold of {name}", Certificate.combine(search.proofs))] if search.proofs else []
        )
        return [*iterated, (name, self.certificate_)]

    def _left_out_score(self, sample: Sample, values: Floats, target: int | slice) -> float:
        used = sample.weights > 0
        y = sample.y[used]
        test = Sample(values, y[:, target] if y.ndim == 2 else y, sample.weights[used])
        return scorer(self.scoring)(self._answers(values), test)

    def _require_options(self, groups: Any) -> None:
        require_rule(self.rule)
        scorer(self.scoring)
        for name in ("store_cv_results", "alpha_per_target"):
            require_flag(name, getattr(self, name))
            if getattr(self, name) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        if self.cv is None and groups is not None:
            raise ValueError("groups needs a cv that keeps them together, such as GroupKFold().")
        if self.cv is None and self.scoring is not None and self.rule == "one_se":
            raise ValueError(
                "rule='one_se' with scoring needs cv, because a score of all left-out rows "
                "together has no standard error."
            )

    def _factors(
        self, sample: Sample, used: UsedColumns, workers: Workers, unlimited: bool
    ) -> Factors:
        design = fast_design(
            used.narrowed(sample.X), sample.weights, bool(self.fit_intercept), workers
        )
        return Factors(design, unlimited=unlimited, names=used.indices)


@public()
@documented(Ridge)
class RidgeCV(RidgeSearch, TunedLinearRegressor):
    """Ridge regression with `alpha` chosen by exact leave-one-out cross-validation, or by folds.

    The model is then fitted to all rows with that `alpha`.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,)
        The strengths of the penalty to try. They must be positive unless `cv` is given.
    cv : int, splitter or list of (train, test)
        By default one row is left out at a time, at the cost of a few fits for all rows and alphas.
        Otherwise the number of folds, a splitter, or the rows of each fold.
    scoring : str or callable
        One of scikit-learn's scorers. As there, the default is the mean squared error without `cv`,
        and R² with it.
    preprocessor : transformer
        A clone is fitted to the training rows of each fold. Without `cv` that takes a fit for every
        row.
    store_cv_results : bool
        Whether to keep `cv_results_`. Only without `cv`.
    alpha_per_target : bool
        Whether each target chooses its own alpha. Only without `cv`.
    gcv_mode : {"auto", "svd", "eigen"}
        Accepted, and without effect. The data's shape picks the factorisation.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The choice.
    best_params_, best_score_
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        The weighted squared error of leaving each row out; with `scoring`, its prediction instead.
    preprocessor_, coef_, intercept_, certificate_, solver_, n_iter_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from dualfit import RidgeCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> print(RidgeCV(alphas=[0.01, 1.0, 100.0]).fit(X, y).alpha_)
    0.01
    """

    _several_targets: ClassVar[bool] = True

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        gcv_mode: str | None = None,
        fit_intercept: bool = True,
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
        require_option("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        for name, proof in self._search(X, y, sample_weight, groups):
            warn_unless_optimal(name, proof, self.tol, IF_STALLED)
        return self

    def _targets(self, y: NDArray[Any]) -> Floats:
        return y

    def _unfitted(self, alpha: float) -> Any:
        return Ridge(alpha, fit_intercept=self.fit_intercept)

    def _default_score(self, values: Floats, test: Sample) -> float:
        return float(r2_score(test.y, values, sample_weight=test.weights))

    def _answers(self, values: Floats) -> Answers:
        return _Values(values)


class _Values(Regressor, Answers):
    """With the `score` that a callable scorer may ask for."""


class _Search:
    """Tries every alpha on held-out rows. `proofs` gathers those of the fits that iterate."""

    def __init__(
        self, model: RidgeSearch, sample: Sample, alphas: Floats, workers: Workers
    ) -> None:
        self._model, self._sample, self._alphas, self._workers = model, sample, alphas, workers
        self.proofs: list[Certificate] = []

    def held_out(
        self, factors: Factors, Y: Floats, rule: StoppingRule
    ) -> Iterator[LeftOutResiduals]:
        """`factors` and `Y` are those of the rows of positive weight."""
        if len(Y) < 2:
            raise ValueError("Leaving one row out needs two of positive weight; X has 1 sample.")
        if self._model.preprocessor is None:
            yield from RidgePath(factors, Y, self._alphas).held_out()
            return
        rows, every = np.flatnonzero(self._sample.weights), np.arange(len(self._alphas))
        for k, (found, proofs) in enumerate(fit_each(self._left_out, rows.tolist(), rule)):
            self.proofs += proofs
            yield LeftOutResiduals(slice(k, k + 1), every, Y[k, :, None] - found)

    def fold_scores(self, folds: list[Fold], rule: StoppingRule) -> Floats:
        """By alpha and fold."""
        found = fit_each(
            self._scored, folds, rule, shares=len(folds) + 1
        )  # One is the final fit's.
        self.proofs += [proof for _, proofs in found for proof in proofs]
        return np.transpose([scores for scores, _ in found])

    def _left_out(self, row: int, rule: StoppingRule) -> tuple[Floats, list[Certificate]]:
        rows = np.flatnonzero(self._sample.weights)
        fitted, proofs = self._fitted(
            Fold(rows[rows != row], np.array([row])), rule, unlimited=True
        )
        return _predictions(*fitted), proofs

    def _scored(self, fold: Fold, rule: StoppingRule) -> tuple[list[float], list[Certificate]]:
        fitted, proofs = self._fitted(fold, rule)
        return self._scores(*fitted), proofs

    def _fitted(
        self, fold: Fold, rule: StoppingRule, unlimited: bool = False
    ) -> tuple[tuple[Floats, Floats, Sample], list[Certificate]]:
        """The coefficients and intercepts from a fold's training rows, and its test rows."""
        model, alphas, proofs = self._model, self._alphas, []
        train, test = map(model._checked, prepared(fold, self._sample, model.preprocessor))
        used, Y = UsedColumns.of(train.X), _columns(model._targets(train.y))
        factors = model._factors(train, used, self._workers, unlimited)
        coefs = np.empty((factors.design.shape[1], Y.shape[1], len(alphas)))
        intercepts = np.empty(coefs.shape[1:])
        shared = (alphas > 0) & factors.affords(min(factors.design.shape))
        if shared.any():
            coefs[..., shared], intercepts[:, shared] = RidgePath(
                factors, Y, alphas[shared]
            ).models()
        start = None
        for k in np.flatnonzero(~shared)[np.argsort(-alphas[~shared])]:
            fits = solve(SquaredLoss(factors, Y, float(alphas[k])), rule, start=start)
            coefs[..., k], intercepts[:, k], start = fits.coef, fits.intercept, fits.coef
            proofs.append(fits.certificate(rule.tol))
        return (used.widened(coefs.T).T, intercepts, test), proofs

    def _scores(self, coefs: Floats, intercepts: Floats, test: Sample) -> list[float]:
        if self._model.scoring is None:
            found = _predictions(coefs, intercepts, test).transpose(2, 0, 1)
            return [self._model._default_score(values, test) for values in found]
        score, scores = scorer(self._model.scoring), []
        one = 0 if coefs.shape[1] == 1 else slice(None)
        for k, alpha in enumerate(self._alphas.tolist()):
            ridge = self._model._unfitted(alpha)
            ridge.coef_, ridge.intercept_ = coefs[:, one, k].T, intercepts[one, k]
            scores.append(score(ridge, test))
        return scores


def _columns(y: Floats) -> Floats:
    return y.reshape(len(y), -1)


def _predictions(coefs: Floats, intercepts: Floats, test: Sample) -> Floats:
    values = PlainDesign(test.X, centred=False).product(_columns(coefs))
    return values.reshape(-1, *intercepts.shape) + intercepts
