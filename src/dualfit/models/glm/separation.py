"""Finds and checks a direction that improves some rows and harms none, so that no best fit exists.

Albert and Anderson, "On the existence of maximum likelihood estimates in logistic regression
models" (1984). Only the unpenalised block can hold such a direction. Going along it saves all the
loss of the rows that it moves, so it leaves alone every row whose loss exceeds the duality gap.
Those are the *firm* rows, and the search is in the directions that they leave open.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dualfit.core.arrays import Floats, Mask
from dualfit.core.certificate import Bounds
from dualfit.linalg.lapack import cholesky
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.glm.hessian import Hessian, Unknowns
from dualfit.models.glm.losses import Curvature, by_row, row_sums
from dualfit.models.glm.newton_system import NewtonSystem
from dualfit.models.glm.problem import GLMProblem, Point, rows_of
from dualfit.operators.dask import reduced
from dualfit.operators.design.plain import PlainDesign

# As shares of a direction's terms: the most by which a row is unmoved, and the least of a gain.
_ROUNDING, _IMPROVED = 1e-12, 1e-8
# An eigenvalue of the scaled matrix below this counts as 0.
_NULL, _PASSES = 1e-10, 5
# The most unknowns, and the most coefficients, of the linear program.
_PROGRAM_UNKNOWNS, _PROGRAM_VALUES = 1000, 2**21


def separating_direction(point: Point, bounds: Bounds) -> Floats | None:
    """Laid out like `theta`, and checked by `separates`."""
    problem = point.problem
    if not problem.loss.separable or not math.isfinite(bounds.primal):
        return None
    # The intercept alone runs off only for an absent class.
    if not (
        len(problem.free.columns)
        or (problem.design.centred and np.isinf(problem.best_constant).any())
    ):
        return None
    # A doubtful direction forbids `optimal`. Where nothing is proven, it must be a clear one.
    rounding = _ROUNDING if bounds.gap < bounds.primal else _ROUNDING / 10
    with np.errstate(all="ignore"):
        for candidate in _candidates(point, bounds):
            if separates(problem, direction := _laid_out(point, candidate)):
                for each in (_laid_out(point, _sharpened(problem, candidate)), direction):
                    if separates(problem, each, rounding):
                        return each
        for candidate in _whitened_candidates(point, bounds):
            if separates(problem, direction := _laid_out(point, candidate), rounding):
                return direction
    return None


def _whitened_candidates(point: Point, bounds: Bounds) -> Iterator[Floats]:
    """From orthonormal columns of the same span, if the free ones are nearly dependent."""
    problem, free = point.problem, point.problem.free
    if (T := free.whitening) is None:
        return
    Z, own = problem.design, point.theta[rows_of(free.unknowns)]
    design = PlainDesign(Z.product(T, free.columns), Z.weights, Z.centred)
    plain = replace(problem, design=design, alpha=0.0, penalty=Penalty(0.0, np.ones(len(T))))
    at = plain.at(np.concatenate([np.linalg.solve(T, own[:-1]), own[-1:]]), point.eta, 0.0)
    for candidate in _candidates(at, bounds):
        d = _laid_out(at, _sharpened(plain, candidate))
        yield np.concatenate([T @ d[:-1], d[-1:]])


def _laid_out(point: Point, candidate: Floats) -> Floats:
    direction, unknowns = np.zeros(point.theta.shape), point.problem.free.unknowns
    direction[rows_of(unknowns)] = _tidy(unknowns, candidate)
    return direction


def _sharpened(problem: GLMProblem, d: Floats) -> Floats:
    """With the rows that it harms by rounding, or leaves alone, put on the boundary again."""
    unknowns = problem.free.unknowns
    gains = problem.loss.gains(unknowns.image(d))
    slight = 0.01 * _ROUNDING * gains.max()
    return d if gains.min() >= -slight else _open_part(unknowns, _holding(gains <= slight), d)


def separates(problem: GLMProblem, direction: Floats, rounding: float = _ROUNDING) -> bool:
    """Whether it has no penalty, improves some row, and harms none by more than rounding."""
    free = np.zeros(len(direction), bool)
    free[problem.unpenalised], free[-1] = True, problem.design.centred
    if direction[~free].any():
        return False
    gains = problem.loss.gains(problem.design.product(direction[:-1]) + direction[-1])
    size = np.max(np.append(problem.column_rms, 1.0) @ np.abs(direction))
    return bool(gains.min() >= -rounding * size and gains.max() > _IMPROVED * size)


def _candidates(point: Point, bounds: Bounds) -> Iterator[Floats]:
    """The fit itself runs off along the direction, so its own part there is usually one."""
    problem, primal = point.problem, bounds.primal
    unknowns = problem.free.unknowns
    own = point.theta[rows_of(unknowns)]
    savings = by_row(problem.weights, point.expansion.avoidable)
    # Beside nearly equal rows or columns, the last digits of the gap make too many rows firm.
    limits = sorted({max(4 * bounds.gap, share * primal) for share in (1e-12, 1e-9)})
    if not bounds.gap < primal / 100:  # Beside separated rows, the dual point is seldom feasible.
        yield own
        limits = [1e-9 * primal, 1e-5 * primal, 2 * primal]
    openings = []
    for limit in reversed(limits):
        if not (~(firm := savings > limit)).any():
            break
        H = _scaled_matrix(unknowns, _holding(firm)) if own.size <= _PROGRAM_UNKNOWNS else None
        if H is not None and (R := cholesky(H)) is not None and R.diagonal().min() ** 2 > _NULL:
            break  # They leave no direction open, and nor will more rows.
        openings.append((firm, H))
    for firm, H in reversed(openings):
        yield _open_part(unknowns, _holding(firm), own)
        if H is not None:
            yield from _by_linear_program(problem, firm, H)


def _holding(firm: Mask) -> Curvature:
    """Its null space is the directions that move no firm entry."""
    ones = 1.0 * firm
    if firm.ndim == 1:
        return Curvature(ones)
    counts = row_sums(ones)
    return Curvature(1.0 * (counts > 1), by_row(1 / counts, ones))


def _scales(unknowns: Unknowns) -> Floats:
    sizes = np.sqrt(unknowns.squares * unknowns.design.shape[0])
    return np.repeat(1 / np.where(sizes > 0, sizes, math.inf), unknowns.ridge[0].size)


def _scaled_matrix(unknowns: Unknowns, curvature: Curvature) -> Floats:
    """Its diagonal would be about 1 if every row were firm."""
    scales = _scales(unknowns)
    H = Hessian(unknowns, curvature).matrix() * scales * scales[:, None]
    return np.asarray(H + np.diag(scales == 0))


def _open_part(unknowns: Unknowns, curvature: Curvature, d: Floats) -> Floats:
    """The part of `d` in the null space, by repeated ridge regression on what it moves."""
    ridge = _NULL * by_row(unknowns.squares, np.full(d.shape, unknowns.design.shape[0]))
    system = NewtonSystem(replace(unknowns, ridge=ridge))
    for _ in range(_PASSES):
        moved = unknowns.adjoint(curvature.times(unknowns.image(d)))
        d = d - system.step(curvature, moved, lambda step, left: left <= 1e-12 * step.gain).d
    return d


def _by_linear_program(problem: GLMProblem, firm: Mask, H: Floats) -> Iterator[Floats]:
    """The open direction, within a box, with the greatest sum of gains and no loss."""
    from scipy.optimize import linprog  # It is slow to import.

    unknowns, gains = problem.free.unknowns, problem.loss.gains
    values, vectors = np.linalg.eigh(H)
    null = vectors[:, values <= _NULL / 100] * _scales(unknowns)[:, None] * len(firm) ** 0.5
    shape = unknowns.ridge.shape
    if not 0 < null.shape[1] * int((~firm).sum()) <= _PROGRAM_VALUES:
        return
    moves = (gains(unknowns.image(d.reshape(shape))) for d in null.T)
    A = np.column_stack([reduced(np.append, np.extract, ~firm, move) for move in moves])
    sizes = np.abs(A).max(axis=1, keepdims=True)  # The program would overlook tiny rows.
    rows = A / np.where(sizes > 100 * _ROUNDING, sizes, 1.0)
    found = linprog(-A.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(A)), bounds=(-1, 1))
    if found.x is not None and (A @ found.x).max() > 1e-6:
        d = unknowns.allowed((null @ found.x).reshape(shape))
        # The program's tolerance leaves the rows on the boundary slightly off it.
        yield _open_part(unknowns, _holding(firm | (gains(unknowns.image(d)) < 1e-7)), d)
        yield d


def _tidy(unknowns: Unknowns, d: Floats) -> Floats:
    """Without the columns that are there only by rounding, and with a largest term of 1."""
    d = unknowns.allowed(d)
    terms = np.sqrt(unknowns.squares) * np.abs(d).reshape(len(d), -1).max(axis=1)
    kept = terms > 0.1 * _ROUNDING * terms.max()
    return by_row(kept / (terms.max() or 1.0), d)
