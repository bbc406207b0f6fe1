"""The steps of `dualfit compare`: nested cross-validation of each model that suits the table.

Each outer fold tunes a model afresh on its training rows, so no score comes from rows that chose
the settings: Varma and Simon, "Bias in error estimation when using cross-validation for model
selection" (2006).
"""

from __future__ import annotations

import math
import sys
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dualfit.cli.data import Data, gaps_note, usable_rows
from dualfit.cli.model_choice import Candidate, candidates, suited
from dualfit.cli.recipe import Recipe
from dualfit.cli.scoring.baseline import baseline, deviation, judged
from dualfit.cli.scoring.folds import folds_of
from dualfit.cli.scoring.held_out import HeldOut, in_folds
from dualfit.cli.scoring.metrics import Scoring
from dualfit.cli.training import (
    Request,
    Scored,
    Trained,
    finished,
    fitted_and_recorded,
    with_threshold,
)
from dualfit.cli.training_data import read_training
from dualfit.core.arrays import Floats
from dualfit.report.wording import METRICS
from dualfit.selection.folds import Fold
from dualfit.selection.rule import select

# A kernel model compares its settings on fits to this many rows.
_KERNEL_TUNING_ROWS = 1500
# A search stops early once this share of its `time_limit` has gone.
_SEARCH_SHARE = 0.8


@dataclass
class _Entry:
    """One candidate. `failure` says why it has no scores."""

    candidate: Candidate
    scoring: Scoring
    held_out: HeldOut | None = None
    seconds: float = 0.0
    failure: str = ""


class _OutOfTimeError(Exception):
    """At its pace so far, a candidate cannot finish within the budget."""


def run_comparison(request: Request, budget: float, names: list[str]) -> Trained:
    """`names` are the models to try, if not those that suit the table."""
    deadline = time.monotonic() + budget
    data = usable_rows(read_training(request.path, request.reading, request.columns, True), None)
    named = [Candidate(name) for name in dict.fromkeys(names)]
    field = named or candidates(data, request.aims.metric, request.aims.threshold is not None)
    for candidate in field:
        data = suited(data, (recipe := _recipe(request, candidate)).plain, candidate.name)
        data = usable_rows(data, recipe.plain)
    data.notes += gaps_note(data.X) if data.is_table else []
    entries, scoring = _entries(request, field, data)
    folds = folds_of(data, scoring.task == "classification", request.folds)
    for entry in entries:
        ends = deadline if any(other.held_out for other in entries) else math.inf
        _attempt(entry, request, data, folds, ends)
    scored = [(entry, entry.held_out) for entry in entries if entry.held_out]
    if not scored:
        raise ValueError(f"no model could be fitted to {data.path}: {entries[0].failure}")

    metric = scoring.metric
    table = np.array([scoring.by_fold(metric, held_out.rows) for _, held_out in scored])
    defined = np.isfinite(table).any(axis=0)
    if not defined.any():
        raise ValueError(f"no fold of {data.path} has a {metric}; --metric names another")
    merits = METRICS[metric].sign * table[:, defined]
    chosen = select(
        merits / (np.nanmax(abs(merits)) or 1.0), -np.arange(len(scored), dtype=float), "one_se"
    )
    (entry, held_out), best = scored[chosen], merits[chosen].mean() >= np.nanmax(merits.mean(1))
    constant = scoring.by_fold(metric, baseline(scoring, held_out.rows)[0])
    ranking = _ranking(entries, table[:, defined], constant[defined], entry, METRICS[metric].sign)
    model = fitted_and_recorded(recipe := _recipe(request, entry.candidate), data, request)
    model.training_ = replace(model.training_, ranking=ranking, metric=metric)

    def score() -> Scored:
        own = with_threshold(model, held_out)
        return judged(Scoring.of(model), own.rows, own.description, data.path, tuned=True), own

    why = "it scored best" if best else "it is the simplest within a standard error of the best"
    choices = {"Chosen": f"{entry.candidate.label}, because {why}"}
    return finished(model, recipe, data, score, choices, request)


def _recipe(request: Request, candidate: Candidate, *more: str) -> Recipe:
    recipe = replace(request, settings=[*candidate.settings, *more]).recipe(candidate.name)
    if recipe.spec.task == "outliers":
        raise ValueError(f"compare needs a target to score, and {candidate.name} has none")
    if recipe.can_tune:
        recipe = replace(recipe, tune=True, nested=True)
    if "kernel" in recipe.spec.panels:
        recipe.tuning_rows = _KERNEL_TUNING_ROWS
    return recipe


def _entries(request: Request, field: list[Candidate], data: Data) -> tuple[list[_Entry], Scoring]:
    """With the one scoring that ranks them all. Refuses options that one of them cannot take."""
    entries, chances = [], set()
    for candidate in field:
        try:
            (recipe := _recipe(request, candidate)).prepare(data)
        except ValueError as error:
            raise ValueError(f"cannot fit {candidate.name} to {data.path}: {error}") from error
        entries.append(_Entry(candidate, recipe.scoring))
        chances.add(hasattr(recipe.plain, "predict_proba"))
    if len({entry.scoring.task for entry in entries}) > 1:
        raise ValueError("--model names both classifiers and regressions; compare one kind")
    if request.aims.threshold is not None and len(chances) > 1:
        raise ValueError(
            f"--threshold {request.aims.threshold:g} would be a probability for some of these "
            "models and a score for others; give a goal, such as f1"
        )
    first = entries[0].scoring
    alike = {(each.scoring.metric, each.scoring.power, each.scoring.quantile) for each in entries}
    if len(alike) > 1 and first.task == "regression":
        if request.aims.metric in ("deviance", "d2"):
            raise ValueError("these models have different deviances, so --metric cannot be one")
        first = replace(first, metric=request.aims.metric or "rmse")
    return entries, first


def _attempt(entry: _Entry, request: Request, data: Data, folds: list[Fold], ends: float) -> None:
    start, fits = time.monotonic(), iter(range(len(folds) + 1, 1, -1))

    def fitted(rows: Data) -> Any:
        """Within an equal share of the time left, of which the final fit would need one."""
        began = time.monotonic()
        if (allowed := (ends - began) / next(fits)) <= 0:
            raise _OutOfTimeError
        limit = [f"time_limit={allowed / _SEARCH_SHARE}"] if limited else []
        model = _recipe(request, entry.candidate, *limit).fitted(rows)
        if time.monotonic() - began > allowed:
            raise _OutOfTimeError
        return model

    plain = _recipe(request, entry.candidate).plain
    limited = math.isfinite(ends) and "time_limit" in plain.get_params()
    if sys.stderr.isatty():
        print(f"Trying {entry.candidate.label}…", file=sys.stderr, flush=True)
    try:
        # The final fit repeats any warning that matters.
        with warnings.catch_warnings(action="ignore"):
            keep = request.explained and "kernel" in plain.get_params()
            entry.held_out = in_folds(fitted, data, folds, keep)
    except _OutOfTimeError:
        entry.failure = "it needs a larger --budget"
    except (MemoryError, ValueError) as error:
        entry.failure = str(error) or "out of memory"
    entry.seconds = time.monotonic() - start


def _ranking(
    entries: list[_Entry], table: Floats, constant: Floats, chosen: _Entry, sign: int
) -> list[dict[str, Any]]:
    """`table` has the folds' scores of the entries that have any. The baseline wins a tie."""

    def scores(values: Floats) -> dict[str, Any]:
        if not np.isfinite(values).all():
            return {"failure": "its predictions have no such metric"}
        spread = deviation(values) if len(values) > 1 else 0.0
        return {"mean": float(values.mean()), "spread": spread, "folds": values.tolist()}

    rows, found = iter(table), [{"model": "baseline", "chosen": False} | scores(constant)]
    for entry in entries:
        own = scores(next(rows)) if entry.held_out else {"failure": entry.failure}
        name = {"model": entry.candidate.label, "chosen": entry is chosen}
        found.append(name | own | {"seconds": round(entry.seconds, 2)})
    return sorted(found, key=lambda row: -sign * row["mean"] if "mean" in row else math.inf)
