"""The same fits with ``device="cuda"`` and on the CPU. Copies to the GPU are timed too.

Each fit has a time limit, and these keep the suite under eight minutes. Every answer is scored in
float64 by plain array code on the GPU, which shares nothing with dualfit's CUDA loops.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contestants import OURS
from benchmarks.datasets import SVC_SETS, Matrix, SVCSet
from benchmarks.objectives import Score, SVCAnswer, dense64, score_svc
from benchmarks.options import Options
from benchmarks.report import BLANK, Table
from benchmarks.timing import timed

BLOCK_VALUES = 2**26
RIDGE_ALPHA = 0.1
SHORT_RUN_SECONDS = 2.0  # such a fit is timed three times
WARM_UP_ROWS = 5000  # enough to compile the code of float32 and of conjugate gradients


class Job(NamedTuple):
    """``C`` is ``None`` for kernel ridge. ``limits`` has the seconds for each device that runs."""

    X: Matrix
    y: np.ndarray
    C: float | None
    gamma: float
    limits: dict[str, float]


def waves(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal columns, and a target of 20 random plane waves with a twenty-fifth as much noise."""
    rng = np.random.default_rng(0)
    frequencies = 1.2 / np.sqrt(columns) * rng.normal(size=(columns, 20))
    phases, X = rng.uniform(0, 2 * np.pi, 20), rng.normal(size=(rows, columns))
    signal = np.cos(X @ frequencies + phases).sum(axis=1)
    return X, (signal - signal.mean()) / signal.std() + 0.2 * rng.normal(size=rows)


def _public(load: Callable[[], SVCSet]) -> Job:
    return Job(*load(), {"cuda": 5, "cpu": 10})


def _classes(rows: int, **limits: float) -> Job:
    X, y = waves(rows, 18)
    return Job(X, np.where(y > 0, 1.0, -1.0), 1.0, 1 / 18, limits)


def _targets(rows: int, **limits: float) -> Job:
    return Job(*waves(rows, 8), None, 1 / 8, limits)


SETS = {name: partial(_public, load) for name, load in SVC_SETS.items()} | {
    "waves-250k": partial(_classes, 250_000, cuda=10, cpu=50),
    "waves-1000k": partial(_classes, 1_000_000, cuda=30),
    "ridge-waves-250k": partial(_targets, 250_000, cuda=15, cpu=50),
    "ridge-waves-1000k": partial(_targets, 1_000_000, cuda=130),
}


def run(options: Options) -> Iterator[Table]:
    from dualfit.core import devices

    if options.sweep or not options.contestants([OURS]):
        return
    try:
        device = devices.cuda()
    except (ImportError, ValueError) as reason:
        print(f"Skipped gpu: {reason}\n", flush=True)
        return
    rows = []
    for name, job in options.load(SETS):
        seconds, statuses = {}, {}
        for place in job.limits:
            seconds[place], model = measure(job, place)
            statuses[place] = status = str(model.certificate_.status)
            ratio, found = speed_up(seconds, statuses), score(job, model, device)
            errors = (f"{found.relative_gap:.1e}", f"{found.infeasibility:.0e}")
            rows.append([name, place, f"{seconds[place]:.3f}", ratio, status, *errors])
    header = ["Set", "Device", "Seconds", "CPU / GPU", "Status", "Rechecked gap", "Infeasibility"]
    yield Table("The GPU beside the CPU", header, rows)


def speed_up(seconds: dict[str, float], statuses: dict[str, str]) -> str:
    """Only a GPU's fit that finished has one. If the CPU's did not, it is a lower bound."""
    if "cpu" not in seconds or statuses["cuda"] != "optimal":
        return BLANK
    ratio = f"{seconds['cpu'] / seconds['cuda']:.1f}×"
    return ratio if statuses["cpu"] == "optimal" else f"over {ratio}"


def measure(job: Job, place: str) -> tuple[float, Any]:
    import dualfit

    model = dualfit.SVC(C=job.C) if job.C else dualfit.KernelRidge(RIDGE_ALPHA, kernel="rbf")
    model.set_params(gamma=job.gamma, device=place)
    some = np.random.default_rng(0).permutation(len(job.y))[:WARM_UP_ROWS]
    model.fit(job.X[some], job.y[some])
    fit = partial(model.set_params(time_limit=job.limits[place]).fit, job.X, job.y)
    seconds = timed(fit)[0]
    if seconds < SHORT_RUN_SECONDS:
        seconds = min(seconds, timed(fit)[0], timed(fit)[0])
    return seconds, model


def score(job: Job, model: Any, device: Any) -> Score:
    product = partial(rbf_product, device)
    if job.C:
        answer = SVCAnswer(model.support_, dense64(model.dual_coef_)[0], model.intercept_[0])
        return score_svc(SVCSet(job.X, job.y, job.C, job.gamma), answer, product)
    a = model.dual_coef_
    f = product(job.X, job.X, a, job.gamma)
    primal = np.square(job.y - f).sum() + RIDGE_ALPHA * a @ f
    return Score(primal, RIDGE_ALPHA * a @ (2 * job.y - f - RIDGE_ALPHA * a), 0.0)


def rbf_product(device: Any, X: Matrix, Z: Matrix, a: np.ndarray, gamma: float) -> np.ndarray:
    """Two more columns make each exponent one inner product."""
    X, Z = dense64(X), dense64(Z)
    left = np.column_stack([2 * X, -np.square(X).sum(axis=1), -np.ones(len(X))])
    right = np.column_stack([Z, np.ones(len(Z)), np.square(Z).sum(axis=1)])
    height = max(BLOCK_VALUES // len(Z), 1)
    with device.active() as xp:
        left, right, a = map(device.put, (gamma * left, right, a))
        blocks = (left[start : start + height] @ right.T for start in range(0, len(X), height))
        return device.get(xp.concat([xp.exp(block) @ a for block in blocks]))
