"""Opening text files."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpsvm.errors import InputError

CHUNK = 1 << 22  # Characters.
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}


def is_compressed(start: bytes) -> bool:
    return start[:3] in _UNPACKERS


def text_chunks(path: Path) -> Iterator[str]:
    """The text in pieces that end with a line. There is at least one."""
    empty = True
    try:
        with open(path, "rb") as stream:
            unpack = _UNPACKERS.get(stream.peek(3)[:3], lambda plain: plain)
            file = io.TextIOWrapper(unpack(stream), encoding="utf-8-sig")
            while text := file.read(CHUNK) + file.readline():
                if "\0" in text:
                    raise UnicodeError
                if empty := empty and text.isspace():
                    break
                yield text
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"cannot read {path}: {reason}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    if empty:
        raise InputError(f"{path} is empty")


def read_text(path: Path) -> str:
    return "".join(text_chunks(path))


def count_lines(path: Path) -> int:
    """For showing progress. It is 0 for all but text, and for a pipe, which is read once."""
    with suppress(InputError):
        return sum(text.count("\n") for text in text_chunks(path)) if path.is_file() else 0
    return 0


def read_words(path: Path, rows: int) -> list[str]:
    """One word per row, such as its fold, group or label. A heading is allowed."""
    lines = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    if len(lines) == 1:
        lines = lines[0].replace(",", " ").replace(";", " ").split()
    if len(lines) == rows + 1 and lines[0] not in lines[1:] and lines[0].strip('"')[:1].isalpha():
        lines = lines[1:]
    if len(lines) != rows:
        raise InputError(f"{path} has {len(lines)} entries, but there are {rows} rows")
    return lines
