"""`LinearSVC`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualfit.arrays import Floats, Matrix, dense
from dualfit.certificate import Certificate
from dualfit.compute.design import fast_design, row_products
from dualfit.compute.workers import Workers
from dualfit.devices import chosen_device
from dualfit.errors import NotSeparableError
from dualfit.estimators.fitting import stopping_rule, warn_unless_optimal
from dualfit.estimators.mixins import Classifier
from dualfit.estimators.piecewise import IF_STALLED, per_row
from dualfit.formulation.linear import checked_rows
from dualfit.formulation.piecewise import AgainstRest, svc_builder, wants_dual
from dualfit.solvers.piecewise import solve_piecewise
from dualfit.solvers.piecewise_solution import Point, Solution


class LinearSVC(Classifier, BaseEstimator):  # type: ignore[misc]
    """A linear support vector classifier, certified by a duality gap.

    Minimises `½‖β‖² + Σ Cᵢ γᵢ²`, or with `γᵢ` for the hinge loss, or with `‖β‖₁` for the L1
    penalty. The slack is `γᵢ = max(0, 1 − yᵢ(βᵀxᵢ + b))`, and `Cᵢ` is `C` times the row's weight
    and its class's. The intercept is not penalised. More than two classes are fitted each against
    the rest.

    Parameters
    ----------
    penalty : "l2", or "l1" for sparse coefficients, which needs the squared hinge.
    loss : "squared_hinge" or "hinge".
    dual : whether to solve the dual program, with one unknown per row, or the primal, with one per
        column. "auto" takes the cheaper. Both give the same model and the same attributes.
    tol : the relative duality gap to reach.
    C : the cost of slack. `inf` is the hard margin, which raises `NotSeparableError` if the
        classes overlap.
    multi_class : only "ovr".
    fit_intercept : whether the model has an intercept.
    class_weight : a dict of factors by class, or "balanced".
    max_iter : the most Newton steps or passes over the rows, per class; by default no limit.
    time_limit : seconds after which iterating stops.
    warm_start : whether to start from the last fit.
    verbose : whether to show a progress bar with the gap.
    n_jobs : threads to use; by default every core.
    device : "cuda" fits on a GPU, and "cpu" does not; by default the fit runs where `X` lies.
    intercept_scaling, random_state : accepted, and without effect.

    Attributes
    ----------
    classes_ : the classes that have weight. Of two, the second is `y = +1`.
    coef_, intercept_ : one row and one number for two classes, and otherwise one per class.
    margin_ : `2/‖β‖`, the distance between the supporting hyperplanes.
    multipliers_, slack_ : `λ` and `γ` of each training row. With more than two classes these and
        `margin_` have a first axis over the classes.
    certificate_ : the proof of the fit, with a part for each of more than two classes.
    n_iter_ : the most iterations that a class took.
    """

    device: str | None = None  # For pickles older than the parameter.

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
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 2 counts as that row twice."""
        build, dual = svc_builder(self), wants_dual(self)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            data = AgainstRest.of(self, X, y, sample_weight, reset=True)
            design = fast_design(*data.kept_rows(self.C), bool(self.fit_intercept), workers)
            signs = data.signs()
            count, rows = signs.shape
            starts = self._starts(data, signs)

            def solve(k: int) -> Solution:
                problem = build(design, signs[k, data.kept])
                share = rule.with_time_share(workers.count / (count - k))
                try:
                    start = starts[k].or_origin(problem) if starts else None
                    return solve_piecewise(problem, share, start, dual)
                except NotSeparableError as error:
                    witness = per_row(error.witness, data.kept, rows)
                    raise NotSeparableError(witness, error.distance) from None

            fits = workers.map(solve, range(count))

        one = 0 if count == 1 else slice(None)
        self.classes_ = data.classes.names
        self.coef_: Matrix = np.array([fit.coef for fit in fits])
        self.intercept_ = np.array([fit.intercept for fit in fits]) if self.fit_intercept else 0.0
        self.multipliers_ = np.array([per_row(np.abs(fit.a), data.kept, rows) for fit in fits])[one]
        self.slack_ = np.maximum(np.abs(signs) - signs * self._scores(data.X).T, 0.0)[one]
        with np.errstate(divide="ignore"):
            self.margin_ = (2 / np.linalg.norm(self.coef_, axis=1))[one]
        self.certificate_ = Certificate.combine([fit.certificate for fit in fits])
        self.n_iter_ = max(fit.iterations for fit in fits)
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def decision_function(self, X: Any) -> Floats:
        """`βᵀx + b`: positive for the second of two classes, and otherwise a column per class."""
        check_is_fitted(self)
        scores = self._scores(checked_rows(self, X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class of each row of `X`."""
        scores = self.decision_function(X)
        chosen = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[chosen])

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory after an L1 penalty."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def _scores(self, X: Matrix) -> Floats:
        return np.asarray(row_products(X, dense(self.coef_).T) + self.intercept_)

    def _starts(self, data: AgainstRest, signs: Floats) -> list[Point]:
        """The last fit, if it is wanted and suits the data's shape."""
        shape = (len(signs), data.X.shape[1])
        if not (self.warm_start and hasattr(self, "coef_") and self.coef_.shape == shape):
            return []
        same_rows = self.multipliers_.size == signs.size
        a = signs * (self.multipliers_ if same_rows else 0.0)
        intercepts = np.broadcast_to(self.intercept_ if self.fit_intercept else 0.0, len(signs))
        return list(map(Point, dense(self.coef_), intercepts.tolist(), a[:, data.kept]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
