"""Fields on meshes and clouds, as a list of arrays with one for each run."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.arrangement import Arrangement
from fourierop.io.flags import spatial
from fourierop.io.points import CELL
from fourierop.io.selection import Selection
from fourierop.io.stored import STREAM_INSTEAD, Contents
from fourierop.io.views import View
from fourierop.memory import require_memory
from fourierop.mesh.mesh import Mesh


class OnMeshes(Arrangement):
    """`meshes` has one for each run, or one for all. A file without points of its own has the `usual` mesh."""

    def __init__(
        self, files: Sequence[Contents], fields: Sequence[Selection], taken: Collection[str], usual: Mesh | None
    ) -> None:
        for field in fields:
            field.space = spatial(field.parts[0].axes)
            if odd := [
                part for part in field.parts if spatial(part.axes) not in {field.space} & {(), (POINT,), (CELL,)}
            ]:
                raise InputError(
                    f"{field.array!r} {odd[0].stored.shape} in {odd[0].file.path} is read as {','.join(odd[0].axes)}, "
                    f"but must lie on a mesh's points or cells in every file. Name its axes "
                    f"with --axes {field.array}=..."
                )
        super().__init__(files, fields, (), taken)
        self.shape = {POINT: 0, CELL: 0}  # each run has its own
        lead = next((field for field in fields if field.space), None)
        holders = [part.file for part in lead.parts] if lead else [file for file in files if file.points is not None]
        self.used.update(holders)
        clouds: dict[bytes, Mesh] = {}
        self.meshes = [mesh for file in holders for mesh in self._meshes(file, usual, clouds)]
        if not self.meshes and usual is None:
            raise InputError("The model was trained on several meshes. Name a mesh file, or a table with x and y.")
        self.meshes = self.meshes or [usual] * 1  # type: ignore[list-item]
        if not fields:
            self.counts |= {file: len(file.points) for file in holders if file.points is not None}
            self.samples = self.total = len(self.meshes)

    def _meshes(self, file: Contents, usual: Mesh | None, clouds: dict[bytes, Mesh]) -> list[Mesh]:
        count = self.counts.get(file, 1)
        if file.mesh or (file.points is None and usual):
            return [file.mesh or usual] * count  # type: ignore[list-item]
        if file.points is None:
            raise InputError(f"{file.path} does not say where its points lie. Add their coordinates as x, y and z.")
        found = []
        for points in file.points:
            points = points[~np.isnan(points).all(1)]  # a table's shorter runs
            if (key := points.tobytes()) not in clouds:
                clouds[key] = Mesh(points, name=file.path)
            found.append(clouds[key])
        return found * count if len(found) == 1 else found

    def each_run(self, field: Selection, view: View, face: str | None) -> list[np.ndarray]:
        """A field's values. Of one that is given on all nodes, a `face` keeps its own."""
        require_memory(f"Loading {field.name!r}", sum(piece.stored.nbytes for piece in view.pieces), STREAM_INSTEAD)
        runs = list(self._loaded(field, view))
        if len(self.meshes) not in (1, len(runs)):
            raise InputError(f"{field.name!r} has {len(runs)} runs for {len(self.meshes)} meshes. Give one for each.")
        at, found = len(view.order) - 1, []
        for run, (file, points, values) in enumerate(runs):
            mesh = self.meshes[run % len(self.meshes)]
            if field.space == (POINT,) and points is not None and values.shape[at] == len(points):
                values = values.take(_order(points, mesh, file), at)
            if face and values.shape[at] == mesh.size:
                values = values.take(mesh.nodes_of(face), at)
            if values.shape[at] != (count := mesh.cell_count if field.space == (CELL,) else mesh.count(face)):
                raise InputError(
                    f"{field.name!r} has {values.shape[at]} values in {file.path}, but its mesh has {count} "
                    f"{'cells' if field.space == (CELL,) else 'nodes'}. Export it as in the other files."
                )
            found.append(values)
        return found

    def _loaded(self, field: Selection, view: View) -> Iterator[tuple[Contents, np.ndarray | None, np.ndarray]]:
        lead, tail = view.shape[1 : len(view.order)], view.shape[len(view.order) + 1 :]
        for part, piece in zip(field.parts, view.pieces, strict=True):
            own = View([piece], view.order, [*lead, part.length(field.space[0]) or 1], tail[0] if tail else 0)
            points = part.file.points
            for row, values in enumerate(own.load()):
                yield part.file, None if points is None else points[row % len(points)], values


def _order(points: np.ndarray, mesh: Mesh, file: Contents) -> np.ndarray:
    """Where each of the mesh's nodes is among a file's points."""
    rows, nodes = np.flatnonzero(~np.isnan(points).all(1)), mesh.stored_points
    slack = 1e-5 * np.ptp(nodes, axis=0).max()
    if points[rows].shape == nodes.shape:
        if np.abs(points[rows] - nodes).max() <= slack:
            return rows
        from scipy.spatial import KDTree

        distances, nearest = KDTree(points[rows]).query(nodes)
        if distances.max() <= slack:
            return rows[nearest]
    raise InputError(f"{file.path} has other points than {mesh.name}. A run's fields must share their mesh.")


def walls_on_meshes(walls: Mapping[str, object] | None) -> dict[str, object]:
    """A named boundary has one value, where an axis has one for each end."""
    return {
        name: {key: v[0] if isinstance(v, tuple) and v[0] == v[1] else v for key, v in wall.items()}
        if isinstance(wall, Mapping)
        else wall
        for name, wall in (walls or {}).items()
    }
