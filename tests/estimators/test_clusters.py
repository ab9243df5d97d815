import math
import os

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from svmqp import NotSeparableError
from svmqp.estimators import SVC
from tests.estimators.cases import blobs


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    # Even with no dashboard the scheduler opens a health port, by default a fixed one.
    no_dashboard = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", **no_dashboard
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_subproblems_run_on_a_dask_cluster(client, multiclass):
    X, y = blobs(5, rows=200)
    assert os.getpid() not in client.run(os.getpid).values()
    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        remote = SVC(multiclass=multiclass).fit(X, y)
    assert tasks_run(client) > before
    assert all(certificate.optimal for certificate in remote.certificates_)
    assert_allclose(remote.dual_coef_, SVC(multiclass=multiclass).fit(X, y).dual_coef_, atol=1e-9)


def test_a_grid_search_runs_on_a_dask_cluster(client):
    X, y = blobs(3, rows=90)
    search = GridSearchCV(SVC(), {"C": [0.1, 10], "gamma": [0.1, 1]}, cv=3, error_score="raise")
    local = search.fit(X, y).cv_results_["mean_test_score"]
    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        search.set_params(n_jobs=-1, refit=False).fit(X, y)
    assert tasks_run(client) > before
    assert_allclose(search.cv_results_["mean_test_score"], local)


def test_an_error_comes_back_from_a_worker_with_its_witness(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(NotSeparableError) as caught:
        SVC(C=math.inf, n_jobs=-1).fit([[0], [1], [2], [2]], [0, 1, 1, 2])
    assert list(caught.value.witness.weights) == [0, 0, 1, 1]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_local_workers_give_the_same_model(backend):
    X, y = blobs(4)
    with joblib.parallel_config(backend=backend):
        parallel = SVC(n_jobs=2).fit(X, y, np.arange(60) % 3)
    assert_allclose(parallel.decision_function(X), SVC().fit(X, y, np.arange(60) % 3).decision_function(X), atol=1e-9)
