"""The steps of `dualfit train`: read, choose, fit, score, save."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from dualfit.cli.data import Data, fingerprint_of, gaps_note, read_for, usable_rows
from dualfit.cli.folders.rows import FolderRows, totals
from dualfit.cli.held_out import cross_validated
from dualfit.cli.metrics import score
from dualfit.cli.model_choice import choose, suited
from dualfit.cli.models import predictions
from dualfit.cli.recipe import Recipe
from dualfit.cli.training_data import Columns, read_training
from dualfit.core.certificate import Status
from dualfit.io.files import without_folders
from dualfit.io.libsvm import read_libsvm
from dualfit.io.model_file import save
from dualfit.io.models import last_step
from dualfit.io.reading import Reading
from dualfit.io.tables import is_table, read_table
from dualfit.io.tables.formats.folder import pieces_of
from dualfit.io.training import OWN_ROWS, Training
from dualfit.report.wording import assignments, showable


@dataclass(frozen=True)
class Request:
    path: Path
    reading: Reading
    columns: Columns
    model_name: str | None
    settings: list[str]
    tune: bool
    scale: bool

    def recipe(self, name: str, tune: bool = False) -> Recipe:
        return Recipe(name, self.settings, self.tune or tune, self.scale)


class Trained(NamedTuple):
    """`choices` are what was decided for the user, by label."""

    model: Any
    data: Data
    training: Training
    choices: dict[str, str]


def run_training(request: Request, output: Path, test: Path | None, folds: int) -> Trained:
    choices = {}
    recipe = request.recipe(request.model_name) if request.model_name else None
    supervised = recipe is None or recipe.spec.task != "outliers"
    data = read_training(request.path, request.reading, request.columns, supervised)
    if test:
        require_readable(test, request.reading, data)
    if recipe is None:
        data = usable_rows(data, None)
        choice = choose(data)
        recipe = request.recipe(choice.name, choice.tune)
        choices["Chosen"] = f"{choice.name}, because {choice.reason} (--model names another)"
    data = suited(usable_rows(data, recipe.plain), recipe.plain, recipe.name)
    data.notes += gaps_note(data.X) if data.is_table else []
    try:
        model = recipe.fitted(data)
    except ValueError as error:
        raise ValueError(f"cannot fit {recipe.name} to {data.path}: {error}") from error

    model.training_ = record(model, recipe, data, data.X.shape[0], fingerprint_of(data, model))
    on_own_rows = partial(_on_folds, model, recipe, data, folds)
    return finished(model, recipe, data, on_own_rows, choices, output, test, request.reading)


def record(model: Any, recipe: Recipe, data: Data, rows: int, fingerprint: str) -> Training:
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
    )


def finished(
    model: Any,
    recipe: Recipe,
    data: Data,
    on_own_rows: Callable[[], dict[str, Any]],
    choices: dict[str, str],
    output: Path,
    test: Path | None,
    reading: Reading,
) -> Trained:
    """Score the model, complete its record, and save it."""
    if recipe.defaults:
        choices["Defaults"] = assignments(recipe.defaults)
    if recipe.tuned and not hasattr(last_step(model), "best_params_"):
        choices["Tuned"] = assignments(recipe.tuned)

    def keep(**scored: Any) -> None:
        # Model files and reports get passed on, and the user's folders should not go with them.
        notes = [without_folders(note, data.path, test) for note in data.notes]
        model.training_ = replace(model.training_, notes=notes, **scored)
        save(model, output)

    try:
        scored = _on_test(model, test, reading, data.notes) if test else on_own_rows()
    except KeyboardInterrupt:  # Scoring can take several times as long as the fit, which is done.
        data.notes.append("scoring was interrupted, so the model has no metrics")
        keep()
        print(showable(f"note: {data.notes[-1]}; it is saved in {output}"), file=sys.stderr)
        raise
    keep(**scored)
    return Trained(model, data, model.training_, choices)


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
    if data.y is not None and not folder and pd.isna(columns.popitem()[1]).all():
        raise ValueError(f"--test {test} has no values in the column {data.target!r}")


def _on_test(model: Any, path: Path, reading: Reading, notes: list[str]) -> dict[str, Any]:
    if path.is_dir():
        _, metrics, own, _ = totals(
            FolderRows.of(model, path, reading, None).scored(pieces_of(path))
        )
    else:
        test = read_for(model, path, reading)
        metrics, own = score(model, test.y, predictions(model, test.X, path), path), test.notes
    notes += [note if str(path) in note else f"{path}: {note}" for note in own]
    return {"metrics": metrics, "scored_on": path.name}


def _on_folds(model: Any, recipe: Recipe, data: Data, folds: int) -> dict[str, Any]:
    """On the training data where folds fail, or would only repeat a fit that fell short."""
    if folds and last_step(model).certificate_.status is Status.OPTIMAL:
        try:
            with warnings.catch_warnings(record=True) as caught:
                predicted = cross_validated(recipe.unfitted(), data, folds)
        except ValueError as error:
            data.notes.append(f"could not cross-validate: {error}")
        else:
            if short := [w for w in caught if issubclass(w.category, ConvergenceWarning)]:
                warnings.warn(f"While scoring on folds: {short[0].message}", stacklevel=1)
            return {
                "metrics": score(model, data.y, predicted, data.path),
                "scored_on": f"held-out rows, cross-validated in {folds} folds",
                "cross_validated": True,
            }
    metrics = score(model, data.y, predictions(model, data.X, data.path), data.path)
    return {"metrics": metrics, "scored_on": OWN_ROWS}
