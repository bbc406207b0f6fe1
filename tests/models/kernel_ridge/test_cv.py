import warnings

import numpy as np
import pandas as pd
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dualfit import KernelRidge, KernelRidgeCV, TableEncoder, load, save, verify
from dualfit.models.kernel_ridge.solvers import fold_grid as ridge_grid

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error", "ignore:.*still rising at the edge"),
]

ALPHAS, GAMMAS = [1.0, 0.001, 0.03], [0.1, 2.0]
GRID = {"alphas": ALPHAS, "gammas": GAMMAS, "cv": 3, "tol": 1e-11}


@pytest.fixture
def fits(monkeypatch):
    """The alpha of each `KernelRidge` that is fitted. Shared work leaves only the final one."""
    alphas, fit = [], KernelRidge.fit

    def counted(self, *data):
        alphas.append(self.alpha)
        return fit(self, *data)

    monkeypatch.setattr(KernelRidge, "fit", counted)
    return alphas


def data(rows=150, columns=6):
    return make_friedman1(rows, columns, noise=1, random_state=0)


def exhaustive(X, y, model=None, alphas=ALPHAS, gammas=GAMMAS, cv=3, scoring=None):
    grid = {"alpha": alphas} | ({"gamma": gammas} if gammas else {})
    model = model or kernel_ridge.KernelRidge(kernel="rbf")
    return GridSearchCV(model, grid, cv=cv, scoring=scoring).fit(X, y)


def table(search):
    return np.array([search.cv_results_[f"split{k}_test_score"] for k in range(search.n_splits_)])


def assert_same_search(ours, theirs, within=1e-5):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(table(ours), table(theirs), rtol=within, atol=within)
    assert ours.best_params_ == theirs.best_params_


@pytest.mark.parametrize(
    "cv",
    [
        KFold(5, shuffle=True, random_state=0),
        ShuffleSplit(3, train_size=0.3, test_size=0.2, random_state=0),
        TimeSeriesSplit(3),
        [(np.r_[:100, :30], np.r_[90:150]), (np.r_[20:150], np.r_[:20, :5])],
    ],
    ids=["partition", "few rows", "growing", "repeated rows"],
)
def test_any_folds_score_as_in_a_grid_search(cv, fits):
    X, y = data()
    # A score's error goes as the root of `tol`. The folds reach this one, but the final fit's
    # certificate cannot: it allows 2.7e-12 for rounding.
    with pytest.warns(ConvergenceWarning, match="^KernelRidge ended with status 'stalled'"):
        ours = KernelRidgeCV(**GRID | {"cv": cv, "tol": 1e-14}).fit(X, y)
    assert ours.certificate_.relative_gap < 1e-11
    theirs = exhaustive(X, y, cv=cv)
    assert_same_search(ours, theirs)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-8)
    assert fits == [ours.best_params_["alpha"]]


@pytest.mark.parametrize(
    ("kernel", "columns", "storage"),
    [
        ("rbf", 80, np.array),
        ("rbf", 6, sparse.csc_array),
        ("laplacian", 6, np.asfortranarray),
        ("poly", 6, np.array),
        ("linear", 6, np.array),
        ("precomputed", 6, rbf_kernel),
    ],
)
def test_kernels_and_storage(kernel, columns, storage, fits):
    X, y = data(columns=columns)
    X, gammas = storage(X), None if kernel in ("linear", "precomputed") else [0.01, 0.1]
    if kernel == "poly":  # The final fit's allowance for rounding grows with the degree.
        warnings.filterwarnings("ignore", r"KernelRidge ended .*stalled.* gap of 1(\.\d)?e-11")
    ours = KernelRidgeCV(**GRID | {"kernel": kernel, "gammas": gammas}).fit(X, y)
    model = kernel_ridge.KernelRidge(kernel=kernel)
    assert_same_search(ours, exhaustive(X, y, model, gammas=gammas))
    assert len(fits) == 1


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_default_tol_gives_three_digits_of_each_error(fit_intercept, fits):
    (X, y), alphas = data(900), [1e-6, 0.01, 1.0]
    ours = KernelRidgeCV(alphas=alphas, gammas=GAMMAS, cv=3, fit_intercept=fit_intercept).fit(X, y)
    assert set(fits[:-1]) <= {1e-6}
    theirs = exhaustive(X, y, KernelRidge(kernel="rbf", fit_intercept=fit_intercept), alphas)
    assert_allclose(1 - table(ours), 1 - table(theirs), rtol=3e-3)
    assert ours.best_params_ == theirs.best_params_


def test_leaving_one_out_takes_the_folds_in_batches():
    (X, y), options = data(50), {"cv": LeaveOneOut(), "scoring": "neg_mean_absolute_error"}
    ours = KernelRidgeCV(**GRID | options | {"gammas": [2.0]}).fit(X, y)
    assert_same_search(ours, exhaustive(X, y, gammas=[2.0], **options))


def test_weights_an_intercept_and_several_targets(fits):
    X, y = data()
    Y = np.column_stack([y + 1e6, 1e-8 * np.sin(5 * X[:, 0])])
    weights = np.random.default_rng(0).choice([0, 0.1, 1, 30], len(y))
    ours = KernelRidgeCV(**GRID, fit_intercept=True).fit(X, Y, weights)
    assert len(fits) == 1
    for (train, test), scores in zip(KFold(3).split(X), table(ours), strict=True):
        for params, score in zip(ours.cv_results_["params"], scores, strict=True):
            model = KernelRidge(kernel="rbf", fit_intercept=True, **params)
            predicted = model.fit(X[train], Y[train], weights[train]).predict(X[test])
            expected = r2_score(Y[test], predicted, sample_weight=weights[test])
            assert score == pytest.approx(expected, abs=1e-5)
    assert ours.predict(X).shape == Y.shape
    assert verify(ours, X, Y, weights, tol=1e-9).status == "optimal"


def test_a_preprocessor_is_fitted_inside_each_fold():
    X, y = data()
    X[:50, 0] *= 20
    Y = np.column_stack([y, X[:, 1]])
    ours = KernelRidgeCV(**GRID, preprocessor=StandardScaler()).fit(X, Y)
    pipeline = make_pipeline(StandardScaler(), kernel_ridge.KernelRidge(kernel="rbf"))
    grid = {"kernelridge__alpha": ALPHAS, "kernelridge__gamma": GAMMAS}
    theirs = GridSearchCV(pipeline, grid, cv=3).fit(X, Y)
    assert_allclose(table(ours), table(theirs), rtol=1e-5, atol=1e-5)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-7)


def test_unsolved_columns_are_fitted_by_the_model(monkeypatch, fits):
    monkeypatch.setattr(ridge_grid, "_LEAST_STEPS", 1)
    X, y = data()
    ours = KernelRidgeCV(**GRID).fit(X, y)
    assert 1 < len(fits) < 19
    assert_same_search(ours, exhaustive(X, y))


def test_an_indefinite_kernel_is_scored_and_not_certified():
    X, y = data(60)
    with pytest.warns(ConvergenceWarning):
        ours = KernelRidgeCV(**GRID | {"alphas": [1.0], "kernel": "sigmoid"}).fit(X, y)
    assert ours.certificate_.status == "nonconvex"
    assert np.isfinite(table(ours)).all()


def test_threads_and_memory_do_not_change_the_search():
    X, y = data(1100)
    one, two = (KernelRidgeCV(alphas=2, gammas=2, cv=3, n_jobs=k).fit(X, y) for k in (1, 2))
    assert_array_equal(table(one), table(two))
    X, y = data()
    assert_same_search(KernelRidgeCV(**GRID, cache_size=0.1).fit(X, y), exhaustive(X, y))


def test_the_default_grid_has_no_units():
    X, y = data()
    plain = KernelRidgeCV().fit(X, y)
    scaled = KernelRidgeCV().fit(100 * X, 1e100 * y)
    assert_allclose(table(scaled), table(plain), atol=1e-3)
    assert plain.best_index_ == scaled.best_index_


def test_the_final_fit_brackets_the_optimum():
    X, y = data()
    search = KernelRidgeCV(cv=3).fit(X, y)
    alpha, K = search.best_params_["alpha"], rbf_kernel(X, gamma=search.best_params_["gamma"])
    assert_brackets(search.certificate_, alpha * y @ np.linalg.solve(K + alpha * np.eye(len(y)), y))


def test_a_constant_target_needs_no_steps():
    X = data()[0]
    search = KernelRidgeCV(fit_intercept=True).fit(X, np.full(len(X), 0.3))
    assert_allclose(search.predict(X), 0.3)


def test_a_time_limit_still_gives_a_model():
    X, y = data()
    with pytest.warns(ConvergenceWarning) as caught:
        search = KernelRidgeCV(time_limit=0).fit(X, y)
    assert "25 of 25 candidates not scored" in str(caught[0].message)
    assert search.certificate_.status == "time_limit"
    assert search.predict(X).shape == y.shape


def test_a_saved_search_predicts_and_verifies(tmp_path):
    X, y = data()
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(kind=np.where(y > 15, "p", "q"))
    search = KernelRidgeCV(alphas=2, gammas=2, preprocessor=TableEncoder()).fit(frame, y)
    save(search, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict(frame), search.predict(frame))
    assert verify(loaded, frame, y).status == "optimal"
    assert verify(loaded, frame, y + 1).status == "unverified"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alphas": [1, 0]}, "each of alphas"),
        ({"alphas": []}, "alphas must be"),
        ({"gammas": [1], "kernel": "linear"}, "no gamma"),
        ({"fit_intercept": "yes"}, "fit_intercept"),
        ({"cache_size": "big"}, "cache_size"),
        ({"kernel": "rfb"}, "kernel"),
    ],
)
def test_a_bad_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        KernelRidgeCV(**params).fit(*data())


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_targets_whose_squares_leave_float64_are_refused(unit):
    X, y = make_friedman1(30, random_state=0)
    with pytest.raises(ValueError, match="size of y"):
        KernelRidgeCV().fit(X, y * unit)
