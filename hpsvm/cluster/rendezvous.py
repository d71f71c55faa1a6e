"""A private folder on the shared file system, where workers find their scheduler."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PATIENCE = 120  # Seconds for all the tasks of a step to start.
_FILE = "scheduler.json"


def folder_for(results: Path, name: str) -> Path:
    return results.with_name(f".{results.name}.dask-{name}")


@contextmanager
def published(folder: Path, address: str, security: Any) -> Iterator[None]:
    """Keep the scheduler's address and credentials in `folder`, readable by this user only."""
    folder.mkdir(mode=0o700)
    try:
        details = {"address": address, "cert": security.tls_ca_file, "key": security.tls_worker_key}
        draft = folder / "draft"
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(details))
        draft.replace(folder / _FILE)
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def look_up(folder: Path, patience: float) -> dict[str, str] | None:
    """Wait `patience` seconds for what `published` writes. Another user's file is ignored."""
    deadline = time.monotonic() + patience
    while True:
        try:
            os.listdir(folder.parent)  # NFS would otherwise remember that the folder was missing.
            with open(folder / _FILE) as file:
                if os.fstat(file.fileno()).st_uid == os.getuid():
                    details: dict[str, str] = json.load(file)
                    return details
        except OSError:
            pass
        if time.monotonic() > deadline:
            return None
        time.sleep(0.1)
