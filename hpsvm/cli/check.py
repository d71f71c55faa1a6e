"""`hpsvm check`."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from hpsvm.cli import options
from hpsvm.cli.output import plain, print_json, report
from hpsvm.cli.summary import counted
from hpsvm.cli.terminal import Terminal
from hpsvm.core.errors import RunError
from hpsvm.core.needs import size_text


@options.with_keys("backend", "interface", "ports")
def check(
    folder: Annotated[
        Path, typer.Argument(help="The folder in which the results files will be.")
    ] = Path(),
    *,
    precompile: Annotated[
        bool,
        typer.Option("--compile", help="Compile every solver for the workers' processors."),
    ] = False,
    as_json: options.Json = False,
    **keys: Any,
) -> None:
    """Show how a job would run here, and what would stand in its way.

    Start it as you would start the job: alone, or with srun or mpiexec.
    """
    terminal = Terminal(requeue=False, kept="")
    options.run_and_leave(terminal, lambda: _check(terminal, folder, keys, precompile, as_json))


def _check(
    terminal: Terminal, folder: Path, given: dict[str, Any], precompile: bool, as_json: bool
) -> None:
    from hpsvm.job.file import load_worker_keys
    from hpsvm.workflows import check

    with options.as_coordinator(
        terminal,
        lambda: load_worker_keys(None, given | {"out": folder / "check"}),
        given["backend"],
    ) as (keys, host):
        if precompile:
            from hpsvm.estimators.warm_up import compile_everything

            report("compiling every solver; this takes a few minutes, once per kind of processor")
            compile_everything()
            if host.ranks:
                host.ranks.survey(compile_everything)
        workers, findings = check.survey(keys, host.ranks)
        backend = host.ranks.name if host.ranks else "local"
        findings += check.findings_of(workers, backend, folder.absolute())
        facts = {"launcher": check.launcher(), "mpi": check.mpi_library(), "backend": backend}
        if as_json:
            problems = [each._asdict() for each in findings]
            print_json({**facts, "workers": list(map(asdict, workers)), "problems": problems})
        else:
            _print(facts, workers, findings, folder)
        if findings:
            raise RunError(f"{counted(len(findings), 'problem')} found")


def _print(facts: dict[str, str], workers: list[Any], findings: list[Any], folder: Path) -> None:
    from hpsvm.workflows.check import some_of

    lines = [("Launcher", facts["launcher"]), ("MPI", facts["mpi"])]
    formed = {"mpi": "one MPI world", "dask": "a Dask cluster"}.get(facts["backend"])
    answer = f"{formed}, with answers from {counted(len(workers), 'worker')}"
    lines.append(("Cluster", answer if formed else "none; the workers are processes on this node"))
    nodes = defaultdict(list)
    for worker in workers:
        nodes[worker.node].append(worker)
    alike = defaultdict(list)
    for name, (one, *others) in nodes.items():
        each = f"{counted(len(others) + 1, 'worker')}, each with " * bool(formed)
        has = f"{counted(one.cores, 'core')} ({one.processor}) and {size_text(one.memory)}"
        alike[f"{each}{has}; {one.open_files:,} open files"].append(name)
    for text, names in alike.items():
        lines.append(("Nodes" if len(names) > 1 else "Node", f"{some_of(names, 3)}: {text}"))
    for cache, count in {each.cache: each.compiled for each in workers}.items():
        stored = counted(count, "compiled function") if count else "empty, so try --compile"
        lines.append(("Cache", f"{cache or 'read-only'}: {stored}"))
    lines.append(("Results", str(folder.absolute())))
    for finding in findings:
        lines += [("Problem", finding.problem), ("  Cure", finding.cure)]
    for label, text in lines:
        print(plain(f"{label:<10}{text}"))
    if not findings:
        print("No problem found.")
