"""A plan's rows as candidates. A table has no grid, so the solver's answers bring it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fourierop.active.cases import run_of
from fourierop.data.dataset import Dataset
from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.io.reading import read
from fourierop.io.writing import write_arrays
from fourierop.schema import Variable

UNKNOWN = Grid(x=Axis(2))  # stands in until a run is solved


def cases_of(table: pd.DataFrame, grid: Grid) -> Dataset:
    """Each column of numbers is a parameter."""
    params = {str(name): column.to_numpy() for name, column in table.select_dtypes("number").items()}
    if not params:
        raise InputError("A table of candidates needs a column of numbers for each parameter.")
    units = {name: unit for name, unit in table.attrs.get("units", {}).items() if name in params}
    return Dataset(grid, params=params, labels=list(table.index), units=units)


def run_with_grid(reading: Mapping[str, Any], one: Dataset, answer: Any, wanted: Mapping[str, Variable]) -> Dataset:
    """The answer's "x", "y" and "z" are its coordinates. `reading` holds more about the domain, as `read` takes it."""
    if not isinstance(answer, Mapping) or not (outputs := [k for k in answer if k not in (*"xyz", *one.params)]):
        return run_of(one, answer, wanted)
    coordinates = {name: np.asarray(answer[name]) for name in "xyz" if name in answer}
    arrays = {name: np.asarray(answer[name])[None] for name in outputs}
    fullest = max(outputs, key=lambda name: arrays[name].ndim)
    grid, walls, symmetries = one.grid, one.walls, one.symmetries
    if space := list(coordinates) or list("xyz"[: arrays[fullest].ndim - 1]):
        axes = ["sample", *space, *["channel"] * (arrays[fullest].ndim > 1 + len(space))]
        fields = [name for name in outputs if arrays[name].shape == arrays[fullest].shape]
        with tempfile.TemporaryDirectory() as folder:
            write_arrays(path := Path(folder, "answer.npz"), arrays | coordinates | one.params)
            found = read(path, outputs=fields, params=list(one.params), **{"axes": ",".join(axes), **reading})
        grid, walls, symmetries = found.grid, found.walls, found.symmetries
    case = Dataset(grid, params=one.params, units=one.schema.units, walls=walls, symmetries=symmetries)
    run = run_of(case, {name: answer[name] for name in outputs}, wanted)
    run.labels = one.labels
    return run
