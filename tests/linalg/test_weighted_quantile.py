import numpy as np
import pytest

from dualfit.linalg.weighted_quantile import weighted_quantile


@pytest.mark.parametrize("size", [1, 2, 50, 1500, 4000])
@pytest.mark.parametrize("kind", ["smooth", "ties", "outlier", "huge cost"])
def test_the_weighted_quantile_is_as_good_as_any_candidate(size, kind):
    rng = np.random.default_rng(size)
    gradient, (up, down) = rng.normal(size=size), rng.random((2, size)) * (rng.random(size) < 0.9)
    if kind == "ties":
        gradient = gradient.round()
    if kind == "outlier":
        gradient[0] = 1e6
    if kind == "huge cost":
        up[gradient < 1] *= 1e30

    def cost(b):
        return up @ np.maximum(gradient - b, 0) + down @ np.maximum(b - gradient, 0)

    assert cost(weighted_quantile(gradient, -down, up)) <= min(map(cost, gradient)) * (1 + 1e-14)
