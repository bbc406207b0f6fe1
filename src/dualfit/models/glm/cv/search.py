"""What the searches share: their input, the paths on each fold, and the fit to all rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import column_or_1d, indexable
from sklearn.utils.validation import validate_data

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Certificate, Status
from dualfit.core.devices import chosen_device, to_host
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.inputs.rows import checked_rows
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.fitting import require_fitted, warn_unless_optimal
from dualfit.models.elastic_net.parameters import by_column, groups_by_column
from dualfit.models.glm.parameters import GLMData, glm_penalty
from dualfit.models.glm.paths import IF_STALLED, original_columns, used_design
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers.path import GLMPath, NullModel, solve_glm_path
from dualfit.operators.dask import gathered, in_step
from dualfit.operators.dask.independent_fits import fit_each
from dualfit.operators.design.fast import row_products
from dualfit.selection.folds import Fold, Sample, detached, fitted_preprocessor, split, transformed
from dualfit.selection.routing import RoutesGroups
from dualfit.selection.rule import select


class Rows(NamedTuple):
    """All rows. `sample` has the user's targets and weights, and `data` those of the loss.

    With a preprocessor, `X` is still as the user gave it.
    """

    sample: Sample
    data: GLMData


class Grid(NamedTuple):
    """The alphas to try with one `l1_ratio`. If `summed`, they go with the sum of the losses."""

    l1_ratio: float
    alphas: Floats
    summed: bool = False


class FoldResult(NamedTuple):
    """The arrays go by grid and `α`. A model has a row for each output, with the intercept last."""

    scores: Floats
    models: Floats
    iterations: Indices
    certificates: list[Certificate]


class GLMSearch(RoutesGroups):
    """`n_features_in_` describes the user's columns, and `coef_` those of `preprocessor_`."""

    preprocessor_: Any
    certificate_: Certificate

    def _plain(self, **params: Any) -> Any:
        """The estimator that this one tunes."""
        raise NotImplementedError

    def _scores(self, grid: Grid, models: Floats, eta: Floats, test: Rows) -> Sequence[float]:
        """`models` and the test rows' `eta` go by `α`."""
        raise NotImplementedError

    def _rows(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Rows:
        given = in_step(X, y, sample_weight, offset)
        X, y, sample_weight, offset = (gathered(to_host(each)) for each in given)
        if self.preprocessor is None:
            data = GLMData.of(self, X, y, sample_weight, offset, reset=True)
        else:  # The preprocessor checks X, so an empty column stands in for it.
            X, y = indexable(*validate_data(self, X, y, skip_check_array=True))
            empty = np.zeros((np.shape(X)[0], 1))
            data = GLMData.of(detached(self), empty, y, sample_weight, offset, True)._replace(X=X)
        targets = data.y if data.classes is None else column_or_1d(y)
        return Rows(Sample(data.X, targets, sample_weights(sample_weight, len(targets))), data)

    def _folds(self, rows: Rows, groups: Any) -> list[Fold]:
        """A row of a class without weight neither trains nor tests."""
        counted = rows.sample.weights * (rows.data.weights > 0)
        return split(self.cv, rows.sample._replace(weights=counted), groups, is_classifier(self))

    def _whole(self, rows: Rows) -> Rows:
        """Fit `preprocessor_`, and return the rows that it has seen, transformed."""
        if self.preprocessor is None:
            self.preprocessor_ = None
            return rows
        kept = np.flatnonzero(rows.sample.weights)
        self.preprocessor_, sample = fitted_preprocessor(self.preprocessor, rows.sample)
        return _with_columns(sample, rows.data, kept)

    def _by_column(self, source: Any, width: int, strict: bool = True) -> dict[str, Any]:
        return {
            "penalty_factor": by_column(self.penalty_factor, source, width, strict),
            "feature_groups": groups_by_column(self.feature_groups, source, width, strict),
        }

    def _problems(
        self, data: GLMData, ratios: Sequence[float], listed: dict[str, Any], workers: Workers
    ) -> tuple[list[GLMProblem], UsedColumns]:
        """One for each `l1_ratio`, at `α = 1`."""
        loss, (design, used) = data.loss(self), used_design(data, bool(self.fit_intercept), workers)
        factors, groups = listed.values()
        penalties = (glm_penalty(ratio, factors, groups, used.width, loss) for ratio in ratios)
        return [
            GLMProblem(design, loss, 1.0, p.on(used.indices), data.offset) for p in penalties
        ], used

    def _search(
        self,
        rows: Rows,
        folds: list[Fold],
        grids: list[Grid],
        listed: dict[str, Any],
        workers: Workers,
        rule: StoppingRule,
    ) -> list[FoldResult]:
        scored = partial(detached(self)._fold, rows, grids, listed, workers)
        found = fit_each(scored, folds, rule, shares=len(folds) + 1)  # One is the final fit's.
        # Two statuses are the problem's and not the solver's. The final fit tells of those.
        proofs = [proof for fold in found for proof in fold.certificates]
        proofs = [p for p in proofs if p.status not in (Status.SEPARATED, Status.NONCONVEX)]
        if proofs:
            name = f"A fold of {type(self).__name__}"
            warn_unless_optimal(name, Certificate.combine(proofs), self.tol, IF_STALLED, 4)
        return found

    def _fold(
        self,
        rows: Rows,
        grids: list[Grid],
        listed: dict[str, Any],
        workers: Workers,
        fold: Fold,
        rule: StoppingRule,
    ) -> FoldResult:
        fitted, train = fitted_preprocessor(self.preprocessor, rows.sample.take(fold.train))
        test = rows.sample.take(fold.test)
        test = test._replace(X=transformed(fitted, test.X))
        checked = fitted is None
        data = _with_columns(train, rows.data, fold.train, checked).data
        tested = _with_columns(test, rows.data, fold.test, checked)
        if fitted is not None:  # An encoder may make fewer columns from a fold.
            listed = self._by_column(fitted, data.X.shape[1], strict=False)
        try:
            problems, used = self._problems(data, [g.l1_ratio for g in grids], listed, workers)
        except ValueError as error:
            raise ValueError(f"In the training rows of a fold: {error}") from error
        scores, models, iterations, certificates = [], [], [], []
        for done, (problem, grid) in enumerate(zip(problems, grids, strict=True)):
            share = rule.with_time_share(1 / (len(grids) - done))
            alphas = grid.alphas / float(data.weights.sum()) if grid.summed else grid.alphas
            order = np.argsort(-alphas, kind="stable")
            path = solve_glm_path(NullModel.of(problem, share), alphas[order], share)
            models.append(_models(path, used)[order.argsort()])
            iterations.append(np.array(path.iterations)[order.argsort()])
            scores.append(self._scores(grid, models[-1], _predictors(models[-1], tested), tested))
            certificates += path.certificates
        return FoldResult(np.array(scores), np.array(models), np.array(iterations), certificates)

    def _choice(self, scores: Floats, grids: list[Grid]) -> tuple[int, int]:
        """The grid with the best score, and its `α`, from scores by grid, `α` and fold."""
        by_alpha = scores.swapaxes(0, 1).reshape(-1, scores.shape[2])
        best = select(by_alpha, np.empty(0), "best") % len(grids)
        return best, select(scores[best], grids[best].alphas, self.rule)

    def _refit(
        self, X: Any, whole: Rows, start: Floats | None, rule: StoppingRule, **params: Any
    ) -> Any:
        """The plain estimator with these parameters, fitted to all rows from the model `start`."""
        left = None if rule.deadline == math.inf else rule.time_left
        device = chosen_device(self, X)  # The model is given the host's copy of `X`.
        model = self._plain(
            time_limit=left, warm_start=True, device=device and device.name, **params
        )
        if start is not None:
            model.coef_, model.intercept_ = start[:, :-1], start[:, -1]
        if self.preprocessor is None and hasattr(X, "iloc") and not hasattr(X, "dask"):
            whole = whole._replace(sample=whole.sample._replace(X=X))  # Warnings name its columns.
        model.fit(*whole.sample, offset=whole.data.offset)
        for name in ("coef_", "intercept_", "certificate_", "separating_direction_"):
            setattr(self, name, getattr(model, name))
        rule.show(self.certificate_.relative_gap)
        return model

    def _keep_by_column(self, listed: dict[str, Any]) -> None:
        """`verify` needs those that were given by name."""
        for name, values in listed.items():
            self.__dict__.pop(f"{name}_", None)
            if hasattr(getattr(self, name), "keys"):
                setattr(self, f"{name}_", np.asarray(values))

    def _preprocessed(self, method: str, X: Any, offset: Any, own: Callable[..., Floats]) -> Floats:
        """`own(X, offset)`, or with a preprocessor the plain estimator's `method`."""
        require_fitted(self)
        if self.preprocessor_ is None:
            return own(X, offset)
        model = self._plain()
        model.coef_, model.intercept_ = self.coef_, self.intercept_
        X = checked_rows(BaseEstimator(), transformed(self.preprocessor_, gathered(X)))
        scores: Floats = getattr(model, method)(X, gathered(offset))
        return scores

    def _shared(self, *names: str) -> dict[str, Any]:
        return {k: getattr(self, k) for k in ("fit_intercept", "tol", "max_iter", "n_jobs", *names)}


def mean_model(folds: list[FoldResult], grid: int, alpha: int, width: int) -> Floats | None:
    """The folds' mean at one candidate, unless a preprocessor gave some of them other columns."""
    if any(fold.models.shape[-1] != width + 1 for fold in folds):
        return None
    return np.asarray(np.mean([fold.models[grid, alpha] for fold in folds], axis=0))


def with_own_offset(model: Any, method: str, offset: Any) -> Any:
    """`model`, whose `method` now adds this offset, for a scorer that knows only `X`."""
    if offset is not None:
        original = getattr(model, method)

        def shifted(X: Any, _: Any = None) -> Any:
            return original(X, offset)

        shifted.__name__ = method
        setattr(model, method, shifted)
    return model


def _with_columns(sample: Sample, data: GLMData, rows: Indices, checked: bool = False) -> Rows:
    """`sample` holds those `rows` of `data`, perhaps with a preprocessor's columns."""
    X = sample.X if checked else checked_rows(BaseEstimator(), sample.X)
    offset = None if data.offset is None else data.offset[rows]
    own = GLMData(X, data.y[rows], data.weights[rows], offset, data.classes)
    return Rows(sample._replace(X=X), own)


def _models(path: GLMPath, used: UsedColumns) -> Floats:
    count = len(path.coefs)
    intercepts = path.intercepts.reshape(count, -1)
    models = np.zeros((*intercepts.shape, used.width + 1))
    coefs = path.coefs.reshape(count, len(path.columns), intercepts.shape[1])
    models[..., original_columns(path, used)], models[..., -1] = coefs.swapaxes(1, 2), intercepts
    return models


def _predictors(models: Floats, test: Rows) -> Floats:
    """By `α` and row, and for more than two classes by class."""
    flat = models.reshape(-1, models.shape[-1])
    eta = row_products(test.data.X, np.ascontiguousarray(flat[:, :-1].T)) + flat[:, -1]
    eta = eta.reshape(-1, *models.shape[:2]).swapaxes(0, 1)
    eta = eta[..., 0] if eta.shape[2] == 1 else eta
    return eta if test.data.offset is None else eta + test.data.offset
