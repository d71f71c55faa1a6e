"""Across three hosts in network namespaces, with links that can be cut: tests/test-hosts."""

import json
import os
import shlex
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import executor_contract as contract
import pytest
from helpers import (
    HOSTS,
    HPSVM,
    JOBS,
    PINES,
    TUNE,
    WITH_TESTS,
    assert_same_results,
    call,
    started,
    summary_of,
    wait_until,
)

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.usefixtures("hosts"),
    pytest.mark.xdist_group("hosts"),
]
MPICH = f"mpiexec -launcher rsh -launcher-exec {HOSTS} -hosts hc1,hc2,hc3 -ppn 1"
OPEN_MPI = f"mpirun.openmpi --mca plm_rsh_agent {HOSTS} --host hc1,hc2,hc3 --map-by node"


@pytest.fixture
def launch(open_mpi):
    def launch(name, *words, tasks=3, **variables):
        """A process with tasks on each host. All that it prints goes to the file `log`."""
        command = [HOSTS, "step", tasks, *words]
        if name != "dask":
            launcher = f"{MPICH if name == 'mpich' else OPEN_MPI} -n {tasks}"
            command = [HOSTS, "hc1", launcher, shlex.join(map(str, words))]
        variables |= WITH_TESTS | (open_mpi if name == "openmpi" else {})
        with (
            open("log", "w") as file,
            started(*command, stdout=file, stderr=file, variables=variables) as process,
        ):
            yield process

    return contextmanager(launch)


def log():
    return Path("log").read_text()


def succeeded(process):
    return process.wait(170) == 0 and "error:" not in log() and "Traceback" not in log()


@contextmanager
def changed(host, change, undo):
    call(HOSTS, host, change)
    try:
        yield
    finally:
        call(HOSTS, host, undo)


@contextmanager
def cut(host):
    call(HOSTS, "cut", host)
    try:
        yield
    finally:
        call(HOSTS, "mend", host)


def firewall(host, *open_ports):
    """It lets the host call out, and others call in only on `open_ports`."""
    rules = [f"-p tcp --dport {ports} -j ACCEPT" for ports in open_ports]
    rules += ["-i eth0 -p tcp --syn -j DROP"]
    commands = " && ".join(f"iptables-legacy -A INPUT {rule}" for rule in rules)
    return changed(host, commands, "iptables-legacy -F")


@pytest.mark.parametrize("name", ["mpich", "openmpi", "dask"])
def test_the_main_job_the_contract_and_the_check(launch, name, pines_results):
    backend = "dask" if name == "dask" else "mpi"
    with launch(name, *TUNE, PINES, "--out=r.h5") as process:
        assert succeeded(process), log()
    assert (summary_of("r.h5")["backend"], summary_of("r.h5")["workers"]) == (backend, 2)
    assert_same_results("r.h5", pines_results)

    program = f"import executor_contract as c; c.run_on_ranks('{backend}')"
    with launch(name, sys.executable, "-c", program) as process:
        assert succeeded(process), log()
    assert all(check.__name__ in log() for check in contract.CHECKS)

    with launch(name, *HPSVM, "check", "--json") as process:
        assert succeeded(process), log()
    (found,) = (json.loads(line) for line in log().splitlines() if line.startswith("{"))
    assert sorted(each["node"] for each in found["workers"]) == ["hc2", "hc3"]
    assert (found["backend"], found["problems"]) == (backend, [])
    assert sorted(os.listdir()) == ["log", "r.h5"]


@pytest.mark.parametrize(
    ("name", "size"), [("mpich", 2), ("mpich", 5), ("openmpi", 3), ("dask", 3), ("dask", 5)]
)
def test_teams_across_the_hosts_give_the_same_model(launch, name, size, long_fit):
    job, expected = long_fit
    with launch(name, *TUNE, *job, "--out=r.h5", tasks=size + 1) as process:
        assert succeeded(process), log()
    assert summary_of("r.h5")["largest_team"] == size
    assert_same_results("r.h5", expected)


def test_check_finds_a_folder_that_is_not_shared(launch):
    with launch("mpich", *HPSVM, "check", "/dev/shm") as process:
        assert process.wait(60) == 1
    assert "/dev/shm is not shared with hc2, hc3" in log() and "Cure" in log()


def test_a_small_dev_shm_means_private_copies(open_mpi):
    program = """
import executor_contract as c, numpy as np
def big(executor):
    executor.share("big", {"a": np.ones(10_000_000)})
    assert executor.submit(c.total, "big").result() == 1e7
c.CHECKS = [big]
c.run_on_ranks()
"""
    command = "mpirun.openmpi -n 3 " + shlex.join([sys.executable, "-c", program])
    with changed("hc1", "mount -t tmpfs -o size=64m none /dev/shm", "umount /dev/shm"):
        done = call(HOSTS, "hc1", command, variables=open_mpi | WITH_TESTS)
    assert done.stdout == "big\n" and "keeps a copy" in done.stderr


def test_an_unresolvable_host_name_gets_its_cure(launch):
    with changed("hc1", "hostname nowhere", "hostname hc1"):
        with launch("dask", *TUNE, JOBS / "iris.toml") as process:
            process.wait(60)
        assert log().count("error") == 1 and "task 0 ended with 2" in log()
        assert "nowhere does not resolve to an address; give --interface with one of" in log()
        with launch("dask", *TUNE, JOBS / "iris.toml", "--interface=eth0") as process:
            assert succeeded(process), log()


@pytest.mark.parametrize("name", ["mpich", "openmpi"])
def test_mpi_reports_a_cut_link_and_goes_on_when_it_returns(launch, name, long_job):
    job, expected = long_job
    with launch(name, *TUNE, *job, "--out=r.h5", HPSVM_SILENCE_SECONDS="3") as process:
        wait_until(lambda: summary_of("r.h5")["tasks"])
        with cut("hc3"):
            wait_until(lambda: "no word from hc3" in log(), 30)
        assert succeeded(process), log()
    assert_same_results("r.h5", expected)


def test_a_dask_worker_returns_after_a_cut_link(launch, endless_job):
    quick = {f"DASK_DISTRIBUTED__COMM__TIMEOUTS__{name}": "11s" for name in ("CONNECT", "TCP")}
    with launch("dask", *TUNE, *endless_job, "--out=r.h5", **quick) as process:
        wait_until(Path("r.h5").exists)
        with cut("hc3"):
            wait_until(lambda: "1 of 2 workers are left" in log(), 90)
            time.sleep(15)
        wait_until(lambda: "all 2 workers are back" in log(), 90)
        assert "ended" not in log() and list(Path().glob(".r.h5.dask-*/*"))
    with launch("dask", *TUNE, JOBS / "iris.toml", "--out=r.h5", "--overwrite") as process:
        assert succeeded(process), log()
    assert sorted(os.listdir()) == ["log", "r.h5"]  # The killed run's credentials are gone.


def test_a_one_way_firewall_fails_no_trial_and_ports_lead_through_it(launch, pines_results):
    with firewall("hc3", "40000:40001"):
        words = *TUNE, PINES, "--out=r.h5"
        with launch("dask", *words) as process:
            process.wait(150)
        assert "a worker cannot be reached" in log() and "--ports" in log()
        assert not summary_of("r.h5")["tasks"]
        with (
            firewall("hc1", "40000:40001"),
            launch("dask", *words, "--ports=40000-40001") as process,
        ):
            assert succeeded(process), log()
    assert_same_results("r.h5", pines_results)
