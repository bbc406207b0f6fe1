"""The penalty of groups of columns, against its definition and Clarabel."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from judge import clarabel_optimum
from numpy.testing import assert_allclose

from dualfit.models.elastic_net.parameters import checked_penalty, groups_by_column
from dualfit.models.elastic_net.penalty import GroupPenalty, Models

LABELS = np.array([2, 0, 2, 1, 0, 2, 3])
FACTORS = np.array([0.5, 2.0, 1.0, 3.0])[LABELS]
ALL = np.arange(7)


def _stated(beta, alpha, rho):
    groups = [(np.flatnonzero(k == LABELS), FACTORS[k == LABELS][0]) for k in range(4)]
    return alpha * sum(
        p * (rho * len(G) ** 0.5 * cp.norm(beta[G]) + (1 - rho) * cp.sum_squares(beta[G]) / 2)
        for G, p in groups
    )


@pytest.mark.parametrize("rho", [1.0, 0.4])
def test_the_proximal_step_attains_clarabels_minimum(rho):
    penalty, point = checked_penalty(rho, FACTORS, False, 7, LABELS), np.linspace(-2, 3, 7)
    found, beta = penalty.proximal(point, 0.5, 1.5, ALL), cp.Variable(7)
    value = penalty.value(Models(np.array([1.5]), ALL, found[None]))[0]
    best = clarabel_optimum(cp.Minimize(cp.sum_squares(beta - point) + _stated(beta, 1.5, rho)))
    assert 0 < np.count_nonzero(found) < 7
    assert_allclose(np.sum((found - point) ** 2) + value, best, rtol=1e-7)


@pytest.mark.parametrize("rho", [1.0, 0.4])
@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_each_candidate_bounds_the_fenchel_young_term_of_any_gradient_in_range(rho, noise):
    rng, penalty = np.random.default_rng(0), checked_penalty(rho, FACTORS, False, 7, LABELS)
    t = 0.3 * rho * np.array([0.5, 2.0, 1.0, 3.0]) * np.sqrt(np.bincount(LABELS))
    q = 0.3 * (1 - rho) * np.array([0.5, 2.0, 1.0, 3.0])
    for _ in range(40):
        beta, g = rng.normal(size=7) * (rng.random(4) < 0.6)[LABELS], rng.normal(size=7) / 2
        order, value = rng.permutation(7), _stated(beta, 0.3, rho).value
        models = Models(np.array([0.3]), order, beta[None, order])
        found = penalty.candidates(models, g[None, order], np.full((1, 7), noise))
        for (scale,), (term,) in zip(*found, strict=True):
            true = scale * (g + noise * rng.choice([-1, 1], 7))
            excess = np.maximum(np.sqrt(np.bincount(LABELS, true**2)) - t, 0)
            conjugate = np.sum(excess**2 / (2 * q)) if rho < 1 else np.inf if excess.any() else 0
            exact = value + conjugate - beta @ true
            assert exact - 1e-14 <= term <= (np.inf if noise else exact + 1e-12)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_a_norm_neither_overflows_nor_vanishes(size):
    penalty = checked_penalty(1, None, False, 3, [0, 0, 1])
    found = penalty.entry_penalties(size * np.array([3.0, -4.0, -1.0]))
    assert_allclose(found / size, [5 / 2**0.5, 5 / 2**0.5, 1])


def test_labels_may_be_anything_and_a_missing_one_is_no_group():
    frame = pd.DataFrame(columns=list("abcd"))
    for given in (
        ["x", None, "x", None],
        np.array([7, np.nan, 7, np.nan]),
        pd.array(["x", None, "x", None], "string"),
        {"c": "x", "a": "x"},
        pd.Series({"c": 1, "d": 2, "a": 1}),
    ):
        assert groups_by_column(given, frame, 4).tolist() == [0, 1, 0, 2]
    assert not isinstance(checked_penalty(1, None, False, 3, [5, 4, 3]), GroupPenalty)


@pytest.mark.parametrize(
    ("groups", "factors", "positive", "message"),
    [
        ([0, 0], None, False, "has 2 labels, but X has 3 columns"),
        (3, None, False, "one label"),
        ("aab", None, False, "one label"),
        ([[0, 1], [2]], None, False, "not lists of columns"),
        ([0, 1, 0], [1, 1, 2], False, "Columns 0 and 2 .* same penalty_factor"),
        ([0, 1, 0], None, True, "positive=True cannot"),
    ],
)
def test_bad_groups_are_refused(groups, factors, positive, message):
    with pytest.raises(ValueError, match=message):
        checked_penalty(1, factors, positive, 3, groups)
