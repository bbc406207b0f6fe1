"""Compiled block coordinate descent for the group lasso and the multi-task lasso.

With the block of the Gram matrix `V diag(d) Vᵀ` and `c = Vᵀg + dVᵀβ`, a group's best value is 0 if
`‖c‖ ≤ t`. Otherwise its norm `h` is the root of

    Σ cᵢ² / ((dᵢ + q)h + t)² = 1

which Newton's method finds in a few steps: Qin, Scheinberg and Goldfarb, "Efficient
block-coordinate descent algorithms for the group lasso" (2013). Every few epochs the iterates are
extrapolated, as in `coordinate_descent.py`.

Coefficients have a row for each task, and the columns of a group are adjacent.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Floats2D, Indices
from dualfit.linalg.cholesky_updates import backward, forward, inner
from dualfit.models.elastic_net.solvers.coordinate_descent import (
    HISTORY,
    subtract_column,
    weighted_inner,
)
from dualfit.models.elastic_net.solvers.lasso_active_set import WORK_PER_CALL
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, Slab
from dualfit.operators.simd.jit import ZERO, compiled, inlined

# Python's part of a Newton step takes as long as this many multiplications in an epoch...
_NEWTON_OVERHEAD = 5e5
# ...the update of a group as long as this many, besides its products...
_GROUP_OVERHEAD = 300
# ...and LAPACK multiplies this many times faster.
_LAPACK_ADVANTAGE = 3
# A factor serves about this many problems of a path, each of which takes this many steps with it.
_ALPHAS_PER_FACTOR, _CHORD_STEPS = 5, 6
# A multiplication in a sparse loop takes as long as this many in a dense one.
SPARSE_COST = 2


class Quadratic(NamedTuple):
    """The loss at the present coefficients, in one of two forms.

    With `weights`, the slab holds the data's columns, and task `k` has the residuals
    `state[k] + shift[k]`. Without, the slab is the Gram matrix and `state` is the gradient.
    """

    slab: Slab
    weights: Floats
    state: Floats2D
    shift: Floats


class Groups(NamedTuple):
    """Group `k` has the columns from `edges[k]`, and its `V`, by rows, from `corners[k]`."""

    edges: Indices
    corners: Indices
    vectors: Floats
    values: Floats
    column_rms: Floats
    t: Floats  # both at α = 1
    q: Floats


class Factor(NamedTuple):
    """Cholesky's lower factor of the Hessian on some `columns`, at an earlier point of one task."""

    L: Floats2D
    columns: Indices
    scratch: Floats


class Iterate(NamedTuple):
    beta: Floats2D
    step: Floats2D
    history: Floats2D
    products: Floats2D
    mixture: Floats
    change: Floats2D  # of the quadratic's `state`...
    moved: Floats  # ...and `shift`
    scratch: Floats2D

    @classmethod
    def of(cls, beta: Floats, state: Floats, widest: int) -> Iterate:
        return cls(
            beta,
            np.empty(beta.shape),
            np.empty((HISTORY + 1, beta.size)),
            np.empty((HISTORY, HISTORY)),
            np.empty(HISTORY),
            np.empty(state.shape),
            np.empty(len(beta)),
            np.empty((4, len(beta) * widest)),
        )


class Batch(NamedTuple):
    """Some problems of a path. The last three are filled in as they are solved."""

    alphas: Floats
    accuracies: Floats
    limits: Indices
    passes: Indices
    polished: Indices  # the passes at the last Newton step
    coefs: Floats2D


@compiled
def follow(
    loss: Quadratic,
    groups: Groups,
    at: Iterate,
    factor: Factor,
    batch: Batch,
    row: int,
    level: float,
    hurried: bool,
) -> tuple[int, float, bool]:
    """Solve from `row` on, until a call's work is done or a problem is ready for a Newton step.

    Returns the row reached, its worst violation, and whether it is ready. If `hurried`, the first
    is ready after two epochs.
    """
    beta, work, worst = at.beta, 0.0, math.inf
    while row < len(batch.alphas) and work < WORK_PER_CALL:
        alpha, left = batch.alphas[row], batch.limits[row] - batch.passes[row]
        if left > 0:
            if row > 1 and not batch.passes[row] and batch.alphas[row - 2] > batch.alphas[row - 1]:
                _predict(at, batch, row)
                take_step(loss, groups, at, alpha)
            epoch, patience = _costs(loss, groups, at, factor, row > 0)
            most = int(min(2 if hurried else min(2 * patience, WORK_PER_CALL / epoch) + 6, left))
            accuracy = batch.accuracies[row]
            worst, taken = _descend(
                loss, groups, at, factor, alpha, accuracy, level, most, patience
            )
            batch.passes[row] += taken
            work += taken * epoch
            if worst > 1 and taken < left:
                overdue = batch.passes[row] - batch.polished[row] > 2 * patience
                return row, worst, hurried or overdue or taken < most
        for task in range(len(beta)):
            for j in range(beta.shape[1]):
                batch.coefs[row, j * len(beta) + task] = beta[task, j]
        row, hurried = row + 1, False
    return row, worst, False


@inlined
def _predict(at: Iterate, batch: Batch, row: int) -> None:
    """Put in `step` the way along the line through the last two solutions."""
    alphas, tasks = batch.alphas, len(at.beta)
    ratio = (alphas[row] - alphas[row - 1]) / (alphas[row - 1] - alphas[row - 2])
    for task in range(tasks):
        for j in range(at.beta.shape[1]):
            at.step[task, j] = ratio * (at.beta[task, j] - batch.coefs[row - 2, j * tasks + task])


@inlined
def _costs(
    loss: Quadratic, groups: Groups, at: Iterate, factor: Factor, on_path: bool
) -> tuple[float, float]:
    """The most work of an epoch, and the epochs that cost as much as a new factor and its use."""
    tasks, width = at.beta.shape
    column = tasks * len(loss.slab.values) / width * (2 if len(loss.weights) else 1)
    column *= SPARSE_COST if len(loss.slab.indices) else 1
    column += _GROUP_OVERHEAD * len(groups.t) / width
    size = 1.0
    for j in range(width):
        size += at.beta[0, j] != 0
    newton = size**3 / 6 * (1 if tasks == 1 else 8) / _LAPACK_ADVANTAGE
    newton += 10 * size**2 + _NEWTON_OVERHEAD
    chord, patience = 2 * size * column + size**2, 3 * newton / (size * column)
    if tasks == 1:
        work = newton / (_ALPHAS_PER_FACTOR if on_path else 1) + _CHORD_STEPS * chord
        patience = work / (chord if len(factor.L) else size * column)
    most = width * column + len(factor.L) ** 2
    return most, patience if size <= MAX_FACTORED_COLUMNS else math.inf


@inlined
def _descend(
    loss: Quadratic,
    groups: Groups,
    at: Iterate,
    factor: Factor,
    alpha: float,
    accuracy: float,
    level: float,
    limit: int,
    patience: float,
) -> tuple[float, int]:
    """Returns the worst violation of the last epoch, relative to its slack, and the epochs taken.

    Each epoch is followed by a Newton step with the `factor`, if that has any columns. It gives
    up early once it seems to need more than `patience` further epochs.
    """
    terms = 0.0
    for task in range(len(at.beta)):
        for j in range(at.beta.shape[1]):
            terms += (at.beta[task, j] * groups.column_rms[j]) ** 2
    level += math.sqrt(terms)  # Rounding the coefficients blurs the gradient too.
    # An error in a free group's gradient moves the others', which must stay within their slack.
    free = level
    for k in range(len(groups.t)):
        if groups.t[k] > 0:
            free = min(free, alpha * groups.t[k] / _widest(groups, k))
    epochs, kept, first, worst, everyone = 0, 0, math.inf, math.inf, True
    while epochs < limit:
        worst = _epoch(loss, groups, at, alpha, accuracy, EPS * level, accuracy * free, everyone)
        epochs += 1
        if worst <= 1 and everyone:
            break
        first = worst if epochs <= 2 else first
        for i in range(at.beta.size):
            at.history[kept, i] = at.beta.flat[i]
        kept += 1
        if worst > 1 and (kept > HISTORY or len(factor.L)):
            slow = (epochs - 2) * math.log(worst) > patience * math.log(max(first / worst, 1.001))
            if (slow and epochs > max(4, patience / 5)) or epochs == limit:
                break
            if kept > HISTORY:
                _extrapolate(groups, at)
            else:
                _chord(loss, groups, at, factor, alpha)
            take_step(loss, groups, at, alpha)
        kept = 0 if kept > HISTORY else kept
        everyone = worst <= 1 or kept == 0 or epochs == 2 or epochs + 1 == limit
    return worst, epochs


@inlined
def _widest(groups: Groups, k: int) -> float:
    widest = 0.0
    for j in range(groups.edges[k], groups.edges[k + 1]):
        widest = max(widest, groups.column_rms[j])
    return widest


@inlined
def _epoch(
    loss: Quadratic,
    groups: Groups,
    at: Iterate,
    alpha: float,
    accuracy: float,
    rounding: float,
    free: float,
    everyone: bool,
) -> float:
    """Update each group once, or unless `everyone`, each that is not 0."""
    beta, g, worst = at.beta, at.scratch[0], 0.0
    for k in range(len(groups.t)):
        start, size = groups.edges[k], groups.edges[k + 1] - groups.edges[k]
        t, q, norm = alpha * groups.t[k], alpha * groups.q[k], _norm(beta, start, size)
        if norm == 0 and not everyone:
            continue
        pull, violation = q + t / norm if norm > 0 else 0.0, 0.0
        for task in range(len(beta)):
            for i in range(size):
                g[task * size + i] = slope = _gradient(loss, task, start + i)
                violation += (slope - pull * beta[task, start + i]) ** 2
        violation = math.sqrt(violation) - (0.0 if norm > 0 else t)
        if violation > 0:
            floor = _widest(groups, k) * (rounding if t > 0 else rounding + free)
            worst = max(worst, violation / max(accuracy * (t + q * norm), floor))
            _update(loss, groups, at, k, t, q, norm)
    return worst


@inlined
def _update(
    loss: Quadratic, groups: Groups, at: Iterate, k: int, t: float, q: float, norm: float
) -> None:
    """Minimise over group `k`, whose gradient is in the first row of the scratch."""
    start, size, corner = groups.edges[k], groups.edges[k + 1] - groups.edges[k], groups.corners[k]
    beta, V, d = at.beta, groups.vectors, groups.values[start : start + size]
    g, turned_g, turned_beta, squares = at.scratch[0], at.scratch[1], at.scratch[2], at.scratch[3]
    length = 0.0
    for i in range(size):
        squares[i] = 0.0
        for task in range(len(beta)):
            a = b = 0.0
            for j in range(size):
                a += V[corner + j * size + i] * g[task * size + j]
                b += V[corner + j * size + i] * beta[task, start + j]
            turned_g[task * size + i], turned_beta[task * size + i] = a, b
            squares[i] += (a + d[i] * b) ** 2
        length += squares[i]
    excess = math.sqrt(length) - t
    # The step is formed, and not the new value, so that its rounding errors shrink with it.
    pull = q + t / _best_norm(squares, d, t, q, excess, norm) if excess > 0 and t > 0 else q
    for task in range(len(beta)):
        for i in range(size):
            place = task * size + i
            g[i] = (turned_g[place] - pull * turned_beta[place]) / (d[i] + pull)
        for j in range(size):
            old = beta[task, start + j]
            new = old + inner(V, corner + j * size, g, ZERO, size) if excess > 0 else 0.0
            beta[task, start + j] = new
            _move(loss.slab, loss.state, loss.shift, task, start + j, new - old)


@inlined
def _best_norm(squares: Floats, d: Floats, t: float, q: float, excess: float, h: float) -> float:
    """From the guess `h`. The sum to the power `−1/2` is concave and nearly linear in `h`."""
    least = excess / (d[len(d) - 1] + q)
    if len(d) == 1:
        return float(least)
    h = max(h, least)
    for _ in range(50):
        total = slope = 0.0
        for i in range(len(d)):
            reciprocal = 1 / ((d[i] + q) * h + t)
            term = squares[i] * reciprocal * reciprocal
            total, slope = total + term, slope + term * reciprocal * (d[i] + q)
        step = total * (math.sqrt(total) - 1) / slope
        h = max(h + step, least)
        if abs(step) <= 1e-8 * h or abs(total - 1) <= 4 * EPS:
            break
    return h


@inlined
def _chord(loss: Quadratic, groups: Groups, at: Iterate, factor: Factor, alpha: float) -> None:
    """Put in `step` the Newton step, as far as the old factor knows it."""
    L, columns, d = factor
    place = 0
    for k in range(len(groups.t)):
        start, end = groups.edges[k], groups.edges[k + 1]
        for j in range(start, end):
            at.step[0, j] = 0.0
        if place < len(columns) and columns[place] == start:
            norm = _norm(at.beta, start, end - start)
            pull = alpha * (groups.q[k] + groups.t[k] / norm)
            for j in range(start, end):
                d[place] = _gradient(loss, ZERO, j) - pull * at.beta[0, j] if norm > 0 else 0.0
                place += 1
    forward(L, len(L), d, ZERO)
    backward(L, len(L), d)
    for place in range(len(columns)):
        at.step[0, columns[place]] = d[place]


@inlined
def _extrapolate(groups: Groups, at: Iterate) -> None:
    """Put in `step` the way to the mixture of the iterates whose steps nearly cancel."""
    past, L, mixture, length = at.history, at.products, at.mixture, at.beta.size
    width, step = at.beta.shape[1], at.step
    for a in range(HISTORY):
        for task in range(len(step)):
            for j in range(width):
                i = task * width + j
                past[a, i] = (past[a + 1, i] - past[a, i]) * groups.column_rms[j]
        for b in range(a + 1):
            L[a, b] = inner(past, a * length, past, b * length, length)
        own, mixture[a] = L[a, a], 1.0
        forward(L, a, L, a * HISTORY)
        L[a, a] = math.sqrt(max(own - inner(L, a * HISTORY, L, a * HISTORY, a), 1e-14 * own))
    forward(L, ZERO + HISTORY, mixture, ZERO)
    backward(L, ZERO + HISTORY, mixture)
    for a in range(1, HISTORY):
        mixture[a] += mixture[a - 1]
    for task in range(len(step)):
        for j in range(width):
            back = 0.0
            for a in range(1, HISTORY):
                back += mixture[a - 1] * past[a, task * width + j]
            scale = mixture[HISTORY - 1] * groups.column_rms[j]
            step[task, j] = -back / scale if back != 0 else 0.0


@compiled
def take_step(loss: Quadratic, groups: Groups, at: Iterate, alpha: float) -> float:
    """Add `step` if that lowers the objective, and return by how much it does.

    A group at 0 stays there, and one that the step would turn round stops there.
    """
    beta, step, change, rise = at.beta, at.step, at.change, 0.0
    for task in range(len(beta)):
        at.moved[task] = 0.0
        for i in range(change.shape[1]):
            change[task, i] = 0.0
    for k in range(len(groups.t)):
        start, end = groups.edges[k], groups.edges[k + 1]
        before = along = after = growth = 0.0
        for task in range(len(beta)):
            for j in range(start, end):
                before += beta[task, j] ** 2
                along += beta[task, j] * step[task, j]
        stops = before == 0 or (groups.t[k] > 0 and before + along <= 0)
        for task in range(len(beta)):
            for j in range(start, end):
                new = 0.0 if stops else beta[task, j] + step[task, j]
                step[task, j] = d = new - beta[task, j]
                after, growth = after + new * new, growth + d * (new + beta[task, j])
                _move(loss.slab, change, at.moved, task, j, d)
        if before > 0:
            rise += growth * groups.t[k] / (math.sqrt(before) + math.sqrt(after))
            rise += growth * groups.q[k] / 2
    rise *= alpha
    for task in range(len(beta)):
        if len(loss.weights):
            for i in range(change.shape[1]):
                d = change[task, i] + at.moved[task]
                rise += loss.weights[i] * d * (loss.state[task, i] + loss.shift[task] + d / 2)
        else:
            for j in range(change.shape[1]):
                rise -= step[task, j] * (loss.state[task, j] + change[task, j] / 2)
    if not rise < 0:
        return 0.0
    for task in range(len(beta)):
        loss.shift[task] += at.moved[task]
        for i in range(change.shape[1]):
            loss.state[task, i] += change[task, i]
        for j in range(beta.shape[1]):
            beta[task, j] += step[task, j]
    return -rise


@compiled
def gradients(loss: Quadratic, columns: Indices, result: Floats2D) -> None:
    for task in range(len(result)):
        for i in range(len(columns)):
            result[task, i] = _gradient(loss, task, columns[i])


@compiled
def gram_blocks(zero: Quadratic, edges: Indices, corners: Indices, result: Floats) -> None:
    """Each group's block of the Gram matrix. The first task's `state` and `shift` must be 0."""
    for k in range(len(edges) - 1):
        start, size = edges[k], edges[k + 1] - edges[k]
        for i in range(size):
            _move(zero.slab, zero.state, zero.shift, ZERO, start + i, -1.0)
            for j in range(i + 1):
                result[corners[k] + i * size + j] = _gradient(zero, ZERO, start + j)
            _move(zero.slab, zero.state, zero.shift, ZERO, start + i, 1.0)


@compiled
def add_curvature(H: Floats2D, edges: Indices, u: Floats, pulls: Floats, q: Floats) -> None:
    """Add the penalty's Hessian `pull·(I − uuᵀ) + q`, where `u` is each group's direction."""
    for k in range(len(edges) - 1):
        for i in range(edges[k], edges[k + 1]):
            for j in range(edges[k], edges[k + 1]):
                H[i, j] += pulls[k] * ((i == j) - u[i] * u[j]) + (i == j) * q[k]


@inlined
def _norm(beta: Floats, start: int, size: int) -> float:
    total = 0.0
    for task in range(len(beta)):
        for j in range(start, start + size):
            total += beta[task, j] ** 2
    return math.sqrt(total)


@inlined
def _gradient(loss: Quadratic, task: int, j: int) -> float:
    if not len(loss.weights):
        return float(loss.state[task, j])
    stored = weighted_inner(loss.slab, j, loss.weights, loss.state[task])
    return float(stored + loss.shift[task] * loss.slab.shifts[j])


@inlined
def _move(slab: Slab, state: Floats, shift: Floats, task: int, j: int, step: float) -> None:
    if step != 0:
        subtract_column(slab, j, step, state[task])
        shift[task] += step * slab.shifts[j]
