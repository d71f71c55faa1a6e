"""LIBSVM's text format: `label index:value ...`, with zeros left out."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from hpsvm.dataset import MAX_CELLS, Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Schema

_ROW = re.compile(
    r"^[ \t]*(?:[^\s#,;:]+[ \t]+)?(?:qid:\d+[ \t]+)?\d+:[^\s:,;]+(?:\s|$)", re.MULTILINE
)
_ENTRY = re.compile(r"(-?\d+):([+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf\w*))", re.I | re.A)
_BATCH_VALUES = 1 << 20

Notice = Callable[[str], None]


class _Part(NamedTuple):
    """Some rows: their labels (or empty texts) and lines, and their entries."""

    labels: np.ndarray
    lines: np.ndarray
    rows: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def recognises(text: str) -> bool:
    """Whether most of the first lines that have more than a label are LIBSVM rows."""
    lines = [line.partition("#")[0] for line in text[:1_000_000].split("\n", 200)[:200]]
    lines = [line for line in lines if len(line.split()) > 1 or ":" in line or "," in line]
    return 2 * sum(bool(_ROW.match(line)) for line in lines) >= max(len(lines), 1)


def refuse_columns(path: Path, label: str | None, others: Sequence[str]) -> None:
    if label is not None or others:
        raise InputError(f"{path} is a LIBSVM file, so it has no column {label or others[0]!r}")


def _diagnose(path: Path, text: str, first_line: int, largest: int) -> NoReturn:
    """Find the mistake in a piece of text that the quick pass refused."""
    for number, line in enumerate(text.split("\n"), first_line):
        where, seen = f"{path}, line {number}", set()
        for position, word in enumerate(re.findall(r"[^\0- ]+", line.partition("#")[0])):
            if word.startswith("qid:") or (position == 0 and ":" not in word):
                continue
            if not (entry := _ENTRY.fullmatch(word)):
                raise InputError(f"{where}: {word!r} is not of the form index:value")
            index, value = entry.groups()
            if not (value[-1] in "0123456789." and math.isfinite(float(value))):
                raise InputError(
                    f"{where}: feature {index} is {value}; NaN and infinity cannot be used"
                )
            if index[0] == "-" or float(index) > largest:
                raise InputError(f"{where}: the index {index} is not between 0 and {largest}")
            if int(index) in seen:
                raise InputError(f"{where}: an index occurs twice")
            seen.add(int(index))
    raise InputError(f"{path} is not in LIBSVM's format after line {first_line}")


def _parts(path: Path, chunks: Iterable[str]) -> Iterator[_Part]:
    from hpsvm.formats.libsvm_scan import LARGEST_INDEX, scan

    line = 1
    for text in chunks:
        raw, lines = text.encode() + b"\n", text.count("\n")
        found, values = scan(np.frombuffer(raw, np.uint8), lines + 1), np.empty(0)
        with suppress(ValueError):  # The last 0 is reached only if all before it were numbers.
            values = np.fromstring(found.values.tobytes() + b"0", sep=" ")
        rows = np.repeat(np.arange(len(found.rows)), np.diff(found.rows[:, 3], prepend=0))
        if (
            found.faulty
            or len(values) != len(found.indices) + 1
            or not np.isfinite(values).all()
            or not (found.ascending or np.diff(np.sort((rows << 32) + found.indices)).all())
        ):
            _diagnose(path, text, line, LARGEST_INDEX)
        if len(found.rows):
            labels = np.array([raw[a:b].decode() for a, b in found.rows[:, 1:3].tolist()])
            yield _Part(labels, line + found.rows[:, 0], rows, found.indices, values[:-1])
        line += lines


def _width_like(path: Path, part: _Part, like: Schema, before: int, notice: Notice) -> int:
    """The width that a later file has with these rows. It may exceed the training data's."""
    first, known = like.first_index, len(like.columns)
    if part.indices.min(initial=first) < first:
        raise InputError(
            f"{path}, line {part.lines[part.rows[part.indices.argmin()]]}: it has an index 0, "
            "but the training data count their features from 1"
        )
    width = int(part.indices.max(initial=first)) - first + 1
    if width > known and like.label_column >= 0:
        raise InputError(f"{path} has {width} features, but the training data have {known}")
    if width > known >= before:
        notice(f"{path} has {width} features and the training data {known}; the rest were 0 there")
    return max(width, known, before)


def _check_size(path: Path, rows: int, width: int) -> None:
    if rows * width > MAX_CELLS:
        raise InputError(
            f"{path} has {rows:,} rows of {width:,} features, and the limit is {MAX_CELLS:,} values"
        )


def _grow(X: np.ndarray, shape: tuple[int, int], shift: int) -> None:
    """Enlarge X in place, so that there are never two copies. Columns move right by `shift`."""
    rows, width = X.shape
    X.resize(shape, refcheck=False)
    if rows and width != shape[1]:
        old, step = X.reshape(-1)[: rows * width].reshape(rows, width), _BATCH_VALUES // width + 1
        for end in range(rows, 0, -step):
            some = slice(max(end - step, 0), end)
            X[some] = np.pad(old[some], ((0, 0), (shift, shape[1] - width - shift)))


def read(
    path: Path, chunks: Iterable[str], like: Schema | None = None, notice: Notice = lambda _: None
) -> Dataset:
    """A test file (`like` is given) is padded to the training width, and may be wider."""
    X, first, labelled, numbered = np.zeros((0, 0)), like.first_index if like else 1, [], []
    for part in _parts(path, chunks):
        (rows, width), shift = X.shape, 0
        if like:
            width = _width_like(path, part, like, width, notice)
        else:
            shift = first - int(part.indices.min(initial=first))
            first -= shift
            width = max(width + shift, int(part.indices.max(initial=first)) - first + 1)
        _check_size(path, rows + len(part.lines), width)
        _grow(X, (rows + len(part.lines), width), shift)
        X[rows + part.rows, part.indices - first] = part.values
        labelled.append(part.labels)
        numbered.append(part.lines)
    labels, lines = np.concatenate(labelled), np.concatenate(numbered)
    if (bare := labels == "").any() and (like is None or not bare.all()):
        raise InputError(f"{path}, line {lines[bare.argmax()]}: the row has no label")
    schema = like or Schema((), tuple(range(X.shape[1])), X.shape[1], "", -1, first)
    return Dataset(str(path), X, None if bare.all() else labels, schema, lines)


def batches(
    path: Path, chunks: Iterable[str], like: Schema, notice: Notice
) -> Iterator[np.ndarray]:
    width = 0
    for part in _parts(path, chunks):
        width = _width_like(path, part, like, width, notice)
        _check_size(path, len(part.lines), width)
        size = _BATCH_VALUES // width + 1
        for start in range(0, len(part.lines), size):
            X = np.zeros((min(size, len(part.lines) - start), width))
            own = slice(*np.searchsorted(part.rows, [start, start + size]))
            X[part.rows[own] - start, part.indices[own] - like.first_index] = part.values[own]
            yield X
