"""LIBSVM's text format: `label index:value ...`, with zeros left out."""

import math
import re
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from hpsvm.dataset import MAX_CELLS, Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Schema

_ROW = re.compile(
    r"^[ \t]*(?:[^\s#,;:]+[ \t]+)?(?:qid:\d+[ \t]+)?\d+:[^\s:,;]+(?:\s|$)", re.MULTILINE
)
_LARGEST_INDEX = 2**31 - 1


def recognises(text: str) -> bool:
    """Whether most of the first lines that have more than a label are LIBSVM rows."""
    lines = [line.partition("#")[0] for line in text[:1_000_000].split("\n", 200)[:200]]
    lines = [line for line in lines if len(line.split()) > 1 or ":" in line or "," in line]
    return 2 * sum(bool(_ROW.match(line)) for line in lines) >= max(len(lines), 1)


def refuse_columns(path: Path, label: str | None, others: Sequence[str]) -> None:
    if label is not None or others:
        raise InputError(f"{path} is a LIBSVM file, so it has no column {label or others[0]!r}")


def _entries(where: str, words: list[str], indices: "array[int]", values: "array[float]") -> None:
    first = len(indices)
    for word in words:
        index, _, value = word.partition(":")
        if index == "qid":
            continue
        try:
            number, position = float(value), int(index)
        except ValueError:
            raise InputError(f"{where}: {word!r} is not of the form index:value") from None
        if not math.isfinite(number):
            raise InputError(
                f"{where}: feature {index} is {value}; NaN and infinity cannot be used"
            )
        if not 0 <= position <= _LARGEST_INDEX:
            raise InputError(f"{where}: the index {index} is not between 0 and {_LARGEST_INDEX}")
        indices.append(position)
        values.append(number)
    if len(set(indices[first:])) != len(indices) - first:
        raise InputError(f"{where}: an index occurs twice")


def read(
    path: Path,
    text: str,
    like: Schema | None = None,
    notice: Callable[[str], None] = lambda message: None,
) -> Dataset:
    """A test file (`like` is given) is padded to the training width, and may be wider."""
    indices, values = array("q"), array("d")
    labels, lines, ends = [], [], [0]
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            labels.append("" if ":" in words[0] else words.pop(0))
            _entries(f"{path}, line {number}", words, indices, values)
            lines.append(number)
            ends.append(len(indices))
    if "" in labels and (like is None or any(labels)):
        raise InputError(f"{path}, line {lines[labels.index('')]}: the row has no label")

    columns, rows = np.array(indices), np.repeat(np.arange(len(lines)), np.diff(ends))
    first = like.first_index if like else int(columns.min(initial=1))
    if columns.min(initial=first) < first:
        raise InputError(
            f"{path}, line {lines[rows[columns.argmin()]]}: it has an index 0, "
            "but the training data count their features from 1"
        )
    known, width = len(like.columns) if like else 0, int(columns.max(initial=first)) - first + 1
    if len(lines) * width > MAX_CELLS:
        raise InputError(
            f"{path} has {len(lines):,} rows of {width:,} features, "
            f"and the limit is {MAX_CELLS:,} values"
        )
    if like and width > known:
        if like.label_column >= 0:
            raise InputError(f"{path} has {width} features, but the training data have {known}")
        notice(f"{path} has {width} features and the training data {known}; the rest were 0 there")
    X = np.zeros((len(lines), max(width, known)))
    X[rows, columns - first] = values
    schema = like or Schema((), tuple(range(width)), width, "", -1, first)
    return Dataset(str(path), X, np.array(labels) if any(labels) else None, schema, np.array(lines))
