import numpy as np
import pandas as pd
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svm_oracle import KERNELS, generated, optimum

from dualfit import SVC, SVCCV, SVR, SVRCV, load, save, verify
from dualfit.models.kernel_svm import cv_folds as svm_folds
from dualfit.models.kernel_svm.solvers import cost_grid as box_grid

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error", "ignore:.*still rising at the edge"),
]

# No held-out row lies so near a boundary at these values that rounding decides its class.
CS, GAMMAS = [10.0, 0.1, 400.0], [0.02, 0.3]
GRID = {"Cs": CS, "gammas": GAMMAS, "cv": 3, "tol": 1e-7}


def classes(count=2, rows=150):
    shares = np.arange(1, count + 1) / np.arange(count + 1).sum()
    X, y = make_classification(
        rows, 6, n_informative=4, n_classes=count, weights=shares, flip_y=0.1, random_state=0
    )
    return X, np.array(list("dbca"))[y]


def targets():
    return make_friedman1(120, noise=1, random_state=0)


def exhaustive(model, X, y, cv=3, scoring=None):
    grid = {"C": CS, "gamma": GAMMAS}
    return GridSearchCV(model.set_params(tol=1e-7), grid, cv=cv, scoring=scoring).fit(X, y)


def assert_same_search(ours, theirs, atol=1e-4):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for fold in range(theirs.n_splits_):
        key = f"split{fold}_test_score"
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol)
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)


@pytest.mark.parametrize(
    ("count", "scoring", "params"),
    [
        (2, None, {}),
        (2, "roc_auc", {}),
        (2, "balanced_accuracy", {"class_weight": {"d": 1.7}}),
        (2, None, {"kernel": "poly", "degree": 2, "coef0": 1.0}),
        (4, None, {}),
        (4, "f1_macro", {"class_weight": {"a": 3}, "break_ties": True}),
        (3, lambda model, X, y: model.decision_function(X).mean(), {}),
    ],
)
def test_svccv_scores_every_fold_as_a_grid_search_does(count, scoring, params):
    X, y = classes(count)
    ours = SVCCV(**GRID, scoring=scoring, **params).fit(X, y)
    theirs = exhaustive(svm.SVC(**params), X, y, scoring=scoring)
    assert_same_search(ours, theirs)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert verify(ours, X, y).status == ours.certificate_.status == "optimal"


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0)])
def test_svrcv_scores_every_fold_as_a_grid_search_does(cv, scoring):
    X, y = targets()
    ours = SVRCV(**GRID | {"cv": cv}, scoring=scoring, epsilon=0.5).fit(sparse.csr_array(X), y)
    assert_same_search(ours, exhaustive(svm.SVR(epsilon=0.5), X, y, cv, scoring), atol=1e-3)
    assert verify(ours, X, y).status == "optimal"


@pytest.mark.parametrize(
    ("module", "name"), [(svm_folds, "_MOST_VARIABLES"), (box_grid, "_CRAWL")], ids=["big", "slow"]
)
def test_folds_that_the_shared_block_cannot_serve_get_the_same_scores(module, name, monkeypatch):
    X, y = classes(3)
    shared = SVCCV(**GRID).fit(X, y)
    monkeypatch.setattr(module, name, 0)
    assert_same_search(SVCCV(**GRID).fit(X, y), shared)


def test_a_tight_tolerance_takes_the_folds_beyond_float32():
    X, y = targets()
    shared = {"cv": 3, "scoring": "neg_mean_absolute_error"}
    ours = SVRCV(Cs=CS, gammas=GAMMAS, epsilon=0.5, tol=1e-9, **shared).fit(X, y).cv_results_
    theirs = GridSearchCV(SVR(epsilon=0.5, tol=1e-9), {"C": CS, "gamma": GAMMAS}, **shared)
    assert_allclose(ours["mean_test_score"], theirs.fit(X, y).cv_results_["mean_test_score"], 2e-7)


def test_at_the_default_tolerance_a_large_search_scores_as_separate_fits_do():
    X, y = classes(rows=3000)
    ours = SVCCV(Cs=CS, gammas=GAMMAS, cv=3).fit(X, y).cv_results_
    theirs = GridSearchCV(SVC(), {"C": CS, "gamma": GAMMAS}, cv=3).fit(X, y).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.002)


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_the_final_fit_brackets_the_optimum(search):
    X, labels, values, weights = generated(0)
    y = labels if search is SVCCV else values
    model = search(gammas=[KERNELS["rbf"]["gamma"]], cv=3).fit(X, y, weights)
    assert_brackets(model.certificate_, optimum(model.best_estimator_, X, y, weights))


def test_balanced_classes_with_no_row_on_the_margin_get_the_middle_intercept():
    X, y = classes()
    params = {"class_weight": "balanced"}
    ours = SVCCV(**GRID, scoring="balanced_accuracy", **params).fit(X, y)
    assert_same_search(ours, exhaustive(SVC(**params), X, y, scoring="balanced_accuracy"))
    model = SVC(C=0.01, **params).fit(X, y)
    assert model.slack_.min() > 0
    signs = np.where(y == model.classes_[1], 1, -1)
    assert model.slack_[signs > 0].min() == pytest.approx(model.slack_[signs < 0].min())


def test_the_preprocessor_is_fitted_inside_each_fold():
    X, y = classes()
    X[:50] *= 5
    ours = SVCCV(**GRID | {"cv": KFold(3)}, preprocessor=StandardScaler()).fit(X, y)
    grid = {"svc__C": CS, "svc__gamma": GAMMAS}
    pipeline = make_pipeline(StandardScaler(), svm.SVC(tol=1e-7))
    theirs = GridSearchCV(pipeline, grid, cv=KFold(3)).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_a_weight_of_two_is_the_row_twice():
    X, y = targets()
    weights, groups = np.random.default_rng(0).integers(0, 3, len(y)), np.arange(len(y)) % 3
    weighted = SVRCV(cv=GroupKFold(3), tol=1e-7).fit(X, y, weights, groups)
    X, y, groups = (np.repeat(array, weights, axis=0) for array in (X, y, groups))
    repeated = SVRCV(cv=GroupKFold(3), tol=1e-7).fit(X, y, groups=groups)
    assert weighted.best_params_ == repeated.best_params_
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (weighted, repeated)), atol=1e-3)


@pytest.mark.parametrize("unit", [1e6, 1e-25, 1e-100])
def test_the_default_grid_follows_the_units_of_the_data(unit):
    X, y = targets()
    plain, scaled = SVRCV().fit(X, y), SVRCV().fit(1e3 * X, unit * y)
    assert plain.best_index_ == scaled.best_index_
    assert plain.best_score_ > 0.7
    assert_allclose(scaled.predict(1e3 * X), unit * plain.predict(X), rtol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_a_kernel_without_gamma_searches_only_the_costs(kernel):
    X, y = classes()
    X = rbf_kernel(X) if kernel == "precomputed" else X
    ours = SVCCV(Cs=[0.01, 1.0], kernel=kernel, cv=3, tol=1e-7).fit(X, y)
    theirs = GridSearchCV(svm.SVC(kernel=kernel, tol=1e-7), {"C": [0.01, 1.0]}, cv=3).fit(X, y)
    assert_same_search(ours, theirs)


def test_a_fold_that_lacks_a_class_scores_as_a_fit_without_it():
    X, y = classes(3)
    rare = np.flatnonzero(y == "d")
    test = np.union1d(rare, np.arange(40))
    cv = [(np.setdiff1d(np.arange(len(y)), test), test), *KFold(2).split(X)]
    assert_same_search(SVCCV(**GRID | {"cv": cv}).fit(X, y), exhaustive(svm.SVC(), X, y, cv))


@pytest.mark.parametrize("preprocessor", [None, StandardScaler()])
def test_a_fold_that_trains_on_one_class_is_left_out(preprocessor):
    X, _ = classes()
    model = SVCCV(cv=KFold(5), gammas="scale", preprocessor=preprocessor)
    assert model.fit(X, np.arange(len(X)) < 2).n_splits_ == 4


def test_uncertified_folds_share_one_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=[1.0, 2.0], kernel="sigmoid", gammas=[0.5], scoring=SVC.score).fit(*classes())
    folds, final = (str(warning.message) for warning in caught)
    assert "10 as 'nonconvex'" in folds
    assert final.startswith("SVC ended with status 'nonconvex'")


def test_one_standard_error_gives_a_simpler_model():
    X, y = classes()
    best, simple = (SVCCV(Cs=12, gammas=[0.05], rule=r).fit(X, y) for r in ("best", "one_se"))
    assert simple.best_params_["C"] < best.best_params_["C"]
    spread = best.cv_results_["std_test_score"][best.best_index_]
    assert simple.best_score_ >= best.best_score_ - spread / 2


def test_the_search_does_not_depend_on_the_thread_count():
    X, y = classes(3, rows=600)
    one, two = (SVCCV(n_jobs=count, scoring="accuracy").fit(X, y) for count in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])


@pytest.mark.parametrize("cache_size", [0.15, 0.3, 0.6, 1.5, None])
def test_gammas_side_by_side_score_as_gammas_in_turn(cache_size):
    X, y = classes()
    grid = {"Cs": [0.1, 1, 100], "gammas": [0.01, 0.1, 1], "scoring": "roc_auc"}
    searches = [SVCCV(**grid, cache_size=cache_size, n_jobs=count) for count in (1, 2, 6)]
    first, *others = (search.fit(X, y).cv_results_["mean_test_score"] for search in searches)
    assert_array_equal(others, [first, first])
    assert searches[-1].best_estimator_.cache_size == cache_size


def test_a_search_out_of_time_warns_and_still_predicts():
    X, y = classes()
    with pytest.warns(ConvergenceWarning) as caught:
        model = SVCCV(time_limit=0).fit(X, y)
    assert "25 of 25 candidates not scored" in str(caught[0].message)
    assert model.certificate_.status == "time_limit"
    assert set(model.predict(X)) <= set(y)


def test_a_saved_search_keeps_its_table_and_its_probabilities(tmp_path):
    X, y = classes(3)
    X = pd.DataFrame(X, columns=list("uvwxyz"))
    model = SVCCV(**GRID, probability=True, preprocessor=StandardScaler()).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_same_search(loaded, model, atol=0)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"Cs": []}, "Cs must be None, a count"),
        ({"Cs": [1, -1]}, "each of Cs"),
        ({"gammas": [0.1], "kernel": "linear"}, "has no gamma"),
        ({"kernel": "precomputed", "preprocessor": StandardScaler()}, "preprocessor must be None"),
        ({"scoring": "typo"}, "scoring must be"),
        ({"rule": "typo"}, "rule"),
        ({"cv": 500}, "cannot split"),
        ({"cv": [1, 2]}, "cannot split"),
        ({"scoring": "neg_log_loss"}, "needs a classifier with probability=True"),
        ({"scoring": "neg_log_loss", "kernel": "linear"}, "needs a classifier with probability"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**params).fit(*classes())
