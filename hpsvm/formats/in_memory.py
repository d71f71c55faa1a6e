"""Rows that a Python caller hands over, read by the rules for a file's."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from hpsvm.errors import InputError, Notice
from hpsvm.fitted import Schema
from hpsvm.formats.cells import normalised
from hpsvm.formats.encoding import Encoder
from hpsvm.formats.selection import later_rows
from hpsvm.formats.tables import Table
from hpsvm.matrix import Matrix, as_sparse

_SOURCE = "the input"


def _cell(value: Any) -> str:
    """As a CSV file would hold it. pandas has several kinds of missing value."""
    return "" if value is None or str(value) in ("nan", "<NA>", "NaT") else str(value).strip()


def _column(values: Any) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind in "iuf":
        return values.astype(np.float64)
    return np.array([_cell(value) for value in values.tolist()], np.dtypes.StringDType())


def _table(rows: Any) -> Table:
    names: list[Any] = list(getattr(rows, "column_names", getattr(rows, "columns", ())))
    if names and all(isinstance(name, str) for name in names):
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{_SOURCE} has several columns named {twice!r}")
        values = [rows[name] for name in names]
    else:  # A data frame's numbered columns have no names either.
        array = rows.toarray() if issparse(rows) else np.asarray(rows)
        if array.ndim != 2:
            raise InputError(
                f"{_SOURCE} has the shape {array.shape}, but it must be (rows, features); "
                "write one row as [row]"
            )
        names, values = [], list(array.T)
    if not values or not len(values[0]):
        raise InputError(f"{_SOURCE} is empty")
    lines = np.arange(1, len(values[0]) + 1)
    return Table(
        _SOURCE, list(map(normalised, names)), list(map(_column, values)), lines, "row", ""
    )


def rows_like(rows: Any, schema: Schema, notice: Notice) -> Matrix:
    """The encoded features of an array, a sparse matrix or a data frame."""
    if schema.sparse and issparse(rows):
        if not np.isfinite((X := as_sparse(rows)).data).all():
            raise InputError(f"{_SOURCE} holds NaN or infinity, which sparse data must not")
        return X
    encoder = Encoder(schema)
    X = encoder(next(later_rows([_table(rows)], schema, False, notice)))
    encoder.report(_SOURCE, notice)
    return X
