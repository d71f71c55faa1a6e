"""How this process was started, and how it exits.

MPI is not imported here: initialising it under the wrong launcher aborts the process.
"""

import ctypes
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # Slurm numbers batch and interactive shells from here.


@dataclass(frozen=True)
class Launch:
    """This process's place among those that mpiexec or srun started together."""

    rank: int = 0
    size: int = 1
    wiring: str = ""  # The process-management interface: "pmi", "pmix", "openmpi" or none.
    step: str = ""  # Slurm's JOB.STEP, if the ranks are the tasks of one srun.


def detect(env: Mapping[str, str] = os.environ) -> Launch:
    """Read the launcher's environment variables."""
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


def leave(status: int) -> NoReturn:
    """Exit without waiting for threads that are still inside an abandoned task."""
    sys.stdout.flush()
    sys.stderr.flush()
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_finalized():
        # MPICH disconnects from its launcher in a C exit handler. Without that, mpiexec takes
        # this for a crash, kills the other ranks and loses their exit status.
        ctypes.PyDLL(None).exit(status)
    os._exit(status)


def skip_library_destructors() -> None:
    """Make C's exit stop after the handlers registered from now on, where the C library allows.

    OpenBLAS's destructor would unmap memory under an abandoned task.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)
