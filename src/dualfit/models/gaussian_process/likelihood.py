"""The log marginal likelihood and its gradient, with `M = K + diag(σ²/w)` and `a = M⁻¹y`:

    L = −½ yᵀa − ½ log det M − (n/2) log 2π,        ∂L = ½ Σ (aaᵀ − M⁻¹)∘∂M

Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006), 5.4.1. Rows too many to
factor are cut into blocks of neighbours, whose likelihoods are added as if they were independent.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot, spans
from dualfit.core.memory import require_memory
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.duplicates import Merged
from dualfit.linalg.tiled_cholesky import TiledCholesky, factor_bytes
from dualfit.models.gaussian_process.covariance import Term
from dualfit.models.gaussian_process.problem import Observations

# By default the likelihood is exact up to the first number of rows, and else has blocks of the
# second. The third fits any budget.
_EXACT_ROWS, _BLOCK_ROWS, _FEWEST_ROWS = 10_000, 2000, 256
# A few tiles of this side stay in the processor's cache.
_SIDE = 256


class Evaluation(NamedTuple):
    """`a` has a row for each observation, if the likelihood is exact and finite."""

    value: float
    gradient: Floats | float
    a: Floats | None


class Likelihood:
    """Of any kernel, for these observations. A weight of 2 is the row twice.

    Equal rows are pooled: their mean is one observation, and their spread tells only of the noise.
    """

    def __init__(self, seen: Observations, block_size: int | None, budget: int) -> None:
        merged = Merged.find(seen.X, seen.alpha, np.arange(len(seen.X)))
        self._seen, self._X, self._alpha = seen, seen.X[merged.leaders], seen.alpha[merged.leaders]
        self._sets = merged.inverse[np.argsort(merged.rows)]
        w = seen.weights[:, None]
        self._weights = merged.add(seen.weights[merged.rows])
        self._Y = seen.Y[merged.leaders]
        deviations = seen.Y - self._Y[self._sets]
        shifts = np.column_stack([merged.add(each) for each in (w * deviations)[merged.rows].T])
        self._Y += (shifts := shifts / self._weights[:, None])
        squares = (w * (deviations - shifts[self._sets]) ** 2).sum(axis=1)
        self._within = merged.add(squares[merged.rows])

        count, fitting = len(self._X), max(math.isqrt(budget // 13), _FEWEST_ROWS)
        if block_size is None:
            block_size = count if count <= min(_EXACT_ROWS, fitting) else min(_BLOCK_ROWS, fitting)
        self.blocks = list(_neighbours(self._X, -(-count // block_size)))
        rows = max(map(len, self.blocks))
        needed = factor_bytes(rows) + 8 * rows * rows
        require_memory(needed, f"The likelihood of {rows:,} rows", "Lower block_size.")
        self._at_once = max(budget // needed, 1)

    def at(self, kernel: Any, gradient: bool, workers: Workers, rule: StoppingRule) -> Evaluation:
        """BLAS must be limited to one thread. Raises `TimeoutError` at the time limit."""
        term = self._seen.covariance(kernel)
        if term.signal.is_psd is None:
            workers = Workers(1)  # A user's kernel may not be safe to call from two threads.

        def of_block(rows: Indices) -> Evaluation | None:
            try:  # An error in a task would cancel the workers.
                return self._of_block(term, rows, gradient, workers, rule)
            except np.linalg.LinAlgError:
                return Evaluation(-math.inf, 0.0, None)
            except TimeoutError:
                return None

        with np.errstate(all="ignore"):
            found = workers.map(of_block, self.blocks, self._at_once)
        if len(parts := [part for part in found if part is not None]) < len(found):
            raise TimeoutError
        if not math.isfinite(value := sum(part.value for part in parts)):
            return Evaluation(-math.inf, 0.0, None)
        a = parts[0].a if len(parts) == 1 else None
        if a is not None:
            a = a[self._sets] * (self._seen.weights / self._weights[self._sets])[:, None]
        return Evaluation(value, sum(part.gradient for part in parts), a)

    def _of_block(
        self, term: Term, rows: Indices, gradient: bool, workers: Workers, rule: StoppingRule
    ) -> Evaluation:
        X, Y, w, within = self._X[rows], self._Y[rows], self._weights[rows], self._within[rows]
        own_noise, targets = term.noise(X), Y.shape[1]
        noise = self._alpha[rows] + own_noise

        def tile(i: slice, j: slice) -> Floats:
            values = np.broadcast_to(term.tile(X[i], X[j]).values, (len(X[i]), len(X[j])))
            return values + np.diag(noise[i] / w[i]) if i == j else values

        factor = TiledCholesky(len(rows), tile, 0.0, workers, rule)
        a, pooled = factor.solve(Y), (w != 1) | (within > 0)
        logs = factor.log_determinant + np.log(w).sum() + w.sum() * math.log(2 * math.pi)
        logs += dot(w[pooled] - 1, np.log(noise[pooled]))
        value = -(dot(Y, a) + (within[pooled] / noise[pooled]).sum() + targets * logs) / 2
        if not gradient:
            return Evaluation(value, 0.0, a)
        inverse = factor.inverse()
        del factor

        def contract(place: tuple[slice, slice]) -> Floats:
            i, j = place
            W = a[i] @ a[j].T if targets > 1 else a[i] * a[j].T
            W -= targets * inverse[i, j] if targets > 1 else inverse[i, j]
            if i != j:
                return np.array(term.tile(X[i], X[j]).contract(W))
            if not (own_noise[i].any() and pooled[i].any()):
                return np.array(term.tile(X[i], X[i], noisy=True).contract(W / 2))
            # The noise has another weight than the signal on the diagonal.
            slopes = (within[i] / noise[i] - targets * (w[i] - 1)) / noise[i]
            G = np.diag(W.diagonal() / w[i] + np.where(pooled[i], slopes, 0.0))
            plain, noisy = (term.tile(X[i], X[i], noisy).contract for noisy in (False, True))
            return np.asarray(np.add(plain(W), np.subtract(noisy(G), plain(G))) / 2)

        strips = list(spans(len(rows), _SIDE))
        places = [(i, j) for k, i in enumerate(strips) for j in strips[: k + 1]]
        threads = 1 if len(strips) <= 2 else None
        return Evaluation(value, np.sum(workers.map(contract, places, threads), axis=0), a)


def _neighbours(X: Floats, count: int) -> Iterator[Indices]:
    """So many blocks of equal size, by cutting each across its widest standardised column."""
    waiting, deviations = [(np.arange(len(X)), count)], X.std(axis=0)
    while waiting:
        rows, count = waiting.pop()
        if count == 1:
            yield rows
            continue
        column = np.argmax(X[rows].std(axis=0) / np.where(deviations > 0, deviations, 1.0))
        rows, half = rows[np.argsort(X[rows, column], kind="stable")], count // 2
        cut = len(rows) * half // count
        waiting += [(rows[:cut], half), (rows[cut:], count - half)]
