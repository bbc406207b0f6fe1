"""The scores of a kernel model on every fold, for each penalty and `gamma`."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualfit.core.arrays import Floats, Indices, Matrix, stacked
from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import MEGABYTE, Workers, memory_budget
from dualfit.models.base.kernel.scored_grid import ScoredGrid
from dualfit.operators.dask.independent_fits import fit_each, leaves_process
from dualfit.selection.folds import Fold, Sample, prepared
from dualfit.selection.scoring import scorer

# A gamma's scores and seconds by penalty and fold, and how the model's own fits ended.
_Scored = tuple[Floats, list[Status]]


class Folds(NamedTuple):
    """Folds on the same checked rows, so that they can share kernel values.

    `training` has a row of weights for each fold, 0 where a row is left out.
    """

    sample: Sample
    training: Floats
    tests: list[Indices]

    @classmethod
    def of(cls, sample: Sample, folds: list[Fold]) -> Folds:
        counts = [np.bincount(fold.train, minlength=len(sample.y)) for fold in folds]
        return cls(sample, sample.weights * counts, [fold.test for fold in folds])

    def answered(self, rows: Indices) -> Sample:
        """Those rows for a score of answers that are known already, which never reads `X`."""
        return Sample(np.empty((len(rows), 0)), self.sample.y[rows], self.sample.weights[rows])


class KernelGrid:
    """A `KernelSearch` as independent tasks: a `gamma` each, on folds that share their rows.

    Those are all folds, unless a preprocessor gives each its own rows.
    """

    def __init__(
        self,
        search: Any,
        template: Any,
        sample: Sample,
        folds: list[Fold],
        workers: Workers,
        axes: dict[str, Floats],
    ) -> None:
        self._search, self._template, self._workers = search, template, workers
        self._sample, self._folds, self._axes = sample, folds, axes
        self._penalties = axes[search._penalty]
        self._gammas = [{"gamma": float(gamma)} for gamma in axes.get("gamma", ())] or [{}]
        self._latest: tuple[int, Folds] | None = None

    def search(self, rule: StoppingRule) -> ScoredGrid:
        versions = 1 if self._search.preprocessor is None else len(self._folds)
        gammas = range(len(self._gammas))
        tasks: list[tuple[int, Sequence[int]]] = [(v, [g]) for v in range(versions) for g in gammas]
        if not (leaves_process(tasks) or self._workers.device):
            tasks = [(v, gammas) for v in range(versions)]
        found = [each for part in fit_each(self._scored, tasks, rule) for each in part]
        tables = np.array([table for table, _ in found])
        # From version of X, gamma, kind of value, penalty and fold.
        tables = tables.reshape(versions, -1, *tables.shape[1:]).transpose(2, 3, 1, 0, 4)
        scores, seconds = tables.reshape(2, *map(len, self._axes.values()), len(self._folds))
        endings = Counter(status for _, own in found for status in own)
        return ScoredGrid(self._axes, scores, seconds, endings)

    def _scored(self, task: tuple[int, Sequence[int]], rule: StoppingRule) -> list[_Scored]:
        """Some gammas on one version of the rows: side by side, where the memory allows it."""
        search, penalties, (number, gammas) = self._search, self._penalties, task
        count, folds = len(self._gammas), self._version(number)
        budget = memory_budget(self._template.cache_size)
        room = budget / search._shared_bytes(self._template, folds, penalties)
        at_once = max(int(min(room, self._workers.count, len(gammas))), 1)
        share = {"cache_size": budget / at_once / MEGABYTE} if at_once > 1 else {}

        def shared(g: int) -> tuple[Any, Floats, float]:
            rule.show_share(g / count, f"cross-validating gamma {g + 1} of {count}")
            model, began = clone(self._template), time.perf_counter()
            model.set_params(**self._gammas[g], **share)
            scores = np.full((len(penalties), len(folds.tests)), np.nan)
            if not (callable(search.scoring) or rule.out_of_time):
                scores[:] = search._shared_scores(model, folds, penalties, rule, self._workers)
            return model, scores, time.perf_counter() - began

        found = []
        # A model's own fits start threads and filter warnings, so they take turns.
        parts = self._workers.map(shared, gammas, at_once) if share else map(shared, gammas)
        for model, scores, seconds in parts:
            model.cache_size, began = self._template.cache_size, time.perf_counter()
            endings = list(self._fit_the_rest(model, folds, scores, rule))
            each = (seconds + time.perf_counter() - began) / scores.size
            found.append((np.array([scores, np.full_like(scores, each)]), endings))
        return found

    def _fit_the_rest(
        self, model: Any, folds: Folds, scores: Floats, rule: StoppingRule
    ) -> Iterator[Status]:
        """A fold is all rows with some weights of 0, so each fit can start from the one before."""
        search, penalties = self._search, self._penalties
        score, (X, y, _) = scorer(search.scoring), folds.sample
        model.warm_start, model.verbose = True, False
        for k in np.argsort(-penalties if search._larger_is_simpler else penalties):
            for fold in np.flatnonzero(np.isnan(scores[k])):
                if rule.out_of_time:
                    return
                left = rule.time_left
                model.set_params(**{search._penalty: penalties[k]}, time_limit=left)
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    model.fit(X, y, folds.training[fold])
                scores[k, fold] = score(model, folds.sample.take(folds.tests[fold]))
                yield model.certificate_.status

    def _version(self, number: int) -> Folds:
        """Tasks come version by version, so keeping the latest prepares each about once."""
        if (latest := self._latest) is None or latest[0] != number:
            latest = self._latest = number, self._prepared(number)
        return latest[1]

    def _prepared(self, number: int) -> Folds:
        if (preprocessor := self._search.preprocessor) is None:
            return Folds.of(self._sample, self._folds)
        parts = prepared(self._folds[number], self._sample, preprocessor)
        train, test = map(self._search._checked, parts)
        X: Matrix = stacked([train.X, test.X])
        y = np.concatenate([train.y, test.y])
        both = Sample(X, y, np.append(train.weights, test.weights))
        return Folds.of(both, [Fold(*np.split(np.arange(len(both.y)), [len(train.y)]))])
