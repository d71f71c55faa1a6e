"""A model with its preprocessing, as an HDF5 group of plain arrays."""

import json
from dataclasses import asdict

import h5py

from hpsvm.fitted import Kernel, Model, Predictor, Scaling, Schema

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


def read_predictor(group: h5py.Group) -> Predictor:
    attrs = group.attrs
    model = Model(
        kernel=Kernel(**json.loads(attrs["kernel"])),
        scheme=attrs["scheme"],
        converged=bool(attrs["converged"]),
        **{name: group[name][:] for name in _ARRAYS},
    )
    fields = json.loads(attrs["schema"])
    fields.update({name: tuple(value) for name, value in fields.items() if isinstance(value, list)})
    scaling = Scaling(attrs["scaling"], group["offset"][:], group["scale"][:])
    return Predictor(model, scaling, Schema(**fields))
