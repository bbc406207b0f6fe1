"""`--scheduler`: a command's work on a Dask cluster."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from dualfit.core.extras import how_to_install, optional

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 3, 10


@contextmanager
def using_cluster(address: str | None) -> Iterator[None]:
    """Inside, independent fits, kernel products and Dask arrays go to the cluster, if any."""
    if address is None:
        yield
        return
    import joblib

    from dualfit.operators.dask.cluster import Cluster

    distributed = optional("distributed", "dask", "--scheduler")
    # The client logs each failure with a traceback, and then raises it as well.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with (
        _connected(distributed, address) as client,
        joblib.parallel_config("dask", wait_for_workers_timeout=_SECONDS_FOR_A_WORKER),
    ):
        try:
            _require_dualfit(client)
            if cluster := Cluster.chosen():
                cluster.slots()
            yield
        except distributed.KilledWorker as error:
            raise ConnectionError(
                f"--scheduler {address}: one task has killed several workers, most likely by "
                "taking more than their memory; see their logs"
            ) from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ConnectionError(f"--scheduler {address}: the connection was lost") from error


def _connected(distributed: Any, address: str) -> Any:
    try:
        distributed.comm.get_address_host_port(address, strict=True)
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ValueError(
            f"--scheduler takes an address such as tcp://10.0.0.5:8786; got {address!r}"
        ) from error
    try:
        return distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except OSError as error:
        raise ConnectionError(
            f"no Dask scheduler answered at {address} within {_SECONDS_TO_CONNECT} s; give the "
            "address that `dask scheduler` prints when it starts"
        ) from error


def _require_dualfit(client: Any) -> None:
    def installed() -> bool:  # A local function travels by value, so it runs without dualfit.
        return find_spec("dualfit") is not None

    found = {"the scheduler": client.run_on_scheduler(installed)} | client.run(installed)
    if lacking := [place for place, has in found.items() if not has]:
        raise ImportError(f"{', '.join(lacking)} must have dualfit: {how_to_install('dask')}")
