"""The elastic net on a working set of columns, solved exactly from their Gram matrix `G`.

With the signs `s` of the active coefficients fixed, the objective is quadratic, and its minimum is
one Newton step away:

    (G + diag q) d = g − qβ − ts

A pass admits the worst violators, then follows `d`, dropping each coefficient that reaches 0, until
a whole step fits. The Cholesky factor is updated at each change, and the number of passes hardly
depends on the conditioning. Osborne, Presnell and Turlach, "A new approach to variable selection in
least squares problems" (2000); Lee, Battle, Raina and Ng, "Efficient sparse coding algorithms"
(2006), call it feature-sign search.

A column that depends on the active ones gets a tiny pivot, so that `d` becomes a long step along
the flat direction, which a change of sign cuts short. Gradients are measured from an anchor whose
own comes from the data, so each restart refines away the rounding errors of `G`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Floats2D, Indices
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.cholesky import with_least_shift
from dualfit.linalg.cholesky_updates import add_multiple, backward, forward, inner, remove_row
from dualfit.linalg.lapack import cholesky
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.operators.simd.jit import compiled, inlined

# Multiplications in one compiled call, which then lasts about 50 ms.
WORK_PER_CALL = 1e8
# A pivot below this share of its diagonal entry is rounding error...
_DEPENDENT = 8 * EPS
# ...and one below this share would spoil any that came after it.
_WEAK = 1e-10
# Below this share, it pays to find out how much larger than usual the rounding errors are.
_SUSPECT = 1e-4
# A weak pivot turns any violation into a long step, so that must be far above rounding errors.
_WEAK_MARGIN = 32
_RIDGES = (0.0, 1e-15, 1e-13, 1e-11, 1e-9, 1e-6)
_SIZE, _SETTLED, _FINISHED = range(3)


class _State(NamedTuple):
    """The first five vectors go by column, the others by position among the `members`."""

    beta: Floats
    anchor: Floats
    anchor_gradient: Floats
    gradient: Floats
    column_rms: Floats
    factor: Floats2D
    members: Indices
    signs: Floats  # 0 for a member that may change its sign
    error: Floats  # g − qβ − ts
    step: Floats
    scratch: Floats
    mixture: Floats
    waiting: Indices
    marks: Indices


class GramActiveSet:
    """For any quadratic loss with a known Hessian. It keeps its factor from one `α` to the next."""

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty

    def use(self, columns: Indices, gram: Floats, column_rms: Floats) -> None:
        """`gram` and `column_rms` go by `columns`. `move_to` must follow."""
        self._columns, self._gram = columns, gram
        size = len(columns)
        self._state = _State(
            beta=np.empty(size),
            anchor=np.empty(size),
            anchor_gradient=np.empty(size),
            gradient=np.empty(size),
            column_rms=column_rms,
            factor=np.empty((size, size)),
            members=np.empty(size, np.intp),
            signs=np.empty(size),
            error=np.empty(size),
            step=np.empty(size),
            scratch=np.empty(size),
            mixture=np.empty(size),
            waiting=np.empty(size, np.intp),
            marks=np.zeros(3, np.intp),
        )

    def move_to(self, beta: Floats, gradient: Floats, level: float) -> None:
        """Go on from `beta`, where `level` is the residuals' root mean square."""
        state, self._level = self._state, level
        state.beta[:] = state.anchor[:] = beta
        state.gradient[:] = state.anchor_gradient[:] = gradient
        self._factored_for: float | None = None

    def move_anchor(self, anchor: Floats, gradient: Floats, level: float) -> None:
        """Keep the coefficients and their factor, for a loss with this gradient at `anchor`."""
        state, self._level = self._state, level
        state.anchor[:], state.anchor_gradient[:] = anchor, gradient
        np.add(gradient, self._gram @ (anchor - state.beta), out=state.gradient)

    def solve(
        self, alpha: float, accuracy: float, max_passes: float, rule: StoppingRule
    ) -> tuple[Floats, int]:
        """The coefficients and the passes taken. `accuracy` is ignored: the answer is exact."""
        state, penalty = self._state, self._penalty
        t, q = penalty.strengths(alpha, self._columns)
        if self._factored_for != (curvature := alpha * (1 - penalty.l1_ratio)):
            self._factor(q)
            self._factored_for = curvature
        state.marks[_SETTLED:] = state.marks[_SIZE] == 0, 0
        # Rounding could make the passes cycle, so the caller gets to look at the gap now and then.
        limit, passes = int(min(max_passes, 50 + 2 * len(t))), 0
        while passes < limit and not state.marks[_FINISHED] and not rule.out_of_time:
            passes += _passes(
                self._gram, t, q, state, penalty.positive, self._level, limit - passes
            )
        return state.beta.copy(), passes

    def _factor(self, q: Floats) -> None:
        state = self._state
        support = np.flatnonzero(state.beta)
        size = state.marks[_SIZE] = len(support)
        if size:
            state.members[:size] = support
            state.factor[:size, :size] = self._triangle(support, q[support]).T

    def _triangle(self, support: Indices, q: Floats) -> Floats:
        H = self._gram.take(support, axis=0).take(support, axis=1)
        return ridged_cholesky(H, q)


class LassoActiveSet(GramActiveSet):
    """For the squared loss of `data`."""

    def __init__(self, data: ElasticNetData, grams: GramCache) -> None:
        super().__init__(data.penalty)
        self._data, self._grams = data, grams
        # Whether to factor by QR, which costs a pass over the data but keeps twice the digits.
        self.careful = False

    def restart(self, columns: Indices, beta: Floats, gradient: Floats, residuals: Floats) -> None:
        """Go on from `beta`. `gradient` is that of `columns`, from the data."""
        self.use(columns, self._grams.of(columns), self._data.column_rms[columns])
        self.move_to(beta, gradient, math.sqrt(float(self._data.normalized_weights @ residuals**2)))

    def _triangle(self, support: Indices, q: Floats) -> Floats:
        if not self.careful:
            return super()._triangle(support, q)
        design = self._data.design
        R = design.triangle(self._columns[support]) / math.sqrt(design.weights.sum())
        ridge = np.hypot(np.sqrt(q), _DEPENDENT * self._state.column_rms[support])
        return np.asarray(run_interruptibly(np.linalg.qr, np.vstack([R, np.diag(ridge)]), mode="r"))


def ridged_cholesky(H: Floats, q: Floats | float = 0.0) -> Floats:
    """Of `H + diag q`, overwriting `H`. For dependent columns, a ridge grows until it works."""
    diagonal = H.diagonal() + q

    def factorise(ridge: float) -> Floats | None:
        np.fill_diagonal(H, diagonal * (1 + ridge))
        return cholesky(H.T)

    R = with_least_shift(factorise, _RIDGES)
    return np.diag(np.sqrt(diagonal)) if R is None else R


@compiled
def _passes(
    G: Floats2D, t: Floats, q: Floats, state: _State, positive: bool, level: float, limit: int
) -> int:
    """`level` is the size of the anchor's residuals."""
    marks, work, passes = state.marks, 0.0, 0
    while passes < limit and work < WORK_PER_CALL:
        size = marks[_SIZE]
        for k in range(size):
            j = state.members[k]
            bound = positive or t[j] > 0
            state.signs[k] = (-1.0 if state.beta[j] < 0 else 1.0) if bound else 0.0
            state.error[k] = state.gradient[j] - q[j] * state.beta[j] - t[j] * state.signs[k]
            state.step[k] = state.error[k]
        forward(state.factor, size, state.step, 0)
        if marks[_SETTLED]:
            work += _admit(G, t, q, state, positive, level)
            if marks[_SIZE] == size:
                marks[_FINISHED] = 1
                break
        work += _descend(state)
        _refresh_gradient(G, state)
        work += len(G) * (marks[_SIZE] + 8.0)
        passes += 1
    return passes


@inlined
def _admit(G: Floats, t: Floats, q: Floats, state: _State, positive: bool, level: float) -> float:
    """Append violators, the worst first, if they would still violate after the step so far.

    `step` holds `L⁻¹ error` before and after. Returns the work done.
    """
    L, g, marks, scores = state.factor, state.gradient, state.marks, state.scratch
    for j in range(len(G)):
        level += abs(state.beta[j] - state.anchor[j]) * state.column_rms[j]
        scores[j] = (g[j] if positive else abs(g[j])) - t[j]
    for k in range(marks[_SIZE]):
        scores[state.members[k]] = 0.0
    noise, count = 2 * EPS * level, 0
    for j in range(len(G)):
        if scores[j] > noise * state.column_rms[j] > 0:
            scores[count], state.waiting[count] = scores[j] / state.column_rms[j], j
            count += 1

    before, work, refused = marks[_SIZE], 0.0, 0
    while count and marks[_SIZE] - before < 4 + before // 4:
        if marks[_SIZE] > before and (work > WORK_PER_CALL or refused > 4 + marks[_SIZE] - before):
            break
        best = 0
        for k in range(count):
            if scores[k] > scores[best]:
                best = k
        j, size = state.waiting[best], marks[_SIZE]
        count -= 1
        scores[best], state.waiting[best] = scores[count], state.waiting[count]

        row = size * len(L)
        for k in range(size):
            L[size, k] = G[j, state.members[k]]
        forward(L, size, L, row)
        work += size * size / 2
        own = G[j, j] + q[j]
        pivot = own - inner(L, row, L, row, size)
        sign = 1.0 if g[j] > 0 else -1.0
        left = g[j] - t[j] * sign - inner(L, row, state.step, 0, size)
        terms = state.column_rms[j]
        if pivot < _SUSPECT * own and sign * left > noise * terms:
            terms += _cancelled(state, size)
        weak = pivot < _WEAK * max(own, terms * terms)
        rounding_bound = noise * terms * (_WEAK_MARGIN if weak else 1)
        if not sign * left > rounding_bound or (weak and size > before):
            refused += 1
            continue
        L[size, size] = math.sqrt(max(abs(pivot), _DEPENDENT * max(own, terms * terms)))
        state.members[size], state.error[size] = j, g[j] - t[j] * sign
        state.signs[size] = sign if positive or t[j] > 0 else 0.0
        state.step[size] = left / L[size, size]
        marks[_SIZE] += 1
        if weak:
            break
    return work


@inlined
def _cancelled(state: _State, size: int) -> float:
    """The size of the members' terms that cancel the column in the factor's next row.

    Its pivot and its violation inherit the rounding errors of them all.
    """
    for k in range(size):
        state.mixture[k] = state.factor[size, k]
    backward(state.factor, size, state.mixture)
    terms = 0.0
    for k in range(size):
        terms += abs(state.mixture[k]) * state.column_rms[state.members[k]]
    return terms


@inlined
def _descend(state: _State) -> float:
    """Take Newton steps until one is not cut short. Returns the work done."""
    L, beta, members, marks, d = state.factor, state.beta, state.members, state.marks, state.step
    work = 0.0
    while True:
        size = marks[_SIZE]
        backward(L, size, d)
        length, blocker = 1.0, -1
        for k in range(size):
            if d[k] * state.signs[k] < 0 and abs(beta[members[k]]) <= length * abs(d[k]):
                length, blocker = abs(beta[members[k]] / d[k]), k
        for k in range(size):
            moved = beta[members[k]] + length * d[k]
            beta[members[k]] = 0.0 if k == blocker or moved * state.signs[k] < 0 else moved
        work += float(2 * size * size)
        marks[_SETTLED] = blocker < 0
        if blocker < 0:
            return work
        remove_row(L, size, blocker, d, state.scratch)
        size = marks[_SIZE] = size - 1
        for k in range(blocker, size):
            members[k], state.signs[k] = members[k + 1], state.signs[k + 1]
            state.error[k] = state.error[k + 1]
        # Members that are still at 0 have signs that only this loop knows, so it may not pause.
        if work > WORK_PER_CALL and length > 0:
            return work
        for k in range(size):
            d[k] = state.error[k] = (1 - length) * state.error[k]
        forward(L, size, d, 0)


@inlined
def _refresh_gradient(G: Floats, state: _State) -> None:
    for j in range(len(G)):
        state.gradient[j] = state.anchor_gradient[j]
    for j in range(len(G)):
        if state.beta[j] != state.anchor[j]:
            add_multiple(state.gradient, state.anchor[j] - state.beta[j], G, j * len(G), len(G))
