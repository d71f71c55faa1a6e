import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import executor_contract as contract
import numpy as np
import psutil
import pytest
from distributed import Client, Security
from helpers import ROOT, blobs, call, listening

from hpsvm import SVC, TuneCV
from hpsvm.cluster.dask_clusters import start_local
from hpsvm.cluster.processes import ProcessExecutor
from hpsvm.cluster.threads import ThreadExecutor

WITH_TESTS = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
STARTERS = {"threads": ThreadExecutor, "local": ProcessExecutor, "dask": start_local}


@pytest.mark.parametrize("name", STARTERS)
def test_the_contract(name):
    with STARTERS[name](2) as executor:
        for check in contract.CHECKS:
            check(executor)


def test_the_contract_on_mpi():
    program = "import executor_contract as c; c.run_on_mpi()"
    done = call("mpiexec", "-n", 3, sys.executable, "-c", program, env=WITH_TESTS)
    assert done.stdout.split() == [check.__name__ for check in contract.CHECKS]


def test_an_error_on_a_worker_rank_ends_all_ranks_with_one_message():
    program = """
import executor_contract as c, os
if os.environ["PMI_RANK"] == "2":
    def refuse(*args): raise MemoryError("no room")
    c.shared.install = refuse
c.run_on_mpi()
"""
    done = call("mpiexec", "-n", 3, sys.executable, "-c", program, env=WITH_TESTS, status=1)
    assert done.stderr.count("MPI rank 2 failed: MemoryError: no room") == 1
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["local", "dask"])
def test_a_lost_workers_task_is_retried_and_its_successor_has_the_data(name, tmp_path):
    with STARTERS[name](1) as executor:
        executor.share("data", {"a": np.arange(4)})
        assert executor.submit(contract.die_once, str(tmp_path / "died")).result(60) == 6


def test_a_task_that_kills_every_worker_fails_alone():
    with ProcessExecutor(2) as executor:
        deadly, innocent = executor.submit(os._exit, 9), executor.submit(contract.pid_after, 0.5)
        assert "died 5 times" in str(deadly.exception())
        assert innocent.result() != os.getpid()


def test_a_local_dask_cluster_has_no_open_door():
    before = set(listening(psutil.Process()))
    with start_local(1) as executor:
        address = executor.client.scheduler.address
        assert executor.submit(contract.divide, 1, 1).result() == 1
        doors = set(listening(psutil.Process())) - before
        assert {door.ip for door in doors} == {"127.0.0.1"}
        for door in doors:
            with socket.create_connection(door, 5) as stranger:
                stranger.sendall(b"GET /health HTTP/1.0\r\n\r\n")
                with suppress(ConnectionResetError):
                    assert not stranger.recv(100).startswith(b"HTTP")
        for security in (None, Security.temporary()):
            with pytest.raises((OSError, TypeError)):
                Client(
                    address if security else address.replace("tls", "tcp"),
                    security=security,
                    timeout=1,
                )
    assert not list(Path().iterdir())


@pytest.mark.filterwarnings("ignore:the best")
def test_tunecv_on_a_users_client_leaves_it_as_it_was():
    from sklearn.base import clone

    X, y = blobs()
    with start_local(1) as executor:
        client = executor.client
        remote = clone(TuneCV(SVC(), client=client)).fit(X, y)
        assert client.submit(lambda: len(contract.shared._arrays)).result() == 0
    local = TuneCV(SVC(), n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(
        *(each.cv_results_["mean_test_score"] for each in (remote, local))
    )
