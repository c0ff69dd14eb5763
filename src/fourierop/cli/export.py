"""`fourierop export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fourierop as fo
from fourierop.cli import options

POINTS_HELP = "Take fields of this many points, on all axes or each; by default as in training."
FRAMES_HELP = "A causal model takes schedules of this many frames; by default as in training."


def export(
    model: options.Model,
    out: Annotated[Path, typer.Option(help="The .onnx file to write.", show_default=False)],
    points: Annotated[str | None, typer.Option(metavar="N,...", help=POINTS_HELP)] = None,
    frames: Annotated[int | None, typer.Option(help=FRAMES_HELP, show_default=False)] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as ONNX. It works in physical units, with the constraints inside."""
    options.require_writable(out, overwrite, [model])
    surrogate = fo.load(model)
    fo.to_onnx(surrogate, out, options.resized(surrogate.grid, points) if points else None, frames=frames)

    import onnx

    graph = onnx.load(out).graph
    typer.echo(f"Wrote {out}, in float32.\nInputs: {_listed(graph.input)}\nOutputs: {_listed(graph.output)}")


def _listed(values: Any) -> str:
    shapes = {
        value.name: [d.dim_param or str(d.dim_value) for d in value.type.tensor_type.shape.dim] for value in values
    }
    return ", ".join(f"{name} ({', '.join(shape)})" for name, shape in shapes.items())
