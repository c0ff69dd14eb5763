"""One real number at each point of an output: a component, a magnitude, or a part of a complex value."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fourierop.io.writers.runs import positions
from fourierop.schema import Schema, Variable
from fourierop.view.viewer import Answer

_COMPLEX: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "amplitude": np.abs,
    "real part": np.real,
    "imaginary part": np.imag,
    "phase": lambda values: np.angle(values, deg=True),
}


class Series(NamedTuple):
    """A quantity's values, all of one shape. What is not known is None."""

    prediction: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    truth: np.ndarray | None = None
    difference: np.ndarray | None = None

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Series":
        prediction, *others = self
        assert prediction is not None
        rest = [None if each is None else function(each) for each in others]
        return Series(function(prediction), *(None if each is None or np.isnan(each).all() else each for each in rest))


class Quantity(NamedTuple):
    """Without a `component`, that of a vector is its magnitude."""

    output: str
    variable: Variable
    component: int | None = None
    part: str = ""

    @property
    def magnitude(self) -> bool:
        return self.variable.components > 0 and self.component is None

    @property
    def name(self) -> str:
        name = self.output if self.component is None else f"{self.output}[{self.component}]"
        return ", ".join(filter(None, [name, "magnitude" if self.magnitude else self.part]))

    def unit(self, units: Mapping[str, str]) -> str:
        return "°" if self.part == "phase" else units.get(self.output, "")

    def of(self, values: np.ndarray) -> np.ndarray:
        if self.magnitude:
            return np.linalg.norm(values, axis=-1)
        values = values if self.component is None else values[..., self.component]
        return _COMPLEX[self.part](values) if self.part else values

    def series(self, answer: Answer) -> Series:
        """As (frame, *points). Bands hold for components and for real and imaginary parts, not for their functions."""
        prediction, lower, upper, truth, difference = self.of(answer.values[self.output]), None, None, None, None
        if f"{self.output}_lower" in answer.values and not (self.magnitude or self.part in ("amplitude", "phase")):
            lower, upper = (self.of(answer.values[f"{self.output}_{side}"]) for side in ("lower", "upper"))
        if self.output in answer.truth:
            truth = self.of(answer.truth[self.output].reshape(-1, *answer.values[self.output].shape[1:]))
            difference = (prediction - truth + 180) % 360 - 180 if self.part == "phase" else prediction - truth
        return Series(prediction, lower, upper, truth, difference)

    def places(self, answer: Answer) -> dict[str, np.ndarray]:
        """The coordinates of its values, flattened in their order."""
        run = answer.run
        space = tuple(axis for axis in run.axes_of(self.variable) if axis not in ("sample", "time", "channel"))
        return positions(run.grid, space, self.variable.support.face_name(run.grid))


def quantities(schema: Schema) -> list[Quantity]:
    found = []
    for name, variable in schema.outputs.items():
        found += [Quantity(name, variable)] * (variable.components > 1)
        for component in range(variable.components) if variable.components else [None]:
            found += [Quantity(name, variable, component, part) for part in (_COMPLEX if variable.complex else [""])]
    return found


def nearest(places: Mapping[str, np.ndarray], point: Mapping[str, float]) -> int:
    """The number of the place that is nearest to the point, in the coordinates that both have."""
    return int(np.argmin(sum((line - point.get(name, line)) ** 2 for name, line in places.items())))
