"""An SVM's values on held-out rows, for every `C` and fold at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers, memory_budget
from dualfit.inputs import class_pairs
from dualfit.kernels import Linear
from dualfit.kernels.algebra import calls_user
from dualfit.kernels.by_name import chosen_kernel
from dualfit.models.base.targets import centred
from dualfit.models.kernel_svm.programs import Program, SoftMargin, Tube
from dualfit.models.kernel_svm.solvers.cost_grid import solve_grid
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.gram.protocol import Gram, capabilities, require_in_range
from dualfit.selection.folds import Sample

# SMO scans every variable at every step. Beyond this many, working sets are faster.
_MOST_VARIABLES = 12_000
# Folds stop at a violation of these many times `tol`, in standard deviations of the targets. The
# first is for a small `C`, where the function is small too.
_VIOLATION_PER_TOL = (10, 100)
# Float32 serves while its rounding of `C·k(x, x)` stays well below the targets' deviation, and
# below the violation that `tol` asks for.
_SINGLE_UP_TO, _SINGLE_PER_TOL = 2e4, 2e8
# The smaller blocks that one fold copies, as a fraction of the whole one.
_COPIES = 0.45


@dataclass(frozen=True)
class FoldModels:
    """`coefficients` are by fold, line of `dual_coef_`, cost and row; `intercepts` by fold, class
    pair and cost. Both are multiples of `unit`. Each of `runs` has the rows of one class, or
    else there is one pair and one run."""

    gram: Gram
    runs: Sequence[Indices]
    coefficients: Floats
    intercepts: Floats
    unit: float

    def solved(self, fold: int) -> Indices:
        """The costs whose values are of use."""
        return np.flatnonzero(~np.isnan(self.intercepts[fold]).any(axis=0))

    def values(self, fold: int, rows: Indices) -> Floats:
        """`f + b` by cost, row and class pair."""
        lines, costs = self.coefficients.shape[1:3]
        products = []
        for run in self.runs:
            a = self.coefficients[fold].reshape(lines * costs, -1)[:, run]
            used = a.any(axis=0)
            product = self.gram.product(rows, run[used], a[:, used].T).T
            products.append(product.reshape(lines, -1).T)
        values = class_pairs.by_pair(products) if len(products) > 1 else products[0]
        values = values.T.reshape(-1, costs, len(rows))
        values += self.intercepts[fold, :, :, None]
        return np.asarray(self.unit * values.transpose(1, 2, 0))


def held_out_bytes(model: Any, sample: Sample, folds: int, costs: int) -> float:
    """The memory in which `held_out` is sure to solve all folds of a class pair at once."""
    X, y, _ = sample
    counts = [len(y)] * 2 if hasattr(model, "epsilon") else np.unique(y, return_counts=True)[1]
    if (size := int(np.sort(counts)[-2:].sum())) > _MOST_VARIABLES:
        return math.inf
    coefficients = folds * max(len(counts) - 1, 1) * costs * len(y)
    return float(8 * (size * size * (1 + _COPIES * folds) + coefficients + 2 * X.size))


def held_out(
    model: Any,
    sample: Sample,
    training: Floats,
    costs: Floats,
    rule: StoppingRule,
    workers: Workers,
) -> FoldModels | None:
    """For an `SVR`, or an `SVC` whose `sample.y` numbers the classes from 0. Each row of `training`
    holds a fold's weights. Gives `None` where the model's own solver is the better way."""
    X, y, weights = sample
    kernel = chosen_kernel(model.kernel, model.gamma, model.degree, model.coef0, X, weights)
    regression = hasattr(model, "epsilon")
    labels = np.where(training.any(axis=0), 0 if regression else y, -1)
    runs = [np.flatnonzero(labels == k) for k in range(1 if regression else y.max() + 1)]
    size = sum(sorted(map(len, runs * 2 if regression else runs))[-2:])
    if type(kernel) is Linear or size > _MOST_VARIABLES:
        return None

    kernel.check_rows(X)
    gram = fast_gram(kernel, X, X, workers)
    require_in_range(gram)
    std, unit = 1.0, 1.0
    if regression:  # Targets may be beyond float32's range. A power of two changes no digit.
        std, exponent = math.frexp(weighted_std(y, weights))
        unit = 2.0**exponent
        y, costs = y / unit, costs / unit
    largest_term = training.max() * np.abs(gram.diagonal).max()  # Of a row in f, at C = 1.
    gram_float32, limit = None, min(_SINGLE_UP_TO, _SINGLE_PER_TOL * rule.tol)
    if costs.max() * largest_term < limit * std:
        gram_float32 = capabilities(gram).in_float32()
    gram = gram_float32 or gram
    shape = (len(training), max(len(runs) - 1, 1), len(costs), len(y))
    room = memory_budget(model.cache_size) - 8 * math.prod(shape)
    blocks = room / (size * size * (4 if gram_float32 else 8))
    if (at_once := min(int((blocks - 1) / _COPIES), workers.count, len(training))) < 1:
        return None
    threads = max(int(blocks / (1 + _COPIES * at_once)), 1)

    order, coefficients = np.argsort(costs), np.zeros(shape)
    low, high = _VIOLATION_PER_TOL
    violations = rule.tol * np.clip(high * largest_term * costs[order], low * std, high * std)

    def solve(task: tuple[Program, Indices, Indices, float]) -> Floats:
        program, rows, lines, level = task
        folds = training[:, rows[program.owners]]
        a, b = solve_grid(program.problem, costs[order], violations, folds, rule, workers, at_once)
        a = a.reshape(*b.shape, -1, len(rows)).sum(axis=2)
        coefficients[:, lines, order[:, None], rows] = a
        return np.asarray(b[:, np.argsort(order)] + level)

    threads = 1 if calls_user(kernel) else threads
    intercepts = workers.map(solve, list(_tasks(model, gram, runs, y, unit)), threads)
    runs = [np.concatenate(runs)] if len(runs) == 2 else runs  # One pair needs one product.
    return FoldModels(gram, runs, coefficients, np.stack(intercepts, axis=1), unit)


def _tasks(
    model: Any, gram: Gram, runs: Sequence[Indices], y: Any, unit: float
) -> Iterator[tuple[Program, Indices, Indices, float]]:
    """Each problem at `C = 1`, its rows, their lines of `dual_coef_`, and what its `b` lacks."""
    if len(runs) == 1:
        rows = runs[0]
        tube = Tube(gram, rows, y[rows], np.ones(len(rows)), 1.0, model.epsilon / unit)
        yield tube, rows, np.zeros_like(rows), tube.level
    for pair in class_pairs.pairs(len(runs)):
        rows = np.concatenate([runs[k] for k in pair])
        signs = np.where(y[rows] == pair[0], 1.0, -1.0)
        program = SoftMargin(gram, rows, signs, np.ones(len(rows)), 1.0)
        yield program, rows, class_pairs.line(y[rows], pair), 0.0


def weighted_std(y: Floats, weights: Floats) -> float:
    return float(np.sqrt(weights @ centred(y, weights)[0] ** 2 / weights.sum())) or 1.0
