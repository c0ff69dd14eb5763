"""The tuned recipe. benchmarks/accuracy.py and the labs measure any change to it."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fourierop.bases import default_basis
from fourierop.data.spectrum import is_rough, is_smooth, suggest_modes
from fourierop.errors import InputError
from fourierop.layers.modes import each_axis
from fourierop.models.fno import FNO
from fourierop.models.network import Network
from fourierop.models.spectral import Spectral
from fourierop.schema import Enclosure
from fourierop.training.budget import DEFAULT_SECONDS, Budget
from fourierop.training.examples import Examples
from fourierop.training.recipe import Recipe, Stepping

BATCH_POINTS = 8192  # below this, a step on a CPU costs hardly less
# Seconds for each 64² points, from which a wider network repays its slower steps. Never a measured speed, so that
# the same call builds the same network anywhere.
WIDER_FROM = (100.0, 1000.0)
NARROWEST = 16
WIDER_ON_MESHES = 45.0  # seconds; a step on a subset of the nodes costs the same on any mesh
BOX_MODES = {1: 16, 2: 7, 3: 5}  # on each side of a cube about the meshes, by the number of axes
FILTERED_POINTS = (32, 48)  # on an axis: the fewest that get filters, and the most whose spacing is the finer width
FILTER_WIDTHS = (1.0, 2.4)  # in spacings. A narrower one learns the staircase of the cells, and fails on finer grids
MOST_FILTERED = 4  # input channels, each of which gains twelve
FEW_MODES, FEW_MODES_LOSE = 8, 0.03  # and the share of the outputs that may lie beyond them


def completed(recipe: Recipe, examples: Examples, budget: Budget, kind: type[Network], physics: bool) -> Recipe:
    """Fill in what the user left open. `position` and `linear` wait for the least-squares fit."""
    grid, box = examples.grid, examples.schema.enclosure
    bases: tuple[str, ...] = each_axis(grid, "basis", recipe.basis or [kind.basis_for(axis) for axis in grid])
    classes = 2 ** bases.count("mixed")
    if not recipe.basis and (recipe.width or 0) % classes:  # the channels could not take turns
        bases = tuple("cosine" if basis == "mixed" else basis for basis in bases)
    slopes = not (grid.scattered or physics or recipe.loss == "mse") and is_smooth(examples.data)
    chosen: dict[str, Any] = {
        "basis": bases,
        "modes": recipe.modes or (_box_modes(box) if box else _modes(examples, bases)),
        "width": classes * math.ceil(_width(examples, budget) / classes),
        "filters": (),
        "depth": 4 if grid.ndim == 1 else 6,
        "learning_rate": 2e-2 if recipe.optimiser == "soap" else 5e-3,
        "weight_decay": 0.03,
        "batch": _batch(examples),
        "slopes": float(slopes),
        "coarse": True,
    }
    if recipe.filters and not issubclass(kind, Spectral):
        raise InputError(f"The model {kind.kind!r} takes no filters. Leave them out, or use the model 'fno'.")
    if kind is FNO and not physics and recipe.filters is None and _wants_filters(examples):
        chosen |= _with_filters(recipe, examples, chosen)
    chosen |= kind.preferences(grid, chosen)
    return replace(recipe, **chosen | {name: value for name, value in asdict(recipe).items() if value is not None})


def _wants_filters(examples: Examples) -> bool:
    """Where they were measured to help: in a plane, with an input that has jumps, which no number of modes holds."""
    schema, grid = examples.schema, examples.grid
    if grid.ndim != 2 or min(grid.shape) < FILTERED_POINTS[0] or schema.history or schema.mask:
        return False
    if sum(each.reads * each.channels for each in schema.fields.values()) > MOST_FILTERED:
        return False
    inputs = next(examples.pieces(examples.on_grid(np.arange(len(examples.table)))[:16])).inputs
    whole = [name for name, each in schema.fields.items() if each.support.whole]
    return any(is_rough(inputs[name].flatten(0, 1).numpy(force=True)) for name in whole)


def _with_filters(recipe: Recipe, examples: Examples, usual: dict[str, Any]) -> dict[str, Any]:
    """They carry the local detail, so a short budget is better spent on more steps of a smaller network."""
    spacing = 1 / min(*examples.grid.shape, FILTERED_POINTS[1])
    chosen: dict[str, Any] = {"filters": tuple(spacing * width for width in FILTER_WIDTHS)}
    if usual["width"] > NARROWEST:
        return chosen
    if not recipe.modes and max(suggest_modes(examples.data, tail=FEW_MODES_LOSE)) <= FEW_MODES:
        modes = tuple(min(FEW_MODES, each) for each in usual["modes"])
        return chosen | {"modes": modes, "depth": 5, "learning_rate": 1.5 * usual["learning_rate"]}
    return chosen | {"depth": 5, "batch": 4}


def _modes(examples: Examples, bases: tuple[str, ...]) -> tuple[int, ...]:
    """A mixed basis holds the one that suits the boundary, and so needs no more modes than that."""
    own = [default_basis(axis) if basis == "mixed" else basis for basis, axis in zip(bases, examples.grid, strict=True)]
    return suggest_modes(examples.data, own)


def _box_modes(box: Enclosure) -> tuple[int, ...]:
    """A longer side of the meshes' box has more."""
    sides = np.subtract(box.high, box.low)
    sides = np.maximum(sides / sides.max(), 1 / 8)
    return tuple(round(BOX_MODES[len(sides)] * side / sides.prod() ** (1 / len(sides))) for side in sides)


def _width(examples: Examples, budget: Budget) -> int:
    if examples.schema.enclosure:
        return 48 if (budget.seconds or DEFAULT_SECONDS) >= WIDER_ON_MESHES else 32
    if examples.grid.ndim == 1:
        return 32
    if budget.steps and not budget.seconds:
        return 24
    seconds = (budget.seconds or DEFAULT_SECONDS) * 64**2 / max(examples.grid.size, 32**2)
    return NARROWEST + 8 * sum(seconds >= least for least in WIDER_FROM)


def _batch(examples: Examples) -> int:
    grid = examples.grid
    if grid.ndim == 1:
        return 64 if grid.size <= 32 else 32 if grid.size <= 2048 else 16
    return 4 if grid.size > 2 * BATCH_POINTS else min(16, max(8, BATCH_POINTS // grid.size))


def completed_stepping(stepping: Stepping) -> Stepping:
    return replace(stepping, unroll=stepping.unroll or 1, noise=stepping.noise or 0.0)
