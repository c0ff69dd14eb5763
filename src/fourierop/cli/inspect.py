"""`fourierop inspect`."""

import json
from collections.abc import Iterator
from typing import Any

import typer

from fourierop.cli import options
from fourierop.text import table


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
    yield table([("name", "shape", "type", "min", "max", "missing"), *map(_row, found["arrays"])])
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
        array["name"],
        shape,
        array["dtype"],
        *ends,
        "not read" if array["missing"] is None else str(array["missing"]),
    )


def dataset_lines(data: dict[str, Any]) -> Iterator[str]:
    yield data["summary"]
    yield f"Samples: {data['samples']}" + (f", of {data['frames']} frames each" if data["frames"] else "")
    if data["time"]:
        yield "Times: {:g} to {:g}".format(*data["time"])
    for axis in data["grid"]:
        yield "Axis {name}: {points} points on [{start:g}, {stop:g}], {boundary}, placement {placement}".format(**axis)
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
            yield f"{title}: {', '.join(names)}"
    if data["walls"]:
        yield f"Walls: {'; '.join(data['walls'])}"
    if data["mask"]:
        yield f"Mask: {data['mask']}"
