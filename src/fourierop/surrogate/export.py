"""A surrogate as a graph for other runtimes, with its normalisers and constraints inside."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.batch import Batch, inward
from fourierop.errors import InputError
from fourierop.files import PathLike, writing
from fourierop.grid import Grid
from fourierop.schema import Variable
from fourierop.surrogate.schedules import remembered
from fourierop.surrogate.surrogate import Surrogate

LARGEST = 2e9  # bytes of weights in one ONNX file


class Graph(nn.Module):
    """Takes one tensor for each name in `shapes`, and gives each output by name. A stepper's makes one pass."""

    def __init__(self, surrogate: Surrogate, grid: Grid | None, frames: int | None) -> None:
        super().__init__()
        self.grid, schema = grid or surrogate.grid, surrogate.schema
        self.grid.require_domain_of(surrogate.grid)
        if frames is not None and not (schema.memory and isinstance(frames, int) and frames > 1):
            raise InputError("`frames` is the length of a causal model's schedules: a whole number above 1.")
        self.frames = (frames or round(max(schema.memory))) if schema.memory else None
        self.operator = copy.deepcopy(surrogate.operator).cpu()
        self.register_buffer("mask", surrogate.mask if self.grid == surrogate.grid else None)
        self.mask: Tensor | None
        shapes = [(name, self._shape(name)) for name in schema.fields]
        shapes += [("time", ())] * (schema.time and not schema.memory)
        shapes += [(name, self._shape(name)) for name in schema.params]
        shapes += [("mask", self.grid.shape)] * (schema.mask and self.mask is None)
        self.shapes = dict(shapes)
        if len(self.shapes) < len(shapes):
            raise InputError(f"A graph's inputs need different names, not {[n for n, _ in shapes]}. Rename one.")

    def _shape(self, name: str) -> tuple[int, ...]:
        schema = self.operator.schema
        variable = schema.inputs[name]
        frames = self.frames - (variable.timing == "intervals") if self.frames and variable.timing else variable.reads
        return (*[frames] * schema.has_frames(name), *_shape(variable, self.grid))

    def forward(self, given: dict[str, Tensor]) -> dict[str, Tensor]:
        schema, mask, inputs = self.operator.schema, self.mask, {}
        if schema.mask:
            samples = next(iter(given.values())).shape[0]
            mask = (given["mask"] != 0 if mask is None else mask.expand(samples, *self.grid.shape))[:, None, ..., None]
        for name, variable in schema.inputs.items():
            real = replace(variable, components=variable.channels, complex=False)
            values = given[name].double() if variable.role == "parameter" else given[name]
            inputs[name] = inward(real, values, schema.has_frames(name))
        batch = Batch(
            schema,
            self.grid,
            inputs,
            {},
            given["time"].double()[:, None] if "time" in given and schema.time else None,
            mask,
        )
        outputs = self.operator(batch).outputs if self.frames is None else self._every_frame(batch, self.frames)
        lead = 1 + (schema.ahead > 1 or self.frames is not None)
        return {k: v.reshape(*v.shape[:lead], *_shape(schema.outputs[k], self.grid)) for k, v in outputs.items()}

    def _every_frame(self, batch: Batch, frames: int) -> dict[str, Tensor]:
        zeros = torch.zeros_like(batch.like.flatten(1)[:, :1], dtype=torch.float64)
        step = batch.schema.step or 1.0
        each = [remembered(batch, np.array([k]))._replace(time=zeros + k * step) for k in range(frames)]
        inputs = {name: torch.stack([one.inputs[name] for one in each], 1).flatten(0, 1) for name in batch.inputs}
        time = torch.cat([one.time for one in each if one.time is not None], 1).reshape(-1, 1)
        mask = (
            None if batch.mask is None else batch.mask.expand(-1, frames, *batch.mask.shape[2:]).flatten(0, 1)[:, None]
        )
        outputs = self.operator(batch._replace(inputs=inputs, time=time, mask=mask)).outputs
        return {name: values[:, 0].unflatten(0, (-1, frames)) for name, values in outputs.items()}

    def traced(self) -> torch.export.ExportedProgram:
        example = {name: torch.ones(2, *shape, dtype=torch.float32) for name, shape in self.shapes.items()}
        sizes = {name: {0: torch.export.Dim.DYNAMIC} for name in example}
        return torch.export.export(self.eval(), (example,), dynamic_shapes=(sizes,), strict=False)


def _shape(variable: Variable, grid: Grid) -> tuple[int, ...]:
    """A complex value is its real and imaginary parts, on a last axis."""
    return (*variable.shape(grid.shape), *[2] * variable.complex)


def to_program(
    surrogate: Surrogate, grid: Grid | None = None, *, frames: int | None = None
) -> torch.export.ExportedProgram:
    """The model by `torch.export`. Its `module()` takes a dict of float32 tensors named as `to_onnx` names them."""
    return Graph(surrogate, grid, frames).traced()


def to_onnx(surrogate: Surrogate, path: PathLike, grid: Grid | None = None, *, frames: int | None = None) -> None:
    """Write the model as one ONNX file, for any number of samples on `grid` (by default that of training).

    Its float32 inputs are the fields, "time" and the parameters, each with the samples on its first axis; and "mask",
    unless the training mask is built in. An output with an input's name, as a time stepper's has, gains "_next".
    A stepper takes the frames of each schedule that one pass reads. A causal model takes whole schedules, of `frames`
    frames or as many as in training.
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("Export needs the packages onnx and onnxscript: pip install 'fourierop[onnx]'.")
    graph = Graph(surrogate, grid, frames)
    if sum(tensor.nbytes for tensor in graph.state_dict().values()) > LARGEST:
        raise InputError("An ONNX file holds at most 2 GB of weights. Train with a smaller width or fewer modes.")
    outputs = list(surrogate.schema.outputs)
    for number, name in enumerate(outputs):
        while name in graph.shapes or name in outputs[:number]:
            name += "_next"
        outputs[number] = name
    with _quiet():
        program = torch.onnx.export(graph.traced(), custom_translation_table=_translations(), verbose=False)
    assert program is not None
    _rename(program.model.graph, [*graph.shapes, *outputs])
    with writing(path) as scratch:
        program.save(scratch, external_data=False)


def _translations() -> dict[Any, Any]:
    """onnxruntime has no arc cosine in float64, and only its recent releases have the cosine."""
    from onnx import TensorProto
    from onnxscript import opset18

    op: Any = opset18

    def acos(self: Any) -> Any:
        return op.Cast(op.Acos(op.Cast(self, to=TensorProto.FLOAT)), to=self.dtype)

    def cos(self: Any) -> Any:
        one = op.Cast(op.Constant(value_float=1.0), to=self.dtype)
        half = op.Sin(op.Div(self, op.Add(one, one)))
        return op.Sub(one, op.Mul(op.Add(half, half), half))

    return {torch.ops.aten.acos.default: acos, torch.ops.aten.cos.default: cos}


def _rename(graph: Any, names: list[str]) -> None:
    """Name the inputs and outputs. A field may be called "linear" or "add", as one of the exporter's own values is."""
    inner = [*graph.initializers.values(), *(value for node in graph for value in node.outputs)]
    for number, value in enumerate(value for value in inner if value.name in names):
        value.name = f"{'_' * max(map(len, names))}{number}"
    for value, name in zip((*graph.inputs, *graph.outputs), names, strict=True):
        value.name, value.shape = name, type(value.shape)(["sample", *value.shape[1:]])
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on packages that are not in use here, and on its own deprecations."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
