"""The certificate of a lasso or an elastic net, dualfit's or scikit-learn's."""

from __future__ import annotations

from typing import Any

from dualfit.core.certificate import Certificate, Status
from dualfit.core.parameters import require_number
from dualfit.models.base.linear.verify import design_and_targets, training_data
from dualfit.models.elastic_net.parameters import checked_penalty, stated_factors, stated_groups
from dualfit.models.elastic_net.problem import ElasticNetProblem


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    if any(kind.__name__ == "MultiTaskElasticNet" for kind in type(model).__mro__):
        raise ValueError(f"model is a {type(model).__name__}, whose group penalty verify lacks.")
    design, targets = design_and_targets(model, training_data(model, X, y, sample_weight))
    alpha = require_number(
        "alpha", model.alpha_ if hasattr(model, "alpha_") else model.alpha, at_least=0
    )
    penalty = checked_penalty(
        getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0)),
        stated_factors(model),
        model.positive,
        design.shape[1],
    )
    parts = []
    for target in targets:
        problem = ElasticNetProblem(
            design,
            target.y,
            alpha,
            penalty.l1_ratio,
            penalty.factors,
            penalty.positive,
            stated_groups(model),
        )
        bounds = problem.bounds(target.coef, target.intercept, tol)
        parts.append(bounds.certificate(tol, Status.UNVERIFIED))
    return Certificate.combine(parts)
