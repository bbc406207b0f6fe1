"""Additive models against mgcv's REML and pyGAM's grid search, and on a million rows ``bam``."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count
from scipy import special
from sklearn.metrics import log_loss, mean_tweedie_deviance

from benchmarks.contestants import OURS, require
from benchmarks.datasets import MissingError, data_file
from benchmarks.fresh_fit import peak_memory
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import BLANK, Table, progress, speed_table
from benchmarks.timing import best_time

SCRIPT = Path(__file__).parents[1] / "peer_scripts" / "mgcv_fit.R"
LARGE = 1_000_000


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    offset: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.X.iloc[rows].copy(), self.y[rows].copy(), self.offset[rows].copy())


class Task(NamedTuple):
    """Each column's name begins with its kind of term."""

    family: str
    train: Rows
    test: Rows


class Result(NamedTuple):
    seconds: float
    peak_bytes: float
    df: float
    means: np.ndarray
    status: str = BLANK


def _task(family: str, table: pd.DataFrame, y: np.ndarray, offset=None, held_out=None) -> Task:
    """By default a random fifth is held out. Text becomes codes, which every library takes."""
    columns = {}
    for number, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column):
            columns[f"factor{number}"] = pd.factorize(column)[0].astype(float)
        else:
            columns[f"{'smooth' if column.nunique() > 10 else 'linear'}{number}"] = column * 1.0
    X = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})
    rows = Rows(X, np.asarray(y, float), np.zeros(len(y)) if offset is None else np.asarray(offset))
    order, held_out = np.random.default_rng(0).permutation(len(y)), held_out or len(y) // 5
    return Task(family, rows.take(order[held_out:]), rows.take(order[:held_out]))


def california() -> Task:
    table = pd.read_csv(data_file("tables/california_housing.csv.xz")).dropna()
    y = table.pop("median_house_value")
    return _task("gaussian", table, y / 1e5)


def default() -> Task:
    table = pd.read_csv(data_file("tables/default.csv"))
    y = table.pop("default")
    return _task("binomial", table, y == "Yes")


def claims() -> Task:
    table = pd.read_csv(data_file("tables/car_claims.csv.xz"))
    X = table[["veh_value", "veh_body", "veh_age", "gender", "area", "agecat"]]
    return _task("poisson", X, table.numclaims, np.log(table.exposure))


def waves(family: str) -> Task:
    """Ten uniform columns, with waves of ten lengths."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(LARGE + 20_000, 10))
    eta = np.sin(X * np.arange(1, 11)).sum(axis=1) / 2 - 1
    noise = rng.normal(size=len(X)) if family == "gaussian" else rng.logistic(size=len(X))
    y = eta + noise if family == "gaussian" else eta + noise > 0
    return _task(family, pd.DataFrame(X), y, held_out=20_000)


TABLES = {"california": california, "default": default, "car-claims": claims}
MILLIONS = {f"million-{family}": partial(waves, family) for family in ("gaussian", "binomial")}
SETS = TABLES | MILLIONS


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants, answers = options.contestants([OURS, "mgcv", "pygam"], _require), []
    for title, sets in [("Tables, against gam", TABLES), ("A million rows, against bam", MILLIONS)]:
        seconds: dict[str, dict[str, float]] = {}
        for name, task in options.load(sets):
            for contestant in contestants:
                if contestant == "pygam" and sets is MILLIONS:
                    continue
                found = _mgcv(task) if contestant == "mgcv" else isolated(measure, contestant, task)
                progress(f"{name}, {contestant}: {found.seconds:.3f} s")
                seconds.setdefault(name, {})[contestant] = found.seconds
                figures = [f"{deviance(task, found.means):.6f}", f"{found.df:.2f}"]
                peak = f"{found.peak_bytes / 1e6:.0f}"
                answers.append([name, contestant, *figures, peak, found.status])
        yield speed_table(title, seconds)
    header = ["Set", "Library", "Held-out deviance", "Degrees of freedom", "Peak (MB)", "Status"]
    yield Table("The answers", header, answers)


def deviance(task: Task, means: np.ndarray) -> float:
    if task.family == "binomial":
        return 2 * log_loss(task.test.y, means)
    return mean_tweedie_deviance(task.test.y, means, power=int(task.family == "poisson"))


def _require(contestant: str) -> None:
    if contestant != "mgcv":
        require(contestant)
    elif not shutil.which("Rscript"):
        raise MissingError("not installed; install Debian's r-cran-mgcv")


def measure(contestant: str, task: Task) -> Result:
    fit = partial(_ours if contestant == OURS else _pygam, task.family)
    fit(task.train.take(slice(3000)))
    seconds, model = best_time(lambda: fit(task.train))
    peak, (X, _, offset) = peak_memory(), task.test
    if contestant != OURS:
        means = model.predict_mu(X.to_numpy()) * np.exp(offset)
        return Result(seconds, peak, model.statistics_["edof"], means)
    if task.family == "binomial":
        means = special.expit(model.decision_function(X))
    else:
        means = model.predict(X, offset=offset)
    return Result(seconds, peak, 1 + model.df_.sum(), means, str(model.certificate_.status))


def _ours(family: str, rows: Rows):
    from dualfit import AdditiveClassifier, AdditiveRegressor

    model = AdditiveClassifier() if family == "binomial" else AdditiveRegressor(family)
    model.set_params(factors=[name for name in rows.X if name.startswith("factor")])
    return model.fit(rows.X, rows.y, offset=rows.offset if rows.offset.any() else None)


def _pygam(family: str, rows: Rows):
    """Ten basis functions for each curve, and its default grid: 11 values shared by all terms."""
    import pygam

    kinds = {"smooth": partial(pygam.s, n_splines=10), "linear": pygam.l, "factor": pygam.f}
    terms = reduce(add, (kinds[name[:6]](j) for j, name in enumerate(rows.X)))
    if family == "poisson":  # As rates, because PoissonGAM's search divides by an exposure twice.
        model, exposure = pygam.GAM(terms, distribution="poisson", link="log"), np.exp(rows.offset)
        return model.gridsearch(rows.X.to_numpy(), rows.y / exposure, exposure, progress=False)
    model = (pygam.LinearGAM if family == "gaussian" else pygam.LogisticGAM)(terms)
    return model.gridsearch(rows.X.to_numpy(), rows.y, progress=False)


def _mgcv(task: Task) -> Result:
    """The script reads and writes raw float64 files in its folder, and does its own timing."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "columns").write_text(",".join([*task.train.X, "y", "shift"]) + "\n")
        for part, rows in [("train", task.train), ("test", task.test)]:
            np.column_stack(rows).T.tofile(folder / part)
        method = "bam" if len(task.train.y) >= LARGE else "gam"
        command = ["Rscript", str(SCRIPT), task.family, method, str(cpu_count())]
        subprocess.run(command, cwd=folder, check=True)
        answer = np.fromfile(folder / "answer")
    return Result(*answer[:3], answer[3:])
