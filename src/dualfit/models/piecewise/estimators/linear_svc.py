"""`LinearSVC`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from dualfit.core.arrays import Floats, column_norms, dense
from dualfit.core.certificate import Certificate
from dualfit.core.devices import chosen_device
from dualfit.core.errors import NotSeparableError
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.core.workers import Workers
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import stopping_rule, warn_unless_optimal
from dualfit.models.base.linear.classifier import LinearClassifier
from dualfit.models.base.linear.estimator import affine
from dualfit.models.piecewise.estimators.base import IF_STALLED, earlier_values, per_row
from dualfit.models.piecewise.parameters import AgainstRest, svc_builder, wants_dual
from dualfit.models.piecewise.solvers.dispatch import solve_piecewise
from dualfit.models.piecewise.solvers.iterate import Fit, PrimalDual
from dualfit.operators.dask import exported, is_lazy
from dualfit.operators.design.fast import fast_design


@public()
@documented()
class LinearSVC(LinearClassifier):
    """A linear support vector classifier, for many rows or many columns.

    Minimises `½‖β‖² + Σ Cᵢ γᵢ²`, or with `γᵢ` for the hinge loss, or with `‖β‖₁` for the L1
    penalty. The slack `γᵢ = max(0, 1 − yᵢ(βᵀxᵢ + b))` is how far a row falls short of the margin,
    and `Cᵢ` is `C` times the row's weight and its class's. The intercept is not penalised. More
    than two classes are fitted each against the rest, and a class's weight then counts only in its
    own problem.

    Parameters
    ----------
    penalty : {"l2", "l1"}
        "l1" gives sparse coefficients, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}
        Whether the slack is squared.
    dual : "auto" or bool
        Whether to solve for one unknown per row (the dual program), or one per column (the primal).
        "auto" takes the cheaper. Both give the same model and the same attributes.
    C : float
        The cost of slack: a smaller value regularises more. `inf` is the hard margin, which raises
        `NotSeparableError` if the classes overlap.
    multi_class : {"ovr"}
        Each class is fitted against the rest. There is no other choice.
    max_iter : int
        The most Newton steps or passes over the rows, per class. By default there is no limit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have weight. Of two, the second is `y = +1`.
    class_weight_ : ndarray of shape (n_classes,)
        The factor of each class.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients: one row for two classes, and otherwise one per class.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    margin_ : float or ndarray of shape (n_classes,)
        The width of the margin, `2/‖β‖`: the distance between the supporting hyperplanes.
    multipliers_ : ndarray of shape (n_samples,) or (n_classes, n_samples)
        Each training row's Lagrange multiplier `λ`. It is 0 unless the row is a support vector.
    slack_ : ndarray of shape (n_samples,) or (n_classes, n_samples)
        Each training row's slack `γ`.
    certificate_ : Certificate
        The proof of how close to optimal the fit is, with a part for each of more than two classes.
    n_iter_ : int
        The most iterations that a class took.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import LinearSVC
    >>> model = LinearSVC().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> print(model.predict([[1.5], [3.5]]), model.certificate_.status)
    ['low' 'high'] optimal
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 2 counts as that row twice."""
        build, dual = svc_builder(self), wants_dual(self)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            data = AgainstRest.of(self, X, y, sample_weight, reset=True)
            used = UsedColumns.of(data.X)
            data = data._replace(X=used.narrowed(data.X))
            (rows, costs), centred = data.kept_rows(self.C), bool(self.fit_intercept)
            shared = fast_design(rows, costs, centred, workers)
            signs, weights = data.signs(), data.classes.weights
            count, starts = len(signs), self._starts(data, signs, used)
            threads = 1 if is_lazy(X) else workers.count  # Each class takes the whole cluster.

            def solve(k: int) -> Fit:
                design = shared
                if costs is not None and (own := data.own_weights(k)) is not None:
                    design = fast_design(rows, own[data.kept], centred, workers)
                problem = build(design, signs[k][data.kept])
                own_rule = rule.with_time_share(threads / (count - k))
                try:
                    start = starts[k].or_origin(problem) if starts else None
                    return solve_piecewise(problem, own_rule, start, dual)
                except NotSeparableError as error:
                    witness = per_row(error.witness, data.kept, weights)
                    raise NotSeparableError(witness, error.distance) from None

            fits = workers.map(solve, range(count), threads)

        one = 0 if count == 1 else slice(None)
        self.classes_, self.class_weight_ = data.classes.names, data.classes.factors
        coefs, intercepts, duals = zip(*(fit.point for fit in fits), strict=True)
        coef = np.array(coefs)
        self.coef_ = used.widened(coef)
        self.intercept_ = np.array(intercepts) if self.fit_intercept else 0.0
        multipliers = [per_row(np.abs(a), data.kept, weights) for a in duals]
        scores = zip(signs, affine(coef, self.intercept_, data.X).T, strict=True)
        slacks = [exported(np.maximum(np.abs(y) - y * f, 0.0)) for y, f in scores]
        self.multipliers_, self.slack_ = (
            each[0] if count == 1 else np.stack(each) for each in (multipliers, slacks)
        )
        with np.errstate(divide="ignore"):
            self.margin_ = (2 / column_norms(coef.T))[one]
        self.certificate_ = Certificate.combine([fit.certificate(rule.tol) for fit in fits])
        self.n_iter_ = max(fit.iterations for fit in fits)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def _starts(
        self, data: AgainstRest, signs: list[Floats], used: UsedColumns
    ) -> list[PrimalDual]:
        """The last fit, if it is wanted and suits the data's shape."""
        shape = (len(signs), used.width)
        if not (self.warm_start and hasattr(self, "coef_") and self.coef_.shape == shape):
            return []
        lasts = zip(signs, self.multipliers_.reshape(len(signs), -1), strict=True)
        a = [y[data.kept] * earlier_values(x, data.classes.weights, data.kept) for y, x in lasts]
        intercepts = np.broadcast_to(self.intercept_ if self.fit_intercept else 0.0, len(signs))
        return list(map(PrimalDual, used.taken(dense(self.coef_)), intercepts.tolist(), a))
