"""Where the kernel searches' default grids lie, and what happens at a grid's edge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from dualfit import SVCCV, SVRCV, KernelRidgeCV, load, save, verify
from dualfit.core.stopping import StoppingRule
from dualfit.models.base.kernel.grid import KernelGrid

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(-1, 1, (240, 1))
# Too fast a wave for the narrowest kernel of the first grid.
WAVE = np.sin(22 * X[:, 0]) + 0.1 * RANDOM.normal(size=len(X))


def tried(search, name):
    return np.unique(search.cv_results_[f"param_{name}"]).tolist()


@pytest.fixture
def scored(monkeypatch):
    """Every candidate that a search has scored, as often as it did."""
    candidates, search = [], KernelGrid.search

    def recorded(self, rule):
        grid = search(self, rule)
        candidates.extend(grid.candidates)
        return grid

    monkeypatch.setattr(KernelGrid, "search", recorded)
    return candidates


@pytest.mark.parametrize(("kernel", "power"), [("rbf", 2), ("matern", 2), ("laplacian", 1)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_distance_kernels_gammas_follow_the_spread_and_not_the_origin(kernel, power, storage):
    rows = StandardScaler().fit_transform(np.random.default_rng(0).normal(size=(40, 2)))
    search = KernelRidgeCV(kernel=kernel, alphas=[1.0], gammas=2, cv=2)
    for unit, origin in [(1, 0), (1, [-120, 1e6]), (10, [35, 0])]:
        search.fit(storage(unit * rows + origin), rows[:, 0])
        assert_allclose(tried(search, "gamma"), np.array([1 / 32, 8]) / unit**power, rtol=2e-3)


def test_a_listed_scale_is_still_that_of_scikit_learn():
    rows = np.column_stack([X, X**2 + 50])
    search = SVRCV(Cs=[1.0], gammas=["scale"], cv=2).fit(rows, WAVE)
    assert search.best_params_["gamma"] == pytest.approx(1 / (2 * rows.var()))


@pytest.mark.parametrize(
    ("search", "judge", "y"),
    [
        (SVCCV(Cs=[1.0, 10.0], tol=1e-7), svm.SVC(tol=1e-7), WAVE > 0),
        (SVRCV(Cs=[1.0], epsilon=0.1, tol=1e-7), svm.SVR(tol=1e-7), WAVE),
        (KernelRidgeCV(alphas=[0.1, 1.0], tol=1e-10), KernelRidge(kernel="rbf"), WAVE),
    ],
    ids=["SVCCV", "SVRCV", "KernelRidgeCV"],
)
def test_a_grown_grid_is_a_grid_search_that_scores_nothing_twice(search, judge, y, scored):
    results = search.set_params(cv=3).fit(X, y).cv_results_
    grid = {name: tried(search, name) for name in search.best_params_}
    assert grid["gamma"][4] < search.best_params_["gamma"] < grid["gamma"][-1]
    theirs = GridSearchCV(judge, grid, cv=3).fit(X, y)
    assert results["params"] == theirs.cv_results_["params"]
    assert sorted(scored, key=results["params"].index) == results["params"]
    for key in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(results[key], theirs.cv_results_[key], atol=1e-3)
    assert {len(column) for column in results.values()} == {len(scored)}
    assert (search.best_index_, search.best_params_) == (theirs.best_index_, theirs.best_params_)
    assert search.best_score_ > 0.85


def test_a_grid_grows_downwards_behind_a_preprocessor_and_is_saved(tmp_path):
    y, options = X[:, 0] ** 3, {"scoring": "neg_mean_squared_error", "cv": 3}
    search = KernelRidgeCV(gammas=[0.1], preprocessor=StandardScaler(), **options)
    with pytest.warns(UserWarning, match="still rising .* alpha=1e-05. Try smaller alphas"):
        search.fit(X, y)
    save(search, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.cv_results_["param_alpha"].tolist() == [1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10]
    assert np.all(np.diff(loaded.cv_results_["mean_test_score"]) < 0)
    assert (loaded.best_index_, loaded.alphas) == (0, None)
    assert_array_equal(loaded.predict(X), search.predict(X))
    assert verify(loaded, X, y).status == "optimal"


@pytest.mark.parametrize("gammas", [[100.0, 1.0, 10.0], 3])
def test_the_users_grid_warns_and_stays(gammas):
    with pytest.warns(UserWarning, match="still rising .* Try larger gammas") as caught:
        search = KernelRidgeCV(alphas=[1e-3], gammas=gammas, cv=3).fit(X, WAVE)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(search.cv_results_["params"]) == 3


def test_a_level_score_at_the_edge_neither_grows_nor_warns():
    search = SVCCV(cv=3).fit(X + 5 * np.sign(X), X[:, 0] > 0)
    assert (search.best_index_, search.best_score_, len(search.cv_results_["params"])) == (0, 1, 25)


@pytest.mark.parametrize(("in_time", "size"), [(25, 25), (26, 30)])
def test_a_grid_stops_growing_when_time_is_up(in_time, size, monkeypatch):
    """Time runs out for the search once it has begun on so many candidates."""
    begun, search = [], KernelGrid.search

    def counted(self, rule):
        monkeypatch.setattr(StoppingRule, "out_of_time", len(begun) > 0)
        grid = search(self, rule)
        begun.extend(grid.candidates)
        monkeypatch.setattr(StoppingRule, "out_of_time", len(begun) >= in_time)
        return grid

    monkeypatch.setattr(KernelGrid, "search", counted)
    with pytest.warns(UserWarning, match="still rising|time_limit") as caught:
        model = KernelRidgeCV(cv=3).fit(X, WAVE)
    scores = model.cv_results_["mean_test_score"]
    assert (len(scores), np.isfinite(scores).sum()) == (size, 25)
    assert model.best_score_ == np.nanmax(scores)
    late = [w for w in caught if w.category is ConvergenceWarning and "5 of 30" in str(w.message)]
    assert len(late) == (size > 25)
