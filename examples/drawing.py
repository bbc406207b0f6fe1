"""What the examples share: a row of panels, a classifier's picture, and saving."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def panels(count, **options):
    figure = Figure(figsize=(max(3.4 * count, 5.5), 3.4), layout="constrained")
    return figure, figure.subplots(1, count, **options)


def draw_classifier(axes, model, X, y):
    """The rows, the boundary, the margin's two edges, and rings on the support vectors."""
    across, up = np.meshgrid(*np.linspace(X.min(axis=0) - 0.5, X.max(axis=0) + 0.5, 150).T)
    values = model.decision_function(np.column_stack([across.ravel(), up.ravel()]))
    styles = {"colors": "black", "linewidths": 1, "linestyles": ["--", "-", "--"]}
    axes.contour(across, up, values.reshape(up.shape), [-1, 0, 1], **styles)
    axes.scatter(*X[y > 0].T, s=12, marker="o")
    axes.scatter(*X[y <= 0].T, s=12, marker="s")
    axes.scatter(*X[model.support_].T, s=70, facecolors="none", edgecolors="black", linewidths=0.7)
    axes.set(xticks=[], yticks=[], aspect="equal")


def save(figure, script):
    """To the folder named on the command line, or else to `pictures`."""
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "pictures"
    path = folder / f"{Path(script).stem}.png"
    figure.savefig(path, dpi=80, bbox_inches="tight")
    print(f"Wrote {path}")
