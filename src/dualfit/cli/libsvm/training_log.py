"""What `svm-train` prints about each problem that it solves, and the duality gap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dualfit.cli.libsvm.fitting import Fit
from dualfit.core.certificate import Certificate, Status
from dualfit.io.libsvm.model import file_sign
from dualfit.models.kernel_svm.programs import Settings
from dualfit.models.kernel_svm.tasks import SVMFit, SVMTask

# A multiplier this close to its bound is on it, but for the rounding of a rescaled model.
_ON_BOUND = 1 - 1e-12


def training_log(settings: Settings, fit: Fit) -> Iterator[str]:
    sign = file_sign(len(fit.model.labels))
    for task, result in zip(fit.tasks, fit.results, strict=True):
        yield from _one_problem(settings, task, result, rho=-sign * result.intercept)
    if len(fit.model.labels):
        yield f"Total nSV = {fit.model.sizes.sum()}"


def _one_problem(settings: Settings, task: SVMTask, result: SVMFit, rho: float) -> Iterator[str]:
    sizes, objective = np.abs(result.coefficients), -result.certificate.dual
    C = 1.0 if settings.kind == "OneClassSVM" else settings.C
    yield f"optimization finished, #iter = {result.iterations}"
    if settings.kind == "NuSVC":
        # The model is that of a C-SVC with this C, and LIBSVM gives the objective on its scale.
        C, objective = float(sizes.mean() / settings.nu), result.norm**2 / 2
        yield f"C = {C:f}"
    elif settings.kind == "NuSVR":
        errors = np.abs(task.y[task.merged.inverse] - result.decisions)
        free = errors[(sizes > 0) & (sizes < C * _ON_BOUND)]
        yield f"epsilon = {free.mean() if len(free) else np.quantile(errors, 1 - settings.nu):f}"
    elif settings.kind != "OneClassSVM" and not np.ptp(task.weights):
        yield f"nu = {sizes.mean() / (C * task.weights[0]):f}"
    yield f"obj = {objective:f}, rho = {rho:f}"
    bounded = np.count_nonzero(sizes >= C * task.weights * _ON_BOUND)
    yield f"nSV = {np.count_nonzero(sizes)}, nBSV = {bounded}"
    yield _gap(result.certificate)


def _gap(certificate: Certificate) -> str:
    """Figures and no verdict: the fit stopped by `-e`, whatever its gap."""
    if certificate.status is Status.NONCONVEX:
        return "no duality gap: the kernel is not known to be positive semidefinite"
    return (
        f"primal = {certificate.primal:.10g}, dual = {certificate.dual:.10g}, "
        f"relative gap = {certificate.relative_gap:.2g}"
    )
