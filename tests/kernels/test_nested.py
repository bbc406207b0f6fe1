from dataclasses import dataclass

import numpy as np
import pytest
from sklearn import svm
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gp
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import dualfit
from dualfit.kernels import RBF, Kernel, Linear, Matern
from dualfit.models import SPECS

MODELS = [spec.name for spec in SPECS.values() if "kernel" in spec.panels]
SEARCHES = [spec.name for spec in SPECS.values() if spec.name in MODELS and spec.tunes]
X = np.random.default_rng(0).normal(size=(60, 2))


@pytest.mark.parametrize("name", MODELS)
def test_a_part_is_changed_in_a_copy_of_the_kernel(name):
    kernel = 2.0 * Matern(3.0) + Linear() * RBF(0.5)
    model = getattr(dualfit, name)(kernel=kernel)
    assert model.get_params()["kernel__left__kernel__length_scale"] == 3
    assert not any("__" in key for key in model.get_params(deep=False))
    model.set_params(kernel__left__factor=4.0, kernel__right__right__gamma=0.1, tol=0.5)
    assert (model.kernel, model.tol) == (4.0 * Matern(3.0) + Linear() * RBF(0.1), 0.5)
    assert kernel == 2.0 * Matern(3.0) + Linear() * RBF(0.5)
    assert clone(model).set_params(**model.get_params()).kernel == model.kernel


def test_a_new_kernel_or_part_takes_the_changes_that_come_with_it():
    changes = {"kernel__left__nu": 0.5, "kernel__left": Matern(2), "kernel": RBF() + Linear()}
    assert dualfit.SVC().set_params(**changes).kernel == Matern(2, 0.5) + Linear()


def test_a_users_own_kernels_have_parameters_too():
    @dataclass(frozen=True)
    class Shifted(Kernel):
        shift: float

        def matrix(self, X, Z):
            return X @ Z.T + self.shift

    assert dualfit.SVC(kernel=Shifted(1)).set_params(kernel__shift=2).kernel == Shifted(2)
    assert dualfit.SVC(kernel=gp.RBF()).set_params(kernel__length_scale=2).kernel == gp.RBF(2)


@pytest.mark.parametrize(
    ("kernel", "change", "message"),
    [
        (Matern(), {"kernel__gamma": 1}, "'kernel__gamma'.*'kernel__length_scale'"),
        (Matern(), {"kernel__nu__size": 1}, "Invalid parameter 'kernel__nu__size'"),
        (Matern(), {"kernel__length_scale": -1}, "length_scale must be"),
        ("matern", {"kernel__length_scale": 1}, "Use a kernel object"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(kernel, change, message):
    model = dualfit.SVC(kernel=kernel)
    with pytest.raises(ValueError, match=message):
        model.set_params(C=5, **change)
    assert (model.kernel, model.C) == (kernel, 1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(dualfit.KernelRidge(tol=1e-10), KernelRidge()), (dualfit.SVR(tol=1e-9), svm.SVR(tol=1e-9))],
)
def test_a_grid_search_scores_as_with_scikit_learns_kernels(ours, theirs):
    scales, y = [0.1, 1.0, 10.0], np.sin(X[:, 0])
    pipeline = make_pipeline(clone(ours).set_params(kernel=Matern() + Linear()))
    grid = {f"{pipeline.steps[0][0]}__kernel__left__length_scale": scales}
    found = GridSearchCV(pipeline, grid, cv=2).fit(X, y).cv_results_["mean_test_score"]
    for scale, score in zip(scales, found, strict=True):
        K = (gp.Matern(scale) + gp.DotProduct(0))(X)
        expected = cross_val_score(clone(theirs).set_params(kernel="precomputed"), K, y, cv=2)
        assert score == pytest.approx(expected.mean(), abs=1e-4)
