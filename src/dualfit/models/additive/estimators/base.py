"""The fit and the curves that both additive models share."""

from __future__ import annotations

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate, Status
from dualfit.core.workers import Workers
from dualfit.models.additive.columns import (
    Columns,
    chosen_terms,
    column_names,
    column_number,
    read_column,
    stated_alphas,
)
from dualfit.models.additive.design import TermDesign
from dualfit.models.additive.families import family_of
from dualfit.models.additive.problem import AdditiveData
from dualfit.models.additive.solvers.dispatch import solve_additive
from dualfit.models.additive.solvers.fast_design import fast_term_design
from dualfit.models.additive.solvers.smoothness import Smoothness
from dualfit.models.additive.terms import (
    Located,
    Term,
    curved_owners,
    fitted_terms,
    fitted_thetas,
    term_spans,
)
from dualfit.models.base.fitting import require_fitted, stopping_rule, warn_unless_optimal
from dualfit.models.glm.parameters import checked_offset

_NAMED = 10


class AdditiveModel(BaseEstimator):  # type: ignore[misc]
    coef_: Floats
    intercept_: Any
    alphas_: Floats
    certificate_: Certificate

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        warm = self.warm_start is True and self.__sklearn_is_fitted__()
        earlier = fitted_terms(self) if warm else None
        self.__dict__.pop("certificate_", None)  # A fit that fails must not leave a mixture.
        with (
            stopping_rule(self) as rule,
            Workers(self.n_jobs) as workers,
            np.errstate(all="ignore"),
        ):
            data = AdditiveData.of(self, X, y, sample_weight, offset, reset=True)
            pairs = [(term, term.locate(x)) for term, x in chosen_terms(self, data.columns)]
            terms, located = zip(*pairs, strict=True)
            design = fast_term_design(terms, located, workers, data.weights)
            starts: list[Smoothness | None] = [None] * len(data.losses)
            if _same(earlier, terms) and np.size(self.intercept_) == len(starts):
                starts = [*map(Smoothness, np.atleast_2d(self.alphas_), fitted_thetas(self))]
            shared = (stated_alphas(self, terms), curved_owners(terms), family_of(self), rule)
            fits = [
                solve_additive(partial(data.problem, output, design), *shared, start)
                for output, start in enumerate(starts)
            ]
        thetas, directions, alphas, posteriors, certificates, steps = zip(*fits, strict=True)
        theta, direction = _stacked(thetas), _stacked(directions)
        self.terms_ = np.array([term.kind for term in terms], object)
        self.knots_, self.bases_ = [t.knots for t in terms], [t.basis for t in terms]
        self.categories_, self.centres_ = [t.categories for t in terms], design.centres
        self.coef_, self.intercept_ = theta[..., :-1].copy(), theta[..., -1].copy()[()]
        covariances, dfs, scales, residual_dfs = zip(*posteriors, strict=True)
        self.covariance_, self.residual_df_ = _stacked(covariances), _stacked(residual_dfs)
        self.df_ = _stacked([[df[span].sum() for span in design.spans] for df in dfs])
        self.alphas_, self.scale_, self.n_iter_ = _stacked(alphas), scales[0], max(steps)
        self.separating_direction_: Any = direction if direction.any() else None
        if data.classes is not None:
            self.classes_ = data.classes
        self.certificate_ = Certificate.combine(certificates)
        self._warn(design)

    def _warn(self, design: TermDesign) -> None:
        name, total = type(self).__name__, design.weights.sum()
        if math.isnan(self.scale_) and total < design.shape[0]:
            warnings.warn(
                f"A weight counts as that many rows, and sample_weight sums to only {total:g}. "
                "That is too few to measure the noise, so the model has no error bars and cannot "
                "choose its smoothness. Scale the weights to a mean of 1.",
                stacklevel=4,
            )
        elif family_of(self).has_scale and self.df_.sum() > design.shape[0] - 1.5:
            warnings.warn(
                f"{name} has as many degrees of freedom as there are rows, so it passes through "
                "them all and its error bars mean nothing. Use fewer or straighter terms.",
                stacklevel=4,
            )
        if self.certificate_.status is not Status.SEPARATED:
            cure = "Drop nearly dependent columns, or raise tol."
            warn_unless_optimal(name, self.certificate_, self.tol, cure, stacklevel=5)
            return
        sizes = np.abs(np.atleast_2d(self.separating_direction_)).max(axis=0)[:-1] * design.norms
        sizes = np.array([sizes[span].max(initial=0.0) for span in design.spans])
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        reason = (
            f"The terms of {_listed([column_names(self)[j] for j in order])} can predict some rows "
            "perfectly, so they would grow for ever, and their sizes and bands mean nothing. Drop "
            "those columns, or merge their rare categories."
            if len(order)
            else "One class has no weight, so its probability would only shrink towards 0."
        )
        warnings.warn(
            f"{name} ended with status 'separated': no best fit exists. {reason}",
            ConvergenceWarning,
            stacklevel=4,
        )

    def partial(self, column: Any, x: Any, return_std: bool = False) -> Any:
        """One column's term, on the scale of the link. It averages 0 over the training rows.

        Parameters
        ----------
        column : str or int
            The column's name or position.
        x : array-like of shape (n_values,)
            Numbers, dates or categories, as in that column.
        return_std : bool, default=False
            Whether to give standard errors too.

        Returns
        -------
        values : ndarray of shape (n_values,)
            The term at each of `x`. With more than two classes it has a column for each.
        std : ndarray of shape (n_values,)
            With `return_std`. The 95% band is `values ± 1.96·std`. A curve's includes the error of
            the intercept.
        """
        require_fitted(self)
        names, terms = column_names(self), fitted_terms(self)
        number = column_number(names, column, "column")
        term, span = terms[number], term_spans(terms)[number]
        x = x if hasattr(x, "iloc") else np.atleast_1d(x)
        if x.ndim != 1 or not len(x):
            raise ValueError(f"x must hold values of one column, but its shape is {x.shape}.")
        located = _located(term, read_column(x, names[number], term.kind == "factor"), column)
        values, std = self._evaluated([term], [located], span, False, return_std)
        return (values, std) if return_std else values

    def _linear_predictor(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        require_fitted(self)
        columns, terms = Columns(self, X), fitted_terms(self)
        located = [
            _located(term, columns.read(number, term.kind == "factor"), columns.names[number])
            for number, term in enumerate(terms)
        ]
        eta, std = self._evaluated(terms, located, slice(0, len(self.centres_)), True, return_std)
        eta = eta if offset is None else eta + checked_offset(offset, eta, eta.shape[1:])
        return (eta, std) if return_std else eta

    def _evaluated(
        self, terms: list[Term], located: list[Located], span: slice, intercept: bool, errors: bool
    ) -> tuple[Any, Any]:
        """The sum of the terms whose coefficients are in `span`, and perhaps its standard error."""
        with Workers(self.n_jobs) as workers:
            design = fast_term_design(terms, located, workers, centres=self.centres_[span])
            values = design.product(self.coef_[..., span].T) + intercept * self.intercept_
            if not errors:
                return values, None
            if math.isnan(self.scale_):
                raise ValueError(
                    "This model has no error bars: it has as many degrees of freedom as rows, "
                    "where a weight counts as that many rows, so none are left for the noise."
                )
            places = np.r_[span, -1]
            own = self.covariance_[..., places[:, None], places].reshape(-1, *places.shape * 2)
            # Without the intercept's error, a nearly straight curve's band is too narrow: Marra and
            # Wood, "Coverage properties of confidence intervals for GAM components" (2012).
            # After a separation that error is unbounded, and would hide every curve.
            curve = terms[0].kind == "smooth" and self.separating_direction_ is None
            if not (intercept or curve):
                own[:, -1] = own[:, :, -1] = 0.0
            return values, np.sqrt(_stacked([design.quadratic_forms(M) for M in own])).T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _located(term: Term, column: Any, name: Any) -> Located:
    if unseen := term.unseen(column):
        warnings.warn(
            f"Column {name!r} has categories that the fit did not see: {_listed(unseen)}. They get "
            "the average effect of the others.",
            stacklevel=5,
        )
    return term.locate(column)


def _stacked(values: Any) -> Any:
    """With a first axis for the outputs only if there are several."""
    return np.array(values)[0 if len(values) == 1 else slice(None)]


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more


def _same(earlier: list[Term] | None, terms: Any) -> bool:
    """Whether the coefficients of the `earlier` terms mean the same for these."""
    if earlier is None or len(earlier) != len(terms):
        return False
    return all(
        np.array_equal(one.knots, other.knots) and np.array_equal(one.categories, other.categories)
        for one, other in zip(earlier, terms, strict=True)
    )
