import os

import pytest

from hpsvm.cluster import resources, slurm
from hpsvm.cluster.launch import Launch, detect
from hpsvm.errors import InputError

STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2"}


@pytest.mark.parametrize(
    ("env", "launch"),
    [
        ({}, Launch()),
        ({"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, Launch()),
        ({**STEP, "SLURM_STEP_ID": "4294967290"}, Launch()),
        ({**STEP, "SLURM_PTY_PORT": "1"}, Launch()),
        (STEP, Launch(2, 4, "", "7.0")),
        ({**STEP, "PMI_SIZE": "4", "PMI_RANK": "2"}, Launch(2, 4, "pmi", "7.0")),
        ({**STEP, "PMIX_RANK": "2"}, Launch(2, 4, "pmix", "7.0")),
        ({**STEP, "PMI_SIZE": "16", "PMI_RANK": "9"}, Launch(9, 16, "pmi")),
        ({"OMPI_COMM_WORLD_SIZE": "3", "OMPI_COMM_WORLD_RANK": "1"}, Launch(1, 3, "openmpi")),
    ],
)
def test_detection(env, launch):
    assert detect(env) == launch


def test_the_allocation_limits_cores_and_memory(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert (resources.cores(), resources.memory_limit()) == (1, 200 * 2**20)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Linux only")
def test_affinity_limits_cores():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert resources.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_slurm_times():
    times = ("30", "1:30", "2:00:00", "1-2", "1-2:30")
    assert list(map(slurm.minutes, times)) == pytest.approx([30, 1.5, 120, 1560, 1590])


@pytest.mark.parametrize("options", [{"account": "a\nrm -r b"}, {"a b": 1}])
def test_a_header_cannot_be_broken_out_of(options):
    with pytest.raises(InputError):
        slurm.header(options)
