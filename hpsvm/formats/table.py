"""Tables of numbers with one label column, with or without a header."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpsvm.dataset import Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Schema
from hpsvm.formats.cells import MISSING, Cells, is_number, more_cells, numbers, read_cells


def _header(cells: Cells) -> list[str]:
    """The column names, or none. A header has words above the numbers."""
    first, below = cells.rows[0], cells.rows[1:50]
    numeric = [k for k in range(len(first)) if any(is_number(row[k]) for row in below)]
    words = [k for k in numeric if not is_number(first[k]) and first[k].lower() not in MISSING]
    # Bands may be named by number, as pandas and spectrometers do: 0, 1, 2, ... or 400, 410, ...
    figures = [float(cell) for cell in first if cell.replace(".", "", 1).isdecimal()]
    rising = len(figures) >= 2 and all(np.diff(figures) > 0)
    counted = rising and figures[0] in (0, 1) and all(np.diff(figures) == 1)
    lone_words: list[str] = []
    shared_words: list[str] = []
    for k, cell in enumerate(first):
        if cell and not is_number(cell):
            recurs = any(row[k] == cell for row in cells.rows[1:])
            (shared_words if recurs else lone_words).append(cell)
    if words:
        named = not figures or rising or 2 * len(words) > len(numeric)
    elif counted and all(cell.isdecimal() for cell in first if is_number(cell)):
        fractions = any(not row[k].isdecimal() for row in below for k in numeric[:-1] or numeric)
        named = len(figures) > 5 or bool(lone_words) or (figures[0] == 0 and fractions)
    else:
        named = rising and len(figures) > 5 and bool(lone_words)
    if named and below and (words or not shared_words):
        return [first[0].lstrip("#% "), *first[1:]]
    if not numeric and not any(map(is_number, first)) and not below:
        raise InputError(f"{cells.path} has a header but no rows")
    return []


def _find(path: Path, names: Sequence[str], width: int, wanted: str) -> int:
    """A column by name, in any letter case, or by position counting from 1."""
    for key in (str, str.casefold):
        found = [k for k, name in enumerate(names) if key(name) == key(wanted.strip())]
        if len(found) > 1:
            raise InputError(f"{path} has {len(found)} columns named {wanted!r}")
        if found:
            return found[0]
    if wanted.lstrip("-").isdecimal() and 0 < abs(position := int(wanted)) <= width:
        return position - 1 if position > 0 else width + position
    listed = ", ".join([*names[:12], "..."] if len(names) > 12 else names)
    raise InputError(f"{path} has no column {wanted!r}; it has {listed or f'columns 1 to {width}'}")


def _features(cells: Cells, names: list[str], columns: Sequence[int]) -> np.ndarray:
    titles = [repr(names[k]) if names and names[k] else str(k + 1) for k in columns]
    start = 1 if names else 0
    return np.column_stack(
        [numbers(cells, start, *both) for both in zip(columns, titles, strict=True)]
    )


def _texts(cells: Cells, names: list[str], column: int) -> np.ndarray:
    return np.array([row[column] for row in cells.rows[1 if names else 0 :]])


def read_training(
    path: Path, text: str, label: str | None, drop: Sequence[str], aside: Sequence[str]
) -> Dataset:
    cells = read_cells(path, text)
    names, width = _header(cells), len(cells.rows[0])
    kept = {name: _find(path, names, width, name) for name in aside}
    unused = {_find(path, names, width, name) for name in drop} | set(kept.values())
    if names and not names[0]:
        unused.add(0)  # The row numbers that pandas and R write.
    columns = [k for k in range(width) if k not in unused]
    target = _find(path, names, width, label) if label is not None else max(columns, default=0)
    columns = [k for k in columns if k != target]
    if not columns:
        raise InputError(f"{path} needs at least one feature column beside the label")
    features = tuple(names[k] for k in columns) if names else ()
    schema = Schema(features, tuple(columns), width, names[target] if names else "", target, 1)
    return Dataset(
        str(path),
        _features(cells, names, columns),
        _texts(cells, names, target),
        schema,
        np.array(cells.lines[1 if names else 0 :]),
        {name: _texts(cells, names, column) for name, column in kept.items()},
    )


def _match(cells: Cells, names: list[str], schema: Schema) -> tuple[list[int], int]:
    """Where the features and the label (or −1) stand in this file."""
    path, width, count = cells.path, len(cells.rows[0]), len(schema.columns)
    if names and schema.features:
        if width == schema.width and tuple(names[k] for k in schema.columns) == schema.features:
            columns = list(schema.columns)
        else:
            columns = [_find(path, names, 0, name) for name in schema.features]
        labelled = schema.label.casefold() in map(str.casefold, names)
        return columns, _find(path, names, 0, schema.label) if labelled else -1
    if width == count:
        return list(range(count)), -1
    if schema.label_column >= 0 and width == schema.width:
        return list(schema.columns), schema.label_column
    if schema.label_column >= 0 and width == schema.width - 1:
        return [k - (k > schema.label_column) for k in schema.columns], -1
    raise InputError(f"{path} has {width} columns, but the training data have {count} features")


def _header_like(cells: Cells, schema: Schema) -> list[str]:
    first = cells.rows[0]
    named = bool(schema.features) and len(cells.rows) > 1 and set(schema.features) <= set(first)
    return first if named else _header(cells)


def read_like(path: Path, text: str, schema: Schema) -> Dataset:
    """Columns are matched by name if both files have names. The label may be missing."""
    cells = read_cells(path, text)
    names = _header_like(cells, schema)
    columns, target = _match(cells, names, schema)
    labels = _texts(cells, names, target) if target >= 0 else None
    lines = np.array(cells.lines[1 if names else 0 :])
    return Dataset(str(path), _features(cells, names, columns), labels, schema, lines)


def _outside_quotes(chunks: Iterable[str]) -> Iterator[str]:
    """Join pieces that end within a quoted cell."""
    held: list[str] = []
    quotes = 0
    for text in chunks:
        held, quotes = [*held, text], quotes + text.count('"')
        if quotes % 2 == 0:
            yield "".join(held)
            held = []
    if held:
        yield "".join(held)


def batches(path: Path, chunks: Iterable[str], schema: Schema) -> Iterator[np.ndarray]:
    """The features alone. The first piece decides how the file is understood."""
    pieces = _outside_quotes(chunks)
    text = next(pieces)
    first, lines = read_cells(path, text), text.count("\n")
    names = _header_like(first, schema)
    columns = _match(first, names, schema)[0]
    yield _features(first, names, columns)
    for text in pieces:
        cells = more_cells(first, text, lines)
        if names:
            cells = replace(cells, rows=[names, *cells.rows], lines=[0, *cells.lines])
        yield _features(cells, names, columns)
        lines += text.count("\n")
