"""What every `predict_interval` shares."""

from __future__ import annotations

from statistics import NormalDist

from dualfit.core.parameters import require_number


def normal_quantile(coverage: float) -> float:
    """The standard deviations either side of a normal mean that hold that share."""
    return -NormalDist().inv_cdf((1 - require_number("coverage", coverage, above=0, below=1)) / 2)
