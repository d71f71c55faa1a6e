"""Choosing an executor from the job and from how this process was launched."""

import os
import signal
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpsvm.cluster import rendezvous, resources
from hpsvm.cluster.executor import Executor
from hpsvm.cluster.launch import Launch, skip_library_destructors
from hpsvm.cluster.processes import ProcessExecutor
from hpsvm.cluster.threads import ThreadExecutor
from hpsvm.drafts import check_writable
from hpsvm.engine.memory import MemoryBudget
from hpsvm.errors import InputError, Notice
from hpsvm.job.job import WorkerKeys
from hpsvm.needs import MemoryNeed, size_text


class WorkerFinished(BaseException):
    """This process was a worker, or was not needed, and has nothing more to do."""


def _mpi_obstacle(launch: Launch) -> str:
    """Why the ranks cannot form an MPI world; empty if they have formed one."""
    if not launch.wiring:
        return "srun gave its tasks no MPI wiring"
    import mpi4py

    mpi4py.rc.initialize, mpi4py.rc.finalize = False, False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return "no MPI library was found (load your site's module, or install the extra mpich)"
    library = MPI.Get_library_version().lower()
    vendor = MPI.get_vendor()[0]
    # Initialising these pairs would abort, so they must be told apart beforehand.
    if launch.wiring in ("pmix", "openmpi") and vendor == "MPICH" and "pmix" not in library:
        return "this MPICH cannot be started through PMIx"
    if launch.wiring == "pmi" and vendor == "Open MPI" and MPI.get_vendor()[1] >= (4,):
        return "this Open MPI cannot be started through PMI"
    if not MPI.Is_initialized():
        skip_library_destructors()
        MPI.Init_thread()
    if MPI.COMM_WORLD.size != launch.size:
        MPI.Finalize()
        return f"the {launch.size} processes did not form one MPI world"
    return ""


def join_ranks(
    launch: Launch, job: WorkerKeys | None, backend: str, notice: Notice
) -> Executor | None:
    """Form a cluster from the processes that were launched together, if there are several.

    Only rank 0 returns. `job` is None if it could not be read: MPI's ranks must still meet.
    """
    if launch.size == 1:
        return None
    if launch.rank:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, signal.SIG_IGN)  # Rank 0 answers for everyone.

    obstacle = "the backend is dask"
    if backend in ("auto", "mpi") and not (job and job.scheduler):
        obstacle = _mpi_obstacle(launch)
        if not obstacle:
            return _join_mpi(launch, notice)
        if backend == "mpi" or not launch.step:
            cure = "start it with the mpiexec of the MPI library that mpi4py uses"
            if launch.step:
                cure = "use srun --mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI), or --backend auto"
            raise WorkerFinished if launch.rank else InputError(f"{obstacle}; {cure}")
    if job and launch.step and backend in ("auto", "dask") and not job.scheduler:
        return _join_dask(launch, job, obstacle, notice)
    if launch.rank:
        raise WorkerFinished
    if job:
        notice(f"this backend has no use for the other {launch.size - 1} processes, so they end")
    return None


def _join_mpi(launch: Launch, notice: Notice) -> Executor:
    from hpsvm.cluster import mpi

    watchdog = mpi.StepWatchdog(launch.step)
    if launch.rank:
        mpi.serve(watchdog, notice)
        raise WorkerFinished
    if launch.step and (cores := resources.cores()) > 1:
        notice(f"an MPI rank uses its {cores} cores only in large fits; more tasks are quicker")
    return mpi.MPIExecutor(watchdog)


def _join_dask(launch: Launch, job: WorkerKeys, reason: str, notice: Notice) -> Executor:
    from hpsvm.cluster import dask_clusters, dask_worker

    try:
        check_writable(job.out)
        dask_clusters.reachable_host(job.interface)
    except InputError:
        if launch.rank:
            raise WorkerFinished from None
        raise
    name = f"{launch.step}.{os.environ.get('SLURM_RESTART_COUNT', 0)}"
    folder = rendezvous.folder_for(job.out, name)
    if launch.rank:
        dask_worker.work(folder, f"task-{launch.rank}", resources.cores(), rendezvous.PATIENCE)
    notice(f"{reason}, so the {launch.size} tasks form a Dask cluster")
    return dask_clusters.start_step(folder, launch.size - 1, job.interface, job.dashboard)


def _tasks_per_node(launch: Launch) -> int:
    """How many workers share this node's memory."""
    for name in ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"):
        if name in os.environ:  # Slurm writes 4(x2),3 for three nodes.
            count = int(os.environ[name].split(",")[0].partition("(")[0])
            return min(count, launch.size - 1)
    return launch.size - 1


def _local_workers(job: WorkerKeys, need: MemoryNeed, notice: Notice) -> int:
    """As many as were asked for, within the cores and the memory that this process has."""
    cores, memory = resources.cores(), resources.memory_limit()
    need.check(min(job.memory or memory, memory))
    if job.workers and job.workers > cores:
        notice(f"using {cores} workers, not {job.workers}: this process has no more cores")
    count = min(job.workers or cores, cores)
    if count * need.size > memory:
        count = memory // need.size
        notice(f"using {count} workers: each needs {size_text(need.size)} of {size_text(memory)}")
    return count


def _memory_share(launch: Launch, job: WorkerKeys, executor: Executor) -> int | None:
    """One worker's share of its node's memory, if that is known here."""
    if job.scheduler:
        return None
    if job.backend == "slurm":
        return job.slurm.memory // job.slurm.cores if job.slurm.memory else None
    sharing = max(executor.workers, 1)
    if launch.size > 1 and executor.name != "local":
        sharing = _tasks_per_node(launch) * max(sharing // (launch.size - 1), 1)
    return resources.memory_limit() // sharing


@dataclass(frozen=True)
class Host:
    """The process that coordinates, and the workers that it has before any are started."""

    launch: Launch = field(default_factory=Launch)
    ranks: Executor | None = None  # From `join_ranks`.
    client: Any = None  # A user's Dask client.
    may_fork: bool = True  # A user's own program gets threads as local workers instead.

    def workers(
        self, job: WorkerKeys, need: MemoryNeed, notice: Notice
    ) -> AbstractContextManager[Executor]:
        """The `ranks` if there are any, or else an executor that ends with the block."""
        if self.ranks:
            need.check(min(filter(None, (job.memory, _memory_share(self.launch, job, self.ranks)))))
            return nullcontext(self.ranks)
        if self.client is None:
            return _start_backend(job, need, notice, self.may_fork)
        from hpsvm.cluster.dask_executor import DaskExecutor

        need.check(job.memory or need.size)
        return DaskExecutor(self.client, watch=_waiting_notice(notice))

    def budget(self, job: WorkerKeys, executor: Executor, cache: int | None = None) -> MemoryBudget:
        share = _memory_share(self.launch, job, executor) if self.client is None else None
        return MemoryBudget(job.memory, share, cache)


def _waiting_notice(notice: Notice) -> Callable[[int], None]:
    since: list[float] = [time.monotonic()]

    def watch(present: int) -> None:
        if present:
            since[0] = time.monotonic()
        elif time.monotonic() - since[0] > 10:
            notice("waiting for workers to join")
            since[0] = float("inf")

    return watch


def _start_backend(job: WorkerKeys, need: MemoryNeed, notice: Notice, may_fork: bool) -> Executor:
    """The executor of a process that was launched alone."""
    if job.backend == "mpi":
        notice("there is only one MPI rank, so it works alone; use mpiexec -n or srun -n for more")
    if not job.scheduler and job.backend in ("auto", "local", "mpi"):
        return (ProcessExecutor if may_fork else ThreadExecutor)(_local_workers(job, need, notice))

    from hpsvm.cluster import dask_clusters

    if not job.scheduler and job.backend == "dask":
        return dask_clusters.start_local(_local_workers(job, need, notice), job.dashboard)
    if job.memory:
        need.check(job.memory)
    if job.scheduler:
        tls = {"ca": job.tls_ca, "cert": job.tls_cert, "key": job.tls_key}
        return dask_clusters.connect(job.scheduler, tls, _waiting_notice(notice))
    return _start_slurm(job, need, notice)


def _start_slurm(job: WorkerKeys, need: MemoryNeed, notice: Notice) -> Executor:
    if threading.current_thread() is not threading.main_thread():  # See the import below.
        raise InputError("the slurm backend must be started from the main thread")
    handler = signal.getsignal(signal.SIGINT)
    from hpsvm.cluster.dask_slurm import WorkerJobs, start_slurm

    signal.signal(signal.SIGINT, handler)  # Importing dask-jobqueue makes Ctrl-C exit with 0.

    keys, out = job.slurm, job.out.absolute()
    options: dict[str, object] = {"time": keys.time, "partition": keys.partition}
    options.update(account=keys.account, **keys.options)
    if keys.memory:
        need.check(keys.memory // keys.cores)
        options["mem"] = f"{-(-keys.memory // 2**20)}M"
    count = -(-job.workers // keys.cores) if job.workers else keys.jobs
    jobs = WorkerJobs(count, keys.cores, options, keys.prologue, Path(f"{out}.logs"))
    folder = rendezvous.folder_for(out, uuid.uuid4().hex[:12])
    return start_slurm(jobs, folder, job.interface, job.dashboard, _waiting_notice(notice))
