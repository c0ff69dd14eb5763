"""The arrays that the roles name, and those of each resolution among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourierop.errors import InputError, require_choice
from fourierop.grid import POINT
from fourierop.io import coordinates, ragged
from fourierop.io.arrangement import Arrangement
from fourierop.io.flags import Axes
from fourierop.io.guessing import Evidence
from fourierop.io.roles import Roles
from fourierop.io.selection import Part, Selection, select
from fourierop.io.stored import Contents, Stored
from fourierop.io.trained import Trained


@dataclass
class Chosen:
    """The arrays that the roles name. `taken` are not coordinates, whatever they are called."""

    files: Sequence[Contents]
    roles: Roles
    trained: Trained | None
    fields: list[Selection]
    params: list[Selection]
    times: Selection | None
    taken: set[str]

    @classmethod
    def of(
        cls, files: Sequence[Contents], roles: Roles, values: Mapping[str, Any], trained: Trained | None
    ) -> "Chosen":
        variables = trained.variables if trained else {}
        timed = not trained or trained.schema.time or trained.schema.step
        for name in values:
            require_choice("value", name, [*roles.params, *["time"] * bool(timed)])
        listed = {"trajectory": roles.trajectory, "output": roles.outputs, "input": roles.inputs}
        fields = [
            select(files, name, role, name in variables and variables[name].complex)
            for role, names in listed.items()
            for name in names
        ]
        fields += [select(files, roles.mask, "mask")] if roles.mask else []
        params = []
        for name in roles.params:
            if name in values:
                params.append(
                    _given(name, "parameter", values[name], name in variables and bool(variables[name].timing))
                )
            elif files:
                params.append(select(files, name, "parameter"))
            else:
                raise InputError(f"The model needs {name!r}: give --param {name}=NUMBER, or a file that holds it.")
        taken = {each.array for each in (*fields, *params)} | {*(trained.reading.get("axes", ()) if trained else ())}
        found = roles.time or coordinates.time_name(files, taken)
        when = select(files, found, "time") if found else None
        if "time" in values and "time" not in taken:
            when = _given("time", "time", values["time"], True)
        return cls(files, roles, trained, fields, params, when, taken)

    def evidence(self) -> Evidence:
        """The lengths that can tell unnamed axes apart."""
        found = {}
        for name in ("x", "y", "z"):
            arrays = (stored for file in self.files if (stored := coordinates.coordinate_array(file, name, self.taken)))
            if (stored := next(arrays, None)) and (lines := coordinates.lines(stored)):
                # A mesh shows which axis a coordinate runs along: MATLAB's meshgrid puts y first.
                found[name] = (lines[1] if min(stored.shape) > 1 else 0, lines[0].shape[1])
        frames = [n for n in self.times.parts[0].stored.shape if n > 1][-1:] if self.times else []
        # Only a lone file's parameters count the samples of that file's fields, and a schedule does not.
        numbers = [each.parts[0].stored for each in self.params if len(self.files) == 1 and each.pick is None]
        schedules = [n - less for n in frames for less in (0, 1) if self.roles.trajectory]
        return Evidence(
            {name: length for name, (_, length) in sorted(found.items(), key=lambda item: item[1][0])},
            frames[0] if frames else None,
            next((each.size for each in numbers if each.rank == 1 and each.size not in schedules), None),
            bool(self.roles.time),
        )

    def by_resolution(self, space: Axes) -> Iterator[tuple["Chosen", np.ndarray]]:
        """The files of each grid, with the numbers of their runs among all."""
        sizes: dict[Contents, dict[str, int]] = {}
        counts: dict[Contents, int] = {}
        for field in self.fields:
            for part in field.parts if field.role != "mask" else ():
                sizes.setdefault(part.file, {}).update({a: n for a in space if (n := part.length(a) or 1) > 1})
                counts[part.file] = max(counts.get(part.file, 1), part.length("sample") or 1)
        lead = [part.file for part in self.fields[0].parts if part.file in sizes] if self.fields else []
        shapes = list({tuple(sorted(sizes[file].items())): sizes[file] for file in lead}.values())
        if len(shapes) < 2 or space == (POINT,):
            yield self, np.arange(0)
            return
        if len({tuple(sorted(each.values())) for each in shapes}) < len(shapes) and not any(f.grid for f in lead):
            listed = " and ".join(" x ".join(str(each.get(axis, 1)) for axis in space) for each in shapes)
            raise InputError(f"The files have {listed} points, so some seem transposed. Store their axes in one order.")
        owners = np.repeat([shapes.index(sizes[file]) for file in lead], [counts[file] for file in lead])
        for number, shape in enumerate(shapes):
            files = dict.fromkeys(file for file in self.files if sizes.get(file, {}).items() <= shape.items())

            def within(each: Selection, files: Mapping[Contents, None] = files) -> Selection:
                if not (parts := [part for part in each.parts if part.file in files or part.file not in sizes]):
                    raise InputError(
                        f"Runs of several resolutions each need {each.name!r} with their number of points."
                    )
                return replace(each, parts=parts)

            fields, params = (list(map(within, each)) for each in (self.fields, self.params))
            group = replace(
                self, files=list(files), fields=fields, params=params, times=self.times and within(self.times)
            )
            yield group, np.flatnonzero(owners == number)

    def arranged(self, space: Axes) -> Arrangement:
        trained, fields = self.trained, self.fields
        # On a cloud without a mask every point is real, unless the model has a mask of its own for those points.
        counts = {part.length(POINT) for field in fields for part in field.parts} - {None}
        masked = bool(trained and trained.schema.mask and (trained.mask is None or counts != {trained.grid.size}))
        if added := ragged.fill_up(fields, masked):
            self.fields, self.roles = fields + added, replace(self.roles, mask=ragged.MASK)
        descending = trained.reading.get("descending", ()) if trained else ()
        return Arrangement(self.files, self.fields, space, self.taken, descending)


def _given(name: str, role: str, values: Any, timed: bool) -> Selection:
    """Numbers from the caller, as if from a file. Several are one for each sample or, if `timed`, for each frame."""
    array = np.asarray(values, np.float64)
    axes = ("sample", "time")[-array.ndim :] if timed and array.size > 1 else None
    part = Part(Contents("given", path="the arguments"), Stored.of(array, axes))
    return Selection(name, role, name, None, [part])
