"""The memory that a large map takes, and what spatial features gain on Indian Pines."""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from common import command, outside, tune, verdict
from stand_ins import pines_sized

SHAPE, BANDS = (1417, 614), 200


def write_scene(folder):
    """A generated scene of 16-bit spectra, whose fields are squares of 20 pixels."""
    X, y = pines_sized(BANDS)
    rng, order, counts = np.random.default_rng(0), np.argsort(y), np.bincount(y)
    truth = np.kron(rng.choice(y, (71, 31)), np.ones((20, 20), int))[: SHAPE[0], : SHAPE[1]]
    rows = order[(np.cumsum(counts) - counts)[truth] + rng.integers(counts[truth])]
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(20, 0, 5e5, 0, -20, 4.5e6)}
    spectra = (10_000 * X).astype(np.uint16)
    for name, image in (("scene", spectra.T[:, rows]), ("truth", truth[None].astype(np.uint8))):
        layout = {"height": SHAPE[0], "width": SHAPE[1], "count": len(image), "dtype": image.dtype}
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", **layout, **place) as file:
            file.write(image)


def large_map(folder):
    write_scene(folder)
    scene, results, maps = folder / "scene.tif", folder / "r.h5", []
    data = "--train", scene, "--labels", folder / "truth.tif", "--train-fraction=0.038"
    command("tune", *data, "--log2c=3", "--log2g=-8", "--cv=holdout:0.1", "--out", results)
    for tile in ([], ["--tile=97"]):
        options = "--out", folder / "map.tif", "--workers=2", *tile
        run = command("predict", results, scene, *options, watch_memory=True)
        figure = f"{run.total / 1e9:.2f} GB in all processes, {run.seconds:.0f} s"
        verdict(" ".join(["map of 1417×614×200", *tile]), figure, "1.5 GB", run.total <= 1.5e9)
        with rasterio.open(folder / "map.tif") as file:
            maps.append(file.read(1))
    differing = np.count_nonzero(maps[0] != maps[1])
    verdict("pixels that the tile size changes", differing, 0, not differing)


def spatial_features():
    splits = {"10% at random": (0.96, [])}
    if mask := outside("indian-pines", "indianpines_disjoint_dset.mat"):
        splits["the disjoint mask"] = 0.9, [f"--train-mask={mask}"]
    for name, (target, options) in splits.items():
        spatial, spectral = (
            [
                tune(*options, *more, f"--seed={seed}", job="indian-pines-spatial")[0]["test"][
                    "accuracy"
                ]
                for seed in range(5)
            ]
            for more in ([], ["--pca=0", "--areas=none"])
        )
        figure = (
            f"{np.mean(spatial):.2%} ({min(spatial):.2%} to {max(spatial):.2%} over 5 seeds); "
            f"from spectra alone {np.mean(spectral):.2%}"
        )
        verdict(f"spatial features, {name}", figure, f"{target:.0%}", np.mean(spatial) >= target)


if __name__ == "__main__":
    spatial_features()
    with tempfile.TemporaryDirectory() as folder:
        large_map(Path(folder))
