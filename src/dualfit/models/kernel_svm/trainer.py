"""Solves a kernel SVM's problems, sharing one kernel matrix, the threads, memory and time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask, Matrix, dot, sums_by
from dualfit.core.certificate import Status
from dualfit.core.errors import NotSeparableError
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers, memory_budget
from dualfit.inputs.duplicates import Merged
from dualfit.inputs.empty_columns import UsedColumns
from dualfit.kernels import Kernel, Linear, Precomputed
from dualfit.kernels.algebra import calls_user
from dualfit.models.kernel_svm.centring import Translation
from dualfit.models.kernel_svm.probability import (
    FOLD_TOL,
    calibration_folds,
    held_out_sigmoids,
    kept_fractions,
)
from dualfit.models.kernel_svm.programs import Program, Settings, zero_bounds
from dualfit.models.kernel_svm.solvers import decomposition
from dualfit.models.kernel_svm.solvers.batched_pairs import (
    SCAN_COST,
    WORK_PER_BATCH,
    Batch,
    BatchFitter,
    all_pass_as_convex,
    batches,
    most_rows,
)
from dualfit.models.kernel_svm.solvers.cautious import cautious_model
from dualfit.models.kernel_svm.solvers.decomposition import LARGEST_BLOCK, SMALL, KKTPoint
from dualfit.models.kernel_svm.solvers.small_problems import SmallSolver
from dualfit.models.kernel_svm.solvers.zero_optimum import low_rank_rows, vanishing_point
from dualfit.models.kernel_svm.tasks import SVMFit, SVMFits, SVMTask, SVMTasks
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
# A matrix that no loop can compute is stored for the batches, up to this many rows.
_MOST_STORED = 4096
# Beyond this many rows, and as many as there are columns, the linear solvers beat a batch.
_LINEAR_ROWS = 600
# Tasks of fewer rows spend their time in Python, where threads only get in each other's way.
_THREADED_ROWS = 500


class _Small(NamedTuple):
    """What all the batches of a fit share: the most rows of a task, and whether every task is
    already known to pass `is_convex`."""

    size: int
    convex: bool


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
        self.columns = UsedColumns(None, 0)  # Those that a result's `coef` is for.
        if type(kernel) is Linear:
            self.columns = UsedColumns.of(X)
            self._X = self.columns.narrowed(X)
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

    def train(self, tasks: SVMTasks, rule: StoppingRule) -> SVMFits:
        """Each task gets a part of the time, and what some leave over goes to the others."""
        fits = SVMFits(tasks.lengths, self._X.shape[1] if isinstance(self.kernel, Linear) else 0)
        self._train_small(tasks, fits, rule)
        while len(waiting := np.flatnonzero(~(fits.begun if rule.out_of_time else fits.finished))):
            self._each(tasks, fits, waiting, rule)
        for k in np.flatnonzero(~fits.finished):
            if fits.certificates[k].status is Status.STALLED:  # It never had its second turn.
                fits.certificates[k] = replace(fits.certificates[k], status=Status.TIME_LIMIT)
        return fits

    def _train_small(self, tasks: SVMTasks, fits: SVMFits, rule: StoppingRule) -> None:
        """What the solver of small problems makes of the tasks that it can take."""
        if rule.violation is not None or not len(chosen := self._small_tasks(tasks)):
            return
        sizes, convex = tasks.sizes[chosen], bool(self.kernel.is_psd)
        if self.kernel.is_psd is None and self._stored is not None:
            convex = all_pass_as_convex(self._stored, tasks)
        small = _Small(int(sizes.max()), convex)
        if leaves_process(range(len(tasks))):
            inside = np.isin(np.arange(len(tasks)), chosen)
            jobs = [(task, small if inside[k] else None) for k, task in enumerate(tasks)]
            for k, fit in enumerate(fit_each(self._train_alone, jobs, rule, shares=len(jobs))):
                fits[k] = fit
            return
        work, threads = batches(chosen, sizes, self._batch_cost, self._budget)
        rule = rule.with_time_share(1.0 if len(chosen) == len(tasks) else 0.5)

        def train(part: Indices) -> None:
            fits.put(part, self._train_batch(Batch.of(tasks, part), small, rule))

        self._workers.map(train, work, threads)
        self._idle.clear()

    def _small_tasks(self, tasks: SVMTasks) -> Indices:
        kind, lone = self.settings.kind, len(tasks) == 1
        if not kind.endswith("SVC") or math.isinf(self.settings.C):
            return np.empty(0, np.intp)
        # Two groups need their whole block in float64. A lone task would leave threads idle.
        most = SMALL if lone or kind == "NuSVC" else math.inf
        if lone and kind == "NuSVC" and type(self.kernel) is Linear:
            most = 0  # `_zero_fit` should have the first look.
        if self._is_linear:
            most = min(most, max(_LINEAR_ROWS, self._X.shape[1]))
        if not (tasks.sizes <= most).any() or not self._suits_batches(lone):
            return np.empty(0, np.intp)
        most = min(most, most_rows(self._batch_cost, self._budget))
        if lone:
            most = min(most, math.sqrt(WORK_PER_BATCH / (self._batch_cost + SCAN_COST)))
        return np.flatnonzero(tasks.sizes <= most)

    def _suits_batches(self, lone: bool) -> bool:
        """Whether compiled code can get at the kernel's values."""
        if self._is_linear and (self._workers.device or (self._cluster and lone)):
            return False
        try:
            has_loop = capabilities(self.gram).has_loop
        except ValueError:
            if self._is_linear:  # The linear solvers take rows whose products would overflow.
                return False
            raise
        return has_loop or ((not lone or self._X.shape[0] <= SMALL) and self._stored is not None)

    @cached_property
    def _stored(self) -> Floats | None:
        """The whole kernel matrix in C order, if it is at hand or cheap to keep."""
        X, count = self._X, self._X.shape[0]
        given = isinstance(self.kernel, Precomputed) and isinstance(X, np.ndarray)
        if given and X.dtype == np.float64 and X.flags.c_contiguous and X.flags.aligned:
            return np.asarray(X)
        wanted = given or capabilities(self.gram).worth_storing
        if not wanted or count > _MOST_STORED or 32 * count**2 > self._budget:
            return None
        return np.ascontiguousarray(self.gram.block(np.arange(count), np.arange(count)), float)

    @property
    def _batch_cost(self) -> float:
        own = capabilities(self.gram)
        return own.cost if own.has_loop else SCAN_COST

    def _train_alone(self, job: tuple[SVMTask, _Small | None], rule: StoppingRule) -> SVMFit:
        """All that a task would go through at home, in its one trip to another process."""
        task, small = job
        if small is None or not self._suits_batches(lone=False):
            return self._train_quietly(task, rule)
        tried = self._train_batch(Batch.of(SVMTasks(task), np.array([0])), small, rule)
        return (
            tried[0] if tried.finished[0] else self._train_quietly(_resumed(task, tried, 0), rule)
        )

    def _train_batch(self, batch: Batch, small: _Small, rule: StoppingRule) -> SVMFits:
        try:
            solver = self._idle.pop()
        except IndexError:
            solver = self._small_solver(small.size)
        linear = None
        if isinstance(self.kernel, Linear):
            linear = self._translation or Translation(self._X, np.zeros(self._X.shape[1]))
        with np.errstate(all="ignore"):
            fitter = BatchFitter(self.settings, self.gram, linear)
            found = fitter.fit(solver, batch, self._convex_tasks(batch, small), rule)
        self._idle.append(solver)
        return found

    def _small_solver(self, size: int) -> SmallSolver:
        groups = 2 if self.settings.kind == "NuSVC" else 1
        if not capabilities(self.gram).has_loop:
            return SmallSolver(cast(Floats, self._stored), None, size, groups)
        gram_float32 = self._gram_float32 if size > SMALL else None
        return SmallSolver(cast(FusedGram, self.gram), gram_float32, size, groups)

    def _convex_tasks(self, batch: Batch, small: _Small) -> Mask:
        if small.convex or self.kernel.is_psd is False:
            return np.full(len(batch.sizes), small.convex)
        gram = self.gram
        if (K := self._stored) is not None:  # A user's function may not be safe in two threads.
            gram = fast_gram(Precomputed(), K, K, self._workers)
        each = np.split(batch.task.merged.leaders, np.cumsum(batch.sizes)[:-1])
        return np.array([is_convex(self.kernel, gram, rows, rows) for rows in each])

    def _each(self, tasks: SVMTasks, fits: SVMFits, chosen: Indices, rule: StoppingRule) -> None:
        if leaves_process(range(len(chosen))):
            jobs = [_resumed(tasks[k], fits, k) for k in chosen]
            found = fit_each(self._train_quietly, jobs, rule, shares=len(jobs))
            for k, fit in zip(chosen, found, strict=True):
                fits[k] = fit
            return
        # Many problems are best given a thread each, and a few large ones all threads in turn.

        threads, size = self._workers.count, int(tasks.sizes[chosen].max())
        if len(chosen) < 2 * threads or size < _THREADED_ROWS or calls_user(self.kernel):
            threads = 1
        if threads > 1 and (not self._is_linear or rule.violation is not None):
            needed = max(self._plan(rows)[2] for rows in set(tasks.sizes[chosen].tolist()))
            threads = max(1, min(threads, self._budget // needed))

        def train(index: int) -> None:
            k, own = int(chosen[index]), rule.with_time_share(threads / (len(chosen) - index))
            if not (fits.begun[k] and rule.out_of_time):
                fits[k] = self._train_quietly(_resumed(tasks[k], fits, k), own)

        self._workers.map(train, range(len(chosen)), threads)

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
        cached = single is not None and single.has_loop and single.cost > _WORTH_CACHING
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
        return replace(last, iterations=steps, sigmoid=result.sigmoid)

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
        decisions, sigmoid = X @ coef + intercept, None
        if task.folds is not None:
            rule = replace(rule, tol=FOLD_TOL, bar=None)

            def without(fraction: Floats) -> Floats:
                kept = np.flatnonzero(fraction)
                data = (X[kept], task.y[kept], costs[kept] * fraction[kept])
                part = solve_linear_svm(*data, rule, None, self._workers, (a * fraction)[kept])
                return np.asarray(X @ part.point.coef + part.point.intercept)

            sigmoid = _sigmoid(task, decisions, without)
        return SVMFit(
            merged.distribute(a, settings.C * task.weights),
            intercept,
            decisions[merged.inverse],
            math.sqrt(dot(coef, coef)),
            certificate,
            fit.iterations,
            sigmoid,
            coef,
        )

    def _train_dual(self, task: SVMTask, rule: StoppingRule) -> SVMFit:
        merged, rows = task.merged, task.merged.leaders
        program = self.settings.program(self.gram, rows, task.y, merged.add(task.weights))
        if zero := self._zero_fit(task, program, rule):
            return zero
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
        bounds, steps = program.point(model).bounds(), solution.iterations
        if ended is Status.STALLED and not (rule.violation or bounds.meets(rule.tol)):
            left = replace(rule, max_iter=rule.max_iter - steps)
            other, more = cautious_model(program, a, model.intercept, bounds, left, block_size)
            model, steps = other or model, steps + more
            bounds, ended = program.point(model).bounds(), rule.limit_reached(steps) or ended
        coef, intercept, sigmoid = None, model.intercept, None
        if moved := self._translation:
            coef = moved.rows[rows].T @ model.coefficients
            intercept = moved.moved_intercept(-coef, model.intercept)
            model = model._replace(intercept=moved.moved_intercept(coef, intercept))
            bounds = program.point(model).bounds()
        elif isinstance(self.kernel, Linear):
            coef = self._X[rows].T @ model.coefficients
        if task.folds is not None:
            without = partial(_refitted, program, point, rule, block_size, gram_float32)
            sigmoid = _sigmoid(task, model.values + model.intercept, without)
        return SVMFit(
            merged.distribute(model.coefficients, task.weights * model.cap),
            intercept,
            model.values[merged.inverse] + model.intercept,
            math.sqrt(abs(dot(model.coefficients, model.values))),
            bounds.certificate(rule.tol, ended),
            steps,
            sigmoid,
            coef,
            point.violation,
        )

    def _zero_fit(self, task: SVMTask, program: Program, rule: StoppingRule) -> SVMFit | None:
        """The model `f = 0`, if it is found to be the best. As a classifier it is refused."""
        kind, problem = self.settings.kind, program.problem
        linear = type(self.kernel) is Linear
        # LIBSVM's files have no `coef_`, and so cannot state an exact 0.
        if linear and (kind == "NuSVC" or (kind == "OneClassSVM" and rule.violation is None)):
            X = (self._translation.rows if self._translation else self._X)[problem.rows]
        elif kind == "NuSVC" and task.spent and len(problem) <= SMALL and self.kernel.is_psd:
            X = low_rank_rows(problem)  # SMO has crawled, so this is worth its cost.
        else:
            return None
        a, steps = vanishing_point(problem, X, rule)
        if a is None:
            return None
        if kind == "NuSVC":
            program.refuse_if_degenerate(a, -(X @ (X.T @ a)) if linear else problem.gradient(a))
            return None
        if not ((bounds := zero_bounds(problem, X, a)) and bounds.meets(rule.tol)):
            return None
        model = (task.merged.distribute(a, task.weights), 0.0, np.zeros(len(task.weights)), 0.0)
        certificate = bounds.certificate(rule.tol, Status.STALLED)
        return SVMFit(*model, certificate, steps, coef=np.zeros(X.shape[1]))

    def _refuse_contradictions(self, task: SVMTask) -> None:
        """No kernel separates a row from its copy in the other class."""
        count, rows = self._X.shape[0], task.merged.leaders
        alike = self.merged(np.zeros(count), np.bincount(rows, minlength=count).astype(float))
        if len(twice := np.flatnonzero(np.diff(alike.inverse) == 0)):
            witness = np.bincount(alike.rows[twice[0] :][:2], minlength=count).astype(float)
            raise NotSeparableError(witness, 0.0)


def _resumed(task: SVMTask, fits: SVMFits, k: int) -> SVMTask:
    if not (fits.begun[k] and np.isfinite((earlier := fits[k]).coefficients).all()):
        return task
    return replace(task, start=earlier.coefficients, spent=earlier.iterations)


def _sigmoid(task: SVMTask, decisions: Floats, without: Callable[[Floats], Floats]) -> Floats:
    """From each fold's values by a classifier `without` it, given the part kept of each row."""
    assert task.folds is not None
    sizes = np.array([len(task.y)])
    folds = zip(*kept_fractions(task.folds, task.y, sizes), strict=True)
    values = np.array([without(fraction) if wanted[0] else decisions for fraction, wanted in folds])
    return np.asarray(held_out_sigmoids(values, task.y, task.folds, sizes)[0])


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
    rule = replace(rule, tol=FOLD_TOL, bar=None)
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
