"""What each name stands for in a data set or a model: its role, its support, its shape and its place in time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

from fourierop.errors import InputError
from fourierop.support import CELLS, Support

Role = Literal["input", "parameter", "output"]
Timing = Literal["frames", "intervals"]


@dataclass(frozen=True)
class Variable:
    """`components` is 0 for a scalar. With a `timing` it has a value at each frame, or one from each to the next.

    One pass of a model `reads` so many frames of an input. A causal one takes it to be at `rest` before it starts.
    """

    role: Role
    support: Support
    components: int = 0
    complex: bool = False
    timing: Timing | None = None
    reads: int = 1
    rest: float = 0.0

    @property
    def channels(self) -> int:
        """Real numbers at a point. Each component's real part is followed by its imaginary one."""
        return max(1, self.components) * (1 + self.complex)

    def shape(self, points: Sequence[Any]) -> tuple[Any, ...]:
        """Of one frame of one sample as the user holds it, in a domain with these numbers of points."""
        return (*self.support.own(points), *[self.components] * (self.components > 0))


@dataclass(frozen=True)
class Enclosure:
    """What a model on meshes knows of their domain: a box about them all, and the least size that one had.

    It reads the named `boundaries` and `regions`, and has outputs on `parts` beside the nodes.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    smallest: float
    surface: bool = False
    boundaries: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    coordinates: tuple[str, ...] = ()  # the inputs that hold a cloud's points, and so stand for it

    @property
    def centres(self) -> bool:
        """Whether its points include the cells' centres, after the nodes."""
        return CELLS in self.parts


@dataclass(frozen=True)
class Schema:
    """The `inputs`, which include the parameters, and the `outputs`. `units` are by name, and may include "time".

    A time stepper reads `history` frames of its states, which are both inputs and outputs, and gives the next `ahead`.
    Its `time` is the step size, if that varied in training; `step` is the usual one. A causal model reads its timed
    inputs through running means that fade over `memory` frames.
    """

    inputs: dict[str, Variable]
    outputs: dict[str, Variable]
    time: bool = False
    mask: bool = False
    history: int = 0
    ahead: int = 1
    step: float | None = None
    memory: tuple[float, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    enclosure: Enclosure | None = None

    @cached_property
    def fields(self) -> dict[str, Variable]:
        return {name: each for name, each in self.inputs.items() if each.role == "input"}

    @cached_property
    def params(self) -> dict[str, Variable]:
        return {name: each for name, each in self.inputs.items() if each.role == "parameter"}

    @cached_property
    def states(self) -> list[str]:
        return [name for name in self.outputs if self.history and name in self.inputs]

    @cached_property
    def forcing(self) -> dict[str, Variable]:
        """The inputs and parameters that follow a schedule."""
        return {name: each for name, each in self.inputs.items() if each.timing}

    @property
    def out_channels(self) -> int:
        return self.ahead * sum(each.channels for each in self.outputs.values())

    def has_frames(self, name: str) -> bool:
        """Whether the user gives this input with a frame axis."""
        return bool(self.inputs[name].timing) or self.inputs[name].reads > 1

    def needs(self, name: str, frames: int) -> int:
        """The length of this input's schedule that so many frames take, counting those that a stepper is given."""
        reads = self.inputs[name].reads
        if self.history:
            return frames - self.history + reads - 1
        return frames + reads - len(self.memory) - 2 if self.memory else reads

    def require_inputs(self, data: "Schema") -> None:
        """A data set must hold each input in its shape and unit; a stepper's states are among its outputs."""
        for name, variable in self.inputs.items():
            ours, theirs = (self.outputs[name], data.outputs) if name in self.states else (variable, data.inputs)
            self._require(name, ours, theirs, data.units)

    def require_outputs(self, data: "Schema") -> None:
        for name, variable in self.outputs.items():
            self._require(name, variable, data.outputs, data.units)

    def _require(self, name: str, ours: Variable, theirs: Mapping[str, Variable], units: Mapping[str, str]) -> None:
        if name not in theirs:
            raise InputError(f"The data lacks the {ours.role} {name!r}; it has: {', '.join(theirs) or '(none)'}.")
        _require_alike(name, ours, theirs[name])
        if name in units and units[name] != self.units.get(name, units[name]):
            raise InputError(f"{name!r} is in {units[name]}, but the model's is in {self.units[name]}. Convert it.")

    @classmethod
    def from_json(cls, said: Mapping[str, Any]) -> Self:
        parts: dict[str, Any] = {
            role: {
                name: Variable(**each | {"support": Support(**each["support"])}) for name, each in said[role].items()
            }
            for role in ("inputs", "outputs")
        }
        if box := said.get("enclosure"):
            own: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in box.items()}
            parts["enclosure"] = Enclosure(**own)
        return cls(**{**said, **parts, "memory": tuple(said["memory"])})


def _require_alike(name: str, ours: Variable, theirs: Variable) -> None:
    if max(1, theirs.components) != max(1, ours.components):
        raise InputError(
            f"{name!r} has {theirs.components or 1} component(s), but the model's has {ours.components or 1}."
        )
    if theirs.support != ours.support:
        raise InputError(
            f"{name!r} lies on other axes, another face or another part than the model's. Give the same axes and face."
        )
    if theirs.complex and not ours.complex:
        raise InputError(f"{name!r} is complex, but the model's is real. Give its real part, or train anew.")
    if ours.role != "output" and bool(theirs.timing) != bool(ours.timing):
        said = ("is fixed", "changes in time")
        raise InputError(
            f"{name!r} {said[bool(theirs.timing)]} in the data, but the model's {said[bool(ours.timing)]}. "
            "Give it as in training."
        )
