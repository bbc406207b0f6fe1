"""A race gives each peer its loosest sufficient tolerance, and scores it by its objective."""

import math
import time
from functools import partial

import numpy as np
import pytest
from sklearn import linear_model

from benchmarks import race
from benchmarks.objectives import logistic_objective, tweedie_objective


@pytest.mark.parametrize("first_tol", [100, 1e-2, 1e-5])
def test_the_loosest_sufficient_tolerance_is_found_from_either_side(first_tol):
    entrant = race.Entrant("peer", "", lambda: float, lambda tol: 0.05 * tol**2, first_tol)
    *_, last = race.laps(entrant, 1e6)
    assert last.finished
    assert last.tol == pytest.approx(10**-2.5)


def test_a_peer_that_never_comes_close_has_no_time():
    *_, last = race.laps(race.Entrant("peer", "", lambda: float, lambda _: 0.1, 1), 1e6)
    assert (last.finished, last.seconds) == (False, math.inf)


@pytest.mark.slow
def test_a_slow_peer_is_stopped_and_its_time_is_a_bound(monkeypatch):
    monkeypatch.setattr(race, "SHORT_RUN_SECONDS", 0)
    sleeper = race.Entrant("peer", "asleep", partial(partial, time.sleep), float, 1000)
    summary, _ = race.tables("", {"set": race.race("set", 0.05, [sleeper])})
    assert summary.rows[0][2:] == ["none finished", "> 0.200", "> 4.00×"]


@pytest.mark.parametrize("kind", ["two classes", "three classes", "liblinear", "tweedie"])
def test_a_peers_tight_fit_minimises_the_objective_that_scores_it(kind):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(50, 2)), rng.random(50)
    y = np.digitize(X[:, 0] + rng.normal(size=50), [0.5, 1.5][: 1 + ("three" in kind)])
    if kind == "tweedie":
        model = linear_model.TweedieRegressor(power=1.5, alpha=0.3, tol=1e-12).fit(X, y, w)
        objective = partial(tweedie_objective, model, X, y, w, 1.5, 0.3)
    else:
        solver = "newton-cg" if "classes" in kind else kind
        model = linear_model.LogisticRegression(solver=solver, tol=1e-10).fit(X, y)
        objective = partial(logistic_objective, model, X, y, kind == "liblinear")
    least, coef, intercept = objective(), model.coef_, model.intercept_
    for slopes, level in [(0.999, 1), (1.001, 1), (1, 0.999), (1, 1.001)]:
        model.coef_, model.intercept_ = slopes * coef, level * intercept
        assert objective() > least
