"""Newton's equations by conjugate gradients, with a preconditioner that is kept while it serves.

The preconditioners run from a diagonal, through factors from samples of the rows, to the exact
factor. A better one is made once the iterations have cost as much as it would.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.linalg.conjugate_gradients import ConjugateGradients, column_dots
from dualfit.models.glm.hessian import Hessian, Preconditioner, Unknowns
from dualfit.models.glm.losses import Curvature
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, has_cheap_passes

# Rows that the samples have for each column.
_SAMPLES = (6, 30, 150)
_FEWEST_ROWS = 1000
# A preconditioner that costs no more than this many iterations is made at once, and an exact
# one for every step.
_CHEAP = 2.0
# With the best factor there is, more iterations than this only chase rounding errors.
_WITH_BEST = 25
# A sample misses rare columns, so it is not tried for a sparse Gram matrix that costs this little.
_SPARSE_GRAM = 16.0
_MOST_ITERATIONS = 5000


class Step(NamedTuple):
    """A change `d` of the unknowns and its `image` in `η`. `residual` is `descent − Hd`.

    `gain` is what the quadratic model expects of it: half the squared Newton decrement.
    """

    d: Floats
    image: Floats
    residual: Floats
    gain: float


class _Plan(NamedTuple):
    """A preconditioner, with its cost in iterations. `rows` is 0 for the diagonal."""

    cost: float
    whole: bool
    rows: float
    by_rows: bool = False


class NewtonSystem:
    """One object serves all the steps of a fit."""

    def __init__(self, unknowns: Unknowns) -> None:
        self.unknowns, self._plans = unknowns, _plans(unknowns)
        self._level = max(k for k, plan in enumerate(self._plans) if plan.cost <= _CHEAP)
        self._preconditioner: Preconditioner | None = None
        # Iterations beyond the first of each step: with this kind, and with this very one.
        self._at_level = self._since_made = 0

    def step(
        self,
        curvature: Curvature,
        descent: Floats,
        done: Callable[[Step, float], bool],
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> Step:
        """Iterate until `done(step, left)`, where `left` estimates the gain still to be had."""
        hessian, descent = Hessian(self.unknowns, curvature), self.unknowns.allowed(descent)
        (cost, _, rows, _), fresh = self._plans[self._level], False
        if self._preconditioner is None or cost <= max(
            _CHEAP * (rows == math.inf), self._since_made
        ):
            fresh = self._renew(hessian)
        step: Step | None = None
        while True:
            assert self._preconditioner is not None
            if fresh and self._preconditioner.exact:
                d = self._preconditioner.solve(descent)
                return Step(d, self.unknowns.image(d), 0 * d, _dot(d, descent) / 2)
            step, finished = self._iterate(hessian, descent, step, fresh, done, out_of_time)
            if finished:
                return step
            if self._wants_better:
                self._level, self._at_level = self._level + 1, 0
            fresh = self._renew(hessian)

    def _iterate(
        self,
        hessian: Hessian,
        descent: Floats,
        step: Step | None,
        fresh: bool,
        done: Callable[[Step, float], bool],
        out_of_time: Callable[[], bool],
    ) -> tuple[Step, bool]:
        """Go on from `step`. The flag is false if another preconditioner should take over."""
        assert self._preconditioner is not None
        solve, plan = self._preconditioner.solve, self._plans[self._level]
        best = fresh and plan.whole and plan.rows == math.inf
        start, images = step, list[Floats]()
        cg = ConjugateGradients((descent if start is None else start.residual).ravel())
        direction, first = solve(cg.r.reshape(descent.shape)), math.nan

        def product(flat: Floats) -> Floats:
            images[:] = hessian.product(flat.reshape(descent.shape))
            return images[1].ravel()

        for count in range(_WITH_BEST if best else _MOST_ITERATIONS):
            curved = cg.step(product, lambda _: direction.ravel()) > 0  # noqa: B023
            if step is not None and not curved:
                break  # Its `residual` is then only nearly right, which no certificate relies on.
            d, residual = cg.x.reshape(descent.shape), cg.r.reshape(descent.shape)
            d, image = d if start is None else d + start.d, images[0]
            image *= float(cg.length)
            if step is not None:
                image += step.image
            step = Step(d, image, residual, (_dot(d, descent) + _dot(d, residual)) / 2)
            if not count:  # The preconditioner's scale may be off, and this step has measured it.
                first = float(cg.length)
            direction = solve(residual)
            left = max(first, float(cg.length)) * _dot(direction, residual) / 2
            if not (curved and left > 0) or done(step, left) or out_of_time():
                break
            self._at_level, self._since_made = self._at_level + 1, self._since_made + 1
            if self._wants_better or (not fresh and plan.rows and count >= plan.cost):
                return step, False
        assert step is not None
        return step, True

    @property
    def _wants_better(self) -> bool:
        better = self._plans[self._level + 1 :]
        return bool(better) and self._at_level >= better[0].cost * (1 + bool(self._level))

    def _renew(self, hessian: Hessian) -> bool:
        _, whole, rows, by_rows = self._plans[self._level]
        if by_rows:
            self._preconditioner = hessian.by_rows(self._row_gram)
        elif rows:
            make = hessian.whole if whole else hessian.by_class
            self._preconditioner = make(None if rows == math.inf else self._draws, rows)
        else:
            self._preconditioner = hessian.scaling()
        self._since_made = 0
        return True

    @cached_property
    def _row_gram(self) -> Floats:
        return self.unknowns.design.row_gram()

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng(0).random(self.unknowns.design.shape[0])


def _dot(u: Floats, v: Floats) -> float:
    return float(column_dots(u.ravel(), v.ravel()))


def _is_wide(unknowns: Unknowns) -> bool:
    """Whether `Hessian.by_rows` applies, and is cheaper than a factor over the columns."""
    design, ridge = unknowns.design, unknowns.ridge
    whole = unknowns.columns is None and unknowns.held is None
    if ridge.ndim > 1 or design.is_sparse or not whole:
        return False
    fits = design.shape[0] <= min(design.shape[1] / 2, MAX_FACTORED_COLUMNS)
    return fits and unknowns.small is None and 0 < ridge[:-1].min() == ridge.max()


def _plans(unknowns: Unknowns) -> list[_Plan]:
    """From the weakest to the best, each several times as costly as the one before."""
    design, (width, *classes) = unknowns.design, unknowns.ridge.shape
    count, (rows, all_columns) = math.prod(classes), design.shape
    if not has_cheap_passes(design) or width == 1:
        return [_Plan(0.0, width * count <= MAX_FACTORED_COLUMNS, math.inf)]
    # The costs are in nanoseconds, roughly.
    filled = design.stored_values / rows * (width - 1) / all_columns + 1
    products = filled * (1.4 + 0.3 * count if design.is_sparse else 0.6 + 0.06 * count)
    iteration = 50_000 + rows * (products + 3 * count) + 8 * width * count

    def cost(whole: bool, used: float) -> float:
        side, blocks = (width * count, 1) if whole else (width, count)
        row = side * (2 + side / 80)
        if design.is_sparse and side == width:
            row = min(row + 30, 30 + filled**2 / 2)
        each = min(used, rows) * row + side**2 * (8 + side / 100) + rows * 12
        return float(blocks * (each + (200_000 if blocks > 1 else 40_000)) / iteration)

    if _is_wide(unknowns):
        work = rows**2 * (width / 30 + 8 + rows / 100) / iteration + 4 * _CHEAP
        return [_Plan(0.0, False, 0), _Plan(work, False, rows, by_rows=True)]
    kinds = [False, True] if classes else [True]
    sizes = [max(share * width, _FEWEST_ROWS) for share in _SAMPLES]
    sizes = [*(size for size in sizes if 2 * size < rows), math.inf]
    if design.is_sparse and cost(not classes, math.inf) <= _SPARSE_GRAM:
        sizes = [math.inf]
    plans = [_Plan(0.0, False, 0)] + [
        _Plan(cost(whole, size * (2 if whole and classes else 1)), whole, size)
        for whole in kinds
        for size in sizes
        if width * (count if whole else 1) <= MAX_FACTORED_COLUMNS
        and count * width**2 <= 4 * MAX_FACTORED_COLUMNS**2
    ]
    kept = [plans.pop()]
    for plan in reversed(plans):
        if 2 * plan.cost <= kept[-1].cost:
            kept.append(plan)
    return kept[::-1]
