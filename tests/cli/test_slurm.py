"""Against a real Slurm: slurm/slurm-sandbox."""

import json
import os
import re
import signal
import socket
import stat
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security
from helpers import (
    HPSVM,
    PINES,
    ROOT,
    TUNE,
    assert_same_results,
    call,
    stand_in_for,
    started,
    summary_of,
    wait_until,
)

# One at a time, since they share the sandbox's few CPUs.
pytestmark = [
    pytest.mark.cluster,
    pytest.mark.usefixtures("slurm"),
    pytest.mark.xdist_group("slurm"),
]


def state(job):
    return call("squeue", "-h", "-j", job, "-t", "all", "-o", "%T").stdout.split()


def ended(job):
    return wait_until(
        lambda: (states := set(state(job))) <= {"COMPLETED", "FAILED", "CANCELLED"} and states
    )


def own_jobs(name):
    """The running jobs of that name that were submitted from this test's folder."""
    rows = call("squeue", "-h", "-n", name, "-t", "R,PD", "-o", "%i %Z").stdout.splitlines()
    return [row.split()[0] for row in rows if row.partition(" ")[2] == os.getcwd()]


@contextmanager
def submitted(*command):
    job = re.search(r"\d+", call(*command).stdout)[0]
    try:
        yield job
    finally:
        call("scancel", job)


def task_of(job, rank):
    """The Python process of one task of our own job."""
    for process in psutil.process_iter(["cmdline", "environ"]):
        env, words = process.info["environ"] or {}, process.info["cmdline"] or [""]
        mine = (env.get("SLURM_JOB_ID"), env.get("SLURM_PROCID")) == (job, str(rank))
        if mine and words[0] == sys.executable:
            return process
    raise LookupError(rank)


@pytest.mark.parametrize(
    ("options", "backend", "workers", "notices"),
    [
        ("-N3 -n3", "dask", 2, 1),
        ("-n2 -c2", "dask", 2, 1),
        ("-n1", "local", 1, 0),
        ("-N2 -n4 --mpi=pmi2", "mpi", 3, 0),
        ("-n2 --mpi=pmi2", "mpi", 1, 0),
        ("-n2 --mpi=pmix", "dask", 1, 1),
    ],
)
def test_srun_runs_the_job_once(options, backend, workers, notices, pines_results):
    done = call("srun", *options.split(), *TUNE, PINES, "--out=r.h5", "--json")
    summary = json.loads(done.stdout)
    assert (summary["backend"], summary["workers"]) == (backend, workers)
    assert done.stderr.count("form a Dask cluster") == notices
    assert "Traceback" not in done.stderr
    assert os.listdir() == ["r.h5"]
    assert_same_results("r.h5", pines_results)


def test_mpi_without_wiring_names_the_cure():
    done = call("srun", "-n3", *TUNE, PINES, "--backend=mpi", status=2)
    assert done.stderr.count("--mpi=pmi2") == 1
    assert not os.listdir()


def test_the_allocations_memory_is_respected():
    done = call("srun", "-n1", "--mem=200M", *TUNE, PINES, "--train-fraction=0.9", status=2)
    assert "210 MB is available" in done.stderr


@pytest.mark.parametrize("script", ["mpi", "dask"])
def test_the_batch_scripts(script, pines_results):
    with submitted("sbatch", ROOT / f"slurm/{script}.sbatch", PINES, "--out=r.h5") as job:
        assert ended(job) == {"COMPLETED"}
    assert summary_of("r.h5")["backend"] == script
    assert_same_results("r.h5", pines_results)


def test_the_array_over_seeds(pines_results):
    with submitted("sbatch", "--array=0-1", ROOT / "slurm/seeds.sbatch", PINES) as job:
        assert ended(job) == {"COMPLETED"}
    assert_same_results("seed-0.h5", pines_results)
    assert "of 2 runs" in call(*HPSVM, "show", "seed-0.h5", "seed-1.h5").stdout


@pytest.mark.parametrize(("script", "last"), [("rome", "raw"), ("indian-pines", "processed")])
def test_the_flagship_scripts(script, last):
    name = f"{script}-{last}"
    stand_in_for(name)
    small = ["-N1", "--ntasks-per-node=1", f"--array={2 if script == 'rome' else 1}"]
    with submitted("sbatch", *small, ROOT / f"slurm/{script}.sbatch") as job:
        assert ended(job) == {"COMPLETED"}
    assert summary_of(f"{name}-results.h5")["trials"] == 25


def test_submit_keeps_odd_names_as_text(pines_results):
    out = 'it\'s a $(touch oops) 100%j #"run".h5'
    with submitted(*HPSVM, "submit", PINES, "--nodes=2", "--time=10", "--out", out) as job:
        assert ended(job) == {"COMPLETED"}
    assert sorted(os.listdir()) == [out, f"{out}.log", f"{out}.sbatch"]
    assert summary_of(out)["workers"] == 3
    assert_same_results(out, pines_results)


def test_a_rejection_comes_in_slurms_words():
    Path("job.toml").write_text(f'train = "{ROOT}/data/iris.csv"\n[slurm]\npartition = "nowhere"')
    for command in (["tune", "--backend=slurm"], ["submit", "--time=5", "--partition=nowhere"]):
        done = call(*HPSVM, *command, "job.toml", status=2)
        assert re.fullmatch(r"error: .*invalid partition.*\n", done.stderr)
    assert os.listdir() == ["job.toml"]


def test_a_submitted_job_requeues_itself_until_it_is_done(long_job):
    """The test sends the wall-time warning itself; benchmarks/cluster.py waits for Slurm's."""
    arguments, expected = long_job
    options = ["--time=10", "--tasks-per-node=2", "--mpi=pmi2", "--out=r.h5", "--overwrite"]
    with submitted(*HPSVM, "submit", *arguments, *options) as job:
        for _ in range(2):
            before = summary_of("r.h5")["tasks"]
            wait_until(lambda before=before: summary_of("r.h5")["tasks"] > before)
            call("scancel", "--signal=USR1", job)
            wait_until(lambda: state(job) == ["PENDING"])
            time.sleep(2)  # Slurm refuses a new start within the second of the last one's end.
            call("scontrol", "update", f"JobId={job}", "StartTime=now")
        assert ended(job) == {"COMPLETED"}
    assert summary_of("r.h5")["runs"] == 3
    assert_same_results("r.h5", expected)


def test_a_slot_without_progress_ends_the_job_with_the_reason(endless_job):
    with submitted(
        "sbatch", "-N1", "-o", "log", ROOT / "slurm/dask.sbatch", *endless_job, "--out=r.h5"
    ) as job:
        wait_until(Path("r.h5").exists)
        call("scancel", "--signal=USR1", job)
        assert ended(job) == {"FAILED"}
    assert "no task finished in this whole slot" in Path("log").read_text()
    assert sorted(os.listdir()) == ["log", "r.h5"]


@pytest.mark.parametrize("rank", [0, 2])
def test_a_lost_mpi_rank_ends_the_step(rank, endless_job):
    with started(
        "srun", "-J", "lost", "-n3", "--mpi=pmi2", *TUNE, *endless_job, "--out=r.h5"
    ) as srun:
        # Not the first save: the ranks are then still shaking hands, and rank 0 cannot answer.
        wait_until(lambda: summary_of("r.h5").get("seconds", {}).get("search", 0) > 1)
        task_of(*own_jobs("lost"), rank).send_signal(signal.SIGKILL)
        assert srun.wait(20) != 0
    assert summary_of("r.h5")["status"] == ("interrupted" if rank else "running")


def test_a_steps_cluster_is_private_and_sigterm_cleans_up(endless_job):
    with started("srun", "-J", "private", "-n2", *TUNE, *endless_job, "--out=r.h5") as srun:
        wait_until(Path("r.h5").exists)
        (secret,) = Path().glob(".r.h5.dask-*/*")
        assert [stat.S_IMODE(p.stat().st_mode) for p in (secret.parent, secret)] == [0o700, 0o600]
        with pytest.raises(OSError):
            Client(
                json.loads(secret.read_text())["address"], security=Security.temporary(), timeout=1
            )
        (job,) = own_jobs("private")
        for rank in (0, 1):  # Each has its TLS port and no other.
            doors = [c for c in task_of(job, rank).net_connections() if c.status == "LISTEN"]
            assert [door.laddr.ip for door in doors] == [socket.gethostbyname(socket.gethostname())]
        call("scancel", "--signal=TERM", job)
        assert srun.wait(10) == 75
    assert os.listdir() == ["r.h5"]


def test_a_cancelled_worker_job_is_replaced(long_job):
    arguments, expected = long_job
    options = ["--backend=slurm", "--workers=1", "--interface=lo", "--out=r.h5"]
    with started(*TUNE, *arguments, *options) as process:
        wait_until(lambda: summary_of("r.h5")["tasks"])
        call("scancel", *own_jobs("hpsvm-worker"))
        assert process.wait(150) == 0
    assert_same_results("r.h5", expected)
    assert len(os.listdir("r.h5.logs")) == 2
    assert sorted(os.listdir()) == ["r.h5", "r.h5.logs"]
    assert not own_jobs("hpsvm-worker")


def test_worker_jobs_that_cannot_start_end_the_run():
    table = '[slurm]\nprologue = ["exit 1"]'
    Path("job.toml").write_text(f'train = "{ROOT}/data/iris.csv"\ninterface = "lo"\n{table}')
    assert "see their logs" in call(*TUNE, "job.toml", "--backend=slurm", status=1).stderr


def test_ctrl_c_cancels_the_worker_jobs(endless_job):
    options = ["--backend=slurm", "--interface=lo", "--out=r.h5"]
    with started(*TUNE, *endless_job, *options) as process:
        wait_until(lambda: summary_of("r.h5")["workers"])
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=5)[1]
        assert process.returncode == 75
    assert sorted(os.listdir()) == ["r.h5", "r.h5.logs"]
    assert not own_jobs("hpsvm-worker")
