"""The smoothing spline for a given α, for given degrees of freedom, or by cross-validation.

With `df` the trace of the matrix that maps `y` to the fitted values, generalised cross-validation
minimises `GCV = n·RSS / (n − df)²`: Craven and Wahba, "Smoothing noisy data with spline functions"
(1979). The filter and both searches see `x`, `y` and `w` without their units.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.solution import Solution
from dualfit.models.spline.curve import SplineCurve
from dualfit.models.spline.problem import SplineProblem
from dualfit.models.spline.solvers.kalman_filter import Smoothed, SplineFilter

# log₁₀ α without units. Beyond these the curve no longer changes, and products would underflow.
_ROUGHEST, _SMOOTHEST = -100.0, 30.0
# A search has reached an end of its range when df is this close to its limit.
_DF_MARGIN = 1e-6
# GCV is first sampled at steps that multiply df by at most about this.
_DF_STEP = 1.3
# Near interpolation GCV rests on a few residuals and can dip by chance. So beyond this share of
# the rows, the search goes on only while it is finding its best score.
_TRUSTED_SHARE = 0.9
# In log₁₀ α. GCV is flat at its minimum, so rounding would steer any finer steps.
_GCV_RESOLUTION = 1e-4


class SplinePoint(NamedTuple):
    """`noise` estimates the standard deviation of a row of weight 1."""

    curve: SplineCurve
    u: Floats
    df: float
    gcv: float
    noise: float


class _Units:
    """The units of `x` and `w`, and with them those of α."""

    def __init__(self, knots: Floats, knot_weights: Floats, order: int) -> None:
        self.x, self.weight = float(np.ptp(knots)) or 1.0, float(knot_weights.max())
        self._log_alpha = math.log10(self.weight) + (2 * order - 1) * math.log10(self.x)

    def alpha(self, level: float) -> float:
        if abs(level + self._log_alpha) > 300:
            raise ValueError(
                f"alpha would be about 1e{level + self._log_alpha:.0f}, which float64 cannot "
                "hold. Rescale x or sample_weight."
            )
        return float(10 ** (level + self._log_alpha))

    def level(self, alpha: float) -> tuple[float, float]:
        """The nearest log₁₀ α without units that the filter takes, and how far above it α is."""
        wanted = math.log10(alpha) - self._log_alpha if alpha else -math.inf
        level = min(max(wanted, _ROUGHEST), _SMOOTHEST)
        return level, wanted - level


class SplineSolver:
    """Solves `problem` at any α; its own plays no part."""

    def __init__(self, problem: SplineProblem) -> None:
        self._problem = problem
        knots, self._rows = problem.knots, len(problem.y)
        self._units = units = _Units(knots, problem.knot_weights, problem.order)
        # The unpenalised polynomial passes through the filter unchanged, so it need not add its
        # size to the filter's rounding errors.
        self._offset = 0.0 if problem.pinned else float(problem.y.mean())
        y, within = problem.pooled(problem.y - self._offset)
        self._slope, self._trend = 0.0, np.zeros(len(knots))
        if problem.order == 2 and not problem.pinned:
            t = (knots - knots.mean()) / units.x
            self._slope = dot(t, y) / dot(t, t)
            self._trend = self._slope * t
        y = y - self._trend
        self._y_unit = float(np.abs(y).max()) or 1.0
        self._weights = problem.knot_weights / units.weight
        self._within = within / units.weight / self._y_unit / self._y_unit
        scaled = (np.diff(knots) / units.x, self._weights, y / self._y_unit)
        self._filter = SplineFilter(problem.order, *scaled, problem.pinned)
        self.df_range = (0, len(knots) - 1) if problem.pinned else (problem.order, len(knots))
        # From here upwards, df is within the margin of its least.
        self._top = math.log10(self._weights.sum() / _DF_MARGIN)

    def fit(self, alpha: float) -> Solution[SplinePoint]:
        problem, units = self._problem, self._units
        level, excess = units.level(alpha)
        smoothed = self._filter.run(10**level)
        table = smoothed.table * self._y_unit
        table[0] += self._trend
        table[0] += self._offset
        table[1] += self._slope
        for k in range(1, len(table)):
            table[k:] /= units.x
        # Past the filter's limits `f⁽ᵐ⁾` still falls as 1/α, and `u` as α.
        table[-1] *= 10 ** -max(excess, 0.0)
        u = problem.knot_weights * smoothed.residuals * (self._y_unit * 10 ** min(excess, 0.0))
        if problem.pinned:
            u[0] = problem.knot_weights[0] * smoothed.residuals[0] * self._y_unit
        rss, spare = self._errors(smoothed)
        noise = math.sqrt(rss / spare * units.weight) * self._y_unit if spare else math.nan
        gcv = self._rows * noise * noise / spare if spare else math.nan
        point = SplinePoint(SplineCurve(problem.knots, table), u, self._rows - spare, gcv, noise)
        return Solution(point, problem.with_alpha(alpha).bounds(point.curve, u))

    def alpha_for_df(self, df: float) -> float:
        """For `df` within `df_range`, whose ends are only approached."""
        from scipy.optimize import brentq  # slow to import

        least, most = self.df_range
        if least == most:
            return self._units.alpha(0.0)
        target = min(max(df, least + _DF_MARGIN), most - _DF_MARGIN)

        def surplus(level: float) -> float:
            found = self._rows - self._errors(self._filter.run(10**level, False))[1]
            return math.log((found + 1) / (target + 1))

        high, step = self._top + 1, 4.0
        while surplus(low := max(high - step, _ROUGHEST)) < 0 and low > _ROUGHEST:
            high, step = low, 2 * step
        level = low if surplus(low) < 0 else brentq(surplus, low, high, xtol=1e-11)
        return self._units.alpha(level)

    def alpha_by_gcv(self) -> float:
        from scipy.optimize import minimize_scalar  # slow to import

        # Residuals at the size of rounding must not decide, or a straight line would get any df.
        floor = self._problem.exact_below() / self._units.weight / self._y_unit / self._y_unit

        def score(level: float) -> tuple[float, float]:
            rss, spare = self._errors(self._filter.run(10**level, False))
            return max(rss, floor) / spare / spare if spare else math.inf, self._rows - spare

        step = 2 * self._problem.order * math.log10(_DF_STEP)
        best, lowest = self._top, math.inf
        for level in np.arange(self._top, _ROUGHEST, -step).tolist():
            value, df = score(level)
            # Where GCV is level, rounding would pick among curves that differ: take the smoothest.
            if value < lowest * (1 - 1e-12):
                best, lowest = level, value
            elif df > _TRUSTED_SHARE * self._rows:
                break
            if df > self.df_range[1] - _DF_MARGIN:
                break
        if best < self._top:
            best = minimize_scalar(
                lambda level: score(level)[0],
                bounds=(best - step, best + step),
                options={"xatol": _GCV_RESOLUTION},
            ).x
        return self._units.alpha(float(best))

    def _errors(self, smoothed: Smoothed) -> tuple[float, float]:
        """The residual sum of squares without units, and `n − df`."""
        rss = self._within + dot(self._weights, smoothed.residuals**2)
        free = smoothed.freedom[int(self._problem.pinned) :]
        return rss, self._rows - len(free) + float(free.sum())


def posterior_variance(
    curve: SplineCurve, knot_weights: Floats, alpha: float, pinned: bool, x: Floats, derivative: int
) -> Floats:
    """The variance of `f⁽ᵏ⁾(x)` for `k < m`, if a row of weight 1 has variance 1.

    It is that of Wahba, "Bayesian 'confidence intervals' for the cross-validated smoothing spline"
    (1983): each `x` joins the knots with no weight, and the filter runs again.
    """
    units = _Units(curve.knots, knot_weights, curve.order)
    points, places = np.unique(np.concatenate([x, curve.knots]), return_inverse=True)
    weights = np.zeros(len(points))
    weights[places[len(x) :]] = knot_weights / units.weight
    scaled_alpha = 10 ** units.level(alpha)[0]
    spline_filter = SplineFilter(
        curve.order, np.diff(points) / units.x, weights, np.zeros(len(points)), pinned
    )
    variances = spline_filter.run(scaled_alpha).variances[derivative, places[: len(x)]]
    return np.asarray(variances / (scaled_alpha * units.weight * units.x ** (2 * derivative)))
