"""Times paths at equal accuracy: each peer has the loosest tolerance that is accurate enough."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from benchmarks.contestants import OURS
from benchmarks.isolation import TooSlowError
from benchmarks.options import Options
from benchmarks.path_peers import PathProblem, path, require_peer
from benchmarks.report import BLANK, Table, progress, speed_table

ACCURACY = 1e-6  # of the objective at every alpha, relative to its optimum; dualfit's default tol
REFERENCE_TOL = 1e-9

# The primal value and a lower bound at each alpha, from a column of coefficients for each.
Objectives = Callable[[PathProblem, np.ndarray], tuple[np.ndarray, np.ndarray]]


def compare(
    title: str,
    sets: Mapping[str, Callable[[], PathProblem]],
    known: Mapping[str, Sequence[int]],
    objectives: Objectives,
    options: Options,
) -> Iterator[Table]:
    """``known`` has the digits of each peer's tolerance, in the order of ``sets``."""
    contestants = options.contestants(known if options.sweep else [OURS, *known], require_peer)
    times: dict[str, dict[str, float]] = {}
    rows = []
    for name, problem in options.load(sets):
        _, optimum = objectives(problem, path(OURS, problem, REFERENCE_TOL, repeat=False)[1])
        for contestant in contestants:
            digits = 6 if contestant == OURS else known[contestant][list(sets).index(name)]
            trial = partial(_trial, contestant, problem, objectives, optimum)
            trials = {digits: trial(digits, repeat=not options.sweep)}
            while options.sweep and (digits := next_digits(trials)):
                trials[digits] = trial(digits, repeat=False)
            for digits, (seconds, excess) in sorted(trials.items()):
                shown = [f"over {problem.limit}", BLANK]
                if seconds < math.inf:
                    shown = [f"{seconds:.3f}", f"{excess:.1e}"]
                if seconds < math.inf and excess <= ACCURACY:
                    times.setdefault(name, {})[contestant] = seconds
                rows.append([name, contestant, f"1e-{digits}", *shown])
                progress(", ".join(rows[-1]))
    if not options.sweep:
        yield speed_table(title, _against_fastest(times))
    header = ["Set", "Library", "Tolerance", "Seconds", "Worst relative excess"]
    yield Table("The paths, scored by one float64 objective", header, rows)


def _against_fastest(times: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    reduced = {}
    for name, seconds in times.items():
        peers = [value for contestant, value in seconds.items() if contestant != OURS]
        reduced[name] = {OURS: seconds[OURS]} if OURS in seconds else {}
        reduced[name] |= {"fastest peer": min(peers)} if peers else {}
    return reduced


def _trial(
    contestant: str,
    problem: PathProblem,
    objectives: Objectives,
    optimum: np.ndarray,
    digits: int,
    repeat: bool,
) -> tuple[float, float]:
    """The seconds, and the worst excess over the optimum: infinite and 0 for a stopped run."""
    try:
        seconds, coefs = path(contestant, problem, 10.0**-digits, repeat)
    except TooSlowError:
        return math.inf, 0.0
    if coefs.shape[1] < len(optimum):
        return seconds, math.inf
    return seconds, float(np.max(objectives(problem, coefs)[0] / optimum - 1))


def next_digits(trials: dict[int, tuple[float, float]]) -> int | None:
    """Tighten until a run is accurate or stopped, and loosen until one is not."""
    if trials[max(trials)][1] > ACCURACY:
        return max(trials) + 1 if max(trials) < np.finfo(float).precision else None
    return min(trials) - 1 if trials[min(trials)][1] <= ACCURACY else None
