"""Name the axes of each selected array: as the user says, else as the file declares, else as the shapes show."""

from collections.abc import Mapping, Sequence

from fourierop.errors import InputError
from fourierop.io.guessing import FEW, Evidence, UnclearAxes, guess
from fourierop.io.selection import Part, Selection
from fourierop.io.spellings import Axes, BadOption, spatial


def label(fields: Sequence[Selection], given: Mapping[str, Axes], evidence: Evidence) -> str:
    """Fill in every part's `axes`, and return where they came from: "given", "file" or "shapes"."""
    known = {field.array for field in fields} | {field.name for field in fields}
    if unknown := [name for name in given if name and name not in known]:
        raise BadOption(f"--axes names {unknown[0]!r}, which is not among the fields: {', '.join(sorted(known))}.")
    for field in fields:
        for part in field.parts:
            part.axes = as_given(field, part, given) or part.stored.axes or ()
    if not given:
        _require_clear_names(fields[0])
    source = "given" if given else "file"
    if not any(part.axes for field in fields for part in field.parts):
        source, guessed = "shapes", guess([field for field in fields if field.role != "mask"], evidence)
        for field in fields:
            field.parts[0].axes = guessed.get(field.array, ())
    fullest = max((part.axes for field in fields for part in field.parts), key=len)
    for field in fields:
        for part in field.parts:
            if part.stored.axes is None:
                part.axes = part.axes or _fitted(field, part, field.parts[0].axes or fullest)
    return source


def _require_clear_names(field: Selection) -> None:
    axes = field.parts[0].axes
    doubtful = [axis for axis in axes if axis in field.parts[0].file.doubtful]
    if doubtful and len(spatial(axes)) > 1:
        flags = [",".join("sample" if axis == each else axis for axis in axes) for each in doubtful] + [",".join(axes)]
        raise UnclearAxes(
            f"{field.array!r} has the dimensions {', '.join(axes)}, and their names do not say which counts the "
            "samples. Choose one:" + "".join(f"\n  --axes {flag}" for flag in flags) + "   (one sample)",
            [[flag] for flag in flags],
        )


def as_given(field: Selection, part: Part, given: Mapping[str, Axes]) -> Axes | None:
    """The axes that the user's `--axes` gives this array, if it says anything about it."""
    if own := given.get(field.name) or given.get(field.array):
        if len(own) != len(part.stored.shape):
            raise _misfit(field, part, own)
        return own
    if "" not in given:
        return None
    if not part.file.named_axes or part.stored.axes is None:
        return part.stored.axes if _spelled_out(part, given[""]) else _fitted(field, part, given[""])
    # Axes that the file and the user call alike are the same, wherever they stand; the others pair up in order.
    others = [axis for axis in part.stored.axes if axis not in (*given[""], "channel")]
    spare = fit(tuple(a for a in given[""] if a not in part.stored.axes), len(others), field.needs_time) or others
    renamed = dict(zip(others, spare, strict=True))
    return tuple(renamed.get(axis, axis) for axis in part.stored.axes)


def _spelled_out(part: Part, axes: Axes) -> bool:
    """Whether the array's declared axes are these in order, apart from some that it lacks and its components."""
    declared = tuple(axis for axis in part.stored.axes or () if axis != "channel")
    return bool(declared) and declared == tuple(axis for axis in axes if axis in declared)


def fit(axes: Axes, rank: int, needs_time: bool, static: bool = False) -> Axes | None:
    """Shorten `axes` to an array of this rank, by leaving out those that its role is least likely to have."""
    spared = ("channel", "sample") if needs_time else ("time", "channel", "sample")
    for role in spared if needs_time or static else ("channel", "time", "sample"):
        if len(axes) > rank:
            axes = tuple(axis for axis in axes if axis != role)
    return axes if len(axes) == rank else None


def _fitted(field: Selection, part: Part, axes: Axes) -> Axes:
    shape = part.stored.shape
    if len(shape) == len(axes) + 1 and "channel" not in axes and shape[-1] <= FEW:
        return (*axes, "channel")
    if len(spatial(axes)) == 1 and field.static and len(shape) == 2 and shape[1] == 1:
        return (*spatial(axes), "channel")  # MATLAB's column vector
    if fitted := fit(axes, len(shape), field.needs_time, field.static):
        return fitted
    raise _misfit(field, part, axes)


def _misfit(field: Selection, part: Part, axes: Axes) -> InputError:
    return InputError(
        f"{field.array!r} in {part.file.path} has shape {part.stored.shape}, which the axes {','.join(axes)} do not "
        f"fit. Name its {len(part.stored.shape)} axes with --axes {field.array}=..., from sample, time, channel and "
        "spatial names such as x."
    )
