"""`dualfit-svm-train`"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from dualfit.cli.exit_status import ExitStatus
from dualfit.cli.libsvm.arguments import Arguments, number_or_word, warn
from dualfit.cli.libsvm.fitting import Fitter, Job
from dualfit.cli.libsvm.scores import laplace_note, squared_correlation, squared_error
from dualfit.cli.libsvm.training_log import training_log
from dualfit.core.arrays import Floats
from dualfit.core.parameters import require_integer, require_number
from dualfit.core.workers import Workers
from dualfit.io.files import check_output
from dualfit.io.libsvm import read_libsvm, widened
from dualfit.io.libsvm.model import KERNELS, KINDS, serials, whole
from dualfit.io.libsvm.model_format import write_model
from dualfit.kernels import Precomputed
from dualfit.models.kernel_svm.programs import Settings

USAGE = """\
Usage: dualfit-svm-train [options] DATA [MODEL]

Fits an SVM to a LIBSVM file. MODEL is by default DATA's name plus .model, in this folder.

  -s TYPE     0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
  -t KERNEL   0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
  -d DEGREE   of the polynomial kernel (3)
  -g GAMMA    of the polynomial, RBF and sigmoid kernels (1 / the largest index)
  -r COEF0    of the polynomial and sigmoid kernels (0)
  -c C        the cost of slack, for types 0, 3 and 4 (1)
  -n NU       for types 1, 2 and 4 (0.5)
  -p EPSILON  half the width of the tube, for type 3 (0.1)
  -m MB       memory for kernel values (100)
  -e LIMIT    stop once no optimality condition is violated by more than this (0.001)
  -h 0|1      accepted; the solver decides for itself when to shrink
  -b 0|1      fit probabilities too (0)
  -wLABEL W   multiply C by W for that class, as in -w-1 5
  -v FOLDS    print a cross-validated score, and write no model
  -q          print no log
"""
_ARITY = {f"-{letter}": 1 for letter in "stdgrcnpmehbwv"} | {"-q": 0}


def main(words: Sequence[str]) -> ExitStatus:
    given = Arguments(words, USAGE, _ARITY, files=range(1, 3))
    path, folds = Path(given.files[0]), given.integer("-v", 0, at_least=2)
    output = Path(given.files[1] if len(given.files) > 1 else f"{path.name}.model")
    if not folds:
        check_output(output, path)
    X, y = read_libsvm(path, first_index=0)
    job = _job(given, largest_index=X.shape[1] - 1)
    _check_data(job, X, y, path)
    with Workers() as workers:
        fitter = Fitter(job, widened(X, 1), y, workers)
        if folds:
            if folds > len(y):
                warn(f"-v {folds} exceeds the {len(y)} rows, so each row is a fold")
            _print_scores(job, y, fitter.cross_validate(folds))
        else:
            log = _train(job, fitter, len(y), output)
            if "-q" not in given:
                print(*log, sep="\n")
    if fitter.worst <= job.violation:
        return ExitStatus.DONE
    warn(
        f"the fit stalled with a violation of {fitter.worst:.3g}, above -e {job.violation:g}. "
        "Scale the data, lower -c, or raise -e."
    )
    return ExitStatus.NOT_CERTIFIED


def _job(given: Arguments, largest_index: int) -> Job:
    kind = list(KINDS.values())[given.choice("-s", 0, len(KINDS))]
    family: Any = list(KERNELS.values())[given.choice("-t", 2, len(KERNELS))]
    params = {
        "degree": given.integer("-d", 3),
        "gamma": given.number("-g", at_least=0) or 1 / max(largest_index, 1),
        "coef0": given.number("-r"),
    }
    # As in LIBSVM, a number that this type does not use may be anything.
    C = given.number("-c", 1.0, above=0 if kind in ("SVC", "SVR", "NuSVR") else None)
    nu = given.number("-n", 0.5, **({} if kind in ("SVC", "SVR") else {"above": 0, "at_most": 1}))
    epsilon = given.number("-p", 0.1, at_least=0 if kind == "SVR" else None)
    given.choice("-h", 1, 2)
    if (probability := bool(given.choice("-b", 0, 2))) and kind == "OneClassSVM":
        raise ValueError("a one-class SVM has no probabilities: leave out -b 1")
    return Job(
        Settings(kind, C, nu, epsilon),
        family(*(params[field.name] for field in fields(family))),
        given.number("-e", 1e-3, above=0),
        given.number("-m", 100.0, above=0),
        probability,
        _weights(given, kind),
    )


def _weights(given: Arguments, kind: str) -> dict[float, float]:
    weights: dict[float, float] = {}
    for option, values in given.options:
        if option.startswith("-w"):
            label = require_integer(f"the label in {option}", number_or_word(option[2:]))
            weight = require_number(option, number_or_word(values[0]), above=0)
            weights[label] = weights.get(label, 1.0) * weight
    if weights and kind != "SVC":
        warn("-w has no effect: it applies only to C-SVC (-s 0)")
        return {}
    return weights


def _check_data(job: Job, X: sparse.csr_matrix, y: Floats, path: Path) -> None:
    if isinstance(job.kernel, Precomputed):
        numbers = serials(X)
        if not (valid := whole(numbers, 1) & (numbers < X.shape[1])).all():
            raise ValueError(
                f"{path}, row {valid.argmin() + 1}: with -t 4 each row must start with 0:N, "
                "where N is the index at which all rows hold their kernel value with this one"
            )
    if job.classifies:
        if not (valid := whole(y)).all():
            raise ValueError(
                f"{path}, row {valid.argmin() + 1}: a class must be a whole number of up to 32 "
                f"bits, not {y[valid.argmin()]:.15g}. For regression, use -s 3 or -s 4."
            )
        if not np.ptp(y):
            warn(f"{path} has only one class, so the model always predicts {y[0]:.0f}")
    for label in job.weights.keys() - set(y.tolist()):
        warn(f"-w{label} has no effect: {path} has no such class")


def _train(job: Job, fitter: Fitter, rows: int, output: Path) -> list[str]:
    fit = fitter.fit(np.arange(rows))
    model, log = fit.model, list(training_log(job.settings, fit))
    if job.probability and job.regresses:
        model = replace(model, prob_a=np.array([fitter.laplace_scale()]))
        log.append(laplace_note(model.prob_a[0]))
    write_model(model, output)
    return log


def _print_scores(job: Job, y: Floats, predicted: Floats) -> None:
    if job.regresses:
        print(f"Cross Validation Mean squared error = {squared_error(y, predicted):g}")
        correlation = squared_correlation(y, predicted)
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.sum(predicted == y) / len(y):g}%")
