import signal
import threading

import numpy as np
import pytest

from dualfit.problems.patience import patiently

LARGE = np.zeros((1024, 1024))


def test_results_and_errors_reach_the_caller():
    assert patiently(np.sum, LARGE, axis=0).shape == (1024,)
    with pytest.raises(np.linalg.LinAlgError):
        patiently(np.linalg.cholesky, LARGE)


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
            patiently(slow, LARGE)
        assert not ended.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, previous)
