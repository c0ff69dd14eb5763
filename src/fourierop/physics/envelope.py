"""A user's own factor on an output, written as arithmetic so that a model file can hold it without holding code."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.schema import Schema

FUNCTIONS = {name: getattr(torch, name) for name in ("sin", "cos", "tanh", "exp", "log", "sqrt", "abs")}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
LONGEST = 500


def variables(batch: Batch) -> dict[str, Tensor]:
    """Coordinates, parameters and the time "t" in float64, in shapes that broadcast against an output."""
    like = batch.like.new_empty(0, dtype=torch.float64)
    found = {name: batch.inputs[name][:, -1:] for name in batch.schema.params}
    found |= {} if batch.time is None else {"t": batch.spread(batch.time)}
    if (box := batch.schema.enclosure) is not None:
        places = batch.nodes["places"].double() * constant(like, np.subtract, box.high, box.low) + constant(
            like, np.array, box.low
        )
        return found | dict(zip(coordinate_names(batch.schema, batch.grid), places.split(1, dim=-1), strict=True))
    return found | {name: constant(like, _line, batch.grid, dim) for dim, name in enumerate(batch.grid.names)}


def coordinate_names(schema: Schema, grid: Grid) -> tuple[str, ...]:
    return grid.names if schema.enclosure is None else tuple("xyz"[: len(schema.enclosure.low)])


def _line(grid: Grid, dim: int) -> np.ndarray:
    return grid.axes[dim].nodes.reshape(1, 1, *(-1 if each == dim else 1 for each in range(grid.ndim)), 1)


class Envelope:
    """An expression such as "x**2 * (1 - y)" in the given names."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        advice = f"Write it with {', '.join(names)}, numbers, pi, + - * / ** and {', '.join(FUNCTIONS)}."
        if not isinstance(text, str) or len(text) > LONGEST:
            raise InputError(f"An envelope is a text of at most {LONGEST} characters, such as 'x * (1 - x)'. {advice}")
        try:
            self.tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
            self(dict.fromkeys(names, torch.ones((), dtype=torch.float64, device="cpu")))
        except (SyntaxError, KeyError, ValueError, RecursionError, OverflowError) as error:
            raise InputError(f"Cannot read the envelope {text!r}. {advice}") from error

    def __call__(self, values: Mapping[str, Tensor]) -> Tensor:
        return _value(self.tree, values)


def _value(node: ast.expr, values: Mapping[str, Tensor]) -> Tensor:
    match node:
        case ast.Name(id="pi") if "pi" not in values:
            return _value(ast.Constant(math.pi), values)
        case ast.Name(id=name):
            return values[name]
        case ast.Constant(value=int(number) | float(number)):
            return next(iter(values.values())).new_full((), float(number))
        case ast.BinOp(left=left, op=op, right=right):
            return OPERATORS[type(op)](_value(left, values), _value(right, values))
        case ast.UnaryOp(op=op, operand=operand):
            return OPERATORS[type(op)](_value(operand, values))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            return FUNCTIONS[name](_value(argument, values))
    raise SyntaxError
