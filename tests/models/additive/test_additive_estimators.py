import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from additive_oracle import FAMILIES, dense_fit, dense_problem, estimator, means, simulated
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

import dualfit
from dualfit import AdditiveClassifier, AdditiveRegressor, verify
from dualfit.core.workers import Workers
from dualfit.models.additive.columns import Columns
from dualfit.models.additive.design import TermDesign
from dualfit.models.additive.solvers import fast_design
from dualfit.models.additive.terms import fitted_terms

pytestmark = pytest.mark.filterwarnings("error")

X, Y, _ = simulated("gaussian", 1)


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_fit_is_the_optimum_of_scipys_splines(family, kept, monkeypatch):
    if not kept:
        monkeypatch.setattr(fast_design, "BLOCK_VALUES", 0)
        monkeypatch.setattr(fast_design, "_PAIRED_ROWS", 1)
    X, y, _ = simulated(family, 2)
    rng = np.random.default_rng(0)
    weights, offset = rng.uniform(0.5, 2, len(y)), rng.normal(0, 0.2, len(y))
    model = estimator(family).fit(X, y, weights, offset)
    A, E = dense_problem(model, X, model.alphas_)
    beta, objective, H = dense_fit(family, A, E, y, weights, offset)
    for certificate in (model.certificate_, verify(model, X, y, weights, offset=offset)):
        assert certificate.status == "optimal"
        assert certificate.primal == pytest.approx(objective / weights.sum(), rel=1e-11)
    assert verify(model, X, y, weights).status == "unverified"

    beyond = X.assign(wave=3 * X.wave - 1, skewed=2 * X.skewed - 3)
    B = dense_problem(model, beyond, model.alphas_)[0]
    eta, std = model._linear_predictor(beyond, return_std=True)
    assert_allclose(eta, B @ beta, atol=1e-6)
    H = (A.T * weights) @ A + E.T @ E if family == "gamma" else H
    assert_allclose(std**2, model.scale_ * np.sum(B.T * np.linalg.solve(H, B.T), axis=0), rtol=1e-6)
    terms = np.array([model.partial(name, X[name]) for name in X])
    assert_allclose(terms @ weights, 0, atol=1e-10)
    assert_allclose(terms.sum(axis=0) + model.intercept_, A @ beta, atol=1e-6)


@pytest.mark.parametrize("kind", [fast_design._KeptDesign, fast_design._PairedDesign])
def test_the_fast_designs_agree_with_the_plain_one(kind, monkeypatch):
    monkeypatch.setattr(fast_design, "_PAIRED_WIDTH", 1)
    monkeypatch.setattr(fast_design, "_PAIRED_ROWS", 1)
    rng, frame = np.random.default_rng(0), X.assign(odd=X.index % 2 == 1, five=X.index % 5)
    terms = fitted_terms(model := AdditiveRegressor(factors=["five"]).fit(frame, Y))
    columns = Columns(model, frame)
    located = [t.locate(columns.read(j, t.kind == "factor")) for j, t in enumerate(terms)]
    w, v = rng.uniform(0.1, 2, (2, len(X)))
    fast, Z = kind(terms, located, w), TermDesign(terms, located, w).block()
    fast.workers = Workers(1)
    assert_allclose(w @ Z, 0, atol=1e-10)
    for chosen in (None, rng.permutation(Z.shape[1])[:17]):
        A = Z if chosen is None else Z[:, chosen]
        beta, M = rng.normal(size=A.shape[1]), np.cov(rng.normal(size=(A.shape[1] + 1, 50)))
        assert_allclose(fast.product(beta, chosen), A @ beta, atol=1e-11)
        assert_allclose(fast.adjoint(v, chosen), v @ A, atol=1e-10)
        for weights in (v, 3 * v, 2 * w, v * (v > 1), 0 * v):
            assert_allclose(fast.gram(chosen, weights), (A.T * weights) @ A, atol=1e-9)
        A = np.c_[A, np.ones(len(A))]
        assert_allclose(fast.quadratic_forms(M, chosen), np.sum(A @ M * A, axis=1), rtol=1e-10)


def test_with_a_knot_at_every_value_it_is_the_smoothing_spline():
    x, grid = X.wave.round(1).to_numpy()[:, None], np.linspace(-1, 2, 31)[:, None]
    model = AdditiveRegressor(basis_size=50, alpha=0.01).fit(x, Y)
    spline = dualfit.SmoothingSpline(alpha=0.01).fit(x, Y)
    assert_allclose(model.predict(grid), spline.predict(grid), atol=1e-9)
    assert 1 + model.df_[0] == pytest.approx(spline.df_)


def test_straight_terms_are_least_squares_with_its_intervals():
    frame = X[["wave", "flag"]]
    model = AdditiveRegressor(smooth=[]).fit(frame, Y)
    A = np.c_[frame, np.ones(len(X))]
    beta, (rss,), *_ = np.linalg.lstsq(A, Y)
    variances = rss / (len(A) - 3) * (1 + np.sum(A * np.linalg.pinv(A).T, axis=1))
    expected = stats.t.interval(0.8, len(A) - 3, A @ beta, np.sqrt(variances))
    assert_allclose(model.predict_interval(frame, 0.8), expected, atol=1e-10)


def test_reml_gives_a_line_an_infinite_alpha():
    model = AdditiveRegressor().fit(X, 2 * X.wave - X.skewed)
    assert model.alphas_.tolist() == [np.inf, np.inf, np.inf, 0]
    assert_allclose(model.df_, [1, 1, 1, 2])
    assert_allclose(model.partial("wave", [0, 100]) @ [-1, 1], 200)


@pytest.mark.parametrize(
    ("shift", "scale", "y_scale"), [(1e6, 1, 1), (0, 1e-40, 1e-100), (0, -1e40, 1e100)]
)
def test_units_change_nothing(shift, scale, y_scale):
    moved = X.assign(wave=shift + scale * X.wave)
    model, expected = AdditiveRegressor().fit(moved, y_scale * Y), AdditiveRegressor().fit(X, Y)
    assert_allclose(np.divide(means(model, moved), y_scale), means(expected, X), atol=1e-4)


@pytest.mark.parametrize("outlier", [1e4, 1e9, -1e9])
def test_one_far_value_leaves_the_curve_and_the_proof(outlier):
    frame = X.assign(wave=np.append(outlier, X.wave[1:]))
    model = AdditiveRegressor().fit(frame, Y)
    assert verify(model, frame, Y).status == "optimal"
    assert model.scale_ == pytest.approx(AdditiveRegressor().fit(X, Y).scale_, rel=0.02)


def test_columns_go_by_name_or_position_and_parameters_by_column():
    params = {"smooth": ["wave", 2], "basis_size": {"wave": 20}, "alpha": {-2: 1.5}}
    model = AdditiveRegressor(**params).fit(X, Y)
    assert model.terms_.tolist() == ["smooth", "linear", "smooth", "factor"]
    assert ([len(knots) for knots in model.knots_[:3]], model.alphas_[2]) == ([20, 1, 3], 1.5)
    again = AdditiveRegressor(**params | {"alpha": model.alphas_}).fit(X, Y)
    assert_allclose(again.predict(X), model.predict(X), atol=1e-9)
    coded = AdditiveRegressor(factors="flag").fit(X, Y)
    assert_allclose(
        coded.predict(X.astype({"flag": float})),
        AdditiveRegressor().fit(text := X.astype({"flag": str}), Y).predict(text),
    )


def test_every_kind_of_table_gives_the_same_model(tmp_path):
    expected = AdditiveRegressor().fit(X, Y).predict(X)
    dates = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(1000 * X.wave, "D")
    for table in (
        X.astype({"shop": "category", "flag": "Int64"}),
        X.assign(wave=dates),
        X.to_numpy(),
        X.to_numpy().tolist(),
        pl.DataFrame({name: X[name].tolist() for name in X}),
    ):
        dualfit.save(model := AdditiveRegressor().fit(table, Y), tmp_path / "m")
        for each in (dualfit.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
            assert_allclose(each.predict(table), expected, atol=1e-6)


def test_an_unseen_category_gets_the_average_effect():
    model = AdditiveRegressor().fit(X, Y)
    with pytest.warns(UserWarning, match="'shop' has categories that the fit did not see: 'east'"):
        unseen = model.predict(X.assign(shop="east"))
    assert_allclose(unseen, model.predict(X) - model.partial("shop", X.shop), atol=1e-12)
    with pytest.raises(ValueError, match="other data: column 'shop' had no 'east'"):
        verify(model, X.assign(shop="east"), Y)


def test_repeated_and_constant_columns_change_no_prediction_or_error():
    model = AdditiveRegressor().fit(wider := X.assign(twice=2 * X.flag, one=1.0, same="a"), Y)
    expected = AdditiveRegressor().fit(X, Y)
    assert_allclose(means(model, wider), means(expected, X), atol=1e-6)
    assert model.df_.sum() == pytest.approx(expected.df_.sum())
    assert_array_equal(model.partial("same", ["a"], return_std=True), [[0], [0]])


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_category_without_events_is_named_as_separated(family):
    X, y, _ = simulated(family, 3)
    y = y * (rest := (X.shop != "south").to_numpy())
    with pytest.warns(ConvergenceWarning, match="'separated'.* The terms of 'shop' can"):
        model = estimator(family).fit(X, y)
    assert model.certificate_.status == verify(model, X, y).status == "separated"
    predicted = means(model, X)[0]
    assert predicted[~rest].max() < 1e-6
    alone = means(estimator(family).fit(X[rest], y[rest]), X[rest])[0]
    assert_allclose(predicted[rest], alone, rtol=0.15)  # The knots differ.


def test_more_classes_are_one_against_the_rest(tmp_path):
    frame, labels = X[["wave", "skewed"]], np.array(list("abc"))[np.digitize(Y, [1, 2])]
    model = AdditiveClassifier().fit(frame, labels)
    judge = OneVsRestClassifier(AdditiveClassifier()).fit(frame, labels)
    assert_allclose(model.predict_proba(frame), judge.predict_proba(frame), atol=1e-9)
    assert_array_equal(model.predict(frame), judge.predict(frame))
    each = [one.partial("wave", [0.1, 0.5], return_std=True) for one in judge.estimators_]
    assert_allclose(model.partial("wave", [0.1, 0.5], True), np.transpose(each, (1, 2, 0)))
    dualfit.save(model, tmp_path / "m")
    parts = verify(dualfit.load(tmp_path / "m"), frame, labels).parts
    assert [part.status for part in parts] == ["optimal"] * 3
    with pytest.raises(ValueError, match="use decision_function"):
        model.predict_proba(frame, return_std=True)


def test_verify_refutes_other_alphas_and_another_basis():
    model = AdditiveRegressor().fit(X, Y)
    for alphas in (2 * model.alphas_, np.full(4, np.inf)):
        (other := copy.copy(model)).alphas_ = alphas
        assert verify(other, X, Y).status == "unverified"
    model.bases_[0] = 1.001 * model.bases_[0]
    with pytest.raises(ValueError, match=r"bases_\[0\] is not a basis"):
        verify(model, X, Y)


@pytest.mark.parametrize(
    ("params", "frame", "message"),
    [
        ({}, X.assign(wave=X.wave.mask(X.index == 7)), "column 'wave' is NaN in row 7"),
        ({}, X.assign(shop=X.shop.mask(X.index == 3)), "column 'shop' is missing in row 3"),
        ({}, X.assign(wave=1e70 * X.wave), "'wave' of X spans .* too large"),
        ({"smooth": ["wav"]}, X, "smooth names 'wav', but the columns of X are 'wave'"),
        ({"smooth": ["shop"]}, X, "holds categories"),
        ({"basis_size": 2}, X, "basis_size must be an integer of at least 3"),
        ({"alpha": [1, 2]}, X, "alpha has 2 values, but X has 4 columns"),
        ({"alpha": -1}, X, "alpha must be a number of at least 0"),
        ({"family": "binomial"}, X, "family must be one of 'gaussian'"),
        ({"family": "gamma"}, X, "needs targets that are positive"),
    ],
)
def test_bad_input_is_named(params, frame, message):
    with pytest.raises(ValueError, match=message):
        AdditiveRegressor(**params).fit(frame, Y)


def test_a_fit_that_cannot_be_trusted_warns():
    with pytest.warns(UserWarning, match="sample_weight sums to only 1"):
        model = AdditiveRegressor().fit(X, Y, np.full(len(Y), 1 / len(Y)))
    with pytest.raises(ValueError, match="no error bars"):
        model.predict_interval(X)
    with pytest.warns(UserWarning, match="passes through them all"):
        AdditiveRegressor().fit(np.random.default_rng(0).normal(size=(15, 20)), Y[:15])
    with pytest.warns(UserWarning, match="'wave' spans so many orders of magnitude"):
        AdditiveRegressor().fit(X.assign(wave=np.append(1e30, X.wave[1:])), Y)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_basis():
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(100_000, 3))
    y, peaks = np.sin(9 * rows).sum(axis=1) + rng.normal(size=len(rows)), []
    for size in (10, 10, 60):  # The first may compile.
        tracemalloc.start()
        AdditiveRegressor(basis_size=size).fit(rows, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1] < 8 * len(rows) * 3 * 60 / 4
