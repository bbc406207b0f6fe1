"""`LogisticRegressionCV`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from copy import copy
from inspect import signature
from numbers import Integral
from typing import Any, Self

import numpy as np

from dualfit.core.arrays import EPS, Floats
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import (
    keep_parameters,
    require_flag,
    require_grid_size,
    require_number,
    require_option,
)
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import require_fitted, stopping_rule
from dualfit.models.glm.cv.search import (
    FoldResult,
    GLMSearch,
    Grid,
    Rows,
    mean_model,
    with_own_offset,
)
from dualfit.models.glm.estimators.logistic import (
    LogisticPredictor,
    LogisticRegression,
    require_solver_options,
)
from dualfit.models.glm.verify import certify
from dualfit.selection.rule import require_rule
from dualfit.selection.scoring import scorer


@public()
@documented(LogisticRegression)
class LogisticRegressionCV(LogisticPredictor, GLMSearch):
    """`LogisticRegression` with `C` and `l1_ratio` chosen by cross-validation.

    Each fold is fitted along the path of `Cs`, and every fit is certified.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of `C` to try. A number spaces them evenly in the logarithm, from 1e-4 to 1e4.
    l1_ratios : array-like, optional
        The values of `l1_ratio` to try: 0 is the ridge penalty and 1 the lasso's. By default, 0.
    cv : int, splitter or list of (train, test), optional
        By default, 5 stratified folds.
    dual : bool, default=False
        Accepted, and without effect.
    penalty : {"l2", "l1", "elasticnet"}, optional
        The older way to choose the penalty. The first two overrule `l1_ratios`.
    scoring : str or callable, optional
        One of scikit-learn's scorers, also for `score`. By default, accuracy.
    solver : str, default="lbfgs"
        Any of scikit-learn's names. All give the same model.
    tol : float, default=1e-6
        The relative duality gap that each fit must reach.
    max_iter : int, optional
        The most Newton steps of each fit.
    class_weight : dict or "balanced", optional
        A factor for the weights of each class's rows. It does not weigh the scores.
    device : {"cpu", "cuda"}, optional
        Where the products with `X` are made. By default, where `X` lies.
    refit : bool, default=True
        Whether to fit all rows at the choice. If not, the folds' best models are averaged, and the
        status of that average is seldom better than `unverified`.
    intercept_scaling : float, default=1.0
        Accepted, and without effect.
    multi_class : {"auto", "multinomial", "ovr"}, optional
        Accepted for scikit-learn 1.7's programs, where it does not change the model.
    random_state : int, optional
        Accepted, and without effect.
    use_legacy_attributes : bool, default=True
        Whether the attributes have the shapes of scikit-learn 1.7, or the simpler ones of 1.10.
    rule : {"best", "one_se"}, default="best"
        The best mean score, or the smallest `C` within one standard error of it.
    feature_groups : array-like, dict or Series, optional
        A label for each column. Under the L1 penalty, columns with the same label enter together.
    time_limit : float, optional
        Seconds for all folds and the final fit.

    Attributes
    ----------
    classes_, coef_, intercept_, certificate_, separating_direction_
    best_params_ : dict
        The chosen `C` and `l1_ratio`.
    best_score_ : float
        Their mean score over the folds.
    cv_results_ : dict of ndarray
        `param_C`, `param_l1_ratio`, `mean_test_score` and `std_test_score` of each candidate.
    preprocessor_ : transformer or None
        The clone that was fitted to all rows.
    Cs_, l1_ratios_ : ndarray
        The candidates.
    C_, l1_ratio_ : float
        The choice. As a legacy attribute, each is repeated for each row of `coef_`.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
        The scores and the Newton steps. As legacy attributes they go by fold, `C` and, if
        `l1_ratios` is given, `l1_ratio`: the first in a dict by class, the second under one more
        axis.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_cs, len(coef_), n_features + 1)
        The folds' models, with the intercept last if there is one. As a legacy attribute it is
        laid out like `scores_`. It is `None` if the folds' preprocessors differ in their columns.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualfit import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = LogisticRegressionCV(Cs=[0.01, 1, 10], scoring="neg_log_loss").fit(X, y)
    >>> search.best_params_
    {'C': 10.0, 'l1_ratio': 0.0}
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-6,
        max_iter: int | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        multi_class: str = "deprecated",
        random_state: Any = None,
        use_legacy_attributes: bool | str = True,
        rule: str = "best",
        preprocessor: Any = None,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        time_limit: float | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Search, and fit the chosen model.

        Weights and offsets follow their rows into the folds.
        """
        require_solver_options(self)
        require_rule(self.rule)
        require_flag("refit", self.refit)
        require_option("use_legacy_attributes", self.use_legacy_attributes, (True, False, "warn"))
        Cs, ratios = self._checked_Cs(), self._checked_ratios()
        if (scoring := _unless_warn(self.scoring)) is not None:
            scorer(scoring)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            rows = self._rows(X, y, sample_weight, offset)
            folds, whole = self._folds(rows, groups), self._whole(rows)
            width = whole.data.X.shape[1]
            listed = self._by_column(X if self.preprocessor is None else self.preprocessor_, width)
            grids = [Grid(ratio, 1 / Cs, summed=True) for ratio in ratios]
            found = self._search(rows, folds, grids, listed, workers, rule)
            scores = np.stack([fold.scores for fold in found], axis=-1)
            row, column = self._choice(scores, grids)
            C, ratio = float(Cs[column]), ratios[row]
            self.best_score_ = float(scores[row, column].mean())
            if self.refit:
                start = mean_model(found, row, column, width)
                self._refit(X, whole, start, rule, C=C, l1_ratio=ratio, **listed)
            else:
                C, ratio = self._average(found, grids, Cs, whole, listed)
        assert rows.data.classes is not None
        self.classes_, self.best_params_ = rows.data.classes.names, {"C": C, "l1_ratio": ratio}
        self.cv_results_ = {
            "param_C": np.tile(Cs, len(ratios)),
            "param_l1_ratio": np.repeat(ratios, len(Cs)),
            "mean_test_score": scores.mean(axis=2).ravel(),
            "std_test_score": scores.std(axis=2).ravel(),
        }
        self._keep_by_column(listed)
        self._name_results(found, Cs, ratios)
        return self

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log odds of the second of two classes, and otherwise a score for each class."""
        return self._preprocessed("decision_function", X, offset, super().decision_function)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The value of `scoring`, which by default is the share of rows that are predicted."""
        if (scoring := _unless_warn(self.scoring)) is None:
            return super().score(X, y, sample_weight, offset)
        require_fitted(self)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        model = with_own_offset(copy(self), "decision_function", offset)
        return float(_class_scorer(scoring, self.classes_)(model, X, y, **options))

    def _checked_Cs(self) -> Floats:
        if isinstance(self.Cs, Integral):
            return np.logspace(-4, 4, require_grid_size("Cs", self.Cs))
        if np.ndim(self.Cs) != 1 or not len(self.Cs):
            raise ValueError(f"Cs must be their number, or a list of them; got {self.Cs!r}.")
        return np.array([require_number("Cs", C, at_least=1e-300, infinite=True) for C in self.Cs])

    def _checked_ratios(self) -> list[float]:
        require_option("penalty", self.penalty, ("deprecated", "l1", "l2", "elasticnet"))
        given = _unless_warn(self.l1_ratios)
        if self.penalty in ("l1", "l2"):
            if given is not None:
                warnings.warn(f"penalty={self.penalty!r} ignores l1_ratios.", stacklevel=3)
            return [float(self.penalty == "l1")]
        if given is None and self.penalty == "deprecated":
            return [0.0]
        if np.ndim(given) != 1 or not len(given):
            raise ValueError(f"l1_ratios must be a list of numbers from 0 to 1; got {given!r}.")
        return [require_number("l1_ratios", ratio, at_least=0, at_most=1) for ratio in given]

    def _plain(self, **params: Any) -> LogisticRegression:
        return LogisticRegression(**self._shared("class_weight"), **params)

    def _scores(self, grid: Grid, models: Floats, eta: Floats, test: Rows) -> Sequence[float]:
        """The two usual scores skip scikit-learn's checks, which take longer than a small fit."""
        scoring, (X, y, weights), data = _unless_warn(self.scoring), test.sample, test.data
        if scoring in (None, "accuracy"):
            right = ((eta > 0) if eta.ndim == 2 else eta.argmax(axis=2)) == data.y
            return list(np.average(right, axis=1, weights=weights))
        if scoring == "neg_log_loss":  # scikit-learn keeps each probability above `EPS`.
            with np.errstate(all="ignore"):
                losses = np.array([data.loss(self).at(np.ascontiguousarray(e)).values for e in eta])
            return list(-np.average(np.minimum(losses, -math.log(EPS)), axis=1, weights=weights))
        assert data.classes is not None
        score, scores = _class_scorer(scoring, data.classes.names), []
        options = {"sample_weight": weights} if np.ptp(weights) else {}
        for alpha, values in zip(grid.alphas.tolist(), models, strict=True):
            model = self._plain(C=1 / alpha if alpha else math.inf, l1_ratio=grid.l1_ratio)
            model.classes_, model.n_features_in_ = data.classes.names, X.shape[1]
            model.coef_, model.intercept_ = values[:, :-1], values[:, -1]
            model = with_own_offset(model, "decision_function", data.offset)
            scores.append(float(score(model, X, y, **options)))
        return scores

    def _average(
        self, found: list[FoldResult], grids: list[Grid], Cs: Floats, whole: Rows, listed: Any
    ) -> tuple[float, float]:
        """Take the mean of each fold's best model, and return that of their `C` and `l1_ratio`."""
        if self.preprocessor is not None or self.rule != "best":
            raise ValueError("refit=False averages models, so it takes no preprocessor or rule.")
        picks = [self._choice(fold.scores[..., None], grids) for fold in found]
        mean = np.mean([fold.models[pick] for fold, pick in zip(found, picks, strict=True)], axis=0)
        C, ratio = np.mean([(Cs[j], grids[i].l1_ratio) for i, j in picks], axis=0).tolist()
        model = self._plain(C=C, l1_ratio=ratio, **listed)
        assert whole.data.classes is not None
        model.classes_ = whole.data.classes.names
        self.coef_, self.intercept_ = model.coef_, model.intercept_ = mean[:, :-1], mean[:, -1]
        self.certificate_ = certify(model, *whole.sample, self.tol, whole.data.offset)
        self.separating_direction_ = None
        return C, ratio

    def _name_results(self, found: list[FoldResult], Cs: Floats, ratios: list[float]) -> None:
        """In scikit-learn's layouts."""
        listed = _unless_warn(self.l1_ratios) is not None
        self.Cs_, self.l1_ratios_ = Cs, np.array(ratios if listed else [None])
        paths: Any = None
        if len({fold.models.shape for fold in found}) == 1:
            paths = np.array(
                [fold.models[..., : None if self.fit_intercept else -1] for fold in found]
            )
        scores = np.array([fold.scores for fold in found])
        steps = np.array([fold.iterations for fold in found], np.int32)
        C, ratio = self.best_params_.values()
        values: tuple[Any, ...] = C, ratio, paths, scores, steps
        if self.use_legacy_attributes:

            def legacy(array: Any) -> Any:
                return array.swapaxes(1, 2) if listed else array[:, 0]

            names = self.classes_[-len(self.coef_) :].tolist()
            if paths is not None:
                paths = {name: legacy(paths[..., k, :]) for k, name in enumerate(names)}
            chosen = np.full(len(names), C), np.full(len(names), ratio if listed else None)
            values = *chosen, paths, {name: legacy(scores) for name in names}, legacy(steps)[None]
        self.C_, self.l1_ratio_, self.coefs_paths_, self.scores_, self.n_iter_ = values


def _unless_warn(value: Any) -> Any:
    """scikit-learn 1.8 and 1.9 spell some defaults so."""
    return None if isinstance(value, str) and value == "warn" else value


def _class_scorer(scoring: Any, classes: Any) -> Any:
    """As in scikit-learn's search, a metric that asks is told of classes that its rows may lack."""
    from sklearn.metrics import get_scorer  # It is slow to import.

    score = get_scorer(scoring)
    if isinstance(scoring, str):  # Then it is a copy.
        asked = signature(score._score_func).parameters
        known = {"labels": classes} | ({"pos_label": classes[-1]} if len(classes) == 2 else {})
        score._kwargs = {k: value for k, value in known.items() if k in asked} | score._kwargs
    return score
