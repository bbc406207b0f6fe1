"""The columns on which proximal Newton steps are taken, and how they are chosen."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix
from dualfit.core.workers import Workers
from dualfit.models.elastic_net.penalty import Models
from dualfit.models.glm.problem import GLMProblem
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.protocol import CACHED_VALUES, Design, has_local_access

# A round may add this many columns, or more once many are active.
_GROWTH = 64
# A column is a candidate once its gradient is this share of a threshold that is soon to come.
_NEAR = 0.6


class SparseTheta(NamedTuple):
    """The rows of `theta` for some `columns`, and then the intercept's. The others are 0."""

    columns: Indices
    values: Floats

    @classmethod
    def of(cls, theta: Floats) -> SparseTheta:
        return cls(np.arange(len(theta) - 1), theta)

    @property
    def support(self) -> Indices:
        used = self.values[:-1] != 0
        return self.columns.compress(used if used.ndim == 1 else used.any(axis=1))

    def dense(self, width: int) -> Floats:
        theta = np.zeros((width + 1, *self.values.shape[1:]))
        theta[self.columns], theta[-1] = self.values[:-1], self.values[-1]
        return theta


class WorkingSet:
    """The `penalised` columns, and after them the free ones. A model has a row for each of these
    `columns` and one for the intercept, so its first `cut` entries are those with a penalty."""

    def __init__(self, problem: GLMProblem, penalised: Indices) -> None:
        self.problem, self.penalised = problem, penalised
        self.columns: Indices = np.concatenate([penalised, problem.free.columns])
        self.classes = math.prod(problem.loss.outputs)
        self.cut, self.size = len(penalised) * self.classes, len(self.columns) * self.classes
        self.penalty = problem.penalty.on(penalised.repeat(self.classes))
        self.entries = np.arange(self.cut)
        self.matrix: Matrix | None = None
        design, columns = problem.design, self.columns
        self.unknowns = replace(problem.unknowns(columns), columns=columns)
        if has_local_access(design):
            self.matrix = _gathered(design, columns)
            own = fast_design(self.matrix, design.weights, design.centred, Workers(1))
            self.unknowns = replace(self.unknowns, design=own, columns=None)

    @cached_property
    def stored_values(self) -> float:
        design = self.unknowns.design
        return design.stored_values * len(self.columns) / design.shape[1]

    def taken(self, model: SparseTheta) -> Floats:
        return model.dense(self.problem.design.shape[1]).take(np.append(self.columns, -1), axis=0)

    def predictor(self, theta: Floats) -> Floats:
        eta, offset = self.unknowns.image(theta), self.problem.offset
        return eta if offset is None else eta + offset

    def penalty_value(self, alpha: float, theta: Floats) -> float:
        model = Models(np.array([alpha]), self.entries, theta.reshape(1, -1)[:, : self.cut])
        return float(self.penalty.value(model)[0])


def entry_alphas(problem: GLMProblem, gradient: Floats) -> Floats:
    """The `α` below which each column would leave 0, or 0 for one that has no penalty to beat."""
    entries = problem.entry_penalty.entry_penalties(gradient.ravel())
    if problem.loss.outputs:
        entries = entries.reshape(gradient.shape).max(axis=1)
    return np.asarray(entries * problem.penalised / problem.penalty.l1_ratio)


def chosen_columns(problem: GLMProblem, kept: Indices, nearness: Floats, fall: float) -> Indices:
    """The penalised of those `kept`, and the columns that are nearest to entering.

    Above a `nearness` of 1 a column should be in already. `α` is about to `fall` by that factor.
    """
    chosen = np.zeros(len(nearness), bool)
    chosen[kept] = True
    chosen &= problem.penalised
    active = int(np.count_nonzero(chosen))
    near = np.flatnonzero((nearness > _NEAR * fall) & ~chosen)
    violators = int(np.count_nonzero(nearness[near] > 1))
    count = max(_GROWTH, active // 2, min(2 * violators, 2 * active + _GROWTH))
    if len(near) > count:
        near = near[np.argpartition(nearness[near], -count)[-count:]]
    chosen[near if len(near) or active else np.argmax(nearness + problem.penalised)] = True
    room = np.count_nonzero(problem.penalised)
    if room <= max(_GROWTH, 1.3 * np.count_nonzero(chosen)):
        return np.flatnonzero(problem.penalised)
    columns = np.sort(problem.penalty.whole_groups(np.flatnonzero(chosen)))
    return columns[problem.penalised[columns]]


def _gathered(design: Design, columns: Indices) -> Matrix:
    """`Z[:, columns]`, but sparse columns are not centred."""
    rows, (values, indices, starts, _) = design.shape[0], design.local_columns(columns)
    if not design.is_sparse:
        return values.reshape(len(columns), rows).T
    S = sparse.csc_array((values, indices, starts.astype(indices.dtype)), (rows, len(columns)))
    return S.toarray() if rows * len(columns) <= max(CACHED_VALUES, 3 * len(values)) else S
