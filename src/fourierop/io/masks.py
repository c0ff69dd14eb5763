"""A mask that is read off an output, as in "u.finite", and so is absent from the cases that a model is asked."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fourierop.data.fields import Field, row_chunks
from fourierop.data.scattered import filled
from fourierop.grid import POINT
from fourierop.io.arrangement import Arrangement
from fourierop.io.selection import Selection, select
from fourierop.io.stored import Stored
from fourierop.io.views import View


def from_inputs(mask: Field, arrangement: Arrangement, steps: Mapping[str, int]) -> str | None:
    """A name such as "a.finite" that gives the same mask in every sample from an input, if there is one."""
    for name, view in _candidates(arrangement, steps):
        if all((view[rows if view.shape[0] > 1 else 0 * rows] == mask[rows]).all() for rows in row_chunks(mask)):
            return name
    return None


def _candidates(arrangement: Arrangement, steps: Mapping[str, int]) -> Iterator[tuple[str, View]]:
    for field in arrangement.fields:
        if field.role == "input" and field.name == field.array and field.space == arrangement.space:
            if "time" in field.parts[0].axes:
                continue
            for name in (f"{field.array}{rule}" for rule in (".finite", "", ".zero", ".positive", ".negative")):
                yield name, arrangement.view(_laid_out_like(select(arrangement.files, name, "mask"), field), steps)


def _laid_out_like(mask: Selection, field: Selection) -> Selection:
    mask.space = field.space
    for part, model in zip(mask.parts, field.parts, strict=True):
        part.axes = model.axes
        if part.stored.shape != model.stored.shape:  # a cloud that was padded
            values = filled(part.stored.load(), part.axes.index(POINT), model.length(POINT) or 0)
            part.stored = replace(Stored.of(values), axes=model.stored.axes)
    return mask
