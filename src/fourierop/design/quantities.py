"""Objectives and constraints from text, such as "max(T)<=350". The text is parsed, and never run."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fourierop.design.space import Values
from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.io.units import conversion
from fourierop.mesh.mesh import CELLS, Mesh
from fourierop.schema import Schema, Variable

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True, eq=False)
class Quantity:
    """One number for each sample: a scalar, or a field's "max", "min" or "mean" over its points and frames.

    `weights` are (sample or 1, point), and zero on masked cells.
    """

    text: str
    name: str
    reduction: str
    magnitude: bool
    component: int | None
    variable: Variable
    weights: Tensor

    @classmethod
    def parse(cls, text: str, schema: Schema, grid: Grid, mask: np.ndarray | None) -> Self:
        variables, text = schema.inputs | schema.outputs, text.strip()
        reduction, name = _unwrapped(text, "max|min|mean") if text not in variables else ("", text)
        magnitude, name = _unwrapped(name, "abs") if name not in variables else ("", name)
        component = None
        if name not in variables and (match := re.fullmatch(r"(.+):(\d+)", name)):
            name, component = match[1], int(match[2])
        if name not in variables:
            raise InputError(
                f"Cannot read {text!r}. Write a number's NAME, or max(NAME), min(NAME), mean(NAME) or max(abs(NAME)) "
                f"for a field. The model has: {', '.join(variables)}."
            )
        variable = variables[name]
        if component is not None:
            require_choice(f"component of {name}", component, range(variable.components))
        if not reduction and (variable.support.ndim or variable.timing):
            raise InputError(f"{name!r} has many values. Write max({text}), min({text}) or mean({text}).")
        if not magnitude and (variable.complex or (variable.components > 1 and component is None)):
            other = f", or one component as {name}:0" * (not variable.complex)
            raise InputError(f"{name!r} is a vector or complex. Take its magnitude as abs({name}){other}.")
        weights = _weights(variable, grid).reshape(1, -1)
        if mask is not None and variable.support.whole:
            weights = weights * mask.reshape(-1, weights.size)
        return cls(text, name, reduction, bool(magnitude), component, variable, torch.tensor(weights))

    @property
    def heading(self) -> str:
        return re.sub(r"\W+", "_", self.text).strip("_")

    def __call__(self, values: Values) -> Tensor:
        each = values[self.name]
        each = each.reshape(len(each), -1, self.weights.shape[1], max(1, self.variable.components))
        each = each if self.component is None else each[..., self.component, None]
        each = torch.linalg.vector_norm(each, dim=-1) if self.magnitude else each[..., 0]
        weights = self.weights[:, None].expand(each.shape).flatten(1)
        each, kept = each.flatten(1).double(), weights > 0
        if self.reduction == "max":
            return each.where(kept, -math.inf).amax(dim=1)
        if self.reduction == "min":
            return each.where(kept, math.inf).amin(dim=1)
        return (each.where(kept, 0) * weights).sum(dim=1) / weights.sum(dim=1)


@dataclass(frozen=True)
class Constraint:
    """`sign` is 1 for an upper `limit`, and -1 for a lower one."""

    quantity: Quantity
    sign: int
    limit: float

    @classmethod
    def parse(cls, text: str, schema: Schema, grid: Grid, mask: np.ndarray | None) -> Self:
        if not (match := re.fullmatch(r"([^<>]+)([<>])=?([^<>]+)", text)):
            raise InputError(f"A constraint has one limit, as in 'max(T)<=350' or 'lift>=2', not {text!r}.")
        quantity = Quantity.parse(match[1], schema, grid, mask)
        return cls(quantity, 1 if match[2] == "<" else -1, number(match[3], quantity.name, schema))

    def __call__(self, values: Values) -> Tensor:
        return self.sign * (self.quantity(values) - self.limit)


def number(text: str, name: str, schema: Schema) -> float:
    """A value of `name` in the model's unit, from a number and perhaps a unit: "80 degC"."""
    match = re.fullmatch(rf"({NUMBER})\s*((?:[^\W\d_]|[°%]|1/).*)?", text.strip())
    if not match or not math.isfinite(value := float(match[1])):
        raise InputError(f"{text!r} is no value for {name!r}. Give a number, and its unit if you wish.")
    unit, ours = match[2], schema.units.get(name)
    if not unit or unit == ours:
        return value
    if not ours:
        raise InputError(f"The model knows no unit for {name!r}. Give {text!r} as a bare number, as in its data.")
    try:
        scale, offset = conversion(unit, ours)
    except ValueError:
        raise InputError(f"{name!r} is in {ours}, to which {unit!r} cannot be converted. Correct the unit.") from None
    return value * scale + offset


def _unwrapped(text: str, functions: str) -> tuple[str, str]:
    match = re.fullmatch(rf"({functions})\s*\((.+)\)", text)
    return (match[1], match[2].strip()) if match else ("", text)


def _weights(variable: Variable, grid: Grid) -> np.ndarray:
    """Shares of the length, area or volume. A cloud's points, and the nodes of a mesh's boundary, count alike."""
    support = variable.support
    if (own := support.grid(grid)) is None:
        return np.ones(1)
    if isinstance(grid, Mesh) and support.part in (None, CELLS):
        return np.asarray(grid.cell_volumes if support.part else grid.weights(), np.float64)
    return np.ones(support.points(grid)) if grid.scattered else own.weights()
