"""Fast convex learning in which every fit proves itself with a duality gap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dualfit.core.certificate import Certificate, Status
    from dualfit.core.errors import NotSeparableError
    from dualfit.io.model_file import load, save
    from dualfit.io.table_encoder import TableEncoder
    from dualfit.kernels.rkhs import RKHS, KernelFunction
    from dualfit.models.base.verify import verify
    from dualfit.models.elastic_net.cv import ElasticNetCV, LassoCV
    from dualfit.models.elastic_net.estimators import ElasticNet, Lasso
    from dualfit.models.elastic_net.paths import enet_path, lasso_path
    from dualfit.models.kernel_ridge.cv import KernelRidgeCV
    from dualfit.models.kernel_ridge.estimators import KernelRidge
    from dualfit.models.kernel_svm.cv import SVCCV, SVRCV
    from dualfit.models.kernel_svm.estimators.one_class import OneClassSVM
    from dualfit.models.kernel_svm.estimators.svc import SVC, NuSVC
    from dualfit.models.kernel_svm.estimators.svr import SVR, NuSVR
    from dualfit.models.least_squares.cv import RidgeCV
    from dualfit.models.least_squares.estimators.linear_regression import LinearRegression
    from dualfit.models.least_squares.estimators.ridge import Ridge
    from dualfit.models.piecewise.estimators.linear_svc import LinearSVC
    from dualfit.models.piecewise.estimators.linear_svr import LinearSVR
    from dualfit.models.piecewise.estimators.quantile import QuantileRegressor
    from dualfit.models.spline.estimators import SmoothingSpline

__version__ = "0.1.0"

# Names are imported on first use, because importing scikit-learn takes a second.
_HOMES = {
    "Certificate": "core.certificate",
    "ElasticNet": "models.elastic_net.estimators",
    "ElasticNetCV": "models.elastic_net.cv",
    "Lasso": "models.elastic_net.estimators",
    "LassoCV": "models.elastic_net.cv",
    "LinearRegression": "models.least_squares.estimators.linear_regression",
    "LinearSVC": "models.piecewise.estimators.linear_svc",
    "LinearSVR": "models.piecewise.estimators.linear_svr",
    "KernelFunction": "kernels.rkhs",
    "KernelRidge": "models.kernel_ridge.estimators",
    "KernelRidgeCV": "models.kernel_ridge.cv",
    "NotSeparableError": "core.errors",
    "RKHS": "kernels.rkhs",
    "NuSVC": "models.kernel_svm.estimators.svc",
    "NuSVR": "models.kernel_svm.estimators.svr",
    "OneClassSVM": "models.kernel_svm.estimators.one_class",
    "QuantileRegressor": "models.piecewise.estimators.quantile",
    "Ridge": "models.least_squares.estimators.ridge",
    "RidgeCV": "models.least_squares.cv",
    "SVC": "models.kernel_svm.estimators.svc",
    "SVCCV": "models.kernel_svm.cv",
    "SVR": "models.kernel_svm.estimators.svr",
    "SVRCV": "models.kernel_svm.cv",
    "SmoothingSpline": "models.spline.estimators",
    "Status": "core.certificate",
    "TableEncoder": "io.table_encoder",
    "enet_path": "models.elastic_net.paths",
    "lasso_path": "models.elastic_net.paths",
    "load": "io.model_file",
    "save": "io.model_file",
    "verify": "models.base.verify",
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
