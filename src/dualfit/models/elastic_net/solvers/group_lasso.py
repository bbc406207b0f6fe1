"""The group lasso on a working set of columns, by block coordinate descent and Newton's method.

Descent finds the groups that are not 0. On those the objective is smooth, with the Hessian

    G + diag q + Σ (t/‖β_G‖)(I − uuᵀ),      u = β_G/‖β_G‖

Once descent seems to need more work than a few factors of that matrix, Newton's steps finish. The
factor is kept, and speeds up the epochs that follow, also at the next `α`. With several tasks each
group is one column, and Woodbury's identity leaves two systems with a row for each column, whatever
the number of tasks.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, runs
from dualfit.core.interruptible import run_interruptibly
from dualfit.core.memory import require_memory
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.lapack import cholesky_solve, sparing_threads
from dualfit.models.elastic_net.penalty import GroupPenalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers import block_descent
from dualfit.models.elastic_net.solvers.block_descent import Factor, Groups, Iterate, Quadratic
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.lasso_active_set import WORK_PER_CALL, ridged_cholesky
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, dense_slab, has_local_access

# The caller looks at the gap after this many epochs and Newton's steps, converged or not.
_MAX_PASSES = 1000
# Python's part of a Newton step takes as long as this many multiplications in an epoch...
_NEWTON_OVERHEAD = 5e5
# ...the update of a group as long as this many, besides its products...
_GROUP_OVERHEAD = 300
# ...and LAPACK multiplies this many times faster.
_LAPACK_ADVANTAGE = 3
# A factor serves about this many problems of a path, each of which takes this many steps with it.
_ALPHAS_PER_FACTOR, _CHORD_STEPS = 5, 6
# A multiplication in a sparse loop takes as long as this many in a dense one.
_SPARSE_COST = 2
# Where an epoch has fewer multiplications than this, more digits cost next to nothing.
_SMALL, _SMALL_ACCURACY = 1e4, 1e-12
# A gain below this share of the gap that is wanted is no progress.
_NEGLIGIBLE = 1e-2
# An eigenvalue is known to this share of the largest at best, so it is raised by as much.
_EIGENVALUE_ERROR = 1e-13
_NO_WEIGHTS = np.empty(0)


def solve_on_gram(
    penalty: GroupPenalty,
    alpha: float,
    columns: Indices,
    gram: Floats,
    gradient: Floats,
    beta: Floats,
    level: float,
    accuracy: float,
    rule: StoppingRule,
) -> tuple[Floats, int]:
    """Minimise `dᵀ·gram·d/2 − gradientᵀd` plus the penalty of `beta + d`, and count the passes.

    The arrays go by `columns`, in any order. `accuracy` is the violation to reach, relative to `t`.
    `level` is the residuals' size: `gradient[j]` is good to `EPS · level · √gram[j, j]`.
    """
    blocks = penalty.blocks(columns)
    order, found = blocks.order, np.empty(len(beta))
    strengths = penalty.strengths(1.0, columns[blocks.firsts])
    solver = BlockSolver.on_gram(
        _principal(gram, order), gradient[None, order], beta[None, order], blocks.sizes, strengths
    )
    found[order], passes = solver.solve(alpha, accuracy, level, math.inf, rule)
    return found, passes


class GroupLasso:
    """Works on the Gram matrix or on the residuals, whichever makes an epoch cheaper."""

    def __init__(self, data: ElasticNetData, penalty: GroupPenalty, grams: GramCache) -> None:
        self._data, self._penalty, self._grams = data, penalty, grams

    def restart(self, columns: Indices, beta: Floats, gradient: Floats, residuals: Floats) -> None:
        """Go on from `beta`, whose residuals and gradient are given."""
        data, grams, blocks = self._data, self._grams, self._penalty.blocks(columns)
        design, tasks = data.task_design, data.tasks
        self._order = np.lexsort((columns, self._penalty.labels[columns]))
        own = columns[self._order][::tasks] // tasks
        beta, gradient = (_by_task(each[self._order], tasks) for each in (beta, gradient))
        groups = blocks.sizes // tasks, self._penalty.strengths(1.0, columns[blocks.firsts])
        self._level = math.sqrt(float(data.normalized_weights @ residuals**2))
        local, entries = has_local_access(design), design.shape[0]
        if local and design.is_sparse:
            entries = _SPARSE_COST * len(design.local_columns(own).values) // len(own)
        if not local or len(own) <= min(2 * entries, MAX_FACTORED_COLUMNS):
            self._solver = BlockSolver.on_gram(grams.of(own), gradient, beta, *groups)
            return
        weights, state = design.weights / data.total_weight, _by_task(residuals, tasks)
        loss = Quadratic(design.local_columns(own), weights, state, np.zeros(tasks))
        self._solver = BlockSolver(loss, lambda some: grams.of(own[some]), beta, *groups)

    def solve(
        self, alpha: float, accuracy: float, max_passes: float, rule: StoppingRule
    ) -> tuple[Floats, int]:
        """The coefficients and the passes taken to reach a relative gap of about `accuracy`."""
        beta = np.empty(len(self._order))
        beta[self._order], passes = self._solver.solve(
            alpha, accuracy, self._level, max_passes, rule
        )
        return beta, passes


class BlockSolver:
    """For adjacent groups of these `sizes`. `gram_of` gives the Gram matrix of some columns."""

    def __init__(
        self,
        loss: Quadratic,
        gram_of: Callable[[Indices], Floats],
        beta: Floats,
        sizes: Indices,
        strengths: tuple[Floats, Floats],
    ) -> None:
        self._loss, self._gram_of, self._sizes = loss, gram_of, sizes
        self._groups = _diagonalized(loss, sizes, *strengths)
        self._at = Iterate.of(np.ascontiguousarray(beta), loss.state, int(sizes.max()))
        entries = len(loss.slab.values) / beta.shape[1] * (2 if len(loss.weights) else 1)
        self._column_work = len(beta) * entries * (_SPARSE_COST if len(loss.slab.indices) else 1)
        self._factor = Factor(np.empty((0, 0)), np.empty(0, np.intp), np.empty(0))
        self._solved: list[tuple[float, Floats]] = []

    @classmethod
    def on_gram(
        cls,
        gram: Floats,
        gradient: Floats,
        beta: Floats,
        sizes: Indices,
        strengths: tuple[Floats, Floats],
    ) -> BlockSolver:
        slab, shift = dense_slab(gram, len(gram)), np.zeros(len(beta))
        loss = Quadratic(slab, _NO_WEIGHTS, np.ascontiguousarray(gradient), shift)
        return cls(loss, lambda some: _principal(gram, some), beta, sizes, strengths)

    def solve(
        self, alpha: float, accuracy: float, level: float, max_passes: float, rule: StoppingRule
    ) -> tuple[Floats, int]:
        """The coefficients, column by column, and the epochs and Newton's steps taken."""
        loss, groups, at = self._loss, self._groups, self._at
        whole = at.beta.shape[1] * self._column_work + len(self._sizes) * _GROUP_OVERHEAD
        if at.beta.shape[1] * self._column_work < _SMALL:
            accuracy = min(accuracy, _SMALL_ACCURACY)
        self._predict(alpha)
        blur = level + float(np.linalg.norm(at.beta * groups.column_rms))
        limit, passes, idle, best = int(min(max_passes, _MAX_PASSES)), 0, 0, math.inf
        unpolished, hurried = 0, False
        while passes < limit and idle < 3 and not rule.out_of_time:
            patience = self._patience()
            most = int(
                min(2 if hurried else min(2 * patience, WORK_PER_CALL / whole) + 6, limit - passes)
            )
            arguments = (self._factor, alpha, accuracy, blur, most, patience)
            worst, taken = block_descent.descend(loss, groups, at, *arguments)
            passes, unpolished = passes + taken, unpolished + taken
            if worst <= 1:
                break
            if hurried or unpolished > 2 * patience or taken < most:
                gain, steps = self._polish(alpha, limit - passes, rule)
                negligible = _NEGLIGIBLE * accuracy * alpha * float(groups.t @ self._norms())
                idle = 0 if worst < best / 2 or gain > negligible else idle + 1
                passes, unpolished, best = passes + steps, 0, min(best, worst)
                hurried = gain > 0 and not len(self._factor.L)
        self._solved = [*self._solved[-1:], (alpha, at.beta.copy())]
        return at.beta.T.flatten(), passes

    def _norms(self) -> Floats:
        return np.sqrt(
            np.add.reduceat(np.square(self._at.beta).sum(axis=0), self._groups.edges[:-1])
        )

    def _predict(self, alpha: float) -> None:
        """Follow the line through the last two solutions, if that is better than the last."""
        if len(self._solved) == 2:
            (older, before), (last, beta) = self._solved
            if older > last > alpha:
                np.multiply(beta - before, (alpha - last) / (last - older), out=self._at.step)
                block_descent.take_step(self._loss, self._groups, self._at, alpha)

    def _patience(self) -> float:
        """The further epochs that cost as much as a new factor and the epochs after it."""
        tasks, size = len(self._at.beta), np.count_nonzero(self._at.beta[0]) + 1
        if size > MAX_FACTORED_COLUMNS:
            return math.inf
        factor = size**3 / 6 * (1 if tasks == 1 else 8) / _LAPACK_ADVANTAGE
        newton = factor + 10 * size**2 + _NEWTON_OVERHEAD
        groups = size * len(self._sizes) / self._at.beta.shape[1]
        epoch = size * self._column_work + groups * _GROUP_OVERHEAD
        if tasks > 1:
            return float(2 * newton / epoch)
        chord = 2 * epoch + size**2
        work = newton / (_ALPHAS_PER_FACTOR if self._solved else 1) + _CHORD_STEPS * chord
        return float(work / (chord if len(self._factor.L) else epoch))

    def _polish(self, alpha: float, limit: int, rule: StoppingRule) -> tuple[float, int]:
        """Newton's steps, until one is not cut short by a group that reaches 0, and their gain."""
        total, steps, cut = 0.0, 0, True
        while cut and steps < limit and not rule.out_of_time:
            gain, cut = self._newton_step(alpha)
            total, steps = total + gain, steps + 1
        return total, steps

    def _newton_step(self, alpha: float) -> tuple[float, bool]:
        loss, groups, at = self._loss, self._groups, self._at
        (active,) = (norms := self._norms()).nonzero()
        sizes, norms = self._sizes[active], norms[active]
        columns = runs(groups.edges[active], sizes)
        if not 0 < len(columns) <= MAX_FACTORED_COLUMNS:
            return 0.0, False
        beta, error = at.beta[:, columns], np.empty((len(at.beta), len(columns)))
        pulls, q = alpha * groups.t[active] / norms, alpha * groups.q[active]
        block_descent.gradients(loss, columns, error)
        error -= (pulls + q).repeat(sizes) * beta
        H, u, edges = self._gram_of(columns).copy(), beta / norms.repeat(sizes), _edges(sizes)
        with sparing_threads(*H.shape, len(H)):
            if len(beta) == 1:
                block_descent.add_curvature(H, edges, u[0], pulls, q)
                R = ridged_cholesky(H)
                self._factor = Factor(np.ascontiguousarray(R.T), columns, np.empty(len(R)))
                d = cholesky_solve(R, error[0])[None]
            else:
                d = _step_of_tasks(H, u, pulls, q, error)
        inward = -np.add.reduceat((u * d).sum(axis=0), edges[:-1]) / norms
        fastest = float(np.max(inward, where=pulls > 0, initial=1.0))
        # Just beyond the place where the first group reaches 0, and then ever shorter.
        for length in [1.0] * (fastest > 1) + [(1 + 1e-9) / fastest / 3**k for k in range(6)]:
            at.step[:] = 0.0
            at.step[:, columns] = length * d
            if gain := block_descent.take_step(loss, groups, at, alpha):
                return gain, length * fastest > 1 and fastest > 1
        return 0.0, False


def _step_of_tasks(G: Floats, u: Floats, pulls: Floats, q: Floats, error: Floats) -> Floats:
    """The Hessian is `M = G + diag(pull + q)` for each task, less a term of rank one a column."""
    G.flat[:: len(G) + 1] += pulls + q
    inverse, u = cholesky_solve(ridged_cholesky(G), np.eye(len(G))), u * np.sqrt(pulls)
    plain, capacitance = error @ inverse, -(u.T @ u) * inverse
    capacitance.flat[:: len(G) + 1] = np.maximum(1 + capacitance.diagonal(), EPS)
    radial = cholesky_solve(ridged_cholesky(capacitance), (u * plain).sum(axis=0))
    return np.asarray(plain + (u * radial) @ inverse)


def _diagonalized(loss: Quadratic, sizes: Indices, t: Floats, q: Floats) -> Groups:
    edges, corners = _edges(sizes), _edges(sizes * sizes)
    what = f"A group of {sizes.max():,} columns"
    require_memory(32 * int(corners[-1]), what, "Split it, or merge its rare categories.")
    vectors, zero = np.zeros(corners[-1]), np.zeros((1, loss.state.shape[1]))
    block_descent.gram_blocks(loss._replace(state=zero, shift=np.zeros(1)), edges, corners, vectors)
    values, diagonal = np.empty((2, edges[-1]))
    for size in np.unique(sizes).tolist():
        (alike,) = np.nonzero(sizes == size)
        entries, own = (
            corners[alike, None] + np.arange(size**2),
            edges[alike, None] + np.arange(size),
        )
        stack = vectors[entries].reshape(-1, size, size)
        diagonal[own] = stack.diagonal(axis1=1, axis2=2)
        d, V = run_interruptibly(np.linalg.eigh, stack) if size > 1 else (stack[:, 0], np.ones(1))
        values[own] = np.maximum(d, 0.0) + _EIGENVALUE_ERROR * np.abs(d[:, -1:])
        vectors[entries] = V.reshape(-1, size**2)
    return Groups(edges, corners, vectors, values, np.sqrt(np.maximum(diagonal, 0.0)), t, q)


def _edges(sizes: Indices) -> Indices:
    return np.concatenate([[0], sizes.cumsum()])


def _principal(gram: Floats, some: Indices) -> Floats:
    return gram.take(some, axis=0).take(some, axis=1)


def _by_task(values: Floats, tasks: int) -> Floats:
    return np.array(values.reshape(-1, tasks).T, order="C")
