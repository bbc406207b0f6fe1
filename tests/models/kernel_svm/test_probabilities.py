"""Probabilities against the truth that made the data, where rows repeat or carry weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from dualfit import SVC, NuSVC
from dualfit.models.kernel_svm.probability import fit_sigmoids


def yes_no(noise=0.15, rows=600):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (rows, 3)).astype(float)
    truth = np.where(X.sum(axis=1) >= 2, 1 - noise, noise)
    return X, (rng.random(rows) < truth).astype(int), truth


def wide(seed):
    """Rows that a classifier can learn by heart."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 60))
    return X, X[:, :4].sum(axis=1) + rng.normal(size=150) > 0


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_repeated_rows_give_the_true_probabilities(kernel, noise):
    X, y, truth = yes_no(noise)
    X = X @ X.T if kernel == "precomputed" else X
    model = SVC(kernel=kernel, probability=True).fit(X, y)
    if noise and kernel != "rbf":  # No sigmoid of a linear function is a step. Take the best one.
        values = model.decision_function(X)[:, None]
        truth = LogisticRegression(C=1e6).fit(values, y).predict_proba(values)[:, 1]
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04


def test_nu_and_many_classes_on_repeated_rows():
    rng = np.random.default_rng(1)
    level = rng.integers(0, 4, 800)
    y = np.where(rng.random(800) < 0.8, level, rng.integers(0, 4, 800))
    for model in (SVC(probability=True), NuSVC(nu=0.3, probability=True)):
        p = model.fit(np.eye(4)[level], y).predict_proba(np.eye(4))
        assert np.mean(np.diag(p)) == pytest.approx(0.85, abs=0.1)
        assert p.argmax(axis=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("noise", [0, 0.15])
def test_a_table_of_counts_equals_its_rows(noise):
    X, y, _ = yes_no(noise)
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    counted = SVC(probability=True).fit(table[:, :3], table[:, 3], counts)
    expected = SVC(probability=True).fit(X, y).predict_proba(X)
    assert_allclose(counted.predict_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("weight", [1 / 150, 0.5, 1000.5])
def test_the_scale_of_fractional_weights_does_not_matter(kernel, weight):
    X, y = wide(0)
    plain = SVC(kernel=kernel, probability=True).fit(X, y)
    scaled = SVC(kernel=kernel, C=1 / weight, probability=True).fit(X, y, np.full(150, weight))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("weights", [[3], [5], [1, 4, 9], [1000]])
def test_whole_weights_do_not_make_the_model_overconfident(weights):
    (X, y), (Z, truth) = wide(0), wide(1)
    plain = SVC(C=10, probability=True).fit(X, y)
    heavy = SVC(C=10, probability=True).fit(X, y, np.resize(weights, 150))
    assert log_loss(truth, heavy.predict_proba(Z)) < 1.1 * log_loss(truth, plain.predict_proba(Z))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("count", [2, 6])
def test_classes_of_one_row_are_each_the_likeliest_at_their_row(kernel, count):
    X, y = 3 * np.eye(count), np.arange(count)
    p = SVC(kernel=kernel, probability=True).fit(X, y).predict_proba(X)
    assert p.argmax(axis=1).tolist() == y.tolist()
    assert_allclose(p.sum(axis=1), 1)


def test_a_table_of_relative_frequencies_gives_the_true_probabilities():
    X, y, truth = yes_no()
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    model = SVC(C=600, probability=True).fit(table[:, :3], table[:, 3], counts / 600)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.04


def test_the_sigmoid_never_runs_against_the_decision_value():
    y = np.repeat([1.0, -1.0], [30, 10])
    ((A, B),) = fit_sigmoids(-y, y, np.ones(40), np.array([40]))
    assert A == 0
    assert 1 / (1 + np.exp(B)) == pytest.approx(0.75, abs=0.01)
