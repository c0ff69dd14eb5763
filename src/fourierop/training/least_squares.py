"""The best linear part: ridge regression in the basis, with its form chosen on runs and levels it never saw."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourierop.bases import BASES, default_basis
from fourierop.batch import Batch
from fourierop.data.spectrum import suggest_modes
from fourierop.grid import Axis, Grid
from fourierop.physics.resampling import resample
from fourierop.surrogate.interpolation import WIDTH, regridded
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass
from fourierop.training import loss
from fourierop.training.examples import Examples
from fourierop.training.levels import distinct

MOST_MODES = {1: 128, 2: 32, 3: 10, 4: 5}
MOST_UNKNOWNS = 768  # for each mode and output
MOST_VALUES = 1 << 23  # of the fields, and of the normal equations
DEGREES = (0, 1, 2, 3, 5, 8, 10, 12, 16, 20, 24, 28, 32, 40)
RIDGES = (1e-2, 1e-4, 1e-6, 1e-9, 1e-12)
EXACT = 2e-5  # float32 fields and their transforms allow little better
FEW_LEVELS, MANY_LEVELS = 64, 256
LOW_DEGREE, SETTLED = 3, 0.03  # an error at which higher degrees are tried only while they help
DOUBLED_GAP = 0.25  # the weight of an error at a hidden level, whose neighbours are twice as far as a user's
NOISY = 5.0


class Sample(NamedTuple):
    """Examples in standard units; `sizes` are what their errors are relative to, the mean of each output's."""

    fields: Tensor
    units: Tensor
    targets: Tensor
    sizes: Tensor
    kept: Tensor
    each_size: Tensor

    def rows(self, index: Any) -> "Sample":
        return Sample(*(values[index] for values in self))

    def misses(self, guess: Tensor) -> Tensor:
        """Each example's root mean square."""
        cells = self.kept.flatten(1).sum(1) * guess.shape[-1]
        return torch.where(self.kept, guess - self.targets, 0).flatten(1).norm(dim=1) / cells.sqrt()

    def error(self, guess: Tensor) -> float:
        return float((self.misses(guess) / self.sizes).mean().nan_to_num(math.inf))


class Hidden(NamedTuple):
    """The training `rows` that a trial fit goes without, which leaves one `scalar` with this many `levels`.

    `edge` is a value of it inside the first or the last interval, where the trial fit should agree with the full one.
    """

    rows: Tensor
    scalar: int
    levels: int
    edge: float


def sample(bare: Operator, examples: Examples, numbers: np.ndarray, most: int) -> Sample:
    """What is left to explain of these examples, beyond what an operator without weights gives."""
    values = examples.grid.size * max(bare.encoder.field_channels, bare.schema.out_channels)
    numbers = numbers[: max(8, min(most, MOST_VALUES // values))]
    if examples.schema.enclosure:  # padded alike
        batch = examples.take(numbers if len(examples.data.grids) == 1 else numbers[:8])
        return sample_of(bare, [batch], batch.grid)
    return sample_of(bare, examples.pieces(numbers), examples.grid)


def sample_of(bare: Operator, batches: Iterable[Batch], grid: Grid) -> Sample:
    pieces = []
    for example in map(one_pass, batches):
        _, fields, units = bare.encode(example)
        targets = bare.residuals(example).float()
        kept = torch.ones_like(targets[..., :1], dtype=torch.bool)
        kept = kept if (counted := example.counted(kept[:, None])) is None else counted[:, 0]
        if example.grid != grid:
            fields, targets, share = (resample(each.float(), example.grid, grid) for each in (fields, targets, kept))
            kept = share > 0.5
        sizes = torch.stack(
            [loss.working_reference(bare, example, k).mean(dim=1) for k in bare.decoders], dim=1
        ).float()
        units = fields.new_zeros(len(fields), 0).double() if units is None else units
        pieces.append((fields, units, torch.where(kept, targets, 0), sizes.mean(dim=1), kept, sizes))
    return Sample(*(torch.cat(each).cpu() for each in zip(*pieces, strict=True)))


class Regression:
    """Fits linear parts to `train`, and judges them on `valid`."""

    def __init__(self, examples: Examples, train: Sample, valid: Sample, powers: Sequence[float]) -> None:
        self.grid, self.train, self.valid, self.powers = examples.grid, train, valid, powers
        self.steps = bool(examples.schema.history)
        self.forms: list[dict[str, Any]] = []
        # Along an axis that an output lacks it is constant, which sines cannot hold.
        varied = np.all([each.support.along for each in examples.schema.outputs.values()], axis=0)
        for free in ("polynomial", "cosine"):
            bases = [
                default_basis(a, free) if on or a.periodic else free for a, on in zip(self.grid, varied, strict=True)
            ]
            most = MOST_MODES[self.grid.ndim]
            limits = [min(most, BASES[basis].limit(axis)) for basis, axis in zip(bases, self.grid, strict=True)]
            needed = suggest_modes(examples.data, bases, most, tail=1e-5)
            for dense, modes in ((False, needed), (True, limits)):
                form = {"bases": bases, "modes": list(modes), "dense": dense}
                pointless = all(axis.periodic for axis in self.grid) if dense else "polynomial" in bases
                if not pointless and form not in self.forms:
                    self.forms.append(form)
        self.ridges: dict[LinearPart, float] = {}  # of the parts that `best` gave
        self.levels = [distinct(column) for column in train.units.numpy().T]
        self.hidden = list(self._hidden())

    def _hidden(self) -> Iterator[Hidden]:
        """Validation has the same levels as training, so only leaving some out shows what happens between them.

        Polynomials swing most near the ends, so each trial starts at the level next to one.
        """
        for scalar, (column, levels) in enumerate(zip(self.train.units.numpy().T, self.levels, strict=True)):
            if 3 <= (n := len(levels)) <= np.clip(len(column) / 2, FEW_LEVELS, MANY_LEVELS):
                first, level = np.arange(1, (n + 1) // 2, max(8, n // 3)), np.searchsorted(levels, column, "right") - 1
                for out, (end, inner) in ((first, levels[:2]), (n - 1 - first, levels[:-3:-1])):
                    rows = torch.tensor(np.flatnonzero(np.isin(level, out)))
                    yield Hidden(rows, scalar, n - len(out), end + (inner - end) / 4)

    def mean(self) -> LinearPart:
        """The mean of the outputs, whatever the input."""
        form = next(form for form in self.forms if not form["dense"])
        part = self._part(form | {"position": True, "power": 1.0}, 0, channels=0)
        even = self.train._replace(sizes=torch.ones_like(self.train.sizes))
        part.weight.copy_(solve(*normal_equations(part, even, self.grid), RIDGES[-1]))
        return part

    def diagonal(self, position: bool, degree: int) -> LinearPart:
        """One of zeros that maps each mode to itself, with a degree that the data's own levels do not limit."""
        form = next(form for form in self.forms if not form["dense"])
        return self._part(form | {"position": position, "power": self.powers[0]}, degree, free=True)

    def allow_for_noise(self, part: LinearPart) -> bool:
        """If small examples are missed by as much as large ones, they are mostly noise, and must not weigh more."""
        train = self.train
        misses, order = train.misses(part(train.fields, train.units, self.grid)), train.sizes.argsort()
        small, large = order[: 1 + len(order) // 4], order[-1 - len(order) // 4 :]
        floor = misses[small].median() / (misses / train.sizes)[large].median()
        if noisy := bool(NOISY * train.sizes[small].median() < floor < math.inf):
            self.train, self.valid = (each._replace(sizes=each.sizes.clamp(min=floor)) for each in (train, self.valid))
        return noisy

    def best(self, position: bool) -> tuple[LinearPart, float]:
        """The linear part that does best on and between levels, and its validation error.

        A later form must clearly win.
        """
        least, choice = math.inf, None
        for form, power in itertools.product(self.forms, self.powers):
            if choice is None or self._worth_trying(form, power, choice[0], least):
                form = self._affordable(form | {"position": position, "power": power})
                trials, margin = list(self._trials(form)), 0.9
                if self.steps and form["dense"]:
                    # A stepper reads its own misses. A full matrix that leans on fainter directions amplifies them.
                    trials, margin = [each for each in trials if each[2] >= each[0] ** 2] or trials[:1], 0.3
                error, degree, ridge = min(trials, key=lambda trial: max(trial[0], EXACT / 10))
                if choice is None or error < margin * least:
                    least, choice = error, (form, degree, ridge)
        assert choice is not None
        part = self._part(*choice[:2])
        part.weight.copy_(solve(*normal_equations(part, self.train, self.grid), choice[2]))
        part.settings["regridded"] = self._needs_own_points(part)
        self.ridges[part] = choice[2]
        return part, self.valid.error(part(self.valid.fields, self.valid.units, self.grid))

    def rough_error(self) -> float:
        """Of a quick fit, to compare what two models read."""
        form = next(form for form in self.forms if not form["dense"]) | {"position": True, "power": self.powers[-1]}
        return min(self._trials(self._affordable(form), highest=2))[0]

    def _worth_trying(self, form: dict[str, Any], power: float, leader: dict[str, Any], error: float) -> bool:
        """Forms that are exact on their frames still differ between the first two, so those get every power."""
        if power == leader["power"]:
            return error > EXACT
        if self.hidden and (form["bases"], form["dense"]) == (leader["bases"], leader["dense"]):
            return error > EXACT / 10
        return error > EXACT and not form["dense"]

    def refit(self, part: LinearPart, data: Sample) -> LinearPart:
        """A part that `best` gave, with the same form and ridge, fitted to other rows."""
        other = copy.deepcopy(part).cpu()
        other.weight.copy_(solve(*normal_equations(other, data, self.grid), self.ridges[part]))
        return other

    def _needs_own_points(self, part: LinearPart) -> bool:
        """Whether its answer on a finer grid is off by clearly more than interpolation is.

        A basis that does not suit the fields' ends can still be exact on the training points, and ring between them.
        """
        grid, few = self.grid, self.valid.rows(slice(max(1, min(8, MOST_VALUES // (64 * self.grid.size)))))
        if grid.scattered or all(axis.periodic for axis in grid) or not few.kept.all():
            return False
        fine = Grid(**{name: axis if axis.periodic else _halved(axis) for name, axis in grid.items()})
        answer = part.applied(few.fields, few.units, grid)
        direct, interpolated = (
            torch.stack([part.applied(regridded(few.fields, grid, fine, n), few.units, fine) for n in (WIDTH, 8)]),
            torch.stack([regridded(answer, grid, fine, n) for n in (WIDTH, 8)]),
        )
        doubt = direct.diff(dim=0).norm() + interpolated.diff(dim=0).norm()
        return bool((direct[1] - interpolated[1]).norm() > 2 * doubt + EXACT / 10 * direct[1].norm())

    def _affordable(self, form: dict[str, Any]) -> dict[str, Any]:
        """Drop modes until the kernel can be found: a dense one has the square of their number."""
        while max(form["modes"]) > 1 and not self._fits(self._part(form, 0)):
            form = form | {"modes": [min(m, math.floor(0.85 * max(form["modes"]))) for m in form["modes"]]}
        return form

    def _fits(self, part: LinearPart) -> bool:
        wavevectors, unknowns, _ = part.weight.shape
        most = min(MOST_UNKNOWNS, max(32, 0.7 * len(self.train.sizes) * part.pairing.parts))
        return unknowns <= most and wavevectors * unknowns**2 <= MOST_VALUES

    def _part(self, form: dict[str, Any], degree: int, channels: int | None = None, free: bool = False) -> LinearPart:
        """Its terms come in order of total degree, so that those of a lower degree are a prefix."""
        degrees: list[tuple[int, ...]] = [()]
        for levels in self.levels:
            # A polynomial through more than a dozen even levels amplifies even their rounding.
            most = degree if free else min(len(levels) - 1, max(12, math.ceil(0.75 * len(levels))))
            degrees = [(*d, n) for d in degrees for n in range(min(most, degree - sum(d)) + 1)]
        channels = self.train.fields.shape[-1] if channels is None else channels
        return LinearPart(self.grid, channels, self.train.targets.shape[-1], **form, degrees=sorted(degrees, key=sum))

    def _trials(self, form: dict[str, Any], highest: int = DEGREES[-1]) -> Iterator[tuple[float, int, float]]:
        """The error of each degree and ridge, on and between the levels, until higher degrees stop helping."""
        parts = {0: self._part(form, 0)}
        for previous, degree in itertools.pairwise(DEGREES):
            part = self._part(form, degree)
            if degree > highest or not self._fits(part) or part.degrees == parts[previous].degrees:
                break
            parts[degree] = part
        record: list[float] = []
        judged = -1  # the highest degree that `judge` serves; its sums cost as the square of the terms
        for degree, part in parts.items():
            if degree > judged:
                judged = max(each for each in parts if each <= LOW_DEGREE or degree)
                judge = self._judge(parts[judged])
            n, errors = part.weight.shape[1], []
            for ridge in RIDGES:
                errors.append(judge(n, ridge))
                yield errors[-1], degree, ridge
                if errors[-1] > 1.05 * min(errors):
                    break
            record.append(min(errors))
            ripe = degree >= 16 or (degree >= LOW_DEGREE and min(record) < SETTLED)
            if record[-1] < EXACT / 10 or (ripe and min(record[-2:]) > 0.9 * min(record[:-2])):
                return

    def _judge(self, part: LinearPart) -> Callable[[int, float], float]:
        """The score of a fit of the part's first `n` unknowns with a ridge."""
        gram, moments = normal_equations(part, self.train, self.grid)
        plan = part.modes.on(self.grid, self.valid.fields)
        design, trials = part.design(plan, self.valid.fields, self.valid.units), []
        degrees = torch.tensor(part.degrees).repeat_interleave(part.inputs, dim=0)
        for hidden in self.hidden:
            less, few = (
                normal_equations(part, self.train.rows(hidden.rows), self.grid),
                self.train.rows(hidden.rows[:32]),
            )
            edge = few.units.index_fill(1, torch.tensor(hidden.scalar), hidden.edge)
            designs = [part.design(plan, few.fields, units) for units in (few.units, edge)]
            trials.append((gram - less[0], moments - less[1], degrees[:, hidden.scalar] < hidden.levels, few, designs))

        def answer(design: Tensor, weight: Tensor) -> Tensor:
            return part.synthesised(plan, design[..., : weight.shape[1]] @ weight.float())

        def score(n: int, ridge: float) -> float:
            weight, missed = solve(gram[:, :n, :n], moments[:, :n], ridge), 0.0
            for their_gram, their_moments, determined, few, (at_level, at_edge) in trials:
                used, theirs = determined[:n].nonzero()[:, 0], torch.zeros_like(weight)
                theirs[:, used] = solve(their_gram[:, used[:, None], used], their_moments[:, used], ridge)
                missed += max(
                    few.error(answer(at_level, theirs)), few.error(few.targets + answer(at_edge, theirs - weight))
                )
            return _score(self.valid.error(answer(design, weight)), missed)

        return score


def normal_equations(part: LinearPart, data: Sample, grid: Grid) -> tuple[Tensor, Tensor]:
    """For each wavevector, with errors relative to each sample's size."""
    wavevectors, unknowns, outputs = part.weight.shape
    gram, moments = (torch.zeros(wavevectors, unknowns, n, dtype=torch.float64) for n in (unknowns, outputs))
    plan = part.modes.on(grid, gram)
    for rows in torch.arange(len(data.sizes)).split(max(16, (1 << 21) // (wavevectors * unknowns))):
        piece = data.rows(rows)
        weights = piece.sizes.reciprocal().repeat(part.pairing.parts)[:, None]
        design = part.design(plan, piece.fields.double(), piece.units) * weights
        gram.baddbmm_(design.mT, design)
        moments.baddbmm_(design.mT, part.amplitudes(plan, piece.targets.double()).flatten(1, 2) * weights)
    return gram, moments


def _score(on_levels: float, hidden: float) -> float:
    """A geometric mean: where no fit is right between the levels, one that is exact on them must still win."""
    between = on_levels + DOUBLED_GAP * hidden
    return math.sqrt(between * min(between, max(on_levels, 2 * EXACT)))


def _halved(axis: Axis) -> Axis:
    """With about half of the spacing."""
    if axis.even:
        return axis.resized(2 * axis.points - 1)
    nodes = np.interp(np.arange(2 * axis.points - 1) / 2, np.arange(axis.points), axis.nodes)
    return replace(axis, points=len(nodes), coordinates=tuple(nodes))


def solve(gram: Tensor, moments: Tensor, ridge: float) -> Tensor:
    """One ridge for all modes, so that those which the inputs never excite get no weight."""
    shift = ridge * gram.diagonal(dim1=1, dim2=2).max() + 1e-300
    factor, _ = torch.linalg.cholesky_ex(gram + shift * torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device))
    return torch.cholesky_solve(moments, factor)
