"""How each candidate setting scored in cross-validation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from dualfit.core.arrays import Floats
from dualfit.report.evidence import Evidence
from dualfit.report.family import tweedie_power
from dualfit.report.figures.canvas import BLUE, INK, ORANGE, heat_map, logarithmic
from dualfit.report.panels import Picture
from dualfit.report.subject import Subject
from dualfit.report.wording import METRICS, label, number

# A larger grid has no room for numbers in its cells.
_MOST_NUMBERED = (14, 9)
_MOST_TICKS = 12
# Factoring more rows and columns than this would hold up the report.
_MOST_FACTORED = 2000


def tuning_pictures(subject: Subject, evidence: Evidence) -> Iterator[Picture]:
    model = subject.model
    if subject.shows("scores_by_alpha"):
        yield _along_a_path(model)
    elif subject.shows("scores_left_out"):
        yield from _leaving_one_out(model, evidence)
    elif subject.shows("scores_on_grid"):
        yield _on_a_grid(model)


def _score_name(model: Any) -> tuple[str, int]:
    """And the sign that turns the search's scores into it."""
    scoring = model.scoring or ("accuracy" if is_classifier(model) else "r2")
    if not isinstance(scoring, str):
        return "score", 1
    known = (m for m in METRICS.values() if m.scorer == scoring.removesuffix("_ovr"))
    return next(((metric.noun, metric.sign) for metric in known), (scoring, 1))


def _along_a_path(model: Any) -> Picture:
    ratios = np.atleast_1d(getattr(model, "l1_ratio", 1.0)).tolist()
    k = ratios.index(getattr(model, "l1_ratio_", 1.0))
    alphas = model.alphas_[k] if model.alphas_.ndim == 2 else model.alphas_
    scores = np.reshape(model.score_path_, (len(ratios), len(alphas), -1))[k]
    caption = f"The mean of {scores.shape[1]:,} folds"
    if len(ratios) > 1:
        caption += f" at the best of {len(ratios)} values of l1_ratio, {ratios[k]:g}"
    own = (METRICS["deviance"].noun, -1) if tweedie_power(model) else (None, 1)
    name, sign = own if model.scoring is None else _score_name(model)
    return _curve(alphas, sign * scores, name, model.alpha_, caption)


def _leaving_one_out(model: Any, evidence: Evidence) -> Iterator[Picture]:
    """`RidgeCV` keeps no scores, but one factorisation of its training rows gives these."""
    alphas = np.unique(model.alphas).astype(float)
    whole = evidence.training and len(evidence.y) == evidence.total
    # With groups, times or another metric, that would not be what the search went by.
    alike = model.scoring is None and not isinstance(model.cv, GroupKFold | TimeSeriesSplit)
    if whole and alike and min(evidence.X.shape) <= _MOST_FACTORED and alphas[0] > 0:
        search = type(model)(alphas, fit_intercept=model.fit_intercept, store_cv_results=True)
        results = search.fit(evidence.X, evidence.y, evidence.weights).cv_results_
        squares = results.reshape(len(results), -1, len(alphas)).mean(axis=1)
        squares /= 1.0 if evidence.weights is None else evidence.weights.mean()
        yield _curve(alphas, -squares.T, None, model.alpha_, "Each row left out in turn")


def _curve(alphas: Floats, scores: Floats, name: str | None, choice: float, how: str) -> Picture:
    """`scores` are by alpha and fold. Without a name they are negated squared errors."""
    mean, error = scores.mean(axis=1), scores.std(axis=1) / np.sqrt(max(scores.shape[1] - 1, 1))
    lines = np.array([mean, mean - error, mean + error])
    if name is None:
        lines, name = np.sqrt(np.maximum(-lines, 0)), "RMSE"

    def draw(axes: Axes) -> None:
        axes.fill_between(alphas, lines[1], lines[2], color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(alphas, lines[0], color=BLUE, marker="o" if len(alphas) < 20 else "", ms=4)
        axes.axvline(choice, color=INK, linestyle="--", linewidth=1)
        axes.set(xlabel="alpha (stronger penalty →)", ylabel=f"Held-out {name}")
        if alphas.min() > 0:
            axes.set_xscale("log")
            logarithmic(axes.xaxis)

    caption = f"{how}, with a band of one standard error. The dashed line is the choice."
    return Picture("Tuning", caption + _at_the_edge({"alpha": (choice, alphas)}), draw, 3.9)


def _on_a_grid(model: Any) -> Picture:
    results, best = model.cv_results_, model.best_params_
    down = "C" if "param_C" in results else "alpha"
    rows, i = _levels(results[f"param_{down}"])
    columns, j = _levels(results.get("param_gamma", [""] * len(i)))
    scores = np.full((len(rows), len(columns)), np.nan)
    np.fmax.at(scores, (i, j), np.asarray(results["mean_test_score"], float))
    chosen = rows.index(best[down]), columns.index(best["gamma"]) if len(columns) > 1 else 0
    name, sign = _score_name(model)

    def text(score: float) -> str:
        if not np.isfinite(score):
            return "–"
        return f"{100 * score:.1f}" if name == "accuracy" else number(sign * score, 3)

    def draw(axes: Axes) -> None:
        roomy = np.all(np.less_equal(scores.shape, _MOST_NUMBERED))
        texts = [[text(score) for score in row] for row in scores] if roomy else None
        heat_map(axes, _depths(scores), _ticks(columns), _ticks(rows), texts)
        corner = (chosen[1] - 0.5, chosen[0] - 0.5)
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=ORANGE, lw=2.5, clip_on=False))
        axes.set(xlabel="gamma" * ("param_gamma" in results), ylabel=down)

    searched = {down: (best[down], rows), "gamma": (best.get("gamma"), columns)}
    caption = (
        f"Held-out {name}{' in percent' * (name == 'accuracy')} for each setting. Darker is "
        f"better, and the frame marks the choice, which scored {text(scores[chosen])}."
    )
    return Picture("Tuning grid", caption + _at_the_edge(searched), draw)


def _levels(values: Sequence[Any]) -> tuple[list[Any], list[int]]:
    """The distinct values, numbers first and rising, and the place of each value among them."""
    levels = sorted(set(values), key=lambda v: (0, v) if _is_number(v) else (1, str(v)))
    return levels, [levels.index(value) for value in values]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _ticks(levels: list[Any]) -> list[str]:
    step = -(-len(levels) // _MOST_TICKS)
    names = [_short(level) if _is_number(level) else label(level, 12) for level in levels]
    return [name if k % step == 0 else "" for k, name in enumerate(names)]


def _short(value: float) -> str:
    return f"{float(f'{value:.3g}' if value >= 1 else f'{value:.2g}'):g}"


def _depths(scores: Floats) -> Floats:
    """By rank, since one hopeless setting would make all the others look alike."""
    ranks = rankdata(np.nan_to_num(scores, nan=-np.inf), "max").reshape(scores.shape)
    return np.asarray((ranks / scores.size) ** 1.5)


def _at_the_edge(searched: dict[str, tuple[Any, Any]]) -> str:
    names = [
        name
        for name, (choice, tried) in searched.items()
        if len(tried) > 2 and _is_number(choice) and choice in (tried[0], tried[-1])
    ]
    if not names:
        return ""
    return f" It is at the edge of the range of {' and '.join(names)}: a wider one may do better."
