"""An automatic choice of training is a hypothesis: it is tested as training goes, and dropped when it harms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fourierop.surrogate.operator import Operator
from fourierop.training.examples import Example

Term = Callable[[Example, Mapping[str, Tensor]], Tensor]  # of the loss: a value for each sample, given the predictions


@dataclass(frozen=True)
class Review:
    """What a choice may ask after a validation. Every process gets the same answers."""

    step: int
    progress: float
    errors: Mapping[int, float]  # of the validations so far, by step; a stepper's on the start of its rollouts
    agreed: Callable[[float], float]  # the leader's value of a measurement, as devices round differently
    # The validation error after a few steps without these choices, at a rate that falls to zero and so takes the
    # optimiser's noise out of it. The steps are then undone. None if the budget is too small for it.
    trial: Callable[[Sequence["Choice"]], float | None]

    @property
    def best(self) -> float:
        return min(self.errors.values())


class Choice:
    """All that changes is in `state`, as plain values, which checkpoints hold."""

    name: ClassVar[str]

    def __init__(self, operator: Operator, choice: object, reason: str) -> None:
        self.operator = operator
        self.state: dict[str, Any] = {"choice": choice, "reason": reason}

    def change(self, example: Example, rng: np.random.Generator, progress: float) -> Example:
        """The batch to train on in place of this one."""
        return example

    def terms(self) -> list[Term]:
        """What it adds to the loss."""
        return []

    def review(self, review: Review) -> None:
        """Test the choice, if a test is due."""
        raise NotImplementedError

    def decide(self, choice: object, reason: str) -> None:
        self.state |= {"choice": choice, "reason": reason}
