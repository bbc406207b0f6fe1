"""The elastic net on a working set of columns, by cyclic coordinate descent on the residuals.

    βⱼ ← soft(hⱼβⱼ + gⱼ, tⱼ) / (hⱼ + qⱼ),      gⱼ = zⱼᵀwr / W,   hⱼ = zⱼᵀwzⱼ / W

It needs no Gram matrix, so it serves any number of active columns. Friedman, Hastie and Tibshirani,
"Regularization paths for generalized linear models via coordinate descent" (2010). Every few
epochs the iterates are extrapolated: Bertrand and Massias, "Anderson acceleration of coordinate
descent" (2021).
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.cholesky_updates import add_multiple
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.operators.design.protocol import Slab
from dualfit.operators.simd.jit import compiled, inlined
from dualfit.operators.simd.vectors import fma, item, lanes, load, splat, total

# Epochs between extrapolations, as in the paper.
HISTORY = 5
# The caller looks at the gap after this many epochs, converged or not.
_MAX_EPOCHS = 500


class CoordinateDescent:
    """The residuals are held as `r + shiftsᵀ(β − anchor)`, so that sparse columns stay sparse."""

    def __init__(self, data: ElasticNetData) -> None:
        self._data = data
        self._columns: Indices | None = None

    def restart(self, columns: Indices, beta: Floats, gradient: Floats, residuals: Floats) -> None:
        """Go on from `beta`, whose residuals are given."""
        if columns is not self._columns:
            self._slab = self._data.design.local_columns(columns)
        self._columns, self._column_rms = columns, self._data.column_rms[columns]
        self._anchor, self._beta, self._r = beta, np.array(beta), np.array(residuals)

    def solve(
        self, alpha: float, accuracy: float, max_epochs: float, rule: StoppingRule
    ) -> tuple[Floats, int]:
        """The coefficients and the epochs taken to reach a relative gap of about `accuracy`."""
        assert self._columns is not None
        data, column_rms, weights = self._data, self._column_rms, self._data.normalized_weights
        t, q = data.penalty.strengths(alpha, self._columns)
        # The gap grows in proportion to a violation where `t` bounds `g`, elsewhere as its square.
        level = math.sqrt(2 * self._objective(self._beta, self._r, t, q) / max(len(t), 1))
        smooth = math.sqrt(accuracy) * level * np.where(t > 0, np.sqrt(q), column_rms / 10)
        slack = np.maximum(np.maximum(accuracy * t, smooth), EPS * data.y_rms * column_rms)
        history, epochs, worst = [self._beta.copy()], 0, math.inf
        while worst > 1 and epochs < min(max_epochs, _MAX_EPOCHS) and not rule.out_of_time:
            if len(history) > HISTORY:
                self._extrapolate(np.array(history), t, q)
                history = [self._beta.copy()]
            shift = self._shift(self._beta)
            limits = (column_rms, t, q, slack, data.penalty.positive)
            worst = _epoch(self._slab, weights, self._r, shift, self._beta, *limits)
            history.append(self._beta.copy())
            epochs += 1
        return self._beta.copy(), epochs

    def _shift(self, beta: Floats) -> float:
        return dot(self._slab.shifts, beta - self._anchor)

    def _objective(self, beta: Floats, r: Floats, t: Floats, q: Floats) -> float:
        r = r + self._shift(beta)
        return dot(self._data.normalized_weights * r, r) / 2 + dot(
            t + q * np.abs(beta) / 2, np.abs(beta)
        )

    def _extrapolate(self, history: Floats, t: Floats, q: Floats) -> None:
        """Move to the mixture of the iterates whose steps nearly cancel, if it is better."""
        steps = np.diff(history, axis=0) * self._column_rms
        products = np.einsum("ik,jk->ij", steps, steps)
        if not 0 < (size := products.trace()) < math.inf:
            return
        mixture = np.linalg.solve(products / size + 1e-14 * np.eye(HISTORY), np.ones(HISTORY))
        beta = self._beta + np.einsum("i,ik->k", mixture / mixture.sum(), history[1:] - self._beta)
        bound = (t > 0) | self._data.penalty.positive
        beta[bound & (np.sign(beta) != np.sign(self._beta))] = 0.0
        r = self._r.copy()
        _subtract_product(self._slab, beta - self._beta, r)
        if self._objective(beta, r, t, q) <= self._objective(self._beta, self._r, t, q):
            self._beta, self._r = beta, r


@compiled
def _epoch(
    slab: Slab,
    weights: Floats,
    r: Floats,
    shift: float,
    beta: Floats,
    column_rms: Floats,
    t: Floats,
    q: Floats,
    slack: Floats,
    positive: bool,
) -> float:
    """Update each coefficient once. Returns the worst violation met, relative to its slack."""
    worst = 0.0
    for j in range(len(beta)):
        h = column_rms[j] * column_rms[j]
        if h > 0:
            correlation = weighted_inner(slab, j, weights, r) + shift * slab.shifts[j] + h * beta[j]
            floor = -math.inf if positive else -t[j]
            best = (correlation - min(max(correlation, floor), t[j])) / (h + q[j])
            change = best - beta[j]
            if change != 0:
                worst = max(worst, abs(change) * (h + q[j]) / slack[j])
                subtract_column(slab, j, change, r)
                shift += change * slab.shifts[j]
                beta[j] = best
    return worst


@compiled
def _subtract_product(slab: Slab, change: Floats, r: Floats) -> None:
    for j in range(len(change)):
        if change[j] != 0:
            subtract_column(slab, j, change[j], r)


@inlined
def weighted_inner(slab: Slab, j: int, weights: Floats, r: Floats) -> float:
    start, end, result = slab.starts[j], slab.starts[j + 1], 0.0
    if len(slab.indices):
        for k in range(start, end):
            i = item(slab.indices, k)
            result += item(slab.values, k) * item(weights, i) * item(r, i)
        return result
    whole = (end - start) - (end - start) % lanes(r)
    sums = splat(r, 0)
    for i in range(0, whole, lanes(r)):
        sums = fma(load(slab.values, start + i), load(weights, i) * load(r, i), sums)
    for i in range(whole, end - start):
        result += slab.values[start + i] * weights[i] * r[i]
    return float(result + total(sums))


@inlined
def subtract_column(slab: Slab, j: int, factor: float, r: Floats) -> None:
    start, end = slab.starts[j], slab.starts[j + 1]
    if len(slab.indices):
        for k in range(start, end):
            r[np.uint32(item(slab.indices, k))] -= factor * item(slab.values, k)
    else:
        add_multiple(r, -factor, slab.values, start, end - start)
