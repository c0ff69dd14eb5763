"""What an array's shape says of where it lives and whether it changes in time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fourierop.data.fields import Field
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Role, Timing, Variable
from fourierop.support import Support

MOST_COMPONENTS = 9  # that are plausible where the axis could as well be points


@dataclass(frozen=True)
class Array:
    """One array of a data set, with the `axes` and the `face` that its user declared for it, if any."""

    name: str
    role: Role
    field: Field
    axes: Sequence[str] | None = None
    face: str | None = None

    def readings(self, grid: Grid, frames: int | None) -> list[Variable]:
        """Every variable that has its shape, on this grid and with so many frames; fixed ones first."""
        found = []
        for support in self._supports(grid):
            for timing in self._timings(frames):
                lead = () if timing is None else ((frames or 0) - (timing == "intervals"),)
                wanted, shape = (*lead, *support.own(support.points(grid))), self.field.shape[1:]
                vector = len(shape) == len(wanted) + 1
                may_be_vector = support.ndim > 0 if self.axes is None else "channel" in self.axes
                if shape[: len(wanted)] == wanted and (shape == wanted or (vector and may_be_vector)):
                    components = shape[-1] if vector else 0
                    found.append(Variable(self.role, support, components, self.field.dtype.kind == "c", timing))
        return sorted(found, key=lambda variable: variable.timing is not None)

    def variable(self, grid: Grid, frames: int | None, timed_outputs: bool) -> Variable:
        found = self.readings(grid, frames)
        if self.role == "output":
            found = [each for each in found if bool(each.timing) == timed_outputs]
        elif len(found) > 1 and found[0].components and found[1].timing:  # as many points as frames
            if found[0].components <= MOST_COMPONENTS:
                names = ",".join(grid.names)
                raise InputError(
                    f"{self.name!r} has shape {self.field.shape}, which fits both a vector field and frames in time. "
                    f"Say which: axes={{{self.name!r}: 'sample,{names},channel'}} or 'sample,time,{names}'."
                )
            found = found[1:]
        if not found:
            raise self.error(grid, frames)
        return found[0]

    def error(self, grid: Grid, frames: int | None) -> InputError:
        start = f"{self.name!r} has shape {self.field.shape}, but"
        over_time = f" In time it has {frames} frames, or {frames - 1} with one for each interval." if frames else ""
        if self.role == "parameter":
            return InputError(f"{start} a parameter is one number for each sample, or one for all.{over_time}")
        support = next(self._supports(grid))
        points = ", ".join(map(str, support.own(support.points(grid))))
        if self.role == "output" and frames:
            over_time = f" Either all outputs have {frames} frames, or none has."
        return InputError(
            f"{start} the grid asks for (sample, {points}), with a last axis more for a vector field. Outputs at "
            f"several times are (sample, frame, {points}), with one time for each frame.{over_time} For an array on "
            "some of the axes or on a face, give its `axes` or its `face`."
        )

    def _supports(self, grid: Grid) -> Iterator[Support]:
        space = None if self.axes is None else [axis for axis in self.axes if axis not in ("sample", "time", "channel")]
        if self.role != "parameter":
            yield Support.of(grid, space, self.face)
            if isinstance(grid, Mesh) and grid.cell_count and self.axes is None and self.face is None:
                yield Support.of(grid, ["cell"])
        if self.role == "parameter" or (self.role == "output" and self.axes is None and self.face is None):
            yield Support.nowhere(grid)

    def _timings(self, frames: int | None) -> list[Timing | None]:
        timed: list[Timing | None] = ["frames"] if self.role == "output" else ["frames", "intervals"]
        timed = timed if frames else []
        return [None, *timed] if self.axes is None else timed if "time" in self.axes else [None]
