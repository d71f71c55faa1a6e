"""Telling a table's titles and its header from its data."""

from collections.abc import Collection
from itertools import pairwise

from hpsvm.formats.cells import is_missing, is_number

_SAMPLE = 50


def is_title(row: list[str], width: int) -> bool:
    """Whether a row above the table is a caption. One that holds data must not be skipped."""
    filled = [cell for cell in row if cell]
    if is_number(filled[0]):
        return False
    numbers = sum(map(is_number, filled))
    if row[0].startswith(("#", "%")) and (len(row) != width or numbers):
        return True
    return (len(row) != width and 2 * numbers <= len(filled)) or (len(filled) == 1 and width > 2)


def _numeric(rows: list[list[str]]) -> list[int]:
    """The columns that hold mostly numbers."""
    columns = ([cell for cell in each if not is_missing(cell)] for each in zip(*rows, strict=True))
    return [k for k, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)]


def _is_word(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def padded_titles(rows: list[list[str]]) -> int:
    """How many rows that are half empty or more stand above a plain header."""
    for count, row in enumerate(rows[:10]):
        if 2 * row.count("") < len(row):
            numeric = _numeric(rows[count + 1 : _SAMPLE])
            plain = numeric and all(_is_word(row[k]) for k in numeric if k or row[k])
            return count if plain and not any(map(is_number, row)) else 0
    return 0


def counts_columns(row: list[str]) -> bool:
    """Whether a long row is 0, 1, 2, ... or 1, 2, 3, ..., but for a few slips or names."""
    hits = (sum(cell == str(k) for k, cell in enumerate(row, start)) for start in (0, 1))
    return len(row) >= 10 and max(hits) >= 0.9 * len(row)


def _names_by_number(first: list[str], below: list[list[str]], lone_words: bool) -> bool:
    """Bands may be named as pandas and spectrometers do: 0, 1, 2, ... or 400, 410, ..."""
    figures = [float(cell) for cell in first if cell.replace(".", "", 1).isdecimal()]
    steps, numeric = {b - a for a, b in pairwise(figures)}, _numeric(below)
    if steps == {1} and figures[0] in (0, 1) and all(c.isdecimal() for c in first if is_number(c)):
        fractions = any(
            is_number(row[k]) and not row[k].isdecimal()
            for row in below
            for k in numeric[:-1] or numeric
        )
        return len(figures) > 5 or lone_words or (figures[0] == 0 and fractions)
    return counts_columns(first) or (len(figures) > 5 and min(steps) > 0 and lone_words)


def has_header(rows: list[list[str]], expected: Collection[str]) -> bool:
    """Whether the first row names the columns. `expected` names are evidence that it does."""
    first, below = rows[0], rows[1:_SAMPLE]
    lone = [
        cell
        for k, cell in enumerate(first)
        if _is_word(cell) and not any(row[k] == cell for row in rows[1:])
    ]
    wanted, present = {name.casefold() for name in expected}, {cell.casefold() for cell in first}
    if wanted and wanted <= present and (len(wanted) > 1 or wanted & set(map(str.casefold, lone))):
        return bool(below) or not any(map(is_number, first))
    if not below:
        return not expected and not any(map(is_number, first))
    numeric = _numeric(below)
    if words := [k for k in numeric if _is_word(first[k])]:
        figures = [float(cell.replace(",", ".")) for cell in first if is_number(cell)]
        rising = len(figures) > 2 and all(a < b for a, b in pairwise(figures)) and figures[0] >= 0
        return not figures or rising or figures == [0, 1] or 2 * len(words) > len(numeric)
    if len(lone) < sum(map(_is_word, first)):
        return False
    if not numeric:  # Among categories, a header is the row that shares no word with the others.
        repeats = any(len(set(column)) < len(column) for column in zip(*below, strict=True))
        return repeats and len(lone) >= len(first) - 1
    return _names_by_number(first, below, bool(lone))
