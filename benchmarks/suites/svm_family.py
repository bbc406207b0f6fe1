"""The other kernel SVMs, many classes, probabilities, and data that nobody scaled.

Every answer is scored by `dualfit.verify`, which takes scikit-learn's models too.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss

import dualfit
from benchmarks import datasets
from benchmarks.contestants import OURS, estimator_class, own_code_only
from benchmarks.datasets import Labelled, Matrix, dense_libsvm, libsvm, standardise
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import best_time, timed, warm_up_rows

PEER_CACHE_SIZE = 2000


class Job(NamedTuple):
    estimator: str
    params: dict[str, Any]
    X: Matrix
    y: np.ndarray


def _regression(name: str) -> Labelled:
    X, y = datasets.table("kin40k.csv.xz", "y") if name == "kin40k" else dense_libsvm(f"{name}.xz")
    return standardise(X), standardise(y)


def _ten_classes() -> Labelled:
    images, classes = datasets.fashion_mnist()
    return images[:20_000] / 255.0, classes[:20_000]


def _usps_split() -> tuple[Labelled, Labelled]:
    X, y = dense_libsvm("usps.xz")
    return (X[:5000], y[:5000]), (X[5000:], y[5000:])


def _a9a_split() -> tuple[Labelled, Labelled]:
    (X, y), (X_test, y_test) = libsvm("a9a.xz"), libsvm("a9a.t.xz")
    X_test.resize(len(y_test), X.shape[1])
    return (X[:10_000], y[:10_000]), (X_test, y_test)


REGRESSION = {
    f"svr-{name}": lambda name=name: Job("SVR", {}, *_regression(name))
    for name in ("cadata", "cpusmall", "kin40k")
}
OTHERS = {
    "nu-svr-cadata": lambda: Job("NuSVR", {}, *_regression("cadata")),
    "nu-svc-letter": lambda: Job("NuSVC", {"nu": 0.1}, *datasets.svc_set("letter")[:2]),
    "one-class-cod-rna": lambda: Job("OneClassSVM", {"nu": 0.1}, *datasets.svc_set("cod-rna")[:2]),
}
MANY_CLASSES = {
    "usps": lambda: Job("SVC", {"C": 10}, *dense_libsvm("usps.xz")),
    "letter-26": lambda: Job("SVC", {"C": 10}, *dense_libsvm("letter.scale.xz")),
    "fashion-10": lambda: Job("SVC", {"C": 10}, *_ten_classes()),
}
PROBABILITIES = {"probability-a9a": _a9a_split, "probability-usps": _usps_split}
UNSCALED = {
    "unscaled-svmguide1": lambda: Job("SVC", {}, *dense_libsvm("svmguide1")),
    "unscaled-cpusmall": lambda: Job("SVR", {}, *dense_libsvm("cpusmall.xz")),
    "unscaled-cadata": lambda: Job("SVR", {}, *dense_libsvm("cadata.xz")),
}
SETS = REGRESSION | OTHERS | MANY_CLASSES | PROBABILITIES | UNSCALED


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants = options.contestants([OURS, "sklearn"])
    gaps = []
    groups = {
        "SVR": REGRESSION,
        "The nu and one-class models": OTHERS,
        "Many classes": MANY_CLASSES,
    }
    for title, jobs in groups.items():
        seconds: dict[str, dict[str, float]] = {}
        others = options.contestants(["intelex"]) if jobs is MANY_CLASSES else []
        for name, job in options.load(jobs):
            for contestant in contestants + others:
                taken, found = isolated(measure, contestant, job)
                progress(f"{name}, {contestant}: fit in {taken:.3f} s")
                seconds.setdefault(name, {})[contestant] = taken
                gaps.append([name, contestant, f"{found.primal:.8g}", f"{found.relative_gap:.1e}"])
        yield speed_table(f"{title}: fit", seconds)
    yield Table("The answers", ["Set", "Library", "Primal", "Relative gap"], gaps)

    rows = [
        [name, contestant, *isolated(calibrate, contestant, *split)]
        for name, split in options.load(PROBABILITIES)
        for contestant in contestants
    ]
    yield Table("SVC(probability=True)", ["Set", "Library", "Seconds", "Test log loss"], rows)
    if OURS in contestants:
        rows = [row for name, job in options.load(UNSCALED) for row in _unscaled(name, job)]
        header = ["Set", "Kernel", "C", "Seconds", "Status", "Relative gap"]
        yield Table("dualfit on unscaled columns", header, rows)


def measure(contestant: str, job: Job) -> tuple[float, dualfit.Certificate]:
    given = job._replace(X=job.X.astype(np.float32)) if contestant == "intelex" else job
    model = _warmed_up(contestant, given)
    with own_code_only(contestant):
        seconds, _ = best_time(lambda: model.fit(given.X, given.y))
    return seconds, dualfit.verify(model, given.X, given.y)


def calibrate(contestant: str, train: Labelled, test: Labelled) -> list[str]:
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn is retiring the parameter
    model = _warmed_up(contestant, Job("SVC", {"probability": True, "random_state": 0}, *train))
    seconds, _ = timed(lambda: model.fit(*train))
    return [f"{seconds:.2f}", f"{log_loss(test[1], model.predict_proba(test[0])):.4f}"]


def _unscaled(name: str, job: Job) -> Iterator[list[str]]:
    for kernel in ("linear", "rbf", "poly"):
        for C in (1, 1000):
            model = _warmed_up(OURS, job._replace(params={"kernel": kernel})).set_params(C=C)
            seconds, _ = timed(lambda model=model: model.fit(job.X, job.y))
            progress(f"{name}, {kernel}, C={C}: fit in {seconds:.3f} s")
            status, gap = model.certificate_.status, model.certificate_.relative_gap
            yield [name, kernel, str(C), f"{seconds:.2f}", status, f"{gap:.1e}"]


def _warmed_up(contestant: str, job: Job) -> Any:
    model = estimator_class(contestant, "svm", job.estimator)(**job.params)
    if contestant != OURS:
        model.set_params(cache_size=PEER_CACHE_SIZE)
    rows = warm_up_rows(len(job.y))
    return model.fit(job.X[rows], job.y[rows])
