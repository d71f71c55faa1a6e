"""How functions become native code, which is kept for later runs where there is room for it.

numba compiles a function anew for each literal argument, so callers write np.int64(0) for 0.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# numba would reuse a function's code after a change in another file that it has inlined.
_EDITION = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def _compiler(**options: Any) -> Callable[..., Any]:
    # Without the GIL, a worker can answer its scheduler during a long fit.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def decorate(function: Any) -> Any:
        function.__qualname__ += f"_{_EDITION:08x}"  # It names the cache's files.
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the installation nor the user's home is writable.
            return njit(**options)(function)

    return decorate


compiled = _compiler()
# For sums that may be taken lane by lane. The order is still the same in every run.
reordered = _compiler(fastmath={"reassoc"})
