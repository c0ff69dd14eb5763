"""What a model settles about a later file: the names, and whatever that file leaves unsaid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.flags import Axes, BadOption, spatial
from fourierop.io.roles import Roles, declared
from fourierop.io.selection import Part, Selection, holds, listing, parsed, unpicked
from fourierop.io.stored import Contents
from fourierop.mesh.mesh import CELLS

if TYPE_CHECKING:
    from fourierop.surrogate.surrogate import Surrogate


class Trained:
    """`reading` is that of the training data: empty if it came from no file, and with fewer keys in version 1."""

    def __init__(self, surrogate: "Surrogate") -> None:
        self.schema, self.grid = surrogate.schema, surrogate.grid
        self.reading: Mapping[str, Any] = surrogate.reading or {}
        self.mask = None if surrogate.mask is None else surrogate.mask.numpy(force=True)
        # A version 1 model that was told its axes may have been trained against its file's meshes.
        self.follows_meshes = self.reading.get("meshes", self.reading.get("axes_from") != "given")
        self.variables = self.schema.inputs | self.schema.outputs
        self.on_meshes = bool(self.schema.enclosure and not self.schema.enclosure.coordinates)
        self.coordinates_are_inputs = self.grid.scattered and not self.on_meshes
        self.mesh = surrogate.mesh  # if all runs shared it; it then serves for files that have none

    def roles(self, given: Roles, files: Sequence[Contents], solved: bool | None) -> Roles:
        """The model's names. Those that are `given` may repeat them."""
        schema = self.schema
        outputs = [name for name in schema.outputs if name not in schema.states]
        inputs = [name for name in schema.fields if name not in schema.states]
        names = {"inputs": inputs, "outputs": outputs, "trajectory": schema.states, "params": list(schema.params)}
        for role, ours in names.items():
            if stray := [name for name in getattr(given, role) if name not in ours]:
                raise BadOption(f"{stray[0]!r} is not among the model's {role} ({', '.join(ours)}). Leave it out.")
        if schema.fields and not files:
            raise InputError(f"Name a data file that holds the model's inputs: {', '.join(schema.fields)}.")
        if solved is None:
            solved = all(holds(files, parsed(files, name)[0]) for name in outputs)
        outputs = outputs if solved else []
        # A bare array is named after its file, so for a model with one field it can only be that field.
        wanted = [unpicked(name) for name in (*schema.fields, *outputs)]
        if len(wanted) == len(files) == 1 and files[0].bare and not holds(files, parsed(files, wanted[0])[0]):
            files[0].arrays = {wanted[0]: next(iter(files[0].arrays.values()))}
        faces = {name: face for name, each in self.variables.items() if (face := each.support.face_name(self.grid))}
        if stray := [name for name, face in given.faces.items() if faces.get(name) != face]:
            raise BadOption(f"The model does not have {stray[0]!r} on that face. Leave --face out.")
        if given.mask and not schema.mask:
            raise BadOption("This model was trained without a mask: leave --mask out.")
        masks = (given.mask, declared(files).get("mask"), self.reading.get("mask"), "mask")
        held = (
            name for name in (*masks, self.reading.get("input_mask")) if name and holds(files, parsed(files, name)[0])
        )
        time = self.reading.get("time")
        return replace(
            given,
            inputs=inputs,
            outputs=outputs,
            trajectory=schema.states,
            params=list(schema.params),
            time=given.time or (time if time and holds(files, time) else None),
            mask=given.mask or (next(held, None) if schema.mask else None),
            faces=faces,
        )

    def missing_mask(self, files: Sequence[Contents]) -> InputError:
        return InputError(
            f"The model was trained with the mask {self.reading.get('mask') or 'mask'!r}, which is not in "
            f"{listing(files)}. Add an array 'mask' that is 1 on the cells that count."
        )

    def space(self, name: str) -> Axes:
        variable = self.variables.get(name)
        if variable and variable.support.part == CELLS:
            return ("cell",)
        return variable.support.own(self.grid.names) if variable else self.grid.names

    def has_points(self, name: str) -> bool:
        return bool(self.space(name))

    def layout(self, field: Selection, part: Part, frames: int | None) -> Axes:
        """The first that fits of training's layout and the library's own, each also without its time or sample axis."""
        variable, shape = self.variables.get(field.name), part.stored.shape
        vector = bool(variable and variable.components) and not isinstance(field.pick, slice)
        timed = bool(variable and variable.timing)
        layouts = [("sample", *["time"] * (field.needs_time or timed), *self.space(field.name), *["channel"] * vector)]
        if trained := self.reading.get("axes", {}).get(field.array):
            # A layout that training's file declared belongs to its format, so a file without one is likelier plain.
            layouts.insert(self.reading["axes_from"] == "file", tuple(trained))
        run = [axis for axis in layouts[0] if axis != "sample"]
        one_run = (timed and field.role == "input") or dict(zip(run, shape, strict=False)).get("time", 0) == frames
        for spared in [(), *([("sample",)] if one_run else []), ("time",), ("sample",), ("sample", "time")]:
            for layout in layouts:
                if len(kept := tuple(axis for axis in layout if axis not in spared)) == len(shape):
                    return kept
                if not spared and not vector and shape[len(kept) :] == (1,):
                    return (*kept, "channel")
        raise InputError(
            f"{field.array!r} in {part.file.path} has shape {shape}, but the model reads it as "
            f"({', '.join(layouts[0])}). Store it so, or name its axes with --axes."
        )

    def with_samples(self, field: Selection, axes: Axes) -> Axes:
        """Training may have been told that a file's named axis, such as its time, counts the samples."""
        trained = self.reading.get("axes", {}).get(field.array, ())
        others = [axis for axis in axes if axis not in trained]
        if "sample" in trained and "sample" not in axes and len(axes) == len(trained) and len(others) == 1:
            return tuple("sample" if axis in others else axis for axis in axes)
        return axes

    def renamed(self, field: Selection, part: Part) -> Axes:
        """Spatial axes that the model calls otherwise pair up with the model's in order."""
        space, axes = self.space(field.name), part.axes
        others = [axis for axis in spatial(axes) if axis not in space]
        if others == [POINT] and not self.grid.scattered:
            raise InputError(f"The points of {part.file.path} form no grid, but the model needs one. Resample them.")
        if (others and len(spatial(axes)) != len(space)) or set(others) & {*self.grid.names, "cell"}:
            raise InputError(
                f"{field.array!r} in {part.file.path} has the axes {', '.join(axes)}, but the model's spatial axes are "
                f"{', '.join(space) or 'none'}. Name them with --axes."
            )
        renamed = dict(zip(others, (axis for axis in space if axis not in axes), strict=False))
        return tuple(renamed.get(axis, axis) for axis in axes)

    def require_durations(self, found: Mapping[str, Sequence[float]]) -> None:
        """Picked frames must lie as far apart in time as they did in training."""
        for name, (low, high) in found.items():
            least, most = self.reading.get("durations", {}).get(name, (low, high))
            slack = 2e-3 * max(abs(least), abs(most))
            if low < least - slack or high > most + slack:
                here, there = (" to ".join(np.unique([f"{a:g}", f"{b:g}"])) for a, b in ((low, high), (least, most)))
                raise InputError(
                    f"{name!r} lies {here} in time after the start, but in training it lay {there} after it. The model "
                    "holds for that duration only: give runs of that duration, or train with time as an input."
                )
