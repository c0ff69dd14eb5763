"""What kind of model a data set calls for, and which frames of each input one of its passes reads."""

from dataclasses import replace

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import chunks
from fourierop.data.scattered import coordinate_names, holds_its_points
from fourierop.errors import InputError
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Enclosure, Schema, Variable
from fourierop.surrogate.meshes import bounds
from fourierop.surrogate.schedules import memory_for
from fourierop.training.recipe import Stepping

BOX_MARGIN = 0.03
ODD_SIZE = 8.0  # times the median mesh's


def schema_for(data: Dataset, stepping: Stepping | None = None) -> Schema:
    """The schema that reads all there is. `explicit` and `clockless` give leaner ones."""
    schema = replace(data.schema, enclosure=data.schema.enclosure or _enclosure(data))
    if not schema.outputs or not (schema.inputs or schema.time or (schema.enclosure and len(data.grids) > 1)):
        raise InputError(
            "Training needs an output, and an input field, a time, a parameter or a changing mesh to predict it from."
        )
    if isinstance(data, Trajectories):
        return _stepper(data, schema, stepping or Stepping())
    if not schema.forcing:
        return schema
    assert data.time is not None
    step, even = _spacing(data.time)
    if not even:
        raise InputError(
            "A model that reads whole schedules needs evenly spaced frames, the same in every run. Resample them, or "
            "train a time stepper (--trajectory), which takes uneven steps."
        )
    memory = memory_for(data.time.shape[1]) if data.output_frames else ()

    def read(name: str, variable: Variable) -> Variable:
        if not memory:
            return replace(variable, reads=(data.inputs | data.params)[name].shape[1])
        return replace(variable, reads=len(memory) + 1 + (variable.timing == "frames"), rest=_rest(data, name))

    inputs = schema.inputs | {name: read(name, variable) for name, variable in schema.forcing.items()}
    return replace(schema, inputs=inputs, time=bool(memory), step=step, memory=memory)


def is_implicit(schema: Schema) -> bool:
    """Whether a pass reads a schedule's value at the very frame that it predicts."""
    return any(each.reads > _explicit_reads(schema, each) for each in schema.forcing.values())


def explicit(schema: Schema) -> Schema:
    """Without that value: each acts from its own frame to the next."""
    forcing = {name: replace(each, reads=_explicit_reads(schema, each)) for name, each in schema.forcing.items()}
    return replace(schema, inputs=schema.inputs | forcing)


def clockless(schema: Schema) -> Schema:
    """A causal model that is not told the time, and so holds for schedules of any length."""
    return replace(schema, time=False) if schema.memory else schema


def _explicit_reads(schema: Schema, variable: Variable) -> int:
    return schema.history or (len(schema.memory) + 1 if schema.memory else variable.reads)


def _stepper(data: Trajectories, schema: Schema, stepping: Stepping) -> Schema:
    assert data.time is not None
    history, needed = stepping.history, 1 + stepping.strides * (stepping.history + stepping.ahead - 1)
    if data.time.shape[1] < needed:
        raise InputError(f"This time stepping needs runs of {needed} frames or more, not {data.time.shape[1]}.")
    steps = np.diff(data.time)
    if history + stepping.ahead > 2 and not np.allclose(steps, steps[:, :1], rtol=2e-3, atol=0):
        raise InputError("Reading or predicting several frames needs evenly spaced times. Set history and ahead to 1.")
    if schema.forcing and stepping.ahead * stepping.strides > 1:
        raise InputError(
            f"{next(iter(schema.forcing))!r} changes in time, and a pass over several frames would skip some of its "
            "values, or see them too early. Set ahead and strides to 1."
        )
    states = {name: replace(schema.outputs[name], role="input", timing=None, reads=history) for name in data.states}
    forcing = {name: replace(each, reads=history + (each.timing == "frames")) for name, each in schema.forcing.items()}
    step, even = _spacing(data.time)
    inputs, varies = states | schema.inputs | forcing, stepping.strides > 1 or not even
    return replace(schema, inputs=inputs, time=varies, history=history, ahead=stepping.ahead, step=step)


def _enclosure(data: Dataset) -> Enclosure | None:
    """A box with a margin about all the meshes, and the boundaries and regions that each of them names."""
    if not (meshes := [mesh for mesh in data.grids if isinstance(mesh, Mesh)]):
        return None
    if len({(mesh.dimension, mesh.surface) for mesh in meshes}) > 1:
        raise InputError("These meshes differ in their dimensions. Train on meshes of one kind.")
    lows, highs = (np.array(each) for each in zip(*map(bounds, meshes), strict=True))
    sizes = (highs - lows).max(axis=1)
    if (ratio := sizes / np.median(sizes))[odd := int(np.abs(np.log(ratio)).argmax())] > ODD_SIZE or ratio[
        odd
    ] < 1 / ODD_SIZE:
        name = meshes[odd].name or f"The mesh of sample {data.label(int((data.grid_of == odd).argmax()))}"
        raise InputError(f"{name} is {ratio[odd]:.3g} times as large as most. Give all in the same unit of length.")
    low, high = lows.min(axis=0), highs.max(axis=0)
    margin = BOX_MARGIN * np.maximum(high - low, 0.2 * (high - low).max())
    boundaries, regions = (
        tuple(name for name in getattr(meshes[0], kind) if all(name in getattr(mesh, kind) for mesh in meshes))
        for kind in ("boundaries", "regions")
    )
    parts = tuple(sorted({each.support.part for each in data.schema.outputs.values() if each.support.part}))
    places = tuple(coordinate_names(data.inputs)) if holds_its_points(data) else ()
    box = (tuple(each.tolist()) for each in (low - margin, high + margin))
    return Enclosure(next(box), next(box), float(sizes.min()), meshes[0].surface, boundaries, regions, parts, places)


def _spacing(times: np.ndarray) -> tuple[float, bool]:
    """The usual step, and whether all are that."""
    usual = float(np.median(steps := np.diff(times)))
    return usual, usual > 0 and bool(np.allclose(steps, usual, rtol=2e-3, atol=0))


def _rest(data: Dataset, name: str) -> float:
    """The value nearest zero within a schedule's range: no load, or the coldest inlet."""
    field, low, high = (data.inputs | data.params)[name], np.inf, -np.inf
    if field.dtype.kind == "c":
        return 0.0
    for runs in chunks(np.flatnonzero(data.grid_of == 0)[:256], int(np.prod(field.shape[1:]))):
        low, high = min(low, np.nanmin(values := field[runs])), max(high, np.nanmax(values))
    return float(np.clip(0, low, high))
