"""Training on random subsets of a mesh's points, weighted so that every integral is right on average."""

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from fourierop.batch import Batch
from fourierop.surrogate.meshes import padded, picked
from fourierop.training.examples import Examples
from fourierop.training.recipe import Recipe

POINTS = {1: 256, 2: 256, 3: 512}  # at first, by the number of axes
WITH_FIELDS = 4  # times as many where there are input fields, whose detail a small subset would miss
GROWTH = ((0.6, 1), (0.88, 2), (1.0, 4))  # up to this progress, so many times as many: the noise falls with the error
MOST_POINTS = max(POINTS.values()) * WITH_FIELDS * GROWTH[-1][1]
BITS = 10  # of each coordinate, in the order of the points


class Thinning:
    """So a step's time and memory do not grow with the mesh. Grids, and a recipe without `coarse`, keep every point."""

    def __init__(self, examples: Examples, recipe: Recipe) -> None:
        self.examples, box = examples, examples.schema.enclosure
        self.points = POINTS[len(box.low)] * WITH_FIELDS ** bool(examples.schema.fields) if box and recipe.coarse else 0
        centres = bool(box and box.centres)
        self._sizes = np.array([each.size + centres * getattr(each, "cell_count", 0) for each in examples.data.grids])
        self._lines: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}  # by mesh: a count, and `lined_up` for it

    def take(self, numbers: np.ndarray, passes: int, rng: np.random.Generator, progress: float) -> Batch:
        examples, count = self.examples, self.points * next(times for until, times in GROWTH if progress <= until)
        meshes = examples.data.grid_of[examples.table[numbers, 0]]
        if not count or self._sizes[meshes].max() <= count:
            return examples.take(numbers, passes)
        each = zip(numbers[:, None], meshes, strict=True)
        return padded([self._thinned(examples.take(one, passes), mesh, count, rng.random()) for one, mesh in each])

    def _thinned(self, batch: Batch, mesh: int, count: int, offset: float) -> Batch:
        if batch.grid.size <= count:
            return batch
        if self._lines.get(mesh, [0])[0] != count:
            self._lines[mesh] = count, *lined_up(batch.nodes, count)
        points, factors = drawn(*self._lines[mesh][1:], count, offset)
        return picked(batch, self.examples.send(points, floating=False), self.examples.send(factors))


def lined_up(nodes: Mapping[str, Tensor], count: int) -> tuple[np.ndarray, np.ndarray]:
    """An order of one mesh's points, and the running sum of their chances to be among `count`, from 0.

    The cells' centres, the inner nodes and the boundary each follow a space-filling curve, so that evenly spaced draws
    cover them evenly. The boundary, the volume and each part that holds an output get a share of the draws.
    """
    weights = {key: values.flatten().double().numpy(force=True) for key, values in nodes.items() if "weights" in key}
    on_wall = nodes["areas"].flatten().numpy(force=True) > 0
    chances = on_wall / max(1, on_wall.sum()) + 1e-6 / len(on_wall)
    for own in weights.values():  # half by size and half by number, as a mesh is fine where much happens
        chances = chances + (own / own.sum() + (own > 0) / (own > 0).sum()) / 2
    chances /= chances.sum() * 2
    for _ in range(8):  # what a sure point cannot use goes to the others
        chances = np.minimum(1, chances * (count - (chances >= 1).sum()) / chances[chances < 1].sum())
    cells = (nodes["places"][0, 0].numpy(force=True).clip(0, 0.9999) * 2**BITS).astype(np.int64)
    axes = cells.shape[1]
    curve = sum(((cells >> bit) & 1) @ (1 << (bit * axes + np.arange(axes))) for bit in range(BITS))
    order = np.lexsort((np.asarray(curve), on_wall, weights["weights:"] > 0)).astype(np.int32)
    return order, np.r_[0, chances[order].cumsum()] * (count / chances.sum())


def drawn(order: np.ndarray, sums: np.ndarray, count: int, offset: float) -> tuple[np.ndarray, np.ndarray]:
    """Systematic sampling from an `offset` below 1: the points, and one over their chances."""
    after = np.searchsorted(sums, np.arange(count) + offset, "right").clip(max=len(order))
    return order[after - 1].astype(np.int64), (1 / (sums[after] - sums[after - 1])).astype(np.float32)
