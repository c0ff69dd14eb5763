"""Changes that turn a run into another valid run. docs/training.md gives the spellings."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.mesh.geometry import mirror_signs
from fourierop.schema import Enclosure, Schema, Variable

Change = Callable[[Batch, np.random.Generator], Batch]
ADVICE = "Write changes such as 'mirror x', 'swap x y', 'shift x', 'negate u' or 'negate v[0]', joined by commas."


class Symmetries:
    """With `roughly`, a bounded axis that leaves its last point out is mirrored too: the first stands in for it."""

    def __init__(self, texts: Sequence[str], grid: Grid, schema: Schema, roughly: bool = False) -> None:
        self.grid, self.schema, self.roughly = grid, schema, roughly
        self.symmetries = [[self._change(*part.split()) for part in text.split(",") if part.strip()] for text in texts]
        self._texts, self._usable = texts, {grid: self.symmetries}

    def __call__(self, example: Batch, rng: np.random.Generator) -> Batch:
        """Apply a random product of the symmetries."""
        for changes in self._on(example.grid):
            if rng.random() < 0.5:
                for change in changes:
                    example = change(example, rng)
        return example

    def _on(self, grid: Grid) -> list[list[Change]]:
        """Those that a coarser grid has too: its axes may differ in size, or a shift fall between its points."""
        if grid not in self._usable:
            self._usable[grid] = []
            for text in self._texts:
                with suppress(InputError):
                    self._usable[grid] += Symmetries([text], grid, self.schema, self.roughly).symmetries
        return self._usable[grid]

    def each(self, example: Batch) -> Iterator[Batch]:
        """The example under each symmetry that its grid has, by itself."""
        rng = np.random.default_rng(0)
        for changes in self._on(example.grid):
            yield reduce(lambda changed, change: change(changed, rng), changes, example)

    def _change(self, verb: str, *words: str) -> Change:
        if (box := self.schema.enclosure) and verb.lower() == "mirror" and len(words) == 1:
            return _mirror_of_meshes(box, words[0])
        if self.grid.scattered and (verb.lower() in ("mirror", "shift") or set(words) & set(self.grid.names)):
            raise InputError(
                "Scattered points have no axis to mirror, swap or shift. Negate or swap their coordinates."
            )
        match verb.lower(), words:
            case "mirror", [axis]:
                return self._mirror(axis)
            case "swap", [first, second] if first in self.grid.names:
                return self._transpose(first, second)
            case "swap", [first, second]:
                return self._assign({first: (second, 1), second: (first, 1)})
            case "negate", [_, *_]:
                return self._assign({name: (name, -1) for name in words})
            case "shift", [axis, amount] if re.fullmatch(r"-?(\d*\.?\d+|\d+/[1-9]\d*)", amount):
                return self._shift([axis], Fraction(amount))
            case "shift", [_, *_]:
                return self._shift(words, None)
        raise InputError(f"Cannot read the symmetry {' '.join([verb, *words])!r}. {ADVICE}")

    def _require_kept(self, text: str, keeps: Callable[[Variable], bool]) -> None:
        for name, variable in (*self.schema.inputs.items(), *self.schema.outputs.items()):
            if not keeps(variable):
                raise InputError(f"{text} would move {name!r} off its face or its axes. Leave that symmetry out.")

    def _mirror(self, name: str) -> Change:
        dim, axis = self.grid.index(name), self.grid[name]
        about_first = (axis.periodic or self.roughly) and axis.even and axis.placement == "left"
        if not about_first and not (np.allclose(axis.unit, 1 - axis.unit[::-1]) and axis.ends[0] == axis.ends[1]):
            raise InputError(f"Axis {name!r} cannot be mirrored: its points or its ends are not symmetric.")

        self._require_kept(f"Mirroring {name}", lambda each: (each.support.face or [None])[0] != dim)

        def move(values: Tensor) -> Tensor:
            return values.flip(2 + dim).roll(1, 2 + dim) if about_first else values.flip(2 + dim)

        return lambda example, rng: example.map_points(move)

    def _transpose(self, one: str, other: str) -> Change:
        if self.grid[one] != self.grid[other]:
            raise InputError(f"The axes {one!r} and {other!r} cannot be swapped: their points or boundaries differ.")
        i, j = self.grid.index(one), self.grid.index(other)
        self._require_kept(
            f"Swapping {one} and {other}",
            lambda each: (
                each.support.along[i] == each.support.along[j] and (each.support.face or [None])[0] not in (i, j)
            ),
        )
        return lambda example, rng: example.map_points(lambda values: values.transpose(2 + i, 2 + j))

    def _shift(self, names: Sequence[str], amount: Fraction | None) -> Change:
        signs = {self.grid.index(name.lstrip("-")): -1 if name.startswith("-") else 1 for name in names}
        axes = [self.grid.axes[dim] for dim in signs]
        if not all(a.periodic and a.even and a.distinct == axes[0].distinct for a in axes):
            raise InputError(f"A shift along {' '.join(names)} needs periodic axes of equally many, even points.")
        if amount is not None and (amount * axes[0].distinct).denominator != 1:
            raise InputError(f"A shift by {amount} of axis {names[0]!r} is not a whole number of its cells.")

        def change(example: Batch, rng: np.random.Generator) -> Batch:
            share = rng.random() if amount is None else amount

            def move(values: Tensor) -> Tensor:
                for dim, sign in signs.items():
                    if values.shape[2 + dim] > 1:
                        axis = example.grid.axes[dim]
                        source = torch.arange(axis.points, device=values.device) - sign * round(share * axis.distinct)
                        values = values.index_select(2 + dim, source % axis.distinct)
                return values

            return example.map_points(move)

        return change

    def _assign(self, sources: dict[str, tuple[str, int]]) -> Change:
        """Give each field, component or parameter the values of another, or its own, times a sign."""
        parts = {text: self._part(text) for text in sources}
        for target, (source, _) in sources.items():
            if self._role(*parts[target]) != self._role(*parts[source]):
                raise InputError(f"{target!r} and {source!r} cannot be swapped: they have different roles or shapes.")

        def assigned(values: dict[str, Tensor]) -> dict[str, Tensor]:
            changed = {name: values[name].clone() for name, _ in parts.values() if name in values}
            for target, (source, sign) in sources.items():
                (name, index), (other, its_index) = parts[target], parts[source]
                if name in values:
                    changed[name][..., index] = sign * values[other][..., its_index]
            return values | changed

        def change(example: Batch, rng: np.random.Generator) -> Batch:
            return example._replace(inputs=assigned(example.inputs), outputs=assigned(example.outputs))

        return change

    def _role(self, name: str, channels: slice) -> list[Variable | None]:
        found = [place.get(name) for place in (self.schema.inputs, self.schema.outputs)]
        return [each and (each if channels == slice(None) else replace(each, components=0)) for each in found]

    def _part(self, text: str) -> tuple[str, slice]:
        """A variable's name, and the channels of the component that the text picks."""
        parts: dict[str, tuple[str, slice]] = {}
        for name, variable in (self.schema.inputs | self.schema.outputs).items():
            size = 1 + variable.complex
            parts |= {f"{name}[{i}]": (name, slice(i * size, (i + 1) * size)) for i in range(variable.components)}
            parts[name] = name, slice(None)
        require_choice("field or parameter in a symmetry", text, parts)
        return parts[text]


def _mirror_of_meshes(box: Enclosure, name: str) -> Change:
    """About the middle of their box."""
    require_choice("axis", name, names := list("xyz"[: len(box.low)]))
    axis = names.index(name)

    def change(example: Batch, rng: np.random.Generator) -> Batch:
        places, features = example.nodes["places"].clone(), example.nodes["features"]
        places[..., axis] = 1 - places[..., axis]
        features = features * features.new_tensor(mirror_signs(features.shape[-1], len(names), box.surface, axis))
        return example._replace(nodes=example.nodes | {"places": places, "features": features})

    return change
