"""`hpsvm predict`."""

from pathlib import Path
from typing import Annotated

import typer

from hpsvm.cli import options
from hpsvm.cli.options import key
from hpsvm.cli.output import report
from hpsvm.cli.terminal import Terminal


def predict(
    context: typer.Context,
    results: Annotated[Path, typer.Argument(help="The results file of a complete job.")],
    out: Annotated[Path, key("FILE", ".txt, .csv or .npy; for a scene also .tif or .png.")],
    data: Annotated[
        Path | None, typer.Argument(metavar="[INPUT]", help="Rows, a scene, or series to continue.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**7, help="Forecast so many times.")
    ] = None,
    error_bars: Annotated[
        bool, typer.Option("--error-bars", help="Add an lssvr's standard deviations.")
    ] = False,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Add a band to a .tif, from 0 to 100.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", "--probability", help="Write one for each class.")
    ] = False,
    nodata: Annotated[float | None, key("X", "A further value that means no data.")] = None,
    tile: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Read N × N pixels at a time.")
    ] = None,
    job: options.WorkerJob = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    interface: options.Interface = None,
) -> None:
    """Apply a tuned model to new rows, map a scene, or forecast."""
    terminal = Terminal(requeue=False, resumable=False)

    def command() -> None:
        from hpsvm.tuning.application import Request, predict_file
        from hpsvm.tuning.job_file import load_worker_keys

        request = Request(results, data, confidence, tile, nodata, probabilities, error_bars, steps)
        with options.as_coordinator(
            terminal, lambda: load_worker_keys(job, context.params), backend
        ) as company:
            line = predict_file(request, *company, terminal)
        report(line)

    options.run_and_leave(terminal, command)
