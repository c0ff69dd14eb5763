"""What the commands that use a trained model share: loading it, reading files as it was trained, writing results."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.io.formats import open_files
from fourierop.io.rereading import find_mask, read_like
from fourierop.io.writing import require_format, write_arrays
from fourierop.surrogate.surrogate import Surrogate, load
from fourierop.training.team import Team

__all__ = ["loaded", "read_for", "require_format", "write_results"]


def loaded(path: Path, device: str | None) -> Surrogate:
    return load(path, Team(device).device)


def read_for(surrogate: Surrogate, files: Sequence[Path], answers: bool, **options: Any) -> Dataset:
    """The model's inputs from these files, and with `answers` its outputs too. `options` go to `read_like`."""
    signature, reading = surrogate.schema, surrogate.reading or {}
    if signature.fields and not files:
        raise InputError(f"Name a data file that holds the model's inputs: {', '.join(signature.fields)}.")
    if not files and (unset := [name for name in signature.params if name not in options.get("values", {})]):
        raise InputError(f"The model needs {unset[0]!r}: give --param {unset[0]}=NUMBER, or a file that holds it.")
    read = partial(
        read_like,
        files,
        reading,
        surrogate.grid,
        inputs={k: v.components for k, v in signature.fields.items()},
        outputs={k: v.components for k, v in signature.outputs.items()} if answers or signature.history else {},
        params=list(signature.params),
        time=signature.time,
        trajectory=bool(signature.history),
        **options,
    )
    if surrogate.mask is not None and not find_mask(open_files(files, surrogate.grid.names), reading):
        with suppress(InputError) if surrogate.grid.scattered else nullcontext():  # ragged clouds get a mask below
            if (data := read(mask=False)).grid == surrogate.grid:  # the model's own mask serves on its own grid only
                return data
    return read(mask=signature.mask)


def write_results(
    out: Path, fields: Mapping[str, np.ndarray], grid: Grid | np.ndarray, times: Any, framed: bool
) -> str:
    """Write the fields with their coordinates and times, and say what was written. `grid` may be a list of points."""
    places: dict[str, np.ndarray] = (
        {name: axis.nodes for name, axis in grid.items()} if isinstance(grid, Grid) else {"points": grid}
    )
    if times is not None and framed and (times == times[0]).all():
        times = times[0]
    places |= {} if times is None else {"t": times}
    if places.keys() & fields.keys():  # as with neuraloperator's output y; `read` knows this spelling too
        places = {f"{name}-coordinate": values for name, values in places.items()}
    write_arrays(out, places | dict(fields))
    axes = ["sample", *["time"] * framed, *(grid.names if isinstance(grid, Grid) else ["point"]), "channel"]
    listed = (f"{name} {values.shape} as ({', '.join(axes[: values.ndim])})" for name, values in fields.items())
    return f"Wrote {out}: {'; '.join(listed)}."
