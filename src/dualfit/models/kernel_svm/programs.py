"""Each kernel SVM as a `BoxQP`, and the way between its variables and the model that users see.

A model has one coefficient per row, `f = Σ coefficients·k(·, x)`, and one intercept.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, Matrix, dot, spans, sums_by
from dualfit.core.certificate import Bounds
from dualfit.core.errors import NotSeparableError
from dualfit.core.parameters import require_number
from dualfit.linalg.weighted_quantile import weighted_quantile
from dualfit.models.base.targets import exact_residual, require_target_range
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.operators.gram.protocol import Gram

# A sum this small beside the size of its terms is 0, for data that is known only to rounding.
ZERO_SHARE = 1e-12
# Sums are taken in parts of this many terms, which keeps the bound on their error small.
_PART = 512


class SVMModel(NamedTuple):
    """`values` are those of `f` at the rows, and no coefficient exceeds `cap` times its weight."""

    coefficients: Floats
    intercept: float
    values: Floats
    cap: float


class QPPoint(NamedTuple):
    """A model as the variables of the problem that certifies it."""

    problem: BoxQP
    a: Floats
    gradient: Floats
    b: Floats

    def bounds(self) -> Bounds:
        return self.problem.bounds(self.a, self.gradient, self.b)


class Program:
    """`problem` is what the solver is given; its variable `i` belongs to row `owners[i]`.

    Here variables and coefficients are the same. Subclasses say where they differ.
    """

    def __init__(self, problem: BoxQP, owners: Indices, cap: float = 1.0) -> None:
        self.problem, self.owners, self._cap = problem, owners, cap

    def variables(self, coefficients: Floats) -> Floats:
        return coefficients[self.owners]

    def model(self, a: Floats, gradient: Floats, b: Floats, tol: float) -> SVMModel:
        values = np.empty(self.owners.max() + 1)
        values[self.owners] = self.problem.targets - gradient
        return SVMModel(sums_by(self.owners, a), float(b.mean()), values, self._cap)

    def point(self, model: SVMModel) -> QPPoint:
        gradient = self.problem.targets - model.values[self.owners]
        a = self.variables(model.coefficients)
        return QPPoint(self.problem, a, gradient, np.array([model.intercept]))

    def refuse_if_degenerate(self, a: Floats, gradient: Floats) -> None:
        """Raise if this solution, which float64 cannot improve, shows that no model exists."""


class SoftMargin(Program):
    def __init__(self, gram: Gram, rows: Indices, y: Floats, weights: Floats, C: float) -> None:
        super().__init__(BoxQP.classifier(gram, rows, y, C * weights), np.arange(len(rows)), C)

    def model(self, a: Floats, gradient: Floats, b: Floats, tol: float) -> SVMModel:
        model = super().model(a, gradient, b, tol)
        # At a huge C the slack that rounding leaves is the whole gap, and scaling removes it.
        if not (bounds := self.point(model).bounds()).meets(tol):
            scaled = _without_slack(self.problem, model, tol)
            if scaled is not None and np.array_equal(
                scaled.coefficients,
                scaled.coefficients.clip(self.problem.lower, self.problem.upper),
            ):
                return scaled if self.point(scaled).bounds().gap < bounds.gap else model
        return model


class _NearestPoints(Program):
    """The nearest points of two hulls, in which no row counts for more than its limit.

    Bennett and Bredensteiner, "Duality and geometry in SVM classifiers" (2000).
    """

    def __init__(self, gram: Gram, rows: Indices, y: Floats, limits: Floats, total: float) -> None:
        owners = np.argsort(-y, kind="stable")
        problem = replace(
            BoxQP.classifier(gram, rows[owners], y[owners], limits[owners]),
            targets=np.zeros(len(y)),
            ends=(int(np.sum(y > 0)), len(y)),
            totals=(total, -total),
        )
        super().__init__(problem, owners)

    def variables(self, coefficients: Floats) -> Floats:
        return coefficients[self.owners] * self._scale(coefficients)

    def _scale(self, coefficients: Floats) -> float:
        return 2 * self.problem.totals[0] / float(np.abs(coefficients).sum() or 1.0)

    def _apart(self, a: Floats, gradient: Floats) -> bool:
        """Whether the squared distance `aᵀKa` stands out from its rounding error."""
        return -dot(a, gradient) > 8 * dot(np.abs(a), self.problem.noise(a))

    def _divided(self, a: Floats, gradient: Floats, b: Floats, rho: float) -> SVMModel:
        """`rho` is the margin. Where that is not yet positive, take the one that `a` aims at."""
        if not rho > 0:
            rho = max(-dot(a, gradient), 0.0) / (2 * self.problem.totals[0]) or 1.0
        coefficients, intercept, values, _ = Program.model(self, a, gradient, b, 0.0)
        return SVMModel(coefficients / rho, intercept / rho, values / rho, 1 / rho)


class HardMargin(_NearestPoints):
    def __init__(self, gram: Gram, rows: Indices, y: Floats) -> None:
        # A limit of 2 is never reached, so each group's intercept is its extreme value.
        super().__init__(gram, rows, y, np.full(len(y), 2.0), 1.0)
        self._stated = SoftMargin(gram, rows, y, np.ones(len(y)), math.inf)

    def model(self, a: Floats, gradient: Floats, b: Floats, tol: float) -> SVMModel:
        model = self._divided(a, gradient, b, 0.0)._replace(cap=math.inf)
        return _without_slack(self._stated.problem, model, tol) or model

    def point(self, model: SVMModel) -> QPPoint:
        return self._stated.point(model)

    def refuse_if_degenerate(self, a: Floats, gradient: Floats) -> None:
        positive, negative = self.problem.groups
        separates = gradient[positive].max() < gradient[negative].min()
        if not (separates or self._apart(a, gradient)):
            distance = math.sqrt(abs(dot(a, gradient)))
            raise NotSeparableError(sums_by(self.owners, np.abs(a)), distance)


class NuMargin(_NearestPoints):
    def __init__(self, gram: Gram, rows: Indices, y: Floats, weights: Floats, nu: float) -> None:
        self._nu, lighter = nu, min(weights[y > 0].sum(), weights[y < 0].sum())
        largest = 2 * lighter / weights.sum()
        if nu > largest * (1 + 4 * EPS):
            raise ValueError(
                f"The specified nu is infeasible: nu={nu:g}, but it can be at most twice the "
                f"smaller class's share of a pair of classes, here {largest:.6g}."
            )
        super().__init__(gram, rows, y, weights, float(min(nu * weights.sum() / 2, lighter)))

    def model(self, a: Floats, gradient: Floats, b: Floats, tol: float) -> SVMModel:
        return self._divided(a, gradient, b, float(b[1] - b[0]) / 2)

    def point(self, model: SVMModel) -> QPPoint:
        rho = self._scale(model.coefficients)
        b = rho * (model.intercept + np.array([-1.0, 1.0]))
        a = self.variables(model.coefficients)
        return QPPoint(self.problem, a, -rho * model.values[self.owners], b)

    def refuse_if_degenerate(self, a: Floats, gradient: Floats) -> None:
        if not self._apart(a, gradient):
            raise ValueError(
                f"nu={self._nu:g} is too small for classes that overlap this much: the best "
                "function is 0, which classifies nothing. Raise nu."
            )


class OneClass(Program):
    def __init__(self, gram: Gram, rows: Indices, weights: Floats, nu: float) -> None:
        zeros, total = np.zeros(len(rows)), nu * float(weights.sum())
        problem = BoxQP(gram, rows, zeros, zeros, weights, (len(rows),), (total,))
        super().__init__(problem, np.arange(len(rows)))

    def model(self, a: Floats, gradient: Floats, b: Floats, tol: float) -> SVMModel:
        model = super().model(a, gradient, b, tol)
        # Rows on the boundary belong inside, so that at most a fraction ν is left out. Where the
        # gap allows it, ρ is lowered until no rounding error can put one of them outside.
        lowest = float(model.values.min(where=a < self.problem.upper, initial=-model.intercept))
        inclusive = model._replace(intercept=8 * float(self.problem.noise(a).max()) - lowest)
        return inclusive if self.point(inclusive).bounds().meets(tol) else model


class Tube(Program):
    """Regression. A row's coefficient is the sum of a variable for each side of the tube."""

    def __init__(
        self, gram: Gram, rows: Indices, y: Floats, weights: Floats, C: float, epsilon: float
    ) -> None:
        require_target_range(y)
        owners, sides = np.tile(np.arange(len(y)), 2), np.repeat([1.0, -1.0], len(y))
        problem = BoxQP.classifier(gram, rows[owners], sides, C * weights[owners])
        # The solver never sees an offset in `y`, which would cost it digits.
        self.level = float(np.partition(y, len(y) // 2)[len(y) // 2])
        problem = replace(
            problem,
            targets=(y - self.level)[owners] - epsilon * sides,
            exact_below=C * float(weights.sum()) * max(exact_residual(y, weights) - epsilon, 0.0),
        )
        super().__init__(problem, owners, C)

    def model(self, a: Floats, gradient: Floats, b: Floats, tol: float) -> SVMModel:
        return super().model(a, gradient, b + self.level, tol)

    def point(self, model: SVMModel) -> QPPoint:
        return super().point(model._replace(intercept=model.intercept - self.level))

    def variables(self, coefficients: Floats) -> Floats:
        return np.concatenate([np.maximum(coefficients, 0.0), np.minimum(coefficients, 0.0)])


class NuTube(Tube):
    """Each side has its own total, and the two intercepts are `b + ε` and `b − ε`."""

    def __init__(
        self, gram: Gram, rows: Indices, y: Floats, weights: Floats, C: float, nu: float
    ) -> None:
        super().__init__(gram, rows, y, weights, C, 0.0)
        self._costs = C * weights
        self._total = nu * float(self._costs.sum())
        half = self._total / 2
        self.problem = replace(self.problem, ends=(len(y), 2 * len(y)), totals=(half, -half))

    def variables(self, coefficients: Floats) -> Floats:
        # What the coefficients leave of the totals goes to both sides of a row, where it cancels.
        room = np.maximum(self._costs - np.abs(coefficients), 0.0)
        unused = max(self._total - np.abs(coefficients).sum(), 0.0) / 2
        both = np.clip(unused - (np.cumsum(room) - room), 0.0, room)
        return np.asarray(super().variables(coefficients) + np.concatenate([both, -both]))

    def point(self, model: SVMModel) -> QPPoint:
        problem, a, gradient, b = super().point(model)
        sizes, errors = np.abs(model.coefficients), np.abs(gradient[: len(self._costs)] - b)
        # The best ε, with one more row of no error that takes the unused total and keeps ε ≥ 0.
        up = np.append(np.maximum(self._costs - sizes, 0.0), math.inf)
        down = np.append(sizes, max(self._total - sizes.sum(), 0.0))
        noise = float(problem.noise(a).max())  # The gap allows for it on both sides of each error.
        epsilon = weighted_quantile(np.append(errors, 0.0), -down, up, -noise)
        return QPPoint(problem, a, gradient, b + max(epsilon, 0.0) * np.array([1.0, -1.0]))


@dataclass(frozen=True)
class Settings:
    """Which SVM, by the name of its estimator, and the numbers that state its problem."""

    kind: str
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.0

    @classmethod
    def of(cls, kind: str, params: Mapping[str, Any]) -> Settings:
        return cls(
            kind,
            require_number("C", params.get("C", cls.C), above=0, infinite=kind == "SVC"),
            require_number("nu", params.get("nu", cls.nu), above=0, at_most=1),
            require_number("epsilon", params.get("epsilon", cls.epsilon), at_least=0),
        )

    def program(self, gram: Gram, rows: Indices, y: Floats, weights: Floats) -> Program:
        """Classes are `y = ±1`."""
        match self.kind:
            case "SVC" if math.isinf(self.C) and np.ptp(y):
                return HardMargin(gram, rows, y)
            case "SVC":
                return SoftMargin(gram, rows, y, weights, self.C)
            case "NuSVC":
                return NuMargin(gram, rows, y, weights, self.nu)
            case "SVR":
                return Tube(gram, rows, y, weights, self.C, self.epsilon)
            case "NuSVR":
                return NuTube(gram, rows, y, weights, self.C, self.nu)
        return OneClass(gram, rows, weights, self.nu)


def cancellation(X: Matrix, a: Floats) -> tuple[float, Floats]:
    """Proven bounds on `|Xᵀa|`: its largest share of `|X|ᵀ|a|` in any column, and each entry."""
    sums, sizes = np.zeros((2, X.shape[1]))
    for part in spans(len(a), _PART):
        rows = X[part]
        sums += rows.T @ a[part]
        sizes += abs(rows).T @ np.abs(a[part])
    # In any order, each term meets fewer roundings than this, of half an eps each.
    errors = np.abs(sums) + (min(len(a), _PART) + len(a) / _PART + 2) * EPS * sizes
    return float((errors / np.where(sizes == 0, 1.0, sizes)).max()), errors


def zero_bounds(problem: BoxQP, X: Matrix, a: Floats) -> Bounds | None:
    """Those of the linear one-class model `f = ρ = 0`, whose primal is 0, if `a` proves it exact.

    It does if moving each entry of `X` by at most `ZERO_SHARE` of its size makes `Xᵀa = 0`. For
    those rows the dual is 0 as well.
    """
    share, errors = cancellation(X, a)
    gap = 0.5 * dot(errors, errors)
    return Bounds(0.0, -gap, gap, problem.infeasibility(a), 0.0) if share <= ZERO_SHARE else None


def _without_slack(problem: BoxQP, model: SVMModel, tol: float) -> SVMModel | None:
    """The model scaled until every row has a margin of 1, if its `f` separates the classes."""
    positive = problem.targets > 0
    low, high = float(model.values[positive].min()), float(model.values[~positive].max())
    # Headroom, so that the constraints also hold in someone else's arithmetic.
    rounding = problem.noise(model.coefficients).max() + EPS * abs(low)
    half = (low - high) / 2 * (1 - min(1e-3 * tol, 1e-9)) - 2 * rounding
    if not half > 0:
        return None
    return SVMModel(
        model.coefficients / half, -(low + high) / 2 / half, model.values / half, model.cap
    )
