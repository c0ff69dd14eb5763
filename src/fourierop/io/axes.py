"""Name each array's axes: as the user says, else as the file declares, else as in training or as the shapes show."""

from collections.abc import Collection, Mapping, Sequence

from fourierop.errors import InputError
from fourierop.io import coordinates
from fourierop.io.flags import Axes, BadOption, spatial
from fourierop.io.guessing import FEW, Evidence, UnclearAxes, guess, number_axes
from fourierop.io.selection import Part, Selection
from fourierop.io.stored import Contents
from fourierop.io.trained import Trained


def label(
    fields: Sequence[Selection],
    params: Sequence[Selection],
    given: Mapping[str, Axes],
    faces: Mapping[str, str],
    evidence: Evidence,
    trained: Trained | None,
) -> str:
    """Fill in every part's `axes`, and return where they came from: "given", "file", "shapes" or "training"."""
    known = {name for each in (*fields, *params) for name in (each.array, each.name)} | {
        *(trained.variables if trained else ())
    }
    if unknown := [name for name in given if name and name not in known]:
        raise BadOption(f"--axes names {unknown[0]!r}, which is not among the fields: {', '.join(sorted(known))}.")
    for each in params:
        for part in each.parts:
            part.axes = _own(each, part, given) or part.stored.axes or ()
    unnamed = []
    for field in fields:
        for part in field.parts:
            if (axes := _own(field, part, given)) is None and part.stored.axes is not None:
                axes = _as_declared(field, part, given.get("", ()))
                axes = trained.with_samples(field, axes) if trained and axes is not None and not given else axes
            if axes is None:
                unnamed.append((field, part))
            part.axes = axes or ()
    source = "given" if given else "file"
    if trained:
        for field, part in unnamed:
            if "" in given and trained.space(field.name) == trained.grid.names:
                part.axes = _fitted(field, part, given[""])
            else:
                part.axes, source = trained.layout(field, part, evidence.frames), "given" if given else "training"
        for field in fields:
            for part in field.parts:
                part.axes = trained.renamed(field, part)
    elif fields:
        if not given:
            _require_clear_names(fields[0])
        scheduled = any(each.pick is None and each.parts[0].stored.rank > 1 for each in params)
        source = "shapes" if _infer(fields, unnamed, given.get("", ()), faces, evidence, scheduled) else source
    for field in fields:
        for part in field.parts:
            sizes = tuple(part.length(axis) for axis in spatial(part.axes))
            settled = given or part.file.points is not None or (trained and sizes == trained.grid.shape)
            if part.file.question and sizes and not settled:
                raise InputError(part.file.question)
            # A model's first frame may come alone.
            if field.needs_time and "time" not in part.axes and not (trained and field.pick in (None, 0)):
                raise InputError(
                    f"{field.name!r} needs a time axis, but {field.array!r} {part.stored.shape} is read as "
                    f"{','.join(part.axes)}. Name that axis time in --axes, or give a fixed field as a plain --input."
                )
    return source


def _infer(
    fields: Sequence[Selection],
    unnamed: list[tuple[Selection, Part]],
    general: Axes,
    faces: Mapping[str, str],
    evidence: Evidence,
    scheduled: bool,
) -> bool:
    """Name the rest after the `general` axes or the fullest array's. Returns whether that took a guess."""

    def fullest() -> Axes:
        return general or max((part.axes for field in fields for part in field.parts), key=len)

    def exceeds(shape: tuple[int, ...]) -> bool:
        vector = shape[-1:] <= (FEW,) and not faces and shape[-1] not in evidence.coordinates.values()
        return len(shape) > len(fullest()) + vector

    firsts = [f for f, part in unnamed if part is f.parts[0] and f.role != "mask" and f.name not in faces]
    shapes = [shape for field in firsts if (shape := field.parts[0].stored.shape)]
    guessed = bool(shapes) and not general and (not spatial(fullest()) or any(map(exceeds, shapes)))
    # An array that fills the domain has more axes than one on a face.
    guessed &= max(map(len, shapes), default=0) > min(
        (f.parts[0].stored.rank for f in fields if f.name in faces), default=0
    )
    if (
        scheduled
        and all(shape[1:] == (evidence.frames,) for shape in shapes)
        and evidence.frames not in evidence.coordinates.values()
    ):
        found: Mapping[str, Axes] = {
            field.array: ("sample", "time") for field in firsts
        }  # numbers in time, and no field at all
    else:
        found = guess(firsts, evidence) if guessed else {}
    for field, part in unnamed:
        part.axes = found.get(field.array, ()) if part is field.parts[0] else ()
    leading = [field.parts[0] for field in fields if field.role != "mask"]
    by_file: dict[Contents, list[Part]] = {}
    for part in (part for field in fields if field.role != "mask" for part in field.parts):
        by_file.setdefault(part.file, []).append(part)
    for field, part in sorted(unnamed, key=lambda each: -each[1].stored.rank):
        if part.axes:
            continue
        beside = [p for p in (*by_file.get(part.file, ()), *leading) if spatial(p.axes)]
        lead = max(beside, key=lambda p: (p.file is part.file, len(p.axes)), default=None)
        timed = any(f.role in ("output", "trajectory") and f.pick is None and "time" in f.parts[0].axes for f in fields)
        may_be_number = field.role == "output" and field.pick is None and field.name not in faces
        if lead and may_be_number and (axes := _as_number(part, lead, evidence.frames, timed)) is not None:
            part.axes = axes
            continue
        across = faces.get(field.name, "").partition(":")[0]
        like = general or field.parts[0].axes or fullest() or ("sample", "x" if across != "x" else "y")
        part.axes = _fitted(field, part, tuple(axis for axis in like if axis != across))
    return guessed


def _as_number(part: Part, lead: Part, frames: int | None, timed: bool) -> Axes | None:
    """The axes of an output with one number for each of the leading field's runs or frames, if it is such."""
    sizes = {"sample": lead.length("sample") or 1, "time": lead.length("time") or frames or 1}
    shape = [n for n in part.stored.shape if n > 1]
    points = [
        n for axis, n in zip(lead.axes, lead.stored.shape, strict=True) if axis not in ("time", "channel") and n > 1
    ]
    if part.stored.rank >= lead.stored.rank + ("time" not in lead.axes) or (shape == points and not timed):
        return None
    for roles in (("sample",), ("sample", "time"), ("time", "sample")):
        if shape == [sizes[role] for role in roles if sizes[role] > 1] and (not timed or "time" in roles):
            return number_axes(part.stored.shape, tuple(role for role in roles if sizes[role] > 1))
    return None


def follow_meshes(fields: Sequence[Selection], files: Sequence[Contents], taken: Collection[str]) -> None:
    """Where a file's coordinates are meshes, they show the order of its arrays' spatial axes."""
    holders = {part.file for field in fields for part in field.parts}
    others = [file for file in files if file not in holders]
    orders: dict[tuple[Contents, frozenset[str]], dict[str, int]] = {}
    for part in (part for field in fields for part in field.parts if part.stored.axes is None):
        names = spatial(part.axes)
        if (key := (part.file, frozenset(names))) not in orders:
            found = (coordinates.mesh_order(file, names, taken) for file in (part.file, *others))
            orders[key] = next(filter(None, found), {})
        if orders[key] and list(orders[key].values()) == [part.length(name) for name in names]:
            renamed = dict(zip(names, orders[key], strict=True))
            part.axes = tuple(renamed.get(axis, axis) for axis in part.axes)


def place(
    fields: Sequence[Selection], given: Mapping[str, Axes], faces: Mapping[str, str], own: Axes, trained: Trained | None
) -> Axes:
    """Fill in every field's `space`, and return the grid's axes. `own` are the file's, if it has a grid or no field.

    They are in the order that the user gave; x, y, z where the file names them so; or else as stored.
    """
    if trained:
        for field in fields:
            field.space = trained.space(field.name)
        return trained.grid.names
    parts = [part for field in fields for part in field.parts]
    lead = max(parts, key=lambda part: len(spatial(part.axes)), default=None)
    space = spatial(lead.axes) if lead else ()
    partial = [
        f
        for f in fields
        if f.name in faces or f.role == "output" or {f.name, f.array} & {*given} or (own and f.role == "input")
    ]
    across = [face.partition(":")[0] for face in faces.values()]
    if {*space} < {*own} and all(field in partial or field.role == "mask" for field in fields):
        space = own
    elif (more := {*across} - {*space}) and all(f.name in faces or not spatial(f.parts[0].axes) for f in fields):
        space = tuple(sorted({*space, *more}))
    if not space:
        raise InputError(
            f"{fields[0].name!r} has no spatial axis. Name a field too, store coordinates as x, or correct --axes."
        )
    if set(wanted := spatial(given.get("", ()))) == set(space):
        space = wanted
    elif lead and lead.stored.axes and not own and set(space) <= set("xyz"):
        space = tuple(sorted(space))
    for field in fields:
        # Other programs' files may leave out an axis along which an input is constant.
        fills = field not in partial or field.role in ("trajectory", "mask")
        field.space = tuple(axis for axis in space if fills or any(axis in part.axes for part in field.parts))
    return space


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


def _own(field: Selection, part: Part, given: Mapping[str, Axes]) -> Axes | None:
    """The axes that the user gives this very array."""
    if (own := given.get(field.name) or given.get(field.array)) and len(own) != len(part.stored.shape):
        raise _misfit(field, part, own)
    return own


def _as_declared(field: Selection, part: Part, general: Axes) -> Axes | None:
    """The file's own axes, renamed by the user's `general` ones; None where those replace them."""
    assert part.stored.axes is not None
    if not general or not (spatial(part.stored.axes) or field.role != "output" or part.stored.rank > 1):
        return part.stored.axes
    if not part.file.named_axes:
        return part.stored.axes if _spelled_out(part, general) else None
    # Axes that the file and the user call alike are the same, wherever they stand; the others pair up in order.
    others = [axis for axis in part.stored.axes if axis not in (*general, "channel")]
    spare = fit(tuple(a for a in general if a not in part.stored.axes), len(others), field.needs_time) or others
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
