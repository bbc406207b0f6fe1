"""A Cholesky factor built from tiles, which holds one triangle and never the matrix itself.

It is the left-looking algorithm of Buttari, Langou, Kurzak and Dongarra, "A class of parallel tiled
linear algebra algorithms for multicore architectures" (2009). Every tile is a short task, so
Ctrl-C and the time limit are heard throughout.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from dualfit.arrays import Floats, spans
from dualfit.compute.workers import Workers
from dualfit.stopping import StoppingRule

# Large enough for matrix products to run near their best speed.
_SIDE = 256


def factor_bytes(size: int) -> int:
    return 4 * size * (size + _SIDE)


class TiledCholesky:
    """`LLᵀ = A + shift·I`, where `tile(i, j)` gives `A[i, j]` for two slices.

    Raises `LinAlgError` unless that is positive definite, and `TimeoutError` at the time limit.
    """

    def __init__(
        self,
        size: int,
        tile: Callable[[slice, slice], Floats],
        shift: float,
        workers: Workers,
        rule: StoppingRule,
    ) -> None:
        self._tile, self._shift, self._rule = tile, shift, rule
        self._spans = list(spans(size, _SIDE))
        self._strips = [np.empty((span.stop - span.start, span.stop)) for span in self._spans]
        for j in range(len(self._spans)):
            below = range(j, len(self._spans))
            workers.map(partial(self._subtract_left, j), below)
            if rule.out_of_time:
                raise TimeoutError
            corner = self._strips[j][:, self._spans[j]]
            corner[:] = np.linalg.cholesky(corner + self._shift * np.eye(len(corner)))
            workers.map(partial(self._divide, j), below[1:])

    def _subtract_left(self, j: int, i: int) -> None:
        if self._rule.out_of_time:
            return  # An error in a task would cancel the workers, which the last pass needs.
        span, strip = self._spans[j], self._strips[i]
        known = strip[:, : span.start] @ self._strips[j][:, : span.start].T
        np.subtract(self._tile(self._spans[i], span), known, out=strip[:, span])

    def _divide(self, j: int, i: int) -> None:
        tile = self._strips[i][:, self._spans[j]]
        tile[:] = self._corner_solve(j, tile.T).T

    def _corner_solve(self, j: int, b: Floats, transposed: bool = False) -> Floats:
        corner = self._strips[j][:, self._spans[j]]
        return np.asarray(solve_triangular(corner, b, int(transposed), True, check_finite=False))

    def solve(self, b: Floats) -> Floats:
        x = np.array(b, np.float64)
        parts = list(enumerate(zip(self._spans, self._strips, strict=True)))
        for j, (span, strip) in parts:
            x[span] = self._corner_solve(j, x[span] - strip[:, : span.start] @ x[: span.start])
        for j, (span, strip) in reversed(parts):
            x[span] = self._corner_solve(j, x[span], transposed=True)
            x[: span.start] -= strip[:, : span.start].T @ x[span]
        return x
