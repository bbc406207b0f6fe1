"""The quadratic program behind every kernel SVM, and its duality gap.

    dual     D(a) = tᵀa − ½ aᵀKa      over  lower ≤ a ≤ upper,  Σ a = total in each group
    primal   P(a, b) = ½ aᵀKa + Σ max(upper·r, lower·r) + Σ b·total,      r = t − Ka − b

with one intercept `b` per group. For a feasible `a` the gap is a sum of non-negative terms:

    P − D = Σ (upper − a)·r₊ + (a − lower)·(−r)₊

The classifier has `t = y`, `a = λy` and the box `[0, C]` or `[−C, 0]`, which makes `P` the hinge
objective. Chang and Lin, "LIBSVM: a library for support vector machines" (2011), section 4.1,
put the other SVMs into the same form.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot, run_sums
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Bounds
from dualfit.core.devices import HOST, Device
from dualfit.core.spec import public
from dualfit.linalg.weighted_quantile import weighted_quantile
from dualfit.operators.gram.protocol import Gram
from dualfit.operators.gram.rounding import error_lengths, error_size

# How far rounding may leave a group's total from its value, relative to the size of its terms.
TOTAL_ROUNDING = 16 * EPS
_ALL = slice(None)
_Add = Callable[[Floats], Any]
_SUM: _Add = np.add.reduce
# Rounding is taken at its worst, which is quick, if that widens the gap by less than this factor.
_HARMLESS = 1.001


@public("dualfit.problems")
@dataclass(frozen=True)
class BoxQP:
    """The quadratic program behind every kernel SVM, and its bounds.

    It maximises `tᵀa − ½ aᵀKa` over `lower ≤ a ≤ upper`, with a fixed sum of `a` in each group of
    variables. `classifier` builds the one of a two-class SVM.

    Parameters
    ----------
    gram : Gram
        The kernel matrix `K`.
    rows : ndarray of shape (n_variables,)
        Variable `i` belongs to row `rows[i]` of `gram`. A row may have several variables.
    targets : ndarray of shape (n_variables,)
        The linear term `t`.
    lower, upper : ndarray of shape (n_variables,)
        The limits of each variable.
    ends : tuple of int
        Where each group ends. Groups are consecutive runs of variables.
    totals : tuple of float
        What each group must sum to.
    exact_below : float, default=-inf
        The objective under which the model counts as exact to rounding.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.kernels import Linear
    >>> from dualfit.problems import BoxQP, PlainGram
    >>> gram, y = PlainGram(Linear(), np.array([[-1.0], [1.0]])), np.array([-1.0, 1.0])
    >>> problem = BoxQP.classifier(gram, np.arange(2), y, np.ones(2))
    >>> print(round(problem.dual(y / 2, problem.gradient(y / 2)), 6))
    0.5
    """

    gram: Gram
    rows: Indices
    targets: Floats
    lower: Floats
    upper: Floats
    ends: tuple[int, ...]
    totals: tuple[float, ...]
    exact_below: float = -math.inf

    @classmethod
    def classifier(cls, gram: Gram, rows: Indices, y: Floats, C: Floats) -> BoxQP:
        """The soft-margin SVM for labels `y = ±1` and a cost `C` per row."""
        return cls(gram, rows, y, np.minimum(y * C, 0), np.maximum(y * C, 0), (len(y),), (0.0,))

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def groups(self) -> list[slice]:
        return [slice(*span) for span in zip((0, *self.ends), self.ends, strict=False)]

    @cached_property
    def _counts(self) -> Indices:
        return np.subtract(self.ends, (0, *self.ends[:-1]), dtype=np.intp)

    @cached_property
    def lengths(self) -> Floats:
        """`√k(x, x)` of each variable's row, as far as rounding errors go by it."""
        return error_lengths(self.gram, self.rows)

    @cached_property
    def shares_rows(self) -> bool:
        return bool(len(self) and np.bincount(self.rows).max() > 1)

    def on(self, device: Device) -> BoxQP:
        """With its vectors there, for `restricted`, `product`, `intercepts` and `size`."""
        if device is HOST:
            return self
        vectors = map(device.put, (self.rows, self.targets, self.lower, self.upper))
        rows, targets, lower, upper = vectors
        moved = replace(self, rows=rows, targets=targets, lower=lower, upper=upper)
        vars(moved).update(lengths=device.put(self.lengths), shares_rows=self.shares_rows)
        return moved

    def restricted(self, kept: Indices, a: Floats) -> BoxQP:
        """The box and constraints of the variables `kept` (ascending), the others held at `a`."""
        ends = (*(int(np.searchsorted(kept, int(end))) for end in self.ends[:-1]), len(kept))
        totals = tuple(float(a[kept[start:end]].sum()) for start, end in pairwise((0, *ends)))
        targets, lower, upper = self.targets[kept], self.lower[kept], self.upper[kept]
        return BoxQP(self.gram, self.rows[kept], targets, lower, upper, ends, totals)

    def product(self, at: Indices | slice, variables: Indices, amounts: Floats) -> Floats:
        """`K[at, variables] @ amounts`, with a row that has several variables taken once."""
        rows, columns = self.rows[at], self.rows[variables]
        if not self.shares_rows:
            return self.gram.product(rows, columns, amounts)
        wanted, net = np.bincount(rows).astype(float), np.bincount(columns, amounts).astype(float)
        distinct, columns = np.flatnonzero(wanted), np.flatnonzero(net)
        wanted[distinct] = self.gram.product(distinct, columns, net[columns])
        return wanted[rows]

    def gradient(self, a: Floats, at: Indices | slice = _ALL) -> Floats:
        """`t − Ka`, the gradient of the dual, computed afresh from the data."""
        support = np.flatnonzero(a)
        return self.targets[at] - self.product(at, support, a[support])

    def dual(self, a: Floats, gradient: Floats) -> float:
        """`D`, less its rounding error, so that noise around an optimum of 0 is no progress."""
        return float(self._dual(a, gradient, self.size(a)))

    def primal(self, a: Floats, gradient: Floats, b: Floats) -> float:
        r = self.residuals(gradient, b)
        loss = float(_excess(self.upper, r) + _excess(-self.lower, -r))
        return 0.5 * dot(a, self.targets - gradient) + loss + dot(b, np.array(self.totals))

    def residuals(self, gradient: Floats, b: Floats) -> Floats:
        return gradient - np.repeat(b, self._counts)

    def gap(self, a: Floats, r: Floats, noise: Floats | float = 0.0) -> float:
        """`P − D` for residuals `r`, or more than its worst if each may be off by `noise`."""
        return float(self._gap(a, r, noise))

    def intercepts(self, a: Floats, gradient: Floats) -> Floats:
        """The `b` that minimises the primal at a feasible `a`."""
        down, up = self.lower - a, self.upper - a
        return np.array([weighted_quantile(gradient[g], down[g], up[g]) for g in self.groups])

    def middle_intercepts(self, a: Floats, gradient: Floats) -> Floats:
        """As `intercepts`, but a variable that is off its bound by rounding does not pin them."""
        slack = TOTAL_ROUNDING * np.abs(a).sum()
        a = np.where(self.upper - a <= slack, self.upper, a)
        return self.intercepts(np.where(a - self.lower <= slack, self.lower, a), gradient)

    def bounds(self, a: Floats, gradient: Floats, b: Floats) -> Bounds:
        """Both values at a feasible `a`, moved apart by the noise in `Ka`.

        A solver can tune `a` to the rounding errors of its own products, and with a huge `C` or
        huge kernel values those errors decide the gap. The allowance keeps that from passing.
        """
        r, size = self.residuals(gradient, b), float(np.abs(self._terms(a)[1]).sum())
        dual, gap = self._dual_and_gap(a, gradient, r, size, size)
        if not gap <= _HARMLESS * self.gap(a, r):
            size = error_size(self.gram, *self._terms(a))
            dual, gap = self._dual_and_gap(a, gradient, r, size, size)
        dual, gap = float(dual), float(gap)
        return Bounds(dual + gap, dual, gap, self.infeasibility(a), self.exact_below)

    def bounds_by_problem(self, a: Floats, gradient: Floats, b: Floats, groups: int) -> BoundsTable:
        """`bounds` in one pass, where each run of that many `groups` is a problem of its own, with
        its own `gradient`.

        Rounding is taken at its worst, so `bounds` may prove a smaller gap.
        """
        counts = self._counts.reshape(-1, groups).sum(axis=1)
        add = partial(run_sums, lengths=counts)
        r, sizes = self.residuals(gradient, b), add(np.abs(a) * self.lengths)
        dual, gap = self._dual_and_gap(a, gradient, r, sizes, np.repeat(sizes, counts), add)
        infeasibilities = self._infeasibilities(a).reshape(-1, groups).max(axis=1)
        return BoundsTable(dual + gap, dual, gap, infeasibilities, np.full(len(gap), -math.inf))

    def _dual_and_gap(
        self, a: Floats, gradient: Floats, r: Floats, size: Any, repeated: Any, add: _Add = _SUM
    ) -> tuple[Any, Any]:
        """`add` sums over each problem. `size` is its `error_size`, `repeated` per variable."""
        gap = self._gap(a, r, 2 * EPS * repeated * self.lengths, add) + 2 * _rounding_bound(size)
        return self._dual(a, gradient, size, add), gap

    def _dual(self, a: Floats, gradient: Floats, size: Any, add: _Add = _SUM) -> Any:
        return 0.5 * add(a * (self.targets + gradient)) - _rounding_bound(size)

    def _gap(self, a: Floats, r: Floats, noise: Floats | float, add: _Add = _SUM) -> Any:
        return _excess(self.upper - a, r + noise, add) + _excess(a - self.lower, noise - r, add)

    def _group_sums(self, values: Floats) -> Floats:
        return run_sums(values, self._counts)

    def noise(self, a: Floats) -> Floats:
        """The size of the rounding error in each element of `Ka`."""
        return 2 * EPS * error_size(self.gram, *self._terms(a)) * self.lengths

    def cautious(self, a: Floats, shifts: Floats) -> BoxQP:
        """With targets that leave each free residual so far on its cheaper side of 0.

        Where `a` is small beside its box, an error of one sign costs far more than of the other.
        """
        roomy_above = self.upper - a > a - self.lower
        return replace(self, targets=self.targets + np.where(roomy_above, shifts, -shifts))

    def size(self, a: Floats) -> float:
        """The norm that `f` would have if its terms were orthogonal."""
        terms = self._terms(a)[1]
        return math.sqrt(np.einsum("i,i", terms, terms))

    def _terms(self, a: Floats) -> tuple[Indices, Floats]:
        """Distinct rows, and the signed length of each one's term in `f`."""
        if not self.shares_rows:
            return self.rows, a * self.lengths
        terms: Any = np.bincount(self.rows, a * self.lengths)
        return np.arange(len(terms)), terms

    def infeasibility(self, a: Floats) -> float:
        """The largest error in a group's total or in the box, relative to the size of the terms."""
        return float(self._infeasibilities(a).max(initial=0.0))

    def _infeasibilities(self, a: Floats) -> Floats:
        outside = self._group_sums(np.abs(a - a.clip(self.lower, self.upper)))
        errors = np.abs(self._group_sums(a) - self.totals) + outside
        sizes = self._group_sums(np.abs(a)) + np.abs(self.totals)
        return np.asarray(errors / np.where(errors == 0, 1.0, sizes))

    def feasible(self, a: Floats) -> Floats:
        """A feasible point near `a`, which keeps its zeros and its bounds where it can."""
        a = np.clip(a, self.lower, self.upper)
        for group, total in zip(self.groups, self.totals, strict=True):
            part, lower, upper = a[group], self.lower[group], self.upper[group]
            for movable in ((lower < part) & (part < upper), part != 0, None):
                excess = part.sum() - total
                if abs(excess) <= 8 * EPS * np.abs(part).sum():
                    break
                end = lower if excess > 0 else upper
                room = np.minimum(np.abs(end - part), abs(excess))
                if movable is None:  # Each zero that moves costs a column, so fill one by one.
                    room = np.clip(abs(excess) - (np.cumsum(room) - room), 0.0, room)
                else:
                    room *= movable
                if room.any():
                    part -= np.copysign(room * min(1.0, abs(excess) / room.sum()), excess)
                    np.clip(part, lower, upper, out=part)
        return a

    def with_gram(self, gram: Gram) -> BoxQP:
        return replace(self, gram=gram)


def _rounding_bound(size: Any) -> Any:
    """The rounding error in `½ aᵀKa`."""
    return 2 * EPS * np.square(size)


def _excess(costs: Floats, r: Floats, add: _Add = _SUM) -> Any:
    """`Σ costs·r₊`, where an infinite cost counts only if its `r` is positive."""
    with np.errstate(invalid="ignore"):
        total = add(costs * np.maximum(r, 0.0))
    return add(np.where(r <= 0, 0.0, costs) * r) if np.isnan(total).any() else total
