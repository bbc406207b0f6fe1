"""The bounds of the smooth losses hold Clarabel's optimum, at any model."""

import copy
from fractions import Fraction

import numpy as np
import pytest
from glm_oracle import FAMILIES, estimator, optimum, sample
from numpy.testing import assert_allclose
from scipy import sparse
from sweep.problems import problem as hostile
from sweep.verdicts import attempt

import dualfit
from dualfit import verify
from dualfit.io.libsvm import read_libsvm
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.glm.hessian import Hessian, Unknowns
from dualfit.models.glm.losses import Binomial, Curvature
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers import sampled_start
from dualfit.models.glm.solvers.points import stepped
from dualfit.problems import PlainDesign

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("alpha", "factors", "fit_intercept"),
    [(0.1, None, True), (0, None, True), (0.05, [0, 1, 5, 0, 0.1], True), (0.01, None, False)],
)
def test_every_model_is_bracketed(family, alpha, factors, fit_intercept):
    X, y, w, offset = sample(family)
    best = optimum(family, X, y, w, offset, alpha, factors, fit_intercept)
    model = estimator(family, alpha, w.sum(), penalty_factor=factors, fit_intercept=fit_intercept)
    own = model.fit(X, y, w, offset).certificate_
    assert own.status == "optimal"
    assert own.primal == pytest.approx(best, rel=1e-7)
    rng = np.random.default_rng(0)
    for size in (0.01, 0.1, 3.0):
        other = copy.deepcopy(model)
        other.coef_ += size * rng.normal(size=other.coef_.shape)
        found = verify(other, X, y, w, offset=offset)
        assert found.status == "unverified"
        assert found.dual <= best * (1 + 1e-7)
        if size == 0.01:  # Newton's dual point gives nearly the true excess.
            assert found.gap == pytest.approx(found.primal - own.primal, rel=0.1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [0, 1e-30, 1e-3])
@pytest.mark.parametrize("rows", [200, 9000])
def test_columns_in_any_units_give_the_same_fit(family, alpha, rows):
    X, y, w, offset = sample(family, 1, rows)
    units = np.geomspace(1e-6, 1e6, 5)
    tame = estimator(family, alpha, w.sum(), penalty_factor=units**-2.0).fit(X, y, w, offset)
    wild = (X + np.array([0, 1e4, 0, 30, 0])) * units
    model = estimator(family, alpha, w.sum()).fit(wild, y, w, offset)
    assert model.certificate_.status == verify(model, wild, y, w, offset=offset).status == "optimal"
    assert model.certificate_.primal == pytest.approx(tame.certificate_.primal, rel=1e-6)


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_unscaled_cod_rna(data_dir, C):
    X, y = read_libsvm(data_dir / "libsvm" / "cod-rna.xz")
    model = dualfit.LogisticRegression(C=C).fit(X, y)
    assert model.certificate_.status == verify(model, X, y).status == "optimal"


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
@pytest.mark.parametrize(
    ("rows", "columns", "density"), [(6000, 60, 1), (6000, 200, 0.05), (60, 5000, 0.02)]
)
@pytest.mark.slow
def test_each_preconditioner_reaches_the_same_optimum(family, rows, columns, density):
    X, y, w, offset = sample(family, 2, rows, columns)
    X *= np.random.default_rng(0).random(X.shape) < density
    X *= np.geomspace(0.1, 30, columns)
    stored = sparse.csr_array(X) if density < 1 else X
    model = estimator(family, 1e-4, w.sum()).fit(stored, y, w, offset)
    tight = estimator(family, 1e-4, w.sum(), tol=1e-12).fit(stored, y, w, offset)
    assert model.certificate_.status == tight.certificate_.status == "optimal"
    assert model.certificate_.dual <= tight.certificate_.primal <= model.certificate_.primal
    assert verify(model, stored, y, w, offset=offset).status == "optimal"


@pytest.mark.parametrize("outlier", [1e4, 999_999_999.0])
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_one_huge_value_does_not_hide_the_rest_of_its_column(outlier, C):
    X, _, _, _ = sample("binomial", 3)
    y = (2 * X[:, 0] + np.random.default_rng(0).logistic(size=len(X)) > 0).astype(int)
    row = np.flatnonzero(y)[0]
    without = dualfit.LogisticRegression(C=C).fit(np.delete(X, row, 0), np.delete(y, row))
    X[row, 0] = outlier
    model = dualfit.LogisticRegression(C=C).fit(X, y)
    assert_allclose(model.coef_, without.coef_, atol=1e-4)
    assert model.certificate_.dual * len(y) <= without.certificate_.primal * (len(y) - 1) * (
        1 + 1e-9
    )


@pytest.mark.slow
def test_a_start_where_the_loss_is_nearly_linear():
    assert attempt(hostile(6221)).outcome == "optimal"


def test_dependent_columns_get_the_shortest_coefficients():
    X, y, w, _ = sample("poisson")
    single = dualfit.PoissonRegressor(alpha=0).fit(X, y, w)
    more = np.c_[X, X[:, 0], np.ones(len(X))]
    model = dualfit.PoissonRegressor(alpha=0, warm_start=True).fit(more, y, w)
    assert model.certificate_.status == verify(model, more, y, w).status == "optimal"
    half = single.coef_[0] / 2
    assert_allclose(model.coef_, [half, *single.coef_[1:], half, 0], atol=1e-10)
    assert model.fit(more, y, w).n_iter_ == 0


@pytest.mark.parametrize("power", [0, 1, 1.5, 2])
def test_an_exact_fit_is_optimal(power):
    X = sample("poisson")[0]
    eta = X @ np.arange(5) / 5 + 3
    for y, alpha in [(np.exp(eta) if power else eta, 0), (np.full(len(X), 7.3), 1)]:
        model = dualfit.TweedieRegressor(power=power, alpha=alpha).fit(X, y)
        assert model.certificate_.status == verify(model, X, y).status == "optimal"
        assert_allclose(model.predict(X), y, rtol=1e-11)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_numbers_whose_squares_are_lost_are_refused(size):
    X, y = np.arange(4.0)[:, None], np.array([1.0, 2, 2, 5])
    with pytest.raises(ValueError, match=r"size of X\[:, 0\]"):
        dualfit.PoissonRegressor(alpha=0).fit(size * X, y)
    with pytest.raises(ValueError, match=r"size of X\[:, 0\]"):
        verify(dualfit.PoissonRegressor(alpha=0).fit(X, y), size * X, y)
    with pytest.raises(ValueError, match="size of y"):
        dualfit.TweedieRegressor().fit(X, size * y)


@pytest.mark.parametrize(("shift", "status"), [(0, "optimal"), (1e9, "optimal"), (1e14, "stalled")])
@pytest.mark.filterwarnings("ignore:.*status 'stalled'")
def test_a_fit_is_exact_only_if_its_rounded_intercept_keeps_it_so(shift, status):
    X, y = shift + np.array([[0.0], [1.0]]), [2.0, 3.0]
    model = dualfit.GammaRegressor(alpha=0).fit(X, y)
    assert model.certificate_.status == status
    etas = [Fraction(x) * Fraction(model.coef_[0]) + Fraction(model.intercept_) for x in X[:, 0]]
    errors = np.array(etas, float) - np.log(y)
    assert (np.sqrt(np.mean(errors**2)) < 1.01e-11) == (status == "optimal")
    assert (verify(model, X, y).status == "optimal") == (status == "optimal")


@pytest.mark.parametrize("rows", [2048, 2049, 2111])
def test_the_compiled_step_is_the_plain_one(rows):
    rng = np.random.default_rng(rows)
    eta, step = rng.normal(size=(2, rows)) * np.geomspace(1e-3, 60, rows)
    design = PlainDesign(np.zeros((rows, 1)), rng.uniform(0.1, 1, rows))
    problem = GLMProblem(design, Binomial(rng.choice([-1.0, 1.0], rows)), 0, Penalty(0, np.ones(1)))
    fast, plain = (
        stepped(problem, np.zeros(2), eta, step, 0.5, 0.0),
        problem.at(np.zeros(2), eta + step / 2),
    )
    assert "expansion" not in vars(fast)
    assert fast.loss == pytest.approx(plain.loss, rel=1e-14)
    assert_allclose(fast.u, plain.u, rtol=1e-12)
    assert_allclose(fast.curvature.factors, plain.curvature.factors, rtol=1e-12)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "gamma"])
def test_a_start_from_a_sample_saves_steps(family, monkeypatch):
    X, y, w, offset = sample(family, 4, 15_000)
    started = estimator(family, 1e-5, w.sum()).fit(3 * X, y, w, offset)
    monkeypatch.setattr(sampled_start, "_SHARE", 0)
    cold = estimator(family, 1e-5, w.sum()).fit(3 * X, y, w, offset)
    assert started.certificate_.status == "optimal"
    assert started.certificate_.primal == pytest.approx(cold.certificate_.primal, rel=1e-6)
    assert started.n_iter_ < cold.n_iter_


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("factors", [None, np.arange(1500) % 3 + 1.0], ids=["equal", "unequal"])
def test_wide_counts_with_a_weak_penalty_take_few_steps(factors, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1500)), rng.poisson(1.0, 100)
    options = {"penalty_factor": factors, "fit_intercept": fit_intercept, "max_iter": 30}
    model = dualfit.PoissonRegressor(alpha=1e-3, **options).fit(X, y)
    assert model.certificate_.status == verify(model, X, y).status == "optimal"


@pytest.mark.parametrize("centred", [True, False])
def test_the_factor_over_the_rows_inverts_the_hessian(centred):
    rng = np.random.default_rng(0)
    design = PlainDesign(rng.normal(size=(10, 40)), np.ones(10), centred)
    unknowns = Unknowns(design, None, np.append(np.full(40, 0.01), 0.0))
    hessian = Hessian(unknowns, Curvature(rng.exponential(size=10) ** 3))
    d = np.append(rng.normal(size=40), 2.0 * centred)
    assert_allclose(hessian.by_rows(design.row_gram()).solve(hessian.product(d)[1]), d, atol=1e-8)
