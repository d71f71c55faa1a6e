"""`hpsvm predict`."""

from pathlib import Path
from typing import Annotated

import typer

from hpsvm.cli.output import report


def predict(
    results: Annotated[Path, typer.Argument(help="The results file of a complete job.")],
    data: Annotated[Path, typer.Argument(metavar="INPUT", help="Rows, or a scene.")],
    out: Annotated[
        Path, typer.Option(help="Text or .csv with one prediction a line, or .npy (a scene's map).")
    ],
) -> None:
    """Apply a tuned model to new data."""
    from hpsvm.tuning.application import predict_file

    report(predict_file(results, data, out, lambda message: report(f"note: {message}")))
