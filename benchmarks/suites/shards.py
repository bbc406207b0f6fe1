"""Linear models on 8 GB of rows on disk, by two Dask workers that may each use 1.5 GB."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import dualfit
from benchmarks.fresh_fit import peak_memory
from benchmarks.options import Options
from benchmarks.report import Table, progress
from benchmarks.timing import timed

ROWS, COLUMNS, CHUNK = 20_000_000, 50, 250_000
MEMORY_LIMIT = "1.5GB"

SETS = {
    "shards-ridge": dualfit.Ridge,
    "shards-lasso": lambda: dualfit.Lasso(0.01),
    "shards-linear-svc": dualfit.LinearSVC,
}


def write_chunk(folder: Path, k: int) -> None:
    """Uniform columns, of which ten make the target, with as much noise as signal."""
    rng = np.random.default_rng(k)
    X = rng.random((CHUNK, COLUMNS)) - 0.5
    np.save(folder / f"X{k}.npy", X)
    np.save(folder / f"y{k}.npy", X[:, :10].sum(axis=1) + rng.standard_normal(CHUNK))


def stored(folder: Path, name: str, shape: tuple[int, ...]) -> Any:
    import dask
    import dask.array as da

    files = [folder / f"{name}{k}.npy" for k in range(ROWS // CHUNK)]
    chunks = [dask.delayed(np.load)(file, mmap_mode="r") for file in files]
    return da.concatenate([da.from_delayed(chunk, shape, float) for chunk in chunks])


def run(options: Options) -> Iterator[Table]:
    models = [] if options.sweep else list(options.load(SETS))
    if not models:
        return
    from distributed import LocalCluster

    settings = {
        "threads_per_worker": 1,
        "memory_limit": MEMORY_LIMIT,
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=2, host="127.0.0.1", **settings) as cluster,
        cluster.get_client() as client,
    ):
        folder = Path(name)
        client.gather([client.submit(write_chunk, folder, k) for k in range(ROWS // CHUNK)])
        X, y = stored(folder, "X", (CHUNK, COLUMNS)), stored(folder, "y", (CHUNK,))
        rows = [[name, *measure(client, model, X, y)] for name, model in models]
    header = ["Set", "Seconds", "Status", "Client (MB)", "Larger worker (MB)", "Moved (MB)"]
    yield Table(f"{ROWS:,} × {COLUMNS}, with the peak memory so far", header, rows)


def measure(client: Any, model: Any, X: Any, y: Any) -> list[str]:
    def moved() -> int:
        counts = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(counts.values())

    workers, before = set(client.nthreads()), moved()
    seconds, _ = timed(lambda: model.fit(X, y > 0 if hasattr(model, "class_weight") else y))
    if workers != set(client.nthreads()):
        raise RuntimeError("A worker was restarted, so its peak memory is not known.")
    progress(f"{model}: {seconds:.1f} s, {model.n_iter_} iterations, {model.certificate_}")
    peaks = [peak_memory(), max(client.run(peak_memory).values())]
    sizes = [f"{size / 1e6:.0f}" for size in (*peaks, moved() - before)]
    return [f"{seconds:.0f}", model.certificate_.status, *sizes]
