"""Opening text files."""

from collections.abc import Iterator
from pathlib import Path

from hpsvm.errors import InputError

CHUNK = 1 << 22  # Characters.


def text_chunks(path: Path) -> Iterator[str]:
    """The text in pieces that end with a line. There is at least one."""
    empty = True
    try:
        with open(path, encoding="utf-8-sig") as file:
            while text := file.read(CHUNK) + file.readline():
                if "\0" in text:
                    raise UnicodeError
                if empty := empty and text.isspace():
                    break
                yield text
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    if empty:
        raise InputError(f"{path} is empty")


def read_text(path: Path) -> str:
    return "".join(text_chunks(path))


def count_lines(path: Path) -> int:
    """For showing progress. A pipe can be read only once, so it counts as 0."""
    return sum(text.count("\n") for text in text_chunks(path)) if path.is_file() else 0


def read_words(path: Path, rows: int) -> list[str]:
    """One word per training row, such as its fold or group. A heading is allowed."""
    lines = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    if len(lines) == 1:
        lines = lines[0].replace(",", " ").replace(";", " ").split()
    if len(lines) == rows + 1 and lines[0] not in lines[1:] and lines[0].strip('"')[:1].isalpha():
        lines = lines[1:]
    if len(lines) != rows:
        raise InputError(f"{path} has {len(lines)} entries, but there are {rows} training rows")
    return lines
