"""Changes that turn a run into another valid run. docs/training.md gives the spellings."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.surrogate.signature import Signature
from fourierop.training.examples import Example

Change = Callable[[Example, np.random.Generator], Example]
ADVICE = "Write changes such as 'mirror x', 'swap x y', 'shift x', 'negate u' or 'negate v[0]', joined by commas."


class Symmetries:
    """With `roughly`, a bounded axis that leaves its last point out is mirrored too: the first stands in for it."""

    def __init__(self, texts: Sequence[str], grid: Grid, signature: Signature, roughly: bool = False) -> None:
        self.grid, self.signature, self.roughly = grid, signature, roughly
        self.symmetries = [[self._change(*part.split()) for part in text.split(",") if part.strip()] for text in texts]
        self._texts, self._usable = texts, {grid: self.symmetries}

    def __call__(self, example: Example, rng: np.random.Generator) -> Example:
        """Apply a random product of the symmetries."""
        for changes in self._on(example.query.grid):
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
                    self._usable[grid] += Symmetries([text], grid, self.signature, self.roughly).symmetries
        return self._usable[grid]

    def each(self, example: Example) -> Iterator[Example]:
        """The example under each symmetry that its grid has, by itself."""
        rng = np.random.default_rng(0)
        for changes in self._on(example.query.grid):
            yield reduce(lambda changed, change: change(changed, rng), changes, example)

    def _change(self, verb: str, *words: str) -> Change:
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

    def _spatial(self, move: Callable[[Tensor, int, Grid], Tensor], example: Example) -> Example:
        """`move` gets each field, the position of its first spatial axis, and the grid."""
        query, signature = example.query, self.signature
        inputs = {name: move(v, 1 + (signature.frames(name) > 1), query.grid) for name, v in query.inputs.items()}
        truth = {name: move(v, 1 + bool(signature.history), query.grid) for name, v in example.truth.items()}
        mask = None if query.mask is None else move(query.mask, 1, query.grid)
        return Example(query._replace(inputs=inputs, mask=mask), truth, example.steps)

    def _mirror(self, name: str) -> Change:
        dim, axis = self.grid.index(name), self.grid[name]
        about_first = (axis.periodic or self.roughly) and axis.even and axis.placement == "left"
        if not about_first and not (np.allclose(axis.unit, 1 - axis.unit[::-1]) and axis.ends[0] == axis.ends[1]):
            raise InputError(f"Axis {name!r} cannot be mirrored: its points or its ends are not symmetric.")

        def move(values: Tensor, first: int, grid: Grid) -> Tensor:
            return values.flip(first + dim).roll(1, first + dim) if about_first else values.flip(first + dim)

        return lambda example, rng: self._spatial(move, example)

    def _transpose(self, one: str, other: str) -> Change:
        if self.grid[one] != self.grid[other]:
            raise InputError(f"The axes {one!r} and {other!r} cannot be swapped: their points or boundaries differ.")
        i, j = self.grid.index(one), self.grid.index(other)
        return lambda example, rng: self._spatial(lambda v, first, _: v.transpose(first + i, first + j), example)

    def _shift(self, names: Sequence[str], amount: Fraction | None) -> Change:
        signs = {self.grid.index(name.lstrip("-")): -1 if name.startswith("-") else 1 for name in names}
        axes = [self.grid.axes[dim] for dim in signs]
        if not all(a.periodic and a.even and a.distinct == axes[0].distinct for a in axes):
            raise InputError(f"A shift along {' '.join(names)} needs periodic axes of equally many, even points.")
        if amount is not None and (amount * axes[0].distinct).denominator != 1:
            raise InputError(f"A shift by {amount} of axis {names[0]!r} is not a whole number of its cells.")

        def change(example: Example, rng: np.random.Generator) -> Example:
            share = rng.random() if amount is None else amount

            def move(values: Tensor, first: int, grid: Grid) -> Tensor:
                for dim, sign in signs.items():
                    axis = grid.axes[dim]
                    source = torch.arange(axis.points, device=values.device) - sign * round(share * axis.distinct)
                    values = values.index_select(first + dim, source % axis.distinct)
                return values

            return self._spatial(move, example)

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

        def change(example: Example, rng: np.random.Generator) -> Example:
            query = example.query._replace(inputs=assigned(example.query.inputs), params=assigned(example.query.params))
            return Example(query, assigned(example.truth), example.steps)

        return change

    def _role(self, name: str, index: int | slice) -> list[int | None]:
        places = (self.signature.inputs, self.signature.outputs, dict.fromkeys(self.signature.params, 0))
        return [place[name] * isinstance(index, slice) if name in place else None for place in places]

    def _part(self, text: str) -> tuple[str, int | slice]:
        components = self.signature.inputs | self.signature.outputs | dict.fromkeys(self.signature.params, 0)
        parts: dict[str, tuple[str, int | slice]] = {
            f"{name}[{i}]": (name, i) for name, count in components.items() for i in range(count)
        }
        parts |= {name: (name, slice(None)) for name in components}
        require_choice("field or parameter in a symmetry", text, parts)
        return parts[text]
