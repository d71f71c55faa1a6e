"""Which of a scene's bands are used, and where they are in another scene."""

import re
from collections.abc import Sequence

import numpy as np

from hpsvm.errors import InputError, Notice
from hpsvm.formats.rasters import Raster


def _title(names: Sequence[str], band: int) -> str:
    return f"{band + 1} ({names[band]})" if names[band] else str(band + 1)


def _named(scene: Raster, wanted: str) -> Sequence[int]:
    """Bands by name, by number from 1, or as a range such as 104-108."""
    if found := re.fullmatch(r"(\d+)(?: *[-–:] *(\d+))?", wanted):
        first, last = int(found[1]), int(found[2] or found[1])
        if 1 <= first <= last <= len(scene.names):
            return range(first - 1, last)
    if bands := [k for k, name in enumerate(scene.names) if name.casefold() == wanted.casefold()]:
        return bands
    known = ", ".join(_title(scene.names, k) for k in range(len(scene.names)))
    known = known if any(scene.names) and len(scene.names) < 20 else f"1 to {len(scene.names)}"
    raise InputError(f"{scene.source} has no band {wanted!r}; its bands are {known}")


def choose_bands(
    scene: Raster, excluded: Sequence[str], nodata: float | None, notice: Notice
) -> tuple[int, ...]:
    """All but the excluded bands and those that hold no data."""
    wanted, seen = np.ones(len(scene.names), bool), np.zeros(len(scene.names), bool)
    for item in filter(None, (part.strip() for each in excluded for part in each.split(","))):
        wanted[list(_named(scene, item))] = False
    for window in scene.windows():
        seen |= ~scene.read(window, nodata)[1].all(axis=(0, 1))
        if seen[wanted].all():
            break
    if not (seen & wanted).any():
        raise InputError(f"{scene.source} has no band left: all are excluded or nodata")
    if empty := [_title(scene.names, k) for k in np.flatnonzero(wanted & ~seen).tolist()]:
        notice(f"bands that are all nodata are dropped: {', '.join(empty)}")
    return tuple(np.flatnonzero(wanted & seen).tolist())


def match_bands(scene: Raster, trained: Sequence[str], notice: Notice) -> list[int]:
    """Where each training band is in `scene`: by name where unique, else by position."""
    if len(scene.names) != len(trained):
        raise InputError(
            f"{scene.source} has {len(scene.names)} bands, "
            f"but the model was trained on {len(trained)}"
        )
    ours, theirs = ([name.casefold() for name in names] for names in (trained, scene.names))
    found = {
        k: theirs.index(name)
        for k, name in enumerate(ours)
        if name and ours.count(name) == 1 == theirs.count(name)
    }
    left = [k for k in range(len(ours)) if k not in found]
    rest = dict(zip(left, sorted(set(range(len(ours))) - set(found.values())), strict=True))
    order = [(found | rest)[k] for k in range(len(ours))]
    renamed = [k for k, at in rest.items() if ours[k] and theirs[at] and ours[k] != theirs[at]]
    if order != sorted(order) and (renamed or len(rest) > 1):
        lacking = _title(trained, (renamed or left)[0])
        raise InputError(
            f"{scene.source} has its bands in another order, and none is named as "
            f"the training scene's band {lacking}"
        )
    if renamed:
        k = renamed[0]
        notice(
            f"bands are taken by position, though their names differ: {trained[k]!r} "
            f"in training is {scene.names[k]!r} here"
        )
    return order
