"""A scheduler here, and workers as Slurm jobs of their own, through dask-jobqueue."""

import os
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Security

from hpsvm.cluster import rendezvous, slurm
from hpsvm.cluster.dask_clusters import (
    client_of,
    configure,
    reachable_host,
    scheduler_options,
    silence,
)
from hpsvm.cluster.dask_executor import DaskExecutor
from hpsvm.errors import InputError, RunError

_FAILED_STARTS = 3  # Give up once this many jobs in a row have ended without connecting.


@dataclass(frozen=True)
class WorkerJobs:
    count: int
    cores: int
    options: dict[str, object]  # For sbatch.
    prologue: Sequence[str]
    logs: Path


class _Cluster(SLURMCluster):
    """This and `WorkerJob` each override a private method of dask-jobqueue; a test checks both."""

    def _get_worker_security(self, security: Security) -> None:
        """Write no TLS keys to files: our workers read them from the rendezvous folder."""


@dataclass
class _Supervisor:
    """Submits worker jobs, and replaces those that are cancelled or expire."""

    jobs: WorkerJobs
    folder: Path
    cluster: Any = None
    submit_error: InputError | None = None
    connected: set[str] = field(default_factory=set)
    failed_starts: int = 0
    interval: float = 2.0
    last_poll: float = 0.0

    def script(self, name: str) -> str:
        """A worker's batch script. dask-jobqueue's own would leave paths and options unquoted."""
        logs = str(self.jobs.logs).replace("%", "%%")
        fixed = {"job-name": "hpsvm-worker", "ntasks": 1, "cpus-per-task": self.jobs.cores}
        header = slurm.header({**fixed, "output": f"{logs}/worker-%j.log", **self.jobs.options})
        worker = [sys.executable, "-m", "hpsvm.cluster.dask_worker", str(self.folder), name]
        command = "exec " + shlex.join([*worker, str(self.jobs.cores)])
        return "\n".join(["#!/bin/bash", header, *self.jobs.prologue, command, ""])

    def job_class(self) -> type:
        supervisor = self

        class WorkerJob(SLURMJob):
            def job_script(self) -> str:
                return supervisor.script(str(self.name))

            async def _submit_job(self, script_filename: str) -> str:
                try:
                    return slurm.call("sbatch", "--parsable", script_filename)
                except InputError as error:  # dask-jobqueue would only log it.
                    supervisor.submit_error = error
                    raise

        return WorkerJob

    def watch(self, workers: int) -> None:
        if self.submit_error and not workers:
            raise self.submit_error
        present = {str(worker.name) for worker in list(self.cluster.scheduler.workers.values())}
        if not present <= self.connected:
            self.connected, self.failed_starts = self.connected | present, 0
        if len(present) >= self.jobs.count:
            self.interval = 2.0
        elif time.monotonic() - self.last_poll > self.interval:
            self.last_poll, self.interval = time.monotonic(), min(1.3 * self.interval, 60)
            with suppress(RunError):  # The controller may be busy; ask again later.
                self._replace(
                    slurm.call("squeue", "-h", "-o", "%i", "-u", str(os.getuid())).split()
                )
        if self.failed_starts >= _FAILED_STARTS and not workers:
            raise RunError(
                f"worker jobs end before they connect; see their logs in {self.jobs.logs}"
            )

    def _replace(self, queued: list[str]) -> None:
        for name, job in list(self.cluster.workers.items()):
            ended = job.job_id and job.job_id not in queued
            if ended and self.cluster.worker_spec.pop(name, None):
                self.failed_starts += name not in self.connected
        if self.failed_starts < _FAILED_STARTS:
            self.cluster.scale(jobs=self.jobs.count)


def start_slurm(
    jobs: WorkerJobs,
    folder: Path,
    interface: str | None,
    dashboard: int | None,
    watch: Callable[[int], None],
) -> DaskExecutor:
    supervisor = _Supervisor(jobs, folder)
    slurm.call("sbatch", "--test-only", script=supervisor.script("test"))
    jobs.logs.mkdir(exist_ok=True)
    with ExitStack() as stack:
        configure(stack, dashboard)
        silence(stack, "dask_jobqueue")
        cluster = supervisor.cluster = _Cluster(
            job_cls=supervisor.job_class(),
            cores=jobs.cores,
            processes=1,
            memory="1GB",  # Required, and unused with our own script.
            protocol="tls://",
            security=Security.temporary(),
            scheduler_options={"host": reachable_host(interface), **scheduler_options(dashboard)},
            silence_logs="critical",
        )
        stack.enter_context(cluster)
        stack.enter_context(
            rendezvous.published(folder, cluster.scheduler_address, cluster.security)
        )
        client = client_of(cluster, stack, dashboard)
        cluster.scale(jobs=jobs.count)

        def watch_both(workers: int) -> None:
            supervisor.watch(workers)
            watch(workers)

        executor = DaskExecutor(client, stack.pop_all(), watch_both)
        executor.name = "slurm"
        return executor
