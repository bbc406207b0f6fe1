"""An SVM as LIBSVM's model files hold it, and its predictions. Nothing here needs scikit-learn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Mask, Matrix, dense
from dualfit.core.workers import Workers
from dualfit.inputs import class_pairs
from dualfit.io.libsvm import widened
from dualfit.kernels import RBF, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from dualfit.models.kernel_svm.probability import probabilities
from dualfit.operators.gram.fused import fast_gram

# LIBSVM's names, in the order of its options -s and -t.
KINDS = {
    "c_svc": "SVC",
    "nu_svc": "NuSVC",
    "one_class": "OneClassSVM",
    "epsilon_svr": "SVR",
    "nu_svr": "NuSVR",
}
KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
    "precomputed": Precomputed,
}


@dataclass(frozen=True)
class LibsvmModel:
    """`kind` names the estimator. Signs and layout are those of `class_pairs`, for `labels`.

    Here and in the rows to predict, column `j` has the index `j`. With a precomputed kernel,
    column 0 of a vector is its serial number: the column of the rows that holds its kernel values.
    `prob_a` has a sigmoid's slope per pair, or for a regression the scale of its Laplace errors.
    """

    kind: str
    kernel: Kernel
    vectors: sparse.csr_matrix
    dual_coef: Floats
    intercept: Floats
    labels: Indices = field(default_factory=lambda: np.empty(0, int))
    sizes: Indices = field(default_factory=lambda: np.empty(0, int))
    prob_a: Floats = field(default_factory=lambda: np.empty(0))
    prob_b: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def serials(self) -> Floats:
        return serials(self.vectors)

    def values(self, X: sparse.csr_matrix, workers: Workers) -> Floats:
        """`f + b`, with a column for each intercept. A column that either side lacks is zero."""
        if not self.vectors.shape[0]:
            return np.tile(self.intercept, (X.shape[0], 1))
        if isinstance(self.kernel, Precomputed):
            if (needed := int(self.serials.max())) >= X.shape[1]:
                raise ValueError(
                    f"the model needs kernel values up to index {needed}, but the rows to "
                    f"predict end at index {X.shape[1] - 1}"
                )
            X, Z = dense(X[:, self.serials.astype(np.intp)]), None
        else:
            width = max(X.shape[1], self.vectors.shape[1], 1)
            X, Z = widened(X, width), widened(self.vectors, width)
        gram = fast_gram(self.kernel, X, Z, workers)
        return (
            self.expand(lambda run, a: gram.product(np.arange(X.shape[0]), run, a)) + self.intercept
        )

    def expand(self, product: Callable[[Indices, Floats], Floats]) -> Floats:
        """A column for each intercept, given the product of some vectors and their coefficients."""
        runs = np.split(np.arange(self.vectors.shape[0]), np.cumsum(self.sizes)[:-1])
        products = [product(run, self.dual_coef.T[run]) for run in runs]
        return class_pairs.by_pair(products) if len(self.labels) else products[0]

    def predict(self, values: Floats) -> Floats:
        """As in LIBSVM, a value of 0 counts against a pair's first label or against the region."""
        if self.kind == "OneClassSVM":
            return np.where(values[:, 0] > 0, 1.0, -1.0)
        if not (count := len(self.labels)):
            return values[:, 0]
        wins = class_pairs.votes(np.where(values == 0, -file_sign(count), values), count, False)
        return np.asarray(self.labels[wins.argmax(axis=1)], float)

    def probabilities(self, values: Floats) -> Floats:
        """A column for each of `labels`."""
        if len(self.labels) == 1:
            return np.ones((len(values), 1))
        return probabilities(values, self.prob_a, self.prob_b, len(self.labels))

    def swapped(self) -> LibsvmModel:
        """The same classifier, with its two labels in the other order."""
        order = np.roll(np.arange(self.sizes.sum()), self.sizes[1])
        return replace(
            self,
            vectors=self.vectors[order],
            dual_coef=-self.dual_coef[:, order],
            intercept=-self.intercept,
            labels=self.labels[::-1],
            sizes=self.sizes[::-1],
            prob_b=-self.prob_b,
        )


def file_sign(labels: int) -> int:
    """A file's values are positive for a pair's first label. With two labels, ours are not."""
    return -1 if labels == 2 else 1


def serials(X: Matrix) -> Floats:
    """What the rows of a precomputed kernel have at index 0."""
    return dense(widened(X, 1)[:, :1]).ravel()


def whole(numbers: Floats, least: int = -(2**31)) -> Mask:
    """Which numbers fit the C `int` in which LIBSVM keeps labels, counts and serial numbers."""
    return np.asarray(numbers == np.floor(numbers).clip(least, 2**31 - 1))
