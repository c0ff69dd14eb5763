"""The grid of some files: from their coordinates and the flags, or placed on a model's domain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fourierop.data.dataset import repeats_its_start
from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.io import coordinates, flags
from fourierop.io.arrangement import Arrangement
from fourierop.io.roles import declared
from fourierop.io.trained import Trained


@dataclass
class Domain:
    """The flags that describe it, as given. `extents` gathers the files' own, where `extent` replaces them."""

    boundary: Any
    placement: Any
    extent: Any
    stride: Any
    extents: dict[str, list[float]] = field(default_factory=dict)

    def require_unset(self) -> None:
        """A mesh's nodes say all of it."""
        for name in ("boundary", "placement", "extent", "stride"):
            if getattr(self, name) is not None:
                raise flags.BadOption(f"--{name} is for grids, and these points do not form one. Leave it out.")

    def grids(self, arrangement: Arrangement, trained: Trained | None) -> tuple[Grid, Grid, dict[str, int]]:
        """The grid, the grid before striding, and the strides."""
        space, stride = arrangement.space, self.stride
        kinds, places = flags.boundaries(self.boundary, space), flags.placements(self.placement, space)
        ends = flags.extents(self.extent, space)
        if trained:
            model = Grid.from_json(trained.reading.get("unstrided") or trained.grid.to_json())
            shape = tuple(arrangement.shape[name] or model[name].points for name in space)
            if stride is None and shape == model.shape:  # a file of another resolution is taken as it is
                stride = trained.reading.get("stride")
        steps, whole, strided = flags.strides(stride, space), {}, {}
        for name in space:
            if trained:
                own = model[name]
                start, stop = ends.get(name, (own.start, own.stop))
                asked = Axis(own.points, start, stop, kinds.get(name, own.boundary))
                Grid(**{name: asked}).require_domain_of(Grid(**{name: own}))
                axis = _on_model(arrangement, name, own, places.get(name), trained)
            else:
                axis = self._axis(arrangement, name, kinds.get(name), places.get(name), ends.get(name), steps[name])
            whole[name], strided[name] = axis, coordinates.strided(name, axis, steps[name])
            if trained and coordinates.same(trained.grid[name].nodes, strided[name].nodes):
                strided[name] = trained.grid[name]
        if trained:
            self.extents = trained.reading.get("domains", {})
        return Grid(**strided), Grid(**whole), steps

    def _axis(
        self,
        arrangement: Arrangement,
        name: str,
        kind: Any,
        place: str | None,
        ends: tuple[float, float] | None,
        step: int,
    ) -> Axis:
        stored_as, own = arrangement.stored_name(name), arrangement.lead_files[0].grid
        kind = kind or declared(arrangement.files).get("boundary", {}).get(stored_as, "free")
        rows = arrangement.nodes(name)
        if rows is not None and len(rows) > 1 and ends is None:
            raise InputError(
                f"The coordinates of axis {name!r} differ between samples or files. Resample them to one grid; or, if "
                "only the length differs, set a common --extent and give the length as a --param."
            )
        if own is not None and stored_as in own.names and (rows is None or len(rows) == 1):
            axis = own[stored_as]
            moved = (kind == "periodic") != axis.periodic and axis.placement == "ends"
            axis = replace(axis, boundary=kind, placement=place or (None if moved else axis.placement))
        else:
            if not (points := arrangement.shape[name]):
                raise InputError(f"No field varies along {name!r}: store its coordinates as {name!r}, or name one.")
            if kind == "periodic" and place is None and repeats(arrangement, name, given=False):
                place = "ends"
            if kind == "free" and place is None and rows is None and step > 1 and points % step == 0:
                place = "left"  # nothing says where the points sit, and only so does the stride keep them even
            axis = Axis(points, boundary=kind, placement=place)
            if rows is not None and len(rows) == 1:
                axis = coordinates.axis_through(rows[0], axis.boundary, place)
        if ends and rows is not None and len(rows) == 1 and not place and coordinates.spans(rows[0], ends):
            return Axis.at(np.clip(rows[0], *ends), kind, ends)
        if ends and rows is not None:
            self.extents[name] = [axis.start, axis.stop] if len(rows) == 1 else []
        return coordinates.rescaled(axis, ends) if ends else axis


def _on_model(arrangement: Arrangement, name: str, own: Axis, place: str | None, trained: Trained) -> Axis:
    rows, points = arrangement.nodes(name), arrangement.shape[name] or own.points
    if rows is not None and (extent := trained.reading.get("domains", {}).get(name, [own.start, own.stop])):
        return _through(name, rows, extent, own)
    strided = trained.grid[name]
    axis = strided if points == strided.points else own.resized(points)
    if place is None and axis.periodic and axis.even:
        # Only what the model is given counts, so that a file reads alike with and without its answers.
        twice = repeats(arrangement, name, given=True)
        if twice is None and points != own.points:  # the fields are silent; resolutions usually nest
            nests = [max(n, own.distinct) % min(n, own.distinct) == 0 for n in (points - 1, points)]
            twice = nests[0] if nests[0] != nests[1] else None
        elif twice is False and name not in trained.reading.get("repeated", ()):
            twice = None  # nor did training's inputs show it
        place = "ends" if twice else "left" if twice is False and axis.placement == "ends" else None
    return replace(axis, placement=place or axis.placement)


def _through(name: str, rows: np.ndarray, extent: Sequence[float], trained: Axis) -> Axis:
    if len(rows) > 1:
        raise InputError(f"The coordinates of axis {name!r} differ between samples or files: give one grid at a time.")
    x, (start, stop) = rows[0], extent
    if not coordinates.spans(x, extent):
        raise InputError(
            f"The file's axis {name!r} runs from {x[0]:g} to {x[-1]:g}, but the model was trained on [{start:g}, "
            f"{stop:g}]. A model holds for its own domain only: convert the units, or train on this domain."
        )
    axis = Axis.at(np.clip(x, start, stop), trained.boundary, (start, stop))
    return coordinates.rescaled(axis, (trained.start, trained.stop))


def repeats(arrangement: Arrangement, axis: str, given: bool) -> bool | None:
    """Whether a periodic axis stores its end twice; None if no field shows it. `given` leaves the outputs aside."""
    for selection in arrangement.fields:
        if selection.role == "mask" or (given and selection.role == "output") or axis not in selection.space:
            continue
        view = arrangement.view(selection, {})
        samples = np.arange(min(view.shape[0], 8))
        values = view[samples, np.full_like(samples, view.shape[1] // 2)] if "time" in view.order else view[samples]
        lines = np.moveaxis(values.astype(np.result_type(values, np.float64)), 1 + selection.space.index(axis), 0)
        if repeats_its_start([lines], 0):
            return True
        if np.nansum(np.abs(lines[0] - lines[-1])) > 1e-6 * np.nansum(np.abs(lines)) / len(lines):
            return False
    return None
