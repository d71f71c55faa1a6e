"""MPI ranks through mpi4py.futures. Rank 0 coordinates and the others work.

Workers inside an MPICommExecutor cannot join a collective. So for each command (share, abort,
close) all ranks leave the executor, act together, and enter a new one.
"""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.futures import MPICommExecutor
from mpi4py.util import pkl5

from hpsvm.cluster import idle, resources, shared
from hpsvm.cluster.executor import Executor
from hpsvm.cluster.launch import detect
from hpsvm.errors import Notice

_WORLD = MPI.COMM_WORLD
_ABORT = 1  # A message tag. The executor talks on a communicator of its own.
_CHUNK = 1 << 30  # Before MPI 4, a count must fit in 32 bits.


class _BlockingSends(pkl5.Intercomm):
    """The executor's communicator, with sends that finish before they return.

    MPICommExecutor polls a non-blocking send once a millisecond, and within a node MPICH moves
    8 kB per poll. A large task's result would take 70 ms, during which rank 0 serves no other
    worker. Blocking cannot deadlock, because each side only sends to a rank that is waiting.
    """

    def issend(self, obj: Any, dest: int, tag: int = 0) -> Any:
        self.send(obj, dest, tag)
        return pkl5.Request(())


class _ParentComm(MPI.Intracomm):
    """A communicator from which MPICommExecutor derives a `_BlockingSends`, by these two calls."""

    def Create(self, *args: Any, **options: Any) -> Any:
        return _ParentComm(super().Create(*args, **options))

    def Create_intercomm(self, *args: Any, **options: Any) -> Any:
        return _BlockingSends(super().Create_intercomm(*args, **options))


def _comm_executor() -> MPICommExecutor:
    # With use_pkl5 it would rewrap our pkl5 communicator, and so lose the blocking sends.
    return MPICommExecutor(_ParentComm(_WORLD), use_pkl5=False)


class StepWatchdog:
    """Ends the Slurm step if this rank dies, which srun itself does only with -K.

    It is a shell that waits for our end of a pipe to close, so it costs nothing, and unlike a
    heartbeat it cannot mistake a busy rank for a dead one. SIGTERM lets rank 0 save first.
    """

    _SCRIPT = (
        "trap '' INT TERM USR1; read -r _ && exit;"
        ' scancel --signal=TERM "$0"; sleep 5; scancel --signal=KILL "$0"'
    )

    def __init__(self, step: str) -> None:
        self._shell = None
        if step:
            self._shell = subprocess.Popen(
                ["sh", "-c", self._SCRIPT, step],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def stop(self) -> None:
        if self._shell:
            self._shell.communicate(b"\n")


class _Broadcaster:
    """Puts arrays in shared memory, one copy per node. All ranks call it together."""

    def __init__(self) -> None:
        self.node: Any = _WORLD.Split_type(MPI.COMM_TYPE_SHARED, key=_WORLD.rank)
        self.leaders = _WORLD.Split(0 if self.node.rank == 0 else MPI.UNDEFINED, _WORLD.rank)
        self.windows: list[MPI.Win] = []

    def __call__(self, layout: dict[str, Any], source: Any = None) -> dict[str, np.ndarray]:
        sizes = [
            -(-int(np.prod(shape)) * kind.itemsize // 64) * 64 for shape, kind in layout.values()
        ]
        size = sum(sizes) + 64 if self.node.rank == 0 else 0
        self.windows.append(MPI.Win.Allocate_shared(size, 1, comm=self.node))
        memory = np.asarray(self.windows[-1].Shared_query(0)[0]).view(np.uint8)
        arrays, offset = {}, 0
        for (name, (shape, kind)), length in zip(layout.items(), sizes, strict=True):
            arrays[name], offset = np.ndarray(shape, kind, memory, offset), offset + length
            if source:
                arrays[name][...] = source[name]
        if self.node.rank == 0:
            for start in range(0, offset, _CHUNK):
                self.leaders.Bcast(memory[start : min(start + _CHUNK, offset)])
        self.node.Barrier()
        return arrays


def _run_until_aborted(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Run a task in a thread, so that this rank can abandon it when rank 0 aborts."""
    result: Future[Any] = Future()

    def run() -> None:
        # Only srun tells which cores are this rank's own.
        idle.lend(resources.cores() if detect().step else 1, lambda: 1)
        try:
            result.set_result(function(*args))
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    while not _WORLD.Iprobe(0, _ABORT):
        if thread.ident is None:
            thread.start()
        if wait([result], 0.05).done:
            return result.result()
    raise RuntimeError("the task was aborted")


def serve(watchdog: StepWatchdog, report: Notice) -> None:
    """A worker rank's main loop. It returns once rank 0 has closed its executor."""
    try:
        shared.SingleThreaded()
        broadcast, command = _Broadcaster(), ""
        while command != "close":
            with _comm_executor():
                pass
            command, key, layout = _WORLD.bcast(None)
            if command == "share":
                shared.install(key, broadcast(layout))
            else:
                _WORLD.recv(source=0, tag=_ABORT)
    except BaseException as error:  # The other ranks would wait for this one for ever.
        report(f"MPI rank {_WORLD.rank} failed: {type(error).__name__}: {error}")
        time.sleep(1)  # The launcher drops output that it has not passed on before the abort.
        _WORLD.Abort(1)
        os._exit(1)
    MPI.Finalize()
    watchdog.stop()


class MPIExecutor(Executor):
    """Rank 0's side. Every other rank must call `serve`."""

    name = "mpi"

    def __init__(self, watchdog: StepWatchdog) -> None:
        self._watchdog, self._broadcast = watchdog, _Broadcaster()
        self._workers = _WORLD.size - 1
        self._stack = ExitStack()
        self._enter()

    @property
    def workers(self) -> int:
        return self._workers

    def _enter(self) -> None:
        self._pool: Any = self._stack.enter_context(_comm_executor())

    def _command(self, command: str, key: str = "", layout: Any = None) -> None:
        aborts = []
        if command != "share":
            self._pool.shutdown(wait=False, cancel_futures=True)
            aborts = [_WORLD.isend(None, rank, _ABORT) for rank in range(1, _WORLD.size)]
        self._stack.close()
        _WORLD.bcast((command, key, layout))
        MPI.Request.waitall(aborts)

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future[Any]:
        future: Future[Any] = self._pool.submit(_run_until_aborted, function, args)
        return future

    def share(self, key: str, arrays: dict[str, np.ndarray]) -> None:
        layout = {name: (array.shape, array.dtype) for name, array in arrays.items()}
        self._command("share", key, layout)
        self._broadcast(layout, arrays)
        self._enter()

    def abort(self) -> None:
        self._command("abort")
        self._enter()

    def close(self) -> None:
        self._command("close")
        MPI.Finalize()
        self._watchdog.stop()
