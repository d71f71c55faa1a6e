import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be limited.
from helpers import HOSTS, JOBS, need, run_in_process, write_table
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=40, database=None)
settings.load_profile("quick")

# As if the environment were activated: batch scripts call python, and tests call mpiexec.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["HPSVM_SAVE_SECONDS"] = "0.4"


@pytest.fixture(scope="session")
def extra_data():
    folder = Path(os.environ.get("HPSVM_EXTRA_DATA", "unset"))
    need(folder.is_dir(), "HPSVM_EXTRA_DATA does not name a folder")
    return folder


@pytest.fixture(scope="session")
def slurm():
    """Only the sandbox will do: a real cluster is not the tests' to use."""
    up = shutil.which("scontrol") and "SLURM_CONF" in os.environ
    config = (
        subprocess.run(["scontrol", "show", "config"], capture_output=True).stdout if up else b""
    )
    need(b"= sandbox" in config, "the Slurm sandbox is not up")


@pytest.fixture(scope="session")
def open_mpi():
    """The environment in which mpi4py takes Debian's Open MPI."""
    need(shutil.which("mpirun.openmpi"), "Open MPI (Debian's openmpi-bin) is not installed")
    settings = {"MPI4PY_LIBMPI": "libmpi.so.40", "OMPI_MCA_mpi_yield_when_idle": "1"}
    settings |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    settings |= {
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
    }
    return settings


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    """Three hosts in network namespaces: tests/test-hosts."""
    need(os.getuid() == 0 and shutil.which("ip"), "the test hosts need root and iproute2")
    os.environ["HOSTS_DIR"] = str(tmp_path_factory.mktemp("hosts"))
    subprocess.run([HOSTS, "up"], check=True)
    yield
    subprocess.run([HOSTS, "down"], check=True)


@pytest.fixture(scope="session")
def libsvm_tools():
    need(shutil.which("svm-train"), "LIBSVM's commands (Debian's libsvm-tools) are not installed")


@pytest.fixture
def one_thread():
    """For many small factorisations, whose threads would fight with those of other tests."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def pines_results(tmp_path_factory):
    """The main job on one local worker. Every other way to run it must agree with this."""
    out = tmp_path_factory.mktemp("pines") / "local.h5"
    run_in_process(JOBS / "indian-pines.toml", out=out, workers=1)
    return out


@pytest.fixture(scope="session")
def long_job(tmp_path_factory):
    """Arguments for a job that lasts several saves, and the results of an unbroken run."""
    out = tmp_path_factory.mktemp("long") / "whole.h5"
    run_in_process(JOBS / "indian-pines.toml", out=out, train_fraction=0.35)
    return [JOBS / "indian-pines.toml", "--train-fraction=0.35"], out


@pytest.fixture(scope="session")
def long_fit(tmp_path_factory):
    """Arguments for a job of two fits that take some seconds, and the results of one worker."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("fit")
    X = rng.normal(size=(16_000, 10))
    np.savez(folder / "rows.npz", X=X, y=X[:, 0] * X[:, 1] + rng.normal(size=len(X)) > 0)
    keys = {"train": folder / "rows.npz", "cv": "holdout:0.05", "log2c": 4, "log2g": -3}
    run_in_process(**keys, out=folder / "alone.h5", workers=1)
    return [f"--{key}={value}" for key, value in keys.items()], folder / "alone.h5"


@pytest.fixture(scope="session")
def endless_job(tmp_path_factory):
    """Arguments for a job whose every task takes hours: noise, a huge C and no cap."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("endless") / "noise.csv"
    write_table(path, rng.normal(size=(3000, 8)), rng.integers(0, 2, 3000))
    return ["--train", path, "--kernel=linear", "--log2c=30", f"--max-iter={10**15}"]
