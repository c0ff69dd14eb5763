"""Coarser grids for the early part of training: the weights fit any grid, and the steps cost far less."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fourierop.bases import BASES
from fourierop.bases.basis import matrices
from fourierop.batch import Batch
from fourierop.data.dataset import Dataset
from fourierop.data.spectrum import suggest_modes
from fourierop.grid import Axis, Grid
from fourierop.layers.constants import constant
from fourierop.layers.modes import each_axis
from fourierop.models.network import Network
from fourierop.physics.stencils import evaluate
from fourierop.surrogate.operator import Operator
from fourierop.training import loss
from fourierop.training.choices import Choice, Review
from fourierop.training.job import Job

POINTS_A_MODE = 2.6  # leaves room above the kept modes for their products
FEWEST_POINTS, FEWEST_WITH_FILTERS = 32, 24
LOST, MOST_MODES = 0.05, 128  # the share of an output's norm that a coarse grid may lose, and how far to look
COARSE_UNTIL = 0.8
TEST_EXAMPLES = 8
NOTHING_LOST, MOST_LOST = 1e-4, 0.5  # of an input's variation
MISREAD = 1.25  # the error with whole inputs, over that with filtered ones
STALL_FROM, STALLED, SETTLED = 0.15, 0.9, 0.8  # the error's ratios as the steps double, and after a trial


class CoarseGrid(Choice):
    """It is not used if its filter takes most of an input. If that takes a part, either of two signs ends it.

    The model answers worse with the whole inputs than with filtered ones: it has not learned what to make of the rest.
    Or its error stalls, and not for the optimiser's noise: the outputs may depend on what it is not shown.
    """

    name = "coarse grid"

    def __init__(self, operator: Operator, job: Job) -> None:
        self.job, data = job, job.examples.data
        # A mask and a residual need the data's own points, and runs at several resolutions differ on purpose.
        dense = data.mask is None and job.equation is None and len(data.grids) == 1
        scales = (*operator.encoder.scales.values(), *(each.working for each in operator.decoders.values()))
        dense = dense and not any(each.logarithm for each in scales)  # a filter's ripples would swamp small values
        fewest = FEWEST_WITH_FILTERS if operator.encoder.filters else FEWEST_POINTS
        self.grid = coarse_grid(data, operator.network, fewest) if job.recipe.coarse and dense else None
        if self.grid is not None:
            self._used = f"The first {COARSE_UNTIL:.0%} of training uses {' × '.join(map(str, self.grid.shape))} points"
            reason = f"{self._used}."
        elif job.recipe.coarse:
            reason = "This data and model allow none with half the points or fewer."
        else:
            reason = "The recipe turns it off."
        super().__init__(operator, self.grid is not None, reason)
        self.state["due"] = 0.0  # the progress of the next test

    def change(self, example: Batch, rng: np.random.Generator, progress: float) -> Batch:
        if self.grid is None or not self.state["choice"] or progress >= COARSE_UNTIL:
            return example
        return coarsened(example, self.grid, self.operator)

    @torch.no_grad()
    def review(self, review: Review) -> None:
        if self.grid is None or not self.state["choice"] or not self.state["due"] <= review.progress < COARSE_UNTIL:
            return
        self.state["due"] = 1.9 * review.progress
        lost, whole, filtered = map(review.agreed, self._measure(self.grid))
        left = f"It was left at step {review.step}: it filters out {lost:.1%} of an input, and"
        if lost < NOTHING_LOST:
            self.state["due"] = 1.0
            self.decide(True, f"{self._used}, which hold the inputs.")
        elif lost > MOST_LOST:
            self.decide(False, f"It would filter out {lost:.0%} of an input.")
        elif whole > MISREAD * filtered:
            self.decide(False, f"{left} the error was {whole:.2g} with that part against {filtered:.2g} without.")
        elif _stalled(review):
            self.decide(False, f"{left} the validation error had stalled at {review.best:.2g}.")
        else:
            errors = f"the error was {whole:.2g} with whole inputs and {filtered:.2g} with filtered ones"
            self.decide(True, f"{self._used}; at step {review.step} {errors}.")

    def _measure(self, grid: Grid) -> tuple[float, float, float]:
        """On held-out runs: the largest share that an input loses, and the errors with whole and filtered inputs."""
        operator, numbers, lost, errors = (
            self.operator,
            self.job.examples.on_grid(self.job.valid)[:TEST_EXAMPLES],
            0.0,
            np.zeros(2),
        )
        for example in self.job.examples.pieces(numbers):
            given = {name: example.inputs[name] for name in operator.schema.fields}
            inputs = example.inputs | {k: _moved(v, example.grid, grid, _low_pass) for k, v in given.items()}
            for name, values in given.items():
                size = (values - values.mean()).norm() + 1e-6 * values.norm() / NOTHING_LOST + 1e-30  # above rounding
                lost = max(lost, float((values - inputs[name]).norm() / size))
            for i, each in enumerate((example, example._replace(inputs=inputs))):
                errors[i] += float(loss.errors(operator, each, loss.predictions(operator, each)).sum()) / len(numbers)
        return lost, errors[0], errors[1]


def _stalled(review: Review) -> bool:
    earlier = min((error for step, error in review.errors.items() if 2 * step <= review.step), default=math.inf)
    if review.progress < STALL_FROM or review.best < STALLED * earlier:
        return False
    settled = review.trial([])
    return settled is None or settled > SETTLED * review.best


def coarse_grid(data: Dataset, network: Network | None, fewest: int = FEWEST_POINTS) -> Grid | None:
    """The least grid that holds the network's modes and most of the outputs, if that halves the points."""
    grid = data.grid
    if network is None or not network.takes_coarse_grids or grid.size < 2 * FEWEST_POINTS:
        return None
    shape, kept = [], each_axis(grid, "modes", network.settings["modes"])
    for axis, modes, needed in zip(grid, kept, suggest_modes(data, most=MOST_MODES, tail=LOST), strict=True):
        least = max(fewest, POINTS_A_MODE * modes, (1 + axis.periodic) * needed)
        shape.append(min(8 * math.ceil(least / 8), axis.points) if axis.even and needed < MOST_MODES else axis.points)
    return grid.resized(shape) if 2 * math.prod(shape) <= grid.size else None


def coarsened(example: Batch, grid: Grid, operator: Operator) -> Batch:
    sampled = {*example.outputs, *(wall.value for decoder in operator.decoders.values() for wall in decoder.walls)}
    fine = example.grid
    inputs = {
        k: _moved(v, fine, grid, _restriction if k in sampled else _truncation) for k, v in example.inputs.items()
    }
    outputs = {name: _moved(values, fine, grid, _restriction) for name, values in example.outputs.items()}
    return example._replace(grid=grid, inputs=inputs, outputs=outputs)


def _moved(values: Tensor, fine: Grid, coarse: Grid, matrix: Callable[[Axis, Axis], np.ndarray]) -> Tensor:
    for dim, axes in enumerate(zip(fine, coarse, strict=True), 2):
        if axes[0] != axes[1] and values.shape[dim] > 1:
            values = (values.movedim(dim, -1) @ constant(values, matrix, *axes).T).movedim(-1, dim)
    return values


def _restriction(fine: Axis, coarse: Axis) -> np.ndarray:
    """For an output: samples keep its walls."""
    if fine.periodic:
        return _truncation(fine, coarse)
    return evaluate(torch.eye(fine.points, dtype=torch.float64), 0, fine, coarse.nodes).numpy()


def _truncation(fine: Axis, coarse: Axis, onto: Axis | None = None) -> np.ndarray:
    """Keep the waves that fit, which tells more of a rough input than samples do."""
    basis = BASES["fourier" if fine.periodic else "cosine"]
    modes = math.ceil(coarse.distinct / 2) if fine.periodic else coarse.points
    return basis.functions((onto or coarse).unit, modes) @ matrices(basis, fine, modes)[0]


def _low_pass(fine: Axis, coarse: Axis) -> np.ndarray:
    return _truncation(fine, coarse, onto=fine)
