"""The memory that large maps take, and what spatial features gain on Indian Pines.

Name the parts to run: spatial, hyperspectral, sentinel.
"""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
from common import chosen, command, outside, tune, verdict
from stand_ins import pines_sized

SHAPE, BANDS = (1417, 614), 200
SIDE = 10_980  # Of a Sentinel-2 tile, in pixels of 10 m.
METRES = dict.fromkeys(("B02", "B03", "B04", "B08"), 10)
METRES |= dict.fromkeys(("B05", "B06", "B07", "B8A", "B11", "B12"), 20)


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


def hyperspectral(folder):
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


def write_tile(folder):
    """A generated tile: fields of six classes, a fifth under cloud, and 2,000 labelled points."""
    rng, edge = np.random.default_rng(0), 600  # Of a field, in metres.
    fields = rng.integers(6, size=(10 * SIDE // edge,) * 2)

    def write(name, metres, values, noise=0):
        side, step = 10 * SIDE // metres, edge // metres
        layout = {"height": side, "width": side, "count": 1, "dtype": values.dtype, "tiled": True}
        layout |= {"blockxsize": 1024, "blockysize": 1024, "compress": "deflate", "zlevel": 1}
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(metres, 0, 3e5, 0, -metres, 5e6)}
        image = values.repeat(step, axis=0).repeat(step, axis=1)
        for _ in range(2 * bool(noise)):
            image += rng.integers(noise, size=image.shape, dtype=image.dtype)
        with rasterio.open(folder / f"T33_{name}.tif", "w", "GTiff", **layout, **place) as file:
            file.write(image, 1)

    for name, metres in METRES.items():
        write(name, metres, rng.integers(1000, 2000, 6, np.uint16)[fields], noise=900)
    write("SCL", 20, rng.choice(np.uint8([4, 9]), fields.shape, p=[0.8, 0.2]))
    down, across = rng.integers(10 * SIDE, size=(2, 2000))
    points = np.c_[3e5 + across + 0.5, 5e6 - down - 0.5, fields[down // edge, across // edge]]
    np.savetxt(folder / "points.csv", points, "%.10g", ",", header="x,y,cover", comments="")


def sentinel(folder):
    write_tile(folder)
    bands, results = folder / "T33_B*.tif", folder / "r.h5"
    clouds = "--mask", folder / "T33_SCL.tif", "--mask-values=3,8,9,10", "--workers=2"
    data = "--train", bands, "--labels", folder / "points.csv", "--label=cover"
    for name, words in (
        ("tuned", ["tune", *data, "--out", results]),
        ("mapped", ["predict", results, bands, "--out", folder / "map.tif"]),
    ):
        run = command(*words, *clouds, watch_memory=True)
        figure = f"{run.total / 1e9:.2f} GB in all processes, {run.seconds:.0f} s"
        verdict(f"a generated Sentinel-2 tile is {name}", figure, "1.5 GB", run.total <= 1.5e9)
    print(*(line for line in command("show", results).output.splitlines() if "support" in line))


def spatial(folder):
    splits = {"10% at random": (0.98, [])}
    if mask := outside("indian-pines", "indianpines_disjoint_dset.mat"):
        splits["the disjoint mask"] = 0.92, [f"--train-mask={mask}"]
    for name, (target, options) in splits.items():
        study = tune(*options, "--repeats=5", job="indian-pines-study")[0]["study"]
        spectra, spatial = (
            f"{each['mean']['accuracy']:.2%} ± {each['sd']['accuracy']:.2%}"
            for each in study["variants"].values()
        )
        met = study["variants"]["spatial"]["mean"]["accuracy"] >= target
        figure = f"{spatial} over 5 seeds; from spectra alone {spectra}"
        verdict(f"spatial features, {name}", figure, f"{target:.0%}", met)


if __name__ == "__main__":
    for part in chosen(spatial, hyperspectral, sentinel):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
