"""`min Σ w r² + α‖β‖²` for `α ≥ 0` and several targets, by the cheapest method that proves it.

A factor of the smaller Gram matrix or of the data is refined until the certificate holds: Björck,
"Iterative refinement of linear least squares solutions" (1967). Data too large for that go to LSMR,
and large sparse ridge problems try conjugate gradients first.
With `β ≥ 0`, the elastic net's solver finds the columns in use, which are then solved likewise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.arithmetic import Arithmetic
from dualfit.models.base.linear.basis import Basis
from dualfit.models.base.linear.fits import Fits
from dualfit.models.base.linear.intercepts import nudged
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.path import solve_path
from dualfit.models.least_squares.duality_gap import DualPoint, Residuals, SquaredLoss
from dualfit.models.least_squares.problem import certify
from dualfit.models.least_squares.solvers.lsmr import solve_by_lsmr
from dualfit.models.least_squares.solvers.polish import polished
from dualfit.models.least_squares.solvers.sparse_cg import solve_by_cg
from dualfit.operators.design.protocol import has_cheap_passes, small_matrix

# A gap this small tells which coefficients are 0, unless the problem is degenerate.
_SUPPORT_TOL = 1e-10
# Rounding errors below this share of the residuals leave the objective nearly all its digits.
_CLEAN = 1e-12

_Optimum: TypeAlias = tuple[Arithmetic, Residuals, DualPoint]


def solve(
    loss: SquaredLoss,
    rule: StoppingRule,
    positive: bool = False,
    iterative: bool = False,
    start: Floats | None = None,
) -> Fits:
    """`start` has a column for each target, and matters only to the iterative methods."""
    iterative = iterative and has_cheap_passes(loss.design)
    if not (positive or iterative) and (
        found := solve_by_cg(loss, rule) or _by_factor(loss, rule.tol)
    ):
        rule.show(float(found.bounds.relative_gap.max()))
        return found
    start, count = loss.zeros if start is None else start, loss.Y.shape[1]
    grams, fits = GramCache(loss.design), []
    for k in range(count):
        arguments = loss.target(k), rule.with_time_share(1 / (count - k)), start[:, [k]]
        fits.append(_not_negative(*arguments, grams) if positive else _by_lsmr(*arguments))
    return Fits.joined(fits)


def _by_factor(loss: SquaredLoss, tol: float) -> Fits | None:
    """`None` if no factor is affordable."""
    best: Fits | None = None
    if loss.wants_every_digit and (fits := _by_polishing(loss, tol)):
        return fits
    for arithmetic, model, point in _optima(loss):
        # The optimum's own intercept has the most correct digits. The other suits the rounded
        # coefficients, which matters where the columns lie far from 0.
        for intercept in (point.intercept.high, model.intercept.high):
            fits = _fits(loss, model, intercept, point)
            if loss.settles(model, fits.bounds, tol):
                return fits
            if arithmetic.is_final:
                best = best.or_better(fits, tol) if best else fits
        if arithmetic.is_final and best and not best.meet(tol):
            model = loss.residuals(arithmetic, _nudged(loss, model))
            best = best.or_better(_fits(loss, model, model.intercept.high, point), tol)
        if best and best.meet(tol):
            break
    return best


def _by_polishing(loss: SquaredLoss, tol: float) -> Fits | None:
    """`None` unless the data are so benign that only one gradient needs twice the digits."""
    design = loss.design
    if small_matrix(design) is None or (basis := loss.factors.basis(0.0)) is None:
        return None
    if (found := polished(design, basis, loss.Y, *loss.first_guess(basis))) is None:
        return None
    coef, intercept = found
    model = loss.residuals(loss.plain, coef)
    if not (model.noise + model.level_noise < _CLEAN * model.length).all():
        return None
    fits = _fits(loss, model, intercept, loss.primal_optimum(loss.plain, basis, model))
    return fits if loss.settles(model, fits.bounds, tol) else None


def _fits(loss: SquaredLoss, model: Residuals, intercept: Floats, point: DualPoint) -> Fits:
    method = "qr" if loss.factors.householder else "direct"
    return Fits.of(loss.bounds(model, intercept, point), model.coef, intercept, method)


def _nudged(loss: SquaredLoss, model: Residuals) -> Floats:
    design = loss.design
    step_costs = np.sqrt((design.norms**2 + loss.alpha) / design.weights.sum())
    targets = zip(model.coef.T, map(DoubleDouble, *model.intercept), strict=True)
    return np.column_stack([nudged(*target, design.means, step_costs)[0] for target in targets])


def _optima(loss: SquaredLoss) -> Iterator[_Optimum]:
    """Ever more careful solutions."""
    if (R := loss.factors.row_factor(loss.alpha)) is not None:
        for arithmetic in loss.arithmetics():
            point = loss.dual_optimum(arithmetic, R)
            yield arithmetic, loss.residuals(arithmetic, point.coef.high), point
    if (basis := loss.factors.basis(loss.alpha)) is None:
        return
    guess, _ = loss.first_guess(basis)
    for arithmetic in loss.arithmetics(basis):
        found = _refined(loss, arithmetic, basis, guess)
        if basis.beyond.any():
            start = loss.aliases.shortest(found[1].coef)
            yield _refined(loss, arithmetic, basis, start)
            if not arithmetic.is_final:
                continue
        yield found


def _refined(loss: SquaredLoss, arithmetic: Arithmetic, basis: Basis, start: Floats) -> _Optimum:
    model = loss.residuals(arithmetic, start)
    point = loss.primal_optimum(arithmetic, basis, model)
    if point.v is not model.r:  # It took a step.
        model = loss.residuals(arithmetic, point.coef.high)
    return arithmetic, model, point


def _by_lsmr(loss: SquaredLoss, rule: StoppingRule, start: Floats) -> Fits:
    fit = solve_by_lsmr(loss, rule, start)
    if fit.ended[0] is not Status.STALLED or fit.meet(rule.tol):
        return fit
    # Where a factor is affordable the certificate has made it already, and it has more digits.
    factored = loss.factors.affords(min(loss.design.shape)) and _by_factor(loss, rule.tol)
    return fit.or_better(factored, rule.tol) if factored else fit


def _not_negative(loss: SquaredLoss, rule: StoppingRule, start: Floats, grams: GramCache) -> Fits:
    design, total = loss.design, float(loss.design.weights.sum())
    penalty = Penalty(0.0, np.ones(design.shape[1]), positive=True)
    data = ElasticNetData(design, loss.Y[:, 0].copy(), penalty)
    factored = loss.factors.affords(min(design.shape))
    stricter = replace(rule, tol=min(rule.tol, _SUPPORT_TOL) if factored else rule.tol / 2)
    alpha = np.array([loss.alpha / total])
    (found,) = solve_path(data, alpha, stricter, np.maximum(start[:, 0], 0.0), grams)
    coef, intercept = found.point.dense(design.shape[1])[:, None], np.array([found.point.intercept])
    hurried = found.ended is not Status.STALLED and not found.bounds.meets(stricter.tol)
    if not hurried and (basis := loss.factors.basis(loss.alpha, np.flatnonzero(coef))) is not None:
        arithmetic = next(loss.arithmetics(basis))
        point = loss.primal_optimum(arithmetic, basis, loss.residuals(arithmetic, coef))
        if np.all(point.coef.high >= 0):
            coef, intercept = point.coef.high, point.intercept.high
    bounds = certify(loss, coef, intercept, rule.tol, True, hurried)
    ended = found.ended if hurried else Status.STALLED
    return Fits.of(bounds, coef, intercept, "active_set", ended, found.iterations)
