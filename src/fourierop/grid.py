"""Where the points are, and what the domain does at its ends."""

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fourierop.errors import InputError, require_choice

BOUNDARIES = ("periodic", "dirichlet", "neumann", "free")
PLACEMENTS = ("ends", "left", "centres")
POINT = "point"  # the name of an axis that only numbers scattered points
UNSORTED = "Coordinates must be finite and increase strictly: sort them, and the data with them."


@dataclass(frozen=True)
class Axis:
    """One direction of a grid: `points` points on [start, stop].

    `boundary` is "periodic", "dirichlet", "neumann", "free", or a pair that gives each end its own kind.
    `placement` is "ends" (both ends stored), "left" (i/n) or "centres"; it defaults to "left" on a periodic axis
    and to "ends" on any other. For uneven points, use `Axis.at`.
    """

    points: int
    start: float = 0.0
    stop: float = 1.0
    boundary: str | tuple[str, str] = "free"
    placement: str | None = None
    coordinates: tuple[float, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.points, numbers.Integral) or self.points < 2:
            raise InputError(f"An axis needs a whole number of points, at least 2, not {self.points!r}.")
        if not -math.inf < self.start < self.stop < math.inf:
            raise InputError(f"An axis needs a finite start below its stop, not {self.start} and {self.stop}.")
        ends = (self.boundary,) * 2 if isinstance(self.boundary, str) else tuple(self.boundary)
        for kind in ends:
            require_choice("boundary", kind, BOUNDARIES)
        if len(ends) != 2 or ends.count("periodic") == 1:
            raise InputError(f"Give one boundary kind, or a pair without 'periodic', not {self.boundary!r}.")
        usual = "left" if ends[0] == "periodic" else "ends"
        require_choice("placement", self.placement or usual, PLACEMENTS)
        # One spelling for each axis, so that equal axes compare and hash as equal.
        vars(self).update(
            points=int(self.points),
            start=float(self.start),
            stop=float(self.stop),
            boundary=ends[0] if ends[0] == ends[1] else ends,
            placement=(self.placement or usual) if self.coordinates is None else usual,
            coordinates=None if self.coordinates is None else self._checked(self.coordinates),
        )

    def _checked(self, coordinates: ArrayLike) -> tuple[float, ...]:
        x = np.asarray(coordinates, dtype=np.float64)
        if x.shape != (self.points,):
            raise InputError(f"The axis has {self.points} points but its coordinates have shape {x.shape}.")
        if not (np.diff(x) > 0).all():
            raise InputError(UNSORTED)
        if x[0] < self.start or x[-1] > self.stop:
            raise InputError(f"Coordinates run from {x[0]:g} to {x[-1]:g}, outside [{self.start:g}, {self.stop:g}].")
        return tuple(x.tolist())

    @classmethod
    def at(
        cls,
        coordinates: ArrayLike,
        boundary: str | tuple[str, str] = "free",
        extent: tuple[float, float] | None = None,
    ) -> Self:
        """The axis through these increasing coordinates; an even spacing is recognised as such.

        `extent` defaults to the first and last coordinate, plus one mean step on a periodic axis.
        """
        x = np.asarray(coordinates, dtype=np.float64)
        if x.ndim != 1 or x.size < 2:
            raise InputError(f"Coordinates must be a list of at least 2 numbers, not of shape {x.shape}.")
        step = (x[-1] - x[0]) / (x.size - 1)
        if not (np.diff(x) > 0).all():
            raise InputError(UNSORTED)
        start, stop = (x[0], x[-1] + step * (boundary == "periodic")) if extent is None else extent
        for placement in PLACEMENTS:
            even = cls(x.size, start, stop, boundary, placement)
            if np.abs(even.nodes - x).max() < 2e-3 * step:  # files round their coordinates
                return even
        return cls(x.size, start, stop, boundary, coordinates=tuple(x))

    @property
    def ends(self) -> tuple[str, str]:
        """The boundary kinds at `start` and at `stop`."""
        return (self.boundary, self.boundary) if isinstance(self.boundary, str) else self.boundary

    @property
    def periodic(self) -> bool:
        return self.boundary == "periodic"

    @property
    def even(self) -> bool:
        return self.coordinates is None

    @property
    def length(self) -> float:
        return self.stop - self.start

    @property
    def unit(self) -> np.ndarray:
        """The points as fractions of the length, in [0, 1]."""
        if self.coordinates is not None:
            return (np.array(self.coordinates) - self.start) / self.length
        if self.placement == "ends":
            return np.linspace(0.0, 1.0, self.points)
        return (np.arange(self.points) + 0.5 * (self.placement == "centres")) / self.points

    @property
    def nodes(self) -> np.ndarray:
        """The points' coordinates."""
        return self.start + self.length * self.unit if self.coordinates is None else np.array(self.coordinates)

    @property
    def distinct(self) -> int:
        """The number of points, without a stored duplicate of a periodic axis's first one."""
        return self.points - (self.periodic and self.stores(0) and self.stores(1))

    def stores(self, end: int) -> bool:
        """Whether a point lies on the start (0) or on the stop (1)."""
        if self.coordinates is not None:
            return self.coordinates[-end] == (self.stop if end else self.start)
        return self.placement == "ends" or (self.placement == "left" and not end)

    @property
    def weights(self) -> np.ndarray:
        """Quadrature weights that sum to 1: the share of the axis that is nearest to each point."""
        unit = self.unit
        low = (unit[0] + unit[-1] - 1) / 2 if self.periodic else 0.0
        return np.diff(np.concatenate([[low], (unit[1:] + unit[:-1]) / 2, [low + 1]]))

    def resized(self, points: int) -> Self:
        """The same interval with another number of points."""
        if points == self.points:
            return self
        if not self.even:
            raise InputError(
                f"This axis has {self.points} uneven points, so where {points} points sit is unknown. "
                "Pass a grid that holds their coordinates."
            )
        return replace(self, points=points)


class Grid:
    """A product of one to four named axes, in the order of the arrays' dimensions: `Grid(x=Axis(64), y=Axis(33))`."""

    def __init__(self, /, **axes: Axis) -> None:
        if not 1 <= len(axes) <= 4 or not all(isinstance(axis, Axis) for axis in axes.values()):
            raise InputError("A grid takes one to four named axes, as in Grid(x=Axis(64), y=Axis(33)).")
        self.names = tuple(axes)
        self.axes = tuple(axes.values())
        self.shape = tuple(axis.points for axis in self.axes)
        self.ndim = len(axes)
        self.size = math.prod(self.shape)
        self.scattered = self.names == (POINT,)  # input fields then hold the coordinates: see `data.scattered`
        self._hash = hash((self.names, self.axes))

    def __iter__(self) -> Iterator[Axis]:
        return iter(self.axes)

    def __getitem__(self, name: str) -> Axis:
        return self.axes[self.index(name)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and (self.names, self.axes) == (other.names, other.axes)

    def __hash__(self) -> int:
        return self._hash

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _hash=hash((state["names"], state["axes"])))  # each process hashes text otherwise

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}={axis}' for name, axis in self.items())})"

    def items(self) -> Iterator[tuple[str, Axis]]:
        return zip(self.names, self.axes, strict=True)

    def index(self, name: str) -> int:
        require_choice("axis", name, self.names)
        return self.names.index(name)

    def resized(self, shape: Sequence[int]) -> "Grid":
        """The same domain with other numbers of points."""
        if tuple(shape) == self.shape:
            return self
        if len(shape) != self.ndim:
            raise InputError(f"The grid has the axes {', '.join(self.names)}, which {tuple(shape)} does not match.")
        return Grid(**{name: axis.resized(n) for (name, axis), n in zip(self.items(), shape, strict=True)})

    def require_domain_of(self, trained: "Grid") -> None:
        if self.names != trained.names:
            raise InputError(f"Give the grid as a Grid with the axes {', '.join(trained.names)}.")
        for axis, (name, own) in zip(self, trained.items(), strict=True):
            same = max(abs(axis.start - own.start), abs(axis.stop - own.stop)) <= 1e-6 * own.length
            if not same or axis.boundary != own.boundary:
                raise InputError(
                    f"A model holds for its own domain only: axis {name!r} must run from {own.start:g} to "
                    f"{own.stop:g} with the boundary {own.boundary!r}. Its points may sit anywhere in that."
                )

    def mesh(self) -> tuple[np.ndarray, ...]:
        """Each axis's coordinate at every point, as arrays of the grid's shape."""
        return tuple(np.meshgrid(*(axis.nodes for axis in self), indexing="ij"))

    def weights(self) -> np.ndarray:
        """Quadrature weights of the grid's shape that sum to 1."""
        return np.asarray(math.prod(np.ix_(*(axis.weights for axis in self))))

    def to_json(self) -> list[dict[str, Any]]:
        return [{"name": name, **asdict(axis)} for name, axis in self.items()]

    @classmethod
    def from_json(cls, axes: Sequence[dict[str, Any]]) -> Self:
        return cls(**{axis["name"]: Axis(**{k: v for k, v in axis.items() if k != "name"}) for axis in axes})
