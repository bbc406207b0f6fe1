"""`load` refuses a model whose arrays disagree in shape, and no other."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import dualfit
from dualfit import load, save
from dualfit.io.models import steps_of

KEPT = sorted((Path(__file__).parent / "samples" / "format-1").glob("*.zip"))
PREDICTING = """X_fit_ classes_ coef_ derivatives_ dual_coef_ feature_names_in_ intercept_ kinds_
    knots_ mean_ n_support_ offset_ probA_ probB_ scale_ statistics_ support_ support_vectors_
    bases_ centres_ covariance_"""
X = np.random.default_rng(0).normal(size=(20, 3))


def parts(model):
    for step in steps_of(model):
        yield step
        for name in ("best_estimator_", "preprocessor_"):
            yield from parts(vars(step).get(name))


def longer(value):
    return (
        value * 2 if isinstance(value, list) else np.hstack([dualfit.core.arrays.dense(value)] * 2)
    )


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_each_array_that_predicts_is_checked(path, tmp_path):
    model = load(path)
    for part in parts(model):
        state = vars(part)
        changes = {"n_features_in_": part.n_features_in_ + 1}
        for name in PREDICTING.split():
            value = state.get(name)
            if len(value) if isinstance(value, list) else np.ndim(value) and np.size(value):
                changes[name] = longer(value)
        for name, changed in changes.items():
            before, state[name] = state[name], changed
            save(model, tmp_path / "m")
            state[name] = before
            with pytest.raises(ValueError, match=r"m is damaged .*(shape|columns)"):
                load(tmp_path / "m")


def test_steps_that_do_not_join_are_refused(tmp_path):
    save(
        make_pipeline(StandardScaler().fit(X[:, :2]), dualfit.Ridge().fit(X, X[:, 0])),
        tmp_path / "m",
    )
    with pytest.raises(ValueError, match="its Ridge takes 3 columns, but gets 2"):
        load(tmp_path / "m")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [0, [0], [0, 1]])
@pytest.mark.parametrize("name", ["KernelRidge", "Lasso", "LinearRegression", "Ridge", "RidgeCV"])
def test_any_number_of_targets_loads_also_after_a_step_without_a_fit(
    tmp_path, name, targets, fit_intercept
):
    fitted = getattr(dualfit, name)(fit_intercept=fit_intercept).fit(X, X[:, targets])
    save(make_pipeline(Normalizer(), fitted), tmp_path / "m")
    assert_array_equal(load(tmp_path / "m")[-1].predict(X), fitted.predict(X))
