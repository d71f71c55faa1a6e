"""`hpsvm tune`. Its options are the keys of a job file, and `job.keys` declares both."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from hpsvm.cli import options
from hpsvm.cli.output import duration, print_json
from hpsvm.cli.summary import counted, describe_job, print_summary
from hpsvm.cli.terminal import Terminal
from hpsvm.cluster.launch.process import detect
from hpsvm.core.errors import InputError
from hpsvm.core.parameters import PARAMETERS
from hpsvm.job.keys import FIELDS


@options.with_keys(*(name for name, field in FIELDS.items() if field.description))
def tune(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[JOB.toml]", help="A job file. Options win over it."),
    ] = None,
    *,
    param: Annotated[
        list[str] | None,
        options.option(
            "NAME=VALUES",
            f"The values to try for one of {', '.join(PARAMETERS)}; "
            "as in C=10, degree=2,3 or epsilon=log2:-6,0,2. Repeatable.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start afresh, even if the results file exists.")
    ] = False,
    requeue: options.Requeue = False,
    as_json: options.Json = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the job's trials, memory and time.")
    ] = False,
    **keys: Any,
) -> None:
    """Search for the best parameters, refit, test, and store the results.

    If the results file exists, the run carries on from it.
    """
    terminal, job_file = Terminal(requeue), job_file_among(files, keys)
    # A requeued job repeats its command, and must not start afresh each time.
    overwrite = overwrite and not int(os.environ.get("SLURM_RESTART_COUNT", 0))
    given = terminal, job_file, keys | {"param": param}, as_json
    options.run_and_leave(
        terminal, lambda: _estimate(*given) if dry_run else _run(*given, overwrite)
    )


def job_file_among(files: Sequence[Path | str] | None, keys: dict[str, Any]) -> Path | None:
    """Return the job file. The other files are added to `keys["train"]`."""
    job_file = None
    for file in map(Path, files or ()):
        # The shell turns --train B*.tif into --train B1.tif B2.tif ...
        if file.suffix and any(Path(each).suffix == file.suffix for each in keys["train"] or ()):
            keys["train"] = [*keys["train"], str(file)]
        elif job_file:
            raise typer.BadParameter(f"there is one job file, but also {file}; quote a pattern")
        else:
            job_file = file
    return job_file


def job_options(given: dict[str, Any]) -> dict[str, Any]:
    """Return the job keys among the parsed options."""
    keys = {k: v for k, v in given.items() if k in FIELDS and v not in (None, (), [])}
    for item in given["param"] or ():
        name, equals, values = item.partition("=")
        if not equals:
            raise InputError(f"--param {item} has no values; write NAME=VALUES")
        keys.setdefault("params", {})[name.strip()] = values
    return keys


def _run(
    terminal: Terminal, job_file: Path | None, given: dict[str, Any], as_json: bool, overwrite: bool
) -> None:
    from hpsvm.job.file import load_job

    def on_interrupt() -> None:
        saved: Mapping[str, Any] = read_summary(job.out) if terminal.began else {}
        print_json({**saved, "status": "interrupted", "file": str(job.out)})

    with options.as_coordinator(
        terminal, lambda: load_job(job_file, job_options(given)), given["backend"]
    ) as (job, host):
        # Only the coordinator imports these. On a parallel file system, every rank would pay.
        from hpsvm.store.results import read_summary
        from hpsvm.workflows.tune import run_job

        terminal.on_interrupt = on_interrupt if as_json else None
        summary = run_job(job, host, terminal, overwrite)
        terminal.end()
        terminal.on_interrupt = None
        if as_json:
            print_json({**summary, "file": str(job.out)})
        else:
            print_summary(summary, str(job.out))


def _estimate(
    terminal: Terminal, job_file: Path | None, given: dict[str, Any], as_json: bool
) -> None:
    from hpsvm.core.needs import size_text
    from hpsvm.job.file import load_job
    from hpsvm.workflows.dry_run import estimate

    if detect().rank:
        return
    terminal.raises_at_once = True
    plan = estimate(load_job(job_file, job_options(given)), terminal.notice)
    if as_json:
        print_json(plan)
        return
    about, seconds = "" if plan["exact"] else "about ", plan["seconds"]
    print(describe_job(plan))
    if plan["searches"] > 1:
        print(f"Searches    {plan['searches']:,}, side by side")
    print(f"Trials      {about}{plan['trials']:,}, in {counted(plan['rounds'], 'round')}")
    print(f"Tasks       {about}{plan['tasks']:,}")
    print(f"Memory      {size_text(plan['memory_per_worker'])} per worker")
    print(f"Workers     more than about {plan['useful_workers']:,} gain little")
    shared = f", {duration(seconds['estimated'])} on {plan['workers']}" * (plan["workers"] > 1)
    print(f"Time        roughly {duration(seconds['one_worker'])} on one worker{shared}")
