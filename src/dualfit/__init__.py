"""Fast convex learning in which every fit proves itself with a duality gap."""

import sys
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from dualfit.interop.skl2onnx_hook import install as _teach_skl2onnx
from dualfit.models import FUNCTIONS as _FUNCTIONS, SPECS as _SPECS
from dualfit.moved_modules import MovedModules as _MovedModules

if TYPE_CHECKING:  # For editors and type checkers, which cannot follow `__getattr__`.
    from dualfit.accel import patch_sklearn as patch_sklearn, unpatch_sklearn as unpatch_sklearn
    from dualfit.core.certificate import Certificate as Certificate, Status as Status
    from dualfit.core.errors import NotSeparableError as NotSeparableError
    from dualfit.interop.compact import compact as compact
    from dualfit.interop.counterparts import as_sklearn as as_sklearn
    from dualfit.io.model_file import load as load, save as save
    from dualfit.io.table_encoder import TableEncoder as TableEncoder
    from dualfit.kernels.rkhs import RKHS as RKHS, KernelFunction as KernelFunction
    from dualfit.models.additive.estimators.classifier import (
        AdditiveClassifier as AdditiveClassifier,
    )
    from dualfit.models.additive.estimators.regressor import AdditiveRegressor as AdditiveRegressor
    from dualfit.models.base.verify import verify as verify
    from dualfit.models.elastic_net.cv import ElasticNetCV as ElasticNetCV, LassoCV as LassoCV
    from dualfit.models.elastic_net.estimators import ElasticNet as ElasticNet, Lasso as Lasso
    from dualfit.models.elastic_net.multi_task.cv import (
        MultiTaskElasticNetCV as MultiTaskElasticNetCV,
        MultiTaskLassoCV as MultiTaskLassoCV,
    )
    from dualfit.models.elastic_net.multi_task.estimators import (
        MultiTaskElasticNet as MultiTaskElasticNet,
        MultiTaskLasso as MultiTaskLasso,
    )
    from dualfit.models.elastic_net.paths import enet_path as enet_path, lasso_path as lasso_path
    from dualfit.models.gaussian_process.estimators import (
        GaussianProcessRegressor as GaussianProcessRegressor,
    )
    from dualfit.models.glm.cv.logistic import LogisticRegressionCV as LogisticRegressionCV
    from dualfit.models.glm.cv.tweedie import TweedieRegressorCV as TweedieRegressorCV
    from dualfit.models.glm.estimators.logistic import LogisticRegression as LogisticRegression
    from dualfit.models.glm.estimators.regressors import (
        GammaRegressor as GammaRegressor,
        PoissonRegressor as PoissonRegressor,
        TweedieRegressor as TweedieRegressor,
    )
    from dualfit.models.glm.paths import glm_path as glm_path
    from dualfit.models.kernel_ridge.cv import KernelRidgeCV as KernelRidgeCV
    from dualfit.models.kernel_ridge.estimators import KernelRidge as KernelRidge
    from dualfit.models.kernel_svm.cv import SVCCV as SVCCV, SVRCV as SVRCV
    from dualfit.models.kernel_svm.estimators.one_class import OneClassSVM as OneClassSVM
    from dualfit.models.kernel_svm.estimators.svc import SVC as SVC, NuSVC as NuSVC
    from dualfit.models.kernel_svm.estimators.svr import SVR as SVR, NuSVR as NuSVR
    from dualfit.models.least_squares.classifier_cv import RidgeClassifierCV as RidgeClassifierCV
    from dualfit.models.least_squares.cv import RidgeCV as RidgeCV
    from dualfit.models.least_squares.estimators.linear_regression import (
        LinearRegression as LinearRegression,
    )
    from dualfit.models.least_squares.estimators.ridge import Ridge as Ridge
    from dualfit.models.least_squares.estimators.ridge_classifier import (
        RidgeClassifier as RidgeClassifier,
    )
    from dualfit.models.piecewise.estimators.huber import HuberRegressor as HuberRegressor
    from dualfit.models.piecewise.estimators.linear_svc import LinearSVC as LinearSVC
    from dualfit.models.piecewise.estimators.linear_svr import LinearSVR as LinearSVR
    from dualfit.models.piecewise.estimators.quantile import QuantileRegressor as QuantileRegressor
    from dualfit.models.spline.estimators import SmoothingSpline as SmoothingSpline

__version__ = "0.1.0"

# Names are imported on first use, because importing scikit-learn takes a second.
_PATHS = {
    path.partition(":")[2]: path
    for path in (
        *(spec.path for spec in _SPECS.values()),
        *_FUNCTIONS,
        "dualfit.accel:patch_sklearn",
        "dualfit.accel:unpatch_sklearn",
        "dualfit.core.certificate:Certificate",
        "dualfit.core.certificate:Status",
        "dualfit.core.errors:NotSeparableError",
        "dualfit.interop.compact:compact",
        "dualfit.interop.counterparts:as_sklearn",
        "dualfit.io.model_file:load",
        "dualfit.io.model_file:save",
        "dualfit.io.table_encoder:TableEncoder",
        "dualfit.kernels.rkhs:KernelFunction",
        "dualfit.kernels.rkhs:RKHS",
        "dualfit.models.base.verify:verify",
    )
}
_PUBLIC_MODULES = ("certificate", "kernels", "problems", "stopping")

__all__ = sorted(_PATHS)

sys.meta_path.append(_MovedModules())
_teach_skl2onnx()
# Our dependencies need these, which cannot be imported once the main thread has ended.
import_module("concurrent.futures.process")
import_module("concurrent.futures.thread")


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _PATHS:
        return resolve_name(_PATHS[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]
