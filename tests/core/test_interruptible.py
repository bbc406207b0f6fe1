import signal
import threading

import numpy as np
import pytest

from dualfit.core import interruptible as patience
from dualfit.core.interruptible import interruptible_product, run_interruptibly

LARGE = np.zeros((1024, 1024))


def test_results_and_errors_reach_the_caller():
    assert run_interruptibly(np.sum, LARGE, axis=0).shape == (1024,)
    with pytest.raises(np.linalg.LinAlgError):
        run_interruptibly(np.linalg.cholesky, LARGE)


def test_only_a_long_product_leaves_the_calling_thread(monkeypatch):
    class Watched(np.ndarray):
        def __matmul__(self, _):
            return threading.current_thread()

    monkeypatch.setattr(patience, "_BRIEF_TERMS", 8)
    short, long = (interruptible_product(np.eye(n).view(Watched), np.eye(n)) for n in (2, 3))
    assert short is threading.current_thread() is not long


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_is_heard_before_the_call_ends():
    released, ended = threading.Event(), threading.Event()

    def slow(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(10)
        ended.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_interruptibly(slow, LARGE)
        assert not ended.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, previous)
