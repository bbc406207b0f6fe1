"""Ridge regression for many `α` from one eigendecomposition, with exact leave-one-out residuals.

Leaving row `i` out turns its residual into `rᵢ / (1 − hᵢ)`, where `hᵢ` is its leverage: Allen,
"The relationship between variable selection and data augmentation" (1974). With more columns than
rows the same quotient is `aᵢ / [(K + αI)⁻¹]ᵢᵢ`, which cancels nothing as `hᵢ` nears 1: Rifkin and
Lippert, "Notes on regularized least squares" (2007).

Results are indexed by row or column, then target, then `α`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, spans
from dualfit.core.interruptible import interruptible_product, run_interruptibly
from dualfit.linalg.double_double import DoubleDouble
from dualfit.linalg.qr import stacked_triangle
from dualfit.models.base.linear.arithmetic import Arithmetic
from dualfit.models.base.linear.factors import SHARP_GRAM, Factors
from dualfit.operators.design.protocol import BLOCK_VALUES

# More rows at a time would only push narrow data out of the cache.
_MOST_ROWS = 2048


class LeftOutResiduals(NamedTuple):
    """The leave-one-out residuals of some rows at the `chosen` alphas."""

    rows: slice
    chosen: Indices
    residuals: Floats


class _Spectrum(NamedTuple):
    """For the `k`-th of the `chosen` alphas, the inverse matrix is `B · diag(gains[:, k]) · Bᵀ`."""

    chosen: Indices
    B: Floats
    gains: Floats

    def solutions(self, right: Floats) -> Floats:
        """Their coordinates in `B`, with one column for each `α` and target."""
        scaled = (self.B.T @ right)[:, None] * self.gains[:, :, None]
        return scaled.reshape(len(scaled), right.shape[1] * len(self.chosen))


class RidgePath:
    """`alphas` are positive."""

    def __init__(self, factors: Factors, Y: Floats, alphas: Floats) -> None:
        self._factors, self._design, self._alphas = factors, factors.design, alphas
        rows, width = self._design.shape
        self._w, self._targets = self._design.weights[:, None], Y.shape[1]
        self._by_rows = rows - self._design.centred <= width
        zeros = DoubleDouble.of(np.zeros((width, self._targets)))
        deviations, levels = Arithmetic(self._design).subtract(DoubleDouble.of(Y), zeros)
        self._Y, self._levels = deviations.high, levels.high

    def models(self) -> tuple[Floats, Floats]:
        """The coefficients and the intercepts."""
        design, roots = self._design, np.sqrt(self._w)
        coefs = np.empty((design.shape[1], self._targets, len(self._alphas)))
        if self._by_rows:
            spectrum = self._row_spectrum()
            a = spectrum.B @ spectrum.solutions(roots * self._Y)
            coefs[:] = self._apart(design.adjoint(roots * a))
        else:
            slopes = design.adjoint(self._w * self._Y)
            for spectrum in self._column_spectra():
                coefs[..., spectrum.chosen] = self._apart(spectrum.B @ spectrum.solutions(slopes))
        return coefs, self._levels[:, None] - np.tensordot(design.means, coefs, 1)

    def held_out(self) -> Iterator[LeftOutResiduals]:
        """Each row's residual under the model fitted to all the others."""
        design, w = self._design, self._w
        if self._by_rows:
            spectrum, roots = self._row_spectrum(), np.sqrt(w)
            a = self._apart(spectrum.B @ spectrum.solutions(roots * self._Y))
            diagonal = roots * (spectrum.B**2 @ spectrum.gains)
            yield LeftOutResiduals(slice(None), spectrum.chosen, a / diagonal[:, None])
            return
        slopes, own = design.adjoint(w * self._Y), design.centred / w.sum()
        for spectrum in self._column_spectra():
            solutions = spectrum.solutions(slopes)
            width = max(design.shape[1], solutions.shape[1])
            for rows in spans(len(w), min(max(BLOCK_VALUES // width, 1), _MOST_ROWS)):
                U = design.block(rows) @ spectrum.B
                r = self._apart(U @ solutions)
                np.subtract(self._Y[rows, :, None], r, out=r)
                leverages = w[rows] * (own + np.square(U, out=U) @ spectrum.gains)
                r *= 1 / np.maximum(1 - leverages, EPS)[:, None]
                yield LeftOutResiduals(rows, spectrum.chosen, r)

    def _apart(self, values: Floats) -> Floats:
        return values.reshape(len(values), -1, self._targets).transpose(0, 2, 1)

    def _column_spectra(self) -> Iterator[_Spectrum]:
        """With `RᵀR = G + α₀I`, the inverse of `G + αI` is `R⁻¹ (I + (α − α₀) R⁻ᵀR⁻¹)⁻¹ R⁻ᵀ`.

        The eigenvalues of `G` itself would lose the small columns beside the large. These lose
        digits only as `α` leaves `α₀` behind, so a very wide grid takes several factors.
        """
        waiting = np.argsort(self._alphas)
        while len(waiting):
            least = float(self._alphas[waiting[0]])
            basis = self._factors.sharp_basis(least)
            inverse = np.zeros((self._design.shape[1], len(basis)))
            inverse[basis.columns] = basis.coefficients(np.eye(len(basis)))
            values, U = run_interruptibly(np.linalg.eigh, interruptible_product(inverse.T, inverse))
            steps = self._alphas[waiting] - least
            near = steps * values.max(initial=0.0) * SHARP_GRAM <= 1
            if basis.beyond.any():  # A larger penalty would bring the dependent columns back.
                near = steps == 0
            gains = 1 / (1 + np.outer(np.maximum(values, 0.0), steps[near]))
            yield _Spectrum(waiting[near], interruptible_product(inverse, U), gains)
            waiting = waiting[~near]

    def _row_spectrum(self) -> _Spectrum:
        design, K = self._design, self._factors.row_gram
        values, Q = run_interruptibly(np.linalg.eigh, K)
        level = design.centred * np.sqrt(self._w / self._w.sum())
        blurred = values[0] + self._alphas.min() < SHARP_GRAM * values[-1]
        if blurred and math.prod(design.shape) <= max(design.stored_values, 16 * BLOCK_VALUES):
            # The data keep twice the digits of their Gram matrix, and more if sorted by size.
            Z = np.sqrt(self._w) * design.block(None, np.argsort(-design.norms))
            Z = np.hstack([Z, level * np.median(design.norms)])
            _, roots, Qt = run_interruptibly(np.linalg.svd, stacked_triangle(Z.T[:0], Z.T))
            values, Q = roots**2, Qt.T
        gains = 1 / np.add.outer(np.maximum(values, 0.0), self._alphas)
        return _Spectrum(np.arange(len(self._alphas)), Q - level @ (level.T @ Q), gains)
