"""A dual point made feasible: `xⱼᵀu = 0` for chosen columns, and `Σu = 0` with an intercept.

The nearest such point in the norm `Σu²/w` is `u − w(Zc + c₀)`, where `c` and `c₀` fit `u/w` by
weighted least squares. They come from a triangular factor, or from LSMR for many sparse columns:
Fong and Saunders, "LSMR: an iterative algorithm for sparse least-squares problems" (2011).
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from dualfit.core.arrays import EPS, Floats, Indices, dot
from dualfit.core.certificate import MAX_INFEASIBILITY
from dualfit.models.base.linear.basis import Basis, uncentred_norms
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, Design

# Each pass gains several digits unless the columns are dependent to rounding.
_PASSES = 8
_SETTLED = MAX_INFEASIBILITY / 100


class Projection:
    """Onto the constraints of `columns`: all of them by default, or none for an empty array.

    The factor is made on first use and kept, so one object should serve a whole fit.
    """

    def __init__(
        self, design: Design, columns: Indices | None = None, basis: Basis | None = None
    ) -> None:
        self.design, self.columns = design, columns
        self._names = np.arange(design.shape[1]) if columns is None else columns
        self._given = basis
        if design.is_sparse and len(self._names) > MAX_FACTORED_COLUMNS:  # Most may be empty.
            self.columns = self._names = self._names[design.norms[self._names] > 0]

    @cached_property
    def basis(self) -> Basis | None:
        """`None` where the columns are sparse and too many to factor."""
        if self._given is not None:
            return self._given
        if self.design.is_sparse and len(self._names) > MAX_FACTORED_COLUMNS:
            return None
        return Basis.of(self.design, self.columns)

    def __call__(self, u: Floats) -> Floats:
        """The projection of a vector. `infeasibility` tells how well it succeeded."""
        u = self._balanced(u)
        if not len(self._names):
            return u
        design, basis, start = self.design, self.basis, self._length(u)
        columns = self._names if basis is None else basis.columns
        for done in range(_PASSES):
            length = self._length(u)
            if length <= 4 * EPS * start:  # All of `u` lay in the span, and only noise is left.
                return np.zeros_like(u)
            g = design.adjoint(u, columns)
            if not g.any() or (done and _largest(g, design.norms[columns]) <= _SETTLED * length):
                break
            if basis is None:
                c = self._by_lsmr(u)
            elif done < _PASSES // 2:
                c = basis.solve(g)
            else:
                c = basis.solve_strong(g)
            u = self._balanced(u - design.weights * design.product(c, columns))
        return u

    def infeasibility(self, u: Floats) -> float:
        """The largest constraint's error, relative to the size of its terms."""
        size = float(np.abs(u).sum())
        if size == 0:
            return 0.0
        worst = abs(float(u.sum())) / size if self.design.centred else 0.0
        if not len(self._names):
            return worst
        g = self.design.adjoint(u, self.columns)
        return max(worst, _largest(g, uncentred_norms(self.design)[self._names] * self._length(u)))

    def _balanced(self, u: Floats) -> Floats:
        if not self.design.centred:
            return u
        w = self.design.weights
        for _ in range(2):  # The first subtraction may cancel most of `u`.
            u = u - w * (u.sum() / w.sum())
        return u

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self.design.weights)

    def _whitened(self, u: Floats) -> Floats:
        return u / np.where(self._roots > 0, self._roots, np.inf)

    def _length(self, u: Floats) -> float:
        v = self._whitened(u)
        return float(np.sqrt(dot(v, v)))

    def _by_lsmr(self, u: Floats) -> Floats:
        norms = self.design.norms[self._names]
        scales = 1 / np.where(norms > 0, norms, np.inf)
        scaled = LinearOperator(
            (len(u), len(scales)),
            matvec=lambda c: self._roots * self.design.product(scales * c, self.columns),
            rmatvec=lambda v: scales * self.design.adjoint(self._roots * v, self.columns),
            dtype=np.float64,
        )
        c = lsmr(scaled, self._whitened(u), atol=EPS, btol=EPS, conlim=0)[0]
        return np.asarray(scales * c)


def _largest(g: Floats, sizes: Floats) -> float:
    return float(np.max(np.abs(g) / np.where(sizes > 0, sizes, 1.0)))
