"""A mesh as a variable of the search, kept to the shapes that training saw."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.design.morph import Morph
from fourierop.design.variables import Free, Number
from fourierop.errors import InputError
from fourierop.mesh.cells import measures
from fourierop.mesh.mesh import Mesh
from fourierop.surrogate.surrogate import Surrogate

TRUSTED = 0.8  # of the distance at which `predict` warns: about that of the oddest training shapes
STEEPNESS = 10.0  # of the limit on the nodes' places, which are fractions of the model's box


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

    def __init__(self, shape: Morph | Dimensions, surrogate: Surrogate) -> None:
        if not isinstance(shape, Morph | Dimensions):
            raise InputError("Say how the mesh may change, with fo.Morph(…) or fo.Dimensions(…).")
        if surrogate.mesh is not None:
            raise InputError("All the runs had one mesh, so the model cannot tell what a new shape does.")
        self.shape, self.mesh, self.box = shape, shape.mesh, shape.box
        self.names = list(shape.dimensions(shape.box[0]))
        self._simplices = self.mesh.topology.simplices()[0][:, None]
        self._coverage = surrogate.coverage

    def strangeness(self, batch: Batch) -> Tensor:
        """For each sample: above 1 where its shape, or the room that it takes, is beyond training's."""
        places, (low, high) = batch.nodes["places"].cpu(), torch.tensor(self._coverage.box)
        beyond = torch.maximum(low - places, places - high).flatten(1).amax(dim=1)
        return torch.maximum(self._coverage.remoteness(batch).cpu() / TRUSTED, 1 + STEEPNESS * beyond)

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
