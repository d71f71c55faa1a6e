"""Dividing labelled pixels so that neighbours, which resemble each other, stay on one side.

`places` holds each pixel's row and column.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hpsvm.validation.splits import HELD, TRAIN


def blocks(places: np.ndarray, size: int) -> np.ndarray:
    """A number for each pixel's square block."""
    rows, columns = (places // size).T
    return np.asarray(rows * (columns.max() + 1) + columns)


def patches(places: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Number each connected patch of equal labels. In a label raster, they stand for polygons."""
    places = places - places.min(axis=0)
    codes = np.zeros(places.max(axis=0) + 1, np.int32)
    codes[tuple(places.T)] = labels + 1
    numbers, count = np.zeros(codes.shape, np.int32), 0
    for code, box in enumerate(ndimage.find_objects(codes), 1):
        if box:
            own, found = ndimage.label(codes[box] == code, np.ones((3, 3)))
            numbers[box] += np.where(own, own + count, 0)
            count += found
    return np.asarray(numbers[tuple(places.T)])


def draw_groups(y: np.ndarray, groups: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    """A random mask of whole groups that gives each class about its quota.

    Rarer classes draw first. Each gets at least one group, and if it has several, it stops before
    drawing its last.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((groups.max() + 1, len(quotas)), np.int32)
    np.add.at(counts, (groups, y), 1)
    order = np.random.default_rng(seed).permutation(len(counts))
    taken, have, totals = np.zeros(len(counts), bool), np.zeros(len(quotas), int), counts.sum(0)
    for k in np.argsort(totals, kind="stable"):
        for group in order[(counts[order, k] > 0) & ~taken[order]]:
            more = counts[group, k]
            if have[k] and (have[k] + more / 2 > quotas[k] or have[k] + more == totals[k]):
                break
            taken[group], have = True, have + counts[group]
    return np.asarray(taken[groups])


def near(places: np.ndarray, others: np.ndarray, buffer: int) -> np.ndarray:
    """Which of `places` have one of `others` within `buffer` rows and columns."""
    if not buffer or not len(others):
        return np.zeros(len(places), bool)
    distances = KDTree(others).query(places, p=np.inf, distance_upper_bound=buffer + 0.5)[0]
    return np.asarray(np.isfinite(distances))


def buffered(roles: np.ndarray, places: np.ndarray, buffer: int) -> np.ndarray:
    """Folds that do not train on the neighbours of their held-out pixels."""
    close = np.array([near(places, places[role == HELD], buffer) for role in roles])
    return np.where(close & (roles == TRAIN), 0, roles).astype(roles.dtype)
