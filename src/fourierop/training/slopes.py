"""The slopes' error as a term of the loss, which a paired trial can reject."""

from collections.abc import Mapping

from torch import Tensor

from fourierop.batch import Batch
from fourierop.surrogate.operator import Operator
from fourierop.training import loss
from fourierop.training.choices import Choice, Review, Term
from fourierop.training.job import Job

TRIAL_FROM, TRIAL_UNTIL = 0.25, 0.7
HARM, LOSSES = 1.4, 2  # the ratio of the two errors, and in how many trials in a row: one alone is too noisy


class Slopes(Choice):
    """Only the default weight of 1 is tested: whoever sets another wants the slopes for their own sake."""

    name = "slopes"

    def __init__(self, operator: Operator, job: Job) -> None:
        self.weight = job.recipe.slopes or 0.0
        if not self.weight:
            reason = "They are turned off, or do not suit this training (jumps, noise, a cloud, a residual or MSE)."
        elif self.weight == 1:
            reason = "They weigh in each output as far as it varies in space; the run was too short for a trial."
        else:
            reason = f"The recipe gives them a weight of {self.weight:g}."
        super().__init__(operator, bool(self.weight), reason)
        self.state["trials"] = LOSSES if self.weight == 1 else 0  # still to come

    def terms(self) -> list[Term]:
        return [self._term] if self.state["choice"] else []

    def _term(self, example: Batch, guess: Mapping[str, Tensor]) -> Tensor:
        return self.weight * loss.slope_errors(self.operator, example, guess)

    def review(self, review: Review) -> None:
        if not self.state["trials"] or not TRIAL_FROM <= review.progress <= TRIAL_UNTIL:
            return
        kept, dropped = review.trial([]), review.trial([self])
        if kept is not None and dropped is not None:
            harms = kept > HARM * dropped
            self.state["trials"] = self.state["trials"] - 1 if harms else 0
            self.decide(
                not harms or self.state["trials"] > 0,
                f"A short trial from step {review.step} ended at a validation error of {kept:.2g} with them, and "
                f"{dropped:.2g} without.",
            )
