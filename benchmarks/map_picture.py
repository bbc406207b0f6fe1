"""The speed map as one heat map: a panel for each call, and one for memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.map_cells import MODELS, SHAPES

Cell = tuple[str, str]
# Growth below this many megabytes is the allocator's noise.
_LEAST_MEGABYTES = 10


def draw(
    ratios: Mapping[Cell, Sequence[float]],
    megabytes: Mapping[Cell, tuple[float, float]],
    calls: Sequence[str],
    path: Path,
) -> None:
    panels = {
        f"Time to {call}": {cell: values[k] for cell, values in ratios.items()}
        for k, call in enumerate(calls)
    }
    panels["Peak memory"] = {
        cell: max(ours, _LEAST_MEGABYTES) / max(theirs, _LEAST_MEGABYTES)
        for cell, (ours, theirs) in megabytes.items()
    }
    models = list(map(str, MODELS))
    figure = Figure(figsize=(13, 0.55 * len(models)), layout="constrained")
    figure.suptitle("dualfit over scikit-learn: below 1, in blue, dualfit takes less")
    grid = figure.subplots(2, 2, sharey=True).flat
    for axes, (title, values) in zip(grid, panels.items(), strict=True):
        table = np.array([[values.get((m, shape), np.nan) for shape in SHAPES] for m in models])
        axes.pcolormesh(np.ma.masked_invalid(np.log2(table)), cmap="RdBu_r", vmin=-5, vmax=5)
        for i, j in np.argwhere(np.isfinite(table)):
            text = f"{table[i, j]:.{1 if table[i, j] < 0.1 else 2}g}"
            colour = "white" if abs(np.log2(table[i, j])) > 3 else "black"
            axes.text(j + 0.5, i + 0.5, text, ha="center", va="center", size=7, color=colour)
        axes.set(title=title, ylim=(len(models), 0))
        axes.set_xticks(np.arange(len(SHAPES)) + 0.5, SHAPES, rotation=45, ha="right", size=8)
        axes.set_yticks(np.arange(len(models)) + 0.5, models, size=8)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "map"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
