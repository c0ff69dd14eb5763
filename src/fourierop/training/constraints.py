"""Whether the data meets the constraints declared of it. A model is held to them, so it could not fit otherwise."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError, require_choice
from fourierop.physics import walls
from fourierop.physics.envelope import Envelope, variables
from fourierop.physics.walls import Wall, Walls
from fourierop.support import Support
from fourierop.surrogate.decoder import Decoder, head
from fourierop.surrogate.rollout import one_pass
from fourierop.training.examples import Examples
from fourierop.training.symmetries import Symmetries

MOST_EXAMPLES, MOST_VALUES = 256, 1 << 20
TOLERANCE = 0.02  # of the field's variation
NOISE_TOLERANCE = 2.0  # of its noise
SEAM = 5.0  # times the largest step between other neighbours


def kept_walls(
    examples: Examples, train: np.ndarray, envelopes: Mapping[str, str], conserved: Collection[str]
) -> dict[str, Walls]:
    """Each output's walls, with their corners as the data has them. Refuses data that clearly breaks a constraint."""
    schema, data = examples.schema, examples.data
    held = walls.declared(examples.grid, schema, data.walls)
    fields = [name for name, variable in schema.outputs.items() if variable.support.whole]
    for name in envelopes:
        require_choice("output field", name, fields)
    for name in conserved:
        require_choice("evolving field", name, [each for each in fields if each in schema.states])
    if conserved and examples.grid.scattered and not schema.enclosure:
        raise InputError("An integral is conserved on a grid or a mesh, not on scattered points. Leave `conserve` out.")
    symmetries = Symmetries(data.symmetries, examples.grid, schema)
    count = min(MOST_EXAMPLES, max(2, MOST_VALUES // examples.grid.size))
    example = one_pass(examples.take(examples.on_grid(train)[:count]))
    for name in fields:
        output = _Output(example, name)
        output.require_periodic()
        output.require_walls(held[name])
        if name in envelopes:
            output.require_zeros(envelopes[name], held[name])
        if name in conserved:
            if name in envelopes:
                raise InputError(f"Conserving {name!r} would break its envelope. Leave one of them out.")
            output.require_conserved(example.inputs[name][:, -1:])
        for text, changed in zip(data.symmetries, symmetries.each(example) if held[name] else (), strict=False):
            try:
                _Output(changed, name).require_walls(held[name])
            except InputError:
                raise InputError(f"The symmetry {text!r} breaks the walls of {name!r}. Leave it out.") from None
        held[name] = output.ranked(held[name])
    return held


def require_kept(examples: Examples, train: np.ndarray, decoders: Mapping[str, Decoder]) -> None:
    """New runs must meet the constraints that a model already has."""
    count = min(MOST_EXAMPLES, max(2, MOST_VALUES // examples.grid.size))
    example = one_pass(examples.take(examples.on_grid(train)[:count]))
    for name, decoder in decoders.items():
        if examples.schema.outputs[name].support.whole:
            output = _Output(example, name)
            try:
                output.require_periodic()
                output.require_walls(decoder.walls)
                if decoder.envelope is not None:
                    output.require_zeros(decoder.envelope, decoder.walls)
                if decoder.conserved:
                    output.require_conserved(example.inputs[name][:, -1:])
            except InputError as error:
                raise InputError(f"These runs break a constraint of the model, so train anew. {error}") from None


class _Output:
    """The first frame of one output of some examples, in float64 and with NaN on masked cells."""

    def __init__(self, example: Batch, name: str) -> None:
        self.name, self.batch, self.grid = name, example, example.grid
        self.values = self._arranged(example.outputs[name][:, :1])
        mean = self.values.flatten(0, -2).nanmean(0)
        self.allowed = TOLERANCE * _rms(self.values - mean) + 2e-7 * float(mean.abs().max())

    def _arranged(self, values: Tensor) -> Tensor:
        return self.batch.masked(values.double(), torch.nan)

    def _breaks(self, miss: Tensor, noise: float) -> bool:
        """Noise excuses a scatter, but not a shift of all the values."""
        bias, count = abs(float(miss.nanmean())), max(1, int(miss.isfinite().sum()))
        return _rms(miss) > max(self.allowed, NOISE_TOLERANCE * noise) or bias > self.allowed + 5 * noise / count**0.5

    def _noise(self, values: Tensor, dim: int) -> float:
        """Fourth differences of white noise have 70 times its variance, and those of a resolved field almost none."""
        return _rms(values.diff(n=4, dim=2 + dim)) / 70**0.5 if values.shape[2 + dim] > 4 else 0.0

    def require_periodic(self) -> None:
        for dim, (name, axis) in enumerate(self.grid.items(), 2):
            if axis.periodic and axis.even and axis.points >= 8:
                lines = self.values.movedim(dim, 0).flatten(1)
                steps = lines.diff(dim=0).square().nanmean(1).nan_to_num().max().sqrt()
                if (jump := _rms(lines[-1] - lines[0])) > max(self.allowed, SEAM * float(steps)):
                    raise InputError(
                        f"{self.name!r} should be periodic in {name}, but it jumps by {jump:.3g} between the two ends "
                        f"and by at most {steps:.3g} elsewhere. Use the boundary 'free' for that axis."
                    )

    def require_walls(self, held: Walls) -> None:
        for wall in (wall for wall in held if wall.boundary):
            on_it, on_others = (self._on_boundaries([w for w in held if (w is wall) == same]) for same in (True, False))
            if self._breaks(
                miss := torch.where(on_it & ~on_others, self.values - wall.given(self.batch), torch.nan), 0
            ):
                raise InputError(
                    f"{self.name!r} should equal {wall.value!r} on the boundary {wall.boundary!r}, but the data "
                    f"differs by {_rms(miss):.3g} there. State its value, or leave it out."
                )
        for wall in (wall for wall in held if not wall.boundary):
            axis, dim = self.grid.axes[wall.dim], 2 + wall.dim
            near = self.values.narrow(dim, wall.end * max(0, axis.points - 5), min(5, axis.points))
            miss = wall.of(self.values.nan_to_num(), self.grid) - wall.given(self.batch)
            miss = miss + 0 * near.sum(dim, True)  # NaN beside masked cells
            for other in held:
                if other.dim != wall.dim:  # a corner can follow only one of its walls
                    miss.select(2 + other.dim, -other.end).fill_(torch.nan)
            noise = self._noise(near, wall.dim) * (1 if axis.stores(wall.end) else 5)  # extrapolation amplifies it
            if self._breaks(miss, noise) if axis.stores(wall.end) else _rms(miss) > max(5 * self.allowed, 2 * noise):
                raise InputError(
                    f"{self.name!r} should equal {wall.value!r} at the dirichlet end {self.grid.names[wall.dim]} = "
                    f"{axis.stop if wall.end else axis.start:g}, but the data differs by {_rms(miss):.3g} there. State "
                    f"its value (--wall {self.name}=VALUE, or walls= of the Dataset; none if it is not held), or use "
                    "the boundary 'free'."
                )

    def _on_boundaries(self, held: list[Wall]) -> Tensor:
        nodes = self.batch.nodes
        return torch.stack([nodes["volumes"] < 0, *(nodes[f"distance:{wall.boundary}"] == 0 for wall in held)]).any(0)

    def require_zeros(self, text: str, held: Walls) -> None:
        names = variables(self.batch)
        factor = Envelope(text, list(names))(names)
        if not factor.isfinite().all():
            raise InputError(f"The envelope {text!r} is NaN or infinite somewhere on the grid. Mend its formula.")
        miss = self.values - (walls.lift(held, self.batch) if held else 0.0)
        miss = torch.where(factor.abs() <= 1e-12 * factor.abs().max(), miss, torch.nan)
        if self._breaks(miss, max(self._noise(self.values, dim) for dim in range(self.grid.ndim))):
            raise InputError(
                f"Where the envelope {text!r} is zero, {self.name!r} should be zero too, or keep its walls' values, "
                f"but the data differs by {_rms(miss):.3g}. Mend the envelope, or leave it out."
            )

    def require_conserved(self, before: Tensor) -> None:
        change = self.values - self._arranged(before)
        drift = head(Support.nowhere(self.grid), change, self.batch)
        noise = 0.0 if self.grid.scattered else max(self._noise(change, dim) for dim in range(self.grid.ndim))
        noise *= float(np.linalg.norm(self.grid.weights()))
        # Measured against a step's whole change, since a small loss in each adds up over a rollout.
        if _rms(drift) > max(5 * TOLERANCE * _rms(change), 2 * NOISE_TOLERANCE * noise, 1e-3 * self.allowed):
            raise InputError(
                f"{self.name!r} is to be conserved, but its mean changes by {_rms(drift):.3g} from one frame to the "
                "next. Leave it out of conserve."
            )

    def ranked(self, held: Walls) -> Walls:
        """Rank each wall above those whose common corner holds its value, not theirs or the mean of the two."""
        wins = []
        for one, other in itertools.permutations(held, 2):
            if one.dim != other.dim and one.value != other.value and self._stored(one) and self._stored(other):
                ours, theirs = (self._corner(wall.given(self.batch), one, other) for wall in (one, other))
                if 3 * _rms(self._corner(self.values, one, other) - ours) < _rms(ours - theirs) - self.allowed:
                    wins.append((one, other))
        ranks = dict.fromkeys(held, 0)
        for _, (winner, loser) in itertools.product(held, wins):
            ranks[winner] = max(ranks[winner], ranks[loser] + 1)
        return tuple(replace(wall, rank=rank) for wall, rank in ranks.items())

    def _stored(self, wall: Wall) -> bool:
        return self.grid.axes[wall.dim].stores(wall.end)

    def _corner(self, values: Tensor | float, one: Wall, other: Wall) -> Tensor:
        values = values if isinstance(values, Tensor) else self.values.new_full([1] * self.values.ndim, values)
        return one.of(other.of(values, self.grid), self.grid)


def _rms(values: Tensor) -> float:
    """Of the values that are not NaN; zero if there are none."""
    mean = float(values.square().nanmean())
    return 0.0 if math.isnan(mean) else math.sqrt(mean)
