"""A mesh as a variable of the search, kept to the shapes that training saw."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from fourierop.data.dataset import Dataset
from fourierop.design.morph import Morph
from fourierop.design.variables import MARGIN, MOST_RUNS, Free, Number
from fourierop.errors import InputError
from fourierop.mesh.cells import measures
from fourierop.mesh.mesh import Mesh
from fourierop.surrogate.meshes import nodes_of
from fourierop.surrogate.surrogate import Surrogate

WAVES = {1: 16, 2: 8, 3: 5}  # cosines on each axis, whose integrals describe a shape
RIDGE = 1e-3  # of the shapes' largest variance: what two meshes of one shape may differ by
MAIN = 0.03  # of that variance: a principal component with more keeps to its range in training
MOST_NODES = 1 << 20  # of the training meshes that are compared with


class Dimensions:
    """A mesh whose nodes follow from a few numbers, each within its `bounds` of (low, high).

    `nodes` takes a dict of torch scalars by name, and returns a tensor shaped like the mesh's points.
    """

    def __init__(
        self, mesh: Mesh, nodes: Callable[[Mapping[str, Tensor]], Tensor], bounds: Mapping[str, tuple[float, float]]
    ) -> None:
        if not (isinstance(mesh, Mesh) and callable(nodes) and isinstance(bounds, Mapping) and bounds):
            raise InputError(
                "Give a mesh, a function and bounds, as in fo.Dimensions(mesh, nodes, {'radius': (1, 2)})."
            )
        for name, ends in bounds.items():
            if np.shape(ends) != (2,) or not all(map(math.isfinite, ends)):
                raise InputError(f"Give the bounds of the dimension {name!r} as two finite numbers, (low, high).")
        self.mesh, self.bounds, self._function = mesh, dict(bounds), nodes
        self._numbers = {name: Number(name, Free(*ends), [-math.inf, math.inf]) for name, ends in bounds.items()}
        self.box = torch.cat([number.box for number in self._numbers.values()], dim=1)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.cat([number.draw(count, rng) for number in self._numbers.values()], dim=1)

    def dimensions(self, place: Tensor) -> dict[str, Tensor]:
        return {name: each.value(place[None, k, None])[0] for k, (name, each) in enumerate(self._numbers.items())}

    def nodes(self, place: Tensor) -> Tensor:
        dimensions = self.dimensions(place)
        nodes = self._function(dimensions)
        if not isinstance(nodes, Tensor) or nodes.requires_grad != next(iter(dimensions.values())).requires_grad:
            raise InputError(
                "Compute the nodes from the dimensions with torch operations, so that they have gradients."
            )
        try:
            moved = self.mesh.moved(nodes)
        except InputError as error:
            said = ", ".join(f"{name} = {value:.4g}" for name, value in dimensions.items())
            raise InputError(f"With {said}: {error} Mend the function, or narrow the bounds.") from error
        return (torch.tensor(moved.points) if moved.tensor is None else moved.tensor).double()

    def excess(self, place: Tensor) -> Tensor:
        return place[:0]


class Body:
    """The variable "mesh". Its value is the nodes, and it brings the "volume" and any dimensions with it."""

    def __init__(self, shape: Morph | Dimensions, surrogate: Surrogate, data: Dataset | None) -> None:
        if not isinstance(shape, Morph | Dimensions):
            raise InputError("Say how the mesh may change, with fo.Morph(…) or fo.Dimensions(…).")
        enclosure = surrogate.schema.enclosure
        if enclosure is None or not isinstance(data, Dataset) or not isinstance(data.grid, Mesh):
            raise InputError("To vary the mesh, pass the training runs as `data`: they show the shapes it knows.")
        if len(data.grids) < 3:
            raise InputError("The runs have fewer than three meshes, so the model cannot tell what a new shape does.")
        self.shape, self.mesh, self.box = shape, shape.mesh, shape.box
        self.names = list(shape.dimensions(shape.box[0]))
        self._simplices = self.mesh.topology.simplices()[0][:, None]
        count = min(len(data.grids), MOST_RUNS, max(64, MOST_NODES // data.grid.size))
        meshes = [data.grids[each] for each in np.linspace(0, len(data.grids) - 1, count).astype(int)]
        seen = torch.cat([_moments(nodes_of(each, enclosure)) for each in meshes if isinstance(each, Mesh)])
        self._centre = seen.mean(dim=0)
        squares, directions = torch.linalg.eigh((seen - self._centre).T @ (seen - self._centre))
        self._whitening = directions / (squares + RIDGE * squares[-1]).sqrt()
        scores = (seen - self._centre) @ self._whitening
        self._main = squares > MAIN * squares[-1]
        low, high = scores[:, self._main].aminmax(dim=0)
        self._middle, self._half = (low + high) / 2, (0.5 + MARGIN) * (high - low)
        leverage = scores.square().sum(dim=1).max() + 1 / count  # the mean takes a share too
        self._reach = (leverage / (1 - leverage)).sqrt()  # had that run been left out

    def strangeness(self, nodes: Mapping[str, Tensor]) -> Tensor:
        """Of a batch's shapes: above 1 beyond training's range in a main component, or in Mahalanobis's distance."""
        scores = (_moments(nodes) - self._centre) @ self._whitening
        along = ((scores[:, self._main] - self._middle) / self._half).abs().amax(dim=1)
        return along.maximum(scores.norm(dim=1) / self._reach)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        return self.shape.draw(count, rng)

    def value(self, place: Tensor) -> Tensor:
        return torch.stack([self.shape.nodes(each) for each in place])

    def dimensions(self, place: Tensor) -> dict[str, Tensor]:
        designs = [self.shape.dimensions(each) for each in place]
        return {name: torch.stack([each[name] for each in designs]) for name in self.names}

    def volume(self, nodes: Tensor) -> Tensor:
        return torch.stack([measures(each, self._simplices).sum() for each in nodes])

    def excess(self, place: Tensor) -> Tensor:
        return torch.stack([self.shape.excess(each) for each in place])


def _moments(nodes: Mapping[str, Tensor]) -> Tensor:
    """(sample, moment): integrals of cosines over the walls and the volume, which depend little on the meshing."""
    places, volumes, areas = (nodes[key][:, 0].cpu().double() for key in ("places", "volumes", "areas"))
    waves = torch.cat([volumes, areas], dim=2)
    *lines, last = torch.cos(math.pi * places[..., None] * torch.arange(WAVES[places.shape[2]])).unbind(2)
    for line in lines:
        waves = (waves[..., None] * line[:, :, None]).flatten(2)
    return (waves.mT @ last).flatten(1)
