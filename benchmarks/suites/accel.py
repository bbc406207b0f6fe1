"""Ten scikit-learn scripts as whole processes, with and without `python -m dualfit.accel`."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.contestants import OURS
from benchmarks.datasets import data_file
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.timing import timed

SCRIPTS = Path(__file__).parents[1] / "accel_scripts"
FLAGS = {OURS: ["-m", "dualfit.accel", "--verbose"], "sklearn": []}
_DATA = {
    "housing_svr": ["tables/california_housing.csv.xz"],
    "letters_svc": ["tables/letter_recognition.csv.xz"],
    "robot_process": ["tables/kin40k.csv.xz"],
    "genes_lasso": ["wide/riboflavin.csv.xz"],
    "abalone_quantiles": ["libsvm/abalone.xz"],
    "census_logistic": ["libsvm/a9a.xz"],
    "pages_linear_svc": ["libsvm/w8a.xz"],
    "claims_poisson": ["tables/car_claims.csv.xz"],
    "digits_search": [],
    "iris_models": [],
}
SETS = {name: lambda files=files: list(map(data_file, files)) for name, files in _DATA.items()}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    seconds: dict[str, dict[str, float]] = {}
    answers = []
    for name, files in options.load(SETS):
        for contestant in options.contestants(FLAGS):
            line = [sys.executable, *FLAGS[contestant], SCRIPTS / f"{name}.py", *files]
            process = partial(subprocess.run, line, capture_output=True, text=True, check=True)
            taken, done = timed(process)
            seconds.setdefault(name, {})[contestant] = taken
            progress(f"{name}, {contestant}: {taken:.2f} s")
            went = [done.stderr.count(f"went to {where}") for where in (OURS, "scikit-learn")]
            fits = f"{went[0]} of {sum(went)}" if contestant == OURS else ""
            answers.append([name, contestant, done.stdout.strip(), fits])
    yield speed_table("Whole processes", seconds)
    yield Table("What they print", ["Script", "Solvers", "Output", "Fits by dualfit"], answers)
