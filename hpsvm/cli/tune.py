"""`hpsvm tune`. Its options are the keys of a job file, and `tuning.job` checks both."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from hpsvm.cli import options
from hpsvm.cli.options import Text, key
from hpsvm.cli.output import duration, print_json
from hpsvm.cli.summary import counted, describe_job, print_summary
from hpsvm.cli.terminal import Terminal
from hpsvm.cluster.launch import detect
from hpsvm.errors import InputError

_SWITCHES = ("job_file", "as_json", "dry_run", "overwrite", "requeue")


def tune(
    context: typer.Context,
    job_file: Annotated[
        Path | None, typer.Argument(metavar="[JOB.toml]", help="Options win over it.")
    ] = None,
    train: Annotated[Text, key("FILE", "A table, a LIBSVM file, FILE:X,Y or a scene.")] = None,
    test: Annotated[Text, key("FILE", "Rows or a scene's labels, to test on once.")] = None,
    label: options.Label = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    source: Annotated[Text, key("TEXT", "Where to get the files, if they are missing.")] = None,
    labels: Annotated[Text, key("FILE", "A scene's ground truth, or the rows' labels.")] = None,
    test_labels: Annotated[Text, key("FILE", "The test rows' labels, if they are apart.")] = None,
    unlabelled: Annotated[Text, key("X", "Marks no label. Default: its nodata, or 0.")] = None,
    nodata: Annotated[Text, key("X", "A further value that means no data in the scene.")] = None,
    exclude_bands: Annotated[
        list[str] | None, key("BANDS", "Names, or numbers from 1, as in 1,104-108.")
    ] = None,
    pca: Annotated[Text, key("N", "Use that many principal components of the bands.")] = None,
    areas: Annotated[Text, key("N,..", "Add area filters of each, in pixels.")] = None,
    train_fraction: Annotated[Text, key("X", "Test on the rest. Scenes: 0.1.")] = None,
    train_per_class: Annotated[Text, key("N", "Train on N of each class instead.")] = None,
    train_mask: Annotated[Text, key("FILE", "Train on the pixels that it marks instead.")] = None,
    split: Annotated[Text, key("NAME", "random (default), blocks or polygons.")] = None,
    block_size: Annotated[Text, key("N", "In pixels. Default: a tenth of the scene.")] = None,
    buffer: Annotated[Text, key("N", "Pixels between the sides of a split. Default: 2.")] = None,
    scale: Annotated[Text, key("NAME", "standard (default), minmax or none.")] = None,
    model: Annotated[
        Text,
        key(
            "NAME",
            "svc (default), nusvc, lssvc, fixed-lssvc; "
            "svr, nusvr, lssvr, fixed-lssvr, robust-lssvr; forecast.",
        ),
    ] = None,
    kernel: Annotated[Text, key("NAME,..", "rbf (default), linear, poly, sigmoid.")] = None,
    multiclass: Annotated[Text, key("NAME", "ovo (default) or ova.")] = None,
    class_weight: Annotated[Text, key("WEIGHTS", "balanced, or LABEL=WEIGHT,...")] = None,
    probability: Annotated[
        bool | None,
        typer.Option(
            "--probability/--no-probability", help="Calibrate the model.", show_default=False
        ),
    ] = None,
    prototypes: Annotated[Text, key("N", "Of a fixed-size model. Default: 6√rows.")] = None,
    l0: Annotated[
        bool | None, typer.Option("--l0/--no-l0", help="Thin those out.", show_default=False)
    ] = None,
    weighting: Annotated[Text, key("NAME", "myriad (default), huber, hampel or logistic.")] = None,
    horizon: Annotated[Text, key("N", "Score forecasts of N steps. Default: 1.")] = None,
    tol: Annotated[Text, key("X", "The solver's tolerance. Default: 0.001.")] = None,
    max_iter: Annotated[Text, key("N", "Steps per fit. Default: 10 million.")] = None,
    search: Annotated[Text, key("NAME", "auto (default), grid, csa, ds or simplex.")] = None,
    refine: Annotated[Text, key("NAME", "none (default), simplex or grid.")] = None,
    log2c: Annotated[Text, key("B,E,S", "Exponents of C. Grid: -5,15,2.")] = None,
    log2g: Annotated[Text, key("B,E,S", "Exponents of gamma. Grid: -15,3,2.")] = None,
    param: Annotated[
        list[str] | None,
        key("NAME=VALUES", "As in C=10, degree=2,3 or epsilon=log2:-6,0,2. Repeatable."),
    ] = None,
    budget: Annotated[Text, key("N", "The most trials for the search.")] = None,
    refine_budget: Annotated[Text, key("N", "The most trials for the refinement.")] = None,
    chains: Annotated[Text, key("N", "For csa. Default: 5.")] = None,
    starts: Annotated[Text, key("N", "For ds (default 5) and simplex (1).")] = None,
    cv: Annotated[
        Text, key("SCHEME", "5 (default), 5x3, group:5, spatial:5, time:5, holdout:0.2, loo.")
    ] = None,
    folds: Annotated[Text, key("FILE", "One fold number per training row.")] = None,
    groups: Annotated[Text, key("COLUMN|FILE", "The groups of --cv group:K.")] = None,
    metric: Annotated[
        Text,
        key(
            "NAME",
            "accuracy, balanced_accuracy, f1_macro, kappa, roc_auc; "
            "mse, mae, median_ae, max_error; evidence.",
        ),
    ] = None,
    seed: Annotated[Text, key("N", "For the splits and the search. Default: 0.")] = None,
    backend: options.Backend = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    tls_ca: options.TlsCa = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    interface: options.Interface = None,
    dashboard: Annotated[Text, key("PORT", "Serve Dask's dashboard on loopback.")] = None,
    max_time: Annotated[Text, key("TIME", "Refit the best so far by then: 90s, 30m, 2h.")] = None,
    out: Annotated[Text, key("FILE.h5", "Default: NAME-results.h5.")] = None,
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
    # A requeued job repeats its command, and must not start afresh each time.
    overwrite = overwrite and not int(os.environ.get("SLURM_RESTART_COUNT", 0))
    given = terminal, job_file, context.params, as_json
    options.run_and_leave(
        terminal, lambda: _estimate(*given) if dry_run else _run(*given, overwrite)
    )


def job_options(given: dict[str, Any]) -> dict[str, Any]:
    """The job keys among the parsed options."""
    keys = {k: v for k, v in given.items() if k not in _SWITCHES and v not in (None, (), [])}
    for item in keys.pop("param", ()):
        name, equals, values = item.partition("=")
        if not equals:
            raise InputError(f"--param {item} has no values; write NAME=VALUES")
        keys.setdefault("params", {})[name.strip()] = values
    return keys


def _run(
    terminal: Terminal, job_file: Path | None, given: dict[str, Any], as_json: bool, overwrite: bool
) -> None:
    from hpsvm.store.results import read_summary
    from hpsvm.tuning.job_file import load_job
    from hpsvm.tuning.run import run_job

    def last_words() -> None:
        saved = read_summary(job.out) if terminal.began else {}
        print_json({**saved, "status": "interrupted", "file": str(job.out)})

    with options.as_coordinator(
        terminal, lambda: load_job(job_file, job_options(given)), given["backend"]
    ) as (job, launch, ranks):
        terminal.last_words = last_words if as_json else None
        summary = run_job(job, launch, ranks, terminal, overwrite)
        terminal.end()
        terminal.last_words = None
        if as_json:
            print_json({**summary, "file": str(job.out)})
        else:
            print_summary(summary, str(job.out))


def _estimate(
    terminal: Terminal, job_file: Path | None, given: dict[str, Any], as_json: bool
) -> None:
    from hpsvm.models.limits import size_text
    from hpsvm.tuning.estimate import estimate
    from hpsvm.tuning.job_file import load_job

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
