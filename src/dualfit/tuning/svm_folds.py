"""An SVM's values on held-out rows, for every `C` and fold at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualfit.arrays import Floats, Indices, Mask
from dualfit.compute.blas import serial_blas
from dualfit.compute.fused_gram import FusedGram, fast_gram
from dualfit.compute.workers import Workers, memory_budget
from dualfit.formulation import class_pairs
from dualfit.formulation.kernel_choice import chosen_kernel
from dualfit.formulation.programs import Program, SoftMargin, Tube
from dualfit.kernels import Custom, Linear
from dualfit.problems.gram import Gram, require_in_range
from dualfit.problems.targets import centred
from dualfit.solvers.box_grid import solve_grid
from dualfit.stopping import StoppingRule
from dualfit.tuning.folds import Sample

# SMO scans every variable at every step. Beyond this many, working sets are faster.
_MOST_VARIABLES = 12_000
# Folds stop at a violation of this many times `tol`: by default LIBSVM's 1e-3, in units of the
# targets' spread.
_VIOLATION_PER_TOL = 10
# Float32 serves while its rounding of `C·k(x, x)` stays well below the targets' spread.
_SINGLE_UP_TO = 2e4
# The arrays that `solve_grid` keeps for each problem, in bytes a variable.
_PROBLEM_BYTES = 80


@dataclass(frozen=True)
class HeldOut:
    """`coefficients` are by row, line of `dual_coef_`, cost and fold; `intercepts` by class pair,
    cost and fold. Only what is `solved`, by cost and fold, is of use."""

    gram: Gram
    runs: list[Indices]
    coefficients: Floats
    intercepts: Floats
    solved: Mask

    def values(self, fold: int, rows: Indices) -> Floats:
        """`f + b` by cost, row and class pair."""
        lines, costs = self.coefficients.shape[1:3]
        products = []
        for run in self.runs:
            a = self.coefficients[run, :, :, fold].reshape(len(run), -1)
            used = a.any(axis=1)
            product = self.gram.product(rows, run[used], a[used]).T
            products.append(product.reshape(lines, -1).T)
        values = class_pairs.by_pair(products) if len(products) > 1 else products[0]
        shifted = values.T.reshape(-1, costs, len(rows)) + self.intercepts[:, :, fold, None]
        return np.asarray(shifted.transpose(1, 2, 0))


def held_out(
    model: Any,
    sample: Sample,
    training: Floats,
    costs: Floats,
    rule: StoppingRule,
    workers: Workers,
) -> HeldOut | None:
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
    spread = spread_of(y, weights) if regression else 1.0
    largest = costs.max() * training.max() * np.abs(gram.diagonal).max()
    draft = None
    if isinstance(gram, FusedGram) and largest < _SINGLE_UP_TO * spread:
        draft = gram.in_float32()
    gram = draft or gram
    shape = (len(y), max(len(runs) - 1, 1), len(costs), len(training))
    needed = size * (size * (4 if draft else 8) + _PROBLEM_BYTES * len(costs) * len(training))
    threads = (memory_budget(model.cache_size) - 8 * int(np.prod(shape))) // needed
    if threads < 1:
        return None

    order, coefficients = np.argsort(costs), np.zeros(shape)
    violation = _VIOLATION_PER_TOL * rule.tol * spread

    def solve(task: tuple[Program, Indices, Indices, float]) -> tuple[Floats, Mask]:
        program, rows, lines, level = task
        folds = training[:, rows[program.owners]]
        a, b, solved = solve_grid(program.problem, costs[order], folds, violation, rule, workers)
        a = a.reshape(*b.shape, -1, len(rows)).sum(axis=2)
        coefficients[rows[:, None], lines[:, None], order] = a.transpose(2, 0, 1)
        return b + level, solved

    tasks = list(_tasks(model, gram, runs, y))
    with serial_blas():
        # A user's function may not be safe to call from two threads.
        found = workers.map(solve, tasks, 1 if isinstance(kernel, Custom) else threads)
    intercepts, solved = (np.array(part)[:, np.argsort(order)] for part in zip(*found, strict=True))
    return HeldOut(gram, runs, coefficients, intercepts, solved.all(axis=0))


def _tasks(
    model: Any, gram: Gram, runs: list[Indices], y: Any
) -> Iterator[tuple[Program, Indices, Indices, float]]:
    """Each problem at `C = 1`, its rows, their lines of `dual_coef_`, and what its `b` lacks."""
    if len(runs) == 1:
        rows = runs[0]
        tube = Tube(gram, rows, y[rows], np.ones(len(rows)), 1.0, model.epsilon)
        yield tube, rows, np.zeros_like(rows), tube.level
    for pair in class_pairs.pairs(len(runs)):
        rows = np.concatenate([runs[k] for k in pair])
        signs = np.where(y[rows] == pair[0], 1.0, -1.0)
        program = SoftMargin(gram, rows, signs, np.ones(len(rows)), 1.0)
        yield program, rows, class_pairs.line(y[rows], pair), 0.0


def spread_of(y: Floats, weights: Floats) -> float:
    return float(np.sqrt(weights @ centred(y, weights)[0] ** 2 / weights.sum())) or 1.0
