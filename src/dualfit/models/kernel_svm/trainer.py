"""Solves a kernel SVM's problems, sharing one kernel matrix, the threads, memory and time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from dualfit.core.arrays import Floats, Indices, Matrix, dot, sums_by
from dualfit.core.certificate import Status
from dualfit.core.errors import NotSeparableError
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers, memory_budget
from dualfit.inputs.duplicates import Merged
from dualfit.kernels import Custom, Kernel, Linear, Precomputed
from dualfit.models.kernel_svm.centring import Translation
from dualfit.models.kernel_svm.probability import calibration_folds
from dualfit.models.kernel_svm.programs import Program, Settings
from dualfit.models.kernel_svm.solvers import decomposition
from dualfit.models.kernel_svm.solvers.batched_pairs import Batch, batches, fit_batch
from dualfit.models.kernel_svm.solvers.decomposition import LARGEST_BLOCK, SMALL, KKTPoint
from dualfit.models.kernel_svm.solvers.small_problems import SmallSolver
from dualfit.models.kernel_svm.tasks import SVMFit, SVMTask
from dualfit.operators.dask.cluster import Cluster
from dualfit.operators.dask.independent_fits import fit_each, leaves_process
from dualfit.operators.gram.cluster import on_cluster
from dualfit.operators.gram.column_cache import ColumnCache
from dualfit.operators.gram.fused import FusedGram, fast_gram
from dualfit.operators.gram.protocol import Gram, capabilities, is_convex, require_in_range

# A block in float64, and the Cholesky factor of its Newton steps.
_BLOCK_ENTRY_BYTES = 16
_SMALLEST_BLOCK = 128
# Where nearly all of this many rows are free, one block of them all beats dozens of large ones.
_WHOLE_BLOCK = 9600
# Above this cost per kernel value, reading a column back from memory beats computing it again.
_WORTH_CACHING = 150
# The solver stops a little inside `tol`, so that scaling the model or checking it in another
# order of summation cannot tip it over.
_INSIDE = 0.99
# Decision values that only calibrate a sigmoid need no more than this relative gap.
_FOLD_TOL = 1e-3


class Trainer:
    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        settings: Settings,
        workers: Workers,
        cache_size: float | None,
    ) -> None:
        self.kernel, self._X, self.settings, self._workers = kernel, X, settings, workers
        self._budget, self._cache_size = memory_budget(cache_size), cache_size
        self._cluster = Cluster.chosen()
        if math.isinf(settings.C) and kernel.is_psd is False:
            raise ValueError(
                f"C=inf needs a positive semidefinite kernel, which {kernel} is not: without one "
                "there is no margin to maximise. Use a finite C, or another kernel."
            )
        self._is_linear = type(kernel) is Linear and settings.kind in ("SVC", "SVR")
        self._idle: list[SmallSolver] = []  # Their memory serves one batch after another.

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process it starts afresh, with the threads and the memory there."""
        return Trainer, (self.kernel, self._X, self.settings, self._workers, self._cache_size)

    @cached_property
    def gram(self) -> Gram:
        X = self._translation.rows if self._translation else self._X
        gram = fast_gram(self.kernel, X, X, self._workers)
        require_in_range(gram)
        return on_cluster(gram, self.kernel, X, self._cluster)

    @cached_property
    def _translation(self) -> Translation | None:
        moves = type(self.kernel) is Linear and self.settings.kind in ("NuSVC", "NuSVR")
        return Translation.of(self._X) if moves else None

    def merged(self, y: Floats | Indices, weights: Floats) -> Merged:
        """The rows of positive weight, with equal ones as one."""
        rows = np.flatnonzero(weights)
        if isinstance(self.kernel, Precomputed) or (self._X.dtype, self._X.ndim) != (np.float64, 2):
            return Merged.none(rows)
        return Merged.find(self._X, y, rows)

    def folds(self, merged: Merged, labels: Indices, weights: Floats, random: Any) -> Floats:
        """Those that calibrate probabilities."""
        present = np.bincount(merged.leaders, minlength=len(labels)).astype(float)
        distinct = len(self.merged(np.zeros(len(labels)), present).leaders)
        return calibration_folds(merged, labels, weights, distinct, random)

    def train(self, tasks: Sequence[SVMTask], rule: StoppingRule) -> list[SVMFit]:
        """Each task gets a part of the time, and what some leave over goes to the others."""
        results = self._train_small(tasks, rule)
        waiting = [k for k in range(len(tasks)) if k not in results or results[k].unfinished]
        while waiting:
            resumed = [_resumed(tasks[k], results.get(k)) for k in waiting]
            results.update(zip(waiting, self._each(resumed, rule), strict=True))
            waiting = [] if rule.out_of_time else [k for k in waiting if results[k].unfinished]
        return [results[k] for k in range(len(tasks))]

    def _train_small(self, tasks: Sequence[SVMTask], rule: StoppingRule) -> dict[int, SVMFit]:
        """What the solver of small problems makes of the tasks that it can take."""
        soft = self.settings.kind == "SVC" and math.isfinite(self.settings.C)
        plain = soft and self.kernel.is_psd and not self._is_linear and rule.violation is None
        # A lone task would gain a millisecond or two, and pay seconds of compilation for it.
        if not (len(tasks) > 1 and plain and capabilities(self.gram).has_loop):
            return {}
        work, threads = batches(tasks, capabilities(self.gram).cost, self._budget)
        if leaves_process(tasks):
            sizes = {k: batch.size for batch in work for k in batch.tasks}
            jobs = [(task, sizes.get(k)) for k, task in enumerate(tasks)]
            return dict(enumerate(fit_each(self._train_alone, jobs, rule, shares=len(jobs))))
        rule = rule.with_time_share(0.5)
        parts = self._workers.map(lambda batch: self._train_batch(batch, rule), work, threads)
        self._idle.clear()
        return {index: fit for part in parts for index, fit in part.items()}

    def _train_alone(self, job: tuple[SVMTask, int | None], rule: StoppingRule) -> SVMFit:
        """All that a task would go through at home, in its one trip to another process."""
        task, size = job
        tried = self._train_batch(Batch({0: task}, size), rule).get(0) if size else None
        if tried and not tried.unfinished:
            return tried
        return self._train_quietly(_resumed(task, tried), rule)

    def _train_batch(self, batch: Batch, rule: StoppingRule) -> dict[int, SVMFit]:
        if rule.out_of_time:
            return {}
        try:
            solver = self._idle.pop()
        except IndexError:
            gram_float32 = self._gram_float32 if batch.size > SMALL else None
            solver = SmallSolver(cast(FusedGram, self.gram), gram_float32, batch.size)
        with np.errstate(over="ignore", invalid="ignore"):
            found = fit_batch(solver, batch, self.settings.C, rule)
        self._idle.append(solver)
        rule.show(max(fit.certificate.relative_gap for fit in found.values()))
        return found

    def _each(self, tasks: Sequence[SVMTask], rule: StoppingRule) -> list[SVMFit]:
        if leaves_process(tasks):
            return fit_each(self._train_quietly, tasks, rule, shares=len(tasks))
        # Many small problems are best given a thread each, and a few large ones all threads in
        # turn. A user's function may not be safe to call from two threads.
        threads = self._workers.count
        if len(tasks) < 2 * threads or isinstance(self.kernel, Custom):
            threads = 1
        if not self._is_linear or rule.violation is not None:
            needed = max(self._plan(len(task.y))[2] for task in tasks)
            threads = max(1, min(threads, self._budget // needed))

        def train(index: int) -> SVMFit:
            own = rule.with_time_share(threads / (len(tasks) - index))
            return self._train_quietly(tasks[index], own)

        return self._workers.map(train, range(len(tasks)), threads)

    def _train_quietly(self, task: SVMTask, rule: StoppingRule) -> SVMFit:
        with np.errstate(over="ignore", invalid="ignore"):
            result = self._train(task, replace(rule, max_iter=rule.max_iter - task.spent))
        return replace(result, iterations=task.spent + result.iterations)

    @cached_property
    def _gram_float32(self) -> FusedGram | None:
        return cast(FusedGram | None, capabilities(self.gram).in_float32())

    def _plan(self, rows: int) -> tuple[int, int, int]:
        """The largest block, the number of columns to cache, and the bytes that both take."""
        single = self._gram_float32 if rows > SMALL else None
        cached = single is not None and single.cost > _WORTH_CACHING
        columns = min(self._budget // 2 // (4 * rows), rows) if cached else 0
        if columns < SMALL:
            columns = 0
        side = math.isqrt((self._budget - 4 * rows * columns) // _BLOCK_ENTRY_BYTES)
        largest = max(rows, LARGEST_BLOCK) if rows <= min(side, _WHOLE_BLOCK) else LARGEST_BLOCK
        side = max(min(side, largest, columns if 0 < columns < rows else 2 * rows), _SMALLEST_BLOCK)
        return side, columns, side**2 * _BLOCK_ENTRY_BYTES + 4 * rows * columns

    def _train(self, task: SVMTask, rule: StoppingRule) -> SVMFit:
        if math.isinf(self.settings.C):
            self._refuse_contradictions(task)
        try:
            result = (self._train_linear if self._is_linear else self._train_dual)(task, rule)
        except NotSeparableError as error:
            witness = sums_by(task.merged.leaders, error.witness, self._X.shape[0])
            raise NotSeparableError(witness, error.distance) from None
        if not self._is_linear or rule.violation is None:
            return result
        # That rule is about the multipliers, so the dual solver takes the last few steps.
        last = self._train_dual(replace(task, start=result.coefficients, folds=None), rule)
        steps = result.iterations + last.iterations
        return replace(last, iterations=steps, held_out=result.held_out)

    def _train_linear(self, task: SVMTask, rule: StoppingRule) -> SVMFit:
        """With an unknown per column, which is faster and far better conditioned."""
        # The linear solvers are slow to import, and other kernels do without them.
        from dualfit.models.kernel_svm.solvers.linear_kernel import solve_linear_svm

        merged, settings = task.merged, self.settings
        X, costs = self._X[merged.leaders], settings.C * merged.add(task.weights)
        epsilon = settings.epsilon if settings.kind == "SVR" else None
        start = merged.add(task.start) if task.start.any() else None
        fit = solve_linear_svm(X, task.y, costs, rule, epsilon, self._workers, start)
        (coef, intercept, a), certificate = fit.point, fit.certificate(rule.tol)
        decisions, held_out = X @ coef + intercept, None
        if task.folds is not None:
            rule = replace(rule, tol=_FOLD_TOL, bar=None)

            def without(fraction: Floats) -> Floats:
                kept = np.flatnonzero(fraction)
                data = (X[kept], task.y[kept], costs[kept] * fraction[kept])
                part = solve_linear_svm(*data, rule, None, self._workers, (a * fraction)[kept])
                return np.asarray(X @ part.point.coef + part.point.intercept)

            held_out = _held_out(task, decisions, without)
        return SVMFit(
            merged.distribute(a, settings.C * task.weights),
            intercept,
            decisions[merged.inverse],
            math.sqrt(dot(coef, coef)),
            certificate,
            fit.iterations,
            held_out,
            coef,
        )

    def _train_dual(self, task: SVMTask, rule: StoppingRule) -> SVMFit:
        merged, rows = task.merged, task.merged.leaders
        program = self.settings.program(self.gram, rows, task.y, merged.add(task.weights))
        block_size, columns, _ = self._plan(len(rows))
        gram_float32: Gram | None = self._gram_float32 if len(rows) > SMALL else None
        if columns and self._gram_float32 is not None:
            gram_float32 = ColumnCache(self._gram_float32, rows, columns)
        solution = decomposition.solve(
            program.problem,
            program.variables(merged.add(task.start)),
            replace(rule, tol=_INSIDE * rule.tol),
            block_size,
            gram_float32,
            convex=self.kernel.is_psd is not False,
        )
        point, ended = solution.point, solution.ended
        a, gradient = point.a, point.gradient + point.gradient_error
        if not np.isfinite(gradient).all():
            raise ValueError("The fit overflows float64. Scale X and y, or lower C.")
        if not is_convex(self.kernel, self.gram, rows, program.problem.rows[a != 0]):
            ended = Status.NONCONVEX
        if ended is Status.STALLED:
            program.refuse_if_degenerate(a, gradient)
        # Rescaling a model to close its gap would change the violation.
        model = program.model(a, gradient, point.b, math.inf if rule.violation else rule.tol)
        coef, intercept, held_out = None, model.intercept, None
        if moved := self._translation:
            coef = moved.rows[rows].T @ model.coefficients
            intercept = moved.moved_intercept(-coef, model.intercept)
            model = model._replace(intercept=moved.moved_intercept(coef, intercept))
        elif isinstance(self.kernel, Linear):
            coef = self._X[rows].T @ model.coefficients
        if task.folds is not None:
            without = partial(_refitted, program, point, rule, block_size, gram_float32)
            held_out = _held_out(task, model.values + model.intercept, without)
        return SVMFit(
            merged.distribute(model.coefficients, task.weights * model.cap),
            intercept,
            model.values[merged.inverse] + model.intercept,
            math.sqrt(abs(dot(model.coefficients, model.values))),
            program.point(model).bounds().certificate(rule.tol, ended),
            solution.iterations,
            held_out,
            coef,
            point.violation,
        )

    def _refuse_contradictions(self, task: SVMTask) -> None:
        """No kernel separates a row from its copy in the other class."""
        count, rows = self._X.shape[0], task.merged.leaders
        alike = self.merged(np.zeros(count), np.bincount(rows, minlength=count).astype(float))
        if len(twice := np.flatnonzero(np.diff(alike.inverse) == 0)):
            witness = np.bincount(alike.rows[twice[0] :][:2], minlength=count).astype(float)
            raise NotSeparableError(witness, 0.0)


def _resumed(task: SVMTask, earlier: SVMFit | None) -> SVMTask:
    if earlier is None or not np.isfinite(earlier.coefficients).all():
        return task
    return replace(task, start=earlier.coefficients, spent=earlier.iterations)


def _held_out(task: SVMTask, decisions: Floats, without: Callable[[Floats], Floats]) -> Floats:
    """Each fold's decision values, by a classifier `without` it, given the part kept of each row.

    A fold that holds all of a class cannot be spared, and takes the whole problem's `decisions`.
    """
    assert task.folds is not None
    values = np.tile(decisions, (len(task.folds), 1))
    for fold, fraction in enumerate(1 - task.folds / task.folds.sum(axis=0)):
        if fraction.min() < 1 and len(np.unique(task.y[fraction > 0])) == 2:
            values[fold] = without(fraction)
    return values


def _refitted(
    program: Program,
    point: KKTPoint,
    rule: StoppingRule,
    block_size: int,
    gram_float32: Gram | None,
    fraction: Floats,
) -> Floats:
    """The decision values of the rows that keep less than their whole weight.

    The fit starts from the whole problem's solution and gradient, and shares its cached columns.
    """
    whole, kept, values = program.problem, fraction[program.owners], np.zeros(len(fraction))
    rule = replace(rule, tol=_FOLD_TOL, bar=None)
    room = whole.upper - whole.lower
    left = min(dot(room[g], kept[g]) / room[g].sum() for g in whole.groups)
    totals = tuple(left * total for total in whole.totals)
    problem = replace(whole, lower=whole.lower * kept, upper=whole.upper * kept, totals=totals)
    a, b = decomposition.adjust(problem, point, rule, block_size, gram_float32)
    left_out, support = np.flatnonzero(kept < 1), np.flatnonzero(a)
    # With an intercept per class, the margin is half their difference.
    margin = next((m for m in (np.ptp(b) / 2, np.ptp(point.b) / 2) if m > 0), 1.0)
    working = whole.with_gram(gram_float32 or whole.gram)
    decisions = working.product(left_out, support, a[support]) + b.mean()
    values[program.owners[left_out]] = decisions / margin
    return values
