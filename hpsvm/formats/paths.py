"""Paths of the form FILE:NAME, which pick an array, an image or a layer within a file."""

from pathlib import Path

from hpsvm.errors import InputError


def locate(path: Path) -> tuple[Path, str]:
    """The file, and the name within it or empty text."""
    file, _, name = str(path).rpartition(":")
    picks = Path(file).suffix and not path.exists()
    return (Path(file), name.strip("/")) if picks else (path, "")


def check_readable(file: Path) -> None:
    """A folder passes: some formats are folders."""
    try:
        if not file.is_dir():
            file.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
