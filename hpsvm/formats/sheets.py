"""Spreadsheets and Parquet files. `FILE:NAME` picks a sheet."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from hpsvm.errors import InputError
from hpsvm.formats import tables
from hpsvm.formats.cells import is_number
from hpsvm.formats.paths import check_readable, locate
from hpsvm.formats.tables import Table

_SPREADSHEETS, _PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")


def holds_sheet(path: Path) -> bool:
    return locate(path)[0].suffix.lower() in (*_SPREADSHEETS, *_PARQUET)


def _text(value: Any) -> str:
    """A cell as a text file would hold it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value).strip()


def _has_numbers(sheet: Any) -> bool:
    cells = (value for row in sheet.to_python(nrows=100) for value in row)
    return sheet.width > 1 and any(is_number(_text(value)) for value in cells)


def _spreadsheet(file: Path, name: str, expected: Collection[str]) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(file)
        named = [each for each in book.sheet_names if name.casefold() in ("", each.casefold())]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, named) if sheet.height]
    except CalamineError:
        raise InputError(f"{file} is damaged, or is not a {file.suffix} file") from None
    if named and not sheets:
        raise InputError(f"{file} is empty")
    if len(sheets) > 1:  # A sheet of notes is no rival.
        sheets = [sheet for sheet in sheets if _has_numbers(sheet)] or sheets
    if len(sheets) != 1:
        listed = ", ".join([sheet.name for sheet in sheets] or book.sheet_names)
        raise InputError(f"{file} has the sheets {listed}; choose one with {file.name}:NAME")
    sheet = sheets[0]
    grid = ([_text(value) for value in row] for row in sheet.to_python())
    top = sheet.start[0] + 1 if sheet.start else 1
    rows = ((number, row) for number, row in enumerate(grid, top) if any(row))
    return tables.from_rows(str(file), "row", f"sheet {sheet.name!r}", rows, sheet.width, expected)


def _column(values: Any) -> np.ndarray:
    from pyarrow import types

    if types.is_integer(values.type) or types.is_floating(values.type):
        return np.asarray(values.to_numpy(zero_copy_only=False), np.float64)
    return np.array([_text(value) for value in values.to_pylist()], StringDType())


def _parquet(file: Path) -> Iterator[Table]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(file) as reader:
            fields = [f for f in reader.schema_arrow if not f.name.startswith("__index_level_")]
            if nested := [each.name for each in fields if pyarrow.types.is_nested(each.type)]:
                raise InputError(
                    f"{file}: column {nested[0]!r} is nested; give each value a column"
                )
            if not reader.metadata.num_rows or not fields:
                raise InputError(f"{file} has no rows")
            names, done = [each.name for each in fields], 0
            size = max(tables.BATCH_CELLS // len(names), 64)
            for batch in reader.iter_batches(size, use_threads=False):
                own = zip(batch.schema.names, batch.columns, strict=True)
                columns = [_column(values) for name, values in own if name in names]
                lines, done = done + 1 + np.arange(len(batch)), done + len(batch)
                yield Table(str(file), names, columns, lines, "row", "Parquet")
    except (pyarrow.ArrowException, OSError):
        raise InputError(f"{file} is damaged, or is not a Parquet file") from None


def read_sheet(path: Path, expected: Collection[str]) -> Iterator[Table]:
    file, name = locate(path)
    check_readable(file)
    return _parquet(file) if file.suffix.lower() in _PARQUET else _spreadsheet(file, name, expected)
