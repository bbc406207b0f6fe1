"""The fit and the linear predictor that all generalised linear models share."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualfit.core.arrays import Floats, Indices, dense
from dualfit.core.certificate import Certificate, Status
from dualfit.core.devices import chosen_device
from dualfit.core.solution import Solution
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.fitting import require_fitted, stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.estimator import LinearModel
from dualfit.models.base.linear.factors import require_column_range
from dualfit.models.elastic_net.parameters import by_column, groups_by_column
from dualfit.models.glm.parameters import GLMData, checked_offset, glm_penalty
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers.dispatch import solve_glm
from dualfit.models.glm.solvers.sampled_start import sampled_start
from dualfit.models.glm.stored_model import storable
from dualfit.models.glm.verify import model_theta
from dualfit.operators.dask import is_lazy
from dualfit.operators.design.fast import fast_design

if TYPE_CHECKING:
    from dualfit.models.glm.inference.summary import GLMSummary

_NAMED_COLUMNS = 10


class GLM(LinearModel):
    coef_: Any
    intercept_: Any
    certificate_: Certificate
    separating_direction_: Floats | None

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        cov_type: str = "classical",
        groups: Any = None,
        *,
        maxlags: int | None = None,
        level: float = 0.95,
    ) -> GLMSummary:
        """Standard errors, tests, ratios and the deviance of a fit without a penalty.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows that the model was fitted to. `y`, the weights and the offset are theirs too.
        cov_type : {"classical", "HC0", "HC1", "cluster", "HAC"}, default="classical"
            The first trusts the model's variance. The others are robust to a wrong one.
        groups : array-like of shape (n_samples,), optional
            With "cluster", a label for each row. Rows with the same label may be correlated.
        maxlags : int, optional
            With "HAC", how many rows apart two may be and still be correlated.
        level : float, default=0.95
            The share that intervals cover.

        Returns
        -------
        GLMSummary
            It prints as a table, and `table` is that as a data frame.

        Examples
        --------
        >>> from dualfit import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 5, 7]
        >>> table = PoissonRegressor(alpha=0).fit(X, y).summary(X, y).table
        >>> table.loc["x0", ["ratio", "ratio_lower", "ratio_upper"]].round(2).tolist()
        [3.0, 0.97, 9.3]
        """
        from dualfit.models.glm.inference.standard_errors import summarise  # It imports pandas.

        require_fitted(self)
        return summarise(self, X, y, sample_weight, offset, cov_type, groups, maxlags, level)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        alpha: Callable[[Floats], float],
        l1_ratio: Any,
    ) -> tuple[GLMData, int]:
        """`alpha` is given the weights. Returns the checked data and the number of steps."""
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            data = GLMData.of(self, X, y, sample_weight, offset, reset=True)
            data = data.without_idle_rows()
            loss, width = data.loss(self), data.X.shape[1]
            factors = by_column(self.penalty_factor, X, width)
            groups = groups_by_column(self.feature_groups, X, width)
            penalty = glm_penalty(l1_ratio, factors, groups, width, loss)
            used, centred = UsedColumns.of(data.X), bool(self.fit_intercept)
            data = data._replace(X=used.narrowed(data.X))
            design = fast_design(data.X, data.weights, centred, workers)
            require_column_range(design, used.indices)
            strength = alpha(data.weights)
            problem = GLMProblem(design, loss, strength, penalty.on(used.indices), data.offset)

            def pose(rows: Indices, weights: Floats) -> GLMProblem:
                few = data.take(rows)
                design = fast_design(few.X, weights, centred, workers)
                return replace(problem, design=design, loss=few.loss(self), offset=few.offset)

            if self.warm_start and hasattr(self, "coef_") and np.shape(self.coef_)[-1] == width:
                start = model_theta(self, problem, used.taken(dense(self.coef_)))
            else:
                start = sampled_start(problem, pose, rule)
            solution = solve_glm(problem, rule, start)
            theta, direction = solution.point
            found = storable(
                problem, Solution(theta, solution.bounds, solution.ended, solution.iterations), rule
            )

        def stated(model: Floats) -> Floats:
            """A row for each class of a classifier, with the intercept last."""
            rows = np.atleast_2d(model.T)
            rows = np.column_stack([used.widened(rows[:, :-1]), rows[:, -1]]) + 0.0
            return rows[0] if data.classes is None else rows

        model = stated(found.point)
        self.coef_, self.intercept_ = model[..., :-1].copy(), model[..., -1].copy()[()]
        self.separating_direction_ = None
        self.certificate_ = found.certificate(rule.tol)
        for name, value in (("penalty_factor", penalty.factors), ("feature_groups", groups)):
            self.__dict__.pop(f"{name}_", None)
            if hasattr(getattr(self, name), "keys"):
                setattr(self, f"{name}_", value)
        if direction is not None:
            self.separating_direction_ = own = stated(problem.uncentred(direction))
            own[..., -1] *= np.abs(own[..., -1]) > 1e-13 * np.abs(direction[-1])  # Or it is 0.
            sizes = np.abs(direction[:-1]).reshape(len(direction) - 1, -1).max(axis=1)
            self._warn_of_separation(used.widened(sizes * problem.column_rms), data)
        return data, found.iterations

    def _warn_of_separation(self, sizes: Floats, data: GLMData) -> None:
        """`sizes` are the columns' parts in the direction."""
        columns = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        names = getattr(self, "feature_names_in_", np.arange(len(sizes)))[columns].tolist()
        cause = ", ".join(map(repr, names[:_NAMED_COLUMNS]))
        cause += f" and {len(names) - _NAMED_COLUMNS} more" if len(names) > _NAMED_COLUMNS else ""
        rows = "rows whose target is 0" if data.classes is None else "classes of some rows"
        cure = "a positive alpha" if data.classes is None else "a finite C"
        reason = (
            f"The column{'s' * (len(names) > 1)} {cause} can predict the {rows} perfectly, so the "
            "coefficients there would grow for ever, and their sizes mean nothing. Drop or merge "
            f"those columns, or give them a penalty, with {cure}."
            if names
            else "One class has no weight, so its probability would only shrink towards 0."
        )
        warnings.warn(
            f"{type(self).__name__} ended with status 'separated': no best fit exists. {reason}",
            ConvergenceWarning,
            stacklevel=4,
        )


def warn_of_status(model: Any) -> None:
    """Call from `fit` itself. A separated fit has had its own warning."""
    status, name = model.certificate_.status, type(model).__name__
    if status is Status.NONCONVEX:
        warnings.warn(
            f"{name} ended with status 'nonconvex': this power and link are not convex, so the fit "
            "is a local one and the dual value bounds nothing. The log link with a power from 1 "
            "to 2 gives a certified fit.",
            ConvergenceWarning,
            stacklevel=3,
        )
    elif status is not Status.SEPARATED:
        cure = "Drop nearly dependent columns, add a penalty, or raise tol."
        warn_unless_optimal(name, model.certificate_, model.tol, cure, stacklevel=4)


def with_offset(scores: Any, offset: Any) -> Any:
    """The linear predictor. It is lazy if the `scores` are."""
    if offset is None:
        return scores
    if not is_lazy(scores):
        return scores + checked_offset(offset, scores, scores.shape[1:])
    if np.isnan(scores.shape).any():
        scores = scores.compute_chunk_sizes()
    if hasattr(offset, "to_dask_array"):
        offset = offset.to_dask_array(lengths=True)
    elif not is_lazy(offset):
        offset = checked_offset(offset, scores, scores.shape[1:])
    elif np.isnan(offset.shape).any():
        offset = offset.copy().compute_chunk_sizes()
    if offset.shape != scores.shape:
        raise ValueError(f"offset has shape {offset.shape}, but needs the shape {scores.shape}.")
    return scores + offset
