"""The design `Z ⊗ I` of several tasks that share the rows and columns of `Z`."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.linalg.lapack import qr_triangle
from dualfit.operators.design.protocol import Design


class StackedDesign:
    """Task `k` has row `i·tasks + k` and column `j·tasks + k`.

    It has those methods of a `Design` that the duality gap needs. The targets are centred along
    with `Z`, so it has no intercept of its own.
    """

    centred = local_access = False

    def __init__(self, shared: Design, tasks: int) -> None:
        self._shared, self._tasks = shared, tasks
        self.shape = (shared.shape[0] * tasks, shared.shape[1] * tasks)
        self.is_sparse, self.stored_values = shared.is_sparse, shared.stored_values * tasks
        self.weights, self.norms = shared.weights.repeat(tasks), shared.norms.repeat(tasks)
        self.means = np.zeros(self.shape[1])

    def unstacked(self, values: Floats, columns: Indices) -> tuple[Indices, Floats]:
        """The shared columns among `columns`, and `values` with the tasks as its second axis."""
        shared, places = self._split(columns)
        table = np.zeros((len(shared) * self._tasks, *values.shape[1:]))
        table[places] = values
        return shared, table.reshape(len(shared), self._tasks, *values.shape[1:])

    def product(self, beta: Floats, columns: Indices | None = None) -> Floats:
        shared, table = (None, beta) if columns is None else self.unstacked(beta, columns)
        wide = table.reshape(-1, self._tasks * beta[0].size)
        return self._shared.product(wide, shared).reshape(-1, *beta.shape[1:])

    def adjoint(self, u: Floats, columns: Indices | None = None) -> Floats:
        shared, places = (None, slice(None)) if columns is None else self._split(columns)
        wide = self._shared.adjoint(u.reshape(self._shared.shape[0], -1), shared)
        return wide.reshape(-1, *u.shape[1:])[places]

    def gram(self, columns: Indices) -> Floats:
        shared, places = self._split(columns)
        own, task = np.divmod(places, self._tasks)
        return np.asarray(self._shared.gram(shared)[np.ix_(own, own)] * (task == task[:, None]))

    def triangle(self, columns: Indices) -> Floats:
        shared, places = self._split(columns)
        return qr_triangle(self._for_each_task(self._shared.triangle(shared), places))

    def block(self, rows: None, columns: Indices) -> Floats:
        shared, places = self._split(columns)
        return self._for_each_task(self._shared.block(None, shared), places)

    def _for_each_task(self, A: Floats, places: Indices) -> Floats:
        """Those columns of `A ⊗ I`."""
        own, task = np.divmod(places, self._tasks)
        table = np.zeros((len(A), self._tasks, len(places)))
        table[:, task, np.arange(len(places))] = A[:, own]
        return table.reshape(-1, len(places))

    def _split(self, columns: Indices) -> tuple[Indices, Indices]:
        """The shared columns, and the places of `columns` among all tasks' copies of those."""
        own, task = np.divmod(columns, self._tasks)
        used = np.zeros(self._shared.shape[1], bool)
        used[own] = True
        return used.nonzero()[0], (used.cumsum()[own] - 1) * self._tasks + task
