"""`hpsvm export`."""

from pathlib import Path
from typing import Annotated

import typer

from hpsvm.cli.options import option
from hpsvm.cli.output import plain


def export(
    results: Annotated[Path, typer.Argument(help="A results file.")],
    out: Annotated[
        Path | None,
        option("NAME", "How the files' names start. Default: the results file's, without .h5."),
    ] = None,
) -> None:
    """Write the trials, each row's prediction and a study's table; and the model for LIBSVM."""
    from hpsvm.workflows import export

    stem = out or results
    known = stem.suffix.lower() in (".h5", ".hdf5", ".model", ".range", ".csv")
    for line in export.export(results, stem.with_suffix("") if known else stem):
        print(plain(line), flush=True)
