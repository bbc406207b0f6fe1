"""A kernel as a list of steps for the fused loop, each of which rewrites one tile of values."""

from __future__ import annotations

import math
from typing import NamedTuple

from dualfit import kernels
from dualfit.kernels.distance import EXPANSION_LIMIT

# Measures: the term that is summed over the features. The first two are 0 where either side is.
PRODUCT, MINIMUM, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE, CHI_SQUARED, NOTHING = range(6)
# Shapes: the kernel value for a sum. The last four measure nothing: they do the kernels' algebra.
DECAY, MATERN, POWER, TANH, COSINE, SCALE, SAVE, ADD, MULTIPLY = range(9)

# These Matérn kernels are `exp(−z)` times a polynomial, which stays small where `exp2` stops.
_HALF_INTEGERS = (0.5, 1.5, 2.5, 3.5, 4.5)
# The shape, measure and degree of a kernel that is 1 everywhere.
_CONSTANT = (POWER, PRODUCT, 0)


class Step(NamedTuple):
    """`degree` is a polynomial's, or the number of the saved tile that the algebra uses.

    DECAY and MATERN expand `‖x − z‖²` from a PRODUCT, for rows with `‖x‖²` up to `longest`.
    """

    measure: int
    shape: int
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 0
    longest: float = math.inf


def recipe(kernel: kernels.Kernel, saved: int = 0) -> list[Step] | None:
    """The steps, if the loop knows every part. They leave the first `saved` tiles alone."""
    if type(kernel).__module__.rpartition(".")[0] != kernels.__name__:
        return None  # A user's subclass may have changed the formula.
    match kernel:
        case kernels.Scaled(factor, part):
            steps = recipe(part, saved)
            return steps and [*steps, Step(NOTHING, SCALE, factor)]
        case kernels.Sum(left, right) | kernels.Product(left, right):
            first, second = recipe(left, saved), recipe(right, saved + 1)
            save = Step(NOTHING, SAVE, degree=saved)
            join = save._replace(shape=ADD if isinstance(kernel, kernels.Sum) else MULTIPLY)
            return first and second and [*first, save, *second, join]
    step = _single(kernel)
    return None if step is None else [step]


def _single(kernel: kernels.Kernel) -> Step | None:
    """A scale for each column has no step: see `operators/gram/column_scales.py`."""
    match kernel:
        case kernels.RBF(gamma) if not isinstance(gamma, tuple):
            return _expanded(DECAY, gamma)
        case kernels.Laplacian(gamma) if not isinstance(gamma, tuple):
            return Step(ABSOLUTE_DIFFERENCE, DECAY, gamma)
        case kernels.Chi2(gamma) if not isinstance(gamma, tuple):
            return Step(CHI_SQUARED, DECAY, gamma)
        case kernels.Matern(scale, nu) if not isinstance(scale, tuple):
            return _matern(scale, nu)
        case kernels.Min():
            return Step(MINIMUM, POWER, degree=1)
        case kernels.Linear():
            return Step(PRODUCT, POWER, degree=1)
        case kernels.Polynomial(degree, gamma, coef0):
            return Step(PRODUCT, POWER, gamma, coef0, degree)
        case kernels.Sigmoid(gamma, coef0):
            return Step(PRODUCT, TANH, gamma, coef0)
        case kernels.Cosine():
            return Step(PRODUCT, COSINE)
    return None


def _matern(scale: float, nu: float) -> Step | None:
    if nu == math.inf:
        return _expanded(DECAY, 0.5 / scale / scale)
    if nu == 0.5:  # At its cusp, an error of eps in ‖x − z‖² would become one of √eps.
        return Step(SQUARED_DIFFERENCE, MATERN, 1 / scale / scale)
    if nu in _HALF_INTEGERS:
        return _expanded(MATERN, 2 * nu / scale / scale)._replace(degree=int(nu))
    return None


def _expanded(shape: int, gamma: float) -> Step:
    return Step(PRODUCT, shape, gamma, longest=EXPANSION_LIMIT / gamma if gamma else math.inf)


def saved_tiles(steps: list[Step]) -> int:
    return max((step.degree + 1 for step in steps if step.shape == SAVE), default=0)


def shortest_scale(steps: list[Step]) -> float | None:
    """The least distance over which the kernel changes; `None` unless only `x − z` matters."""
    scales = []
    for step in steps:
        if step.measure == NOTHING or (step.shape, step.measure, step.degree) == _CONSTANT:
            continue
        if step.shape not in (DECAY, MATERN) or step.measure == CHI_SQUARED:
            return None
        power = 1.0 if step.measure == ABSOLUTE_DIFFERENCE else 0.5
        scales.append(1 / step.gamma**power if step.gamma else math.inf)
    return min(scales, default=None)
