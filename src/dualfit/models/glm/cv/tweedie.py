"""`TweedieRegressorCV`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_number
from dualfit.core.spec import public
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule
from dualfit.models.elastic_net.parameters import alpha_grid, given_alphas
from dualfit.models.glm.cv.search import GLMSearch, Grid, Rows, mean_model, with_own_offset
from dualfit.models.glm.estimators.regressors import TweediePredictor, TweedieRegressor
from dualfit.models.glm.losses import tweedie_loss
from dualfit.models.glm.parameters import GLMData, tweedie_family
from dualfit.models.glm.paths import checked_eps
from dualfit.models.glm.solvers.path import NullModel
from dualfit.selection.rule import require_rule
from dualfit.selection.scoring import scorer

# A ridge of so many times the Hessian's trace leaves little of any coefficient.
_STRONGEST_RIDGE = 10


@public()
@documented(TweedieRegressor)
class TweedieRegressorCV(TweediePredictor, GLMSearch):
    """Poisson, Gamma or Tweedie regression with `alpha` chosen by cross-validation.

    Each fold is fitted along the path of `alphas`, and every fit is certified.

    Parameters
    ----------
    power : float, default=0.0
        0 is least squares, 1 Poisson regression and 2 Gamma regression. Powers between 1 and 2
        suit amounts that are often exactly 0, such as the cost of claims.
    link : {"auto", "identity", "log"}, default="auto"
        What the linear predictor is of the mean. "auto" is the log for a positive power.
    l1_ratio : float or array-like, default=0.0
        0 is the ridge penalty and 1 the lasso's. A list is searched too.
    alphas : int or array-like, default=30
        A list, or their number. A number spaces them evenly in the logarithm, down from the alpha
        at which the first coefficient enters, or for the ridge from one that leaves little of any.
    eps : float, optional
        The smallest alpha, as a share of the largest, or for the ridge of the loss's curvature
        along a typical column. By default 0.01 with fewer rows than columns, and otherwise 0.0001.
    scoring : str or callable, optional
        One of scikit-learn's scorers. By default, the mean deviance, negated.
    rule : {"best", "one_se"}, default="best"
        The best mean score, or the largest alpha within one standard error of it.
    feature_groups : array-like, dict or Series, optional
        A label for each column. Under the L1 penalty, columns with the same label enter together.
    tol : float, default=1e-6
        The relative duality gap that each fit must reach.
    max_iter : int, optional
        The most Newton steps of each fit.
    time_limit : float, optional
        Seconds for all folds and the final fit.
    device : {"cpu", "cuda"}, optional
        Where the products with `X` are made. By default, where `X` lies.

    Attributes
    ----------
    coef_, intercept_, certificate_, separating_direction_, n_iter_
    alpha_, l1_ratio_ : float
        The choice.
    best_params_ : dict
        The same, by name.
    best_score_ : float
        Its mean score over the folds.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The candidates, from largest to smallest.
    score_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        The held-out scores.
    preprocessor_ : transformer or None
        The clone that was fitted to all rows.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import TweedieRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X, years = rng.normal(size=(500, 6)), rng.uniform(1, 5, 500)
    >>> claims = rng.poisson(years * np.exp(0.5 * X[:, 2]))
    >>> search = TweedieRegressorCV(power=1, l1_ratio=1, rule="one_se")
    >>> np.flatnonzero(search.fit(X, claims, offset=np.log(years)).coef_).tolist()
    [2]
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        link: str = "auto",
        l1_ratio: Any = 0.0,
        alphas: Any = 30,
        eps: float | None = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "best",
        preprocessor: Any = None,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = 0,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Search, and fit the chosen model.

        Weights and offsets follow their rows into the folds.
        """
        require_rule(self.rule)
        scorer(self.scoring)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            rows = self._rows(X, y, sample_weight, offset)
            folds, whole = self._folds(rows, groups), self._whole(rows)
            width = whole.data.X.shape[1]
            listed = self._by_column(X if self.preprocessor is None else self.preprocessor_, width)
            grids = self._grids(whole.data.without_idle_rows(), listed, workers, rule)
            found = self._search(rows, folds, grids, listed, workers, rule)
            scores = np.stack([fold.scores for fold in found], axis=-1)
            row, column = self._choice(scores, grids)
            chosen = {"alpha": float(grids[row].alphas[column]), "l1_ratio": grids[row].l1_ratio}
            start = mean_model(found, row, column, width)
            self.n_iter_ = self._refit(X, whole, start, rule, **chosen, **listed).n_iter_
        self.best_params_, (self.alpha_, self.l1_ratio_) = chosen, chosen.values()
        self.best_score_ = float(scores[row, column].mean())
        shared = len(grids) == 1 or given_alphas(self.alphas) is not None
        self.alphas_ = grids[0].alphas if shared else np.array([grid.alphas for grid in grids])
        self.score_path_ = scores[0] if len(grids) == 1 else scores
        self._keep_by_column(listed)
        return self

    def _linear_predictor(self, X: Any, offset: Any = None) -> Floats:
        return self._preprocessed("_linear_predictor", X, offset, super()._linear_predictor)

    def _plain(self, **params: Any) -> TweedieRegressor:
        return TweedieRegressor(**self._shared("power", "link"), **params)

    def _grids(
        self, data: GLMData, listed: dict[str, Any], workers: Workers, rule: StoppingRule
    ) -> list[Grid]:
        given = np.atleast_1d(np.array(self.l1_ratio, object)).tolist()
        ratios = [require_number("l1_ratio", ratio, at_least=0, at_most=1) for ratio in given]
        if not ratios:
            raise ValueError("l1_ratio must be a number, or a list of at least one.")
        problems, _ = self._problems(data, ratios, listed, workers)
        eps = checked_eps(self.eps, data.X.shape)
        if (alphas := given_alphas(self.alphas)) is not None:
            return [Grid(ratio, alphas) for ratio in ratios]
        grids = []
        for ratio, problem in zip(ratios, problems, strict=True):
            null, kept = NullModel.of(problem, rule), problem.penalised
            if ratio or not kept.any():
                alphas = alpha_grid(null.first_entry(), ratio or 1.0, eps, self.alphas)
            else:
                squares = problem.column_rms[kept] ** 2 / problem.penalty.factors[kept]
                sizes = squares * null.point.curvature.factors.sum()
                ends = _STRONGEST_RIDGE * sizes.sum(), eps * np.median(sizes)
                alphas = np.geomspace(*ends, self.alphas)
            grids.append(Grid(ratio, alphas))
        return grids

    def _scores(self, grid: Grid, models: Floats, eta: Floats, test: Rows) -> Sequence[float]:
        if self.scoring is None:
            loss = tweedie_loss(test.data.y, *tweedie_family(self))
            with np.errstate(all="ignore"):
                losses = np.array([loss.at(each).values for each in eta])
                return list(-2 * np.average(losses, axis=1, weights=test.sample.weights))
        score, scores = scorer(self.scoring), []
        for alpha, (values,) in zip(grid.alphas.tolist(), models, strict=True):
            model = self._plain(alpha=alpha, l1_ratio=grid.l1_ratio)
            model.coef_, model.intercept_ = values[:-1], values[-1]
            model = with_own_offset(model, "_linear_predictor", test.data.offset)
            scores.append(score(model, test.sample))
        return scores
