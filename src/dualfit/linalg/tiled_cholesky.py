"""A Cholesky factor built from tiles, which holds one triangle and never the matrix itself.

It is the left-looking algorithm of Buttari, Langou, Kurzak and Dongarra, "A class of parallel tiled
linear algebra algorithms for multicore architectures" (2009). Every tile is a short task, so
Ctrl-C and the time limit are heard throughout.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from dualfit.core.arrays import Floats, spans
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers

# Large enough for matrix products to run near their best speed.
_SIDE, _PANEL = 256, 32
# Up to this order, starting a second thread takes longer than it saves.
_ONE_THREAD = 2 * _SIDE
# So many rows of the inverse are extended in two tasks.
_TWO_PARTS = 8 * _SIDE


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
        self._tile, self._rule, self._workers, self.shift = tile, rule, workers, shift
        self._spans = list(spans(size, _SIDE))
        # Each row of tiles: those left of the diagonal side by side, and the one on it.
        self._strips = [np.empty((span.stop - span.start, span.start)) for span in self._spans]
        self._corners = [np.empty((len(strip), len(strip))) for strip in self._strips]
        threads = 1 if size <= _ONE_THREAD else None
        for j, corner in enumerate(self._corners):
            below = range(j, len(self._spans))
            workers.map(partial(self._subtract_left, j), below, threads)
            if rule.out_of_time:
                raise TimeoutError
            corner.reshape(-1)[:: len(corner) + 1] += shift
            # LAPACK reads columns, so it sees the upper factor.
            failed = lapack.dpotrf(corner.T, clean=False, overwrite_a=True)[1]
            if failed or not np.isfinite(corner.diagonal()).all():
                raise np.linalg.LinAlgError
            workers.map(partial(self._divide, j), below[1:], threads)

    def _subtract_left(self, j: int, i: int) -> None:
        if self._rule.out_of_time:
            return  # An error in a task would cancel the workers, which the last pass needs.
        span, strip = self._spans[j], self._strips[i]
        known = strip[:, : span.start] @ self._strips[j].T if j else 0.0
        out = self._corners[j] if i == j else strip[:, span]
        np.subtract(self._tile(self._spans[i], span), known, out=out)

    def _divide(self, j: int, i: int) -> None:
        tile = self._strips[i][:, self._spans[j]]
        tile[:] = self._corner_solve(j, tile.T).T

    def _corner_solve(self, j: int, b: Floats, transposed: bool = False) -> Floats:
        L = self._corners[j]
        if b.ndim == 1 or b.shape[1] < _PANEL or len(L) <= _PANEL:
            return np.asarray(lapack.dtrtrs(L.T, b, trans=not transposed)[0])
        # SciPy's solves hold the GIL, so most of the work goes to NumPy's products.
        x, panels = np.array(b, order="C"), list(spans(len(L), _PANEL))
        for s in reversed(panels) if transposed else panels:
            x[s] -= L[s.stop :, s].T @ x[s.stop :] if transposed else L[s, : s.start] @ x[: s.start]
            x[s] = blas.dtrsm(1.0, L[s, s].T, x[s].T, side=1, trans_a=transposed).T
        return x

    @property
    def log_determinant(self) -> float:
        return 2 * sum(float(np.log(corner.diagonal()).sum()) for corner in self._corners)

    def inverse(self) -> Floats:
        """The whole of it, from the last tile backwards and all by matrix products.

        Takahashi, Fagan and Chen's recurrence: with `T = L₂₁L₁₁⁻¹`, the inverse `Z` has
        `Z₂₁ = −Z₂₂T` and `Z₁₁ = L₁₁⁻ᵀL₁₁⁻¹ − TᵀZ₂₁`.
        """
        size, places = self._spans[-1].stop, self._spans
        Z, threads = np.empty((size, size)), 1 if size <= _ONE_THREAD else None

        def prepare(j: int) -> None:
            """`Z` takes `L₁₁⁻ᵀL₁₁⁻¹` and `−T`, in the places of the tiles that they lead to."""
            span, corner = places[j], np.tril(lapack.dtrtri(self._corners[j].T)[0].T)
            Z[span, span], corner = corner.T @ corner, -corner
            for rows, strip in zip(places[j + 1 :], self._strips[j + 1 :], strict=True):
                np.matmul(strip[:, span], corner, out=Z[rows, span])

        def extend(span: slice, T: Floats, part: slice) -> Floats:
            rows = slice(span.stop + part.start, span.stop + part.stop)
            tile = Z[rows, span] = Z[rows, span.stop :] @ T
            Z[span, rows] = tile.T
            return np.asarray(T[part].T @ tile)

        self._workers.map(prepare, range(len(places)), threads)
        for span in reversed(places[:-1]):
            if self._rule.out_of_time:
                raise TimeoutError
            # An even number of equal parts, whatever the number of threads.
            T = Z[span.stop :, span].copy()
            parts = list(spans(len(T), math.ceil(len(T) / 2 / math.ceil(len(T) / _TWO_PARTS))))
            tile = sum(self._workers.map(partial(extend, span, T), parts, threads), Z[span, span])
            Z[span, span] = (tile + tile.T) / 2
        return Z

    def solve(self, b: Floats) -> Floats:
        return self._by_columns(lambda x: self._backward(self._forward(x)), b)

    __call__ = solve

    def half_solve(self, b: Floats) -> Floats:
        """`L⁻¹b`"""
        return self._by_columns(self._forward, b)

    def _by_columns(self, solve: Callable[[Floats], Floats], b: Floats) -> Floats:
        """Many columns are solved in two halves, however many threads there are."""
        if b.ndim == 1 or b.shape[1] < 2 * _PANEL or len(b) <= _ONE_THREAD:
            return solve(np.array(b, np.float64, order="C"))
        halves = np.array_split(b, 2, axis=1)
        return np.hstack(self._workers.map(lambda x: solve(np.array(x, float, order="C")), halves))

    def _forward(self, x: Floats) -> Floats:
        for j, (span, strip) in enumerate(zip(self._spans, self._strips, strict=True)):
            x[span] = self._corner_solve(j, x[span] - strip @ x[: span.start])
        return x

    def _backward(self, x: Floats) -> Floats:
        for j, span in reversed(list(enumerate(self._spans))):
            x[span] = self._corner_solve(j, x[span], transposed=True)
            x[: span.start] -= self._strips[j].T @ x[span]
        return x
