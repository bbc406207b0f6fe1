"""scikit-learn's classes with dualfit's solvers behind them."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.utils import all_estimators, get_tags
from sklearn.utils.validation import has_fit_parameter

import dualfit
from dualfit import accel
from dualfit.models import SPECS

THEIRS = dict(all_estimators())
SHARED = [spec for spec in SPECS.values() if spec.name in THEIRS]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = X @ [1.0, -1.0, 0.0, 0.5] + RNG.normal(size=300)
CLASSES = np.digitize(Y, [-1, 1])


@pytest.fixture(autouse=True)
def patched():
    dualfit.patch_sklearn(verbose=True)
    yield
    dualfit.unpatch_sklearn()


def public(model):
    with warnings.catch_warnings(action="ignore"):
        names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
        return {name: getattr(model, name) for name in names if hasattr(model, name)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spec", SHARED, ids=lambda spec: spec.key)
def test_every_shared_class_is_fitted_by_dualfit_and_stays_scikit_learn_s(spec):
    model = THEIRS[spec.name]()
    small = {"cv": 2, "alphas": [0.01, 0.1], "Cs": [0.5, 2.0], "alpha": 0.05}
    small = {name: small[name] for name in small.keys() & model.get_params().keys()}
    rows = pd.DataFrame(X[:60], columns=list("abcd"))
    y = CLASSES[:60] if spec.task == "classification" else np.exp(Y[:60] / 4)
    y = y if get_tags(model).target_tags.single_output else np.column_stack([y, -y])
    model.set_params(**small).fit(rows, y)
    ours = getattr(dualfit, spec.name)(**small).fit(rows, y)
    assert model.certificate_ == ours.certificate_
    assert_allclose(model.predict(rows + 0.1), ours.predict(rows + 0.1), atol=1e-8)
    assert b"cdualfit" not in pickle.dumps(model, protocol=0)

    dualfit.unpatch_sklearn()
    found, expected = public(model), public(clone(model).fit(rows, y))
    assert found.keys() == expected.keys()
    for name in found.keys() & {"coef_", "intercept_", "classes_", "n_support_"}:
        assert np.shape(found[name]) == np.shape(expected[name])


def test_undoing_leaves_the_classes_as_they_were():
    dualfit.unpatch_sklearn()
    before = {spec.name: dict(vars(THEIRS[spec.name])) for spec in SHARED}
    accel.load_ipython_extension(None)
    dualfit.patch_sklearn()
    assert hasattr(svm.SVC().fit(X, CLASSES), "certificate_")
    accel.unload_ipython_extension(None)
    for name, members in before.items():
        assert {key: vars(THEIRS[name]).get(key) for key in members} == members
        assert not hasattr(THEIRS[name], "certificate_")


class Weighted(linear_model.Ridge):
    pass


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (svm.LinearSVC(multi_class="crammer_singer", random_state=0), {}, "crammer_singer"),
        (svm.NuSVC(class_weight="balanced"), {}, "class_weight"),
        (svm.SVC(), {"sample_weight": np.where(np.arange(300) < 5, -1.0, 1.0)}, "sample_weight"),
        (svm.SVC(kernel=lambda A, B: A @ B.T), {}, "a function"),
        (linear_model.Lasso(warm_start=True, max_iter=1, alpha=0.01), {}, "warm_start"),
        (Weighted(), {}, "subclass"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_fit_is_scikit_learn_s_own(model, options, reason, capsys):
    model.fit(X, CLASSES, **options)
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{type(model).__name__}.fit went to scikit-learn: " in line
    assert reason in line
    assert not hasattr(model, "certificate_")
    dualfit.unpatch_sklearn()
    assert_array_equal(model.predict(X), clone(model).fit(X, CLASSES, **options).predict(X))


def test_a_certificate_does_not_outlive_its_fit():
    model = svm.NuSVC().fit(X, CLASSES)
    assert not hasattr(model.set_params(class_weight="balanced").fit(X, CLASSES), "certificate_")
    model = linear_model.Ridge().fit(X, Y)
    dualfit.unpatch_sklearn()
    model.set_params(alpha=50).fit(X, Y)
    dualfit.patch_sklearn()
    assert not hasattr(model, "certificate_")


def test_bad_input_gets_scikit_learn_s_error():
    with pytest.raises(ValueError, match="The 'C' parameter of SVC"):
        svm.SVC(C=-1).fit(X, CLASSES)
    with pytest.raises(ValueError, match="X has 3 features, but SVC is expecting 4"):
        svm.SVC().fit(X, CLASSES).predict(X[:, :3])


def test_verbose_names_each_fit_and_is_off_by_default(capsys):
    linear_model.Ridge().fit(X, Y)
    assert capsys.readouterr().err.startswith("dualfit.accel: Ridge.fit went to dualfit: optimal")
    dualfit.patch_sklearn()
    linear_model.Ridge().fit(X, Y)
    assert capsys.readouterr().err == ""


def test_limits_for_the_old_solver_do_not_cut_a_fit_short():
    model = linear_model.Lasso(0.01, max_iter=1, tol=0.5).fit(X, Y)
    assert dualfit.verify(model, X, Y).status == "optimal"


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("model", [svm.SVC(), svm.SVC(kernel="poly"), svm.SVR(), svm.OneClassSVM()])
def test_our_predictions_are_libsvm_s(model, stored, monkeypatch):
    model.fit(stored(X), CLASSES)
    names = [name for name in ("predict", "decision_function") if hasattr(model, name)]
    with monkeypatch.context() as context:
        context.setattr(model, "_validate_for_predict", None)  # LIBSVM's way starts there.
        found = [getattr(model, name)(stored(X + 0.1)) for name in names]
    dualfit.unpatch_sklearn()
    for name, values in zip(names, found, strict=True):
        assert_allclose(values, getattr(model, name)(stored(X + 0.1)), atol=1e-9)


def test_a_linear_kernel_keeps_its_support_vectors():
    rows, y = make_classification(2500, random_state=0)  # The default gap is too wide for these.
    model = svm.SVC(kernel="linear").fit(rows, y)
    assert_array_equal(model.support_vectors_, rows[model.support_])
    assert_allclose(
        model.coef_, dualfit.SVC(kernel="linear", tol=1e-9).fit(rows, y).coef_, atol=1e-3
    )
    assert model.certificate_.status == "optimal"


def test_weights_and_folds_reach_the_fit():
    weights = RNG.integers(0, 3, len(X))
    assert has_fit_parameter(linear_model.Ridge(), "sample_weight")
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = linear_model.Ridge().set_fit_request(sample_weight=True)
        ridge.set_score_request(sample_weight=False)
        search = GridSearchCV(ridge, {"alpha": [1.0]}, cv=2).fit(X, Y, sample_weight=weights)
    assert search.best_estimator_.certificate_ == dualfit.Ridge().fit(X, Y, weights).certificate_
    model = linear_model.LassoCV(alphas=3, cv=KFold(2).split(X)).fit(X, Y)
    assert (model.mse_path_.shape, model.certificate_.status) == ((3, 2), "optimal")


@pytest.mark.slow
def test_it_holds_in_joblib_s_workers_and_ends_there_too():
    def made_in_the_worker():
        from sklearn.linear_model import Ridge

        return hasattr(Ridge().fit([[0], [1]], [0, 1]), "certificate_")

    found = cross_validate(linear_model.Ridge(), X, Y, cv=2, n_jobs=2, return_estimator=True)
    assert [model.certificate_.status for model in found["estimator"]] == ["optimal"] * 2
    assert all(Parallel(2)(delayed(made_in_the_worker)() for _ in range(4)))
    calls = [delayed(svm.SVR().fit)(X, Y), delayed(linear_model.Ridge().fit)(X, Y)]
    fitted = Parallel(2)([*calls, delayed(svm.SVR.fit)(svm.SVR(), X, Y)])
    assert [model.certificate_.status for model in fitted] == ["optimal"] * 3
    dualfit.unpatch_sklearn()
    assert not any(Parallel(2)(delayed(made_in_the_worker)() for _ in range(4)))


@pytest.mark.slow
def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.linear_model import Ridge")
    (tmp_path / "script.py").write_text(
        "import sys, beside\n"
        "model = beside.Ridge().fit([[0], [1]], [0, 1])\n"
        "print(__name__, sys.argv[1:], model.certificate_.status)\n"
        "sys.exit(3)"
    )
    words = [sys.executable, "-m", "dualfit.accel", "-v", tmp_path / "script.py", "-m", "--help"]
    run = subprocess.run(words, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (3, "__main__ ['-m', '--help'] optimal\n")
    assert "Ridge.fit went to dualfit" in run.stderr
