"""`hpsvm submit`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from hpsvm.cli.output import plain, report
from hpsvm.cli.tune import job_options
from hpsvm.cluster import slurm
from hpsvm.drafts import Drafts, check_writable
from hpsvm.errors import InputError

Text = str | None


def submit(
    context: typer.Context,
    job_file: Annotated[Path, typer.Argument(metavar="JOB.toml")],
    time: Annotated[
        str, typer.Option(help="The time limit of each run in the queue, as sbatch reads it.")
    ],
    nodes: Annotated[int, typer.Option(min=1, help="The number of nodes to ask for.")] = 1,
    tasks_per_node: Annotated[
        int | None,
        typer.Option(min=1, help="Tasks on each node. Default: whole nodes, with a task per core."),
    ] = None,
    partition: Annotated[Text, typer.Option(help="The Slurm partition to run in.")] = None,
    account: Annotated[Text, typer.Option(help="The Slurm account to charge.")] = None,
    mem: Annotated[Text, typer.Option(help="Memory per node, as sbatch reads it.")] = None,
    mpi: Annotated[
        Text, typer.Option(help="How srun starts MPI: its --mpi, as in pmi2 or pmix.")
    ] = None,
    only_print: Annotated[
        bool, typer.Option("--print", "--dry-run", help="Print the script and submit nothing.")
    ] = False,
) -> None:
    """Write a batch script that requeues itself until the job is done, and submit it.

    Other options are passed on to `hpsvm tune`.
    """
    from hpsvm.job.file import input_files, load_job

    arguments = [str(job_file.absolute()), *context.args]
    parent: Any = context.parent
    parsed = parent.command.get_command(parent, "tune").make_context("tune", list(arguments))
    job = load_job(job_file, job_options(parsed.params))
    if job.scheduler or job.backend in ("local", "slurm"):
        raise InputError(
            "a submitted job works on its own tasks; use the backend auto, mpi or dask"
        )
    if (minutes := slurm.minutes(time)) <= 0:
        raise InputError("--time must be longer than zero")
    out = job.out.absolute()
    options = {
        "job-name": f"hpsvm-{job_file.stem}",
        "nodes": nodes,
        "ntasks-per-node": tasks_per_node,
        "exclusive": tasks_per_node is None,
        "time": time,
        "partition": partition,
        "account": account,
        "mem": mem,
        "chdir": Path.cwd(),
        "output": f"{str(out).replace('%', '%%')}.log",
        "open-mode": "append",
        "requeue": True,
        "signal": f"USR1@{min(max(round(minutes), 10), 120)}",  # Slurm may send it 60 s earlier.
    }
    script = _script(options, mpi, arguments, whole_nodes=tasks_per_node is None)
    if only_print:
        sys.stdout.write(script)
        return

    from hpsvm.formats.overwrites import check_not_inputs, check_outputs
    from hpsvm.workflows.resume import starting_point

    # Bad input should not wait in the queue before it is found.
    inputs, script_file = [job_file, *input_files(dict(job))], Path(f"{out}.sbatch")
    check_not_inputs([out], inputs)
    check_writable(out)
    check_outputs([script_file, Path(f"{out}.log")], inputs)
    starting_point(job, parsed.params["overwrite"], lambda message: None)
    with Drafts() as drafts:  # The script appears only if its job was accepted.
        with drafts.text(script_file) as file:
            file.write(script)
        number = slurm.call("sbatch", "--parsable", script=script).partition(";")[0]
    print(f"Submitted batch job {plain(number)}")
    report(f"script and log: {job.out}.sbatch, {job.out}.log")
    report(f"progress: hpsvm show {shlex.quote(str(job.out))}")


def _script(options: dict[str, Any], mpi: Text, arguments: list[str], whole_nodes: bool) -> str:
    srun = ["srun", *([f"--mpi={mpi}"] if mpi else [])]
    lines = ["#!/bin/bash", slurm.header(options), ""]
    count = ""
    if whole_nodes:
        lines += [
            "# One task per CPU. Slurm lists them as in 64(x2),32.",
            r"""tasks=$(($(sed 's/(x/*/g; s/)//g; s/,/+/g' <<<"$SLURM_JOB_CPUS_PER_NODE")))""",
        ]
        count = ' --ntasks="$tasks"'
    tune = shlex.join([sys.executable, "-m", "hpsvm.tune", *arguments, "--requeue"])
    return "\n".join([*lines, f"{shlex.join(srun)}{count} {tune}", ""])
