"""The elastic net and the lasso (ρ = 1), and their duality gap.

    primal   P(β, b) = Σ w r² / 2W + Σ tⱼ|βⱼ| + qⱼβⱼ²/2,      tⱼ = αρpⱼ,  qⱼ = α(1 − ρ)pⱼ
    dual     D(u) = uᵀy − (W/2) Σu²/w − Σ (|gⱼ| − tⱼ)₊² / 2qⱼ,      g = Xᵀu

with `Σu = 0` if there is an intercept. Where `qⱼ = 0` the last term becomes the constraint
`|gⱼ| ≤ tⱼ`, and with `positive`, `|gⱼ|` becomes `(gⱼ)₊`. Write `u = wv/W`, and split `g` into `c`,
clipped to `[−t, t]`, and the excess `e`. Then the gap is a sum of non-negative terms:

    P − D = Σ w (r − v)² / 2W + Σ (tⱼ|βⱼ| − βⱼcⱼ) + (qⱼβⱼ − eⱼ)² / 2qⱼ

For a group `G` of columns, `βⱼ` and `gⱼ` become vectors, `|·|` their norm, and `t` gains the factor
`√|G|`.

Zou and Hastie, "Regularization and variable selection via the elastic net" (2005). The rescaled
residual as a dual point follows Fercoq, Gramfort and Salmon, "Mind the duality gap" (2015).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.core.spec import public
from dualfit.models.elastic_net.dual_refinement import model_bounds
from dualfit.models.elastic_net.parameters import checked_penalty
from dualfit.models.elastic_net.penalty import Models, Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.operators.design.protocol import Design


@public("dualfit.problems")
@dataclass(frozen=True)
class ElasticNetProblem:
    """The objective of the elastic net for one target, and its bounds. By default, the lasso's.

    It is `Σ w r² / 2Σw + alpha · Σ pⱼ (l1_ratio · |βⱼ| + (1 − l1_ratio) · βⱼ²/2)`. There is an
    intercept if `design` is centred.

    Parameters
    ----------
    design : Design
        The rows and their weights `w`.
    y : ndarray of shape (n_samples,)
        The targets.
    alpha : float
        The strength of the penalty.
    l1_ratio : float, default=1.0
        The L1 penalty's share, from 0 to 1.
    penalty_factor : ndarray of shape (n_features,), optional
        The factor `pⱼ` of each column, by default 1.
    positive : bool, default=False
        If true, no coefficient may be negative.
    feature_groups : array-like of shape (n_features,), optional
        The group of each column. The columns of a group enter or leave together.

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit.problems import ElasticNetProblem, PlainDesign
    >>> design = PlainDesign(np.array([[0.0], [1.0]]))
    >>> print(ElasticNetProblem(design, np.array([1.0, 3.0]), 0.25).primal(np.array([2.0]), 1.0))
    0.5
    """

    design: Design
    y: Floats
    alpha: float
    l1_ratio: float = 1.0
    penalty_factor: Floats | None = None
    positive: bool = False
    feature_groups: Any = None

    @cached_property
    def _data(self) -> ElasticNetData:
        given, width = self.penalty_factor, self.design.shape[1]
        factors = np.ones(width) if given is None else np.asarray(given, np.float64)
        penalty = Penalty(self.l1_ratio, factors, self.positive)
        if self.feature_groups is not None:
            penalty = checked_penalty(
                self.l1_ratio, given, self.positive, width, self.feature_groups
            )
        return ElasticNetData(self.design, self.y, penalty)

    def primal(self, coef: Floats, intercept: float = 0.0) -> float:
        """`P`, which is infinite for a coefficient that is not allowed."""
        if not self._allows(coef):
            return math.inf
        data, model = self._data, self._model(coef)
        r = data.residuals(coef)
        least = dot(data.normalized_weights * r, r) / 2 + float(data.penalty.value(model)[0])
        offset = data.intercepts(model, least).plus(np.array(-intercept)).high[0]
        return least + float(offset**2 / 2)

    def dual(self, u: Floats) -> float:
        """`D`, which is `−inf` where `u` breaks a constraint by more than rounding."""
        data, allowed = self._data, self._data.penalty.allowed
        v = u / np.where(data.normalized_weights > 0, data.normalized_weights, math.inf)
        t, q = data.penalty.strengths(self.alpha, allowed)
        g = self.design.adjoint(u, allowed)
        excess = np.maximum(data.penalty.slope_sizes(g, allowed) - t, 0.0)
        widths = data.penalty.slope_sizes(data.column_rms[allowed], allowed)
        rounding = MAX_INFEASIBILITY * math.sqrt(dot(u, v)) * widths
        unbalanced = self.design.centred and abs(u.sum()) > MAX_INFEASIBILITY * np.abs(u).sum()
        if (
            unbalanced
            or np.any((q == 0) & (excess > rounding))
            or u[data.normalized_weights == 0].any()
        ):
            return -math.inf
        e = data.penalty.proximal(g, 1.0, self.alpha, allowed) * (1 + q)
        return dot(u, data.y - v / 2) - dot(e, e / np.where(q > 0, q, math.inf)) / 2

    def bounds(self, coef: Floats, intercept: float = 0.0, tol: float = 0.0) -> Bounds:
        """Both values for a model. A costlier dual point is tried if the first misses `tol`."""
        if not self._allows(coef):
            return Bounds(math.inf, 0.0, math.inf)
        return model_bounds(self._data, self._model(coef), intercept, tol)

    def _allows(self, coef: Floats) -> bool:
        excluded = np.isinf(self._data.penalty.factors)
        return not (coef[excluded].any() or (self.positive and (coef < 0).any()))

    def _model(self, coef: Floats) -> Models:
        support = np.flatnonzero(coef)
        return Models(np.array([self.alpha], np.float64), support, coef[None, support])
