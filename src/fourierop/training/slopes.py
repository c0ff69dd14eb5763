"""The slopes' error as a term of the loss, which validation can reject."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from fourierop.surrogate.operator import Operator
from fourierop.training import loss
from fourierop.training.choices import Choice, Review, Term
from fourierop.training.examples import Example
from fourierop.training.preparation import Job

TEST_FROM, TEST_UNTIL = 0.25, 0.7  # of the budget
TEST_EXAMPLES = 16
UNEXPLAINED, ROUGHER = 0.6, 2.5  # the slopes' error that marks them as noise: by itself, and over the values' error
HARM, LOSSES = 1.4, 2  # the ratio of two trials' errors, and how often in a row: once may be chance


class Slopes(Choice):
    """An output loses the term if the model learns its values but not its slopes. All do if it loses paired trials.

    Only the default weight of 1 is tested: whoever sets another wants the slopes for their own sake.
    """

    name = "slopes"

    def __init__(self, operator: Operator, job: Job) -> None:
        self.job, self.weight = job, job.recipe.slopes or 0.0
        if not self.weight:
            reason = "They are turned off, or do not suit this training (jumps, noise, a cloud, a residual or MSE)."
        elif self.weight == 1:
            reason = "They weigh in each output as far as it varies in space; the run was too short to test them."
        else:
            reason = f"The recipe gives them a weight of {self.weight:g}."
        super().__init__(operator, bool(self.weight), reason)
        self.state |= {"due": TEST_FROM if self.weight == 1 else 1.0, "noisy": {}, "trials": []}

    def terms(self) -> list[Term]:
        return [self._term] if self.state["choice"] else []

    def _term(self, example: Example, guess: Mapping[str, Tensor]) -> Tensor:
        kept = {name: values for name, values in example.truth.items() if name not in self.state["noisy"]}
        weight = self.weight * len(kept) / len(example.truth)
        return weight * loss.slope_errors(self.operator, example._replace(truth=kept), guess)

    def review(self, review: Review) -> None:
        state = self.state
        if not state["choice"] or not state["due"] <= review.progress <= TEST_UNTIL:
            return
        said = []
        for name, errors in self._errors().items():
            values, slopes = map(review.agreed, errors)
            figures = f"the slopes of {name} were missed by {slopes:.2g} and its values by {values:.2g}"
            if slopes > max(UNEXPLAINED, ROUGHER * values):
                state["noisy"][name] = f"{figures}, so they count as noise and are left out"
            said.append(state["noisy"].get(name, figures))
        useful, trials = len(state["noisy"]) < len(said), state["trials"]
        if useful and self._lost() == len(trials) and (kept := review.trial([])) is not None:
            trials.append([kept, review.trial([self])])
        said += [f"a short trial ended at an error of {a:.2g} with slopes and {b:.2g} without" for a, b in trials]
        state["due"] = review.progress if 0 < self._lost() == len(trials) else 2 * review.progress
        self.decide(useful and self._lost() < LOSSES, f"At step {review.step} {'; '.join(said)}.")

    def _lost(self) -> int:
        return sum(kept > HARM * dropped for kept, dropped in self.state["trials"])

    @torch.no_grad()
    def _errors(self) -> dict[str, np.ndarray]:
        """For each output, the error of its values and of its slopes on held-out runs."""
        operator, numbers = self.operator, self.job.valid[:TEST_EXAMPLES]
        found = {name: np.zeros(2) for name in operator.decoders}
        for example in self.job.examples.pieces(numbers):
            guess = loss.predictions(operator, example)
            for name, truth in example.truth.items():
                one = example._replace(truth={name: truth})
                errors = loss.errors(operator, one, guess), loss.slope_errors(operator, one, guess)
                found[name] += [float(each.sum()) / len(numbers) for each in errors]
        return found
