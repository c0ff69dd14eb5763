"""Meshes in batches: their geometry as a model sees it, and their values on all of a model's points."""

from collections.abc import Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.grid import POINT, Axis, Grid
from fourierop.memory import memory_limit
from fourierop.mesh.geometry import geometry, spread
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Enclosure, Variable

FAR_OFF = 2.5  # times a model's size, or that much smaller: a mesh in another unit
KEPT_SHARE = 0.25  # of the memory, for the geometry of all meshes
LARGE = 10_000  # nodes; a smaller mesh's geometry is not worth counting
MEASURES = ("volumes", "areas", "weights")  # how the keys of quadrature weights start

_known: WeakKeyDictionary[Mesh, dict[Enclosure, dict[str, Tensor]]] = WeakKeyDictionary()


def nodes_of(mesh: Mesh, enclosure: Enclosure) -> dict[str, Tensor]:
    """`Batch.nodes` of one sample. It is kept while the mesh lives and there is room, unless it has gradients."""
    kept = {} if mesh.tensor is not None else _known.setdefault(mesh, {})
    if enclosure not in kept:
        require_inside(mesh, enclosure)
        if mesh.size > LARGE:
            _make_room()
        with torch.inference_mode(False):
            box, names = (np.array(enclosure.low), np.array(enclosure.high)), (enclosure.boundaries, enclosure.regions)
            found = geometry(mesh, *box, *names, enclosure.centres, enclosure.parts)
            kept[enclosure] = {key: values[None, None] for key, values in found.items()}
    return kept[enclosure]


def _make_room() -> None:
    """The newest go first: training visits its meshes in turn, so dropping the oldest would leave none to reuse."""
    room = KEPT_SHARE * memory_limit()
    for kept in list(_known.values()):
        room -= sum(values.nbytes for nodes in kept.values() for values in nodes.values())
        if room < 0:
            kept.clear()


def require_inside(mesh: Grid, enclosure: Enclosure) -> None:
    if not isinstance(mesh, Mesh):
        raise InputError("This model was trained on meshes: give each case's, as grid=fo.Mesh(points, cells).")
    name = mesh.name or "This mesh"
    if (mesh.dimension, mesh.surface) != (len(enclosure.low), enclosure.surface):
        raise InputError(f"{name} has other dimensions than the training meshes. Give a mesh of the same kind.")
    for what, wanted, held in (
        ("boundary", enclosure.boundaries, mesh.boundaries),
        ("region", enclosure.regions, mesh.regions),
    ):
        if missing := [each for each in wanted if each not in held]:
            raise InputError(f"{name} lacks the {what} {missing[0]!r}, which the model reads. Name it in the mesh.")
    low, high = bounds(mesh)
    size, usual = float((high - low).max()), float(np.subtract(enclosure.high, enclosure.low).max())
    if not enclosure.smallest / FAR_OFF < size < usual * FAR_OFF:
        raise InputError(
            f"{name} is {size:.3g} across, and the training meshes were {enclosure.smallest:.3g} to {usual:.3g}. "
            "Give it in the same unit of length."
        )
    if (np.minimum(high, enclosure.high) < np.maximum(low, enclosure.low)).any():
        raise InputError(f"{name} lies away from the training meshes. Give it in the same coordinates.")


def bounds(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    return np.array([line.min() for line in mesh.points.T]), np.array([line.max() for line in mesh.points.T])


def on_points(mesh: Mesh, enclosure: Enclosure, variable: Variable, values: Tensor) -> Tensor:
    """(sample, frame, point, channel): a variable that sits on a part of the mesh, carried to all the points."""
    if not variable.support.ndim or (variable.support.part is None and not enclosure.centres):
        return values
    return spread(mesh, values, variable.support.part, enclosure.centres)


def on_mesh(batch: Batch, mesh: Mesh, device: torch.device, samples: int) -> Batch:
    """A batch whose samples all lie on this mesh, from their values on its parts."""
    schema, enclosure = batch.schema, batch.schema.enclosure
    assert enclosure is not None
    inputs, outputs = (
        {name: on_points(mesh, enclosure, variables[name], values) for name, values in tensors.items()}
        for variables, tensors in ((schema.inputs, batch.inputs), (schema.outputs, batch.outputs))
    )
    nodes = {key: v.to(device).expand(samples, -1, -1, -1) for key, v in nodes_of(mesh, enclosure).items()}
    return batch._replace(grid=numbered(nodes["volumes"].shape[2]), inputs=inputs, outputs=outputs, nodes=nodes)


def padded(batches: Sequence[Batch]) -> Batch:
    """As one, where the shorter ones repeat their first point, with no weight."""
    size, parts = max(batch.grid.size for batch in batches), []
    for batch in batches:
        places = torch.arange(size, device=batch.like.device)
        real = places < batch.grid.size
        parts.append(picked(batch, places * real, real) if size > batch.grid.size else batch)

    def joined(role: str) -> dict[str, Tensor]:
        return {name: torch.cat([getattr(part, role)[name] for part in parts]) for name in getattr(parts[0], role)}

    time = None if parts[0].time is None else torch.cat([part.time for part in parts if part.time is not None])
    labels = np.concatenate([np.asarray(part.labels) for part in parts])
    return parts[0]._replace(
        inputs=joined("inputs"), outputs=joined("outputs"), nodes=joined("nodes"), time=time, labels=labels
    )


def picked(batch: Batch, points: Tensor, factors: Tensor) -> Batch:
    """On these points, with their quadrature weights times these factors."""

    def pick(values: Tensor) -> Tensor:
        return values if values.shape[2] == 1 else values.index_select(2, points)

    batch, factors = batch.map_points(pick), factors[:, None]
    measures = {key: values * factors for key, values in batch.nodes.items() if key.startswith(MEASURES)}
    return batch._replace(grid=numbered(len(points)), nodes=batch.nodes | measures)


@lru_cache(4096)
def numbered(points: int) -> Grid:
    return Grid(**{POINT: Axis(points)})
