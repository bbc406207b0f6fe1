"""`LinearRegression` and `Ridge`: their answers, their certificates and their interface."""

import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from judge import assert_brackets, clarabel_optimum
from linear_oracle import exact_fit, exact_objective, hard_data, plain_data, terms_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone

import dualfit
from dualfit import LinearRegression, Ridge, RidgeCV, verify
from dualfit.models.base.linear import factors, projection
from dualfit.models.base.targets import exact_residual
from dualfit.models.least_squares import duality_gap as squared_loss, problem as least_squares

may_stop_short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 0}
NIST_DEGREES |= {f"Wampler{k}": 5 for k in range(1, 6)}


def model_for(alpha, **params):
    return Ridge(alpha, **params) if alpha else LinearRegression(**params)


@pytest.fixture(autouse=True)
def warnings_are_errors(request):
    if request.node.get_closest_marker("filterwarnings") is None:
        warnings.simplefilter("error")


@pytest.fixture
def nothing_factored(monkeypatch):
    """Small sparse data then take the paths of data too large to factor."""
    for module in (factors, projection):
        monkeypatch.setattr(module, "MAX_FACTORED_COLUMNS", 0)
    monkeypatch.setattr(least_squares, "_BRIEF_TERMS", 0)


def sparse_data(seed, rows, width):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((rows, width), density=0.08, random_state=rng, format="csr")
    return X, X @ rng.normal(size=width) + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def judged_optimum(X, y, w, alpha, intercept=True, positive=False):
    beta, b = cp.Variable(X.shape[1], nonneg=positive), cp.Variable() if intercept else 0
    loss = cp.sum_squares(cp.multiply(np.sqrt(w), y - X @ beta - b))
    return clarabel_optimum(cp.Minimize(loss + alpha * cp.sum_squares(beta)))


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_certified_values(data_dir, name, solver):
    path = data_dir / "nist" / f"{name}.dat"
    lines = [line.split() for line in path.read_text().splitlines()[30:60]]
    certified = np.array([words[1:] for words in lines if words and words[0][0] == "B"], float)
    data, degree = np.loadtxt(path, skiprows=60), NIST_DEGREES[name]
    X, y = data[:, 1:] ** np.arange(1, degree + 1) if degree else data[:, 1:], data[:, 0]
    model = LinearRegression(fit_intercept="NoInt" not in name, solver=solver).fit(X, y)
    rtol = 1e-7 if name == "Filip" else 1e-13
    assert_allclose(terms_of(model)[-len(certified) :], certified[:, 0], rtol)
    assert verify(model, X, y).status == "optimal"
    assert not len(model.aliased_)
    errors = model.summary(X, y).table["std_err"]
    assert_allclose(errors, certified[:, 1], 1e-6, 1e-10 * (not certified[:, 1].any()))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("likeness", [0, 3, 30, 1e4])
@pytest.mark.parametrize("seed", range(4))
def test_small_least_squares_is_right_to_the_last_digit(seed, likeness, intercept):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(40, 4)) + likeness * rng.normal(size=(40, 1)) + 3) * [1, 1e-5, 1, 1e7]
    Y = X[:, :2] + rng.normal(size=(40, 2))
    w = rng.uniform(0.1, 9, 40) if seed % 2 else np.ones(40)
    model = LinearRegression(fit_intercept=intercept).fit(X, Y, w)
    found = np.column_stack([model.intercept_ * np.ones(2), model.coef_])
    expected = [exact_fit(X, y, w, 0.0, intercept).astype(float) for y in Y.T]
    np.testing.assert_array_max_ulp(found, np.array(expected), 1)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_high_level_of_y_costs_no_digits(monkeypatch, storage, alpha):
    monkeypatch.setattr(squared_loss, "_ALWAYS_PRECISE", 0)  # Large data start in float64.
    X, y, w = plain_data(0)
    y += 1e9
    model = model_for(alpha).fit(storage(X), y, w)
    assert_allclose(terms_of(model), exact_fit(X, y, w, alpha).astype(float), rtol=1e-12)
    primal = exact_objective(X, y, terms_of(model), w, alpha)
    assert model.certificate_.primal == pytest.approx(float(primal), rel=1e-12)


@pytest.mark.slow
def test_prostate_table(data_dir):
    table = pd.read_csv(data_dir / "tables" / "prostate.csv")
    X = table[["lcavol", "lweight", "age", "lbph", "svi", "lcp", "gleason", "pgg45"]]
    X, y, train = (X - X.mean()) / X.std(), table["lpsa"], table["train"] == "T"
    model = LinearRegression().fit(X[train], y[train])
    published = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    assert_allclose(terms_of(model), published, atol=5e-4)
    assert np.mean((model.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(0.521, abs=5e-4)


@may_stop_short
@pytest.mark.parametrize("seed", [*range(40), 167, 259])
def test_certificates_hold_in_exact_arithmetic(monkeypatch, seed):
    if seed % 2:  # Large data start in float64.
        monkeypatch.setattr(squared_loss, "_ALWAYS_PRECISE", 0)
    X, y, w = hard_data(seed)
    stored, intercept = sparse.csr_array(X) if seed % 3 == 0 else X, seed % 4 > 0
    for alpha in (0.0, 10.0 ** np.random.default_rng(seed).uniform(-12, 4)):
        best = exact_fit(X, y, w, alpha, intercept)
        optimum = exact_objective(X, y, best, w, alpha)
        rounded = exact_objective(X, y, best.astype(float), w, alpha)
        for solver in ("auto", "qr", "lsmr"):
            model = model_for(alpha, fit_intercept=intercept, solver=solver).fit(stored, y, w)
            primal = exact_objective(X, y, terms_of(model), w, alpha)
            exact = primal <= 1.01 * w.sum() * exact_residual(y, w) ** 2
            for proof in (model.certificate_, verify(model, stored, y, w)):
                assert proof.dual <= optimum * Fraction(1 + 1e-9)
                assert exact or proof.primal == pytest.approx(float(primal), rel=1e-8, abs=0)
                if proof.status == "optimal":
                    assert exact or primal - optimum <= 1e-6 * primal
                elif solver != "lsmr":  # Then even the exact answer, once rounded, is not close.
                    assert rounded - optimum > 1e-7 * rounded


@may_stop_short
@pytest.mark.parametrize("max_iter", [0, 2, None])
@pytest.mark.parametrize("params", [{}, {"solver": "lsmr"}, {"positive": True}], ids=str)
@pytest.mark.parametrize(
    ("alpha", "width", "intercept"), [(0, 12, True), (0, 12, False), (2, 12, False), (2, 45, True)]
)
def test_bounds_bracket_clarabel(alpha, width, intercept, params, max_iter):
    X, y, w = plain_data(1, 30, width)
    model = model_for(alpha, fit_intercept=intercept, max_iter=max_iter, **params).fit(X, y, w)
    optimum = judged_optimum(X, y, w, alpha, intercept, model.positive)
    for proof in (model.certificate_, verify(model, X, y, w)):
        assert_brackets(proof, optimum)
        assert max_iter is not None or proof.status == "optimal"
    if params and max_iter == 0:
        assert model.certificate_.status == "max_iter"


@may_stop_short
@pytest.mark.usefixtures("nothing_factored")
@pytest.mark.parametrize("max_iter", [3, None])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("alpha", "width"), [(0, 60), (0.5, 60), (0.5, 300)])
def test_sparse_data_too_large_to_factor(alpha, width, positive, max_iter):
    X, y, w = sparse_data(2, 150, width)
    model = model_for(alpha, positive=positive, max_iter=max_iter).fit(X, y, w)
    assert model.solver_ == ("active_set" if positive else "lsmr")
    optimum = judged_optimum(X, y, w, alpha, positive=positive)
    for proof in (model.certificate_, verify(model, X, y, w)):
        assert_brackets(proof, optimum)
        assert max_iter or proof.status == "optimal"


@pytest.mark.usefixtures("nothing_factored")
def test_lsmr_finds_the_shortest_exact_fit():
    X, y, _ = sparse_data(3, 40, 300)
    model = LinearRegression().fit(X, y)
    assert (model.solver_, model.aliased_, model.singular_) == ("lsmr", None, None)
    assert_allclose(model.coef_, LinearRegression().fit(X.toarray(), y).coef_, atol=1e-8)


@pytest.mark.parametrize("params", [{}, {"solver": "lsmr"}, {"positive": True}], ids=str)
@pytest.mark.parametrize("unit", [1e-100, 1e-9, 1e12, 1e100])
def test_units_change_nothing(unit, params):
    X, y, w = plain_data(5)
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    expected = LinearRegression(**params).fit(X, y, w)
    model = clone(expected).fit(X, y * unit, w)
    assert_allclose(model.predict(X) / unit, expected.predict(X), 1e-9)
    for column in (0, 3):
        scaled = X * np.where(np.arange(6) == column, unit, 1.0)
        assert_allclose(model.fit(scaled, y, w).predict(scaled), expected.predict(X), 1e-9)
        assert_array_equal(model.aliased_, expected.aliased_)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_dependent_columns(storage):
    X, y, _ = plain_data(6, 60, 3)
    levels = np.eye(3)[np.arange(60) % 3]
    X = np.column_stack([X[:, 0], 1e3 + 2 * X[:, 0], levels, np.full(60, 0.1), X[:, 1:]])
    model = LinearRegression().fit(storage(X), y)
    assert (model.aliased_.tolist(), model.rank_) == ([1, 4, 5], 5)
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-9)


def test_wide_data():
    X, y, _ = plain_data(7, 10, 30)
    model = LinearRegression().fit(X, y)
    assert_array_equal(model.aliased_, np.arange(9, 30))
    assert model.certificate_.relative_gap == 0


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("width", [5, 60])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_attributes_match_scikit_learn(name, width, intercept, targets):
    X, y, w = plain_data(8, 40, width, targets)
    theirs = getattr(linear_model, name)(fit_intercept=intercept).fit(X, y, w)
    ours = getattr(dualfit, name)(fit_intercept=intercept).fit(X, y, w)
    for key in {"coef_", "intercept_", "rank_", "singular_"} & vars(theirs).keys():
        assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key))
        assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-9)
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert len(ours.certificate_.parts) == (3 if targets == 3 else 0)
    assert verify(theirs, X, y, w).status == "optimal"


def test_an_alpha_for_each_target():
    X, y, w = plain_data(9, targets=3)
    model = Ridge([5.0, 0.0, 5.0]).fit(X, y, w)
    for k, alpha in enumerate(model.alpha):
        assert_allclose(model.coef_[k], exact_fit(X, y[:, k], w, alpha)[1:].astype(float), 1e-12)
    assert verify(model, X, y, w).status == "optimal"


@pytest.mark.parametrize("alpha", [0, 3])
def test_positive_is_solved_to_rounding(alpha):
    X, y, w = plain_data(10, 50, 12)
    model = model_for(alpha, positive=True).fit(X, y, w)
    used = model.coef_ > 0
    assert 0 < used.sum() < 12
    assert_allclose(model.coef_[used], exact_fit(X[:, used], y, w, alpha)[1:].astype(float), 1e-12)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), RidgeCV(), RidgeCV(cv=2)], ids=str)
def test_constant_data(model):
    X, y, _ = plain_data(12)
    assert terms_of(model.fit(X, np.full(40, 0.1))).tolist() == [0.1, 0, 0, 0, 0, 0]
    assert_allclose(terms_of(model.fit(np.full((40, 2), 0.3), y)), [y.mean(), 0, 0])


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_equals_fit_after_every_batch(first, intercept, positive):
    X, y, w = plain_data(13, targets=2)
    X = np.column_stack([X, X[:, 1]])
    model = LinearRegression(fit_intercept=intercept, positive=positive)
    for start, stop in [(0, 12), (12, 13), (13, 40)]:
        batch = sparse.csr_array(X[start:stop]), y[start:stop], w[start:stop]
        getattr(model, "partial_fit" if start else first)(*batch)
        whole = clone(model).fit(X[:stop], y[:stop], w[:stop])
        assert_allclose(model.predict(X), whole.predict(X), atol=1e-10)
        assert model.certificate_.primal == pytest.approx(whole.certificate_.primal)
        assert model.aliased_.tolist() == [5]
    assert verify(model, X, y, w).status == "optimal"


@may_stop_short
def test_partial_fit_by_single_rows_keeps_the_digits_of_timestamps():
    X, y, _ = plain_data(14, width=2)
    X[:, 0] = 1.7e12 + np.round(1e4 * X[:, 0])
    model = LinearRegression()
    for row in range(40):
        model.partial_fit(X[[row]], y[[row]])
    assert model.certificate_.status == "optimal"
    assert_allclose(terms_of(model), exact_fit(X, y).astype(float), 1e-13)


@may_stop_short
@pytest.mark.parametrize("seed", [*range(20), 473])
def test_partial_fit_claims_no_more_than_is_true(seed):
    X, y, w = hard_data(seed)
    half = len(y) // 2
    model = LinearRegression().fit(X[:half], y[:half], w[:half])
    proof = model.partial_fit(X[half:], y[half:], w[half:]).certificate_
    primal = exact_objective(X, y, terms_of(model), w)
    excess = primal - exact_objective(X, y, exact_fit(X, y, w), w)
    assert excess <= 1.01 * max(proof.gap, w.sum() * exact_residual(y, w) ** 2)


def test_partial_fit_refuses_what_it_cannot_continue():
    X, y, _ = plain_data(15)
    with pytest.raises(ValueError, match="kept no factor"):
        LinearRegression(solver="lsmr").fit(X, y).partial_fit(X, y)
    model = LinearRegression().partial_fit(X, y)
    with pytest.raises(ValueError, match="2 targets"):
        model.partial_fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match="fit_intercept has changed"):
        model.set_params(fit_intercept=False).partial_fit(X, y)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(positive=True)], ids=str)
def test_verify_judges_fewer_rows_and_negative_coefficients(model):
    X, y, w = plain_data(16)
    assert verify(model.fit(X, y, w), X[1:], y[1:], w[1:]).status == "unverified"
    model.coef_ = model.coef_ - 10
    assert verify(model, X, y, w).status == "unverified"


def test_verify_sees_a_dropped_direction_whose_gradient_is_tiny():
    x = np.arange(1.0, 25)
    X = x[:, None] ** np.arange(1, 9)
    y = np.sin(x / 4)
    model = linear_model.LinearRegression().fit(X, y)
    model.coef_ = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-6)[0]
    model.intercept_ = y.mean() - X.mean(axis=0) @ model.coef_
    assert verify(model, X, y).relative_gap > 0.99


@pytest.mark.parametrize("model", [LinearRegression(), Ridge([1, 2])], ids=str)
def test_a_model_file_keeps_what_partial_fit_needs_and_an_alpha_for_each_target(model, tmp_path):
    X, y, w = plain_data(17, targets=2)
    dualfit.save(model.fit(X, y, w), tmp_path / "model")
    loaded = dualfit.load(tmp_path / "model")
    assert verify(loaded, X, y, w).status == "optimal"
    if hasattr(model, "partial_fit"):
        loaded.partial_fit(X, -y), model.partial_fit(X, -y)
    assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegression(solver="svd"), "solver must be"),
        (LinearRegression(positive="yes"), "positive must be"),
        (Ridge(-1), "alpha must be"),
        (Ridge([np.nan]), r"alpha\[0\] must be"),
        (Ridge([1, 2]), "alpha has 2 entries"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*plain_data(18))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_sizes_whose_squares_do_not_fit_are_refused(unit, method):
    X, y, _ = plain_data(19)
    with pytest.raises(ValueError, match=r"X\[:, 2\]"):
        getattr(LinearRegression(), method)(X * [1, 1, unit, 1, 1], y)
    with pytest.raises(ValueError, match="size of y"):
        getattr(LinearRegression(), method)(X, y * unit)
