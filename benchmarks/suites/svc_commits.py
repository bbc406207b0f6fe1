"""``SVC`` beside an earlier commit's, on one core and on two.

``DUALFIT_COMMIT`` names that commit. The machine's speed drifts, so both sides take turns.
"""

import io
import math
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.datasets import SVC_SETS, MissingError, SVCSet
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress
from benchmarks.timing import timed, warm_up_rows

ROOT = Path(__file__).resolve().parents[2]
COMMIT = "4917a1f"
ROWS = {"letter": 5000, "fashion": 3000, "a9a": 6000, "w8a": 8000, "ijcnn1": 7000, "cod-rna": 4000}
CORES = (1, 2)
TURNS = 2
SECONDS_PER_TURN = 1.0  # of fits on all numbers of cores, but at least two of each


def _sample(name: str, rows: int) -> SVCSet:
    X, y, C, gamma = SVC_SETS[name]()
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    return SVCSet(X[chosen], y[chosen], C, gamma)


SAMPLES = {f"{name}-{rows}": partial(_sample, name, rows) for name, rows in ROWS.items()}
SETS = SVC_SETS | SAMPLES


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    commit = os.environ.get("DUALFIT_COMMIT", COMMIT)
    with tempfile.TemporaryDirectory() as folder:
        try:
            sources = (ROOT / "src", sources_of(commit, Path(folder)))
        except MissingError as reason:
            print(f"Skipped svc_commits: {reason}\n", flush=True)
            return
        for title, sets in (("whole sets", SVC_SETS), ("3,000 to 8,000 rows", SAMPLES)):
            seconds = {}
            for name, problem in options.load(sets):
                turns = [
                    [isolated(measure, problem, at, env={"PYTHONPATH": str(at)}) for at in sources]
                    for _ in range(TURNS)
                ]
                seconds[name] = np.min(turns, axis=0)
                progress(f"{name}: fits in {seconds[name].round(3).tolist()} s")
            yield table(f"SVC.fit beside {commit}: {title}", seconds)


def sources_of(commit: str, folder: Path) -> Path:
    """That commit's ``src``, written into ``folder``."""
    try:
        command = ["git", "archive", commit, "src"]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        raise MissingError(f"git has no {commit}; set DUALFIT_COMMIT to one it has") from None
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def measure(problem: SVCSet, sources: Path) -> list[float]:
    """The best seconds for each of ``CORES``, by the dualfit in ``sources``."""
    import dualfit

    if not Path(dualfit.__file__).is_relative_to(sources):
        raise RuntimeError(f"Python imported {dualfit.__file__}, which is not in {sources}")
    X, y, C, gamma = problem
    models = [dualfit.SVC(C=C, gamma=gamma, n_jobs=cores) for cores in CORES]
    rows = warm_up_rows(len(y))
    models[-1].fit(X[rows], y[rows])
    best, spent, repeats = [math.inf] * len(CORES), 0.0, 0
    while spent < SECONDS_PER_TURN or repeats < 2:
        for k, model in enumerate(models):
            seconds, _ = timed(partial(model.fit, X, y))
            if model.certificate_.status != "optimal":
                raise RuntimeError(f"The fit by {sources} ended {model.certificate_.status}")
            best[k], spent = min(best[k], seconds), spent + seconds
        repeats += 1
    return best


def table(title: str, seconds: dict[str, np.ndarray]) -> Table:
    """From each set's seconds, for this tree and then the commit, on one core and then two."""
    header = ["Set", "Now, 1 core (s)", "Now, 2 (s)", "Then, 1 core (s)", "Then, 2 (s)"]
    header += ["Then / now, 1 core", "Then / now, 2", "1 core / 2, now", "1 core / 2, then"]
    ratios = {name: [*(t[1] / t[0]), *(t[:, 0] / t[:, 1])] for name, t in seconds.items()}
    rows = [
        [name, *(f"{value:.3f}" for value in t.flat), *(f"{value:.2f}×" for value in ratios[name])]
        for name, t in seconds.items()
    ]
    if rows:
        means = map(geometric_mean, zip(*ratios.values(), strict=True))
        rows.append(["geometric mean", *[""] * 4, *(f"{value:.2f}×" for value in means)])
    return Table(title, header, rows)
