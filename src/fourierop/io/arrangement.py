"""Selected arrays with named axes, checked against each other and put in the library's order."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io import coordinates
from fourierop.io.flags import Axes, spatial
from fourierop.io.selection import Part, Selection
from fourierop.io.stored import Contents
from fourierop.io.views import Piece, View


class Arrangement:
    """The fields' shared points, samples and frames. `fields[0]` leads: its files hold the samples.

    `taken` names the arrays that are not coordinates, whatever they are called. `descending` names the axes along
    which values are stored backwards, should no file have coordinates to say so.
    """

    def __init__(
        self,
        files: Sequence[Contents],
        fields: Sequence[Selection],
        space: Axes,
        taken: Collection[str],
        descending: Collection[str] = (),
    ) -> None:
        self.files, self.fields, self.space, self.taken = files, fields, space, taken
        holders = {part.file for field in fields for part in field.parts}
        self.fieldless = [file for file in files if file not in holders]
        self.used = set(holders)
        self._lines: dict[tuple[Contents, str], np.ndarray | None] = {}
        self.counts: dict[Contents, int] = {}
        for field in fields:
            for part in field.parts:
                if field.role != "mask" and (count := part.length("sample")):
                    self.counts.setdefault(part.file, count)
        self.counts = dict.fromkeys(self.used, 1) | self.counts
        self.lead_files = [part.file for part in fields[0].parts] if fields else list(files)
        self.samples = sum(self.counts.get(file, 0) for file in self.lead_files)
        # Where other files hold more runs, on other grids: how many there are in all, and which are these.
        self.total = self.samples
        self.window: slice | np.ndarray = slice(None)
        self.shape = {axis: self._points(axis) for axis in space}  # 0 where nothing says
        self.descending = [axis for axis in space if self._descends(axis, axis in descending)]
        for field in fields:
            if field.role == "mask":
                field.parts = self.beside(field)

    def _descends(self, axis: str, otherwise: bool) -> bool:
        parts = (part for field in self.fields for part in field.parts if not part.file.grid)
        return next((bool(x[0, 0] > x[0, -1]) for p in parts if (x := self._line(p, axis)) is not None), otherwise)

    def stored_name(self, axis: str) -> str:
        """What the leading file calls an axis."""
        parts = (field.parts[0] for field in self.fields if axis in field.parts[0].axes)
        return next((part.stored.axes[part.axes.index(axis)] for part in parts if part.stored.axes), axis)

    def _lone_line(self, axis: str) -> np.ndarray | None:
        """The coordinates of an axis that no field varies along, such as the one across a face."""
        if any(axis in part.axes for field in self.fields for part in field.parts) or axis == POINT:
            return None
        return next((x for file in self.lead_files if (x := self._checked_line(file, axis, None)) is not None), None)

    def _points(self, axis: str) -> int:
        found: dict[int, str] = {}
        for field in self.fields:
            for part in field.parts:
                described = f"{field.array!r} {part.stored.shape} in {part.file.path} as {','.join(part.axes)}"
                # A declared layout may leave out an axis along which the field is constant.
                constant = (part.stored.axes is not None or axis not in field.space) and (part.length(axis) or 1) == 1
                if not set(spatial(part.axes)) <= set(field.space) or not (constant or axis in part.axes):
                    at_nodes = [name for name in part.file.unlisted if name.startswith("point/")]
                    raise InputError(
                        f"Reading {described} does not give the spatial axes {', '.join(field.space)}. "
                        + (
                            f"Beside values on a grid's nodes, name its cells' values as {', '.join(at_nodes)}."
                            if at_nodes
                            else f"Name its axes with --axes {field.array}=..."
                        )
                    )
                if not constant:
                    found.setdefault(part.length(axis) or 1, described)
        if len(found) > 1:
            listed = " but ".join(f"{n} for {described}" for n, described in found.items())
            raise InputError(f"The numbers of points on axis {axis!r} differ: {listed}. Check --axes, or resample.")
        return next(iter(found), 0 if (x := self._lone_line(axis)) is None else x.shape[1])

    def nodes(self, axis: str) -> np.ndarray | None:
        """The increasing coordinates of an axis as rows: one row, or one for each sample if they differ."""
        lines = [self._lone_line(axis), *(self._line(part, axis) for field in self.fields for part in field.parts)]
        if not (found := [x for x in lines if x is not None]):
            return None
        rows = [x if x[0, 0] < x[0, -1] else x[:, ::-1] for x in found]
        alike = all(len(x) == 1 and coordinates.same(x[0], rows[0][0]) for x in rows)
        return rows[0] if alike else np.concatenate(rows)

    def _line(self, part: Part, axis: str) -> np.ndarray | None:
        """The coordinates as stored, from the part's own file or from one that holds no fields."""
        if axis == POINT or axis not in part.axes or part.length(axis) != self.shape[axis]:
            return None
        name = part.stored.axes[part.axes.index(axis)] if part.file.named_axes and part.stored.axes else axis
        for file in itertools.chain([part.file], self.fieldless):
            if (file, name) not in self._lines:
                self._lines[file, name] = self._checked_line(file, name, self.shape[axis])
            if (x := self._lines[file, name]) is not None:
                self.used.add(file)
                return x
        return None

    def _checked_line(self, file: Contents, name: str, points: int | None) -> np.ndarray | None:
        if file.grid is not None:
            return file.grid[name].nodes[None] if name in file.grid.names else None
        stored = coordinates.coordinate_array(file, name, self.taken)
        if stored is None or (found := coordinates.lines(stored)) is None:
            return None
        x = found[0]
        if points and x.shape[1] != points:
            raise InputError(
                f"{file.path} has {x.shape[1]} coordinates for {name!r}, but that axis has {points} points. "
                "Check the order in --axes, or call the axis something else there to leave the coordinates out."
            )
        if not ((np.diff(x) > 0).all() or (np.diff(x) < 0).all()):
            raise InputError(f"The coordinates {name!r} in {file.path} must rise or fall strictly: sort the points.")
        return x

    def beside(self, selection: Selection) -> list[Part]:
        """The parts of a mask or a scalar that go with the samples, where input and output files both hold it."""
        lead = self.lead_files if self.fields else []
        leading = set(lead)
        own = [part for part in selection.parts if part.file in leading]
        if own and len(own) < len(lead):
            holders = {part.file for part in own}
            lacking = next(file for file in lead if file not in holders)
            raise InputError(f"There is no {selection.array!r} in {lacking.path}, though {own[0].file.path} has it.")
        self.used.update(part.file for part in selection.parts)
        return own or selection.parts

    def view(self, field: Selection, stride: Mapping[str, int], components: int | None = None) -> View:
        """`components` is what a model expects; without it, a single component makes a scalar field."""
        pieces = [self._piece(field, part, stride) for part in field.parts]
        framed = field.role == "trajectory" or any("time" in piece.axes for piece in pieces)
        frames, channels = (
            {math.prod(len(k) for a, k in zip(p.axes, p.kept, strict=True) if a == axis) for p in pieces}
            for axis in ("time", "channel")
        )
        if len(frames) > 1 or len(channels) > 1:
            raise InputError(
                f"The files differ in how many {'frames' if len(frames) > 1 else 'components'} {field.array!r} has "
                f"({', '.join(map(str, sorted(frames if len(frames) > 1 else channels)))}). "
                f"Give files of one shape, or pick frames, as in {field.array}[:{min(frames)}]."
            )
        count = channels.pop()
        if components is None:
            part = field.parts[0]
            components = count if count > 1 or (part.file.grid is not None and "channel" in part.axes) else 0
        if count != max(1, components):
            raise InputError(f"{field.name!r} has {count} components, but the model takes {max(1, components)}.")
        sizes = [len(range(0, self.shape[axis], stride.get(axis, 1))) for axis in field.space]
        if framed:
            return View(pieces, ("time", *field.space), [frames.pop(), *sizes], components)
        return View(pieces, field.space, sizes, components)

    def _piece(self, field: Selection, part: Part, stride: Mapping[str, int]) -> Piece:
        axes, kept = list(part.axes), [range(n) for n in part.stored.shape]
        for i, axis in enumerate(part.axes):
            if axis in self.space:
                x = self._line(part, axis)
                backwards = axis in self.descending if x is None else x[0, 0] > x[0, -1]
                kept[i] = kept[i][:: -1 if backwards else 1][:: stride.get(axis, 1)]
            elif axis == "time":
                kept[i] = frames_of(field, len(kept[i]))
                if isinstance(field.pick, int) or field.role == "mask" or (field.role == "input" and field.pick):
                    axes[i] = "channel"
            elif axis == "channel" and field.role == "mask":
                kept[i] = kept[i][:1]
        samples = part.length("sample") or self.counts.get(part.file, 1)
        alone = len(field.parts) == 1
        if field.role == "mask" and (part.length("sample") or 1) == 1:
            axes = ["channel" if axis == "sample" else axis for axis in axes]
            samples = 1 if alone else self.counts[part.file]
        elif field.role == "input" and "sample" not in axes and alone:
            samples = self.samples
        return Piece(part.stored, tuple(axes), tuple(kept), samples)


def frames_of(field: Selection, count: int) -> range:
    """The frames that a field's pick keeps."""
    pick = field.pick
    if pick is None:
        return range(1 if field.role == "mask" else count)
    frames = range(count)[pick if isinstance(pick, slice) else slice(pick, pick + 1 or None)]
    if not frames:
        raise InputError(f"{field.name!r} picks no frame: {field.array!r} has {count}, numbered from 0.")
    return frames
