"""What the five kernel SVMs share: input checks, the fitted expansion, and its values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix, dense, inner_products, sums_by
from dualfit.core.certificate import Certificate, Status
from dualfit.core.devices import Device, device_of, on_device, rows_at
from dualfit.core.parameters import require_flag, require_number
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.kernel_rows import kernel_rows
from dualfit.kernels import Custom, Kernel, Linear, Precomputed
from dualfit.kernels.by_name import chosen_kernel
from dualfit.kernels.rkhs import KernelFunction
from dualfit.models.base.fitting import require_fitted, stopping_rule
from dualfit.models.base.mixins import KernelEstimator
from dualfit.models.kernel_svm.prediction import expansions, parts
from dualfit.models.kernel_svm.programs import Settings
from dualfit.models.kernel_svm.tasks import SVMFits, SVMTask, SVMTasks
from dualfit.models.kernel_svm.trainer import Trainer
from dualfit.operators.design.fast import row_products
from dualfit.operators.gram.prediction import prediction_gram

IF_STALLED = "Standardise the columns of X, lower C, or raise tol."


class KernelSVM(KernelEstimator):
    """What the kernel SVMs share.

    `_kind` names the program, which a user's subclass must not change.

    Parameters
    ----------
    C : float
        The cost of an error: a smaller value gives a smoother model.
    kernel : str, Kernel or callable
        A name such as "rbf", "linear" or "poly", an object from `dualfit.kernels`, "precomputed",
        or a function from two matrices of rows to their kernel matrix.
    degree : int
        The degree of the "poly" kernel.
    gamma : {"scale", "auto"}, float or array-like
        The coefficient of a kernel given by name: a larger value lets the model bend more. "scale"
        is `1 / (n_features * X.var())`, and "auto" is `1 / n_features`. A distance kernel such as
        "rbf" also takes one for each column.
    coef0 : float
        The constant in the "poly" and "sigmoid" kernels.
    shrinking : bool
        Accepted, and without effect.
    max_iter : int
        The most inner steps of the solver, or -1 for no limit.
    warm_start : bool
        Whether to start from the last fit's multipliers, if it had as many rows and classes.
    n_jobs : int
        Threads to use. By default, every core. It changes the model only where BLAS makes the
        products, as with the linear kernel, and there in the last digits.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The positions of the support vectors: the training rows that predictions depend on.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows. It is empty for a precomputed kernel.
    n_support_ : ndarray of shape (1,)
        Their number.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        The coefficient of each support vector in `f`.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        The coefficient of each column. Only with the linear kernel.
    intercept_ : ndarray of shape (1,)
        The constant that is added to `f`.
    kernel_ : Kernel
        The kernel, with `gamma` as a number, or one for each column.
    function_ : KernelFunction
        The fitted function `f`, without the intercept. Only for a model with one output.
    fit_status_ : int
        0 if the status is `optimal`, and otherwise 1.
    n_iter_ : int
        The iterations taken.
    shape_fit_ : tuple of int
        The shape of the training data.
    """

    _kind: ClassVar[str]
    kernel_: Kernel
    device: str | None = None  # For pickles older than the parameter.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel in ("precomputed", Precomputed())
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    @property
    def function_(self) -> KernelFunction:
        """`f`, without the intercept, if the model has one output."""
        return KernelFunction.of_model(self.kernel_, self.support_vectors_, self.dual_coef_)

    @contextmanager
    def _training(
        self, X: Matrix, weights: Floats, device: Device | None
    ) -> Iterator[tuple[Trainer, StoppingRule]]:
        settings = Settings.of(self._kind, self.get_params(deep=False))
        require_flag("shrinking", self.shrinking)
        if self.cache_size is not None:
            require_number("cache_size", self.cache_size, above=0)
        with stopping_rule(self) as rule, Workers(self.n_jobs, device) as workers:
            kernel = chosen_kernel(self.kernel, self.gamma, self.degree, self.coef0, X, weights)
            kernel.check_rows(X)
            yield Trainer(kernel, X, settings, workers, self.cache_size), rule

    def _fit_one_function(
        self, X: Matrix, y: Floats, weights: Floats, device: Device | None
    ) -> None:
        """The whole fit of a model that has no classes."""
        with self._training(X, weights, device) as (trainer, rule):
            merged = trainer.merged(y, weights)
            start = self._earlier_table(len(y), 1)[0, merged.rows]
            task = SVMTask(merged, y[merged.leaders], weights[merged.rows], start)
            fits = trainer.train(SVMTasks(task), rule)
        coefficients = sums_by(merged.rows, fits.coefficients, len(y))
        support = np.flatnonzero(coefficients)
        self._keep(trainer, X, support, coefficients[None, support], fits)
        self.n_support_: Indices = np.array([len(support)], np.int32)
        self.n_iter_: Any = int(fits.iterations[0])

    def _earlier_table(self, rows: int, lines: int) -> Floats:
        """For a warm start, `dual_coef_` with a column per training row; else zeros."""
        table = np.zeros((lines, rows))
        fitted = self.warm_start and self.__sklearn_is_fitted__()
        if fitted and (self.dual_coef_.shape[0], self.shape_fit_[0]) == table.shape:
            table[:, self.support_] = dense(self.dual_coef_)
        return table

    def _keep(
        self,
        trainer: Trainer,
        X: Matrix,
        support: Indices,
        dual_coef: Floats,
        fits: SVMFits,
    ) -> None:
        """Replace the common attributes, and drop those that only an earlier fit had."""
        for name in ("coef_", "margin_", "multipliers_", "slack_"):
            self.__dict__.pop(name, None)
        # As in scikit-learn, a model of sparse input has sparse attributes.
        stored = sparse.csr_matrix if sparse.issparse(X) else np.ascontiguousarray
        kernel = trainer.kernel
        self.kernel_, self.shape_fit_ = kernel, X.shape
        self.support_ = support.astype(np.int32)
        vectors = np.empty((0, 0)) if isinstance(kernel, Precomputed) else X[support]
        self.support_vectors_ = (
            vectors if isinstance(kernel, Custom | Precomputed) else stored(vectors)
        )
        self.dual_coef_ = stored(dual_coef)
        self.intercept_ = fits.intercepts
        if isinstance(kernel, Linear):
            self.coef_ = stored(fits.coefs)
            if (used := trainer.columns.indices) is not None:
                narrow = sparse.csr_matrix(self.coef_)
                entries = (narrow.data, used[narrow.indices], narrow.indptr)
                self.coef_ = sparse.csr_matrix(entries, (len(fits.coefs), X.shape[1]))
        self.certificate_ = Certificate.combine(fits.certificates.tolist())
        self.fit_status_ = int(self.certificate_.status is not Status.OPTIMAL)

    def _checked(self, X: Any) -> Matrix:
        require_fitted(self)
        X = kernel_rows(self, X)
        self.kernel_.check_rows(X)
        return X

    def _values(self, X: Matrix, then: Callable[[Floats], Any] = np.asarray) -> NDArray[Any]:
        """`f + b` at checked rows, with a column for each intercept, or what `then` makes of it."""
        with Workers(self.n_jobs, device_of(X)) as workers:
            found = [then(f + self.intercept_) for f in self._expansions(X, workers)]
        return np.concatenate(found)

    def _expansions(self, X: Matrix, workers: Workers) -> Iterator[Floats]:
        rows = X.shape[0]
        if isinstance(self.kernel_, Linear):
            for part in parts(rows, len(self.intercept_)):
                yield _linear(X if part == slice(0, rows) else rows_at(X, part), self.coef_)
            return
        dual_coef, precomputed = dense(self.dual_coef_), isinstance(self.kernel_, Precomputed)
        stated = (dual_coef.shape[1], *X.shape[1:])
        axes = 1 if isinstance(self.kernel_, Custom) else 2
        sizes = self.n_support_
        agree = sizes.sum() == stated[0] and sizes.min() >= 0 and len(dual_coef) >= len(sizes) - 1
        if precomputed:
            agree = agree and self.support_.shape == stated[:1]
        if not agree or not (precomputed or self.support_vectors_.shape[:axes] == stated[:axes]):
            raise ValueError(
                f"The internal representation of {type(self).__name__} was altered: "
                "support_, support_vectors_, n_support_ and dual_coef_ do not match."
            )
        columns = self.support_ if precomputed else np.arange(stated[0])
        if precomputed and not ((columns >= 0) & (columns < X.shape[1])).all():
            raise ValueError("The model was altered: support_ names columns that X lacks.")
        gram = prediction_gram(self.kernel_, X, self.support_vectors_, workers)
        yield from expansions(gram, rows, columns, dual_coef, sizes)


def _linear(X: Matrix, coef: Matrix) -> Floats:
    if on_device(X):
        return row_products(X, dense(coef).T)
    return inner_products(coef, X).T if X.shape[0] < coef.shape[0] else inner_products(X, coef)
