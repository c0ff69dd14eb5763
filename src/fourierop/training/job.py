"""One training, fully described."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fourierop.training.equation import Equation
from fourierop.training.examples import Examples
from fourierop.training.recipe import Recipe, Stepping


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
