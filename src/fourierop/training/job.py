"""One training, fully described."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fourierop.training.equation import Equation
from fourierop.training.examples import Examples
from fourierop.training.recipe import Recipe, Stepping
from fourierop.training.rehearsal import Rehearsal


@dataclass(frozen=True)
class Job:
    """What to learn, and how. The recipe and the stepping are complete."""

    examples: Examples
    train: np.ndarray
    valid: np.ndarray
    recipe: Recipe
    stepping: Stepping | None
    equation: Equation | None
    envelope: Mapping[str, str]
    from_rest: bool
    seed: int
    focus: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # training examples that weigh more
    rehearsal: Rehearsal | None = None
