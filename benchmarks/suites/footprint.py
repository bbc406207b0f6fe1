"""The processor time of a whole process in a new installation, and dualfit's peak memory.

Beside `heart_scale`, `--sets` may name the estimators to start.
"""

import os
import resource
import subprocess
import tempfile
import venv
from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import geometric_mean

from scipy import sparse

from benchmarks.contestants import OURS
from benchmarks.datasets import SVC_SETS, Matrix, data_file
from benchmarks.fresh_fit import fit_svc
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress
from benchmarks.timing import timed
from dualfit.models import SPECS

START_UP_SETS = {"heart_scale": lambda: data_file("libsvm/heart_scale")}
SETS = START_UP_SETS | SVC_SETS | dict.fromkeys(spec.name for spec in SPECS.values())

MB = 1e6
CACHE_SIZE = 200
BASE_MB, DATA_COPIES = 600, 3  # the promised limit on peak memory at that cache size
EACH, MEAN, TOOL_SECONDS = 1.3, 1.1, 0.7  # the promised limits on a whole process
REPEATS = 3

PROGRAM = """
import sys
import numpy as np
{}
random = np.random.default_rng(0)
X = random.normal(size=(600, {columns}))
y = X[:, :3].sum(axis=1) + random.normal(size=600)
model.fit(X, {target}).predict(X)
assert "numba" not in sys.modules
"""
GRID = "[0.1, 1, 10]", "[0.01, 0.1]"
SEARCHED = {"SVCCV": "C", "SVRCV": "C", "KernelRidgeCV": "alpha"}
SPLINE = """
from sklearn.linear_model import {0}
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
model = make_pipeline(SplineTransformer({1}), {0}())
"""
SPLINES = {
    "SmoothingSpline": SPLINE.format("RidgeCV", 20),
    "AdditiveRegressor": SPLINE.format("RidgeCV", 8),
    "AdditiveClassifier": SPLINE.format("LogisticRegressionCV", 8),
}


def run(options: Options) -> Iterator[Table]:
    if options.sweep or not options.contestants([OURS]):
        return
    for _, path in options.load(START_UP_SETS):
        with tempfile.TemporaryDirectory() as folder:
            yield install(Path(folder))
            yield first_processes(Path(folder), options.sets)
            yield tools(Path(folder), path)
    with tempfile.TemporaryDirectory() as empty_folder:
        yield _memory(options, {"NUMBA_CACHE_DIR": empty_folder})


def install(folder: Path) -> Table:
    """Build the wheel, and install it in a new environment there."""
    venv.create(folder, with_pip=True)
    checkout = Path(__file__).resolve().parents[2]
    build = ("pip", "wheel", "--quiet", "--no-deps", checkout)
    seconds, used = timed(lambda: _seconds(folder, *build))
    (wheel,) = folder.glob("*.whl")
    _seconds(folder, "pip", "install", "--quiet", wheel)
    row = [f"{seconds:.0f}", f"{used:.0f}", f"{wheel.stat().st_size / MB:.1f}"]
    return Table("Building the wheel", ["Seconds", "Processor seconds", "Size (MB)"], [row])


def first_processes(folder: Path, names: Collection[str]) -> Table:
    rows, ratios = [], []
    for spec in [spec for spec in SPECS.values() if spec.name in names] or SPECS.values():
        data = {
            "columns": 1 if spec.traits.one_column else 10,
            "target": _target(spec.name, spec.task),
        }
        programs = [PROGRAM.format(model, **data) for model in _models(spec.name)]
        runs = [[_seconds(folder, "python", "-c", p) for p in programs] for _ in range(REPEATS)]
        ours, theirs = map(min, zip(*runs, strict=True))
        ratios.append(ours / theirs)
        progress(f"{spec.name}: {ratios[-1]:.2f}")
        rows.append([spec.name, f"{ours:.2f}", f"{theirs:.2f}", *_against(ratios[-1], EACH, ".2f")])
    rows.append(["geometric mean", "", "", *_against(geometric_mean(ratios), MEAN, ".2f")])
    header = ["Estimator", "dualfit (s)", "scikit-learn (s)", "Ratio", "Limit", "Met"]
    return Table("A process that imports, fits and predicts 600 rows", header, rows)


def _target(name: str, task: str) -> str:
    if name.startswith(("Poisson", "Gamma", "Tweedie")):
        return "np.exp(y / 3)"
    if name.startswith("MultiTask"):
        return "y[:, None] + X[:, :3]"
    return "y > 0" if task == "classification" else "y"


def _models(name: str) -> tuple[str, str]:
    """The lines that make our model, and those for scikit-learn's or its nearest."""
    ours, plain = f"from dualfit import {name}; model = {name}", name.removesuffix("CV")
    home = "svm" if "SV" in name else "kernel_ridge" if "Kernel" in name else "linear_model"
    home = "gaussian_process" if name == "GaussianProcessRegressor" else home
    if name == "TweedieRegressorCV":
        return f"{ours}(power=1.5, alphas={GRID[0]})", (
            f"from sklearn.{home} import {plain}; from sklearn.model_selection import GridSearchCV"
            f"; model = GridSearchCV({plain}(power=1.5), dict(alpha={GRID[0]}))"
        )
    if penalty := SEARCHED.get(name):
        grid = f"dict({penalty}={GRID[0]}, gamma={GRID[1]})"
        return f"{ours}({penalty}s={GRID[0]}, gammas={GRID[1]}, kernel='rbf')", (
            f"from sklearn.{home} import {plain}; from sklearn.model_selection import GridSearchCV"
            f"; model = GridSearchCV({plain}(kernel='rbf'), {grid})"
        )
    theirs = f"from sklearn.{home} import {name}; model = {name}()"
    return f"{ours}()", SPLINES.get(name, theirs)


def tools(folder: Path, data: Path) -> Table:
    rows = []
    for tool, *words in (("train", data, "m"), ("predict", data, "m", "out"), ("scale", data)):
        best = min(_seconds(folder, f"dualfit-svm-{tool}", *words) for _ in range(REPEATS))
        rows.append([f"dualfit-svm-{tool}", *_against(best, TOOL_SECONDS, ".2f")])
    return Table(f"LIBSVM's tools on {data.name}", ["Tool", "Seconds", "Limit", "Met"], rows)


def _seconds(folder: Path, program: str, *arguments: object) -> float:
    """The processor time of one of that environment's programs. Each run is like the first: its
    cache of loops is empty, and it leaves no bytecode."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    command = [folder / "bin" / program, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:
        env |= {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": "1"}
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _memory(options: Options, env: dict[str, str]) -> Table:
    """Code that no earlier fit needed is compiled in the measured process, and counts."""
    rows = []
    for name, (X, y, C, gamma) in options.load(SVC_SETS):
        params = {"C": C, "gamma": gamma, "cache_size": CACHE_SIZE}
        peak = isolated(fit_svc, X, y, params, env=env) / MB
        progress(f"{name}: peak {peak:.0f} MB")
        data = stored_bytes(X) / MB
        rows.append(
            [name, f"{data:.1f}", *_against(peak, round(BASE_MB + DATA_COPIES * data), ".0f")]
        )
    header = ["Set", "Data (MB)", "Peak (MB)", "Limit (MB)", "Met"]
    return Table(f"Peak resident memory of SVC(cache_size={CACHE_SIZE}).fit", header, rows)


def stored_bytes(X: Matrix) -> int:
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes


def _against(value: float, limit: float, spec: str) -> list[str]:
    return [f"{value:{spec}}", f"{limit:.4g}", "yes" if value < limit else "NO"]
