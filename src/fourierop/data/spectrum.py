"""What the data's spectrum says about the number of modes to keep."""

from collections.abc import Sequence

import numpy as np

from fourierop.bases import BASES, default_basis
from fourierop.bases.basis import along, matrices
from fourierop.data.dataset import Dataset

# By the grid's dimension. The weights grow as modes^dimension, and the pointwise path carries what lies above.
MOST_MODES = {1: 32, 2: 12, 3: 8, 4: 5}


def suggest_modes(
    data: Dataset, bases: Sequence[str] | None = None, most: int | None = None, tail: float = 1e-3
) -> tuple[int, ...]:
    """For each axis, the fewest modes, up to `most`, that leave out no more than `tail` of any output's norm."""
    fields = _sample(data)
    most = most or MOST_MODES[data.grid.ndim]
    suggested = []
    for dim, axis in enumerate(data.grid):
        basis = BASES[bases[dim] if bases else default_basis(axis)]
        modes = min(most, basis.limit(axis))
        analysis, _ = matrices(basis, axis, modes)
        needed = min(4 if fields else 8, modes)
        for values in fields:
            energy = np.moveaxis(along(analysis, values, 1 + dim) ** 2, 1 + dim, 0).reshape(len(analysis), -1)
            energy = energy.sum(axis=1).reshape(-1, modes).sum(axis=0)
            beyond = np.cumsum(energy[::-1])[::-1]
            # A quarter more, since products in the hidden layers need room above the outputs' own modes.
            needed = max(needed, round(1.25 * np.count_nonzero(beyond > tail**2 * beyond[0])))
        suggested.append(int(min(modes, needed)))
    return tuple(suggested)


def is_smooth(data: Dataset) -> bool:
    """Whether the outputs' slopes change little from point to point, as they do not across jumps and noise."""
    return not any(map(is_rough, _sample(data)))


def is_rough(values: np.ndarray) -> bool:
    """Whether these (example, *points, channel) have jumps or noise."""
    first, second = (sum((np.diff(values, n, d) ** 2).sum() for d in range(1, values.ndim - 1)) for n in (1, 2))
    return bool(second > first)  # a jump gives twice as much, and white noise three times


def _sample(data: Dataset) -> list[np.ndarray]:
    """A few examples of each output, all scaled alike, and without an offset that would swamp the rest."""
    fields = []
    for values in map(np.nan_to_num, data.some_outputs(128)):
        if abs(values.mean()) > 3 * values.std():
            values = values - values.mean()
        size = np.sqrt((values**2).mean(axis=tuple(range(1, values.ndim)), keepdims=True))
        fields.append(values / np.maximum(size, 1e-300))
    return fields
