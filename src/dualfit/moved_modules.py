"""Modules that released pickles and programs name, and where their contents are now.

A public class pickles under `dualfit` itself. Add a line when any other pickled class moves.
"""

from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "errors": "core.errors",
    "estimators.elastic_net": "models.elastic_net.estimators",
    "estimators.kernel_ridge": "models.kernel_ridge.estimators",
    "estimators.linear_regression": "models.least_squares.estimators.linear_regression",
    "estimators.linear_svc": "models.piecewise.estimators.linear_svc",
    "estimators.linear_svr": "models.piecewise.estimators.linear_svr",
    "estimators.one_class": "models.kernel_svm.estimators.one_class",
    "estimators.paths": "models.elastic_net.paths",
    "estimators.quantile": "models.piecewise.estimators.quantile",
    "estimators.ridge": "models.least_squares.estimators.ridge",
    "estimators.smoothing_spline": "models.spline.estimators",
    "estimators.svc": "models.kernel_svm.estimators.svc",
    "estimators.svr": "models.kernel_svm.estimators.svr",
    "formulation.kernel_choice": "kernels.by_name",
    "inference.covariance": "models.least_squares.inference.covariance",
    "inference.least_squares": "models.least_squares.inference.standard_errors",
    "inference.summary": "models.least_squares.inference.summary",
    "problems.aliases": "models.least_squares.aliased_columns",
    "problems.basis": "models.base.linear.basis",
    "problems.box_qp": "models.kernel_svm.problem",
    "problems.design": "operators.design.protocol",
    "problems.elastic_net": "models.elastic_net.problem",
    "problems.gram": "operators.gram.protocol",
    "problems.kernel_ridge": "models.kernel_ridge.problem",
    "problems.least_squares": "models.least_squares.problem",
    "problems.piecewise": "models.piecewise.problem",
    "problems.piecewise_loss": "models.piecewise.loss",
    "problems.plain_design": "operators.design.plain",
    "problems.spline": "models.spline.problem",
    "problems.spline_curve": "models.spline.curve",
    "rkhs": "kernels.rkhs",
    "tuning.elastic_net_cv": "models.elastic_net.cv",
    "tuning.kernel_ridge_cv": "models.kernel_ridge.cv",
    "tuning.ridge_cv": "models.least_squares.cv",
    "tuning.svm_cv": "models.kernel_svm.cv",
    "verification": "models.base.verify",
}
_PACKAGES = {name.partition(".")[0] for name in MOVED} - {"problems"}


class MovedModules:
    """An import hook. An old module is an empty one that looks each name up in the new."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        if package == "dualfit" and (rest in MOVED or rest in _PACKAGES):
            return ModuleSpec(name, self, is_package=rest in _PACKAGES)  # type: ignore[arg-type]
        return None

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if home := MOVED.get(module.__name__.partition(".")[2]):
            vars(module)["__getattr__"] = partial(getattr, import_module(f"dualfit.{home}"))
