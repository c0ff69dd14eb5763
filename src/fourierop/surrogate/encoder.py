"""From a batch in physical units to a network's channels and scalars."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.layers.filters import filtered, orders
from fourierop.mesh.geometry import feature_count
from fourierop.schema import Schema
from fourierop.surrogate.scale import Scale

REACH = 0.1  # the share of an axis over which an input on a face fades


@dataclass(frozen=True)
class Span:
    """The range of a time or a parameter, which maps to [0, 1]."""

    low: float
    high: float
    logarithmic: bool = False

    @classmethod
    def of_parameter(cls, low: float, high: float) -> Self:
        """One that spans decades enters by its logarithm."""
        return cls(low, high, logarithmic=0 < 10 * low <= high)

    def unit(self, values: Tensor) -> Tensor:
        if self.logarithmic:
            return (values / self.low).clamp(min=1e-30).log() / math.log(self.high / self.low)
        return (values - self.low) / ((self.high - self.low) or abs(self.low) or 1.0)


@dataclass(frozen=True)
class Encoder:
    """`spans` holds the time's, then each parameter's. `lifted` are the outputs whose walls differ between samples."""

    schema: Schema
    scales: dict[str, Scale]
    spans: list[Span]
    lifted: dict[str, Scale]
    position: list[bool]  # for each axis, whether the network is told where it is
    gates: bool  # whether scalars steer the modes, or are constant channels
    cosines: int  # time enters as this many cos(2π m t / period), if any
    period: float
    early: float = 1e-3  # the share of the time range that the logarithmic feature resolves
    filters: list[float] = field(default_factory=list)  # the widths of the input fields' local filters

    @property
    def names(self) -> list[str]:
        """The input field behind each of the leading channels."""
        counts = {name: v.reads * v.channels * (1 + bool(v.support.face)) for name, v in self.schema.fields.items()}
        return [name for name, count in counts.items() for _ in range(count)]

    @property
    def param_spans(self) -> dict[str, Span]:
        return dict(zip(self.schema.params, self.spans[self.schema.time :], strict=True))

    @property
    def field_channels(self) -> int:
        return (
            len(self.names)
            + sum(len(scale.size) for scale in self.lifted.values())
            + self.schema.mask
            + self._geometry_channels
        )

    @property
    def _geometry_channels(self) -> int:
        if (box := self.schema.enclosure) is None:
            return 0
        return feature_count(len(box.low), box.surface, box.boundaries, box.regions) + len(box.low) + 2

    @property
    def scalars(self) -> int:
        of_time = self.schema.time * (self.cosines or (3 if self.gates else 1))
        return of_time + sum(each.reads for each in self.schema.params.values())

    def channels(self, grid: Grid) -> int:
        """The network's input channels."""
        placed = sum(on * (1 + axis.periodic) for on, axis in zip(self.position, grid, strict=True))
        local = len(self.names) * len(self.filters) * len(orders(grid.ndim))
        return self.field_channels + local + placed + self.scalars * (not self.gates)

    def require_logarithms(self, batch: Batch) -> None:
        for name, logarithm in ((name, scale.logarithm) for name, scale in self.scales.items() if scale.logarithm):
            values = batch.inputs[name].detach()
            refused, counted = logarithm.refuses(values), batch.counted(values)
            if (refused := refused if counted is None else refused & counted).any():
                place = tuple(refused.nonzero()[0])
                value, allowed = float(values[place]), "of zero or more" if logarithm.shift else "above zero"
                raise InputError(
                    f"{name!r} is {value:.6g} in sample {batch.label(int(place[0]))}, but the model takes its "
                    f"logarithm. Give values {allowed}, or train anew with --transform {name}=none."
                )

    def fields(self, batch: Batch, lifts: Mapping[str, Tensor | float], dtype: torch.dtype) -> Tensor:
        """(sample, *points, field_channels), zero on masked cells. An input is repeated along axes that it lacks."""
        shape, pieces = (batch.like.shape[0], 1, *batch.grid.shape), []
        for name, variable in self.schema.fields.items():
            values = self.scales[name].standardised(batch.inputs[name]).to(dtype)
            values = values.movedim(1, -2).flatten(-2)[:, None] if variable.reads > 1 else values
            pieces.append(values if variable.support.whole else values.expand(*shape, -1))
            if face := variable.support.face:  # beside the wall it excites every mode, as a flux through it does
                pieces.append(pieces[-1] * constant(values, _beside, batch.grid, *face))
        for name, scale in self.lifted.items():
            pieces.append(scale.standardised(torch.as_tensor(lifts[name])).to(dtype).expand(*shape, len(scale.size)))
        if batch.mask is not None:
            pieces = [*map(batch.masked, pieces), batch.mask.to(dtype)]
        if nodes := batch.nodes:
            pieces += [
                each.to(dtype)
                for each in (nodes["features"], 2 * nodes["places"] - 1, nodes["areas"], nodes["volumes"])
            ]
        if not pieces:
            return batch.like.new_zeros((shape[0], *shape[2:], 0), dtype=dtype)
        return (pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=-1))[:, 0]

    def units(self, batch: Batch) -> Tensor | None:
        """(sample, scalar): the time, and each frame read of each parameter, within their spans and in float64."""
        given = [batch.time] * self.schema.time + [batch.inputs[name] for name in self.schema.params]
        units = [span.unit(v.flatten(1).double()) for span, v in zip(self.spans, given, strict=True) if v is not None]
        if self.schema.time and self.schema.memory:  # past the record, the start is taken to be forgotten
            units[0] = units[0].clamp(max=1)
        return None if not units else units[0] if len(units) == 1 else torch.cat(units, dim=-1)

    def for_network(self, batch: Batch, fields: Tensor, units: Tensor | None) -> tuple[Tensor, Tensor | None]:
        pieces = [fields]
        if self.filters and self.names:
            pieces.append(filtered(fields[..., : len(self.names)], batch.grid, tuple(self.filters)))
        if any(self.position):
            position = constant(fields, _position, batch.grid, tuple(self.position))
            pieces.append(position.expand(*fields.shape[:-1], -1))
        scalars = None if units is None else self._features(batch, units).to(fields.dtype)
        if scalars is not None and not self.gates:
            spread = scalars.reshape(-1, *[1] * batch.grid.ndim, self.scalars)
            pieces, scalars = [*pieces, spread.expand(*fields.shape[:-1], -1)], None
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, dim=-1), scalars

    def _features(self, batch: Batch, units: Tensor) -> Tensor:
        if self.cosines and batch.time is not None:
            frequencies = constant(units, np.arange, 1, self.cosines + 1) * (2 * math.pi / self.period)
            return torch.cat([(batch.time * frequencies).cos(), 2 * units[:, 1:] - 1], dim=-1)
        if not self.gates:
            return units
        if self.schema.time:  # roots and logarithms spread out the early times, when fine detail decays
            since = units[:, :1].clamp(min=0) + self.early
            units = torch.cat([units, since.sqrt(), 1 - since.log() / math.log(self.early)], dim=-1)
        return 2 * units - 1


def _position(grid: Grid, wanted: tuple[bool, ...]) -> np.ndarray:
    units = np.meshgrid(*(axis.unit for axis in grid), indexing="ij")
    channels: list[np.ndarray] = []
    for axis, unit, on in zip(grid, units, wanted, strict=True):
        if on:
            channels += [np.cos(2 * np.pi * unit), np.sin(2 * np.pi * unit)] if axis.periodic else [2 * unit - 1]
    return np.stack(channels, axis=-1)


def _beside(grid: Grid, dim: int, end: int) -> np.ndarray:
    return 2 * np.exp(-np.abs(grid.axes[dim].unit - end) / REACH).reshape(-1, *[1] * (grid.ndim - dim))
