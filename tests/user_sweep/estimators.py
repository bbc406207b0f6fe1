"""A row for each estimator: its task, and how to draw it with a peer that solves the same problem.

A function here takes the name, a generator, the data and `reweighted`, and returns both models.
`reweighted` says that the model will get sample weights, from the user or from a meta-estimator.
`gamma="scale"` and `class_weight="balanced"` count them in dualfit alone, and are then not drawn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from shared_names import THEIRS
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.gaussian_process import kernels
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

import dualfit
from user_sweep import additive, peers
from user_sweep.data import pick

_DESCENT = {"tol": 1e-10, "max_iter": 20_000}
_QUASI_NEWTON = {"tol": 1e-9, "max_iter": 5000}
_NEWTON = {"solver": "newton-cg", "tol": 1e-8, "max_iter": 200}
# With so large a constant column, liblinear's penalty on the intercept is negligible.
_LIBLINEAR = {"tol": 1e-9, "max_iter": 5000, "dual": False, "intercept_scaling": 1000}


def _both(name, shared, tight=None, peer=None):
    return getattr(dualfit, name)(**shared), (
        peer or THEIRS.get(name) or getattr(linear_model, name)
    )(**shared, **tight or {})


def _between(rng, low, high):
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")


def _scale(data):
    return float(f"{1 / (data.X.shape[1] * data.X.var()):.2g}")


def _mean_weight(data):
    """Users who tune a model undo the weights' scale with `C` or `alpha`."""
    return 1.0 if data.weights is None else float(f"{data.weights.mean():.1g}")


def _cost(rng, data):
    return pick(rng, 1.0, _between(rng, 0.1, 20) / _mean_weight(data))


def _kernel(rng, data, reweighted, names=("rbf", "rbf", "rbf", "linear", "poly")):
    gamma = _scale(data) * pick(rng, 0.25, 1, 2)
    kernel = {
        "kernel": pick(rng, *names),
        "gamma": gamma if reweighted else pick(rng, gamma, "scale"),
    }
    return kernel | ({"degree": 2, "coef0": 1.0} if kernel["kernel"] == "poly" else {})


def _class_weight(rng, data, reweighted):
    given = {label: pick(rng, 0.5, 1, 3) for label in np.unique(data.y).tolist()}
    # Meta-estimators recode the labels, so a dict only suits a model that is used directly.
    options = [None, None, *[given] * (data.traits["inside"] in ("nothing", "Pipeline"))]
    return pick(rng, *options, *["balanced"] * (not reweighted))


def folds(rng, classifies):
    kind = StratifiedKFold if classifies else KFold
    return pick(rng, 3, kind(3, shuffle=True, random_state=int(rng.integers(100))))


def least_squares(name, rng, data, reweighted):
    shared = {"fit_intercept": rng.random() < 0.85}
    if name == "Ridge":
        shared["alpha"] = pick(rng, 1.0, _between(rng, 0.01, 30) * _mean_weight(data))
    if data.traits["storage"] not in ("csr", "csc"):
        shared["positive"] = rng.random() < 0.15
    return _both(name, shared, {"tol": 1e-11}, peers.LinearRegression if name != "Ridge" else None)


def elastic_net(name, rng, data, reweighted):
    shared = {"alpha": _between(rng, 0.003, 0.3) * data.y.std() * data.X.std()}
    shared |= {"fit_intercept": rng.random() < 0.85, "positive": rng.random() < 0.15}
    if name.startswith("MultiTask"):
        del shared["positive"]
    if name.endswith("ElasticNet"):
        shared["l1_ratio"] = pick(rng, 0.1, 0.5, 0.9)
    return _both(name, shared, _DESCENT)


def quantile(name, rng, data, reweighted):
    shared = {"quantile": pick(rng, 0.1, 0.5, 0.5, 0.75), "alpha": _between(rng, 0.001, 0.1)}
    return _both(name, shared)


def huber(name, rng, data, reweighted):
    shared = {"epsilon": pick(rng, 1.35, 1.35, 1.1, 2.5), "fit_intercept": rng.random() < 0.85}
    return _both(name, shared | {"alpha": pick(rng, 1e-4, _between(rng, 0.01, 3))}, _QUASI_NEWTON)


def ridge_classifier(name, rng, data, reweighted):
    shared = {"alpha": 1 / _cost(rng, data), "fit_intercept": rng.random() < 0.85}
    shared["class_weight"] = _class_weight(rng, data, reweighted)
    return _both(name, shared, {"tol": 1e-11})


def logistic(name, rng, data, reweighted):
    shared = {"class_weight": _class_weight(rng, data, reweighted)}
    shared["fit_intercept"], ratio = rng.random() < 0.85, pick(rng, 0.0, 0.0, 0.0, 0.5, 1.0)
    if data.traits["classes"] == 4:  # With an even number, the pure L1 optimum is not unique.
        ratio = min(ratio, 0.9)
    if name == "LogisticRegression":
        shared["C"] = _cost(rng, data)
        if ratio:
            return _both(name, shared | {"l1_ratio": ratio}, peer=peers.LogisticRegression)
        return _both(name, shared, _NEWTON)
    Cs = [value / _mean_weight(data) for value in (0.1, 0.5, 3)]
    search = {"cv": folds(rng, True), "scoring": pick(rng, "accuracy", "neg_log_loss")}
    if not ratio:
        return _both(name, shared | search | {"Cs": Cs}, _NEWTON)
    shared["class_weight"] = None  # The two searches would score with other weights.
    peer = GridSearchCV(peers.LogisticRegression(l1_ratio=ratio, **shared), {"C": Cs}, **search)
    return dualfit.LogisticRegressionCV(Cs=Cs, l1_ratios=[ratio], **shared, **search), peer


def tweedie(name, rng, data, reweighted):
    power = {"PoissonRegressor": 1, "GammaRegressor": 2}.get(name) or pick(rng, 0, 1, 1.3, 1.7, 2)
    if power == 2:
        data.y = data.y + (data.y == 0)
    shared = {"fit_intercept": rng.random() < 0.85} | ({"power": power} if "Tw" in name else {})
    unit = data.y.mean() ** (2 - power) if power else 1.0
    if name != "TweedieRegressorCV":
        alpha = pick(rng, 1.0, *[_between(rng, 1e-4, 0.3) * unit] * 3)
        return _both(name, shared | {"alpha": alpha}, _QUASI_NEWTON)
    alphas, cv = [unit / 1000, unit / 30, unit], folds(rng, False)
    model = THEIRS["TweedieRegressor"](**shared, **_QUASI_NEWTON)
    search = {"cv": cv, "scoring": "neg_mean_absolute_error"}
    peer = GridSearchCV(model, {"alpha": alphas}, **search, error_score="raise")
    return dualfit.TweedieRegressorCV(alphas=alphas, **shared, **search), peer


def linear_svc(name, rng, data, reweighted):
    shared = {"C": _cost(rng, data), "class_weight": _class_weight(rng, data, reweighted)}
    shared |= pick(rng, {}, {}, {"loss": "hinge"}, {"penalty": "l1"}, {"fit_intercept": False})
    if "loss" in shared:
        return _both(name, shared, peer=peers.HingeSVC)
    return _both(name, shared, _LIBLINEAR, peers.LinearSVC)


def linear_svr(name, rng, data, reweighted):
    shared = {"C": _cost(rng, data), "epsilon": pick(rng, 0, 0.1, 0.3) * data.y.std()}
    if rng.random() < 0.5:
        return _both(name, shared, peer=peers.TubeSVR)
    return _both(name, shared | {"loss": "squared_epsilon_insensitive"}, _LIBLINEAR)


def svc(name, rng, data, reweighted):
    shared = _kernel(rng, data, reweighted) | {"probability": rng.random() < 0.6, "random_state": 0}
    if name == "SVC":
        shared |= {"C": _cost(rng, data), "class_weight": _class_weight(rng, data, reweighted)}
        return _both(name, shared, peers.LIBSVM)
    codes = np.unique(data.y[: data.rows], return_inverse=True)[1]
    totals = np.bincount(codes, data.weights)
    feasible = 2 * totals.min() / (totals.min() + totals.max())
    return _both(
        name, shared | {"nu": feasible * rng.uniform(0.75, 0.95)}, peers.LIBSVM, peers.NuSVC
    )


def svr(name, rng, data, reweighted):
    tube = {"epsilon": pick(rng, 0.1, 0.3 * data.y.std())}
    shared = tube if name == "SVR" else {"nu": pick(rng, 0.2, 0.5, 0.8)}
    return _both(
        name, shared | _kernel(rng, data, reweighted) | {"C": _cost(rng, data)}, peers.LIBSVM
    )


def one_class(name, rng, data, reweighted):
    shared = _kernel(rng, data, reweighted, ["rbf"]) | {"nu": pick(rng, 0.05, 0.2, 0.5)}
    return _both(name, shared, peers.LIBSVM)


def kernel_ridge(name, rng, data, reweighted):
    shared = _kernel(rng, data, True, ("rbf", "rbf", "linear", "poly", "laplacian"))
    return _both(name, shared | {"alpha": _between(rng, 0.01, 3) * _mean_weight(data)})


def gaussian_process(name, rng, data, reweighted):
    scale = (2 * _scale(data)) ** -0.5
    shape = pick(rng, kernels.RBF, kernels.Matern)(scale, (scale / 4, 10 * scale))
    shared = {"kernel": kernels.ConstantKernel(1.0, (0.1, 100)) * shape}
    shared["alpha"] = _between(rng, 0.03, 1) * _mean_weight(data)
    if not reweighted:  # The peer's weights divide `alpha` alone.
        shared |= {"normalize_y": rng.random() < 0.7}
        shared["kernel"] += kernels.WhiteKernel(0.1, (0.001, 10))
    shared["optimizer"] = pick(rng, None, "fmin_l_bfgs_b")
    return _both(name, shared, peer=peers.GaussianProcessRegressor)


def ridge_search(name, rng, data, reweighted):
    shared = {"alphas": np.geomspace(0.01, 100, 5) * _mean_weight(data)}
    shared["cv"] = pick(rng, None, folds(rng, False))
    if name == "RidgeClassifierCV":
        shared["cv"] = shared["cv"] and folds(rng, True)
        shared["class_weight"] = _class_weight(rng, data, reweighted)
        scoring = pick(rng, None, None, "balanced_accuracy")
        # Leaving one row out, scikit-learn gives every alpha a score of 1.
        return _both(name, shared | {"scoring": scoring if shared["cv"] else None})
    return _both(name, shared | {"scoring": pick(rng, None, None, "neg_mean_absolute_error")})


def elastic_net_search(name, rng, data, reweighted):
    shared = {"alphas": 12, "eps": 0.01, "cv": folds(rng, False), "positive": rng.random() < 0.15}
    if name.startswith("MultiTask"):
        del shared["positive"]
    if name.endswith("ElasticNetCV"):
        shared["l1_ratio"] = pick(rng, 0.5, [0.2, 0.9])
    return _both(name, shared, _DESCENT)


def kernel_search(name, rng, data, reweighted):
    model = THEIRS[name.removesuffix("CV")](kernel="rbf")
    penalties = [value / _mean_weight(data) for value in (0.3, 3, 30)]
    grid, fixed = {"C": penalties, "gamma": [_scale(data) / 4, _scale(data)]}, {}
    scoring = pick(rng, None, None, "neg_mean_absolute_error")
    if name == "KernelRidgeCV":
        grid["alpha"] = [1 / value for value in grid.pop("C")]
    else:
        model.set_params(**peers.LIBSVM)
    if name == "SVRCV":
        fixed = {"epsilon": 0.1 * data.y.std()}
    if name == "SVCCV":
        scoring = pick(rng, None, None, "balanced_accuracy", "f1_macro")
        fixed = {"class_weight": _class_weight(rng, data, reweighted)}
        # The peer calibrates in every fold, which takes long with many classes.
        fixed["probability"] = rng.random() < 0.3 and data.traits["classes"] <= 3
        fixed["random_state"] = 0
    search = {"cv": folds(rng, is_classifier(model)), "scoring": scoring}
    ours = getattr(dualfit, name)(**{f"{key}s": grid[key] for key in grid}, **fixed, **search)
    return ours, GridSearchCV(model.set_params(**fixed), grid, **search, error_score="raise")


def spline(name, rng, data, reweighted):
    alpha = _between(rng, 1e-5, 1e-2) * np.ptp(data.X) ** 3 * _mean_weight(data)
    return _both(name, {"alpha": pick(rng, alpha, None)}, peer=peers.SmoothingSpline)


def additive_model(name, rng, data, reweighted):
    """The peer has REML only for normal noise, and a search needs an `alpha` to vary."""
    data.X = data.X[:, :12]  # Nobody draws a curve for each word of a text.
    shared = {"basis_size": pick(rng, 5, 10), "alpha": _between(rng, 0.3, 30) * _mean_weight(data)}
    if name == "AdditiveRegressor":
        shared["family"] = pick(rng, "gaussian", "gaussian", "poisson", "gamma")
        data.y = data.y + (data.y == 0) * (shared["family"] == "gamma")
        direct = data.traits["inside"] in ("nothing", "Pipeline")
        if shared["family"] == "gaussian" and direct and _mean_weight(data) >= 0.5:
            shared["alpha"] = None
    return _both(name, shared, peer=getattr(additive, name))


def table_encoder(name, rng, data, reweighted):
    scale, ridge = rng.random() < 0.7, THEIRS["Ridge"]
    ours = make_pipeline(dualfit.TableEncoder(scale=scale), ridge())
    return ours, make_pipeline(peers.table_encoder(scale), ridge())


class Row(NamedTuple):
    task: str
    models: Callable
    several_targets: bool = False
    searches: bool = False


FIRST_ROWS = {
    "ElasticNet": Row("values", elastic_net, several_targets=True),
    "ElasticNetCV": Row("values", elastic_net_search, searches=True),
    "KernelRidge": Row("values", kernel_ridge, several_targets=True),
    "KernelRidgeCV": Row("values", kernel_search, several_targets=True, searches=True),
    "Lasso": Row("values", elastic_net, several_targets=True),
    "LassoCV": Row("values", elastic_net_search, searches=True),
    "LinearRegression": Row("values", least_squares, several_targets=True),
    "LinearSVC": Row("classes", linear_svc),
    "LinearSVR": Row("values", linear_svr),
    "NuSVC": Row("classes", svc),
    "NuSVR": Row("values", svr),
    "OneClassSVM": Row("outliers", one_class),
    "QuantileRegressor": Row("values", quantile),
    "Ridge": Row("values", least_squares, several_targets=True),
    "RidgeCV": Row("values", ridge_search, several_targets=True, searches=True),
    "SVC": Row("classes", svc),
    "SVCCV": Row("classes", kernel_search, searches=True),
    "SVR": Row("values", svr),
    "SVRCV": Row("values", kernel_search, searches=True),
    "SmoothingSpline": Row("curve", spline),
    "TableEncoder": Row("table", table_encoder),
}
SECOND_ROWS = {
    "GammaRegressor": Row("amounts", tweedie),
    "HuberRegressor": Row("values", huber),
    "LogisticRegression": Row("classes", logistic),
    "LogisticRegressionCV": Row("classes", logistic, searches=True),
    "MultiTaskElasticNet": Row("tasks", elastic_net),
    "MultiTaskElasticNetCV": Row("tasks", elastic_net_search, searches=True),
    "MultiTaskLasso": Row("tasks", elastic_net),
    "MultiTaskLassoCV": Row("tasks", elastic_net_search, searches=True),
    "PoissonRegressor": Row("amounts", tweedie),
    "RidgeClassifier": Row("classes", ridge_classifier),
    "RidgeClassifierCV": Row("classes", ridge_search, searches=True),
    "TweedieRegressor": Row("amounts", tweedie),
    "TweedieRegressorCV": Row("amounts", tweedie, searches=True),
}
ADDITIVE_ROWS = {
    "AdditiveClassifier": Row("classes", additive_model),
    "AdditiveRegressor": Row("amounts", additive_model),
}
PROCESS_ROWS = {"GaussianProcessRegressor": Row("values", gaussian_process, several_targets=True)}
ROWS = FIRST_ROWS | SECOND_ROWS | ADDITIVE_ROWS | PROCESS_ROWS
