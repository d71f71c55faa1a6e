"""Readers for users' files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hpsvm.dataset import Dataset
from hpsvm.fitted import Schema
from hpsvm.formats import libsvm, table
from hpsvm.formats.text import read_text


def read_training_rows(
    path: Path, label: str | None, drop: Sequence[str], aside: Sequence[str] = ()
) -> Dataset:
    """Read a LIBSVM file or a table; its contents tell which. `aside` names further columns."""
    text = read_text(path)
    if libsvm.recognises(text):
        libsvm.refuse_columns(path, label, [*drop, *aside])
        return libsvm.read(path, text)
    return table.read_training(path, text, label, drop, aside)


def read_rows_like(path: Path, schema: Schema, notice: Callable[[str], None]) -> Dataset:
    """Read test or prediction rows, with the features that `schema` describes."""
    text = read_text(path)
    if libsvm.recognises(text):
        return libsvm.read(path, text, schema, notice)
    return table.read_like(path, text, schema)
