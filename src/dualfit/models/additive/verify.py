"""The certificate of an additive model, among all those with its knots, at its `alphas_`."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate
from dualfit.models.additive.columns import stated_alphas
from dualfit.models.additive.design import TermDesign
from dualfit.models.additive.problem import AdditiveData
from dualfit.models.additive.splines import is_curved_basis
from dualfit.models.additive.terms import fitted_terms, fitted_thetas
from dualfit.models.glm.verify import certified


def certify(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, offset: Any = None
) -> Certificate:
    data = AdditiveData.of(model, X, y, sample_weight, offset, reset=False)
    if data.classes is not None and not np.array_equal(data.classes, model.classes_):
        raise ValueError(
            f"y has the classes {data.classes.tolist()}, but the model was fitted to "
            f"{model.classes_.tolist()}."
        )
    terms, located = fitted_terms(model), []
    for number, (term, name) in enumerate(zip(terms, data.columns.names, strict=True)):
        column = data.columns.read(number, term.kind == "factor")
        if unseen := term.unseen(column):
            raise ValueError(
                f"The model was fitted to other data: column {name!r} had no {unseen[0]!r}."
            )
        if term.kind == "smooth" and not is_curved_basis(term.knots, term.basis):
            raise ValueError(f"bases_[{number}] is not a basis of the splines on its knots.")
        located.append(term.locate(column))
    design, alphas = TermDesign(terms, located, data.weights), stated_alphas(model, terms)
    alphas = np.where(np.isnan(alphas), np.atleast_2d(model.alphas_), alphas)
    thetas, stated = fitted_thetas(model), model.separating_direction_
    if thetas.shape != (len(data.losses), design.shape[1] + 1) or len(alphas) != len(thetas):
        raise ValueError("coef_, intercept_ or alphas_ do not suit the model's terms.")
    if not (np.isfinite(thetas).all() and (alphas >= 0).all()):
        raise ValueError("coef_ and intercept_ must be finite, and alphas_ not negative.")

    def recentred(theta: Floats) -> Floats:
        return np.append(theta[:-1], theta[-1] + (design.centres - model.centres_) @ theta[:-1])

    def part(output: int) -> Certificate:
        point = data.problem(output, design, alphas[output]).at(recentred(thetas[output]))
        direction = None if stated is None else recentred(np.atleast_2d(stated)[output])
        return certified(point, tol, direction)

    with np.errstate(all="ignore"):
        return Certificate.combine([part(output) for output in range(len(thetas))])
