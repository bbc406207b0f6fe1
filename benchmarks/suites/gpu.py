"""The same fits with ``device="cuda"`` and on the CPU, on generated rows. Copies are timed too."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.contestants import OURS
from benchmarks.options import Options
from benchmarks.report import Table
from benchmarks.timing import WARM_UP_ROWS, best_time


def problem(model: str, rows: int, **params: object) -> tuple[object, np.ndarray, np.ndarray]:
    import dualfit

    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 100))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=rows)
    return getattr(dualfit, model)(**params), X, y > 0 if model == "SVC" else y


SETS = {
    "gpu-svc": partial(problem, "SVC", 50_000),
    "gpu-kernel-ridge": partial(problem, "KernelRidge", 50_000, kernel="rbf"),
    "gpu-ridge": partial(problem, "Ridge", 2_000_000),
    "gpu-lasso": partial(problem, "Lasso", 2_000_000, alpha=0.01),
}


def run(options: Options) -> Iterator[Table]:
    from dualfit import verify
    from dualfit.core import devices

    if options.sweep or not options.contestants([OURS]):
        return
    try:
        devices.cuda()
    except (ImportError, ValueError) as reason:
        print(f"Skipped gpu: {reason}\n", flush=True)
        return
    rows = []
    for name, (model, X, y) in options.load(SETS):
        for device in ("cpu", "cuda"):
            model.set_params(device=device).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
            seconds, _ = best_time(partial(model.fit, X, y))
            proof = verify(model, X, y)
            rows.append([name, device, f"{seconds:.3f}", f"{proof.primal:.8g}", str(proof.status)])
    header = ["Set", "Device", "Seconds", "Primal", "Status"]
    yield Table("The GPU beside the CPU, both verified on the CPU", header, rows)
