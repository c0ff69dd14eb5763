"""`fourierop calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options


def calibrate(
    model: options.Model,
    files: options.Files,
    out: Annotated[Path, typer.Option(help="The model file to write.", show_default=False)],
    interval: Annotated[float, typer.Option(help="The level that the runs must suffice for.")] = 0.9,
    axes: options.Axes = None,
    stride: options.Stride = None,
    rename: options.Rename = None,
    columns: options.Columns = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Size a model's error bands anew, on runs that it was not trained on."""
    options.require_writable(out, overwrite, [model, *files])

    surrogate = options.loaded(model, device)
    data = fo.read(files, like=surrogate, solved=True, axes=axes, stride=stride, rename=rename, columns=columns)
    fo.calibrate(surrogate, data, interval=interval).save(out)
    typer.echo(f"Wrote {out}, with bands calibrated on {data.samples} samples.")
