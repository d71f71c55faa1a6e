"""Compiled code on disk, in place of numba's own cache, which does not suit a shared installation.

There is a folder for each version of the source and each kind of processor, and in it a file for
each function and signature. Reading writes nothing. Whoever must compile holds a lock meanwhile, so
that the others wait and then read. If nothing can be stored or locked, that costs only time.
"""

import fcntl
import hashlib
import os
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import serialize, sigutils
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_PATIENCE = 300  # Seconds to wait for another process's compiling.
_HERE = Path(__file__).parent


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def processor() -> str:
    return str(cpu_target.target_context.codegen().magic_tuple()[1])


@cache
def folders() -> list[Path]:
    """Where code is looked for. It is stored in the first that can be written."""
    # Any function may have inlined those of any other file here.
    sources = [path.read_bytes() for path in sorted(_HERE.glob("*.py"))]
    versions = numba.__version__, np.__version__, sys.version_info[:2]
    target = cpu_target.target_context.codegen().magic_tuple()
    name = f"{processor()}-{_digest(target, versions, sources)}"
    installed = _HERE / "__pycache__"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        roots = [Path(chosen, "hpsvm"), *[installed] * (not os.access(installed, os.W_OK))]
    else:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        roots = [installed, Path(home, "hpsvm")]
    return [root / name for root in roots]


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@contextmanager
def _turn_to_compile() -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # Some cluster file systems have no locks.
            if folder := writable_folder():
                file = stack.enter_context(open(folder / "lock", "ab"))
                deadline = time.monotonic() + _PATIENCE
                while time.monotonic() < deadline:
                    with suppress(BlockingIOError):
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A fork may share it.
                        break
                    time.sleep(0.2)
        yield


class _Store:
    """What a numba dispatcher expects of its cache."""

    cache_path = None
    turn: ExitStack | None = None  # Lasts until the outermost function is compiled.
    has_turn = False

    def __init__(self, function: Any) -> None:
        self._function = function

    def _name(self, signature: Any) -> str:
        function, arguments = self._function, sigutils.normalize_signature(signature)[0]
        source = Path(function.__code__.co_filename)
        own = b"" if source.parent == _HERE else source.read_bytes()
        digest = _digest(function.__qualname__, own, *map(str, arguments))
        return f"{source.stem}.{function.__name__}-{digest}"

    def _read(self, signature: Any, context: Any) -> Any:
        for folder in folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                data = (folder / self._name(signature)).read_bytes()
                if hashlib.sha256(data[32:]).digest() == data[:32]:
                    return CompileResult._rebuild(context, *pickle.loads(data[32:]))
        return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        found = self._read(signature, context)
        if found is None and _Store.turn and not _Store.has_turn:
            _Store.turn.enter_context(_turn_to_compile())
            _Store.has_turn, found = True, self._read(signature, context)
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals or not (folder := writable_folder()):
            return
        data, draft = serialize.dumps(result._reduce()), folder / f"draft-{uuid.uuid4().hex}"
        with suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(data).digest() + data)
                draft.replace(folder / self._name(signature))
            finally:
                draft.unlink(missing_ok=True)


def _in_turn(compile_it: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(compile_it)
    def compile_in_turn(signature: Any) -> Any:
        with global_compiler_lock:
            if _Store.turn:
                return compile_it(signature)
            try:
                with ExitStack() as _Store.turn:
                    return compile_it(signature)
            finally:
                _Store.turn, _Store.has_turn = None, False

    return compile_in_turn


def stored(dispatcher: Any) -> Any:
    """Make a function of `numba.njit` keep its code here."""
    dispatcher._cache, dispatcher.compile = _Store(dispatcher.py_func), _in_turn(dispatcher.compile)
    return dispatcher
