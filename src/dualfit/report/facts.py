"""What a model is, and how it was set, as labelled lines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualfit.io.models import is_imported
from dualfit.io.tables.grid import counted
from dualfit.report.subject import Subject
from dualfit.report.wording import assignments, label, number, share

# These shape the answer, so they are shown even at their defaults.
_ALWAYS_SHOWN = ("C", "alpha", "epsilon", "l1_ratio", "loss", "nu", "order", "quantile")
# These have a line of their own, or show in the picture of the tuning.
_SHOWN_ELSEWHERE = ("kernel", "gamma", "degree", "coef0", "preprocessor", "cv", "feature_groups")
_CANDIDATES = ("alphas", "eps", "Cs", "gammas", "l1_ratios")
_MOST_CLASSES, _DIGITS = 8, 4


def title(subject: Subject) -> str:
    kind = subject.spec.title
    return f"{kind} for {label(subject.target)}" if subject.target else kind


def facts(subject: Subject) -> Iterator[tuple[str, str]]:
    model, data = subject.fitted, counted(subject.input_width, "column")
    if len(subject.columns) != subject.input_width:
        data += f" as {counted(len(subject.columns), 'feature')}"
    if kept := subject.training:
        data = f"{label(kept.source)}: {counted(kept.rows, 'row')}, {data}"
    yield "Trained on", data
    if subject.is_classification:
        names = ", ".join(label(name, 30) for name in model.classes_[:_MOST_CLASSES])
        rest = len(model.classes_) - _MOST_CLASSES
        yield "Classes", names + (f" and {rest:,} more" if rest > 0 else "")
    if subject.shows("kernel"):
        yield "Kernel", _kernel(model.kernel_)
    if chosen := getattr(subject.model, "best_params_", None):
        folds = getattr(subject.model.cv, "n_splits", subject.model.cv)
        how = f", in {counted(folds, 'fold')}" if isinstance(folds, int) else ""
        yield "Tuned to", assignments(chosen, _DIGITS) + how
    if not is_imported(model) and (settings := _settings(subject.model)):
        yield "Settings", assignments(settings, _DIGITS)
    yield from training_facts(subject)
    yield from _structure(subject)


def training_facts(subject: Subject) -> Iterator[tuple[str, str]]:
    """What `train` was asked to do with columns and classes, and an unpenalised fit's deviance."""
    if (kept := subject.training) is None:
        return
    for role, name in kept.roles.items():
        yield role.capitalize(), label(name)
    if len(classes := getattr(subject.fitted, "classes_", ())) == 2:
        yield "Positive class", label(classes[kept.positive])
    if kept.threshold is not None:
        kind = "probability" if hasattr(subject.fitted, "predict_proba") else "score"
        goal = f", chosen for {kept.goal}" if kept.goal else ""
        yield "Threshold", f"a {kind} of {number(kept.threshold)} or more{goal}"
    if found := kept.inference:
        degrees = f"on {number(found['df_resid'], 7)} degrees of freedom"
        yield "Deviance", f"{number(found['deviance'], 7)} {degrees}"


def notes(subject: Subject) -> list[str]:
    """What the user was told at training."""
    return list(subject.training.notes) if subject.training else []


def _settings(model: Any) -> dict[str, Any]:
    defaults = type(model)().get_params(deep=False)
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in (*_SHOWN_ELSEWHERE, *_CANDIDATES, *getattr(model, "best_params_", ()))
        and value is not None
        and (name in _ALWAYS_SHOWN or repr(value) != repr(defaults[name]))
    }


def _kernel(kernel: Any) -> str:
    if hasattr(kernel, "theta"):  # One of scikit-learn's prints as its formula.
        return str(kernel)
    return f"{type(kernel).__name__}({assignments(vars(kernel), _DIGITS)})".removesuffix("()")


def _structure(subject: Subject) -> Iterator[tuple[str, str]]:
    model = subject.fitted
    if subject.shows("support_vectors"):
        count, rows = len(model.support_), model.shape_fit_[0]
        yield (
            "Support vectors",
            f"{count:,} ({share(count, rows)} of the rows)" if rows else f"{count:,}",
        )
    if getattr(model, "feature_groups", None) is not None:
        yield "Groups", "features are kept or dropped in groups"
    if np.ndim(getattr(model, "margin_", ())) == 0:
        yield "Margin width", number(float(model.margin_))
    if subject.shows("smoothing"):
        yield "Smoothing", f"{number(model.df_)} degrees of freedom, alpha={model.alpha_:.4g}"
        if np.isfinite(model.sigma_):
            yield "Noise", f"standard deviation {number(model.sigma_)}"
    if subject.shows("terms"):
        curves = counted(list(model.terms_).count("smooth"), "curve")
        yield "Smoothing", f"{curves}; {number(model.df_.sum())} degrees of freedom in all terms"
        if getattr(model, "family", None) == "gaussian" and np.isfinite(model.scale_):
            yield "Noise", f"standard deviation {number(model.scale_**0.5)}"
    if (aliased := getattr(model, "aliased_", None)) is not None and len(aliased):
        yield "Redundant", f"{counted(len(aliased), 'feature')}, determined by the others"
