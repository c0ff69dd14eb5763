"""Which cells meet, which way they face, and where the walls are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from fourierop.mesh.cells import Reference, measures, reference, spans

CHUNK = 2**15  # rows at a time, so that temporary arrays stay in the cache


def chunks(count: int, width: int = 1) -> Iterator[slice]:
    """Slices of `count` items, each of which makes `width` rows."""
    step = CHUNK // width
    return (slice(start, start + step) for start in range(0, count, step))


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A label for each of `count` items, shared by all that these pairs link."""
    links = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def _face_keys(group: Group, lots: np.ndarray) -> np.ndarray:
    """For each (face, cell), the face's signed measure if nodes stood at the random integers `lots`.

    Two cells get the same number for a shared face, negated if they are oriented alike. A collapsed face gets zero.
    """
    keys = np.zeros((len(group.shape.faces), len(group.nodes)), np.int64)
    for rows in chunks(len(group.nodes)):
        x, y = (line[group.nodes[rows].T] for line in lots)
        for key, face in zip(keys[:, rows], group.shape.faces, strict=True):
            if len(face) == 1:
                key += x[face[0]] if face[0] else -x[0]
            elif len(face) == 2:
                key += x[face[1]] - x[face[0]]
            else:
                for i, j in zip(face, np.roll(face, -1), strict=True):
                    key += x[i] * y[j] - x[j] * y[i]
    keys[:, np.count_nonzero(keys, axis=0) <= group.shape.rank] = 0  # a collapsed cell hides no wall
    return keys
