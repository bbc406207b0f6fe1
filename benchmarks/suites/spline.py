"""The cubic ``SmoothingSpline`` against SciPy's ``make_smoothing_spline``, on generated points."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.interpolate import make_smoothing_spline

from benchmarks.contestants import OURS
from benchmarks.isolation import isolated
from benchmarks.options import Options
from benchmarks.report import BLANK, Table, progress, speed_table
from benchmarks.timing import best_time

Points = tuple[np.ndarray, np.ndarray]

ALPHA = 1e-3
PEER_ROWS, PEER_GCV_ROWS = 100_000, 10_000  # beyond these SciPy takes minutes


def noisy_wave(rows: int) -> Points:
    """Sorted and well apart, because SciPy needs that."""
    rng = np.random.default_rng(0)
    x = (np.arange(rows) + rng.uniform(0, 0.5, rows)) / rows
    return x, np.sin(12 * x) + 0.3 * rng.normal(size=rows)


SETS = {f"wave-{rows}": partial(noisy_wave, rows) for rows in (10_000, 100_000, 1_000_000)}


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    contestants = options.contestants([OURS, "scipy"])
    answers = []
    for title, alpha, most in [(f"alpha={ALPHA}", ALPHA, PEER_ROWS), ("GCV", None, PEER_GCV_ROWS)]:
        seconds: dict[str, dict[str, float]] = {}
        for name, (x, y) in options.load(SETS):
            for contestant in contestants:
                if contestant == OURS or len(x) <= most:
                    taken, values, curvatures, status = isolated(measure, contestant, x, y, alpha)
                    progress(f"{name}, {title}, {contestant}: {taken:.3f} s")
                    seconds.setdefault(name, {})[contestant] = taken
                    primal = f"{objective(x, y, values, curvatures):.6f}" if alpha else BLANK
                    error = np.sqrt(np.mean((values - np.sin(12 * x)) ** 2))
                    answers.append([name, title, contestant, primal, f"{error:.5f}", status])
        yield speed_table(f"A cubic smoothing spline, {title}", seconds)
    header = ["Set", "Smoothing", "Library", "Primal", "RMSE from the true curve", "Status"]
    yield Table("The answers, scored by one float64 objective", header, answers)


def measure(
    contestant: str, x: np.ndarray, y: np.ndarray, alpha: float | None
) -> tuple[float, np.ndarray, np.ndarray, str]:
    """The seconds, ``f`` and ``f″`` at ``x``, and the status."""
    if contestant == OURS:
        from dualfit import SmoothingSpline

        fit = SmoothingSpline(alpha=alpha).fit
    else:
        fit = partial(make_smoothing_spline, lam=alpha)
    fit(*noisy_wave(100))
    seconds, curve = best_time(lambda: fit(x, y))
    if contestant == OURS:
        return seconds, curve.predict(x), curve.predict(x, 2), str(curve.certificate_.status)
    return seconds, curve(x), curve(x, 2), BLANK


def objective(x: np.ndarray, y: np.ndarray, values: np.ndarray, curvatures: np.ndarray) -> float:
    """``Σr² + α∫f″²``, where ``f″`` is linear between the points."""
    left, right = curvatures[:-1], curvatures[1:]
    roughness = np.diff(x) @ (left * left + left * right + right * right) / 3
    return float(np.sum((y - values) ** 2) + ALPHA * roughness)
