"""How this process was started. It reads the environment alone: importing MPI can abort."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm numbers batch and interactive shells from here.


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    wiring: str = ""  # What lets MPI find the other ranks: "pmi", "pmix", "openmpi" or nothing.
    step: str = ""  # Slurm's JOB.STEP, if the ranks are the tasks of one srun.


def detect(env: Mapping[str, str] = os.environ) -> Launch:
    # SLURM_NTASKS will not do: one plain process in a batch script has it too.
    tasks, task = int(env.get("SLURM_STEP_NUM_TASKS", 1)), int(env.get("SLURM_PROCID", 0))
    number = int(env.get("SLURM_STEP_ID", -1))
    in_step = 0 <= number < _FIRST_SPECIAL_STEP and "SLURM_PTY_PORT" not in env
    step = f"{env['SLURM_JOB_ID']}.{number}" if in_step else ""
    for prefix, wiring in (("OMPI_COMM_WORLD", "openmpi"), ("PMI", "pmi")):
        if f"{prefix}_SIZE" in env:
            rank, size = int(env.get(f"{prefix}_RANK", 0)), int(env[f"{prefix}_SIZE"])
            return Launch(rank, size, wiring, step if (rank, size) == (task, tasks) else "")
    if not step:
        return Launch()
    wiring = "pmix" if "PMIX_RANK" in env else "pmi" if "PMI_CONTROL_PORT" in env else ""
    return Launch(task, tasks, wiring, step)
