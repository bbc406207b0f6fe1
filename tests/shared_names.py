"""The names that dualfit shares with scikit-learn, by the module that has them there."""

from importlib import import_module

MODULES = {
    "sklearn.gaussian_process": ["GaussianProcessRegressor"],
    "sklearn.kernel_ridge": ["KernelRidge"],
    "sklearn.linear_model": [
        "ElasticNet",
        "ElasticNetCV",
        "GammaRegressor",
        "HuberRegressor",
        "Lasso",
        "LassoCV",
        "LinearRegression",
        "LogisticRegression",
        "LogisticRegressionCV",
        "MultiTaskElasticNet",
        "MultiTaskElasticNetCV",
        "MultiTaskLasso",
        "MultiTaskLassoCV",
        "PoissonRegressor",
        "QuantileRegressor",
        "Ridge",
        "RidgeCV",
        "RidgeClassifier",
        "RidgeClassifierCV",
        "TweedieRegressor",
        "enet_path",
        "lasso_path",
    ],
    "sklearn.svm": ["LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "SVC", "SVR"],
}
THEIRS = {
    name: getattr(import_module(module), name)
    for module, names in MODULES.items()
    for name in names
}
CLASSES = [name for name, theirs in THEIRS.items() if isinstance(theirs, type)]
# scikit-learn 1.8 added this parameter, and changed its logistic models' defaults and scores.
HAS_LAYOUTS = "use_legacy_attributes" in THEIRS["LogisticRegressionCV"]().get_params()
