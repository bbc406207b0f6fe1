"""Fit and predict times of the RBF ``SVC``, every library at its default tolerance."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import sweep
from benchmarks.contestants import OURS, Settings, estimator_class, own_code_only
from benchmarks.datasets import SVC_SETS, Matrix, SVCSet
from benchmarks.isolation import deadline, isolated
from benchmarks.objectives import SVCAnswer, dense64, score_svc
from benchmarks.options import Options
from benchmarks.report import BLANK, Table, progress, speed_table
from benchmarks.timing import best_time, timed, warm_up_rows

SETS = SVC_SETS
PREDICT_ROWS = 5000  # the first rows of the training set
WRONG_GAP = 1e-2  # ten times the largest gap that the peers' tolerances leave on these sets

# The settings with the fastest fit on a two-core Xeon; `--sweep` searches again around them.
# Prediction is timed on the same model. dualfit runs with its defaults.
BEST = {
    "sklearn": {
        "letter": Settings("dense", "float64", 1000),
        "fashion": Settings("dense", "float64", 4000),
        "a9a": Settings("sparse", "float64", 4000),
        "w8a": Settings("sparse", "float64", 4000),
        "ijcnn1": Settings("dense", "float64", 1000),
        "cod-rna": Settings("dense", "float64", 1000),
    },
    "intelex": {
        "letter": Settings("dense", "float32", 4000),
        "fashion": Settings("dense", "float32", 4000),
        "a9a": Settings("dense", "float32", 1000),
        "w8a": Settings("dense", "float32", 1000),  # sparse, it ends with a gap of 0.64
        "ijcnn1": Settings("dense", "float32", 200),
        "cod-rna": Settings("dense", "float32", 1000),
    },
}

# scikit-learn converts its input to float64, so it has no dtype to choose.
CHOICES = {
    "sklearn": {"storage": ("dense", "sparse"), "cache_size": (200, 1000, 4000)},
    "intelex": {
        "storage": ("dense", "sparse"),
        "dtype": ("float32", "float64"),
        "cache_size": (200, 1000, 4000),
    },
}


class Result(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    accuracy: float
    answer: SVCAnswer
    status: str


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        yield _sweep(options)
        return
    contestants = options.contestants([OURS, *BEST])
    fits: dict[str, dict[str, float]] = {}
    predictions: dict[str, dict[str, float]] = {}
    answers = []
    for name, problem in options.load(SETS):
        for contestant in contestants:
            settings = None if contestant == OURS else BEST[contestant][name]
            result = isolated(measure, contestant, problem, settings)
            progress(f"{name}, {contestant}: fit in {result.fit_seconds:.3f} s")
            fits.setdefault(name, {})[contestant] = result.fit_seconds
            predictions.setdefault(name, {})[contestant] = result.predict_seconds
            answers.append(
                [name, contestant, str(settings or "defaults"), *_grade(problem, result)]
            )
    yield speed_table("SVC.fit", fits)
    yield speed_table(f"SVC.predict on {PREDICT_ROWS:,} training rows", predictions)
    header = ["Set", "Library", "Settings", "Primal", "Dual", "Relative gap", "Infeasibility"]
    header += ["Support vectors", "Accuracy on those rows", "Own certificate"]
    yield Table("The answers, scored by one float64 objective", header, answers)


def measure(contestant: str, problem: SVCSet, settings: Settings | None) -> Result:
    """Time one contestant on one set. Converting the data to suit a peer is not timed."""
    model, X, y = _warmed_up(contestant, problem, settings)
    rows = X[:PREDICT_ROWS]
    with own_code_only(contestant):
        fit_seconds, _ = best_time(lambda: model.fit(X, y))
        predict_seconds, labels = best_time(lambda: model.predict(rows))
    status = str(model.certificate_.status) if contestant == OURS else BLANK
    accuracy = float(np.mean(labels == y[:PREDICT_ROWS]))
    return Result(fit_seconds, predict_seconds, accuracy, _answer(model), status)


def trial(contestant: str, problem: SVCSet, settings: Settings, limit: float | None) -> float:
    """The seconds of one fit, given up after ``limit``; infinite if its answer is wrong."""
    model, X, y = _warmed_up(contestant, problem, settings)
    with own_code_only(contestant), deadline(limit):
        seconds, _ = timed(lambda: model.fit(X, y))
    return seconds if score_svc(problem, _answer(model)).relative_gap < WRONG_GAP else math.inf


def _answer(model: Any) -> SVCAnswer:
    return SVCAnswer(model.support_, dense64(model.dual_coef_)[0], float(model.intercept_[0]))


def _warmed_up(
    contestant: str, problem: SVCSet, settings: Settings | None
) -> tuple[Any, Matrix, np.ndarray]:
    X, y, C, gamma = problem
    model = estimator_class(contestant, "svm", "SVC")(C=C, gamma=gamma)
    if settings:
        X = settings.convert(X)
        model.set_params(cache_size=settings.cache_size)
    rows = warm_up_rows(len(y))
    model.fit(X[rows], y[rows]).predict(X[rows])
    return model, X, y


def _grade(problem: SVCSet, result: Result) -> list[str]:
    score = score_svc(problem, result.answer)
    return [
        f"{score.primal:.2f}",
        f"{score.dual:.2f}",
        f"{score.relative_gap:.1e}",
        f"{score.infeasibility:.0e}",
        str(len(result.answer.support)),
        f"{result.accuracy:.2%}",
        result.status,
    ]


def _sweep(options: Options) -> Table:
    peers = options.contestants(BEST)
    rows = []
    for name, problem in options.load(SETS):
        for peer in peers:
            seconds_for = partial(isolated, trial, peer, problem)
            trials = dict(sweep.search(seconds_for, BEST[peer][name], CHOICES[peer]))
            fastest = min(seconds for seconds in trials.values() if seconds is not None)
            progress(f"{name}, {peer}: fastest fit in {fastest:.3f} s")
            for settings, seconds in trials.items():
                shown = {None: "stopped", math.inf: "wrong answer"}.get(seconds) or f"{seconds:.2f}"
                rows.append([name, peer, str(settings), shown, "best" * (seconds == fastest)])
    return Table("SVC.fit by the peers' settings", ["Set", "Peer", "Settings", "Seconds", ""], rows)
