"""The cores and the memory that this process was given."""

import math
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from hpsvm.cluster import slurm
from hpsvm.errors import InputError, RunError


def _cgroup_limit(name: str) -> list[int]:
    """The numbers in one of a container's limit files, or none if it sets no limit."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


def _slurm(name: str) -> int:
    return int(os.environ.get(f"SLURM_{name}", 0))


def cores() -> int:
    """The tightest of CPU affinity, a container's quota and the Slurm allocation."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    if quota := _cgroup_limit("cpu.max"):
        limits.append(math.ceil(quota[0] / quota[1]))
    several_tasks = _slurm("STEP_NUM_TASKS") > 1
    limits.append(_slurm("CPUS_PER_TASK") or (1 if several_tasks else _slurm("CPUS_ON_NODE")))
    return min(limit for limit in limits if limit)


@cache
def _requested_megabytes(job: str) -> int:
    """The job's memory by scontrol: an srun outside a batch script does not export its --mem."""
    with suppress(InputError, RunError):
        record = slurm.call("scontrol", "--oneliner", "show", "job", job)
        if found := re.search(r" MinMemory(Node|CPU)=([\d.]+)([MGT])", record):
            share = _slurm("CPUS_ON_NODE") if found[1] == "CPU" else 1
            return int(float(found[2]) * 1024 ** "MGT".index(found[3]) * share)
    return 0


def memory_limit() -> int:
    """Bytes: the tightest of this node's memory, a container's limit and the Slurm allocation."""
    allocated = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    if not allocated and (job := os.environ.get("SLURM_JOB_ID")):
        allocated = _requested_megabytes(job)
    limits = [psutil.virtual_memory().total, *_cgroup_limit("memory.max"), allocated * 2**20]
    return int(min(limit for limit in limits if limit))
