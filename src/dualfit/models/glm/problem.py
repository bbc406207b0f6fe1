"""A smooth loss with the elastic net's penalty, and its duality gap.

    primal   P(β, c) = Σ w ℓ(y, η) / W + g(β),      η = Zβ + c + offset
    gap      P − D = Σ w [ℓ(η) + ℓ*(−v) + ηv] / W  +  [g(β) + g*(Zᵀu) − βᵀZᵀu],      u = wv/W

It holds for any `u` with `Σu = 0` and `zⱼᵀu = 0` on the unpenalised columns. `losses/` has the
first sum and the `Penalty` the second, each from terms that are not negative. `duality_gap.py`
finds `u`. A model is one array `theta`: a row for each column, then the centred intercept `c`, and
for more than two classes a column for each.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask, quick_dot
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.basis import Basis
from dualfit.models.elastic_net.penalty import Models, Penalty
from dualfit.models.glm.hessian import Unknowns, for_every_row
from dualfit.models.glm.losses import Curvature, Expansion, Loss, by_row
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import (
    BLOCK_VALUES,
    MAX_FACTORED_COLUMNS,
    Design,
    has_local_access,
)

# Where the intercept of a class without weight starts.
_ABSENT = 10.0
# Below this eigenvalue, the Gram matrix of the free columns hides their weak directions.
_NEARLY_DEPENDENT = 1e-6


@dataclass(frozen=True)
class GLMProblem:
    """It has an intercept if `design` is centred. Every row has a positive weight."""

    design: Design
    loss: Loss
    alpha: float
    penalty: Penalty
    offset: Floats | None = None

    def with_alpha(self, alpha: float) -> GLMProblem:
        """It keeps what was computed for this one, where that still holds."""
        other = replace(self, alpha=alpha)
        if alpha and self.alpha:
            vars(other).update(
                {k: v for k, v in vars(self).items() if k not in ("alpha", "smooth")}
            )
        return other

    @cached_property
    def weights(self) -> Floats:
        """`w/W`"""
        return self.design.weights / float(self.design.weights.sum())

    @cached_property
    def column_rms(self) -> Floats:
        return self.design.norms / math.sqrt(self.design.weights.sum())

    @cached_property
    def entry_penalty(self) -> Penalty:
        """The penalty of `theta[:-1].ravel()`. A group spans all classes."""
        if not self.loss.outputs:
            return self.penalty
        return self.penalty.on(np.arange(self.design.shape[1]).repeat(*self.loss.outputs))

    @cached_property
    def penalised(self) -> Mask:
        """The columns that have a penalty and may enter."""
        factors = self.penalty.factors
        return (self.alpha > 0) & (factors > 0) & (factors < math.inf) & (self.column_rms > 0)

    @cached_property
    def unpenalised(self) -> Indices:
        factors = self.penalty.factors
        return np.flatnonzero((factors < math.inf) & (self.column_rms > 0) & ~self.penalised)

    @cached_property
    def free(self) -> FreeBlock:
        return FreeBlock.of(self, self.unpenalised)

    @cached_property
    def smooth(self) -> Unknowns:
        """All that may move, with the penalty's squares as the ridge."""
        moving = self.penalised.copy()
        moving[self.free.columns] = True
        return self.unknowns(np.flatnonzero(moving))

    def unknowns(self, columns: Indices, ridge: bool = True) -> Unknowns:
        """Those columns, none of them excluded, with or without the penalty's squares."""
        t, q = self.penalty.strengths(self.alpha * ridge, columns)
        q, outputs = np.append(q, 0.0), self.loss.outputs
        chosen = None if len(columns) == self.design.shape[1] else columns
        if not outputs:
            return Unknowns(self.design, chosen, q)
        return Unknowns(
            self.design, chosen, np.outer(q, np.ones(outputs)), None, np.append(t, 0) == 0
        )

    def models(self, theta: Floats, entries: Indices | None = None) -> Models:
        """As the `entry_penalty` takes it: these entries, or those that are not 0."""
        flat = theta[:-1].ravel()
        entries = np.flatnonzero(flat != 0) if entries is None else entries
        return Models(np.array([self.alpha]), entries, flat[None, entries])

    def penalty_value(self, theta: Floats) -> float:
        """It is infinite if an excluded column has a coefficient."""
        if not (models := self.models(theta)).columns.size:
            return 0.0
        if np.isinf(self.entry_penalty.factors[models.columns]).any():
            return math.inf
        return float(self.entry_penalty.value(models)[0])

    def predictor(self, theta: Floats) -> Floats:
        """`η`"""
        used = np.flatnonzero(theta[:-1] != 0 if theta.ndim == 1 else theta[:-1].any(axis=1))
        if not len(used):
            eta = for_every_row(self.design, theta[-1])
        elif 4 * len(used) < len(theta):
            eta = self.design.product(theta[used], used) + theta[-1]
        else:
            eta = self.design.product(theta[:-1])
            eta += theta[-1]
        return eta if self.offset is None else eta + self.offset

    def precise_predictor(self, coef: Floats, intercept: Floats, centred: bool) -> DoubleDouble:
        """`η` with twice the digits, for the intercept of the `centred` columns or of `X`'s own.

        An additive model has only the first kind.
        """
        design, table = self.design, coef.reshape(len(coef), -1)
        if not hasattr(design, "precise_product"):  # A spline's basis is itself rounded.
            eta = DoubleDouble.of(design.product(table))
        else:
            eta = design.precise_product(DoubleDouble.of(table))
            if centred:
                eta = eta.minus(DoubleDouble.of(table).times(design.means[:, None]).total())
        if coef.ndim == 1:
            eta = DoubleDouble(*(part[:, 0] for part in eta))
        eta = eta.plus(intercept)
        return eta if self.offset is None else eta.plus(self.offset)

    def at(self, theta: Floats, eta: Floats | None = None, penalty: float | None = None) -> Point:
        """A solver may pass the `η` and the penalty that it keeps up. No certificate uses them."""
        fresh = eta is None and penalty is None
        eta = self.predictor(theta) if eta is None else eta
        penalty = self.penalty_value(theta) if penalty is None else penalty
        return Point(self, theta, eta, penalty, fresh)

    def origin(self) -> Floats:
        """The model without coefficients."""
        theta = np.zeros((self.design.shape[1] + 1, *self.loss.outputs))
        if self.design.centred:
            best = self.best_constant
            theta[-1] = np.where(np.isinf(best), np.sign(best) * _ABSENT, best)
        return theta

    @cached_property
    def best_constant(self) -> Floats:
        return self.loss.best_constant(self.weights, self.offset)

    def theta(self, coef: Floats, intercept: Any) -> Floats:
        """From `coef`, with a row for each column, and the intercept of the uncentred columns."""
        return np.concatenate([coef, np.asarray(intercept + self.design.means @ coef)[None]])

    def uncentred(self, theta: Floats) -> Floats:
        """With the intercept of the uncentred columns in the last row. Several sum to 0."""
        intercept = theta[-1] - self.design.means @ theta[:-1]
        if theta.ndim > 1:
            intercept -= intercept.mean()
        return np.concatenate([theta[:-1], intercept[None]])


@dataclass(frozen=True)
class Point:
    """A problem at one model. It is `fresh` if all of it was computed from `theta`.

    It is `precise` if it also has `eta_low`, the next digits of `η`.
    """

    problem: GLMProblem
    theta: Floats
    eta: Floats
    penalty: float
    fresh: bool
    eta_low: Floats | None = None

    @property
    def precise(self) -> bool:
        return self.eta_low is not None

    def knowing(self, **values: Any) -> Point:
        """Itself, with some of the properties below that a solver has found already."""
        vars(self).update(values)
        return self

    @cached_property
    def expansion(self) -> Expansion:
        return self.problem.loss.at(self.eta)

    @cached_property
    def loss(self) -> float:
        value = quick_dot(self.problem.weights, self.expansion.values)
        return math.inf if math.isnan(value) else value

    @property
    def primal(self) -> float:
        return self.loss + self.penalty

    @cached_property
    def u(self) -> Floats:
        """`−wℓ′/W`"""
        return by_row(self.problem.weights, self.expansion.residuals)

    @cached_property
    def curvature(self) -> Curvature:
        return self.expansion.curvature.weighted(self.problem.weights)


@dataclass(frozen=True)
class FreeBlock:
    """The intercept and independent `columns` that span all that a dual point must be normal to.

    Of too many sparse columns to factor there is no `basis`, and `columns` are all of them.
    """

    columns: Indices
    basis: Basis | None
    unknowns: Unknowns

    @classmethod
    def of(cls, problem: GLMProblem, columns: Indices) -> FreeBlock:
        design, basis = problem.design, None
        if len(columns) and not (design.is_sparse and len(columns) > MAX_FACTORED_COLUMNS):
            basis = Basis.of(design, None if len(columns) == design.shape[1] else columns)
            columns = np.sort(basis.columns)
        return cls(columns, basis, problem.unknowns(columns, ridge=False))

    @cached_property
    def whitening(self) -> Floats | None:
        """`T`, which makes `Z[:, columns] @ T` nearly orthonormal.

        There is none unless the columns are nearly dependent, and few enough to copy.
        """
        design, basis = self.unknowns.design, self.basis
        if basis is None or not (len(basis) and basis.smallest_eigenvalue < _NEARLY_DEPENDENT):
            return None
        if not has_local_access(design) or len(basis) * max(design.shape) > BLOCK_VALUES:
            return None
        T = basis.coefficients(np.eye(len(basis))) * math.sqrt(design.weights.sum())
        return T[np.argsort(basis.columns)]

    @cached_property
    def whitened(self) -> FreeBlock:
        """The same constraints on those columns, each of them right to rounding.

        Beside nearly dependent columns, only these show what a dual point leaves of them.
        """
        if (own := self.whitening) is None or self.basis is None:
            return self
        design, level = self.unknowns.design, self.unknowns.level
        T, w = np.zeros((design.shape[1], len(own))), design.weights
        T[self.columns] = own
        sums = design.precise_product(DoubleDouble.of(T))
        Q = sums.plus(-(w @ sums.high) / w.sum() * design.centred).high
        plain = PlainDesign(Q, w, design.centred)
        kept = np.sort(Basis.of(plain).columns)  # Rounding can make a rank too high.
        rows = np.append(kept, -1)
        level = None if level is None else level[rows]
        unknowns = Unknowns(plain, kept, self.unknowns.ridge[rows], None, level)
        return FreeBlock(np.append(self.columns, self.basis.dependent), None, unknowns)


def rows_of(unknowns: Unknowns) -> Indices | slice:
    """Where they stand in `theta`."""
    return slice(None) if unknowns.columns is None else np.append(unknowns.columns, -1)
