"""`fourierop inspect`."""

import json
from collections.abc import Iterator
from typing import Any

import typer

from fourierop.cli import options
from fourierop.text import table

SHOWN = 100  # arrays; --json lists all


def inspect(
    files: options.Files,
    inputs: options.Inputs = None,
    outputs: options.Outputs = None,
    time: options.Time = None,
    params: options.Params = None,
    trajectory: options.Trajectory = None,
    mask: options.Mask = None,
    axes: options.Axes = None,
    face: options.Faces = None,
    boundary: options.Boundary = None,
    placement: options.Placement = None,
    extent: options.Extent = None,
    stride: options.Stride = None,
    walls: options.Walls = None,
    symmetries: options.Symmetries = None,
    rename: options.Rename = None,
    columns: options.Columns = None,
    as_json: options.Json = False,
) -> None:
    """List a file's arrays, and suggest how to train. Gives boundaries, modes and a command to paste."""
    reading = options.reading(locals())

    from fourierop.io import inspection

    found = inspection.inspect(files, **reading)
    # Plain text, since wrapping would break a command that is pasted, and markup would eat a name such as u[0].
    typer.echo(json.dumps(found, indent=2) if as_json else "\n".join(_lines(found)))


def _lines(found: dict[str, Any]) -> Iterator[str]:
    first, more = found["files"][0], len(found["files"]) - 1
    yield f"{first['path']} ({first['format']})" + (f" and {more} more; each shape is one file's" if more else "")
    rows = [("name", "shape", "type", "min", "max", "missing"), *map(_row, found["arrays"])]
    yield table(rows[: SHOWN + 1]) + f"\n... and {len(rows) - SHOWN - 1} more" * (len(rows) > SHOWN + 1)
    if first["mesh"] and not found["dataset"]:
        yield first["mesh"]
    yield from (f"Skipped {name!r}: it holds {what}." for name, what in found["skipped"].items())
    yield ""
    if found["dataset"]:
        yield from dataset_lines(found["dataset"])
    if found["modes"]:
        yield "Suggested boundaries: " + ", ".join(f"{axis} {kind}" for axis, kind in found["boundary"].items())
        yield "Suggested modes: " + ", ".join(map(str, found["modes"]))
    yield from found["notes"]
    if found["problem"]:
        yield found["problem"]
    if commands := [found["command"]] if found["command"] else found["alternatives"]:
        yield ""
        yield from commands


def _row(array: dict[str, Any]) -> tuple[str, ...]:
    shape = str(tuple(array["shape"])) + (f" as {','.join(array['axes'])}" if array["axes"] else "")
    ends = ("-" if array[end] is None else f"{array[end]:.6g}" for end in ("min", "max"))
    return (
        array["name"] + (f" [{array['unit']}]" if array["unit"] else ""),
        shape,
        array["dtype"],
        *ends,
        "not read" if array["missing"] is None else str(array["missing"]),
    )


def dataset_lines(data: dict[str, Any]) -> Iterator[str]:
    def named(name: str) -> str:
        return f"{name} [{data['units'][name]}]" if name in data["units"] else name

    def unit(name: str) -> str:
        return f" {data['units'][name]}" if name in data["units"] else ""

    yield data["summary"]
    yield f"Samples: {data['samples']}" + (f", of {data['frames']} frames each" if data["frames"] else "")
    if labels := data["labels"]:
        yield "Labels: " + ", ".join(labels if len(labels) < 6 else [*labels[:3], "...", labels[-1]])
    if data["time"]:
        yield "Times: {:g} to {:g}".format(*data["time"]) + unit("time")
    for axis in data["grid"]:
        line = "Axis {name}: {points} points on [{start:g}, {stop:g}]{unit}, {boundary}, placement {placement}"
        yield line.format(**axis, unit=unit(axis["name"]))
    if mesh := data["meshes"]:
        nodes = " to ".join(map(str, dict.fromkeys(mesh["nodes"])))
        cells = f"cells of type {', '.join(mesh['cells'])}" if mesh["cells"] else "no cells"
        yield f"Meshes: {mesh['count']}, of {nodes} nodes in {mesh['dimension']}D, with {cells}"
        yield from (f"{kind.title()}: {', '.join(mesh[kind])}" for kind in ("boundaries", "regions") if mesh[kind])
    if data["other_grids"]:
        yield "Other resolutions: " + ", ".join(" x ".join(map(str, shape)) for shape in data["other_grids"])
    listed = {
        "Inputs": data["inputs"],
        "Parameters": data["params"],
        "Schedules": data["schedules"],
        "Trajectory": data["states"],
        "Outputs": [name for name in data["outputs"] if name not in data["states"]],
        "Faces": [f"{name} on {face}" for name, face in data["faces"].items()],
    }
    for title, names in listed.items():
        if names:
            yield f"{title}: {', '.join(map(named, names))}"
    if data["walls"]:
        yield f"Walls: {'; '.join(data['walls'])}"
    if data["mask"]:
        yield f"Mask: {data['mask']}"
