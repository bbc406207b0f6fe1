"""Kernel products that are split over the workers of a real cluster."""

import os
import signal

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import dualfit as df
from dualfit.core.workers import Workers
from dualfit.kernels import RBF
from dualfit.operators.dask.client import DaskClient
from dualfit.operators.dask.cluster import Cluster
from dualfit.operators.gram import cluster as cluster_gram
from dualfit.operators.gram.cluster import on_cluster
from dualfit.operators.gram.fused import fast_gram

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3500, 4))
Y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * RANDOM.normal(size=len(X))


@pytest.fixture
def sent(monkeypatch):
    """The name of each task that is submitted. Even these small products leave."""
    monkeypatch.setattr(cluster_gram, "SMALLEST_PORTION", 2e7)
    submit, names = DaskClient.submit, []

    def noted(self, address, function, *arguments):
        names.append(getattr(function, "__name__", None))
        return submit(self, address, function, *arguments)

    monkeypatch.setattr(DaskClient, "submit", noted)
    return names


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X * (X > 1))], ids=["dense", "sparse"])
def test_split_products_are_the_kernel_matrix_times_a(client, sent, rows):
    kernel, every = RBF(0.3), np.arange(len(X))
    K = kernel(rows, rows)
    with parallel_config(backend="dask"), Workers() as workers:
        gram = on_cluster(fast_gram(kernel, rows, rows, workers), kernel, rows, Cluster.chosen())
        for i, j, shape in [
            (every, every, ()),
            (every[::-1], every[1000:], (2,)),
            (every[:1500], every[1500:], (9,)),
        ]:
            a = RANDOM.normal(size=(len(j), *shape))
            assert_allclose(gram.product(i, j, a), K[i][:, j] @ a, atol=1e-10)
            assert_allclose(gram.in_float32().product(i, j, a), K[i][:, j] @ a, atol=1e-3)
        assert_allclose(gram.product(every, every[:5], Y[:5]), K[:, :5] @ Y[:5], atol=1e-12)
        assert sent.count("kernel_product") == 2 * 6


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (df.KernelRidge(0.1, kernel="rbf", fit_intercept=True, cache_size=20), Y),
        (df.SVC(C=0.3), Y > 0),
        (df.SVR(), Y),
    ],
)
def test_a_fit_on_a_cluster_is_certified_and_sends_its_rows_once(client, sent, model, y):
    from distributed import get_task_stream

    home = clone(model).fit(X, y)
    assert not sent
    with get_task_stream(client) as stream, parallel_config(backend="dask"):
        away = clone(model).fit(X, y)
    names = [task["key"].partition("-")[0] for task in stream.data]
    assert ("shard_round" in names) == isinstance(model, df.KernelRidge)
    assert (names.count("Parcel"), names.count("copy")) == (1, 2)
    assert names.count("kernel_product") == sent.count("kernel_product") > 0
    assert df.verify(away, X, y).status == "optimal"
    assert away.certificate_.primal == pytest.approx(home.certificate_.primal, rel=model.tol)


def test_killing_every_worker_in_a_fit_gives_the_same_model(client, sent, monkeypatch):
    model = df.KernelRidge(1.0, kernel="rbf", cache_size=6)
    with parallel_config(backend="dask"):
        calm = clone(model).fit(X, Y)
    sent.clear()
    victims, gather = list(client.run(os.getpid).values()), DaskClient.gather

    def deadly(self, futures):
        """One dies while the preconditioner grows, and one among the products."""
        name, count = ("shard_round", 14) if len(victims) == 2 else ("kernel_product", 4)
        if victims and sent.count(name) == count:
            os.kill(victims.pop(), signal.SIGKILL)  # Its nanny starts another, which holds nothing.
        return gather(self, futures)

    monkeypatch.setattr(DaskClient, "gather", deadly)
    with parallel_config(backend="dask", wait_for_workers_timeout=60):
        model.fit(X, Y)
    assert not victims
    assert model.certificate_ == calm.certificate_
    assert_array_equal(model.dual_coef_, calm.dual_coef_)
    assert df.verify(model, X, Y).status == "optimal"


def test_a_cluster_without_workers_is_an_error(sent):
    from distributed import LocalCluster

    empty = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with (
        empty,
        empty.get_client(),
        parallel_config(backend="dask", wait_for_workers_timeout=0.1),
        pytest.raises(ConnectionError, match=r"no worker .* `dask worker tcp://127\.0\.0\.1:"),
    ):
        df.KernelRidge(kernel="rbf", cache_size=4).fit(X, Y)
