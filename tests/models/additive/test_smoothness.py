"""The chosen smoothness and the error bars, beside mgcv's and in simulation."""

import numpy as np
import pandas as pd
import pytest
from additive_oracle import FAMILIES, estimator, means, simulated, true_terms
from numpy.testing import assert_allclose

NEW = pd.DataFrame(
    {
        "wave": [0.25, 0.6, 1.2],
        "skewed": [0.1, 3, 20],
        "flag": [0, 1, 2],
        "shop": ["north", "west", "south"],
    }
)
# mgcv 1.8-41 on `simulated(family, 0)`, by
#     gam(y ~ s(wave, bs="cr") + s(skewed, bs="cr") + flag + shop, method="REML")
# Both curves' degrees of freedom and the scale. Then at NEW, whose last row lies beyond the data,
# the means and the first curve (type="iterms"), each with its standard errors.
MGCV = {
    "gaussian": (
        [6.7552, 3.5393],
        0.25478,
        [1.2292, 1.7881, 4.1763],
        [0.10447, 0.089123, 0.83922],
        [1.0624, -0.4813, 0.96097],
        [0.076152, 0.068608, 0.51755],
    ),
    "poisson": (
        [7.0872, 3.7551],
        1,
        [3.2022, 5.3002, 285.51],
        [0.28076, 0.4425, 160.7],
        [1.1317, -0.53507, 1.672],
        [0.044796, 0.077342, 0.54169],
    ),
    "gamma": (
        [6.6953, 3.421],
        0.25954,
        [3.0114, 6.1393, 113.88],
        [0.315, 0.54715, 95.605],
        [1.0401, -0.48168, 1.8893],
        [0.076452, 0.068885, 0.51671],
    ),
    "binomial": (
        [4.4171, 1],
        1,
        [0.45216, 0.48212, 0.99501],
        [0.084986, 0.072164, 0.0089395],
        [0.70468, -0.38353, 0.92816],
        [0.25685, 0.23228, 1.3112],
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_smoothness_means_and_errors_are_mgcvs(family):
    df, scale, *expected = MGCV[family]
    model = estimator(family).fit(*simulated(family, 0)[:2])
    assert_allclose([*model.df_, model.scale_], [*df, 1, 2, scale], rtol=1e-3)
    found = *means(model, NEW), *model.partial("wave", NEW.wave, return_std=True)
    assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.slow
def test_california_housing_has_mgcvs_degrees_of_freedom(data_dir):
    X = pd.read_csv(data_dir / "tables" / "california_housing.csv.xz").dropna()
    y = np.log(X.pop("median_house_value"))
    model = estimator("gaussian").fit(X, y)
    mgcv = [8.864308, 8.928085, 8.301532, 3.393797, 7.62382, 7.875983, 4.738103, 8.518405, 4]
    assert_allclose([*model.df_, model.scale_], [*mgcv, 0.07924282], rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_bands_and_intervals_of_95_percent_cover_92_to_98(family):
    covered = {"mean": [], "wave": [], "skewed": [], "observation": []}
    for seed in range(50):
        X, y, _ = simulated(family, seed, rows=2000 if family == "binomial" else 500)
        model = estimator(family, n_jobs=1).fit(X, y)
        for name in ("wave", "skewed"):
            curve, std = model.partial(name, X[name], return_std=True)
            truth = true_terms(X)[name]
            covered[name].append(np.abs(truth - truth.mean() - curve) < 1.96 * std)
        X, y, mean = simulated(family, 1000 + seed, rows=200)
        predicted, std = means(model, X)
        covered["mean"].append(np.abs(predicted - mean) < 1.96 * std)
        if family != "binomial":
            lower, upper = model.predict_interval(X, 0.95)
            covered["observation"].append((lower <= y) & (y <= upper))
    shares = {name: float(np.mean(each)) for name, each in covered.items() if each}
    curves = [shares.pop("wave"), shares.pop("skewed")]
    assert min(curves) >= 0.92
    assert all(0.92 <= share <= 0.98 for share in [np.mean(curves), *shares.values()]), shares
