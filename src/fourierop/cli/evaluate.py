"""`fourierop evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options


def evaluate(
    model: options.Model,
    files: options.Files,
    report: Annotated[Path | None, typer.Option(help="Also write a self-contained HTML report.")] = None,
    steps: Annotated[int | None, typer.Option(help="Score a time stepper on this many steps, not on all.")] = None,
    time: options.TimeValues = None,
    params: options.ParamValues = None,
    axes: options.Axes = None,
    stride: options.Stride = None,
    rename: options.Rename = None,
    columns: options.Columns = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Measure a model's errors, and write a report. Use runs that it has not seen."""
    if report:
        options.require_writable(report, overwrite, [model, *files])
    values = options.values(time, params)

    surrogate = options.loaded(model, device)
    data = fo.read(
        files, like=surrogate, solved=True, values=values, axes=axes, stride=stride, rename=rename, columns=columns
    )
    evaluation = fo.evaluate(surrogate, data, steps=steps)
    typer.echo(json.dumps(evaluation.figures, indent=2) if as_json else str(evaluation))
    if report:
        fo.write_report(evaluation, report, title=f"{model.name} on {files[0].name}" + " and more" * (len(files) > 1))
        typer.echo(f"Wrote {report}.", err=as_json)
