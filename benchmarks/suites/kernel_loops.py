"""The kernel loops themselves: their rate beside BLAS's, and AVX2."""

import platform
import tempfile
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.assembly import AVX2, kernel_loops
from benchmarks.contestants import OURS
from benchmarks.datasets import SVC_SETS, SVCSet
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import Table, progress, speed_table
from benchmarks.suites import svc
from benchmarks.timing import best_time, timed

SIDE, TURNS = 2400, 7
WIDTHS = {f"{width}-columns": lambda width=width: width for width in (8, 32, 128, 784)}
REGISTERS = {"registers": lambda: None}
SETS = WIDTHS | REGISTERS | SVC_SETS


def run(options: Options) -> Iterator[Table]:
    if options.sweep or not options.contestants([OURS]):
        return
    rows = [row for _, width in options.load(WIDTHS) for row in isolated(rates, width)]
    header = ["Columns", "Precision", "Kernel product (GFLOP/s)", "BLAS (GFLOP/s)", "Share"]
    yield Table("One core beside BLAS", header, rows)
    if platform.machine() == "x86_64":
        yield from _avx2(options)


def _avx2(options: Options) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as empty_folder:
        env, rows = AVX2 | {"NUMBA_CACHE_DIR": empty_folder}, []
        for _ in options.load(REGISTERS):
            for name, loops in isolated(kernel_loops, env=env).items():
                rows.append([name, str(len(loops)), *map(str, np.sum(loops, axis=0))])
        yield Table(
            "AVX2: registers", ["Code", "Loops", "Multiply-adds", "Spills", "Reloads"], rows
        )
        seconds, peers = {}, options.contestants(["intelex"])
        for name, problem in options.load(SVC_SETS):
            seconds[name] = {OURS: isolated(fit_seconds, problem, env=env)}
            for peer in peers:
                result = isolated(svc.measure, peer, problem, svc.BEST[peer][name])
                seconds[name][peer] = result.fit_seconds
            progress(f"{name}: {seconds[name]}")
        yield speed_table("AVX2: fit", seconds)


def fit_seconds(problem: SVCSet) -> float:
    from dualfit import SVC

    X, y, C, gamma = problem
    model = SVC(C=C, gamma=gamma).fit(X, y)
    return best_time(lambda: model.fit(X, y))[0]


def rates(width: int) -> list[list[str]]:
    """Both count two operations a column, though only the kernel also takes an exponential."""
    from dualfit.core.workers import Workers
    from dualfit.kernels import RBF
    from dualfit.operators.gram.fused import fast_gram

    X, Z = np.random.default_rng(0).random((2, SIDE, width))
    exact, every, rows = fast_gram(RBF(1 / width), X, Z, Workers(1)), np.arange(SIDE), []
    for gram in (exact.in_float32(), exact):
        A, B, out = X.astype(gram.dtype), Z.astype(gram.dtype), np.empty((SIDE, SIDE), gram.dtype)
        runs = (
            lambda gram=gram: gram.product(every, every, X[:, 0]),
            lambda A=A, B=B, out=out: np.matmul(A, B.T, out=out),
        )
        with threadpool_limits(1):
            seconds = np.min([[timed(run)[0] for run in runs] for _ in range(TURNS)], axis=0)
        ours, blas = 2e-9 * SIDE * SIDE * width / seconds
        rows.append(
            [str(width), str(gram.dtype), f"{ours:.0f}", f"{blas:.0f}", f"{ours / blas:.0%}"]
        )
    return rows
