"""The timing rule that every suite shares."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

T = TypeVar("T")

SHORT_RUN_SECONDS = 10.0  # a longer run averages the machine's noise out by itself
WARM_UP_ROWS = 3000  # enough to start thread pools and to reach the code that large fits use


def warm_up_rows(n_rows: int) -> np.ndarray:
    """A random slice, because some files are sorted by class."""
    return np.random.default_rng(0).permutation(n_rows)[:WARM_UP_ROWS]


def timed(run: Callable[[], T]) -> tuple[float, T]:
    """The wall-clock seconds that ``run`` takes, and its result."""
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def best_time(run: Callable[[], T]) -> tuple[float, T]:
    """As ``timed``, but the best of three if the first run is short."""
    seconds, result = timed(run)
    if seconds < SHORT_RUN_SECONDS:
        seconds = min(seconds, timed(run)[0], timed(run)[0])
    return seconds, result
