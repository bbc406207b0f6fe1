"""Whether the arrays that a model predicts with fit together. Compiled loops trust them to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dualfit.io.models import steps_of
from dualfit.kernels import Precomputed
from dualfit.models.additive.terms import fitted_terms

_Shape = tuple[int, ...]

# What scikit-learn's scalers and imputers keep for each column, and `TableEncoder` for each output.
_PER_INPUT = ("center_", "max_abs_", "mean_", "min_", "scale_", "statistics_", "var_")
_PER_OUTPUT = ("offset_", "output_kinds_", "output_names_", "output_sources_", "scale_")


def check_shapes(model: Any) -> None:
    """Raise `ValueError` for an attribute, or a step, whose shape the others rule out."""
    steps = _fitted_steps(model)
    _check_steps(steps, steps[0].n_features_in_)


def _check_steps(steps: list[Any], width: int) -> int:
    """The number of columns that the steps make of `width`."""
    for step in steps:
        if step.n_features_in_ != width:
            raise ValueError(
                f"its {type(step).__name__} takes {step.n_features_in_} columns, but gets {width}"
            )
        for name, allowed in _shapes(step):
            value = vars(step).get(name)
            if value is not None and np.shape(value) not in allowed:
                raise ValueError(
                    f"its {type(step).__name__}.{name} has the shape {np.shape(value)}, but the "
                    f"other arrays need {allowed[0]}"
                )
        width = _output_width(step)
    return width


def _fitted_steps(model: Any) -> list[Any]:
    """A `Normalizer` or a `Binarizer` needs no fit, and keeps the columns."""
    return [step for step in steps_of(model) if any(name.endswith("_") for name in vars(step))]


def _shapes(step: Any) -> Iterator[tuple[str, list[_Shape]]]:
    """Attributes that the step may have, with the shapes that each may have."""
    fitted, width = vars(step), step.n_features_in_
    yield "feature_names_in_", [(width,)]
    width = _check_steps(_fitted_steps(fitted.get("preprocessor_")), width)
    if "best_estimator_" in fitted:
        _check_steps([best := step.best_estimator_], width)
        yield "classes_", [np.shape(vars(best).get("classes_"))]
    elif "support_" in fitted:
        yield from _svm_shapes(step, width)
    elif "X_fit_" in fitted:
        rows, *targets = step.dual_coef_.shape
        yield "X_fit_", [(rows, width)]
        yield "intercept_", [tuple(targets), ()]
        yield "sample_weight_", [(rows,)]
        yield "variance_scale_", [tuple(targets)]
    elif "X_train_" in fitted:
        rows, *targets = step.alpha_.shape
        yield "X_train_", [(rows, width), (rows,)]
        yield "y_train_", [(rows, *targets)]
        yield "sample_weight_", [(rows,)]
        for name in ("y_mean_", "y_std_"):
            yield name, [tuple(targets or [1])]
    elif "terms_" in fitted:
        yield from _additive_shapes(step, width)
    elif "coef_" in fitted:
        classes = len(fitted.get("classes_", ()))
        outputs = (1 if classes == 2 else classes,) if classes else step.coef_.shape[:-1][:1]
        if fitted.get("multilabel_"):
            outputs = (classes,)
        # A ridge classifier of two classes has a vector, as in scikit-learn.
        flat = "multilabel_" in fitted and outputs == (1,)
        yield "coef_", [(width,) if flat else (*outputs, width)]
        yield "intercept_", [outputs or (1,), ()]
    elif "knots_" in fitted:
        yield "derivatives_", [(len(step.derivatives_), len(step.knots_))]
        if width != 1:
            raise ValueError(f"its spline takes {width} columns, not 1")
    elif "kinds_" in fitted:
        yield "kinds_", [(width,)]
        for name in _PER_OUTPUT:
            yield name, [(_output_width(step),)]
    else:
        for name in _PER_INPUT:
            yield name, [(width,)]


def _svm_shapes(svm: Any, width: int) -> Iterator[tuple[str, list[_Shape]]]:
    classes, vectors = len(vars(svm).get("classes_", [None])), int(np.sum(svm.n_support_))
    pairs = max(classes * (classes - 1) // 2, 1)
    yield "n_support_", [(classes,)]
    yield "support_", [(vectors,)]
    if not isinstance(svm.kernel_, Precomputed):
        yield "support_vectors_", [(vectors, width)]
    yield "dual_coef_", [(max(classes - 1, 1), vectors)]
    yield "coef_", [(pairs, width)]
    yield "intercept_", [(pairs,)]
    yield "offset_", [(1,)]
    yield "probA_", [(pairs,), (0,)]
    yield "probB_", [np.shape(vars(svm).get("probA_"))]


def _additive_shapes(model: Any, width: int) -> Iterator[tuple[str, list[_Shape]]]:
    yield "terms_", [(width,)]
    if {len(model.knots_), len(model.bases_), len(model.categories_)} != {width}:
        raise ValueError(f"its additive model lacks one term for each of its {width} columns")
    terms, classes = fitted_terms(model), len(vars(model).get("classes_", ()))
    if not all(term.is_whole for term in terms):
        raise ValueError("a term of its additive model has knots or a basis of the wrong shape")
    size, outputs = sum(term.width for term in terms), (classes,) * (classes not in (0, 2))
    yield "centres_", [(size,)]
    yield "coef_", [(*outputs, size)]
    yield "intercept_", [outputs]
    yield "covariance_", [(*outputs, size + 1, size + 1)]
    yield "alphas_", [(*outputs, width)]
    yield "df_", [(*outputs, width)]


def _output_width(step: Any) -> int:
    if hasattr(step, "redundant_"):
        return len(step.output_names_)
    if hasattr(step, "kinds_"):
        indicators = sum(len(labels[step.drop_reference :]) for labels in step.categories_.values())
        return len(step.medians_) + indicators + list(step.output_kinds_).count("missing")
    if hasattr(step, "missing_values"):  # Imputers drop and add columns.
        return len(step.get_feature_names_out())
    return int(getattr(step, "n_output_features_", step.n_features_in_))
