"""Time and memory of `dualfit train` as a table grows, and the time of `dualfit --help`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.contestants import OURS
from benchmarks.fresh_fit import run_command
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table
from benchmarks.timing import best_time, timed

MB = 1e6


def sales(rows: int) -> pd.DataFrame:
    """An identifier, a date, 20 categories, six numbers with gaps in one, and the target."""
    random = np.random.default_rng(0)
    X, shop = random.normal(size=(rows, 6)).round(4), random.integers(0, 20, rows)
    frame = pd.DataFrame(X, columns=[f"x{k}" for k in range(6)])
    return frame.assign(
        x0=frame.x0.mask(random.random(rows) < 0.02),
        id=np.arange(rows),
        day=np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
        shop=np.strings.add("shop-", shop.astype(str)),
        y=(X.sum(axis=1) + shop + random.normal(size=rows)).round(2),
    )


SETS = {f"sales-{rows}": partial(sales, rows) for rows in (1000, 250_000, 500_000, 1_000_000)}


def run(options: Options) -> Iterator[Table]:
    if options.sweep or not options.contestants([OURS]):
        return
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sales.csv"
        train = ["train", str(path), "--target", "y", "--model", "ridge", "-o", f"{path}.model"]
        for name, frame in options.load(SETS):
            frame.to_csv(path, index=False)
            seconds, peak = timed(lambda: isolated(run_command, train))
            size = path.stat().st_size
            rows.append([name, f"{size / MB:.1f}", f"{seconds:.1f}", f"{peak / MB:.0f}"])
    header = ["Set", "File (MB)", "Seconds", "Peak (MB)"]
    yield Table("A whole process that trains ridge and scores it on 5 folds", header, rows)
    if rows:
        command = [sys.executable, "-m", "dualfit", "--help"]
        seconds, _ = best_time(lambda: subprocess.run(command, capture_output=True, check=True))
        yield Table("Start-up", ["Command", "Seconds"], [["dualfit --help", f"{seconds:.2f}"]])
