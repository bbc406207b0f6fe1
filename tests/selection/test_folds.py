import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

from dualfit.selection.folds import Fold, Sample, is_partition, prepared, split
from dualfit.selection.rule import require_rule, select
from dualfit.selection.scoring import mean_squared_errors, scorer


def sample(weights=(1,) * 6):
    return Sample(np.arange(6.0)[:, None], np.arange(6.0), np.array(weights, float))


def test_rows_of_weight_zero_leave_their_folds_and_an_empty_fold_goes():
    folds = split(3, sample([0, 0, 1, 0, 1, 1]))
    assert [(f.train.tolist(), f.test.tolist()) for f in folds] == [([4, 5], [2]), ([2], [4, 5])]


def test_groups_and_masks():
    folds = split(GroupKFold(2), sample(), groups=[0, 1, 0, 1, 0, 1])
    assert sorted(fold.test.tolist() for fold in folds) == [[0, 2, 4], [1, 3, 5]]
    mask = np.arange(6) < 2
    assert split([(~mask, mask)], sample())[0].test.tolist() == [0, 1]


@pytest.mark.parametrize("cv", [1, 7, "five", [([0, 9], [1])], [([0], [])]])
def test_bad_cv_is_named(cv):
    with pytest.raises(ValueError, match="cv"):
        split(cv, sample())


@pytest.mark.parametrize(
    ("cv", "expected"),
    [
        (KFold(3, shuffle=True, random_state=0), True),
        (ShuffleSplit(3, test_size=3, random_state=0), False),
        (TimeSeriesSplit(2), False),
    ],
)
def test_partitions_are_recognised(cv, expected):
    assert is_partition(split(cv, sample()), np.ones(6)) is expected


def test_a_preprocessor_sees_only_the_weighted_training_rows():
    rows = sample([3, 1, 1, 1, 1, 1])
    rows = rows._replace(X=pd.DataFrame(rows.X, columns=["x"]))
    fold = Fold(np.array([0, 4]), np.array([5]))
    train, test = prepared(fold, rows, StandardScaler(with_std=False, copy=False))
    assert train.X.ravel().tolist() == [-1, 3]
    assert test.X.ravel().tolist() == [4]


def test_scores_are_weighted():
    rows = sample([5, 0, 0, 0, 0, 1])
    model = DummyRegressor(strategy="constant", constant=0).fit(rows.X, rows.y)
    assert scorer("neg_mean_absolute_error")(model, rows) == pytest.approx(-5 / 6)
    assert scorer(None)(model, rows) == pytest.approx(-0.2)
    assert scorer(lambda model, X, y: len(y))(model, sample()) == 6
    assert mean_squared_errors(np.zeros((6, 2)), rows) == pytest.approx([25 / 6] * 2)
    with pytest.raises(ValueError, match="scoring must be"):
        scorer("rmse")


def test_the_rules():
    # The best mean is 10, with a standard error of 1.
    scores = np.array([[8.9, 8.9], [9.1, 9.1], [9.0, 11.0], [9.9, 9.9], [np.nan, 99.0]])
    simplicity = np.array([4, 3, 2, 1, 5])
    assert select(scores, simplicity, "best") == 2
    assert select(scores, simplicity, "one_se") == 1
    assert select(scores[:4, :1], simplicity[:4], "one_se") == 3
    with pytest.raises(ValueError, match="finite score"):
        select(scores[4:], simplicity[4:], "best")
    with pytest.raises(ValueError, match="rule must be"):
        require_rule("1se")
