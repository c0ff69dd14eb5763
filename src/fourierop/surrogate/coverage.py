"""What training saw, and how far a batch lies from it."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Axis, Grid
from fourierop.layers.constants import constant
from fourierop.physics.stencils import evaluate_often
from fourierop.surrogate import outlines
from fourierop.surrogate.operator import Operator

PROBES = {1: 128, 2: 24, 3: 8, 4: 5}  # points on each axis at which shapes are compared
COARSER = 1.7  # times the spacing of the training mesh with the fewest nodes
FAINT = 0.1  # of the usual size: a weaker input's share is taken of this
NEGLIGIBLE = 1e-3  # an error between levels that widens the bands, but is not worth a warning
ON_LEVEL = 1e-3  # of half an interval: a value this near to its end counts as that level
DRIFT = 0.1  # the share of a rollout's later input that may be the model's own error

Doubts = dict[tuple[str, str], tuple[float, str]]  # by kind and name: how far off it is, and a sentence


@dataclass(eq=False)
class Coverage:
    """`ranges[kind][name]` is what training saw of an "input", a "parameter" or the "time"; `limits` add a margin.

    `shapes` holds the inputs' mean, then their principal directions, on a few probe points. `usual` is the largest
    share of a held-out input that lay outside that span, and beyond `limit` an input counts as unfamiliar.
    Few runs span little, so then `spectrum` bounds the inputs' `amplitudes`, and `spectrum_limit` the share above it.
    `intervals` holds (low, high, error) where the error between two levels of the "time" or a parameter is unusual.
    `variances` are the inputs' along each principal direction; version 1 kept none.
    On meshes, a shape is unfamiliar beyond the distance `farthest`. Training's had `fewest_nodes` or more, and `box`
    holds the lowest and the highest familiar places, as fractions of the model's box.
    """

    ranges: dict[str, Any]
    limits: dict[str, Any]
    shapes: Tensor
    usual: float
    limit: float
    spectrum: list[float] = field(default_factory=list)
    spectrum_limit: float = 1.0
    intervals: dict[str, list[list[float]]] = field(default_factory=dict)
    variances: list[float] = field(default_factory=list)
    farthest: float = 0.0
    fewest_nodes: int = 0
    box: list[list[float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._spectrum = tuple(self.spectrum)
        self._intervals = {name: torch.tensor(each, dtype=torch.float64) for name, each in self.intervals.items()}

    def outside(self, probes: Tensor) -> Tensor:
        """For each sample, the share of its input that no combination of the training inputs explains."""
        shapes = self.shapes.to(probes)
        centred, directions = probes - shapes[0], shapes[1:]
        rest = torch.addmm(centred, torch.nn.functional.linear(centred, directions), directions, alpha=-1)
        return torch.linalg.vector_norm(rest, dim=1) / _size(centred)

    def shares(self, operator: Operator, batch: Batch) -> dict[str, Tensor]:
        """For each sample, the share of its input outside the "span", and above the "spectrum" if there is one."""
        probes = probed(operator, batch)
        found = {"span": self.outside(probes)}
        if self._spectrum:
            bound = constant(probes, np.array, self._spectrum)
            found["spectrum"] = excess(amplitudes(probes, operator.grid), bound, operator.grid)
        return found

    def remoteness(self, batch: Batch) -> Tensor:
        """For each mesh, its shape's distance from the training ones, which is above 1 where it is unfamiliar."""
        places = batch.nodes["places"]
        probes = outlines.moments(batch, places[:, 0, :, :0]).flatten(1)
        far = outlines.distances(probes, self.shapes, torch.tensor(self.variances), places.shape[-1])
        return far.to(places.device) / self.farthest

    @torch.no_grad()
    def _mesh_doubts(self, batch: Batch) -> Doubts:
        assert batch.schema.enclosure is not None
        extents, (low, high) = outlines.extents(batch), torch.tensor(self.box)
        counts, (lows, highs) = extents[:, 0], extents[:, 1:].chunk(2, dim=1)
        coarser = (self.fewest_nodes / counts) ** (1 / max(1, len(low) - batch.schema.enclosure.surface))
        beyond, remote = torch.maximum(low - lows, highs - high).amax(dim=1), self.remoteness(batch).cpu()
        checks = {
            "outline": (remote, 1, "has an unfamiliar shape: its distance from training's is {:.2f} times the limit."),
            "box": (beyond, 0, "leaves the box about the training meshes, by {:.1%} of that box's side."),
            "coarse": (coarser, COARSER, "is about {:.1f} times as coarse as the coarsest in training. Refine it."),
        }
        return {
            (kind, ""): (most, f"The mesh of sample {batch.label(int(values.argmax()))} {said.format(most)}")
            for kind, (values, limit, said) in checks.items()
            if (most := float(values.max())) > limit
        }

    def between(self, name: str, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each value's interval as (sample, 3), and how far inside it is: 1 half way, and 0 at its ends or beyond."""
        intervals, values = self._intervals[name].to(values.device), values.detach().double().contiguous()
        found = intervals[(torch.bucketize(values, intervals[:, 0].contiguous()) - 1).clamp(min=0)]
        low, high, _ = found.T
        inside = torch.minimum(values - low, high - values) - 1e-6 * values.abs()  # float32's rounding
        depth = 2 * inside / (high - low)
        return found, torch.where(depth > ON_LEVEL, depth, 0)

    def shape_limits(self, batch: Batch, number: int) -> dict[str, float]:
        """On the `shares` that a pass of this number reads, if any. Later states hold the model's own small errors."""
        if not batch.schema.fields or (number and not batch.schema.forcing.keys() & batch.schema.fields.keys()):
            return {}
        return {"span": self.limit + DRIFT * bool(number), "spectrum": self.spectrum_limit + DRIFT * bool(number)}

    def doubts(self, operator: Operator, batch: Batch, number: int = 0) -> Doubts:
        """Each way in which what a pass of this number reads is unlike training."""
        if not number:
            operator.encoder.require_logarithms(batch)
        found = self._mesh_doubts(batch) if batch.nodes and not number else {}
        for kind, limits in self.limits.items():
            for name, (low, high) in limits.items():
                given = batch.time if kind == "time" else batch.masked(batch.inputs[name], (low + high) / 2)
                assert given is not None
                values = given.numpy(force=True)
                if float(values.min()) < low or float(values.max()) > high:
                    place = np.unravel_index(np.maximum(low - values, values - high).argmax(), values.shape)
                    said = "{!r} is {:.6g} in sample {}, but training saw {:.6g} to {:.6g}.".format(
                        name, float(values[place]), batch.label(int(place[0])), *self.ranges[kind][name]
                    )
                    if kind == "parameter" and operator.encoder.param_spans[name].logarithmic and values.min() <= 0:
                        said += " The model takes its logarithm, so at zero or below the answer means nothing."
                    found[kind, name] = float(max(low - values[place], values[place] - high)), said
        for name in self.intervals:
            intervals, depth = self.between(name, asked := scalar(batch, name))
            if (errors := intervals[:, 2] * (depth > 0)).max() > NEGLIGIBLE:
                row = int(errors.argmax())
                found["levels", name] = (
                    float(errors[row]),
                    (
                        "{!r} is {:.6g} in sample {}, between the levels {:.6g} and {:.6g} that training saw. The data "
                        "cannot tell what happens there, and the relative error may be {:.2g}. Add data in between."
                    ).format(name, asked[row].item(), batch.label(row), *intervals[row].tolist()),
                )
        if most := self.shape_limits(batch, number):
            with torch.inference_mode():
                measured = self.shares(operator, batch)
            for kind, shares in ((kind, each.numpy(force=True)) for kind, each in measured.items()):
                if shares.max() > most[kind]:
                    where = (
                        f"outside the span of the training inputs, against at most {self.usual:.0%} for runs that "
                        "were held out."
                        if kind == "span"
                        else "at wavenumbers where the training inputs had next to nothing."
                    )
                    found["shape", ""] = (
                        float(shares.max()),
                        (
                            f"The input of sample {batch.label(int(shares.argmax()))} has an unfamiliar shape: "
                            f"{shares.max():.0%} of it lies {where}"
                        ),
                    )
                    break
        return found


def worst(one: Doubts, other: Doubts) -> Doubts:
    return one | {key: doubt for key, doubt in other.items() if key not in one or doubt[0] > one[key][0]}


def scalar(batch: Batch, name: str) -> Tensor:
    """(sample,): the "time", or a parameter's latest value."""
    return (batch.time if name == "time" and batch.time is not None else batch.inputs[name]).flatten(1)[:, -1]


def amplitudes(probes: Tensor, grid: Grid) -> Tensor:
    """(sample, axis × channel × wavenumber): the spectrum along each axis, as shares of the input's size."""
    shape = [min(points, PROBES[grid.ndim]) for points in grid.shape]
    fields, spectra = (probes / _size(probes)[:, None]).reshape(len(probes), *shape, -1), []
    for dim, axis in enumerate(grid, 1):
        lines = fields.movedim(dim, -1).reshape(len(probes), -1, fields.shape[-1], shape[dim - 1])
        waves = (lines @ constant(lines, _waves, shape[dim - 1], axis.periodic)).unflatten(-1, (-1, 1 + axis.periodic))
        spectra.append(torch.linalg.vector_norm(waves, dim=(1, -1)).flatten(1))
    return torch.cat(spectra, dim=1)


def excess(amplitudes: Tensor, bound: Tensor, grid: Grid) -> Tensor:
    """(sample,): the share of an input above the `bound`, along the axis where that is largest."""
    counts = [_wavenumbers(min(axis.points, PROBES[grid.ndim]), axis.periodic) for axis in grid]
    parts = (amplitudes - bound).clamp(min=0).split([n * (len(bound) // sum(counts)) for n in counts], dim=1)
    return torch.stack([torch.linalg.vector_norm(part, dim=1) for part in parts]).amax(dim=0)


def probed(operator: Operator, batch: Batch) -> Tensor:
    """The standardised inputs as (sample, probe): the same places on any grid."""
    fields, grid = operator.encode(batch)[1], batch.grid
    if batch.nodes:
        return outlines.moments(batch, fields[..., : len(operator.encoder.names)]).flatten(1)
    if grid.scattered:  # no two samples need share a point
        return torch.cat([fields.mean(1), fields.std(1)], dim=1)
    if grid != operator.grid:
        for dim, (axis, own) in enumerate(zip(grid, operator.grid, strict=True), 1):
            fields = evaluate_often(fields, dim, axis, probe_places(own, grid.ndim))
    elif max(grid.shape) > PROBES[grid.ndim]:
        index = constant(fields.new_empty(0, dtype=torch.int64), _probe_cells, grid)
        fields = fields.flatten(1, -2).index_select(1, index)
    return fields.flatten(1)


def _size(probes: Tensor) -> Tensor:
    return torch.linalg.vector_norm(probes, dim=1).clamp(min=FAINT * probes.shape[1] ** 0.5 + 1e-30)


def _wavenumbers(points: int, periodic: bool) -> int:
    return points // 2 + 1 if periodic else points


def _waves(points: int, periodic: bool) -> np.ndarray:
    """An orthonormal transform, (point, wave): a cosine for each wavenumber, and a sine beside it if periodic."""
    if not periodic:
        return fft.dct(np.eye(points), norm="ortho")
    waves = fft.rfft(np.eye(points))
    return (waves / np.linalg.norm(waves, axis=0) * np.where(np.abs(waves.imag).max(0) > 1e-9, 2**0.5, 1)).view(float)


def _probe_points(axis: Axis, dimensions: int) -> np.ndarray:
    return np.linspace(0, axis.points - 1, min(axis.points, PROBES[dimensions])).round().astype(int)


@lru_cache(maxsize=32)
def probe_places(axis: Axis, dimensions: int) -> tuple[float, ...]:
    return tuple(axis.nodes[_probe_points(axis, dimensions)].tolist())


def _probe_cells(grid: Grid) -> np.ndarray:
    return np.ravel_multi_index(np.ix_(*(_probe_points(axis, grid.ndim) for axis in grid)), grid.shape).ravel()
