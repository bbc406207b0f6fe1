"""The elastic net's working set of columns, and the model on it from which a round starts.

Ranking columns by a dual point follows Massias, Gramfort and Salmon, "Celer: a fast solver for the
lasso with dual extrapolation" (2018).
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.models.elastic_net.duality_gap import Evaluation
from dualfit.models.elastic_net.penalty import Models
from dualfit.models.elastic_net.residuals import ElasticNetData

# A round may add this many columns, or more once many are active and many violate.
GROWTH = 64
# A column is a candidate once its gradient is this share of a threshold that is soon to come.
_NEAR = 0.5


class WorkingColumns:
    """`beta` goes by `columns`. Its `residuals` and its whole `gradient` come from the data."""

    def __init__(self, data: ElasticNetData, alpha: float, start: Floats | None) -> None:
        self._data, penalty = data, data.penalty
        self.usable = (data.column_rms > 0) & (penalty.factors < math.inf)
        free = data.free_columns(alpha)
        # Nothing would end a step along a dependence among free columns, so a basis stands for all.
        basis = None if penalty.positive or not len(free) else data.projection(free).basis
        if basis is not None:
            self.usable[basis.dependent] = False
        self.room = int(np.count_nonzero(self.usable))
        beta, self.residuals = np.zeros(len(self.usable)), data.y
        if start is not None:
            beta = np.where(self.usable, np.maximum(start, 0.0) if penalty.positive else start, 0.0)
            self.residuals = data.residuals(beta)
        if basis:
            descent = data.design.adjoint(data.design.weights * self.residuals, basis.columns)
            beta[basis.columns] += basis.solve(descent)
            self.residuals = data.residuals(beta)
        self.columns = self._whole(
            (self.usable & ((beta != 0) | (penalty.factors == 0))).nonzero()[0]
        )
        self.beta: Floats = beta[self.columns]
        self.gradient = data.gradient(self.residuals) if self.beta.any() else data.slope
        self._guides = [(alpha, self.gradient)]

    @property
    def is_whole(self) -> bool:
        return len(self.columns) == self.room

    def coefficients(self) -> Floats:
        """`beta`, with an entry for every column."""
        beta = np.zeros(len(self.usable))
        beta[self.columns] = self.beta
        return beta

    def move_to(self, models: Models, found: Evaluation, row: int, last: int) -> None:
        """Go to the model in `row`. Those from there to `last` will guide the choice of columns."""
        guides = sorted({row, (row + last) // 2, last})
        self._guides = [(models.alphas[k], found.gradients[:, k]) for k in guides]
        self.beta, self.residuals = models.coefs[row], found.residuals[:, row].copy()
        self.gradient = found.gradients[:, row]
        if len(self._data.free_columns(models.alphas[row])):  # That was of a projected point.
            self.gradient = self._data.gradient(self.residuals)

    def entry_penalties(self, gradient: Floats) -> Floats:
        """The `αρ` below which each column outside the working set would want to enter."""
        entries = self._data.penalty.entry_penalties(gradient) * self.usable
        entries[self.columns] = 0.0
        return entries

    def take_all(self) -> None:
        if not self.is_whole:
            self.beta = self.coefficients()[self.usable]
            self.columns = self.usable.nonzero()[0]

    def grow(self, alphas: list[float], cap: int | None) -> bool:
        """For the next `alphas`, add the columns that are nearest to entering at each guide.

        The set stays within `cap` columns if it can. Returns whether it now holds every violator
        of the first guide.
        """
        penalty, guides = self._data.penalty, len(self._guides)
        entries = np.array([self.entry_penalties(gradient) for _, gradient in self._guides])
        thresholds = np.minimum([alpha for alpha, _ in self._guides], alphas[0]) * penalty.l1_ratio
        violators = np.count_nonzero(entries > thresholds[:, None], axis=1)
        needed = (self.beta != 0) | (penalty.factors[self.columns] == 0)
        active, most = int(np.count_nonzero(needed)), len(self.usable)
        growth = int(GROWTH * max(self._data.tasks, penalty.group_size / 2))
        fewest = max(growth // min(guides, 2), active // 4)
        counts = np.maximum(np.minimum(4 * violators, 3 * active // 2), fewest)
        if cap is not None and active + growth <= cap:
            counts, most = np.minimum(counts, (cap - active) // guides), cap
        if len(alphas) == 1 and not violators[0] and len(self.columns) <= most:
            return True
        near = _NEAR * alphas[-1] * penalty.l1_ratio
        picks = [_largest(p, count, near) for p, count in zip(entries, counts, strict=True)]
        new = self._whole(np.unique(np.concatenate(picks)))
        kept = np.arange(len(self.columns))
        if len(kept) > min(2 * active + 4 * growth, most - len(new)):
            scores = penalty.entry_penalties(self.gradient)[self.columns]
            scores[needed] = math.inf
            best = _largest(scores, min(3 * active // 2 + 2 * growth, most - len(new)), -1.0)
            kept = np.sort(penalty.on(self.columns).whole_groups(best))
        self.columns = np.concatenate([self.columns[kept], new])
        self.beta = np.concatenate([self.beta[kept], np.zeros(len(new))])
        return bool(violators[0] <= min(counts[0], active // 100))

    def _whole(self, columns: Indices) -> Indices:
        """With every usable column of their groups."""
        columns = self._data.penalty.whole_groups(columns)
        return columns[self.usable[columns]]


def _largest(scores: Floats, count: int, above: float) -> Indices:
    """The places of at most `count` of the largest scores that are `above`."""
    places = np.flatnonzero(scores > above)
    if len(places) <= count:
        return places
    return places[np.argpartition(scores[places], -count)[-count:]]
