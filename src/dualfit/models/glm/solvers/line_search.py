"""How far to go along a Newton step."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dualfit.models.glm.problem import Point

# A gain below this share of the primal value cannot be told from its rounding errors.
_UNSEEN = 1e-13
# Armijo's share of the first-order decrease that a step must bring.
_SUFFICIENT = 1e-4
_MOST_TRIALS = 60


def line_search(
    start: Point, moved: Callable[[float], Point], slope: float, reach: Callable[[], float]
) -> Point:
    """The point `moved(t)`, or `start` if none is better. `P` starts to fall at the rate `slope`.

    `reach()` is the step's largest change of `η`. Far from the optimum an exponential makes the
    step much too short or too long, so `t` may also grow beyond 1.
    """
    t, noise = 1.0, _UNSEEN * start.primal
    best = moved(t)
    if slope <= noise and best.primal <= start.primal + noise:
        return best
    if best.primal <= start.primal - _SUFFICIENT * slope:
        # A parabola falls by half the slope, and an exponential's tail by 0.63 of it.
        while start.primal - best.primal > max(0.57 * slope * t**0.5, 1e3 * noise):
            if not (further := moved(2 * t)).primal < best.primal - noise:
                break
            best, t = further, 2 * t
        return best
    for _ in range(_MOST_TRIALS):
        if math.isfinite(best.primal) and best.primal < 2 * start.primal + slope * t:
            bend = best.primal - start.primal + slope * t
            t *= float(np.clip(slope * t / (2 * bend), 0.1, 0.5))
        else:
            t = min(t / 4, 20 / reach())
        if not slope * t > noise / 100:
            break
        if (best := moved(t)).primal <= start.primal - _SUFFICIENT * slope * t:
            return best
    return start
