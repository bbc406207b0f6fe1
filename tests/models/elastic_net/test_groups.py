"""`feature_groups` in the estimators, the paths and the searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from elastic_net_oracle import assert_honest, generated, objective, optimum
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import dualfit
from dualfit import ElasticNet, ElasticNetCV, Lasso, LassoCV, enet_path, verify
from dualfit.core.stopping import StoppingRule
from dualfit.models.elastic_net.parameters import checked_penalty
from dualfit.models.elastic_net.solvers import group_lasso
from dualfit.operators.design.plain import PlainDesign
from dualfit.problems import ElasticNetProblem

pytestmark = pytest.mark.filterwarnings("error")


def scattered(width, groups):
    """Groups of uneven sizes whose columns are not adjacent, and two columns alone."""
    return np.append(
        np.random.default_rng(0).integers(groups, size=width - 2), [groups, groups + 1]
    )


@pytest.mark.parametrize("factors", [False, True])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(
    ("shape", "stored"),
    [((40, 12), np.asarray), ((15, 40), np.asarray), ((30, 300), sparse.csr_array)],
)
def test_certificates_bracket_the_optimum_even_when_cut_short(shape, stored, l1_ratio, factors):
    X, y, weights = generated(1, *shape, density=1 if stored is np.asarray else 0.1)
    labels = scattered(shape[1], shape[1] // 3)
    model = ElasticNet(0.05, l1_ratio=l1_ratio, feature_groups=labels)
    if factors:
        model.penalty_factor = np.append([0, np.inf], np.resize([0.3, 1, 2], shape[1]))[labels]
    assert_honest(model, stored(X), y, weights)
    for label in labels:
        used = model.coef_[(labels == label) & X.any(axis=0)] != 0
        assert used.all() or not used.any()


@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_orthogonal_groups_shrink_by_their_norm(l1_ratio):
    X, truth = linalg.hadamard(16)[:, 1:8] * 1.0, np.array([3, 0.1, 4, 0.1, -0.1, 0.1, -2])
    model = ElasticNet(0.5, l1_ratio=l1_ratio, feature_groups=list("ababbbc")).fit(X, X @ truth)
    kept = np.array([1 - 0.5 * l1_ratio * 2**0.5 / 5, 0, 1 - 0.5 * l1_ratio / 2])
    shrunk = truth * kept[model.feature_groups_] / (1 + 0.5 * (1 - l1_ratio))
    assert_allclose(model.coef_, shrunk, atol=1e-14)


@pytest.mark.parametrize("alpha", [0, 1e-5, 0.1])
def test_full_sets_of_indicators_beside_repeated_and_constant_columns(alpha):
    rng, (X, y, weights) = np.random.default_rng(0), generated(2, 80, 6)
    indicators = [np.eye(k)[rng.integers(k, size=80)] for k in (3, 5)]
    X = np.column_stack([*indicators, X, X[:, 0], np.full(80, 7.0)])
    labels = [0] * 3 + [1] * 5 + [2, 2, 3, 4, 5, 6, 3, 2]
    assert_honest(Lasso(alpha, feature_groups=labels), X, y + X[:, 4], weights)


def test_columns_from_a_millionth_to_a_million_in_one_group():
    X, y, _ = generated(3, 200, 24)
    X *= np.resize([1e-6, 1, 1e6, 1e3], 24)
    model = Lasso(1e-3, feature_groups=np.arange(24) // 3).fit(X, y)
    assert verify(model, X, y).status == "optimal"


def test_descent_alone_as_on_huge_working_sets(monkeypatch):
    monkeypatch.setattr(group_lasso, "MAX_FACTORED_COLUMNS", 0)
    X, y, weights = generated(3, 50, 70, density=0.5)
    model = Lasso(0.05, feature_groups=scattered(70, 20))
    assert_honest(model, sparse.csc_array(X), y, weights, limits=(2, None))


def test_empty_columns_count_in_the_size_of_their_group():
    X, y, _ = generated(4)
    X = np.hstack([X, np.zeros((40, 24))])
    assert_honest(Lasso(0.05, feature_groups=np.arange(36) % 6), sparse.csr_array(X), y)


def test_verify_rejects_the_lasso_as_a_group_lasso_and_the_dual_meets_the_primal():
    (X, y, _), labels = generated(5), scattered(12, 4)
    plain = Lasso(0.2).fit(X, y).set_params(feature_groups=labels)
    assert verify(plain, X, y).status == "unverified"
    for l1_ratio in (1, 0.5):
        model = ElasticNet(0.2, l1_ratio=l1_ratio, feature_groups=labels).fit(X, y)
        problem = ElasticNetProblem(PlainDesign(X), y, 0.2, l1_ratio, feature_groups=labels)
        u = (y - model.predict(X)) / len(y) * (1 - 1e-8)
        assert problem.dual(u) == pytest.approx(optimum(model, X, y), rel=1e-6)
        assert (problem.dual(2 * u) == -np.inf) == (l1_ratio == 1)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("shape", [(300, 20), (30, 1200)])
def test_every_alpha_of_a_path_is_within_its_gap(shape, l1_ratio):
    X, y, _ = generated(6, *shape)
    options = {"l1_ratio": l1_ratio, "feature_groups": scattered(shape[1], shape[1] // 4)}
    alphas, coefs, gaps = enet_path(X, y, alphas=40, eps=0.01, **options)
    assert np.abs(coefs[:, 0]).max() < 1e-12 < np.abs(coefs[:, 1]).max()
    for alpha, coef, gap in zip(alphas, coefs.T, gaps, strict=True):
        model = ElasticNet(alpha, fit_intercept=False, **options)
        model.coef_, model.intercept_ = coef, 0.0
        assert gap == pytest.approx(verify(model, X, y).gap, rel=0.01, abs=1e-9)
    assert objective(model, X, y) == pytest.approx(optimum(model, X, y), rel=1e-6)


@pytest.mark.parametrize("rows", [30, 400])
def test_a_search_scores_as_a_grid_search_does(rows):
    (X, y, _), labels = generated(7, rows), scattered(12, 4)
    search = LassoCV(alphas=6, eps=0.01, cv=3, feature_groups=labels).fit(X, y)
    grid, model = {"alpha": search.alphas_}, Lasso(feature_groups=labels)
    slow = GridSearchCV(model, grid, cv=3, scoring="neg_mean_squared_error").fit(X, y)
    assert_allclose(search.mse_path_.mean(axis=1), -slow.cv_results_["mean_test_score"], rtol=1e-6)
    assert_allclose(search.coef_, slow.best_estimator_.coef_, atol=1e-7)


@pytest.mark.parametrize("model", [Lasso(0.3), ElasticNetCV(alphas=4, l1_ratio=[0.5, 1])])
def test_named_groups_survive_a_model_file(model, tmp_path):
    X, y, _ = generated(8, columns=5)
    frame, named = pd.DataFrame(X, columns=list("abcde")), {"e": "x", "a": "x", "c": 1, "b": 1}
    listed = clone(model).set_params(feature_groups=[0, 1, 1, 2, 0]).fit(frame, y)
    for groups in (named, pd.Series(named), ["x", "y", "y", None, "x"]):
        dualfit.save(clone(model).set_params(feature_groups=groups).fit(frame, y), tmp_path / "m")
        loaded = dualfit.load(tmp_path / "m")
        assert_array_equal(loaded.coef_, listed.coef_)
        assert verify(loaded, frame, y).status == "optimal"


def test_several_targets_are_fitted_separately():
    (X, y, _), model = generated(9), Lasso(0.2, feature_groups=scattered(12, 4))
    Y = np.column_stack([y, X[:, 7]])
    assert_allclose(clone(model).fit(X, Y).coef_, [clone(model).fit(X, y).coef_ for y in Y.T])


@pytest.mark.parametrize("model", [Lasso(), LassoCV(alphas=3)])
def test_a_pickle_from_before_the_parameter_fits(model):
    del model.feature_groups
    assert pickle.loads(pickle.dumps(model)).fit(*generated(0)).feature_groups_ is None


def test_a_quadratic_given_by_its_gram_matrix():
    (X, y, _), labels = generated(10, 20, 30), scattered(30, 8)
    model, start = Lasso(0.05, feature_groups=labels, fit_intercept=False), np.full(30, 0.1)
    quadratic = X.T @ X / 20, X.T @ (y - X @ start) / 20, start
    penalty = checked_penalty(1, None, False, 30, labels)
    model.intercept_, (model.coef_, _) = (
        0.0,
        group_lasso.solve_on_gram(
            penalty, 0.05, np.arange(30), *quadratic, y.std(), 1e-9, StoppingRule(1e-9)
        ),
    )
    assert objective(model, X, y) == pytest.approx(optimum(model, X, y), rel=1e-7)
