"""dualfit's peak memory, and the time that a whole process takes with and without compiling."""

import tempfile
from collections.abc import Iterator

from scipy import sparse

from benchmarks.contestants import OURS
from benchmarks.datasets import SVC_SETS, Matrix, libsvm
from benchmarks.fresh_fit import fit_svc
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress
from benchmarks.timing import best_time, timed

START_UP_SETS = {"heart_scale": lambda: libsvm("heart_scale")}
SETS = START_UP_SETS | SVC_SETS

MB = 1e6
CACHE_SIZE = 200
BASE_MB, DATA_COPIES = 600, 3  # the promised limit on peak memory at that cache size
FIRST_SECONDS, LATER_SECONDS = 15, 3  # the promised limits on a whole process


def run(options: Options) -> Iterator[Table]:
    if options.sweep or not options.contestants([OURS]):
        return
    with tempfile.TemporaryDirectory() as empty_folder:
        env = {"NUMBA_CACHE_DIR": empty_folder}
        yield _start_up(options, env)
        yield _memory(options, env)


def _start_up(options: Options, env: dict[str, str]) -> Table:
    rows = []
    for name, (X, y) in options.load(START_UP_SETS):

        def process(X: Matrix = X, y: Matrix = y) -> int:
            return isolated(fit_svc, X, y, {}, env=env)

        first, _ = timed(process)
        later, _ = best_time(process)
        rows.append([name, "first, compiling", *_against(first, FIRST_SECONDS, ".2f")])
        rows.append([name, "later", *_against(later, LATER_SECONDS, ".2f")])
    return Table("A whole process that fits SVC", ["Set", "Run", "Seconds", "Limit", "Met"], rows)


def _memory(options: Options, env: dict[str, str]) -> Table:
    """Code that no earlier fit needed is compiled in the measured process, and counts."""
    rows = []
    for name, (X, y, C, gamma) in options.load(SVC_SETS):
        params = {"C": C, "gamma": gamma, "cache_size": CACHE_SIZE}
        peak = isolated(fit_svc, X, y, params, env=env) / MB
        progress(f"{name}: peak {peak:.0f} MB")
        data = stored_bytes(X) / MB
        rows.append([name, f"{data:.1f}", *_against(peak, BASE_MB + DATA_COPIES * data, ".0f")])
    header = ["Set", "Data (MB)", "Peak (MB)", "Limit (MB)", "Met"]
    return Table(f"Peak resident memory of SVC(cache_size={CACHE_SIZE}).fit", header, rows)


def stored_bytes(X: Matrix) -> int:
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes


def _against(value: float, limit: float, spec: str) -> list[str]:
    return [f"{value:{spec}}", f"{limit:.0f}", "yes" if value < limit else "NO"]
