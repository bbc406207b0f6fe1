"""A `GLMProblem` for a falling sequence of `α`, each from the answer before it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Certificate, Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.models.glm.newton_system import NewtonSystem
from dualfit.models.glm.problem import GLMProblem, Point
from dualfit.models.glm.solvers.dispatch import first_point, solve_glm
from dualfit.models.glm.solvers.newton import newton
from dualfit.models.glm.solvers.points import stepped
from dualfit.models.glm.solvers.sparse_path import sparse_path
from dualfit.models.glm.solvers.working_set import SparseTheta

# The multiples of a ridge path's last change that are tried as the next one.
_AHEAD = (0.0, 0.15, 0.5, 1.0, 2.0)


class NullModel(NamedTuple):
    """The best model of the intercept and the unpenalised columns, and whether it runs off.

    Only those can separate, so that holds for every positive `α` alike.
    """

    point: Point
    separated: bool

    @classmethod
    def of(cls, problem: GLMProblem, rule: StoppingRule) -> NullModel:
        """The problem's `alpha` must be positive, and does not count."""
        with np.errstate(all="ignore"):
            point = first_point(problem, None)
            plain = problem.offset is None and np.isfinite(problem.best_constant).all()
            if not len(problem.unpenalised) and (plain or not problem.design.centred):
                return cls(point, False)
            factors = np.where(problem.penalty.factors == 0, 0.0, math.inf)
            free = replace(problem, penalty=replace(problem.penalty, factors=factors))
            fit = solve_glm(free, replace(rule, tol=min(rule.tol, 1e-18), max_iter=100, bar=None))
            return cls(problem.at(fit.point.theta), fit.point.direction is not None)

    def first_entry(self) -> float:
        """The `αρ` below which a penalised coefficient leaves 0."""
        problem = self.point.problem
        gradient = problem.design.adjoint(self.point.u)
        gradient[~problem.penalised] = 0.0
        return float(problem.entry_penalty.entry_penalties(gradient.ravel()).max())


class GLMPath(NamedTuple):
    """The first axis of each array goes by `α`. Outside `columns`, coefficients are 0.

    `intercepts` are those of the uncentred columns.
    """

    columns: Indices
    coefs: Floats
    intercepts: Floats
    certificates: list[Certificate]
    iterations: list[int]


def solve_glm_path(null: NullModel, alphas: Floats, rule: StoppingRule) -> GLMPath:
    """`alphas` must not rise. `rule.max_iter` applies to each of them."""
    point, problem = null.point, null.point.problem
    regular = problem.penalised.any() and not null.separated
    found: list[Solution[SparseTheta]] = []
    if regular and problem.penalty.l1_ratio:
        found = sparse_path(point, alphas[alphas > 0], rule)
    elif regular:
        found = _ridge_path(point, alphas[alphas > 0], rule)
    for alpha in alphas[len(found) :].tolist():
        theta = found[-1].point.dense(problem.design.shape[1]) if found else point.theta
        fit = solve_glm(problem := problem.with_alpha(alpha), rule, theta)
        found.append(
            Solution(SparseTheta.of(fit.point.theta), fit.bounds, fit.ended, fit.iterations)
        )

    used = np.zeros(problem.design.shape[1], bool)
    for columns in {id(each.point.columns): each.point.columns for each in found}.values():
        used[columns] = True
    columns, places = np.flatnonzero(used), used.cumsum() - 1
    coefs = np.zeros((len(found), len(columns), *problem.loss.outputs))
    for row, each in zip(coefs, found, strict=True):
        row[places[each.point.columns]] = each.point.values[:-1]
    intercepts = np.array([each.point.values[-1] for each in found])
    intercepts -= np.einsum("kj...,j->k...", coefs, problem.design.means[columns])
    if problem.loss.outputs:
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    known = None if problem.loss.convex else Status.NONCONVEX
    certificates = [each.bounds.certificate(rule.tol, known or each.ended) for each in found]
    return GLMPath(columns, coefs, intercepts, certificates, [each.iterations for each in found])


def _ridge_path(point: Point, alphas: Floats, rule: StoppingRule) -> list[Solution[SparseTheta]]:
    """The fits share their preconditioners, and each starts on the line through the last two."""
    problem, before, found = point.problem, point, list[Solution[SparseTheta]]()
    system = NewtonSystem(problem.smooth)
    with np.errstate(all="ignore"):
        for alpha in alphas.tolist():
            problem = problem.with_alpha(alpha)
            start, change, step = None, point.theta - before.theta, point.eta - before.eta
            for t in _AHEAD if len(found) > 1 else _AHEAD[:1]:
                theta = point.theta + t * change
                trial = stepped(problem, theta, point.eta, step, t, problem.penalty_value(theta))
                if start is not None and not trial.primal < start.primal:
                    break
                start = trial
            assert start is not None
            fit = newton(start, rule, False, system)
            before, point = point, fit.point
            found.append(
                Solution(SparseTheta.of(point.theta), fit.bounds, fit.ended, fit.iterations)
            )
    return found
