"""A data set's runs as batches with their true outputs, in the form that a model's schema asks for."""

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch, as_tensor, inward
from fourierop.data.dataset import Dataset
from fourierop.data.fields import Field
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Schema
from fourierop.surrogate.meshes import on_mesh, padded, require_inside
from fourierop.surrogate.schedules import remembered, require_length, require_spacing


class Loader:
    """On CUDA, arrays in memory move to the device once. Those on disk are read batch by batch."""

    def __init__(self, data: Dataset, schema: Schema, device: torch.device) -> None:
        self.data, self.schema, self.device = data, schema, device
        given = data.inputs | data.params
        self._inputs = {name: self._placed(given[name]) for name in schema.inputs if name not in schema.states}
        self._outputs = {name: self._placed(data.outputs[name]) for name in schema.outputs}
        self._time, self._mask = (None if v is None else self._placed(v) for v in (data.time, data.mask))

    def _placed(self, field: Field) -> Field | Tensor:
        if self.device.type != "cuda" or not isinstance(field, np.ndarray):
            return field
        return as_tensor(field).to(self.device) if 4 * field.nbytes < torch.cuda.mem_get_info(self.device)[0] else field

    def take(self, runs: np.ndarray, frames: np.ndarray) -> Batch:
        """`frames` is (sample, frame): one of each run, or a stepper's given frames and those that follow them.

        The runs must share a grid. Meshes may differ.
        """
        if self.schema.enclosure is None:
            return self._on_one_grid(runs, frames)
        owners = self.data.grid_of[runs]
        groups = np.split(np.arange(len(runs)), np.flatnonzero(np.diff(owners)) + 1)
        batches = [self._on_one_grid(runs[rows], frames[rows]) for rows in groups]
        return padded(batches) if len(batches) > 1 else batches[0]

    def _on_one_grid(self, runs: np.ndarray, frames: np.ndarray) -> Batch:
        schema, data, history = self.schema, self.data, self.schema.history
        read = frames if data.output_frames else None
        outputs = {
            k: inward(schema.outputs[k], self._read(v, runs, read), read is not None) for k, v in self._outputs.items()
        }
        inputs = {name: outputs[name][:, :history] for name in schema.states}
        for name, field in self._inputs.items():
            variable = schema.inputs[name]
            window = frames[:, : schema.needs(name, frames.shape[1])] if history and variable.timing else None
            inputs[name] = inward(variable, self._read(field, runs, window), bool(variable.timing))
        time = None
        if schema.memory:  # since the schedule's start
            time = self.send(frames * (schema.step or 1.0))
        elif self._time is not None and (schema.time or history):
            time = self._read(self._time, runs, read).reshape(len(runs), -1)
        mask = None
        if self._mask is not None:
            mask = (self._read(self._mask, runs * (self._mask.shape[0] > 1)) != 0)[:, None, ..., None]
        outputs = {name: values[:, history:] for name, values in outputs.items()}
        grid, labels = data.grids[data.grid_of[runs[0]]], runs if data.labels is None else data.labels[runs]
        batch = Batch(schema, grid, inputs, outputs, time, mask, labels)
        return remembered(
            on_mesh(batch, grid, self.device, len(runs)) if isinstance(grid, Mesh) else batch, frames[:, 0]
        )

    def send(self, values: np.ndarray, floating: bool = True) -> Tensor:
        """To the device, without waiting for it."""
        tensor = as_tensor(values) if floating else torch.tensor(values)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def _read(self, field: Field | Tensor, runs: np.ndarray, frames: np.ndarray | None = None) -> Tensor:
        index = (runs,) if frames is None else (np.repeat(runs, frames.shape[1]), frames.ravel())
        if isinstance(field, Tensor):
            values = field[tuple(self.send(each, floating=False) for each in index)]
        else:
            values = self.send(field[index if len(index) > 1 else runs])
        return values if frames is None else values.unflatten(0, frames.shape)


def require_domain(schema: Schema, trained: Grid, grid: Grid) -> None:
    if schema.enclosure is not None:
        require_inside(grid, schema.enclosure)
    elif isinstance(grid, Mesh) or not isinstance(grid, Grid):
        raise InputError(f"Give the grid as a Grid with the axes {', '.join(trained.names)}.")
    else:
        grid.require_domain_of(trained)


def require_fit(schema: Schema, trained: Grid, data: Dataset) -> None:
    """Solved runs must ask what a model was trained to answer: its variables, on its domain, at its spacing in time."""
    if not isinstance(data, Dataset):
        raise InputError(
            "Give the runs as a Dataset: make one with fo.Dataset(grid, inputs, outputs) or fo.read(path)."
        )
    schema.require_outputs(data.schema)
    schema.require_inputs(data.schema)
    require_domain(schema, trained, data.grid)
    frames = data.output_frames or 0
    if schema.history and frames <= schema.history:
        raise InputError(f"This time stepper needs trajectories of {schema.history + 1} frames or more.")
    if schema.history or schema.forcing:
        if bool(frames) != bool(schema.history or schema.memory):
            raise InputError("Either the model or the data has its outputs at every frame, but not both.")
        if data.time is not None and not (schema.history and schema.time):
            require_spacing(data.time, schema.step or 1.0)
        for name in schema.forcing:
            require_length(schema, name, (data.inputs | data.params)[name].shape[1], frames)
    elif schema.time and data.time is None:
        raise InputError("This model needs a time, and the data has none.")
    elif frames and not schema.time:
        raise InputError("This model was trained without time, and the data has frames. Pick one.")
