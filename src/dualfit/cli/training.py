"""The steps of `dualfit train`: read, choose, fit, score, save."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from dualfit.cli.data import Data, fingerprint_of, gaps_note, read_for, usable_rows
from dualfit.cli.folders.rows import FolderRows, totals
from dualfit.cli.model_choice import choose, suited
from dualfit.cli.models import as_input, predictions
from dualfit.cli.recipe import Recipe
from dualfit.cli.roles import FITTED, read_roles
from dualfit.cli.scoring.baseline import judged
from dualfit.cli.scoring.choice import Aims
from dualfit.cli.scoring.held_out import HeldOut, cross_validated
from dualfit.cli.scoring.metrics import Scoring
from dualfit.cli.scoring.threshold import for_goal
from dualfit.cli.training_data import Columns, read_training
from dualfit.core.certificate import Status
from dualfit.io.files import without_folders
from dualfit.io.libsvm import read_libsvm
from dualfit.io.model_file import save
from dualfit.io.models import last_step
from dualfit.io.reading import Reading
from dualfit.io.tables import is_table, read_table
from dualfit.io.tables.formats.folder import pieces_of
from dualfit.io.tables.grid import counted
from dualfit.io.training import OWN_ROWS, Scorecard, Training
from dualfit.report.ratios import inference
from dualfit.report.subject import Subject
from dualfit.report.wording import assignments, showable


@dataclass(frozen=True)
class Request:
    """`explained` is whether a report will follow, which needs the folds' models."""

    path: Path
    reading: Reading
    columns: Columns
    output: Path | None
    aims: Aims = field(default_factory=Aims)
    folds: int = 5
    explained: bool = False
    model_name: str | None = None
    settings: list[str] = field(default_factory=list)
    tune: bool = False
    scale: bool = True
    grouped: bool = False
    test: Path | None = None

    def recipe(self, name: str, tune: bool = False) -> Recipe:
        recipe = Recipe(name, self.settings, self.tune or tune, self.scale, self.aims, self.grouped)
        recipe.require_roles(self.columns.roles)
        return recipe


class Trained(NamedTuple):
    """`choices` are what was decided for the user, by label. `held_out` gave the metrics."""

    model: Any
    data: Data
    training: Training
    choices: dict[str, str]
    held_out: HeldOut | None


Scored = tuple[Scorecard, HeldOut | None]


def run_training(request: Request) -> Trained:
    choices = {}
    recipe = request.recipe(request.model_name) if request.model_name else None
    supervised = recipe is None or recipe.spec.task != "outliers"
    data = read_training(request.path, request.reading, request.columns, supervised)
    if request.test:
        require_readable(request.test, request.reading, data)
    if recipe is None:
        data = usable_rows(data, None)
        choice = choose(data)
        recipe = request.recipe(choice.name, choice.tune)
        choices["Chosen"] = f"{choice.name}, because {choice.reason} (--model names another)"
    data = suited(usable_rows(data, recipe.plain), recipe.plain, recipe.name)
    data.notes += gaps_note(data.X) if data.is_table else []
    recipe.references = request.columns.reference_categories(data.X)
    model = fitted_and_recorded(recipe, data, request)
    return finished(model, recipe, data, partial(_scored, model, data, request), choices, request)


def fitted_and_recorded(recipe: Recipe, data: Data, request: Request) -> Any:
    try:
        model = recipe.fitted(data)
    except ValueError as error:
        raise ValueError(f"cannot fit {recipe.name} to {data.path}: {error}") from error
    training = record(model, recipe, data, request, data.X.shape[0], fingerprint_of(data, model))
    if (subject := Subject.of(model)).shows("coefficients"):
        X = subject.encoded(as_input(model, data.X))
        found = inference(subject, X, data.y, data.fit_options, data.groups, data.notes)
        training = replace(training, nonzero_rows=subject.columns.nonzero_rows(X), inference=found)
    model.training_ = training
    return model


def record(
    model: Any, recipe: Recipe, data: Data, request: Request, rows: int, fingerprint: str
) -> Training:
    """Without the scores, which need the rest of it to read a test file."""
    return Training(
        recipe.name,
        data.path.name,
        data.target,
        rows,
        fingerprint,
        float(last_step(model).certificate_.primal),
        tuned=recipe.tuned,
        left_out=data.left_out,
        conventions=data.conventions,
        roles=data.roles,
        folds=request.folds,
        metric=recipe.scoring.metric,
        positive=recipe.scoring.positive,
        threshold=request.aims.threshold,
        goal=request.aims.goal,
    )


def finished(
    model: Any,
    recipe: Recipe,
    data: Data,
    score: Callable[[], Scored],
    choices: dict[str, str],
    request: Request,
) -> Trained:
    """Score the model, complete its record, and save it."""
    if defaults := {k: value for k, value in recipe.defaults.items() if k not in recipe.tuned}:
        choices["Defaults"] = assignments(defaults)
    if recipe.tuned and not hasattr(last_step(model), "best_params_"):
        choices["Tuned"] = assignments(recipe.tuned)

    def keep(card: Scorecard) -> None:
        # Model files and reports get passed on, and the user's folders should not go with them.
        notes = [without_folders(note, data.path, request.test) for note in data.notes]
        model.training_ = replace(model.training_, notes=notes, **vars(card))
        if request.output:
            save(model, request.output)

    try:
        card, held_out = score()
    except KeyboardInterrupt:  # Scoring can take several times as long as the fit, which is done.
        unset = model.training_.goal and model.training_.threshold is None
        lacks = "no metrics and no threshold" if unset else "no metrics"
        data.notes.append(f"scoring was interrupted, so the model has {lacks}")
        keep(Scorecard())
        print(showable(f"note: {data.notes[-1]}; it is saved in {request.output}"), file=sys.stderr)
        raise
    keep(card)
    return Trained(model, data, model.training_, choices, held_out)


def require_readable(test: Path, reading: Reading, data: Data) -> None:
    """A fault in the test file must show before the fit, and not cost it."""
    if test.is_fifo():
        raise ValueError(f"--test {test} is a pipe, but it is read twice; save it as a file")
    if not data.is_table:
        if is_table(test) or test.is_dir():
            raise ValueError(f"--test {test} is a table, but {data.path} is a LIBSVM file")
        read_libsvm(test)
        return
    dtypes: dict[str, Any] = dict(data.X.dtypes)
    if data.target is not None and data.y is not None:
        dtypes[data.target] = data.y.dtype
    folder = test.is_dir()
    table = pieces_of(test)[0].table(reading) if folder else read_table(test, reading, list(dtypes))
    kinds = ({"f": "number", "M": "date"}.get(dtype.kind, "text") for dtype in dtypes.values())
    columns = table.read(dict(zip(table.find(list(dtypes)), kinds, strict=True)), data.conventions)
    used = np.ones(len(table), bool) if data.y is None else ~pd.isna(columns.popitem()[1])
    if not folder and not used.any():
        raise ValueError(f"--test {test} has no values in the column {data.target!r}")
    read_roles(table, {k: v for k, v in data.roles.items() if k in FITTED}, used, data.conventions)


def in_own_folds(model: Any, data: Data, keep: bool) -> HeldOut | None:
    """Nothing where folds were not wanted, fail, or would only repeat a fit that fell short."""
    training, status = model.training_, last_step(model).certificate_.status
    if not training.folds or status not in (Status.OPTIMAL, Status.SEPARATED):
        return None
    try:
        with warnings.catch_warnings(record=True) as caught:
            held_out = cross_validated(model, data, training.folds, keep)
    except ValueError as error:
        data.notes.append(f"could not cross-validate: {error}")
        return None
    if short := [w for w in caught if issubclass(w.category, ConvergenceWarning)]:
        warnings.warn(f"While scoring on folds: {short[0].message}", stacklevel=1)
    return held_out


def with_threshold(model: Any, held_out: HeldOut) -> HeldOut:
    """The rows at the model's threshold. If it has only a goal so far, these rows choose one."""
    training, rows = model.training_, held_out.rows
    if training.goal:
        threshold, rows = for_goal(training.goal, rows, training.positive)
        if training.threshold is None:
            model.training_ = replace(training, threshold=threshold)
    elif training.threshold is not None:
        rows = rows.at_threshold(training.positive, training.threshold)
    return held_out._replace(rows=rows)


def on_test(model: Any, path: Path, reading: Reading, notes: list[str]) -> Scored:
    scoring, held_out = Scoring.of(model), None
    if path.is_dir():
        found = totals(FolderRows.of(model, path, reading, None).scored(pieces_of(path)))
        card, own = found.judged(scoring, path.name), found.notes
    else:
        test = read_for(model, path, reading)
        rows, own = predictions(model, test), test.notes
        card = judged(scoring, rows, path.name, path)
        held_out = HeldOut(rows, f"the {counted(len(rows), 'row')} in {path.name}", test, [model])
    notes += [note if str(path) in note else f"{path}: {note}" for note in own]
    return card, held_out


def _scored(model: Any, data: Data, request: Request) -> Scored:
    held_out, test, goal = None, request.test, request.aims.goal
    if goal or not test:
        held_out = in_own_folds(model, data, request.explained and not test)
    if held_out:
        held_out = with_threshold(model, held_out)
    elif goal:
        data.notes.append("the threshold was chosen on the training data, not on folds")
        with_threshold(model, HeldOut(predictions(model, data), OWN_ROWS, data, []))
    if test:
        return on_test(model, test, request.reading, data.notes)
    scoring, tuned = Scoring.of(model), bool(model.training_.tuned)
    if held_out:
        return judged(scoring, held_out.rows, held_out.description, data.path, tuned), held_out
    return judged(scoring, predictions(model, data), OWN_ROWS, data.path), None
