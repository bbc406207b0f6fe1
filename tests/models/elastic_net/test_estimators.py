"""`Lasso` and `ElasticNet`."""

import copy
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from elastic_net_oracle import assert_honest, generated, optimum
from judge import assert_brackets
from linear_oracle import exact_objective, terms_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from storages import DENSE, SPARSE
from threadpoolctl import threadpool_limits

import dualfit
from dualfit import ElasticNet, Lasso, verify
from dualfit.models.elastic_net.solvers import path as elastic_net_path

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = {"tall": (40, 12), "wide": (15, 40)}
MODELS = {
    "lasso": Lasso(0.05),
    "net": ElasticNet(0.05),
    "nearly lasso": ElasticNet(0.05, l1_ratio=1 - 1e-9),
    "ridge": ElasticNet(0.05, l1_ratio=0),
    "positive": Lasso(0.05, positive=True),
    "positive net": ElasticNet(0.05, positive=True),
    "no intercept": Lasso(0.05, fit_intercept=False),
}


def mixed_factors(columns):
    return np.resize([0, 1, np.inf, 0.3, 2, 1, 1, 5], columns)


@pytest.mark.parametrize("factors", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", MODELS)
def test_certificates_bracket_the_optimum_even_when_cut_short(name, shape, factors):
    X, y, weights = generated(len(name), *SHAPES[shape])
    model = clone(MODELS[name])
    model.set_params(penalty_factor=mixed_factors(X.shape[1]) if factors else None)
    assert_honest(model, X, y, weights)
    assert not (factors and model.coef_[2::8].any())
    assert not (model.positive and (model.coef_ < 0).any())


@pytest.mark.parametrize("positive", [False, True])
def test_alpha_zero_is_least_squares(positive):
    assert_honest(Lasso(0, positive=positive), *generated(0))


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("free", [0, 3])
def test_repeated_constant_and_dependent_columns(l1_ratio, free):
    X, y, weights = generated(1)
    X = np.column_stack([X[:, 0], -X[:, 0], np.full(40, 7.0), X[:, 1] + X[:, 2], 0 * y, X])
    factors = (np.arange(X.shape[1]) >= free).astype(float)
    assert_honest(ElasticNet(0.01, l1_ratio=l1_ratio, penalty_factor=factors), X, y, weights)


@pytest.mark.parametrize("name", ["lasso", "net", "positive"])
def test_hundreds_of_active_sparse_columns(name):
    X, y, weights = generated(2, 500, 1000, density=0.01)
    model = clone(MODELS[name]).set_params(alpha=1e-3)
    assert_honest(model, sparse.csc_array(X), y, weights, limits=(5, None))
    assert np.count_nonzero(model.coef_) > 200


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", MODELS)
def test_coordinate_descent_alone_as_on_huge_working_sets(name, stored, monkeypatch):
    monkeypatch.setattr(elastic_net_path, "MAX_FACTORED_COLUMNS", 0)
    X, y, weights = generated(3, 50, 70, density=0.5)
    model = clone(MODELS[name]).set_params(penalty_factor=mixed_factors(70))
    assert_honest(model, stored(X), y, weights, limits=(2, None))


def test_exact_solves_take_over_where_descent_crawls(monkeypatch):
    """The support nearly fills the rows, and the working set is at first too large to factor."""
    monkeypatch.setattr(elastic_net_path, "MAX_FACTORED_COLUMNS", 380)
    X, y, _ = generated(4, 300, 3000, density=0.01)
    model = Lasso(1e-5, tol=1e-10).fit(sparse.csr_array(X), y)
    assert np.count_nonzero(model.coef_) > 290
    assert verify(model, X, y).status == "optimal"


@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
def test_orthogonal_columns_are_soft_thresholded(l1_ratio):
    X, truth = linalg.hadamard(16)[:, 1:7].astype(float), np.array([3, -2, 0.5, -0.25, 0.125, 0])
    model = ElasticNet(0.5, l1_ratio=l1_ratio, tol=1e-13).fit(X, X @ truth + 4)
    shrunk = np.sign(truth) * np.maximum(np.abs(truth) - 0.5 * l1_ratio, 0)
    assert_allclose(model.coef_, shrunk / (1 + 0.5 * (1 - l1_ratio)), atol=1e-14)
    assert model.intercept_ == pytest.approx(4)


@pytest.mark.slow
def test_the_prostate_table(data_dir):
    """Hastie, Tibshirani and Friedman, "The Elements of Statistical Learning", table 3.3."""
    table = pd.read_csv(data_dir / "tables" / "prostate.csv")
    X, y, train = table.iloc[:, :8], table["lpsa"], table["train"] == "T"
    X = (X - X.mean()) / X.std()
    scales = X[train].std(ddof=0)
    # A column's deviation as its penalty factor is the same as dividing the column by it.
    for data, factors, units in ((X / scales, None, scales), (X, scales, 1)):
        model = Lasso(0.20922, penalty_factor=factors, tol=1e-12).fit(data[train], y[train])
        assert_allclose(model.coef_ / units, [0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0], atol=5e-4)
        assert np.count_nonzero(model.coef_) == 4
        assert round(model.intercept_, 3) == 2.468
        assert round(np.mean((model.predict(data[~train]) - y[~train]) ** 2), 3) == 0.479


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_agrees_with_scikit_learn(name, fit_intercept, targets):
    X, y, weights = generated(3)
    y = np.multiply.outer(y, np.arange(1.0, 4)[: targets[0]]) if targets else y
    options = {"alpha": 0.1, "fit_intercept": fit_intercept, "tol": 1e-12, "max_iter": 10**5}
    ours, theirs = (getattr(p, name)(**options).fit(X, y, weights) for p in (dualfit, linear_model))
    for attribute in ("coef_", "intercept_", "dual_gap_", "n_iter_", "sparse_coef_"):
        assert np.shape(getattr(ours, attribute)) == np.shape(getattr(theirs, attribute))
    assert theirs.get_params().keys() <= ours.get_params().keys()
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7, strict=True)
    assert len(ours.certificate_.parts) == (3 if targets == (3,) else 0)
    assert verify(theirs, X, y, weights).status == "optimal"


@pytest.mark.parametrize("unit", [1e-100, 1e-12, 1e12, 1e100])
@pytest.mark.parametrize("shape", SHAPES)
def test_units_change_neither_predictions_nor_status(unit, shape):
    X, y, weights = generated(4, *SHAPES[shape])
    expected = Lasso(0.05).fit(X, y, weights).predict(X)
    assert_allclose(Lasso(0.05 * unit).fit(X, y * unit, weights).predict(X) / unit, expected)
    assert_allclose(Lasso(0.05 * unit).fit(X * unit, y, weights).predict(X * unit), expected)
    assert_allclose(Lasso(0.05).fit(X, y, weights * unit).predict(X), expected)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("model", [Lasso(0), Lasso(0.05, penalty_factor=mixed_factors(12))])
def test_the_unit_of_an_unpenalised_column_does_not_matter(model, unit):
    X, y, _ = generated(5)
    scaled = X * np.append(unit, np.ones(11))
    assert_allclose(model.fit(scaled, y).predict(scaled), clone(model).fit(X, y).predict(X))


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_columns_and_targets_far_from_zero(stored):
    X, y, _ = generated(6)
    X, y = np.round(X * 64) / 64, np.round(y * 64) / 64
    far = Lasso(0.05).fit(stored(X + 2.0**30), y + 2.0**30)
    assert_allclose(far.coef_, Lasso(0.05).fit(X, y).coef_, atol=1e-9)
    assert verify(far, stored(X + 2.0**30), y + 2.0**30).status == "optimal"


def test_a_fit_is_not_exact_if_rounding_its_intercept_spoils_it():
    X, y, _ = generated(6, 10, 30)
    assert Lasso(0).fit(X, y).certificate_.relative_gap == 0
    # At this offset some nearby coefficients still have an intercept that float64 holds.
    model = Lasso(0).fit(X + 1e9, y)
    assert model.certificate_.relative_gap == 0
    assert exact_objective(X + 1e9, y, terms_of(model)) <= len(y) * (1e-11 * y.std()) ** 2
    with pytest.warns(ConvergenceWarning, match="stalled"):
        Lasso(0).fit(X + 1e13, y)


@pytest.mark.parametrize("alpha", [1e-4, 1e-7, 1e-10])
@pytest.mark.parametrize("correlation", [0.5, 0.9999])
def test_a_wide_fit_that_nearly_interpolates(alpha, correlation):
    X, y, _ = generated(7, 30, 300, correlation=correlation)
    model = Lasso(alpha).fit(X, y)
    assert np.count_nonzero(model.coef_) <= 29
    assert model.n_iter_ < 150
    assert verify(model, X, y).status == "optimal"


def test_columns_of_very_different_sizes():
    X, y, _ = generated(8)
    X *= np.geomspace(1e-8, 1e12, 12)
    assert verify(Lasso(0.01).fit(X, y), X, y).status == "optimal"


@pytest.mark.parametrize(
    ("X", "y"),
    [([[1.0, 2.0]], [3.0]), (np.eye(4), np.full(4, 0.1)), (np.zeros((4, 2)), [1.0, 2, 3, 4])],
    ids=["one row", "constant y", "zero X"],
)
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_nothing_to_fit_but_the_intercept(X, y, alpha):
    model = Lasso(alpha).fit(X, y)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(np.mean(y))


def test_a_weight_of_zero_hides_a_row_whose_square_overflows():
    X, y, _ = generated(9)
    copies = np.arange(40) % 4
    expected = ElasticNet(0.05).fit(X.repeat(copies, axis=0), y.repeat(copies))
    X[copies == 0], y[copies == 0] = 1e300, -1e300
    model = ElasticNet(0.05).fit(X, y, copies)
    assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    assert verify(model, X, y, copies).primal == pytest.approx(expected.certificate_.primal)


@pytest.mark.parametrize("storage", ["float32", "fortran", "csr-matrix", "csc", "csc-int64"])
def test_working_sets_read_any_storage_in_place(storage):
    X, y, weights = generated(10, 300, 900, density=0.3)
    X = X.astype(np.float32).astype(float)
    data = (DENSE | SPARSE)[storage](X)
    for array in (data.data if sparse.issparse(data) else data, y, weights):
        array.flags.writeable = False
    model = Lasso(0.01).fit(data, y, weights)
    assert model.coef_.dtype == model.predict(data).dtype == np.float64
    assert verify(model, X, y, weights).status == "optimal"


@pytest.mark.slow
def test_wide_sparse_data_stays_sparse_and_threads_do_not_change_the_model():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 100_000), density=3e-4, format="csr", random_state=rng)
    y = X[:, :500] @ rng.normal(size=500) + 0.1 * rng.normal(size=20_000)
    expected = Lasso(3e-5, n_jobs=1).fit(X, y).coef_
    tracemalloc.start()
    try:
        with threadpool_limits(1):  # BLAS's own rounding depends on its threads.
            assert_array_equal(Lasso(3e-5, n_jobs=3).fit(X, y).coef_, expected)
        assert tracemalloc.get_traced_memory()[1] < 10 * X.data.nbytes
    finally:
        tracemalloc.stop()
    assert np.count_nonzero(expected) > 200


@pytest.mark.parametrize(
    ("options", "status"),
    [({"max_iter": 1}, "max_iter"), ({"time_limit": 0}, "time_limit"), ({"tol": 0}, "stalled")],
)
def test_dual_gap_is_the_gap_of_a_fit_that_stops_short(options, status):
    X, y, _ = generated(11, 30, 100)
    with pytest.warns(ConvergenceWarning, match=f"'{status}' at a relative gap of"):
        model = Lasso(0.01, warm_start=True, **options).fit(X, y)
    assert model.certificate_.status == status
    assert model.dual_gap_ == model.certificate_.gap > 0
    model.set_params(max_iter=None, time_limit=None, tol=1e-6).fit(X, y)
    assert model.certificate_.status == "optimal"


def test_a_warm_start_needs_one_pass_obeys_new_signs_and_keeps_the_old_array():
    X, y, _ = generated(12, 30, 100)
    model = Lasso(0.01, warm_start=True).fit(X, y)
    cold, kept = model.n_iter_, model.coef_
    expected = kept.copy()
    assert model.fit(X, y).n_iter_ <= 1 < cold
    assert (model.set_params(positive=True).fit(X, -y).coef_ >= 0).all()
    assert_array_equal(kept, expected)


# With tol=0 and a hundred targets, this takes many minutes if left alone.
ENDLESS = """
import numpy as np, threading
from dualfit import Lasso
rng = np.random.default_rng(0)
X, y = rng.normal(size=(1000, 5000)), rng.normal(size=(1000, 100))
threading.Timer(1, print, ["fitting"], {"flush": True}).start()
try:
    Lasso(1e-5, tol=0).fit(X, y)
except KeyboardInterrupt:
    print(Lasso().fit(X[:9], y[:9, 0]).certificate_.status)
"""


@pytest.mark.slow
def test_ctrl_c_ends_a_fit():
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "optimal\n"
        finally:
            child.kill()


def test_verify_notices_another_alpha_a_missing_column_and_a_negative_coefficient():
    X, y, _ = generated(13)
    model = Lasso(0.05, positive=True).fit(X, y)
    assert verify(copy.copy(model).set_params(alpha=0.06), X, y).status == "unverified"
    with pytest.raises(ValueError, match="features"):
        verify(model, X[:, 1:], y)
    model.coef_[model.coef_ == 0] = -1e-12
    assert verify(model, X, y).primal == np.inf


def test_verify_takes_pipelines_and_exposes_a_loose_scikit_learn_fit():
    X, y, _ = generated(14, correlation=0.99)
    assert verify(make_pipeline(StandardScaler(), Lasso(0.01)).fit(X, y), X, y).status == "optimal"
    loose = linear_model.Lasso(0.01, tol=0.1).fit(X, y)
    assert verify(loose, X, y).status == "unverified"
    assert_brackets(verify(loose, X, y), optimum(loose, X, y))


@pytest.mark.parametrize("kind", [Lasso, ElasticNet])
def test_a_model_file_keeps_infinite_penalty_factors(kind, tmp_path):
    X, y, _ = generated(15)
    Y = np.column_stack([y, -y])
    model = kind(0.05, penalty_factor=mixed_factors(12)).fit(X, Y)
    dualfit.save(model, tmp_path / "model")
    loaded = dualfit.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.certificate_ == model.certificate_
    assert verify(loaded, X, Y).status == "optimal"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"l1_ratio": 1.5}, "l1_ratio must be"),
        ({"penalty_factor": [1, 1]}, "penalty_factor has 2 entries, but X has 12"),
        ({"penalty_factor": [1, -1] * 6}, r"penalty_factor\[1\] must be"),
        ({"penalty_factor": "high"}, "penalty_factor must hold numbers"),
        ({"positive": "yes"}, "positive must be"),
        ({"selection": "greedy"}, "selection must be"),
        ({"tol": -1}, "tol must be"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ElasticNet(**options).fit(*generated(0))
