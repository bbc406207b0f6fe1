"""Fast convex learning in which every fit proves itself with a duality gap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dualfit.certificate import Certificate, Status
    from dualfit.errors import NotSeparableError
    from dualfit.estimators.elastic_net import ElasticNet, Lasso
    from dualfit.estimators.kernel_ridge import KernelRidge
    from dualfit.estimators.linear_regression import LinearRegression
    from dualfit.estimators.linear_svc import LinearSVC
    from dualfit.estimators.linear_svr import LinearSVR
    from dualfit.estimators.one_class import OneClassSVM
    from dualfit.estimators.paths import enet_path, lasso_path
    from dualfit.estimators.quantile import QuantileRegressor
    from dualfit.estimators.ridge import Ridge
    from dualfit.estimators.smoothing_spline import SmoothingSpline
    from dualfit.estimators.svc import SVC, NuSVC
    from dualfit.estimators.svr import SVR, NuSVR
    from dualfit.io.model_file import load, save
    from dualfit.io.table_encoder import TableEncoder
    from dualfit.rkhs import RKHS, KernelFunction
    from dualfit.tuning.elastic_net_cv import ElasticNetCV, LassoCV
    from dualfit.tuning.kernel_ridge_cv import KernelRidgeCV
    from dualfit.tuning.ridge_cv import RidgeCV
    from dualfit.tuning.svm_cv import SVCCV, SVRCV
    from dualfit.verification import verify

__version__ = "0.1.0"

# Names are imported on first use, because importing scikit-learn takes a second.
_HOMES = {
    "Certificate": "certificate",
    "ElasticNet": "estimators.elastic_net",
    "ElasticNetCV": "tuning.elastic_net_cv",
    "Lasso": "estimators.elastic_net",
    "LassoCV": "tuning.elastic_net_cv",
    "LinearRegression": "estimators.linear_regression",
    "LinearSVC": "estimators.linear_svc",
    "LinearSVR": "estimators.linear_svr",
    "KernelFunction": "rkhs",
    "KernelRidge": "estimators.kernel_ridge",
    "KernelRidgeCV": "tuning.kernel_ridge_cv",
    "NotSeparableError": "errors",
    "RKHS": "rkhs",
    "NuSVC": "estimators.svc",
    "NuSVR": "estimators.svr",
    "OneClassSVM": "estimators.one_class",
    "QuantileRegressor": "estimators.quantile",
    "Ridge": "estimators.ridge",
    "RidgeCV": "tuning.ridge_cv",
    "SVC": "estimators.svc",
    "SVCCV": "tuning.svm_cv",
    "SVR": "estimators.svr",
    "SVRCV": "tuning.svm_cv",
    "SmoothingSpline": "estimators.smoothing_spline",
    "Status": "certificate",
    "TableEncoder": "io.table_encoder",
    "enet_path": "estimators.paths",
    "lasso_path": "estimators.paths",
    "load": "io.model_file",
    "save": "io.model_file",
    "verify": "verification",
}
_PUBLIC_MODULES = ("kernels", "problems")

__all__ = [
    "RKHS",
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "Certificate",
    "ElasticNet",
    "ElasticNetCV",
    "KernelFunction",
    "KernelRidge",
    "KernelRidgeCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LinearSVR",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "SmoothingSpline",
    "Status",
    "TableEncoder",
    "enet_path",
    "lasso_path",
    "load",
    "save",
    "verify",
]

# Our dependencies need these, which cannot be imported once the main thread has ended.
import_module("concurrent.futures.process")
import_module("concurrent.futures.thread")


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]
