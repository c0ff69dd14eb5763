"""Cases as tensors: what every model takes and gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourierop.grid import Grid
from fourierop.schema import Schema, Variable


class Batch(NamedTuple):
    """Named tensors in physical units, each (sample, frame, *points, channel) with length 1 on the axes that it lacks.

    So all broadcast against one another, parameters too. `outputs` hold the truth or a model's answer. `time` is
    (sample, frame). `mask`, (sample, 1, *points, 1), is true on the cells that count. `labels` name the samples.
    On meshes, `grid` only numbers the points, and `nodes` holds their geometry, in which padding has no weight.
    """

    schema: Schema
    grid: Grid
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    time: Tensor | None = None
    mask: Tensor | None = None
    labels: np.ndarray | None = None
    nodes: dict[str, Tensor] = {}  # noqa: RUF012

    @property
    def like(self) -> Tensor:
        """One of its tensors, for the number of samples and the device."""
        return self.tensors()[0]

    def tensors(self) -> list[Tensor]:
        return [
            t
            for t in (*self.inputs.values(), self.time, self.mask, *self.nodes.values(), *self.outputs.values())
            if t is not None
        ]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """With every tensor changed, which may move the samples, and so without labels."""
        time = None if self.time is None else change(self.time)
        return self.map_points(change)._replace(time=time, labels=None)

    def map_points(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """With every tensor changed but the time, which has no axes of points."""
        named = (self.inputs, self.outputs, self.nodes)
        inputs, outputs, nodes = ({name: change(t) for name, t in each.items()} for each in named)
        mask = None if self.mask is None else change(self.mask)
        return self._replace(inputs=inputs, outputs=outputs, mask=mask, nodes=nodes)

    def on(self, name: str) -> "Batch":
        """For the norms of this output: with the weights of the part of the mesh that it sits on."""
        part = self.schema.outputs[name].support.part
        return self if part is None else self._replace(nodes=self.nodes | {"weights:": self.nodes[f"weights:{part}"]})

    def counted(self, values: Tensor) -> Tensor | None:
        """Where these values count, if not everywhere: off the mask, or where a mesh gives them weight."""
        return self.nodes["weights:"] > 0 if self.nodes and values.shape[2] > 1 else self.mask_of(values)

    def rows(self, index: slice) -> "Batch":
        return self.map(lambda values: values[index])._replace(
            labels=None if self.labels is None else self.labels[index]
        )

    def label(self, row: int) -> str:
        return str(row if self.labels is None else self.labels[row])

    def mask_of(self, values: Tensor) -> Tensor | None:
        """The mask, if there is one and these values fill the domain."""
        return self.mask if self.mask is not None and values.shape[2:-1] == self.grid.shape else None

    def masked(self, values: Tensor, fill: Tensor | float = 0.0) -> Tensor:
        """With `fill` on the cells that do not count, which may hold anything."""
        return values if (mask := self.mask_of(values)) is None else torch.where(mask, values, fill)

    def spread(self, numbers: Tensor) -> Tensor:
        """(sample[, frame]) in the shape of a parameter."""
        return numbers.reshape(numbers.shape[0], -1, *[1] * (self.grid.ndim + 1))


Model = Callable[[Batch], Batch]


def as_tensor(values: np.ndarray) -> Tensor:
    """In a floating type that holds the values, and in the byte order and strides that torch takes."""
    wide = values.dtype.itemsize > {"f": 4, "c": 8}.get(values.dtype.kind, 2)
    dtype = np.result_type(np.float64 if wide else np.float32, np.complex64 if values.dtype.kind == "c" else np.float32)
    values = np.asarray(values, dtype, order="C")
    return torch.from_numpy(values if values.flags.writeable and min(values.strides) >= 0 else values.copy())


def inward(variable: Variable, values: Tensor, framed: bool) -> Tensor:
    """From the user's (sample[, frame], *own points[, component]) to a batch's shape."""
    lead, support = 1 + framed, variable.support
    points = support.spread(values.shape[lead : lead + support.ndim])
    if variable.complex:
        values = torch.stack([values.real, values.imag if values.is_complex() else torch.zeros_like(values)], dim=-1)
    return values.reshape(values.shape[0], values.shape[1] if framed else 1, *points, variable.channels)


def outward(variable: Variable, values: Tensor, framed: bool) -> Tensor:
    """The inverse of `inward`."""
    if variable.complex:
        values = torch.complex(values[..., 0::2], values[..., 1::2])
    return values.reshape(*values.shape[: 1 + framed], *variable.shape(values.shape[2:-1]))
