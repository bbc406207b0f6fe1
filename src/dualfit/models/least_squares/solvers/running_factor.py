"""Least squares on rows that arrive in batches, through a factor that each batch updates.

`R` is a triangular factor of `√w · [1, X − origin, Y − origin]`, so it has the same residual norms
as all the rows so far. Its first row holds the means, and the others the centred data: Gentleman,
"Least squares computations by Givens transformations without square roots" (1973), here with
Householder's reflections.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, spans
from dualfit.linalg import double_double as precise
from dualfit.linalg.double_double import DoubleDouble
from dualfit.linalg.qr import stacked_triangle
from dualfit.models.base.linear.basis import Basis, column_errors
from dualfit.models.base.linear.factors import Factors, require_room_to_factor
from dualfit.models.base.linear.fits import Fits
from dualfit.models.base.targets import centred, exact_size, require_target_range
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import Design, stacked_rows


class RunningFactor(NamedTuple):
    """`origin` is near the means, so that no digits go to the columns' distance from 0."""

    R: Floats
    origin: Floats
    rows: int
    largest: Floats  # max|y| of each target
    intercept: bool

    @classmethod
    def before(cls, design: Design, Y: Floats) -> RunningFactor:
        """One of no rows, with its origin at the means of these, if `design` is centred."""
        levels = [centred(y, design.weights)[1] if design.centred else 0.0 for y in Y.T]
        origin = np.append(design.means, levels)
        return cls(np.empty((0, 1 + len(origin))), origin, 0, np.zeros(Y.shape[1]), design.centred)

    @classmethod
    def of(cls, loss: SquaredLoss, basis: Basis, fits: Fits, first: Floats) -> RunningFactor:
        """From a basis of all columns and the unconstrained fits on it, without another pass.

        The `first` row of `X`, beside that of `Z`, tells the digits that the rounded means lack.
        """
        design, (rows, width) = loss.design, loss.design.shape
        origin, factor = np.concatenate([design.means, loss.levels.high]), basis.rows(width)
        R = np.zeros((1 + len(basis) + len(fits.intercept), 1 + len(origin)))
        w, R[0, 0] = design.weights, 1.0
        if design.centred:
            R[0, 1 : 1 + width] = (first - design.means) - design.block(slice(1))[0]
            R[0, 1 + width :] = w @ (loss.Y - loss.levels.high) / w.sum()
        R[0] *= math.sqrt(w.sum())
        R[1 : 1 + len(basis), 1 : 1 + width] = factor
        R[1 : 1 + len(basis), 1 + width :] = factor @ fits.coef
        np.fill_diagonal(R[1 + len(basis) :, 1 + width :], np.sqrt(fits.bounds.primal))
        return cls(R, origin, rows, loss.largest, design.centred)

    @property
    def width(self) -> int:
        return len(self.origin) - len(self.largest)

    def with_rows(self, design: Design, Y: Floats) -> RunningFactor:
        """`design` is not centred."""
        require_target_range(Y)
        require_room_to_factor((min(self.rows + len(Y), self.width), self.width))
        first = 0 if self.intercept else 1
        R = self.R[first:, first:]
        for rows in spans(len(Y), stacked_rows(R.shape[1])):
            block = np.column_stack([np.ones(len(Y[rows])), design.block(rows), Y[rows]])
            block[:, 1:] -= self.origin
            R = stacked_triangle(R, np.sqrt(design.weights[rows, None]) * block[:, first:])
        if not self.intercept:  # Then the first row keeps only the sum of the weights.
            R = np.pad(R, (1, 0))
            R[0, 0] = math.sqrt(np.square(self.R[:1, 0]).sum() + design.weights.sum())
        largest = np.maximum(self.largest, np.abs(Y).max(axis=0))
        return self._replace(R=R, rows=self.rows + len(Y), largest=largest)

    def loss(self) -> SquaredLoss:
        """That of a stand-in for the centred rows, which needs no intercept."""
        width, root = self.width, abs(self.R[0, 0])
        rows = self.R[1:, 1:] if len(self.R) > 1 else np.zeros((1, len(self.origin)))
        norms = np.linalg.norm(rows, axis=0)
        sizes = np.hypot(norms, root * self.means().high)
        # The reflections worked on the columns as measured from the origin.
        noise = column_errors(self.rows, np.hypot(norms, self.R[0, 1:]), sizes)[:width]
        design = PlainDesign(np.ascontiguousarray(rows[:, :width]), centred=False)
        exact = root * exact_size(norms[width:] / root, self.largest)
        factors = Factors(design, True, True, sizes[:width], noise)
        return SquaredLoss(factors, rows[:, width:], 0.0, exact**2)

    def completed(self, fits: Fits, loss: SquaredLoss) -> Fits:
        """Fits to the stand-in with their intercepts, and gaps that allow for the errors of `R`."""
        (high, low), width = self.means(), self.width
        terms = DoubleDouble(high[:width, None], low[:width, None]).times(-fits.coef)
        intercept = terms.total().plus(DoubleDouble(high[width:], low[width:]))
        size = np.abs(intercept.low) + precise.GAIN * np.spacing(np.abs(terms.high).sum(axis=0))
        offset = (self.R[0, 0] * size) ** 2
        primal = fits.bounds.primal + offset
        root = np.sqrt(fits.bounds.gap) + loss.factors.noise @ np.abs(fits.coef)
        gap = np.minimum(root**2 + offset, primal)
        bounds = fits.bounds._replace(primal=primal, dual=primal - gap, gap=gap)
        return fits._replace(intercept=intercept.high, bounds=bounds)

    def means(self) -> DoubleDouble:
        return DoubleDouble.of(self.origin).plus(self.R[0, 1:] / self.R[0, 0])
