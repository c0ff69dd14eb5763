"""`fourierop predict`."""

from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options
from fourierop.errors import InputError

FILES_HELP = "Files with the model's inputs. A model of time and parameters alone needs none."


def predict(
    model: options.Model,
    out: options.Results,
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE...", help=FILES_HELP, show_default=False)] = None,
    time: options.TimeValues = None,
    params: options.ParamValues = None,
    axes: options.Axes = None,
    stride: options.Stride = None,
    rename: options.Rename = None,
    columns: options.Columns = None,
    points: options.Points = None,
    at: options.At = None,
    interval: options.Interval = None,
    whole_field: options.WholeField = False,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Predict the outputs for a file's inputs, at any resolution. Warns of what training did not cover."""
    files = files or []
    others = [model, *map(Path, at or [])]
    options.require_writable(out, overwrite, [*others, *files])
    values = options.values(time, params)

    import numpy as np

    from fourierop.cli import results
    from fourierop.io.writing import require_format

    require_format(out)
    surrogate = options.loaded(model, device)
    schema = surrogate.schema
    if schema.history and time:
        raise InputError("This model steps in time: use `fourierop rollout` with --steps.")
    data = fo.read(
        files, like=surrogate, solved=False, values=values, axes=axes, stride=stride, rename=rename, columns=columns
    )
    where = results.places(data, points, at, data.frames or 1)
    fields = surrogate.predict(data, at=where, interval=interval, whole_field=whole_field)
    times = data.time if schema.time or schema.memory else None
    times, framed = (None, schema.ahead > 1) if schema.history else (times, times is not None and times.ndim == 2)
    if schema.history and framed and data.time is not None:
        times = data.time[:, schema.history - 1, None] + (schema.step or 1.0) * np.arange(1, schema.ahead + 1)
    answers = results.answers(fields, schema, data, where, times, framed)
    typer.echo(results.write(answers, out, overwrite, files, others))
