"""`dualfit train` on a folder of Parquet files, whose rows stay on the workers."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from dualfit.cli.folders.columns import summarised
from dualfit.cli.folders.rows import SHARDED, FolderRows, totals
from dualfit.cli.model_choice import holds_classes, suited, with_offset
from dualfit.cli.models import by_position, fit
from dualfit.cli.roles import OFFSETS
from dualfit.cli.scoring.metrics import Scoring
from dualfit.cli.training import (
    Request,
    Scored,
    Trained,
    finished,
    on_test,
    record,
    require_readable,
)
from dualfit.core.extras import optional
from dualfit.io.column_summary import Spread, fit_encoder
from dualfit.io.files import check_output
from dualfit.io.tables.formats.folder import pieces_of
from dualfit.io.training import OWN_ROWS
from dualfit.report.family import has_ratios, is_unpenalised


def train_on_folder(request: Request) -> Trained:
    path, name, choices = request.path, request.model_name, {}
    output, test = request.output, request.test
    _require_possible(request)
    pieces = pieces_of(path)
    if output:
        check_output(output, *{piece.path for piece in pieces})
    summary = summarised(path, pieces, request.reading, request.columns)
    data, columns, target, sizes, class_sizes = summary
    if test:
        require_readable(test, request.reading, data)
    if name is None and any(role in data.roles for role in OFFSETS):
        name, reason, _ = with_offset(np.asarray(data.y), data.roles)
        choices["Chosen"] = f"{name}, because {reason} (--model names another)"
    elif name is None:
        classes = holds_classes(np.asarray(data.y), sum(sizes))
        name, kind = ("linear-svc", "classes") if classes else ("linear-regression", "numbers")
        choices["Chosen"] = f"{name}, because the target holds {kind} (--model names another)"
    recipe = request.recipe(name)
    data = suited(data, recipe.plain, name)
    recipe.references = request.columns.reference_categories(data.X)
    recipe.prepare(replace(data, y=_like_the_targets(target.spread, data.y)), class_sizes)
    model = recipe.unfitted()
    encoder, estimator = model[0], model[-1]
    fit_encoder(encoder, columns)
    by_position(estimator, encoder)
    reader = copy.copy(estimator)
    if is_classifier(reader):
        reader.classes_ = data.y
    asked = data.target, data.conventions, data.roles
    rows = FolderRows(make_pipeline(encoder, reader), path, request.reading, *asked)
    try:
        X, y, options = rows.arrays(pieces, sizes, len(encoder.offset_))
        fit(estimator, X, y, **options)
    except ValueError as error:
        raise ValueError(f"cannot fit {name} to {path}: {error}") from error

    # A fingerprint sorts a hash of every row, so there is none.
    model.training_ = record(model, recipe, data, request, sum(sizes), "")

    if has_ratios(estimator) and is_unpenalised(estimator):
        data.notes.append("a folder gets no standard errors; they need the rows in one file")

    def score() -> Scored:
        if test:
            return on_test(model, test, request.reading, data.notes)
        data.notes.append("a folder is not cross-validated; --test scores the model on other rows")
        found = totals(replace(rows, model=model).scored(pieces))
        data.notes.extend(found.notes[-1:] if len(found.sample) < found.labelled else [])
        return found.judged(Scoring.of(model), OWN_ROWS), None

    return finished(model, recipe, data, score, choices, request)


def _like_the_targets(spread: Spread, distinct: Any) -> Any:
    """Defaults depend on the targets only through their mean, deviation and sign."""
    others = 1
    if distinct.dtype != object and distinct.min() >= 0 < spread.mean:
        others += int((spread.deviation / spread.mean) ** 2)
    apart = np.r_[np.full(others, -(others**-0.5)), others**0.5]
    return spread.mean + spread.deviation * apart


def _require_possible(request: Request) -> None:
    name, path = request.model_name, request.path
    if name is not None:
        recipe = request.recipe(name)  # Refuses a wrong name or parameter.
        if not recipe.spec.shards:
            raise ValueError(
                f"{name} needs all rows in one process, so it takes one file and not the folder "
                f"{path}; a folder can train {', '.join(SHARDED)}"
            )
    if request.tune or (name or "").endswith("-cv"):
        raise ValueError(
            f"tuning needs all rows in one process, so it takes one file and not the folder "
            f"{path}; tune on a sample, and give the result with -p"
        )
    for role in {"group", "time"} & set(request.columns.roles):
        raise ValueError(
            f"--{role} shapes the folds, but a folder is not cross-validated; hold the rows out "
            "yourself, and give them with --test"
        )
    if request.aims.goal:
        raise ValueError(
            f"--threshold {request.aims.goal} is chosen on folds, but a folder is not "
            "cross-validated; choose it on a sample, and give the number"
        )
    optional("dask.array", "dask", "Training on a folder")
