"""Every search draws its folds over the user's own rows, and by the user's groups."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, cross_validate
from sklearn.pipeline import make_pipeline

from dualfit import SVCCV, SVRCV, ElasticNetCV, KernelRidgeCV, LassoCV, RidgeCV

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

# Yes/no columns: at most 32 distinct rows with their labels, some of them only once.
RANDOM = np.random.default_rng(0)
X = (RANDOM.random((90, 4)) < [0.5, 0.4, 0.3, 0.15]).astype(float)
Y = (X @ [2, -1, 1, 1] + RANDOM.normal(size=90) > 1).astype(float)
GROUPS, WEIGHTS = np.arange(90) % 6, RANDOM.integers(1, 4, 90)

VALUES, SQUARED = [0.03, 3.0], "neg_mean_squared_error"
KERNEL = {"gammas": [0.5], "tol": 1e-9}
LINEAR = {"alphas": [0.1, 0.003], "tol": 1e-10}
SEARCHES = [
    (SVCCV(Cs=VALUES, **KERNEL), svm.SVC(gamma=0.5, tol=1e-9)),
    (SVRCV(Cs=VALUES, epsilon=0.1, **KERNEL), svm.SVR(gamma=0.5, tol=1e-9)),
    (KernelRidgeCV(alphas=VALUES, **KERNEL), KernelRidge(kernel="rbf", gamma=0.5)),
    (RidgeCV(**LINEAR), linear_model.Ridge()),
    (LassoCV(**LINEAR), linear_model.Lasso(tol=1e-10)),
    (ElasticNetCV(**LINEAR), linear_model.ElasticNet(tol=1e-10)),
]
NAMES = [type(search).__name__ for search, _ in SEARCHES]


def squared_error(model, X, y):
    """A callable, which has each fold fitted by the model itself: that is what merges rows."""
    return -np.mean((model.predict(X) - y) ** 2)


@pytest.mark.parametrize("scoring", [SQUARED, squared_error])
@pytest.mark.parametrize(("search", "judge"), SEARCHES, ids=NAMES)
def test_repeated_rows_score_as_in_a_grid_search(search, judge, scoring):
    options = {"cv": KFold(3, shuffle=True, random_state=0), "scoring": scoring}
    ours = clone(search).set_params(**options).fit(X, Y)
    grid = {"C": search.Cs} if hasattr(search, "Cs") else {"alpha": search.alphas}
    theirs = GridSearchCV(judge, grid, **options).fit(X, Y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)
    for key in ("split0_test_score", "mean_test_score") if hasattr(ours, "gammas") else ():
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-5)


def test_leaving_one_row_out_leaves_its_copies_in():
    theirs = cross_validate(linear_model.Ridge(), X, Y, cv=LeaveOneOut(), scoring=SQUARED)
    ours = RidgeCV([1.0], store_cv_results=True).fit(X, Y)
    assert_allclose(ours.cv_results_.ravel(), -theirs["test_score"], rtol=1e-8)


@pytest.mark.parametrize("search", [search for search, _ in SEARCHES], ids=NAMES)
def test_groups_and_weights_are_routed_through_a_pipeline(search):
    search = clone(search).set_params(cv=GroupKFold(3))
    direct = clone(search).fit(X, Y, WEIGHTS, GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = clone(make_pipeline(search.set_fit_request(sample_weight=True)))
        pipeline.fit(X, Y, groups=GROUPS, sample_weight=WEIGHTS)
    assert pipeline[-1].best_score_ == direct.best_score_


@pytest.mark.parametrize("search", [search for search, _ in SEARCHES], ids=NAMES)
def test_groups_that_only_an_outer_splitter_wants_pass_by(search):
    search, outer = clone(search).set_params(cv=2), GroupKFold(2)
    plain = cross_validate(search, X, Y, cv=outer, groups=GROUPS)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(search, X, Y, cv=outer, params={"groups": GROUPS})
    assert_allclose(routed["test_score"], plain["test_score"])
