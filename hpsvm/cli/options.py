"""What the commands share: options for columns and workers, and being one of several ranks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from hpsvm.cli.output import report_error
from hpsvm.cli.terminal import Terminal
from hpsvm.cluster.launch import detect, leave
from hpsvm.errors import InputError, Interrupted, RunError

_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)

Text = str | None


def key(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Label = Annotated[Text, key("COLUMN", "Default: the last. Or the polygons' field.")]
Drop = Annotated[list[str] | None, key("COLUMN", "Leave a column out. Repeatable.")]
Categorical = Annotated[list[str] | None, key("COLUMN", "Its values are categories. Repeatable.")]

WorkerJob = Annotated[Path | None, key("JOB.toml", "Take the keys for workers from it.")]
Backend = Annotated[Text, key("NAME", "auto (default), local, mpi, dask or slurm.")]
Workers = Annotated[Text, key("N", "Default: one per core.")]
Memory = Annotated[Text, key("SIZE", "The most that one worker may use, as in 4GB.")]
Scheduler = Annotated[Text, key("ADDRESS|FILE", "A running Dask scheduler.")]
TlsCa = Annotated[Text, key("FILE", "That scheduler's certificate authority.")]
TlsCert = Annotated[Text, key("FILE", "Your certificate for it.")]
TlsKey = Annotated[Text, key("FILE", "Your key for it.")]
Interface = Annotated[Text, key("NAME", "The network for Dask, as in ib0.")]


def run_and_leave(terminal: Terminal, command: Callable[[], None]) -> NoReturn:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # Before numpy starts any.
    from hpsvm.tuning.backends import Dismissed

    try:
        command()
    except Dismissed:
        pass
    except (InputError, RunError) as error:
        report_error(str(error))
        leave(error.status)
    except Interrupted as interruption:
        terminal.leave_interrupted(str(interruption))
    leave(0)


@contextmanager
def as_coordinator(
    terminal: Terminal, load: Callable[[], Any], backend: Text
) -> Iterator[tuple[Any, Any, Any]]:
    """The loaded keys, the launch, and the other ranks if there are any. Those never enter."""
    from hpsvm.tuning.backends import join_ranks

    launch, keys, mistake = detect(), None, None
    try:
        keys = load()
    except InputError as error:
        mistake = error
    ranks = join_ranks(launch, keys, keys.backend if keys else backend or "auto", terminal.notice)
    with ranks or nullcontext():
        if not keys:
            raise InputError(mistake)
        try:
            terminal.abrupt = True
            terminal.check()
            yield keys, launch, ranks
        finally:
            terminal.end()
