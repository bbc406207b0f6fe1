"""The speed map: every estimator that scikit-learn has, against it, defaults against defaults.

`--sets` takes shapes, estimators' names, or both. A whole run draws `docs/benchmarks/map.svg`.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.contestants import OURS, estimator_class
from benchmarks.isolation import isolated
from benchmarks.map_cells import MODELS, SHAPES, problems
from benchmarks.options import Options
from benchmarks.report import Table, progress

SETS = SHAPES | dict.fromkeys(model.name for model in MODELS)
PICTURE = Path(__file__).resolve().parents[2] / "docs" / "benchmarks" / "map.svg"
CALLS = ("fit", "predict", "predict one row")
# What a fit may spend on its certificate, which scikit-learn's does not compute.
CERTIFICATE_SECONDS = 0.002
PREDICTED_ROWS = 1000
# A call is repeated until it has had this many runs or seconds.
_MOST_RUNS, _ENOUGH_SECONDS = 20, 0.25
_LIMITS = (1.25, 2.0)


class Measured(NamedTuple):
    """`seconds` has an entry for each of `CALLS`. `megabytes` is the growth of the process."""

    seconds: tuple[float, ...]
    megabytes: float
    status: str


def run(options: Options) -> Iterator[Table]:
    if options.sweep:
        return
    names = [name for name in options.sets if name not in SHAPES]
    cells = {}
    for shape in [shape for shape in SHAPES if shape in options.sets] or SHAPES:
        ours, theirs = (isolated(measure, each, shape, names) for each in (OURS, "sklearn"))
        for model in ours:
            cells[model, shape] = ours[model], theirs[model]
            progress(" ".join(_row(model, shape, *cells[model, shape])))
    table = {cell: ratios(*pair) for cell, pair in cells.items()}
    if not options.sets:
        from benchmarks.map_picture import draw

        memory = {
            cell: (ours.megabytes, theirs.megabytes) for cell, (ours, theirs) in cells.items()
        }
        draw(table, memory, CALLS, PICTURE)
    columns = dict(zip(CALLS, zip(*table.values(), strict=True), strict=True))
    columns["all"] = sum(columns.values(), ())
    header = ["Call", "Cells", "Geometric mean", *(f"Within {limit:g}×" for limit in _LIMITS)]
    summary = [_summary(call, values) for call, values in columns.items()]
    yield Table("dualfit's time over scikit-learn's", [*header, "Worst"], summary)
    slow = sorted(cells, key=lambda cell: -max(table[cell]))
    shown = [c for c in slow if max(table[c]) > _LIMITS[0] or cells[c][0].status != "optimal"]
    header = ["Model", "Shape", "Fit (ms)", "scikit-learn's", *CALLS, "Status"]
    yield Table("Slower or uncertified", header, [_row(*cell, *cells[cell]) for cell in shown])


def ratios(ours: Measured, theirs: Measured) -> tuple[float, ...]:
    allowed = (theirs.seconds[0] + CERTIFICATE_SECONDS, *theirs.seconds[1:])
    return tuple(own / peer for own, peer in zip(ours.seconds, allowed, strict=True))


def measure(
    contestant: str, shape: str, names: list[str], clock: Callable[[], float] = time.perf_counter
) -> dict[str, Measured]:
    warnings.simplefilter("ignore")  # scikit-learn's solvers often stop at their max_iter.
    data, found = SHAPES[shape](), {}
    for model, options, y in problems(shape, data):
        if names and model.name not in names:
            continue
        estimator = estimator_class(contestant, model.module, model.name)(**options)
        predict = partial(getattr, estimator, "predict" + "_proba" * ("probability" in options))
        calls = [partial(estimator.fit, data.X, y)]
        calls += [lambda X=data.X[:n], get=predict: get()(X) for n in (PREDICTED_ROWS, 1)]
        before = _peak_megabytes(reset=True)
        seconds = tuple(_best(call, clock, contestant == OURS) for call in calls)
        status = estimator.certificate_.status if contestant == OURS else ""
        found[str(model)] = Measured(seconds, _peak_megabytes() - before, str(status))
    return found


def _best(call: Callable[[], Any], clock: Callable[[], float], compiles: bool) -> float:
    """In a checkout, dualfit's first run may compile, so it always gets a second."""
    times: list[float] = []
    while len(times) <= compiles or (
        len(times) < _MOST_RUNS and sum(times[1:] or times) < _ENOUGH_SECONDS
    ):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def _peak_megabytes(reset: bool = False) -> float:
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def _row(model: str, shape: str, ours: Measured, theirs: Measured) -> list[str]:
    fits = [f"{1000 * each.seconds[0]:.1f}" for each in (ours, theirs)]
    return [model, shape, *fits, *(f"{ratio:.2f}×" for ratio in ratios(ours, theirs)), ours.status]


def _summary(call: str, values: tuple[float, ...]) -> list[str]:
    within = [f"{sum(v <= limit for v in values) / len(values):.1%}" for limit in _LIMITS]
    return [
        call,
        str(len(values)),
        f"{geometric_mean(values):.2f}×",
        *within,
        f"{max(values):.2f}×",
    ]
