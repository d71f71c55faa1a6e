"""Readers for users' files."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from hpsvm.dataset import Dataset
from hpsvm.fitted import Schema
from hpsvm.formats import libsvm, table
from hpsvm.formats.text import text_chunks

Notice = Callable[[str], None]


def _open(path: Path) -> tuple[bool, Iterator[str]]:
    """Whether it is a LIBSVM file or a table, which its contents tell; and its text."""
    chunks = text_chunks(path)
    first = next(chunks)
    return libsvm.recognises(first), chain([first], chunks)


def read_training_rows(
    path: Path, label: str | None, drop: Sequence[str], aside: Sequence[str] = ()
) -> Dataset:
    """`aside` names further columns."""
    sparse, chunks = _open(path)
    if sparse:
        libsvm.refuse_columns(path, label, [*drop, *aside])
        return libsvm.read(path, chunks)
    return table.read_training(path, "".join(chunks), label, drop, aside)


def read_rows_like(path: Path, schema: Schema, notice: Notice) -> Dataset:
    """Read test rows, with the features that `schema` describes."""
    sparse, chunks = _open(path)
    if sparse:
        return libsvm.read(path, chunks, schema, notice)
    return table.read_like(path, "".join(chunks), schema)


def read_batches_like(path: Path, schema: Schema, notice: Notice) -> Iterator[np.ndarray]:
    """The same features, a few megabytes at a time."""
    sparse, chunks = _open(path)
    if sparse:
        return libsvm.batches(path, chunks, schema, notice)
    return table.batches(path, chunks, schema)
