import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import dualfit
from dualfit.models import SPECS

LINEAR = [
    spec
    for spec in SPECS.values()
    if spec.path.split(".")[2] in ("elastic_net", "glm", "least_squares", "piecewise")
]


def fit(spec, rows):
    rng, model = np.random.default_rng(0), getattr(dualfit, spec.name)()
    small = {"cv": 2, "alphas": [0.1, 1.0], "Cs": [1.0]}
    model.set_params(**{name: small[name] for name in small.keys() & model.get_params().keys()})
    X = rng.normal(size=(rows, 3))
    y = np.exp((X[:, 0] + rng.normal(size=rows)) / 3)
    y = np.digitize(y, [0.8, 1.2]) if spec.task == "classification" else y
    y = y if get_tags(model).target_tags.single_output else np.column_stack([y, -y])
    return make_pipeline(StandardScaler(), model).fit(X, y), X, y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spec", LINEAR, ids=lambda spec: spec.key)
def test_a_linear_model_s_size_does_not_grow_with_its_rows(spec, tmp_path):
    few, (many, X, _) = fit(spec, 100)[0], fit(spec, 1100)
    for shrink in (dualfit.compact, dualfit.as_sklearn):
        assert len(pickle.dumps(shrink(many))) < len(pickle.dumps(shrink(few))) + 100
    dualfit.save(dualfit.compact(many), tmp_path / "model")
    loaded = dualfit.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), many.predict(X))
    assert loaded[-1].certificate_ == many[-1].certificate_


@pytest.mark.parametrize("key", ["huber-regressor", "linear-svc", "linear-svr"])
def test_the_original_still_verifies_and_the_copy_says_why_it_cannot(key):
    model, X, y = fit(SPECS[key], 100)
    small = dualfit.compact(model)
    assert dualfit.verify(model, X, y).status == "optimal"
    with pytest.raises(ValueError, match=r"dualfit\.compact removed"):
        dualfit.verify(small, X, y)
    small[-1].set_params(warm_start=True)
    assert dualfit.verify(small.fit(X, y), X, y).status == "optimal"
