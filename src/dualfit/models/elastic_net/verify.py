"""The certificate of a lasso or an elastic net, dualfit's or scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.certificate import Certificate, Status
from dualfit.core.parameters import require_number
from dualfit.models.base.linear.verify import design_and_targets, training_data
from dualfit.models.elastic_net.dual_refinement import model_bounds
from dualfit.models.elastic_net.multi_task.problem import MultiTaskData
from dualfit.models.elastic_net.parameters import checked_penalty, stated_factors, stated_groups
from dualfit.models.elastic_net.penalty import Models, Penalty
from dualfit.models.elastic_net.problem import ElasticNetProblem
from dualfit.operators.dask import gathered, in_step


def certify(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    design, targets = design_and_targets(model, training_data(model, X, y, sample_weight))
    alpha, penalty = _stated_penalty(model, design.shape[1])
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


def certify_tasks(model: Any, X: Any, y: Any, sample_weight: Any, tol: float) -> Certificate:
    X, y, sample_weight = map(gathered, in_step(X, y, sample_weight))
    design, targets = design_and_targets(model, training_data(model, X, y, sample_weight))
    alpha, penalty = _stated_penalty(model, design.shape[1])
    Y, coef, intercepts = (np.array(each).T for each in zip(*targets, strict=True))
    data, support = MultiTaskData(design, Y, penalty, intercepts), np.flatnonzero(coef)
    if alpha > 0:
        stacked = Models(np.array([alpha]), support, coef.ravel()[None, support])
        return model_bounds(data, stacked, None, tol).certificate(tol, Status.UNVERIFIED)
    whole = certify(model, X, y, sample_weight, tol)  # Nothing ties the tasks together.
    return data.summed(whole).certificate(tol, Status.UNVERIFIED)


def _stated_penalty(model: Any, width: int) -> tuple[float, Penalty]:
    alpha = model.alpha_ if hasattr(model, "alpha_") else model.alpha
    l1_ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0))
    return require_number("alpha", alpha, at_least=0), checked_penalty(
        l1_ratio, stated_factors(model), getattr(model, "positive", False), width
    )
