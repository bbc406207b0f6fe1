import socket
import sys
from pathlib import Path

import pytest

from dualfit.cli import scheduler

pytestmark = pytest.mark.slow


def test_training_on_a_cluster_gives_the_same_answer(run, cluster, client):
    from distributed import get_task_stream

    line = "train train -o model --model svc --tune -p Cs=2 -p gammas=2 --folds 3 --json"
    home = run(line)
    with get_task_stream(client) as stream:
        away = run(line, "--scheduler", cluster.scheduler_address)
    assert (away.code, away.json) == (0, home.json)
    assert sum(task["key"].startswith("independent_fit") for task in stream.data) == 2 + 3


def test_a_scheduler_that_does_not_answer(run, monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        result = run("train train -o model --scheduler", address)
    assert result.code == 2
    assert result.err.startswith(f"error: no Dask scheduler answered at {address}")
    assert not Path("model").exists()


@pytest.mark.parametrize("address", ["", "tcp://", "127.0.0.1", "127.0.0.1:port", "ftp://:1"])
def test_what_is_no_address(run, address):
    result = run("train train -o model --scheduler", address)
    assert (result.code, "takes an address such as" in result.err) == (2, True)


def test_a_cluster_without_workers(run, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(scheduler, "_SECONDS_FOR_A_WORKER", 0.1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        result = run("train train -o model --scheduler", empty.scheduler_address)
    assert (result.code, "Start one with `dask worker tcp://" in result.err) == (2, True)


def test_without_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run("train train -o model --scheduler nowhere")
    assert result.code == 2
    assert result.err == (
        "error: --scheduler needs distributed: run pip install '.[dask]' in dualfit's checkout\n"
    )
