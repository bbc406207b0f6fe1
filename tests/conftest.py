import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which are not part of the repository."""
    folder = Path(os.environ.get("DUALFIT_DATA", CHECKOUT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no data sets in {folder}: set DUALFIT_DATA to their folder")
    return folder.resolve()


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes of one thread each, on the loopback address.

    The scheduler runs in this process, where it opens files and takes memory as it likes. So it
    must be gone before the tests of another file count those.
    """
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    """Dask's default client, for one test only."""
    with cluster.get_client() as connected:
        connected.wait_for_workers(2)
        yield connected
