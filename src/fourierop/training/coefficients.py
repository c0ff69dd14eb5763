"""The loss of a network that ends in coefficients, found without the inverse transform.

With the kept functions as B = Q R, an output B c misses its target t by ‖R c − Qᵀt‖² + ‖t‖² − ‖Qᵀt‖².
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.layers.modes import Modes
from fourierop.layers.transforms import Matrix
from fourierop.models.transform_once import TransformOnce
from fourierop.physics.walls import Walls, fade
from fourierop.support import Support
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass
from fourierop.training import loss


def suffice(operator: Operator, example: Batch) -> bool:
    """A mask, an envelope, a sign, a conserved integral, a head and a pass on its own output all need the grid."""
    schema, frames = operator.schema, next(iter(example.outputs.values())).shape[1]
    plain = not any(decoder.conserved or decoder.envelope or decoder.positive for decoder in operator.decoders.values())
    fields = all(each.support.ndim == example.grid.ndim for each in schema.outputs.values())
    return isinstance(operator.network, TransformOnce) and example.mask is None and plain and fields and frames == 1


def errors(operator: Operator, example: Batch, kind: str) -> Tensor:
    """The values of `loss.errors`."""
    network, batch, grid = operator.network, one_pass(example), example.grid
    assert isinstance(network, TransformOnce)
    bases, fields, units = operator.encode(batch)
    found = network.coefficients(*operator.encoder.for_network(batch, fields, units), grid)
    nothing = fields.new_zeros(*fields.shape[:-1], network.out_channels)
    given = operator.decode(
        batch, bases, nothing if operator.linear is None else operator.linear(fields, units, grid), None
    )
    left = operator.standardised({name: example.outputs[name] - given[name] for name in given}, grid)
    left = left.double() * constant(left.new_empty(0, dtype=torch.float64), _root_weights, grid)
    widths, each = operator.widths, []
    for (name, decoder), guess, target in zip(
        operator.decoders.items(), found.split(widths, -1), left.split(widths, -1), strict=True
    ):
        whole, guess = _square(target), decoder.gain * guess.double()
        for dim in range(grid.ndim):
            q, r = (
                constant(target, _factor, network.modes, grid, decoder.walls, decoder.layer, dim, which)
                for which in (0, 1)
            )
            target, guess = Matrix(q.T).along(target, 1 + dim), Matrix(r).along(guess, 1 + dim)
        miss = (_square(guess - target) + (whole - _square(target)).clamp(min=1e-30)) / (grid.size * target.shape[-1])
        each.append(miss if kind == "mse" else miss.sqrt() / loss.reference(operator, example, name)[:, 0])
    return torch.stack(each).mean(dim=0).to(fields.dtype)


def _square(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values.flatten(1), dim=1) ** 2


def _root_weights(grid: Grid) -> np.ndarray:
    return np.sqrt(Support.everywhere(grid).weights(grid))[..., None]


def _factor(modes: Modes, grid: Grid, walls: Walls, layer: float, dim: int, which: int) -> np.ndarray:
    """Q or R of one axis's functions, faded towards the walls as the decoder fades the network's output."""
    line = Grid(x=grid.axes[dim])
    own = tuple(replace(wall, dim=0) for wall in walls if wall.dim == dim)
    return np.linalg.qr(modes.synthesis(grid, dim) * fade(line, own, layer)[:, None] * _root_weights(line))[which]
