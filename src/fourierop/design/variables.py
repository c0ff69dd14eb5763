"""What a search may change, in coordinates that keep it where training was."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fourierop.data.dataset import Dataset
from fourierop.data.fields import is_shared
from fourierop.data.scattered import coordinate_names
from fourierop.errors import InputError
from fourierop.surrogate.encoder import Span
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training.principal import principal

MOST_SHAPES, MOST_RUNS, MOST_VALUES = 128, 2048, 1 << 24
MARGIN = 0.1  # of a coordinate's range in training
EDGE = math.sqrt(3)  # of an even distribution with unit variance
NEIGHBOURS = 4  # for each dimension of a cloud


@dataclass(frozen=True)
class Free:
    """The limits of an input field, a parameter or the time. The range that training saw always holds as well.

    A field's `low` and `high` may be arrays; equal values pin a point. Its `mean` over the domain is met exactly.
    `smoothness` times the mean of its squared gradient is added to the objective. A schedule's mean is over
    time too, and its gradient is that in time. A complex field's bounds hold for its real and imaginary parts.
    """

    low: Any = -math.inf
    high: Any = math.inf
    mean: float | None = None
    smoothness: float = 0.0


class Number:
    """A parameter or the time. Like a `Shape`, it maps coordinates (design, size) of about unit variance to values."""

    def __init__(self, name: str, free: Free, trained: list[float]) -> None:
        if free.mean is not None or free.smoothness:
            raise InputError(f"{name!r} is one number, so it has no mean or smoothness. Give it bounds alone.")
        low, high = map(float, _bounds(name, free, trained, ()))
        self.span = Span.of_parameter(low, high)
        self.box = torch.tensor([[-EDGE], [EDGE]], dtype=torch.float64)
        self._unasked = (low != free.low, high != free.high)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        return torch.tensor(EDGE * (2 * (rng.permutation(count) + rng.random(count)) / count - 1))[:, None]

    def value(self, place: Tensor) -> Tensor:
        share, low, high = (place[:, 0] / EDGE + 1) / 2, self.span.low, self.span.high
        return low * (high / low) ** share if self.span.logarithmic else low + (high - low) * share

    def penalty(self, values: Tensor) -> Tensor:
        return torch.zeros_like(values)

    def excess(self, place: Tensor) -> Tensor:
        return place[:, :0]

    def at_edge(self, place: Tensor) -> bool:
        return any(
            unasked and side * place[0] > 0.999 * EDGE for side, unasked in zip((-1, 1), self._unasked, strict=True)
        )


class Timeline(NamedTuple):
    """A schedule's `length` in values, `step` apart. The model reads the first `free`; the last is then held."""

    length: int
    free: int
    step: float


class Basis(NamedTuple):
    """A frame's values are `centre` plus coordinates times `components`, which are (frame or 1, coordinate, value).

    Training has `seen` such coordinates. They stay within the `box`, and their squared norm within `reach`.
    """

    centre: Tensor
    components: Tensor
    seen: Tensor
    box: Tensor
    reach: float


class Shape:
    """A field or a schedule, cut off at its bounds. Each frame has its own coordinates in a `Basis`."""

    def __init__(
        self, name: str, free: Free, surrogate: Surrogate, data: Dataset | None, timeline: Timeline | None = None
    ) -> None:
        self.free, self.timeline, self.variable = free, timeline, (variable := surrogate.schema.inputs[name])
        grid = data.grid if isinstance(data, Dataset) else surrogate.grid
        self.grid, (length, self.count, _) = variable.support.grid(grid), timeline or (1, 1, 0)
        self.frames = np.arange(length).clip(max=self.count - 1)
        self.shape = (*[length] * bool(timeline), *variable.shape(grid.shape))
        bounds = _bounds(name, free, surrogate.coverage.ranges[variable.role][name], self.shape)
        self.low, self.high = (
            torch.tensor(bound).flatten().repeat_interleave(1 + variable.complex) for bound in bounds
        )
        # A cloud's numbering says nothing of where its points are, so they all count alike.
        points = np.ones(1) if self.grid is None or grid.scattered else self.grid.weights().ravel()
        weights = np.tile(np.repeat(points, len(self.low) // (length * len(points))), length)
        self.weights = torch.tensor(weights / weights.sum())
        least, most = (float(self.weights @ bound) for bound in (self.low, self.high))
        if free.mean is not None and variable.complex:
            raise InputError(f"{name!r} is complex, so its mean cannot be set here. State that as a constraint.")
        if free.mean is not None and not least <= free.mean <= most:
            raise InputError(f"The bounds of {name!r} allow a mean from {least:.4g} to {most:.4g}, not {free.mean}.")
        if not 0 <= free.smoothness < math.inf:
            raise InputError(f"The smoothness of {name!r} is a weight, zero or more, not {free.smoothness}.")
        self.cloud = None
        if variable.role == "parameter":
            self.basis = _between(self.low, self.high)
        else:
            if not isinstance(data, Dataset) or name not in data.inputs | data.outputs:
                raise InputError(
                    f"To vary the field {name!r}, pass the training runs as `data`: they show the shapes it knows."
                )
            self.basis = _principal(name, surrogate, data)
            self.cloud = _cloud_stencils(name, data) if free.smoothness and grid.scattered and not timeline else None
        self.box = self.basis.box.repeat(1, self.count)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """Frames that training saw, each held for a while."""
        picks = np.stack([np.resize(rng.permutation(len(self.basis.seen)), count) for _ in range(self.count)], axis=1)
        held = np.arange(self.count) // rng.integers(1, self.count + 1, (count, 1))
        return self.basis.seen[np.take_along_axis(picks, held, axis=1)].flatten(1)

    def value(self, place: Tensor) -> Tensor:
        values = self._real(place)
        values = torch.complex(values[:, 0::2], values[:, 1::2]) if self.variable.complex else values
        return values.unflatten(1, self.shape)

    def _real(self, place: Tensor) -> Tensor:
        coordinates = place.unflatten(1, (self.count, -1))[:, self.frames]
        raw = (self.basis.centre + torch.einsum("dfc,fcv->dfv", coordinates, self.basis.components)).flatten(1)
        if self.free.mean is not None:
            raw = raw + self._shift(raw, self.free.mean)
        return raw.clamp(self.low, self.high)

    def _shift(self, raw: Tensor, mean: float) -> Tensor:
        """The constant that gives the cut-off field its mean: by bisection, then a Newton step for the gradient."""
        with torch.no_grad():
            low, high = (self.low - raw).amin(1, True), (self.high - raw).amax(1, True)
            for _ in range(24):
                shift = (low + high) / 2
                short = (raw + shift).clamp(self.low, self.high) @ self.weights[:, None] < mean
                low, high = torch.where(short, shift, low), torch.where(short, high, shift)
            loose = ((self.low < raw + shift) & (raw + shift < self.high)).double() @ self.weights[:, None]
        missing = mean - (raw + shift).clamp(self.low, self.high) @ self.weights[:, None]
        return shift + missing / torch.where(loose > 0, loose, 1)

    def penalty(self, values: Tensor) -> Tensor:
        values = torch.view_as_real(values) * 2**0.5 if self.variable.complex else values  # the mean of |z|²
        if self.timeline:
            rates = values.diff(dim=1).flatten(1) / self.timeline.step
            return self.free.smoothness * rates.square().sum(dim=1) / max(1, rates.shape[1])
        if self.cloud is not None:
            near, weights = self.cloud
            gradients = torch.einsum("pan,dpn...->dpa...", weights, values[:, near[:, 1:]] - values[:, near[:, :1]])
            return self.free.smoothness * gradients.square().sum(dim=2).flatten(1).mean(dim=1)
        total = values.new_zeros(len(values))
        for dim, axis in enumerate(self.grid if self.grid and self.free.smoothness else (), 1):
            line, nodes = values.movedim(dim, -1)[..., : axis.distinct], axis.nodes[: axis.distinct]
            if axis.periodic:
                line, nodes = torch.cat([line, line[..., :1]], dim=-1), np.append(nodes, nodes[0] + axis.length)
            steps = torch.tensor(np.diff(nodes))
            total = total + (line.diff() ** 2 / steps).sum(dim=-1).reshape(len(values), -1).mean(dim=1) / steps.sum()
        return self.free.smoothness * total

    def excess(self, place: Tensor) -> Tensor:
        return place.unflatten(1, (self.count, -1)).square().sum(dim=2) / self.basis.reach - 1

    def at_edge(self, place: Tensor) -> bool:
        """On the limit of the norm or of a coordinate, or cut off by training's range where the bounds allow more."""
        slack = 0.01 * float(self.high.max() - self.low.min())
        values, low, high = (
            each.reshape(*self.shape, -1).movedim(-1, 0).numpy()
            for each in (self._real(place[None]), self.low, self.high)
        )
        lowest, highest = values <= low + 1e-6 * slack, values >= high - 1e-6 * slack
        cut = (lowest & (self.free.low < low - slack)) | (highest & (self.free.high > high + slack))
        boxed = self.variable.role != "parameter" and (place == self.box).any()  # a parameter's box is its bounds
        return bool(cut.any() or (self.excess(place[None]) > -0.05).any() or boxed)


def _between(low: Tensor, high: Tensor) -> Basis:
    """A number at each frame. It stops just inside its bounds, as it would have no gradient past them."""
    edges = torch.linspace(-EDGE, EDGE, 33, dtype=torch.float64)[:, None]
    halves = (1 - 1e-9) * (high - low) / 2
    return Basis((low + high)[:, None] / 2, halves[:, None, None] / EDGE, edges, edges[[0, -1]], math.inf)


def _principal(name: str, surrogate: Surrogate, data: Dataset) -> Basis:
    """The training fields' mean and principal components, over all their frames, in about the range that they had."""
    field, variable = (data.outputs | data.inputs)[name], (data.schema.outputs | data.schema.inputs)[name]
    frames, size = field.shape[1] if variable.timing else 1, math.prod(variable.shape(data.grid.shape))
    own = np.flatnonzero(data.grid_of == 0)
    count = min(len(own) * frames, MOST_RUNS, max(32, MOST_VALUES // size))
    samples, frame = np.divmod(np.linspace(0, len(own) * frames - 1, count).astype(int), frames)
    values = field[own[samples], frame] if variable.timing else field[own[samples]]
    values = np.array(values, np.complex128 if surrogate.schema.inputs[name].complex else np.float64)
    if variable.support.whole and (mask := data.mask_of(own[samples])) is not None:
        values[~mask] = values[mask].mean(axis=0)
    runs = torch.tensor(values.reshape(count, -1).view(np.float64))
    centred = runs - (centre := runs.mean(dim=0))
    sizes = torch.tensor(surrogate.operator.encoder.scales[name].size)  # components may differ in their units
    scores = principal((centred.unflatten(1, (-1, len(sizes))) / sizes).flatten(1), MOST_SHAPES, 3e-5).scores.flip(1)
    scores = scores / scores.square().mean(dim=0).sqrt()
    if not scores.shape[1]:
        raise InputError(f"{name!r} is the same in every run, so the model cannot tell what a change in it does.")
    low, high = scores.aminmax(dim=0)
    box = torch.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)])
    return Basis(centre, (scores.T @ centred / count)[None], scores, box, float(scores.square().sum(dim=1).max()))


def _cloud_stencils(name: str, data: Dataset) -> tuple[Tensor, Tensor]:
    """Each point with its neighbours, and the weights (point, axis, neighbour) of a least-squares gradient there."""
    names, first = coordinate_names(data.inputs), np.zeros(1, int)
    fields = [data.inputs[each] for each in names]
    if not names or not all(is_shared(each) for each in [*fields, data.mask] if each is not None):
        raise InputError(
            f"The smoothness of {name!r} needs the same points in every run, with their coordinates among the inputs. "
            "Leave it out: the design still keeps to the shapes of the training fields."
        )
    mask = data.mask_of(first)
    kept = np.arange(data.grid.size) if mask is None else np.flatnonzero(mask)
    points = np.column_stack([field[first][0] for field in fields]).astype(np.float64)[kept]
    count = min(len(points), 1 + NEIGHBOURS * points.shape[1])
    near = KDTree(points).query(points, range(1, count + 1))[1]
    return torch.tensor(kept[near]), torch.tensor(np.linalg.pinv(points[near[:, 1:]] - points[near[:, :1]], 1e-4))


def _bounds(name: str, free: Free, trained: list[float], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = (np.broadcast_to(np.asarray(bound, np.float64), shape) for bound in (free.low, free.high))
    except (TypeError, ValueError) as error:
        raise InputError(f"Each bound of {name!r} must be a number{f', or of shape {shape}' * bool(shape)}.") from error
    if not (low <= high).all():
        raise InputError(f"The lower bound of {name!r} must not lie above its upper bound, and neither may be NaN.")
    if (low > trained[1]).any() or (high < trained[0]).any():
        raise InputError(
            f"The bounds of {name!r} lie outside what training saw, {trained[0]:.4g} to {trained[1]:.4g}. "
            "Train on runs that cover them."
        )
    return np.maximum(low, trained[0]), np.minimum(high, trained[1])
