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


@dataclass(frozen=True)
class Group:
    """The cells of one type."""

    shape: Reference
    nodes: np.ndarray
    numbers: np.ndarray


class Topology:
    """What stays the same when nodes move.

    `solid` holds the groups of the highest dimension, `rank`. `twin` gives each node the one that stands for all at its
    place. `walls` are outward simplices on those nodes, and `owners` their cells. `piece` labels each cell's connected
    piece, and `sign` is -1 where the cell's nodes run the other way round.
    """

    def __init__(
        self, points: np.ndarray, cells: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray], estimated: bool
    ) -> None:
        self.walls: np.ndarray
        self.owners: np.ndarray
        self.groups = [Group(reference(kind, nodes.shape[1]), nodes, numbers[kind]) for kind, nodes in cells.items()]
        self.rank = max(group.shape.rank for group in self.groups)
        self.solid = [group for group in self.groups if group.shape.rank == self.rank]
        self.cell_count = sum(len(group.nodes) for group in self.groups)
        self.twin = np.arange(len(points))
        self._match()
        if estimated and self.rank < points.shape[1]:  # on a surface, the estimate's flaws would pass for edges
            self.walls, self.owners = self.walls[:0], self.owners[:0]
        if self._weld(points):
            self._match()
        self._face_outward(points)
        on_wall = np.zeros(len(points), bool)
        on_wall[self.walls] = True
        self.boundary = np.flatnonzero(on_wall[self.twin])

    def _match(self) -> None:
        """Pairs the faces of cells: those left alone are walls."""
        lots = np.random.default_rng(0).integers(-(2**62), 2**62, (2, len(self.twin)))[:, self.twin]
        face_keys = [_face_keys(group, lots) for group in self.solid]
        keys = np.concatenate([each.ravel() for each in face_keys])
        cell = np.concatenate([np.tile(group.numbers, len(group.shape.faces)) for group in self.solid])
        order = np.argsort(np.abs(keys))
        ranked = np.abs(keys[order])
        repeat = np.r_[False, (ranked[1:] == ranked[:-1]) & (ranked[1:] != 0), False]
        crowded = repeat[:-1] & repeat[1:]
        self.junctions = cell[order[crowded]]  # cells at a face that three or more share
        pair = np.flatnonzero(repeat[1:-1] & ~crowded[:-1] & ~crowded[1:])
        first, second = order[pair], order[pair + 1]
        self._orient(cell[first], cell[second], keys[first] == keys[second])
        alone = np.zeros(len(keys), bool)
        alone[order[~repeat[:-1] & ~repeat[1:] & (ranked != 0)]] = True
        walls, owners = [], []
        flags = np.split(alone, np.cumsum([each.size for each in face_keys])[:-1])
        for group, own in zip(self.solid, flags, strict=True):
            for facets, lone in zip(group.shape.facets, own.reshape(-1, len(group.nodes)), strict=True):
                walls.append(self.twin[group.nodes[lone][:, facets]].reshape(-1, self.rank))
                owners.append(group.numbers[lone].repeat(len(facets)))
        self.walls, self.owners = np.concatenate(walls), np.concatenate(owners)

    def _orient(self, first: np.ndarray, second: np.ndarray, opposed: np.ndarray) -> None:
        count = self.cell_count
        self.piece, self.sign = components(count, first[~opposed], second[~opposed]), np.ones(count)
        if opposed.any():  # link each patch that agrees within itself to its neighbours' mirror images
            first, second, count = self.piece[first[opposed]], self.piece[second[opposed]], self.piece.max() + 1
            label = components(2 * count, np.r_[first, first + count], np.r_[second + count, second])
            own, mirrored = label.reshape(2, count)[:, self.piece]
            self.piece, self.sign = np.minimum(own, mirrored), np.where(own <= mirrored, 1.0, -1.0)

    def _weld(self, points: np.ndarray) -> bool:
        """Joins doubled nodes, which can only lie on what looks like a wall. Says whether there are any."""
        nodes = np.unique(self.walls)
        if not len(nodes):
            return False
        near = 1e-7 * np.ptp(points[nodes], axis=0).max()
        pairs = scipy.spatial.KDTree(points[nodes]).query_pairs(near, output_type="ndarray")
        if len(pairs):
            label = components(len(nodes), *pairs.T)
            self.twin[nodes] = nodes[np.unique(label, return_index=True)[1]][label]
        return len(pairs) > 0

    def _face_outward(self, points: np.ndarray) -> None:
        """Turns each piece so that it encloses a positive volume. An open surface follows most of its area."""
        self.sizes = sizes = self.measures(points)  # on the first nodes
        total = np.bincount(self.piece, sizes * self.sign)
        if self.rank == points.shape[1] - 1:
            centred, enclosed = points - points.mean(0), np.zeros(self.cell_count)
            for group in self.solid:
                simplices = group.nodes[:, group.shape.simplices]
                vector = spans(centred, simplices)
                normal = np.stack(vector if self.rank == 2 else [vector[1], -vector[0]], -1)
                enclosed[group.numbers] = (normal * centred[simplices[..., 0]]).sum((1, 2))
            closed = np.bincount(self.piece[self.owners], minlength=len(total)) == 0
            total = np.where(closed, np.bincount(self.piece, enclosed * self.sign), total)
        self.sign = self.sign * np.where(total < 0, -1, 1)[self.piece]
        self.walls = np.where(self.sign[self.owners, None] > 0, self.walls, self.walls[:, ::-1])

    def measures(self, points: np.ndarray) -> np.ndarray:
        """Each cell's, signed by the order of its nodes where the cells fill their space; zero below the rank."""
        sizes = np.zeros(self.cell_count)
        for group in self.solid:
            for rows in chunks(len(group.nodes)):
                sizes[group.numbers[rows]] = measures(points, group.nodes[rows][:, group.shape.simplices])
        return sizes

    def simplices(self) -> tuple[np.ndarray, np.ndarray]:
        """The simplices that fill the mesh, oriented alike, and the cell of each."""
        nodes = np.concatenate([g.nodes[:, g.shape.simplices].reshape(-1, self.rank + 1) for g in self.solid])
        cells = np.concatenate([g.numbers.repeat(len(g.shape.simplices)) for g in self.solid])
        turned = self.sign[cells] < 0
        nodes[turned, :2] = nodes[turned, 1::-1]
        return nodes, cells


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
