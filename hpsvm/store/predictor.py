"""A model with its preprocessing, as an HDF5 group of plain arrays."""

import json
from dataclasses import asdict
from typing import Any

import h5py

from hpsvm.fitted import Kernel, Model, Predictor, Recipe, Scaling, Schema

_ARRAYS = ("vectors", "rows", "counts", "coef", "bias")


def write_predictor(group: h5py.Group, predictor: Predictor) -> None:
    model, scaling = predictor.model, predictor.scaling
    for name in _ARRAYS:
        group[name] = getattr(model, name)
    group["offset"], group["scale"] = scaling.offset, scaling.scale
    group.attrs.update(
        kernel=json.dumps(asdict(model.kernel)),
        scheme=model.scheme,
        converged=model.converged,
        scaling=scaling.method,
        schema=json.dumps(asdict(predictor.schema)),
    )
    if predictor.recipe:
        fields = asdict(predictor.recipe)
        group["pca_centre"], group["pca_axes"] = fields.pop("centre"), fields.pop("axes")
        group.attrs["scene"] = json.dumps(fields)


def _fields(text: str) -> dict[str, Any]:
    return {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}


def read_predictor(group: h5py.Group) -> Predictor:
    attrs = group.attrs
    model = Model(
        kernel=Kernel(**json.loads(attrs["kernel"])),
        scheme=attrs["scheme"],
        converged=bool(attrs["converged"]),
        **{name: group[name][:] for name in _ARRAYS},
    )
    scaling, recipe = Scaling(attrs["scaling"], group["offset"][:], group["scale"][:]), None
    if "scene" in attrs:
        centre, axes = group["pca_centre"][:], group["pca_axes"][:]
        recipe = Recipe(**_fields(attrs["scene"]), centre=centre, axes=axes)
    return Predictor(model, scaling, Schema(**_fields(attrs["schema"])), recipe)
