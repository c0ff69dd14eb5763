"""What the values say of a proposal's roles: controls, results among the numbers, and arrays on a wall."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field, chunks
from fourierop.support import ENDS

RUNS = 32  # enough for a look

Clue = tuple[dict[str, Any], str]  # a change to the options, and its reason


def clues(data: Dataset, roles: Mapping[str, Any]) -> Iterator[Clue]:
    """The first one is applied before the next is sought."""
    runs = np.flatnonzero(data.grid_of == 0)[:RUNS]
    fields = {name: data.outputs[name] for name, each in data.schema.outputs.items() if each.support.whole}
    if not fields:
        return
    runs = next(chunks(runs, max(int(np.prod(field.shape[1:])) for field in fields.values())))
    values = {name: _looked_at(field, runs) for name, field in fields.items()}
    inputs, outputs, params = (list(roles.get(role) or []) for role in ("inputs", "outputs", "params"))

    if isinstance(data, Trajectories):
        states = {name: values[name] for name in data.states if name in values}
        if len(states) > 1 and (control := _control(states, data.grid.ndim)):
            change = {"trajectory": [name for name in data.states if name != control], "inputs": [*inputs, control]}
            yield change, f"{control!r} drives the other fields and does not follow from them, so it is an input."
        alike = len(runs) > 1 and all((each[:, 0] == each[:1, 0]).all() for each in states.values())
        if alike and data.params and not data.schema.forcing and data.reading and data.reading["time"]:
            change = {"trajectory": [], "outputs": [*data.states, *outputs], "time": data.reading["time"]}
            yield change, "All runs start alike, so the time is an input. To step in time instead, give --trajectory."

    for name in params if len(params) + len(inputs) > 1 or data.frames else ():
        if (numbers := data.params.get(name)) is not None and (said := _statistic(numbers[runs], values)):
            change = {"params": [each for each in params if each != name], "outputs": [*outputs, name]}
            yield change, f"{name!r} equals {said}, so it is an output."

    for one, other in itertools.combinations([name for name in inputs if name in data.inputs], 2):
        a, b = (_looked_at(data.inputs[name], runs[:2]).ravel() for name in (one, other))
        steps = np.diff(b[np.argsort(a)]) if a.shape == b.shape and len(np.unique(a)) > a.size / 4 else np.zeros(1)
        if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
            change = {"inputs": [name for name in inputs if name != other]}
            yield change, f"{other!r} is a function of {one!r}, so it is left out."


def _looked_at(field: Field, runs: np.ndarray) -> np.ndarray:
    values = field[runs]
    return np.nan_to_num((np.abs(values) if values.dtype.kind == "c" else values).astype(np.float64))


def _control(states: Mapping[str, np.ndarray], ndim: int) -> str | None:
    """A field that explains much of another's change from frame to frame, while nothing explains much of its own."""

    def stencil(values: np.ndarray) -> np.ndarray:
        shifts = [np.roll(values, step, 2 + axis) for axis in range(ndim) for step in (1, -1)]
        return np.stack([values, *shifts], -1)

    def rows(values: np.ndarray) -> np.ndarray:
        inner = values[(slice(None), slice(None), *[slice(1, -1)] * ndim)]
        flat = inner.reshape(int(np.prod(inner.shape[: 2 + ndim])), int(np.prod(inner.shape[2 + ndim :])))
        return flat[:: len(flat) // 20_000 + 1]

    before = {name: rows(stencil(values[:, :-1])) for name, values in states.items()}

    def left(name: str, *given: str) -> float:
        change = rows(np.diff(states[name], axis=1))
        known = np.concatenate([np.ones((len(change), 1)), *(before[each] for each in given)], 1)
        known = known / (np.abs(known).max(0) + 1e-300)
        return float(np.square(change - known @ np.linalg.lstsq(known, change)[0]).sum())

    for name in states if min(map(len, before.values())) > 50 else ():
        others = [each for each in states if each != name]
        free = left(name, *states) >= 0.75 * left(name, name) and left(name, *states) >= 0.2 * left(name)
        if free and any(left(each, *states) < 0.3 * left(each, *others) for each in others):
            return name
    return None


def _statistic(numbers: np.ndarray, fields: Mapping[str, np.ndarray]) -> str | None:
    """A wall's given value can be a field's extreme too, but then one point has it in every run."""
    for name, values in fields.items() if len(numbers) > 2 and np.ptp(numbers) else ():
        if values.shape[: numbers.ndim] != numbers.shape:
            continue
        rows = values.reshape(*numbers.shape, -1)
        on_wall = np.isclose(rows, numbers[..., None], 1e-6, 0).reshape(-1, rows.shape[-1]).all(0).any()
        for word, found in (("maximum", rows.max(-1)), ("minimum", rows.min(-1)), ("mean", rows.mean(-1))):
            if not on_wall and np.abs(found - numbers).max() <= 1e-4 * np.ptp(numbers):
                return f"the {word} of {name!r}"
    return None


def place_of(name: str, values: np.ndarray, data: Dataset) -> Clue | None:
    """The axes, and the face if there is one, of a (sample, *points) array that lacks one of the grid's axes."""
    output = next(
        (key for key, each in data.schema.outputs.items() if each.support.whole and not each.components), None
    )
    if output is None or data.frames or len(data.grids) > 1 or len(values) != len(data) or len(data) < 3:
        return None
    runs = next(chunks(np.arange(len(data))[: 4 * RUNS], data.grid.size))
    field, given = _looked_at(data.outputs[output], runs), _looked_at(values, runs)

    def likeness(line: np.ndarray) -> float:
        a, b = ((each - each.mean(0)).ravel() for each in (line, given))
        return float(abs(a @ b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-300))

    scores: dict[tuple[str, str], float] = {}
    for axis, across in enumerate(data.grid.names, 1):
        lines = np.moveaxis(field, axis, 0)
        if lines.shape[1:] == given.shape and len(lines) > 3:
            # A value on a wall shows in the field there, and a flux in its gradient.
            for end, (at, beside) in zip(
                (*ENDS, ""), ((0, 1), (-1, -2), (len(lines) // 2, len(lines) // 2 - 1)), strict=True
            ):
                scores[across, end] = max(likeness(lines[at]), likeness(lines[at] - lines[beside])) + 0.05 * (not end)
    if not scores:
        return None
    across, end = max(scores, key=scores.__getitem__)
    axes = {name: ("sample", *(each for each in data.grid.names if each != across))}
    if end and scores[across, end] > 0.7:
        return {
            "axes": axes,
            "face": {name: f"{across}:{end}"},
        }, f"{name!r} matches {output!r} best at {across}:{end}, so it sits on that face."
    return {
        "axes": axes
    }, f"{name!r} is taken as constant along {across}. If it sits on a wall, add --face {name}={across}:start or :stop."
