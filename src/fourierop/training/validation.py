"""A model's error on the user's next question: a run that it never saw, and for a stepper a whole rollout."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import special

from fourierop.surrogate.operator import Operator
from fourierop.training import loss
from fourierop.training.examples import Examples

QUICK_EXAMPLES, QUICK_PASSES, QUICK_ROLLOUTS = 256, 32, 8  # in the checks during training
FULL_EXAMPLES, FULL_ROLLOUTS = 1024, 32
USUAL_SCATTER, PRIOR_RUNS = 0.6, 2  # of the logarithm of a run's error, and how many runs that guess counts for
BLOWN_UP = 1e6


class Verdict(NamedTuple):
    """Each example's relative error as (example, frame), and the group of runs that it belongs to."""

    errors: np.ndarray
    groups: np.ndarray

    @classmethod
    def pooled(cls, verdicts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(each) for each in zip(*verdicts, strict=True)))

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def score(self) -> float:
        """What models are ranked by. Over frames the mean is geometric, or chaos would drown the early ones."""
        return float(np.exp(np.log(self.errors.mean(axis=0) + 1e-30).mean()))

    @property
    def runs(self) -> int:
        return len(np.unique(self.groups))

    @property
    def doubt(self) -> float:
        """The factor within which the error on many such runs lies, nine times in ten, for log-normal errors."""
        owners = np.unique(self.groups, return_inverse=True)[1]
        logs = np.log(np.bincount(owners, self.errors.mean(axis=1)) / np.bincount(owners) + 1e-30)
        freedom = len(logs) - 1 + PRIOR_RUNS
        scatter = math.sqrt((len(logs) * logs.var() + PRIOR_RUNS * USUAL_SCATTER**2) / freedom)
        return math.exp(min(10, special.stdtrit(freedom, 0.95) * scatter / math.sqrt(len(logs))))


class Validation:
    """Questions from these examples. `quick` ones are few, and their rollouts short, to be asked often."""

    def __init__(self, examples: Examples, numbers: np.ndarray, quick: bool = False) -> None:
        self.examples, whole = examples, examples.most_passes(numbers)
        self.passes = min(whole, QUICK_PASSES) if quick else whole
        most, least = (QUICK_EXAMPLES, QUICK_ROLLOUTS) if quick else (FULL_EXAMPLES, FULL_ROLLOUTS)
        numbers = examples.starts(numbers, self.passes)[: max(least, most // self.passes)]
        self.numbers = numbers[np.argsort(examples.grid_of(numbers), kind="stable")]

    @torch.no_grad()
    def errors(self, operator: Operator, numbers: np.ndarray, kinds: Sequence[str] = ("relative",)) -> np.ndarray:
        """(kind, example, frame)."""
        found = []
        for example in self.examples.pieces(numbers, self.passes):
            guess = loss.predictions(operator, example)
            found.append(torch.stack([loss.frame_errors(operator, example, guess, kind) for kind in kinds]).cpu())
        return torch.cat(found, dim=1).double().numpy()

    @torch.no_grad()
    def by_output(self, operator: Operator) -> dict[str, float]:
        totals = dict.fromkeys(operator.decoders, 0.0)
        for example in self.examples.pieces(self.numbers, self.passes):
            guess = loss.predictions(operator, example)
            for name, truth in example.outputs.items():
                errors = loss.errors(operator, example._replace(outputs={name: truth}), guess)
                totals[name] += float(errors.nan_to_num(BLOWN_UP).clamp(max=BLOWN_UP).sum()) / len(self.numbers)
        return totals

    def __call__(self, operator: Operator) -> Verdict:
        errors = np.nan_to_num(self.errors(operator, self.numbers)[0], nan=BLOWN_UP).clip(max=BLOWN_UP)
        return Verdict(errors, self.examples.runs[self.numbers])
