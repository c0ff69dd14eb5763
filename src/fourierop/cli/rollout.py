"""`fourierop rollout`."""

import math
from pathlib import Path
from typing import Annotated

import typer

import fourierop as fo
from fourierop.cli import options
from fourierop.errors import InputError


def rollout(
    model: options.Model,
    files: options.Files,
    steps: Annotated[int, typer.Option(help="How many new frames to compute.", show_default=False)],
    out: options.Results,
    step: Annotated[float | None, typer.Option(help="The step size, for a model that was trained on several.")] = None,
    start: Annotated[int, typer.Option(help="The first of the file's frames to read; -1 starts from its end.")] = 0,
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
    """Step a model through time from a file's first frames, under its schedules. Writes the new frames only."""
    others = [model, *map(Path, at or [])]
    options.require_writable(out, overwrite, [*others, *files])
    values = options.values(None, params)
    if step is not None and not 0 < step < math.inf:
        raise InputError(f"--step must be above zero, not {step:g}.")

    import numpy as np

    from fourierop.cli import results
    from fourierop.io.writing import require_format

    require_format(out)
    surrogate = options.loaded(model, device)
    schema = surrogate.schema
    if not schema.history:
        raise InputError("This model does not step in time. Use `fourierop predict`, or train with --trajectory.")
    data = fo.read(
        files, like=surrogate, solved=False, values=values, axes=axes, stride=stride, rename=rename, columns=columns
    )
    assert data.time is not None
    if start < 0:
        start += data.time.shape[1] - schema.history + 1
    for name, numbers in values.items():
        if name in schema.forcing and len(numbers) == 1:  # it holds beyond the file's frames
            data.params[name] = np.broadcast_to(numbers, (len(data), max(0, start + schema.history + steps)))
    where = results.places(data, points, at, steps)
    fields = surrogate.rollout(
        data, steps, step=step, start=start, at=where, interval=interval, whole_field=whole_field
    )
    times = data.time[:, start + schema.history - 1, None] + (step or schema.step or 1.0) * np.arange(1, steps + 1)
    answers = results.answers(fields, schema, data, where, times, framed=True)
    typer.echo(results.write(answers, out, overwrite, files, others))
