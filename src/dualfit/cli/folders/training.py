"""`dualfit train` on a folder of Parquet files, whose rows stay on the workers."""

from __future__ import annotations

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from dualfit.cli.folders.columns import summarised
from dualfit.cli.folders.rows import SHARDED, FolderRows, totals
from dualfit.cli.model_choice import holds_classes, suited
from dualfit.cli.models import fit
from dualfit.cli.training import Request, Trained, finished, record, require_readable
from dualfit.core.extras import optional
from dualfit.io.column_summary import fit_encoder
from dualfit.io.files import check_output
from dualfit.io.tables.formats.folder import pieces_of
from dualfit.io.training import OWN_ROWS


def train_on_folder(request: Request, output: Path, test: Path | None) -> Trained:
    path, name, choices = request.path, request.model_name, {}
    _require_possible(request)
    pieces = pieces_of(path)
    check_output(output, *{piece.path for piece in pieces})
    data, columns, target, sizes = summarised(path, pieces, request.reading, request.columns)
    if test:
        require_readable(test, request.reading, data)
    if name is None:
        classes = holds_classes(np.asarray(data.y), sum(sizes))
        name, kind = ("linear-svc", "classes") if classes else ("linear-regression", "numbers")
        choices["Chosen"] = f"{name}, because the target holds {kind} (--model names another)"
    recipe = request.recipe(name)
    data = suited(data, recipe.plain, name)
    # Defaults depend on the targets only through their standard deviation.
    recipe.prepare(replace(data, y=target.spread.deviation * np.array([-1.0, 1.0])))
    model = recipe.unfitted()
    encoder, estimator = model[0], model[-1]
    fit_encoder(encoder, columns)
    reader = copy.copy(estimator)
    if is_classifier(reader):
        reader.classes_ = data.y
    rows = FolderRows(
        make_pipeline(encoder, reader), path, request.reading, data.target, data.conventions
    )
    try:
        fit(estimator, *rows.arrays(pieces, sizes, len(encoder.offset_)))
    except ValueError as error:
        raise ValueError(f"cannot fit {name} to {path}: {error}") from error

    # A fingerprint sorts a hash of every row, so there is none.
    model.training_ = record(model, recipe, data, sum(sizes), "")

    def on_own_rows() -> dict[str, Any]:
        data.notes.append("a folder is not cross-validated; --test scores the model on other rows")
        metrics = totals(replace(rows, model=model).scored(pieces)).metrics
        return {"metrics": metrics, "scored_on": OWN_ROWS}

    return finished(model, recipe, data, on_own_rows, choices, output, test, request.reading)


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
    optional("dask.array", "dask", "Training on a folder")
