"""One-against-one: the classes, their pairs, and scikit-learn's layout of `dual_coef_`.

Support vectors stand class by class. In the pair `i < j`, those of class `i` have their
coefficients in row `j − 1` of `dual_coef_`, and those of class `j` in row `i`. A pair's decision
value is positive for `i`, except that with only two classes it is positive for the second.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.core.arrays import Floats, Indices
from dualfit.core.memory import require_memory
from dualfit.inputs.weights import class_weights

# The Python objects of one binary problem, its solution and its certificate.
_PROBLEM_BYTES = 2000


@dataclass(frozen=True)
class Classes:
    """The classes that have weight. Row `r` is of class `names[labels[r]]`, or has the label −1.

    If only one has weight, another stands beside it.
    `factors` are the class weights, and `weights` the rows' own times those.
    """

    names: NDArray[Any]
    labels: Indices
    factors: Floats
    weights: Floats

    @classmethod
    def of(cls, y: NDArray[Any], weights: Floats, class_weight: Any) -> Classes:
        names = np.unique(y)
        labels = names.searchsorted(y)
        factors = class_weights(class_weight, names, labels, weights)
        weights = weights * factors[labels]
        kept = np.bincount(labels, weights) > 0
        if kept.sum() == 1:  # As when a bag misses the rare class. The model is then a constant.
            kept[kept.argmin()] = True
        if kept.sum() < 2:
            among = " among the rows of positive weight" if len(names) > 1 else ""
            raise ValueError(
                f"y must have at least 2 classes{among}; it has {kept.sum()} class, "
                f"{names[kept].tolist()}."
            )
        return cls(
            names[kept], np.where(kept, kept.cumsum() - 1, -1)[labels], factors[kept], weights
        )

    def require_room(self, each: int, problems: int) -> None:
        """For so many binary problems, which keep `each` bytes in all for every class."""
        count = len(self.names)
        require_memory(
            count * each + problems * _PROBLEM_BYTES,
            f"A model of {count:,} classes",
            "If y holds quantities and not classes, use a regressor.",
        )

    def require_room_for_pairs(self) -> None:
        self.require_room(32 * len(self.labels), math.comb(len(self.names), 2))


def pairs(count: int) -> list[tuple[int, int]]:
    """Each pair's positive and negative class, in the order of `intercept_`."""
    return [(1, 0)] if count == 2 else list(combinations(range(count), 2))


def pack(
    labels: Indices, count: int, rows: Indices, coefficients: Floats, lengths: Indices
) -> tuple[Indices, Indices, Floats]:
    """`support_`, `n_support_` and `dual_coef_`, from the rows of each pair in turn, which are as
    many as its entry in `lengths`, and their coefficients."""
    if count == 1:  # LIBSVM's tools take a single class.
        return np.empty(0, np.int32), np.zeros(count, np.int32), np.empty((0, 0))
    used = np.flatnonzero(coefficients != 0)
    rows, values = rows[used], coefficients[used]
    counts = np.diff(np.searchsorted(used, np.cumsum(lengths)), prepend=0)
    first, second = np.repeat(pair_arrays(count), counts, axis=1)
    support = np.flatnonzero(np.bincount(rows, minlength=len(labels)))
    support = support[np.argsort(labels[support], kind="stable")]
    columns, table = np.empty(len(labels), np.intp), np.zeros((count - 1, len(support)))
    columns[support] = np.arange(len(support))
    table[line(labels[rows], (first, second)), columns[rows]] = values
    sizes = np.bincount(labels[support], minlength=count)
    return support.astype(np.int32), sizes.astype(np.int32), table


@lru_cache(maxsize=4)
def pair_arrays(count: int) -> tuple[Indices, Indices]:
    """`pairs` as the positive and the negative classes."""
    first, second = (np.array([1]), np.array([0])) if count == 2 else np.triu_indices(count, 1)
    first.flags.writeable = second.flags.writeable = False
    return first, second


def by_pair(by_class: Sequence[Floats] | Floats) -> Floats:
    """A column per pair, from each class's product with its columns of `dual_coef_`."""
    table, (i, j) = np.asarray(by_class), pair_arrays(len(by_class))
    return np.asarray(table[i, :, j - (j > i)] + table[j, :, i - (i > j)]).T


def votes(decisions: Floats, count: int, break_ties: bool) -> Floats:
    """Wins per class. Ties are broken by summed decision values, squashed into (−⅓, ⅓)."""
    if count == 1:  # LIBSVM's tools take a single class.
        return np.zeros((len(decisions), 1))
    signs, negatives = _signs(count)
    # A class wins the pairs in which it is negative, unless their values are at least 0.
    scores: Floats = signs @ (decisions.T >= 0).astype(np.float64) + negatives
    if break_ties:
        sums = signs @ decisions.T
        scores += sums / (3 * (np.abs(sums) + 1))
    return scores.T


@lru_cache(maxsize=4)
def _signs(count: int) -> tuple[Any, Indices]:
    """Each class's sign in each pair, and a column of how many of its signs are negative."""
    positive, negative = pair_arrays(count)
    places = (np.concatenate([positive, negative]), np.tile(np.arange(len(positive)), 2))
    signs = sparse.csr_array((np.repeat([1.0, -1.0], len(positive)), places))
    return signs, np.bincount(negative, minlength=count)[:, None]


def line(own: Indices, pair: tuple[Any, Any]) -> Indices:
    """The row of `dual_coef_` that holds this pair's coefficient, for rows of the classes `own`."""
    other: Indices = sum(pair) - own
    return other - (other > own)
