"""Opening text files."""

from pathlib import Path

from hpsvm.errors import InputError


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    if not text.strip():
        raise InputError(f"{path} is empty")
    return text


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
