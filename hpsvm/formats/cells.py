"""Cutting delimited text into cells: the separator, a title, the header and the decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path

import numpy as np

from hpsvm.errors import InputError

_SEPARATORS = "\t;, "  # In order of preference: the later ones also occur inside cells.
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
MISSING = frozenset({"", "na", "n/a", "nan", "null", "?", "#n/a", "inf", "-inf"})


@dataclass(frozen=True)
class Cells:
    path: Path
    rows: list[list[str]]  # All of one width; the first may be a header.
    lines: list[int]
    separator: str
    filled: list[bool]  # Which of the file's columns are in `rows`. The others were empty.


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _split(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, with their line numbers."""
    lines = io.StringIO(text)
    source = (" ".join(line.split()) for line in lines) if separator == " " else lines
    reader = csv.reader(source, delimiter=separator, skipinitialspace=separator != "\t")
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; is a quote open?") from None


def _layout(path: Path, text: str) -> tuple[str, int]:
    """The first separator that cuts most of the first rows alike, and the width it gives."""
    for separator in _SEPARATORS:
        try:
            widths = [len(row) for _, row in islice(_split(path, text, separator), 50)]
        except InputError:
            continue
        # Of equally common widths take the later, since a title comes first.
        width = Counter(reversed(widths)).most_common(1)[0][0] if widths else 0
        if width > 1:
            return separator, width
    return "\t", 1


def _is_title(row: list[str], width: int) -> bool:
    """Whether a row above the table is a caption. One that holds data must not be skipped."""
    filled = [cell for cell in row if cell]
    if is_number(filled[0]):
        return False
    numbers = sum(map(is_number, filled))
    if row[0].startswith(("#", "%")) and (len(row) != width or numbers):
        return True
    return (len(row) != width and 2 * numbers <= len(filled)) or (len(filled) == 1 and width > 2)


def read_cells(path: Path, text: str) -> Cells:
    separator, width = _layout(path, text)
    rows: list[list[str]] = []
    lines: list[int] = []
    above: list[str] = []
    for line, row in _split(path, text, separator):
        if len(row) > width and not any(row[width:]):
            row = row[:width]
        if not rows and _is_title(row, width):
            above = row
            continue
        if len(row) != width:
            raise InputError(f"{path}, line {line}: {len(row)} columns, where others have {width}")
        rows.append(row)
        lines.append(line)
    if not rows:
        raise InputError(f"{path} holds no table")
    if (
        width == 2
        and len(rows) > 2
        and not rows[0][1]
        and not any(map(is_number, rows[0] + rows[1]))
    ):
        del rows[0], lines[0]  # A spreadsheet's title, padded to the table's width.

    used = [k for k in range(width) if any(row[k] for row in rows)]
    if len(used) < width:  # Such as the one after a trailing separator.
        rows = [[row[k] for k in used] for row in rows]
    if len(above) > 1 and any(map(is_number, rows[0])):
        if len(above) == len(used) and not above[0].startswith(("#", "%")):
            rows, lines = [above, *rows], [lines[0] - 1, *lines]
        elif abs(len(above) - len(used)) == 1 and not above[0].startswith(("#", "%")):
            raise InputError(f"{path}: the header has {len(above)} names for {len(used)} columns")
    return Cells(path, rows, lines, separator, [k in used for k in range(width)])


def more_cells(first: Cells, text: str, lines_before: int) -> Cells:
    """A later piece of the same file, cut as the `first` was."""
    rows, lines, width = [], [], len(first.filled)
    for line, row in _split(first.path, text, first.separator):
        where = f"{first.path}, line {lines_before + line}"
        if len(row) < width or any(row[width:]):
            raise InputError(f"{where}: {len(row)} columns, where others have {width}")
        kept = list(compress(row, first.filled))
        if len(kept) < width and sum(map(bool, kept)) < sum(map(bool, row)):
            raise InputError(f"{where}: a column that was empty so far has a value")
        rows.append(kept)
        lines.append(lines_before + line)
    return replace(first, rows=rows, lines=lines)


def numbers(cells: Cells, start: int, column: int, name: str) -> np.ndarray:
    """One column from row `start` on, which must hold finite numbers throughout."""
    texts = [row[column] for row in cells.rows[start:]]
    joined = "\0".join(texts)
    if "," in joined:
        grouped = all(re.fullmatch(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d{1,3})", t) for t in texts)
        if all(map(is_number, texts)) and ("." in joined or grouped):
            example = next(text for text in texts if "," in text)
            if "." in joined or not _has_decimal_commas(cells):
                raise InputError(
                    f"{cells.path}: in column {name}, the comma of {example!r} could mark "
                    "decimals or thousands; write the numbers without thousands separators"
                )
        texts = joined.replace(",", ".").split("\0")
    try:
        values = np.array(texts, float)
        if np.isfinite(values).all() and "_" not in joined:
            return values
    except ValueError:
        pass
    bad = next(k for k, text in enumerate(texts) if not is_number(text) or np.isinf(float(text)))
    where = f"{cells.path}, line {cells.lines[start + bad]}: column {name}"
    cell = cells.rows[start + bad][column]
    if cell.lower() in MISSING:
        raise InputError(f"{where} is {cell or 'empty'}; NaN and missing values cannot be used")
    cure = "" if any(map(is_number, texts)) else "; name it with --label or --drop"
    raise InputError(f"{where} holds {cell!r}, which is not a number{cure}")


def _has_decimal_commas(cells: Cells) -> bool:
    """Whether some cell's comma cannot be a thousands separator."""
    certain = re.compile(r"[+-]?(0,\d+|\d*,(\d{1,2}|\d{4,}))")
    return any(certain.fullmatch(cell) for row in cells.rows for cell in row)
