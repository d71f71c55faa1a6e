"""The values that a user allows for a parameter."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from hpsvm.errors import InputError

TUNABLE = ("C", "gamma", "degree", "coef0", "epsilon", "nu", "delta", "lag")


@dataclass(frozen=True)
class Span:
    """Coordinates from `low` to `high`: the values themselves, or their base-2 logarithms."""

    log: bool
    low: float
    high: float
    step: float


Range = Span | tuple[float, ...]


def _numbers(name: str, given: Any) -> list[float]:
    items = given.split(",") if isinstance(given, str) else np.atleast_1d(np.array(given, object))
    try:
        if len(items) and all(isinstance(x, str | Real) and not isinstance(x, bool) for x in items):
            values = [float(item) for item in items]
            if all(map(math.isfinite, values)):
                return values
    except ValueError:
        pass
    raise InputError(f"{name} is {given!r}, but it must be numbers, separated by commas")


def parse_span(name: str, given: Any, log: bool = True) -> Range:
    """Read begin,end,step. As in LIBSVM's grid.py, it may run downwards with a negative step."""
    values = _numbers(name, given)
    if len(values) > 3 or (log and max(map(abs, values[:2])) > 100):
        exponents = ", with exponents between -100 and 100" if log else ""
        raise InputError(f"{name} is {given!r}, but it must be begin,end,step{exponents}")
    begin, end = values[0], values[min(1, len(values) - 1)]
    if begin == end:
        return (2.0**begin if log else begin,)
    width = end - begin
    step = values[2] if len(values) == 3 else math.copysign(min(2, abs(width)), width)
    if step * width <= 0:
        raise InputError(f"{name} is {given!r}: a step of {step:g} never leads to {end:g}")
    if abs(width / step) > 1e6:
        raise InputError(f"{name} is {given!r}, which is more than a million steps")
    if step < 0:
        begin, end = begin + step * int(width / step + 1e-9), begin
    if begin == end:
        return (2.0**begin if log else begin,)
    return Span(log, begin, end, abs(step))


def parse_range(name: str, given: Any) -> Range:
    """Read a number, a list, "log2:begin,end,step" or "linear:begin,end,step"."""
    if name not in TUNABLE:
        raise InputError(f"there is no parameter {name!r}; choose from {', '.join(TUNABLE)}")
    scale, _, rest = given.partition(":") if isinstance(given, str) else ("", "", "")
    if scale.lower() in ("log2", "linear"):
        found = parse_span(name, rest, scale.lower() == "log2")
    else:
        found = tuple(dict.fromkeys(_numbers(name, given)))

    if name == "lag" and isinstance(found, Span) and found.log:
        found = tuple((2.0 ** np.arange(found.low, found.high + 1e-9, found.step)).tolist())

    values = found
    if isinstance(found, Span):
        values = tuple(2.0**x if found.log else x for x in (found.low, found.low + found.step))
    for value in values if isinstance(values, tuple) else ():
        if (value <= 0 and name not in ("coef0", "epsilon")) or (value < 0 and name == "epsilon"):
            least = "at least 0" if name == "epsilon" else "positive"
            raise InputError(f"{name} must be {least}, not {value:g}")
        if name in ("degree", "lag") and (value % 1 or (isinstance(found, Span) and found.log)):
            raise InputError(f"{name} must be whole numbers, not {given!r}")
    if name == "nu" and extent(found)[1] > 1 + 1e-12:
        raise InputError(f"nu must be at most 1, not {extent(found)[1]:g}")
    return found


def extent(allowed: Range) -> tuple[float, float]:
    """The smallest and the largest value."""
    if not isinstance(allowed, Span):
        return min(allowed), max(allowed)
    return (2.0**allowed.low, 2.0**allowed.high) if allowed.log else (allowed.low, allowed.high)
