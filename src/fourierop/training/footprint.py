"""The least memory that training needs, so that a job which cannot fit is refused before it starts."""

import math
from typing import Any

import numpy as np
import torch

from fourierop.bases import BASES
from fourierop.errors import InputError
from fourierop.layers.modes import each_axis
from fourierop.memory import memory_limit, require_memory
from fourierop.models import network_class
from fourierop.models.network import Network
from fourierop.training.job import Job
from fourierop.training.team import Team
from fourierop.training.thinning import MOST_POINTS

BYTES_A_WEIGHT = 4 * 8  # itself, the best so far, its gradient, two moments, and the optimiser's temporaries
UNCOUNTABLE = 1 << 56  # weights in a layer, where even the sizes of tensors on the meta device overflow
REMEDY = "Set a smaller batch, width, depth or number of modes, or train on a coarser grid (--stride)."


def require_room(job: Job, model: str | Network, team: Team) -> None:
    recipe, grid = job.recipe, job.examples.grid
    size = vars(recipe) if isinstance(model, str) else model.settings
    width, depth = size.get("width") or 1, size.get("depth") or 1
    batch = math.ceil(min(recipe.batch or 1, len(job.train)) / team.size)
    passes = (job.stepping.unroll or 1 if job.stepping else 1) + (job.equation is not None)
    cosines = (recipe.cosines or 0) * job.examples.schema.time
    stored = depth + 2 if team.device.type == "cpu" else 2 * depth + 8  # fields of that width, in one pass
    points = min(grid.size, MOST_POINTS) if job.examples.schema.enclosure and recipe.coarse else grid.size
    need = 4 * batch * points * width * stored * passes + BYTES_A_WEIGHT * _weights(job, model)
    need += (16 * batch + BYTES_A_WEIGHT * width) * cosines  # the time's features, and the layer that reads them
    what = f"Training with batches of {batch} on {grid.shape} points at width {width} and depth {depth}"
    what += f", with {cosines} cosines of the time," * bool(cosines)
    if team.device.type == "cpu":
        require_memory(what, need, REMEDY)
    elif need > (total := torch.cuda.mem_get_info(team.device)[1]):
        raise InputError(f"{what} needs at least {need / 1e9:,.1f} GB, and the device has {total / 1e9:.0f}. {REMEDY}")


def _weights(job: Job, model: str | Network) -> int:
    if isinstance(model, Network):
        return sum(weight.numel() for weight in model.parameters())
    recipe, grid = job.recipe, job.examples.grid
    if box := job.examples.schema.enclosure:
        return (
            math.prod(np.resize(recipe.modes or 1, len(box.low)).tolist())
            * (recipe.width or 1) ** 2
            * (recipe.depth or 1)
        )
    size: dict[str, Any] = {"modes": recipe.modes, "width": recipe.width, "depth": recipe.depth, "basis": recipe.basis}
    bases: tuple[str, ...] = each_axis(grid, "basis", size["basis"])
    pairs = sum(name in BASES and BASES[name].paired for name in bases)
    most = math.prod(each_axis(grid, "modes", recipe.modes or 1)) * 2**pairs * (recipe.width or 1) ** 2
    if BYTES_A_WEIGHT * most * (recipe.depth or 1) < 0.1 * memory_limit():
        return 0  # too few to matter, and counting them would cost a second of imports
    if most >= UNCOUNTABLE:
        return most
    with torch.device("meta"):
        network = network_class(model).sized(grid, 1, 1, 0, **size)
    network.require_trainable(grid)
    return _weights(job, network)
