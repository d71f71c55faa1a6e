"""`hpsvm tune`. Its options are the keys of a job file, and `tuning.job` checks both."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from hpsvm.cli.output import duration, print_json, report_error
from hpsvm.cli.summary import counted, describe_job, print_summary
from hpsvm.cli.terminal import Terminal
from hpsvm.cluster.launch import detect, leave
from hpsvm.errors import InputError, Interrupted, RunError

_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_SWITCHES = ("job_file", "as_json", "dry_run", "overwrite", "requeue")

Text = str | None


def _key(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def tune(
    context: typer.Context,
    job_file: Annotated[
        Path | None, typer.Argument(metavar="[JOB.toml]", help="Options win over it.")
    ] = None,
    train: Annotated[Text, _key("FILE", "A table, a LIBSVM file or a scene.")] = None,
    test: Annotated[Text, _key("FILE", "Rows for one final evaluation.")] = None,
    label: Annotated[Text, _key("COLUMN", "Name, or position from 1. Default: the last.")] = None,
    drop: Annotated[list[str] | None, _key("COLUMN", "Leave a column out. Repeatable.")] = None,
    labels: Annotated[Text, _key("FILE", "A scene's ground truth; 0 is unlabelled.")] = None,
    train_fraction: Annotated[Text, _key("X", "Test on the rest. Scenes: 0.1.")] = None,
    scale: Annotated[Text, _key("NAME", "standard (default), minmax or none.")] = None,
    model: Annotated[Text, _key("NAME", "svc (default), lssvc, svr or lssvr.")] = None,
    kernel: Annotated[Text, _key("NAME,..", "rbf (default), linear, poly, sigmoid.")] = None,
    multiclass: Annotated[Text, _key("NAME", "ovo (default) or ova.")] = None,
    class_weight: Annotated[Text, _key("WEIGHTS", "balanced, or LABEL=WEIGHT,...")] = None,
    tol: Annotated[Text, _key("X", "The solver's tolerance. Default: 0.001.")] = None,
    max_iter: Annotated[Text, _key("N", "Steps per fit. Default: 10 million.")] = None,
    search: Annotated[Text, _key("NAME", "auto (default), grid, csa, ds or simplex.")] = None,
    refine: Annotated[Text, _key("NAME", "none (default), simplex or grid.")] = None,
    log2c: Annotated[Text, _key("B,E,S", "Exponents of C. Grid: -5,15,2.")] = None,
    log2g: Annotated[Text, _key("B,E,S", "Exponents of gamma. Grid: -15,3,2.")] = None,
    param: Annotated[
        list[str] | None,
        _key("NAME=VALUES", "As in C=10, degree=2,3 or epsilon=log2:-6,0,2. Repeatable."),
    ] = None,
    budget: Annotated[Text, _key("N", "The most trials for the search.")] = None,
    refine_budget: Annotated[Text, _key("N", "The most trials for the refinement.")] = None,
    chains: Annotated[Text, _key("N", "For csa. Default: 5.")] = None,
    starts: Annotated[Text, _key("N", "For ds (default 5) and simplex (1).")] = None,
    cv: Annotated[Text, _key("SCHEME", "5 (default), 5x3, group:5, holdout:0.2 or loo.")] = None,
    folds: Annotated[Text, _key("FILE", "One fold number per training row.")] = None,
    groups: Annotated[Text, _key("COLUMN|FILE", "The groups of --cv group:K.")] = None,
    metric: Annotated[
        Text,
        _key("NAME", "accuracy, balanced_accuracy, f1_macro, kappa, roc_auc; mse, mae, max_error."),
    ] = None,
    seed: Annotated[Text, _key("N", "For the splits and the search. Default: 0.")] = None,
    backend: Annotated[Text, _key("NAME", "auto (default), local, mpi, dask or slurm.")] = None,
    workers: Annotated[Text, _key("N", "Default: one per core.")] = None,
    memory: Annotated[Text, _key("SIZE", "The most that one worker may use, as in 4GB.")] = None,
    scheduler: Annotated[Text, _key("ADDRESS|FILE", "A running Dask scheduler.")] = None,
    tls_ca: Annotated[Text, _key("FILE", "That scheduler's certificate authority.")] = None,
    tls_cert: Annotated[Text, _key("FILE", "Your certificate for it.")] = None,
    tls_key: Annotated[Text, _key("FILE", "Your key for it.")] = None,
    interface: Annotated[Text, _key("NAME", "The network for Dask, as in ib0.")] = None,
    dashboard: Annotated[Text, _key("PORT", "Serve Dask's dashboard on loopback.")] = None,
    max_time: Annotated[Text, _key("TIME", "Refit the best so far by then: 90s, 30m, 2h.")] = None,
    out: Annotated[Text, _key("FILE.h5", "Default: NAME-results.h5.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh.")] = False,
    requeue: Annotated[
        bool, typer.Option("--requeue", help="On SIGUSR1, requeue the Slurm job.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the work.")] = False,
) -> None:
    """Search for the best parameters, refit, test, and store the results.

    If the results file exists, the run carries on from it.
    """
    terminal = Terminal(requeue)
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # Before numpy starts any.
    # A requeued job repeats its command, and must not start afresh each time.
    overwrite = overwrite and not int(os.environ.get("SLURM_RESTART_COUNT", 0))
    try:
        if dry_run:
            _estimate(terminal, job_file, context.params, as_json)
        else:
            _run(terminal, job_file, context.params, as_json, overwrite)
    except (InputError, RunError) as error:
        report_error(str(error))
        leave(error.status)
    except Interrupted as interruption:
        terminal.leave_interrupted(str(interruption))
    leave(0)


def job_options(given: dict[str, Any]) -> dict[str, Any]:
    """The job keys among the parsed options."""
    options = {k: v for k, v in given.items() if k not in _SWITCHES and v not in (None, (), [])}
    for item in options.pop("param", ()):
        name, equals, values = item.partition("=")
        if not equals:
            raise InputError(f"--param {item} has no values; write NAME=VALUES")
        options.setdefault("params", {})[name.strip()] = values
    return options


def _run(
    terminal: Terminal, job_file: Path | None, given: dict[str, Any], as_json: bool, overwrite: bool
) -> None:
    from hpsvm.store.results import read_summary
    from hpsvm.tuning.backends import Dismissed, join_ranks
    from hpsvm.tuning.job import load_job
    from hpsvm.tuning.run import run_job

    launch, job, mistake = detect(), None, None
    try:
        job = load_job(job_file, job_options(given))
    except InputError as error:
        mistake = error
    try:
        backend = job.backend if job else given["backend"] or "auto"
        ranks = join_ranks(launch, job, backend, terminal.notice)
    except Dismissed:
        return
    with ranks or nullcontext():
        if not job:
            raise InputError(mistake)
        try:
            terminal.abrupt = True
            terminal.check()
            summary = run_job(job, launch, ranks, terminal, overwrite)
        except Interrupted:
            if as_json:
                saved = read_summary(job.out) if terminal.began else {}
                print_json({**saved, "status": "interrupted", "file": str(job.out)})
            raise
        finally:
            terminal.end()
        if as_json:
            print_json({**summary, "file": str(job.out)})
        else:
            print_summary(summary, str(job.out))


def _estimate(
    terminal: Terminal, job_file: Path | None, given: dict[str, Any], as_json: bool
) -> None:
    from hpsvm.models.limits import size_text
    from hpsvm.tuning.estimate import estimate
    from hpsvm.tuning.job import load_job

    if detect().rank:
        return
    terminal.abrupt = True
    plan = estimate(load_job(job_file, job_options(given)), terminal.notice)
    if as_json:
        print_json(plan)
        return
    about, seconds = "" if plan["exact"] else "about ", plan["seconds"]
    print(describe_job(plan))
    print(f"Trials      {about}{plan['trials']:,}, in {counted(plan['rounds'], 'round')}")
    print(f"Tasks       {about}{plan['tasks']:,}")
    print(f"Memory      {size_text(plan['memory_per_worker'])} per worker")
    print(f"Workers     the job can keep about {plan['useful_workers']:,} busy")
    print(
        f"Time        roughly {duration(seconds['one_worker'])} on one worker, "
        f"{duration(seconds['estimated'])} on {plan['workers']}"
    )
