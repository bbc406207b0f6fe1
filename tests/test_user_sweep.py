"""A slice of `make sweep-users`, and evidence that its judge can fail."""

import warnings

import numpy as np
import pytest
from sklearn import linear_model, svm
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from user_sweep.data import HELD_OUT, Data
from user_sweep.estimators import ROWS
from user_sweep.problems import Problem, first_seeds, problem
from user_sweep.verdicts import SOUND, attempt
from user_sweep.wrappers import WRAPPERS

import dualfit

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", first_seeds(3, 1))
def test_a_slice_of_the_sweep(seed):
    verdict = attempt(problem(seed))
    assert verdict.outcome in SOUND, verdict.detail


def test_every_exported_estimator_has_a_row():
    classes = [name for name in dualfit.__all__ if isinstance(getattr(dualfit, name), type)]
    assert {n for n in classes if issubclass(getattr(dualfit, n), BaseEstimator)} == set(ROWS)


def test_the_seeds_reach_every_meta_estimator():
    assert {problem(seed).data.traits["inside"] for seed in range(300)} == set(WRAPPERS)


def test_a_seed_gives_the_same_problem_again():
    first, again = problem(15), problem(15)
    assert repr(first.ours) == repr(again.ours)
    assert np.array_equal(first.data.X, again.data.X)
    assert np.array_equal(first.data.y, again.data.y)


def outcome(ours, peer, classifies=False):
    """On three yes/no columns, of which the majority decides the class 85% of the time."""
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(150 + HELD_OUT, 3)) * 1.0
    if classifies:
        y = (rng.random(len(X)) < np.where(X.sum(axis=1) >= 2, 0.85, 0.15)) * 1
    else:
        y = X @ [1, 2, 3] + rng.normal(size=len(X))
    data = Data(X, y, None, {"storage": "array", "inside": "nothing"})
    return attempt(Problem(type(ours).__name__, ours, peer, data)).outcome


class Inverted(dualfit.SVC):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


class Flattened(dualfit.SVC):
    def predict_proba(self, X):
        return 0.5 + 0.6 * (super().predict_proba(X) - 0.5)


class Stretched(dualfit.SVC):
    def decision_function(self, X):
        return 1.05 * super().decision_function(X)


class Swapped(dualfit.SVC):
    def predict(self, X):
        return 1 - super().predict(X)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (dualfit.SVC, "agrees"),
        (Inverted, "worse"),
        (Flattened, "worse"),
        (Swapped, "worse"),
        (Stretched, "differs"),
    ],
)
def test_the_judge_catches_a_wrong_classifier(kind, expected):
    peer = svm.SVC(probability=True, random_state=0, tol=1e-7)
    assert outcome(kind(probability=True), peer, classifies=True) == expected


@pytest.mark.parametrize(
    ("shift", "expected"), [(0.009, "agrees"), (0.011, "differs"), (1, "worse")]
)
def test_the_judge_draws_the_line_at_a_hundredth_of_the_targets_spread(shift, expected):
    class Shifted(dualfit.Ridge):
        def predict(self, X):
            return super().predict(X) + shift * np.sqrt(14 / 4 + 1)

    assert outcome(Shifted(), linear_model.Ridge()) == expected


def test_the_judge_catches_a_search_that_chooses_badly_or_boasts():
    class Boastful(dualfit.SVRCV):
        def fit(self, X, y):
            super().fit(X, y).best_score_ += 0.03
            return self

    peer = GridSearchCV(svm.SVR(tol=1e-7), {"C": [0.03, 10], "gamma": [0.3]}, cv=3)
    shared = {"gammas": [0.3], "epsilon": 0.1, "cv": 3}
    assert outcome(dualfit.SVRCV(Cs=[0.03, 10], **shared), peer) == "agrees"
    assert outcome(dualfit.SVRCV(Cs=[0.03], **shared), peer) == "differs"
    assert outcome(Boastful(Cs=[0.03, 10], **shared), peer) == "differs"


def test_the_judge_accepts_a_refusal_only_where_the_peer_refuses():
    ours = dualfit.Ridge(alpha=-1)
    assert outcome(ours, linear_model.Ridge()) == "crash"
    assert outcome(ours, linear_model.Ridge(alpha=-1)) == "refused"


def test_the_judge_catches_a_fit_that_does_not_converge():
    class Hasty(dualfit.Ridge):
        def fit(self, X, y):
            warnings.warn("stalled", ConvergenceWarning, stacklevel=2)
            return super().fit(X, y)

    assert outcome(Hasty(), linear_model.Ridge()) == "uncertified"


def test_the_folds_of_a_nu_classifier_without_a_margin_come_to_an_end():
    assert attempt(problem(109)).outcome == "refused"
