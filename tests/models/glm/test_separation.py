"""Where no best fit exists, the status says so and a direction proves it."""

import numpy as np
import pandas as pd
import pytest
from glm_oracle import sample
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import dualfit
from dualfit import verify
from dualfit.models.glm import separation


def separated(model, X, y, match="separated", **given):
    with pytest.warns(ConvergenceWarning, match=match) as caught:
        model.fit(X, y, **given)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.certificate_.status == verify(model, X, y, **given).status == "separated"
    direction = np.atleast_2d(model.separating_direction_)
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    moves = np.c_[X, np.ones(len(X))] @ direction.T
    if not hasattr(model, "classes_"):
        gains = np.where(y > 0, -np.abs(moves[:, 0]), -moves[:, 0])
    elif len(direction) == 1:
        gains = (2 * y - 1) * moves[:, 0]
    else:
        gains = moves[np.arange(len(y)), y][:, None] - moves
    assert gains.max() > 1e-6
    assert gains.min() >= -1e-11 * gains.max()
    return direction


def unpenalised(**params):
    return dualfit.LogisticRegression(C=np.inf, **params)


def test_a_column_that_leaks_the_class_is_named_alone():
    X, y, _, _ = sample("binomial")
    frame = pd.DataFrame(X, columns=list("abcde")).assign(leak=y + 0.1 * X[:, 0])
    model = unpenalised()
    direction = separated(model, frame, y, match="The column 'leak' can predict")
    assert not direction[0, :5].any()
    assert (model.predict(frame) == y).all()


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "tweedie"])
@pytest.mark.parametrize("rows", [150, 20_000])
@pytest.mark.slow
def test_rare_categories_of_one_class_separate_quasi_completely(family, store, rows):
    X, y, w, offset = sample(family, 1, rows)
    rare = np.zeros((rows, 3))
    rare[np.flatnonzero(y == 0)[:3], 0] = rare[np.flatnonzero(y == 0)[3], 1] = 1
    rare[20:80, 2] = 1
    model = unpenalised()
    if family in ("poisson", "tweedie"):
        model = dualfit.TweedieRegressor(alpha=0, power=1 if family == "poisson" else 1.4)
    direction = separated(model, store(np.c_[X, rare]), y, sample_weight=w, offset=offset)
    assert np.flatnonzero(direction[:, :-1].any(axis=0)).tolist() == [5, 6]
    kept, others = ~rare[:, :2].any(axis=1), np.c_[X, rare[:, 2]]
    found = np.delete(model.coef_, [5, 6], axis=-1)
    model.fit(others[kept], y[kept], w[kept], offset[kept])
    assert model.certificate_.status == "optimal"
    assert model.separating_direction_ is None
    np.testing.assert_allclose(found, model.coef_, atol=1e-6)


def test_ties_on_a_slanted_boundary():
    grid = np.array([(a, b) for a in range(7) for b in range(7)] * 2, float)
    side = grid @ [1, 2] - 8
    separated(unpenalised(), grid, np.where(side == 0, np.arange(98) < 49, side > 0).astype(int))


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_a_near_miss_is_optimal(overlap):
    x = np.r_[np.linspace(-3, -0.1, 20), overlap, -overlap, np.linspace(0.1, 3, 20)][:, None]
    y = np.arange(42) > 20
    model = unpenalised().fit(x, y)
    assert model.certificate_.status == verify(model, x, y).status == "optimal"


def test_only_unpenalised_columns_can_separate():
    X, y, _, _ = sample("binomial")
    X = np.c_[X, (y == 1) & (X[:, 0] > 1)]
    assert dualfit.LogisticRegression(C=1e6).fit(X, y).certificate_.status == "optimal"
    direction = separated(dualfit.LogisticRegression(penalty_factor={5: 0}), X, y)
    assert np.flatnonzero(direction).tolist() == [5]


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_more_columns_than_rows(family):
    X, y, _, _ = sample(family, 2, 30, 80)
    separated(unpenalised(), X, y)


def test_one_class_apart_from_two_that_overlap():
    separated(unpenalised(), *load_iris(return_X_y=True))


def test_a_class_without_weight():
    X, y, _, _ = sample("binomial")
    model = dualfit.LogisticRegression()
    with pytest.warns(ConvergenceWarning, match="One class has no weight"):
        model.fit(X, y, sample_weight=y)
    assert model.predict_proba(X)[:, 1].min() > 0.9999


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_the_linear_program_finds_what_a_loose_fit_does_not_show(family, monkeypatch):
    X, y, _, _ = sample(family)
    X = np.c_[X, (y == 1) & (X[:, 0] > 1)]
    theirs = linear_model.LogisticRegression(C=np.inf, max_iter=1).fit(X, y)
    theirs.coef_[:] = 0
    assert verify(theirs, X, y).status == "separated"
    monkeypatch.setattr(separation, "_PROGRAM_VALUES", 0)
    assert verify(theirs, X, y).status == "unverified"


def test_verify_does_not_trust_a_stated_direction():
    X, y, _, _ = sample("binomial")
    model = unpenalised().fit(X, y)
    model.separating_direction_ = np.ones((1, 6))
    assert verify(model, X, y).status == "optimal"
