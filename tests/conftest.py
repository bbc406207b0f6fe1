import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
# These libraries would report their use over the network. They read this when they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")


@pytest.fixture(scope="session", autouse=True)
def undeclared_log(tmp_path_factory):
    """This process and its children note there each version of a loop that no wheel would hold."""
    log = tmp_path_factory.mktemp("loops") / "undeclared.txt"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DUALFIT_UNDECLARED", str(log))
        yield log


@pytest.fixture(autouse=True)
def only_declared_versions(undeclared_log):
    yield
    if calls := undeclared_log.read_text():
        undeclared_log.write_text("")
        pytest.fail(f"Correct the arguments of these loops, or their annotations:\n{calls}")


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
