"""Made-up cases from where an earlier model was trained, with its answers. They stand in for its runs."""

import copy
from functools import lru_cache

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Axis, Grid
from fourierop.physics.stencils import evaluate
from fourierop.surrogate.coverage import probe_places, probed
from fourierop.surrogate.encoder import Span
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import as_model, one_pass
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import loss
from fourierop.training.examples import Examples

WEIGHT = 0.5  # below that of the true runs, which must win wherever the two disagree
MOST_CASES, MOST_VALUES, PIECE = 1024, 1 << 22, 32
TESTS, TEST_ROLLOUTS = 64, 8
BORROWED = 0.25  # the share of the cases that keep a new run's fields, where the old model knows their like


class Rehearsal:
    """`cases` are trained on, and others are kept to measure the drift. Both depend on the seed alone."""

    @torch.no_grad()
    def __init__(self, old: Surrogate, examples: Examples, train: np.ndarray, seed: int) -> None:
        self.coverage, self.error = old.coverage, float(old.summary["validation_error"])
        self.teacher = copy.deepcopy(old.operator).to(examples.device)
        self.examples, self.numbers = examples, examples.on_grid(train)
        self.rng = np.random.default_rng([seed, 4])
        grid, schema = examples.data.grids[examples.grid_of(self.numbers[:1])[0]], old.schema
        self.grid = grid if schema.mask or grid.scattered else old.grid
        values = self.grid.size * max(old.operator.encoder.field_channels, schema.out_channels)
        count = min(MOST_CASES, max(PIECE, MOST_VALUES // values))
        self.cases = self._made_up(count, 1)
        self.tests = self._made_up(min(TESTS, count // 4), 1)

    def loss(self, operator: Operator, count: int, rng: np.random.Generator) -> Tensor:
        piece = self.cases[rng.integers(len(self.cases))]
        rows = self.examples.send(rng.permutation(len(piece.like))[:count], floating=False)
        return self._cost(_misses(operator, piece.map(lambda values: values[rows])))

    @torch.no_grad()
    def score(self, operator: Operator) -> float:
        """The loss on cases that are not trained on."""
        return float(self._cost(torch.cat([_misses(operator, each) for each in self.tests])))

    @torch.no_grad()
    def drift(self, operator: Operator) -> float:
        """The relative distance from the old model's answers; for a stepper, over whole rollouts."""
        passes = self.examples.most_passes(self.numbers)
        tests = self._made_up(TEST_ROLLOUTS, passes) if passes > 1 else self.tests
        return float(torch.cat([_misses(operator, each) for each in tests]).nan_to_num(1.0, 1.0).mean())

    def _cost(self, misses: Tensor) -> Tensor:
        """The old answers are only as good as the old error, so a smaller miss costs little."""
        error = self.error / ((self.examples.frames - 1) if self.teacher.schema.history else 1)
        return WEIGHT * ((misses.square() + error**2).sqrt() - error).mean()

    def _made_up(self, count: int, passes: int) -> list[Batch]:
        pieces = []
        for first in range(0, count, PIECE):
            for batch in self.examples.pieces(self.rng.choice(self.numbers, min(PIECE, count - first)), passes):
                batch = self._with_old_fields(self._with_old_scalars(_on(self.grid, batch._replace(outputs={}))))
                pieces.append(as_model(self.teacher)(batch))
        return pieces

    def _uniform(self, span: Span, count: int) -> Tensor:
        shares = self.rng.uniform(-0.05, 1.05, (count, 1)).clip(0, 1)  # the ends are often levels of their own
        low, high = span.low, span.high
        return self.examples.send(low * (high / low) ** shares if span.logarithmic else low + shares * (high - low))

    def _with_old_scalars(self, batch: Batch) -> Batch:
        schema, ranges, count, inputs = batch.schema, self.coverage.ranges, len(batch.like), dict(batch.inputs)
        for name, (low, high) in ranges["parameter"].items():
            if name not in schema.forcing:
                inputs[name] = batch.spread(self._uniform(Span.of_parameter(low, high), count))
            elif schema.memory:  # running means stay those of a schedule only when scaled about its rest
                load, rest = inputs[name] - schema.inputs[name].rest, schema.inputs[name].rest
                most = max(high - rest, rest - low) / float(load.abs().max().clamp(min=1e-30))
                inputs[name] = (rest + load * batch.spread(self._uniform(Span(0, most), count))).clamp(low, high)
            else:
                inputs[name] = _stretched(inputs[name], low, high)
        time = batch.time
        if time is not None and schema.time and not schema.memory:
            drawn = self._uniform(Span(*ranges["time"]["time"]), count)
            time = drawn * torch.arange(time.shape[1], device=time.device) if schema.history else drawn
        return batch._replace(inputs=inputs, time=time)

    def _with_old_fields(self, batch: Batch) -> Batch:
        """The old model's answer to a field that is new to it would be wrong, so those are replaced or shrunk."""
        coverage, schema, inputs = self.coverage, batch.schema, dict(batch.inputs)
        if not schema.fields:
            return batch
        known = coverage.outside(probed(self.teacher, one_pass(batch))) <= coverage.limit
        for name, (low, high) in coverage.limits["input"].items():
            values = batch.masked(inputs[name], (low + high) / 2)
            inside = ((low <= values) & (values <= high)).flatten(1).all(dim=1)
            inputs[name] = values if inside.all() else _stretched(values, *coverage.ranges["input"][name])
            known &= inside
        if coverage.variances and not batch.grid.scattered:
            borrowed = batch.spread(known & (self.examples.send(self.rng.random(len(known))) < BORROWED))
            for name, values in self._drawn(batch).items():
                inputs[name] = torch.where(borrowed, batch.inputs[name], values.to(inputs[name].dtype))
        return batch._replace(inputs=inputs)

    def _drawn(self, batch: Batch) -> dict[str, Tensor]:
        """Gaussian fields with the old inputs' mean and principal shapes. A stepper's schedule is held steady."""
        encoder, count, own = self.teacher.encoder, len(batch.like), self.teacher.grid
        shapes, variances = self.coverage.shapes.double().cpu(), np.array(self.coverage.variances)
        probes = shapes[0] + torch.tensor(self.rng.normal(size=(count, len(variances))) * variances**0.5) @ shapes[1:]
        fields = probes.reshape(count, *(len(probe_places(axis, own.ndim)) for axis in own), -1)
        for dim, axes in enumerate(zip(own, batch.grid, strict=True), 1):
            fields = (fields.movedim(dim, -1) @ _spline(*axes, own.ndim).T).movedim(-1, dim)
        drawn = {}
        for name, variable in batch.schema.fields.items():
            like, first, scale = batch.inputs[name], encoder.names.index(name), encoder.scales[name]
            values = fields[..., first : first + variable.reads * variable.channels].to(like.device)
            values = values.unflatten(-1, (variable.reads, -1)).movedim(-2, 1)
            values = values[:, np.arange(like.shape[1]).clip(max=variable.reads - 1)]
            values = values[(slice(None), slice(None), *map(slice, like.shape[2:-1]))]  # constant along what it lacks
            drawn[name] = scale.restored(values).clamp(*self.coverage.ranges["input"][name])
        return drawn


@torch.no_grad()
def familiar(old: Surrogate, examples: Examples, numbers: np.ndarray) -> np.ndarray:
    """Those whose meshes can carry made-up cases: the old model knows their shapes, and has other inputs to vary."""
    if not (old.schema.inputs or old.schema.time):
        return numbers[:0]
    numbers = numbers[:MOST_CASES]
    return numbers[torch.cat([old.coverage.remoteness(each) for each in examples.pieces(numbers)]).cpu().numpy() <= 1]


def _misses(operator: Operator, cases: Batch) -> Tensor:
    return loss.errors(operator, cases, loss.predictions(operator, cases))


def _stretched(values: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * (values - values.min()) / (values.max() - values.min()).clamp(min=1e-30)


def _on(grid: Grid, batch: Batch) -> Batch:
    def moved(values: Tensor) -> Tensor:
        for dim, (axis, onto) in enumerate(zip(batch.grid, grid, strict=True), 2):
            values = evaluate(values, dim, axis, onto.nodes) if axis != onto and values.shape[dim] > 1 else values
        return values

    return batch if batch.nodes else batch.map_points(moved)._replace(grid=grid)


@lru_cache(maxsize=8)
def _spline(axis: Axis, onto: Axis, dimensions: int) -> Tensor:
    """(point, probe)."""
    places = probe_places(axis, dimensions)
    if len(places) == 1:
        return torch.ones(onto.points, 1, dtype=torch.float64)
    return torch.tensor(CubicSpline(places, np.eye(len(places)))(onto.nodes))
