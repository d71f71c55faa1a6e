"""A Dask worker for a cluster that hpsvm starts: a task of an srun, or a job from dask-jobqueue."""

import asyncio
import os
import shutil
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from distributed import Security, Worker
from distributed.comm import get_address_host_port
from distributed.core import Status
from distributed.utils import get_ip

from hpsvm.cluster import rendezvous
from hpsvm.cluster.dask_clusters import configure
from hpsvm.errors import RunError


def dask_setup(worker: Any) -> None:
    """Dask calls this in each worker of a local cluster, and `work` calls it for the others."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Only the coordinator handles these signals.
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)

    async def close_http() -> None:
        while worker.status == Status.init:
            await asyncio.sleep(0.01)
        worker.http_server.stop()

    worker.loop.add_callback(close_http)


async def _serve(details: dict[str, str], folder: Path, name: str, threads: int) -> None:
    cert, key = details["cert"], details["key"]
    security = Security(True, tls_ca_file=cert, tls_worker_cert=cert, tls_worker_key=key)
    worker = Worker(
        details["address"],
        host=get_ip(*get_address_host_port(details["address"])),  # Listen on one interface.
        name=name,
        nthreads=threads,
        security=security,
        memory_limit=0,
        death_timeout=60,
        dashboard_address="127.0.0.1:0",
    )
    dask_setup(worker)
    await worker
    while worker.status in (Status.running, Status.paused):
        await asyncio.sleep(0.05)
    try:
        socket.create_connection(get_address_host_port(details["address"]), 1).close()
    except OSError:  # A coordinator that was killed has left its credentials behind.
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # Without waiting for a running task.


def work(folder: Path, name: str, threads: int, patience: float) -> None:
    """Work until the scheduler closes or vanishes, and then end the process."""
    details = rendezvous.look_up(folder, patience)
    if details is None:
        raise RunError(f"no scheduler appeared in {folder}; do all nodes see that folder?")
    configure(ExitStack())  # For the life of this process.
    asyncio.run(_serve(details, folder, name, threads))


if __name__ == "__main__":
    try:
        work(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), patience=10)
    except RunError as error:
        sys.exit(str(error))
