"""Each shared name against the installed scikit-learn's, so that drift on either side shows."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from shared_names import CLASSES, HAS_LAYOUTS, THEIRS
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import accuracy_score, make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import dualfit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning"),
]

# docs/migration.md gives the reasons.
OTHER_DEFAULTS = {"tol", "max_iter", "cache_size"}
# Marks of a parameter that scikit-learn is changing, which are no values.
IN_FLUX = ("deprecated", "warn")
CLASSIFIERS = [name for name in CLASSES if is_classifier(THEIRS[name]())]
WITH_COEF = [name for name in CLASSES if name not in ("KernelRidge", "OneClassSVM")]
WITH_COEF.remove("GaussianProcessRegressor")
# scikit-learn's Gaussian process takes no weights, so its own tests compare the answers.
WEIGHTED = [name for name in CLASSES if name != "GaussianProcessRegressor"]

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
VALUES = X @ [1, -2, 0, 3] + 0.5 * rng.normal(size=60)
WEIGHTS = rng.integers(1, 4, 60).astype(float)
FRAME = pd.DataFrame(X, columns=list("abcd"), copy=True)


def labels(count):
    """Classes whose sorted order is not that of their first appearance."""
    return np.array(["z", "a", "m"])[VALUES.argsort().argsort() * count // len(VALUES)]


def target(name):
    if name.startswith("MultiTask"):
        return np.column_stack([VALUES, X[:, 0]])
    if name in ("PoissonRegressor", "GammaRegressor"):
        return np.exp(VALUES / 4)
    return labels(3) if name in CLASSIFIERS else VALUES


def twins(name, **wanted):
    """Both classes with those of `wanted` that apply, set to solve the same problem precisely."""
    params = THEIRS[name]().get_params()
    # liblinear penalises the intercept, and LIBSVM's "scale" takes no notice of weights.
    same = {"tol": 1e-9, "max_iter": 10**6, "gamma": 0.25, "alpha": 0.1, "random_state": 0}
    same |= {"fit_intercept": False} if name.startswith("LinearSV") else {}
    # L-BFGS cannot reach the optimum at the largest of the default `Cs`.
    same |= {"Cs": [0.03, 0.3, 3.0], "l1_ratios": (0.0,)}
    chosen = {key: value for key, value in (same | wanted).items() if key in params}
    return getattr(dualfit, name)(**chosen), THEIRS[name](**chosen)


def need_weights(name):
    if not has_fit_parameter(THEIRS[name](), "sample_weight"):
        pytest.skip("scikit-learn 1.7 takes no weights here")


def mean_score(model, X, y):
    return model.score_samples(X).mean()


def assert_accepts(ours, theirs):
    ours, theirs = (inspect.signature(function).parameters for function in (ours, theirs))
    by_place = [name for name, p in theirs.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(by_place)] == by_place
    assert all(ours[name].kind is not ours[name].KEYWORD_ONLY for name in by_place)
    for name, parameter in theirs.items():
        if parameter.kind is parameter.VAR_KEYWORD or parameter.default in IN_FLUX:
            continue
        assert name in ours
        # `alphas=None` stands for 100 of them.
        if name not in OTHER_DEFAULTS and (name, parameter.default) != ("alphas", None):
            assert ours[name].default == parameter.default, name


@pytest.mark.parametrize("name", THEIRS)
def test_every_parameter_is_taken_in_its_place_with_its_default(name):
    if name.startswith("Logistic") and not HAS_LAYOUTS:
        pytest.skip("scikit-learn 1.7 has other defaults here")
    # `lasso_path` hands its options to `enet_path`.
    assert_accepts(getattr(dualfit, name.replace("lasso_", "enet_")), THEIRS[name])


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_takes_the_same_arguments(name):
    ours, theirs = twins(name, probability=True)
    for method in dir(type(theirs)):
        if not method.startswith(("_", "set_")) and inspect.ismethod(getattr(theirs, method, None)):
            assert_accepts(getattr(ours, method), getattr(theirs, method))
    assert get_tags(ours).estimator_type == get_tags(theirs).estimator_type
    assert get_tags(ours).target_tags.multi_output == get_tags(theirs).target_tags.multi_output


def targets(name):
    if name in CLASSIFIERS:
        return [labels(2), labels(3)]
    y, several = target(name), get_tags(THEIRS[name]()).target_tags.multi_output
    if y.ndim == 2:
        return [y, y[:, :1]]
    return [y, y[:, None], *([np.column_stack([y, X[:, 0]])] if several else [])]


def assert_alike(ours, theirs, name):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), name
        ours, theirs = list(ours.values()), list(theirs.values())
    assert sparse.issparse(ours) == sparse.issparse(theirs), name
    ours, theirs = (np.asarray(v.toarray() if sparse.issparse(v) else v) for v in (ours, theirs))
    assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind), name
    if name in ("n_iter_", "solver_", "dual_gap_"):  # These describe the solver.
        return
    if ours.dtype.kind == "f":
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3, err_msg=name)
    else:
        assert_array_equal(ours, theirs, err_msg=name)


@pytest.mark.parametrize("storage", [FRAME, sparse.csr_matrix(X)], ids=["frame", "sparse"])
@pytest.mark.parametrize("options", [{}, {"kernel": "linear", "fit_intercept": False}], ids=str)
@pytest.mark.parametrize("name", WEIGHTED)
def test_fitted_attributes_and_answers_agree(name, options, storage):
    need_weights(name)
    if name == "LogisticRegressionCV" and not HAS_LAYOUTS:
        pytest.skip("scikit-learn 1.7 scores each class by itself")
    if name == "OneClassSVM" and options:
        storage = abs(storage)  # Around the origin the best linear function is 0.
    for y in targets(name):
        ours, theirs = twins(name, **options)
        ours.fit(storage, y, WEIGHTS)
        assert_array_equal(FRAME, X)
        theirs.fit(storage.copy(), y, WEIGHTS)  # Its LassoCV can write into a frame.
        for attribute in dir(theirs):
            fitted = attribute.endswith("_") and not attribute.startswith("_")
            if fitted and getattr(theirs, attribute, None) is not None:
                assert_alike(getattr(ours, attribute), getattr(theirs, attribute), attribute)
        # A one-class model's support vectors lie on its boundary, so ask elsewhere.
        for method in ("predict", "decision_function", "score_samples"):
            if hasattr(theirs, method):
                answers = (getattr(model, method)(storage * 0.9) for model in (ours, theirs))
                assert_alike(*answers, method)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
def test_paths_agree(name):
    ours, theirs = (path(X, VALUES, tol=1e-10) for path in (getattr(dualfit, name), THEIRS[name]))
    for pair in zip(ours, theirs, strict=True):
        assert_alike(*pair, name)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_both_ways_to_give_the_number_of_alphas_work(name):
    for options in ({"alphas": 7}, {"n_alphas": 7}, {"alphas": None, "n_alphas": 7}):
        assert len(getattr(dualfit, name)(**options).fit(X, VALUES).alphas_) == 7


@pytest.mark.parametrize("name", CLASSES)
def test_other_column_names_are_refused(name):
    model = getattr(dualfit, name)().fit(FRAME, target(name))
    with pytest.raises(ValueError, match="feature names should match"):
        pickle.loads(pickle.dumps(model)).predict(FRAME[list("dcba")])


# scikit-learn's own classes of these names fail here.
UNROUTED = {"LogisticRegressionCV", "MultiTaskElasticNet", "MultiTaskLasso"}


@pytest.mark.parametrize("name", sorted({*WEIGHTED} - UNROUTED))
def test_a_search_over_a_pipeline_routes_weights_and_scores_alike(name):
    need_weights(name)
    scores = []
    with sklearn.config_context(enable_metadata_routing=True):
        for model in twins(name):
            model.set_fit_request(sample_weight=True)
            metric = r2_score if is_regressor(model) else accuracy_score
            scoring = make_scorer(metric).set_score_request(sample_weight=True)
            search = GridSearchCV(
                make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model),
                {"standardscaler__with_std": [True, False]},
                scoring=mean_score if name == "OneClassSVM" else scoring,
                cv=2,
                error_score="raise",
            )
            search.fit(FRAME, target(name), sample_weight=WEIGHTS)
            scores.append(search.cv_results_["mean_test_score"])
    assert_allclose(*scores, rtol=1e-3)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "RidgeCV"])
@pytest.mark.parametrize("inner", [GroupKFold(3), 3], ids=["wanted", "unwanted"])
def test_groups_are_routed_to_the_splitter_that_wants_them(name, inner):
    params, alphas = {"groups": np.arange(60) % 10}, [0.01, 0.1, 1.0]
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_validate(model, X, VALUES, cv=GroupKFold(2), params=params)["test_score"]
            for model in twins(name, cv=inner, alphas=alphas)
        )
    assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("wrap", [OneVsRestClassifier, CalibratedClassifierCV])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_wrapped_classifiers_agree(name, wrap):
    ours, theirs = (wrap(model).fit(FRAME, labels(3)) for model in twins(name))
    method = "predict_proba" if wrap is CalibratedClassifierCV else "decision_function"
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_alike(getattr(ours, method)(FRAME), getattr(theirs, method)(FRAME), method)


@pytest.mark.parametrize("wrap", [RFE, SelectFromModel])
@pytest.mark.parametrize("name", WITH_COEF)
def test_selectors_keep_the_same_columns(name, wrap):
    ours, theirs = (
        wrap(model).fit(FRAME, target(name)).get_feature_names_out()
        for model in twins(name, kernel="linear")
    )
    assert_array_equal(ours, theirs)
