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
from dualfit.core.interruptible import interruptible_product, run_interruptibly
from dualfit.core.memory import require_memory
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.lapack import cholesky_solve, sparing_threads, triangular_inverse
from dualfit.linalg.qr import stacked_triangle
from dualfit.models.elastic_net.penalty import GroupPenalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers import block_descent
from dualfit.models.elastic_net.solvers.block_descent import (
    SPARSE_COST,
    Batch,
    Factor,
    Groups,
    Iterate,
    Quadratic,
)
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.lasso_active_set import ridged_cholesky
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, dense_slab, has_local_access

# The caller looks at the gap after this many epochs and Newton's steps, converged or not.
_MAX_PASSES = 1000
# Where an epoch has fewer multiplications than this, more digits cost next to nothing.
_SMALL, _SMALL_ACCURACY = 1e4, 1e-12
# A gain below this share of the gap that is wanted is no progress.
_NEGLIGIBLE = 1e-2
# An eigenvalue is known to this share of the largest at best, so it is raised by as much.
_EIGENVALUE_ERROR = 1e-13
# The most coefficients for a QR factorisation at every step, and the most such steps in a row.
_MOST_CAREFUL, _CAREFUL_STEPS = 500, 30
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
    alphas, accuracies, limits = np.array([[alpha], [accuracy], [math.inf]])
    (found[order],), (passes,) = solver.solve(alphas, accuracies, limits, level, rule)
    return found, int(passes)


class GroupLasso:
    """Works on the Gram matrix or on the residuals, whichever makes an epoch cheaper."""

    def __init__(
        self,
        data: ElasticNetData,
        penalty: GroupPenalty,
        grams: GramCache,
        columns: Indices,
        beta: Floats,
        gradient: Floats,
        residuals: Floats,
        careful: bool = False,
    ) -> None:
        """It goes on from `beta`, whose gradient and residuals are given.

        A `careful` one avoids the Gram matrix, which loses the digits of nearly equal columns.
        """
        blocks = penalty.blocks(columns)
        design, tasks = data.task_design, data.tasks
        self._order = np.lexsort((columns, penalty.labels[columns]))
        own = columns[self._order][::tasks] // tasks
        beta, gradient = (_by_task(each[self._order], tasks) for each in (beta, gradient))
        groups = blocks.sizes // tasks, penalty.strengths(1.0, columns[blocks.firsts])
        self._level = math.sqrt(float(data.normalized_weights @ residuals**2))
        local, entries = has_local_access(design), design.shape[0]
        if local and design.is_sparse:
            entries = SPARSE_COST * len(design.local_columns(own).values) // len(own)
        careful = careful and len(columns) <= _MOST_CAREFUL
        if not local or (len(own) <= min(2 * entries, MAX_FACTORED_COLUMNS) and not careful):
            self._solver = BlockSolver.on_gram(grams.of(own), gradient, beta, *groups)
            return
        weights, state = design.weights / data.total_weight, _by_task(residuals, tasks)
        loss = Quadratic(design.local_columns(own), weights, state, np.zeros(tasks))
        triangle = design.triangle(own) / math.sqrt(data.total_weight) if careful else None
        self._solver = BlockSolver(loss, lambda some: grams.of(own[some]), beta, *groups, triangle)

    def solve(
        self, alphas: Floats, accuracies: Floats, limits: Floats, rule: StoppingRule
    ) -> tuple[Floats, Indices]:
        """For each `α`, the coefficients and the passes to a relative gap of about its accuracy."""
        found, passes = self._solver.solve(alphas, accuracies, limits, self._level, rule)
        return found.take(self._order.argsort(), axis=1), passes


class BlockSolver:
    """For adjacent groups of these `sizes`. `gram_of` gives the Gram matrix of some columns.

    With a `triangle`, which is `R` of all columns, Newton's steps are by QR.
    """

    def __init__(
        self,
        loss: Quadratic,
        gram_of: Callable[[Indices], Floats],
        beta: Floats,
        sizes: Indices,
        strengths: tuple[Floats, Floats],
        triangle: Floats | None = None,
    ) -> None:
        self._loss, self._gram_of, self._sizes, self._triangle = loss, gram_of, sizes, triangle
        self._groups = _diagonalized(loss, sizes, *strengths)
        self._at = Iterate.of(np.ascontiguousarray(beta), loss.state, int(sizes.max()))
        self._factor = Factor(np.empty((0, 0)), np.empty(0, np.intp), np.empty(0))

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
        self, alphas: Floats, accuracies: Floats, limits: Floats, level: float, rule: StoppingRule
    ) -> tuple[Floats, Indices]:
        """For each `α`, the coefficients column by column, and the epochs and Newton's steps."""
        loss, groups, at, count = self._loss, self._groups, self._at, len(alphas)
        if len(at.beta) * len(loss.slab.values) < _SMALL:
            accuracies = np.minimum(accuracies, _SMALL_ACCURACY)
        limits, passes = np.minimum(limits, _MAX_PASSES), np.zeros(count, np.intp)
        coefs = np.empty((count, at.beta.size))
        batch = Batch(alphas, accuracies, limits.astype(np.intp), passes, passes.copy(), coefs)
        row, hurried, idle, best, cuts = 0, False, 0, math.inf, 1
        if self._triangle is not None:
            # Descent takes a gradient as small as its rounding errors for 0, and would not ask.
            for _ in range(min(_CAREFUL_STEPS, batch.limits[0] - 1)):
                passes[0] += 1
                if rule.out_of_time or not self._newton_step(alphas[0])[0]:
                    break
        while row < count and not rule.out_of_time:
            arguments = (self._factor, batch, last := row, level, hurried)
            row, worst, ready = block_descent.follow(loss, groups, at, *arguments)
            if row > last:
                idle, best, cuts = 0, math.inf, 1
            if not (hurried := ready):
                continue
            most = min(cuts, batch.limits[row] - passes[row])
            gain, steps, cut = self._polish(alphas[row], most, rule)
            batch.polished[row] = passes[row] = passes[row] + steps
            wanted = accuracies[row] * alphas[row] * float(groups.t @ self._norms())
            idle = 0 if worst < best / 2 or gain > _NEGLIGIBLE * wanted else idle + 1
            if idle == 3:
                batch.limits[row] = 0
            # Descent drops many groups at once, so Newton's steps take that over only by degrees.
            best, cuts = min(best, worst), cuts * (1 + cut)
            hurried = gain > 0 and not cut and not len(self._factor.L)
        coefs[row:] = at.beta.T.ravel()
        return coefs, passes

    def _norms(self) -> Floats:
        return np.sqrt(
            np.add.reduceat(np.square(self._at.beta).sum(axis=0), self._groups.edges[:-1])
        )

    def _polish(self, alpha: float, limit: int, rule: StoppingRule) -> tuple[float, int, bool]:
        """Newton's steps until one is not cut short: their gain and number, and if the last was."""
        total, steps, cut = 0.0, 0, True
        while cut and steps < limit and not rule.out_of_time:
            gain, cut = self._newton_step(alpha)
            total, steps = total + gain, steps + 1
        return total, steps, cut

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
        u, edges = beta / norms.repeat(sizes), _edges(sizes)
        if self._triangle is not None:
            with sparing_threads(len(columns), len(columns), len(columns)):
                d = _step_by_qr(self._triangle[:, columns], sizes, u, pulls, q, error)
        else:
            H = self._gram_of(columns).copy()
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
        # Past many places where a group reaches 0, then just past the first, then short of it.
        beyond = [0.5**k for k in range(6) if 0.5**k * fastest > 1]
        for length in beyond + [(1 + 1e-9) / fastest / 3**k for k in range(6)]:
            at.step[:] = 0.0
            at.step[:, columns] = length * d
            if gain := block_descent.take_step(loss, groups, at, alpha):
                return gain, length * fastest > 1 and fastest > 1
        return 0.0, False


def _step_of_tasks(G: Floats, u: Floats, pulls: Floats, q: Floats, error: Floats) -> Floats:
    """The Hessian is `M = G + diag(pull + q)` for each task, less a term of rank one a column."""
    G.flat[:: len(G) + 1] += pulls + q
    root = triangular_inverse(ridged_cholesky(G))
    inverse, u = interruptible_product(root, root.T), u * np.sqrt(pulls)
    plain, capacitance = error @ inverse, -(u.T @ u) * inverse
    capacitance.flat[:: len(G) + 1] = np.maximum(1 + capacitance.diagonal(), EPS)
    radial = cholesky_solve(ridged_cholesky(capacitance), (u * plain).sum(axis=0))
    return np.asarray(plain + (u * radial) @ inverse)


def _step_by_qr(
    R: Floats, sizes: Indices, u: Floats, pulls: Floats, q: Floats, error: Floats
) -> Floats:
    """From the roots of the loss's Hessian and the penalty's, for all tasks at once."""
    labels, flat = np.tile(np.arange(len(sizes)).repeat(sizes), len(u)), u.ravel()
    loss, across, along = np.kron(np.eye(len(u)), R), np.sqrt(pulls + q), np.sqrt(q)
    penalty = np.outer((along - across)[labels] * flat, flat) * (labels[:, None] == labels)
    penalty += np.diag(across[labels] + 16 * EPS * np.linalg.norm(loss, axis=0))
    return cholesky_solve(stacked_triangle(loss, penalty), error.ravel()).reshape(u.shape)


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
