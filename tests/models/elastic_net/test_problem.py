"""The elastic net's primal and dual values, and the bounds that are built from them."""

from fractions import Fraction

import numpy as np
import pytest
from elastic_net_oracle import generated, objective, optimum
from scipy import sparse

from dualfit import ElasticNet
from dualfit.models.elastic_net.duality_gap import between, by_gram, evaluate
from dualfit.models.elastic_net.penalty import Models, Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.problems import ElasticNetProblem, PlainDesign


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("positive", [False, True])
def test_the_two_values_meet_at_the_optimum_and_bracket_it_elsewhere(l1_ratio, positive):
    X, y, weights = generated(0)
    model = ElasticNet(0.1, l1_ratio=l1_ratio, positive=positive).fit(X, y, weights)
    problem = ElasticNetProblem(PlainDesign(X, weights), y, 0.1, l1_ratio, positive=positive)
    best, u = optimum(model, X, y, weights), weights * (y - model.predict(X)) / weights.sum()
    assert problem.primal(model.coef_, model.intercept_) == pytest.approx(best, rel=1e-8)
    assert problem.dual(u) == pytest.approx(best, rel=1e-8)
    assert -np.inf < problem.dual(u / 2) < best
    assert problem.dual(u + 0.01) == -np.inf
    assert (problem.dual(2 * u) == -np.inf) == (l1_ratio == 1)

    rng = np.random.default_rng(0)
    for size in np.geomspace(1e-4, 1, 9):
        model.coef_ = model.coef_ * np.exp(size * rng.normal(size=12))
        model.intercept_ += size
        bounds = problem.bounds(model.coef_, model.intercept_)
        assert bounds.primal == pytest.approx(objective(model, X, y, weights))
        assert bounds.dual <= best * (1 + 1e-8)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("centred", [False, True])
def test_bounds_from_the_gram_matrix_are_those_from_the_residuals_less_rounding(l1_ratio, centred):
    X, y, weights = generated(1, 200)
    design, alphas = PlainDesign(X, weights, centred), np.array([1, 0.1, 0.01])
    model = ElasticNet(0.1, l1_ratio=l1_ratio, fit_intercept=centred).fit(X, y, weights)
    family = ElasticNetData(design, y, Penalty(l1_ratio, np.ones(12)))
    models = Models(alphas, np.arange(12), np.tile(model.coef_, (3, 1)))
    quick = by_gram(family, models, design.gram() / weights.sum())
    for (found, _), (expected, _) in zip(quick, evaluate(family, models).proofs, strict=True):
        assert found.primal == pytest.approx(expected.primal)
        assert expected.gap <= found.gap == pytest.approx(expected.gap, abs=1e-7)


@pytest.mark.parametrize("alpha", [1e-3, 1e-9, 1e-14, 1e-18])
@pytest.mark.parametrize("noise", [1, 1e-6])
@pytest.mark.parametrize("error", [0, 1e-12, 1e-6])
def test_the_gap_covers_the_exact_excess_where_rounding_dominates(alpha, noise, error):
    """One column has a closed form, which rational arithmetic evaluates without error."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=30)
    y = 3 * x + noise * rng.normal(size=30)
    xs, ys, t = [*map(Fraction, x)], [*map(Fraction, y)], Fraction(alpha)

    def primal(beta):
        return sum((b - a * beta) ** 2 for a, b in zip(xs, ys, strict=True)) / 60 + t * abs(beta)

    best = (sum(a * b for a, b in zip(xs, ys, strict=True)) - 30 * t) / sum(a * a for a in xs)
    beta = float(best) + error
    problem = ElasticNetProblem(PlainDesign(x[:, None], centred=False), y, alpha)
    assert problem.bounds(np.array([beta])).gap >= (primal(Fraction(beta)) - primal(best)) * 0.999


@pytest.mark.parametrize(("l1_ratio", "positive"), [(1, False), (1, True), (0.5, False)])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csc_array])
def test_bounds_between_two_models_are_those_from_all_columns(l1_ratio, positive, stored):
    """Also for models that lack a column, though it is below its threshold at both ends."""
    X, y, weights = generated(5, 40, 300)
    factors = np.random.default_rng(5).uniform(0.5, 2, 300)
    options = {"l1_ratio": l1_ratio, "positive": positive, "penalty_factor": factors}
    alphas = np.geomspace(0.3, 0.2, 6)
    fits = [ElasticNet(alpha, **options).fit(X, y, weights).coef_ for alpha in alphas]
    columns = np.flatnonzero(np.any(fits, axis=0))
    family = ElasticNetData(
        PlainDesign(stored(X), weights), y, Penalty(l1_ratio, factors, positive)
    )
    models = Models(alphas, columns, np.array(fits)[:, columns])
    ends, inner = models.rows([0, 5]), models.rows(slice(1, 5))
    for scale in (1, 0.99, 0.9, 0.3):
        moved = inner._replace(coefs=scale * inner.coefs)
        found = between(family, moved, ends.alphas, evaluate(family, ends))
        for proof, expected in zip(found, evaluate(family, moved).proofs, strict=True):
            assert proof.bounds.gap == pytest.approx(expected.bounds.gap, rel=1e-9, abs=1e-12)
            assert proof.intercept == expected.intercept
