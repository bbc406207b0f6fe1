"""From the rows of a LIBSVM file to a `LibsvmModel`, with the trainer that the estimators use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.cli.libsvm.folds import draw_folds, labels_in_order
from dualfit.core.arrays import Floats, Indices, dense, sums_by
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.class_pairs import Classes
from dualfit.io.libsvm.model import LibsvmModel, serials
from dualfit.kernels import Kernel, Precomputed
from dualfit.models.kernel_svm.probability import libsvm_sigmoids
from dualfit.models.kernel_svm.programs import Settings
from dualfit.models.kernel_svm.tasks import PairTasks, SVMFits, SVMTask, SVMTasks
from dualfit.models.kernel_svm.trainer import Trainer

# The estimators' default. Here it only sets the scale of the solver's aims.
_TOL = 1e-4
# As in LIBSVM, a regression's errors are measured on this many folds, and those beyond this many
# standard deviations are left out.
_ERROR_FOLDS, _OUTLIER = 5, 5


@dataclass(frozen=True)
class Job:
    """What the options ask for. `weights` multiply C, by label."""

    settings: Settings
    kernel: Kernel
    violation: float
    cache_size: float
    probability: bool
    weights: Mapping[float, float]

    @property
    def classifies(self) -> bool:
        return self.settings.kind.endswith("SVC")

    @property
    def regresses(self) -> bool:
        return self.settings.kind.endswith("SVR")


class Fit(NamedTuple):
    model: LibsvmModel
    tasks: SVMTasks
    results: SVMFits


class Fitter:
    """Fits any subset of one file's rows. `worst` is the largest violation that a fit left."""

    def __init__(self, job: Job, X: sparse.csr_matrix, y: Floats, workers: Workers) -> None:
        self._job, self._X, self._y, self._workers = job, X, y, workers
        self._vectors, rows = X, sparse.csr_array(X)
        if isinstance(job.kernel, Precomputed):
            self._vectors, rows = X[:, :1], dense(X[:, serials(X).astype(np.intp)])
        self._trainer = Trainer(job.kernel, rows, job.settings, workers, job.cache_size)
        self.worst = 0.0

    def fit(self, rows: Indices) -> Fit:
        """The order of `rows` sets that of the labels."""
        return self._fit_classes(rows) if self._job.classifies else self._fit_function(rows)

    def cross_validate(self, count: int) -> Floats:
        """Each row's prediction by a model fitted without its fold."""
        job, predicted = self._job, np.empty(len(self._y))
        folds = draw_folds(self._y, min(count, len(self._y)), job.classifies)
        order = np.concatenate(folds)
        for fold in filter(len, folds):
            if not len(rest := order[~np.isin(order, fold)]):
                raise ValueError("there are too few rows to cross-validate: one fold has them all")
            model = self.fit(rest).model
            values = model.values(self._X[fold], self._workers)
            if job.probability and job.classifies:
                predicted[fold] = model.labels[model.probabilities(values).argmax(axis=1)]
            else:
                predicted[fold] = model.predict(values)
        return predicted

    def laplace_scale(self) -> float:
        """The mean absolute error on held-out rows, which is the likeliest scale."""
        errors = np.abs(self._y - self.cross_validate(_ERROR_FOLDS))
        return float(errors[errors <= _OUTLIER * np.sqrt(2) * errors.mean()].mean())

    def _train(self, tasks: SVMTasks) -> SVMFits:
        results = self._trainer.train(tasks, StoppingRule(_TOL, violation=self._job.violation))
        self.worst = float(results.violations.max(initial=self.worst))
        return results

    def _fit_function(self, rows: Indices) -> Fit:
        job, count = self._job, len(self._y)
        y = self._y if job.regresses else np.zeros(count)
        merged = self._trainer.merged(y, np.bincount(rows, minlength=count).astype(float))
        task = SVMTask(merged, y[merged.leaders], np.ones(len(rows)), np.zeros(len(rows)))
        results = self._train(tasks := SVMTasks(task))
        coefficients = sums_by(merged.rows, results.coefficients, count)
        support = np.flatnonzero(coefficients)
        model = self._model(support, coefficients[None, support], results)
        return Fit(model, tasks, results)

    def _fit_classes(self, rows: Indices) -> Fit:
        classes, folds = self._classes(rows), None
        classes.require_room_for_pairs()
        count = len(classes.names)
        merged = self._trainer.merged(classes.labels, classes.weights)
        if self._job.probability:
            ones, random = np.ones(len(self._y)), np.random.RandomState(0)
            folds = self._trainer.folds(merged, classes.labels, ones, random)
        tasks = PairTasks(classes, merged, np.zeros((count - 1, len(self._y))), folds)
        results = self._train(tasks)
        support, sizes, dual_coef = tasks.packed(results)
        A, B = libsvm_sigmoids(results.sigmoids[: 0 if folds is None else None])
        model = self._model(support, dual_coef, results)
        model = replace(model, labels=classes.names, sizes=sizes, prob_a=A, prob_b=B)
        return Fit(model, tasks, results)

    def _classes(self, rows: Indices) -> Classes:
        names = labels_in_order(self._y[rows]).astype(int)
        factors = np.array([self._job.weights.get(name, 1.0) for name in names.tolist()])
        labels, order = np.full(len(self._y), -1), np.argsort(names)
        labels[rows] = order[np.searchsorted(names[order], self._y[rows])]
        return Classes(names, labels, factors, np.where(labels >= 0, factors[labels], 0.0))

    def _model(self, support: Indices, table: Floats, results: SVMFits) -> LibsvmModel:
        kind, kernel, vectors = self._job.settings.kind, self._job.kernel, self._vectors[support]
        return LibsvmModel(kind, kernel, vectors, table, results.intercepts)
