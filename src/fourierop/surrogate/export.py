"""A surrogate as a graph for other runtimes, with its normalisers and constraints inside."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.batch import Batch, as_tensor, inward
from fourierop.data.fields import as_field
from fourierop.errors import InputError, require_choice
from fourierop.extras import require_extra
from fourierop.files import PathLike, writing
from fourierop.grid import Grid
from fourierop.mesh.geometry import feature_count
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Enclosure, Variable
from fourierop.surrogate.meshes import nodes_of, numbered, on_points, require_inside
from fourierop.surrogate.schedules import remembered
from fourierop.surrogate.surrogate import Surrogate

LARGEST = 2e9  # bytes of weights in one ONNX file
GEOMETRY, TRACED_POINTS = "geometry", 97  # a graph's input on meshes, and the size of the one that is traced


class Graph(nn.Module):
    """Takes one tensor for each name in `shapes`, and gives each output by name. A stepper's makes one pass."""

    def __init__(self, surrogate: Surrogate, grid: Grid | None, frames: int | None) -> None:
        super().__init__()
        self.grid, schema = grid or surrogate.grid, surrogate.schema
        if schema.enclosure and grid is not None:
            raise InputError("A graph of this model takes any mesh, through fo.mesh_inputs. Leave the grid out.")
        self.grid.require_domain_of(surrogate.grid)
        self.grid = numbered(TRACED_POINTS) if schema.enclosure else self.grid
        self.widths = _geometry_widths(schema.enclosure) if schema.enclosure else {}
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
        shapes += [(GEOMETRY, (TRACED_POINTS, sum(self.widths.values())))] * bool(self.widths)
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
        grid, nodes = self.grid, {}
        if self.widths:
            nodes = dict(zip(self.widths, given[GEOMETRY][:, None].split(list(self.widths.values()), -1), strict=True))
            grid = copy.copy(grid)
            grid.shape = (given[GEOMETRY].shape[1],)  # a symbol, which an `Axis` would fix at its traced value
        if schema.mask:
            samples = next(iter(given.values())).shape[0]
            mask = (given["mask"] != 0 if mask is None else mask.expand(samples, *self.grid.shape))[:, None, ..., None]
        for name, variable in schema.inputs.items():
            real = replace(variable, components=variable.channels, complex=False)
            values = given[name].double() if variable.role == "parameter" else given[name]
            inputs[name] = inward(real, values, schema.has_frames(name))
        time = given["time"].double()[:, None] if "time" in given and schema.time else None
        batch = Batch(schema, grid, inputs, {}, time, mask, nodes=nodes)
        outputs = self.operator(batch).outputs if self.frames is None else self._every_frame(batch, self.frames)
        lead = 1 + (schema.ahead > 1 or self.frames is not None)
        return {k: v.reshape(*v.shape[:lead], *_shape(schema.outputs[k], grid)) for k, v in outputs.items()}

    def _every_frame(self, batch: Batch, frames: int) -> dict[str, Tensor]:
        zeros = torch.zeros_like(batch.like.flatten(1)[:, :1], dtype=torch.float64)
        step = batch.schema.step or 1.0
        each = [remembered(batch, np.array([k]))._replace(time=zeros + k * step) for k in range(frames)]
        inputs = {name: torch.stack([one.inputs[name] for one in each], 1).flatten(0, 1) for name in batch.inputs}
        time = torch.cat([one.time for one in each if one.time is not None], 1).reshape(-1, 1)
        fixed = batch._replace(inputs={}).map_points(
            lambda v: v.expand(-1, frames, *v.shape[2:]).flatten(0, 1)[:, None]
        )
        outputs = self.operator(fixed._replace(inputs=inputs, time=time)).outputs
        return {name: values[:, 0].unflatten(0, (-1, frames)) for name, values in outputs.items()}

    def point_axes(self) -> dict[str, int]:
        """Of the inputs that take any number of points."""
        schema = self.operator.schema
        fields = {name: 1 + schema.has_frames(name) for name, each in schema.fields.items() if each.support.ndim}
        return fields | {GEOMETRY: 1} if self.widths else {}

    def traced(self) -> torch.export.ExportedProgram:
        example = {name: torch.ones(2, *shape, dtype=torch.float32) for name, shape in self.shapes.items()}
        sizes = {name: {0: torch.export.Dim.DYNAMIC} for name in example}
        for name, axis in self.point_axes().items():
            sizes[name][axis] = torch.export.Dim.DYNAMIC
        return torch.export.export(self.eval(), (example,), dynamic_shapes=(sizes,), strict=False)


def _shape(variable: Variable, grid: Grid) -> tuple[int, ...]:
    """A complex value is its real and imaginary parts, on a last axis."""
    return (*variable.shape(grid.shape), *[2] * variable.complex)


def _geometry_widths(box: Enclosure) -> dict[str, int]:
    features = feature_count(len(box.low), box.surface, box.boundaries, box.regions)
    distances = {f"distance:{name}": 1 for name in box.boundaries}
    return {"features": features, "places": len(box.low), "areas": 1, "volumes": 1} | distances


def mesh_inputs(surrogate: Surrogate, mesh: Mesh, fields: Mapping[str, Any] | None = None) -> dict[str, np.ndarray]:
    """A graph's float32 inputs for a mesh: its "geometry", and these `fields`, as `predict` takes them, on its points.

    The points are the nodes, followed by the cells' centres if an output sits on cells. The graph gives every field on
    all of them: keep the first `mesh.size` for one on nodes, the rest for one on cells, and `mesh.nodes_of(name)` for
    one on a boundary.
    """
    schema, found = surrogate.schema, {}
    if (box := schema.enclosure) is None:
        raise InputError("This model was trained on a grid, so its graph takes no mesh.")
    require_inside(mesh, box)
    for name, given in (fields or {}).items():
        require_choice("input", name, schema.fields)
        variable, framed = schema.fields[name], schema.has_frames(name)
        values = as_field(name, given, real=not variable.complex)
        if values.shape[1 + framed :] != (wanted := variable.shape(variable.support.points(mesh))):
            raise InputError(
                f"{name!r} has shape {values.shape}: give {wanted} for each sample{' and frame' * framed}."
            )
        spread = on_points(mesh, box, variable, inward(variable, as_tensor(np.asarray(values)), framed))
        found[name] = spread.reshape(*spread.shape[: 1 + framed], *_shape(variable, numbered(spread.shape[2])))
    nodes, samples = nodes_of(mesh, box), max(map(len, found.values()), default=1)
    found[GEOMETRY] = torch.cat([nodes[key][:, 0] for key in _geometry_widths(box)], dim=-1)
    return {k: v.float().expand(samples, *v.shape[1:]).contiguous().numpy(force=True) for k, v in found.items()}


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
    frames or as many as in training. A model on meshes takes any number of points, and `mesh_inputs` gives them.
    """
    require_extra("onnx", "Export", "onnx", "onnxscript")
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
        value.name, value.shape = (
            name,
            type(value.shape)(["sample", *(n if isinstance(n, int) else "point" for n in value.shape[1:])]),
        )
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
