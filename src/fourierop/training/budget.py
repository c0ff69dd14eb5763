"""How long to train, and the learning rate along the way."""

import math
import time
from dataclasses import dataclass

from fourierop.errors import InputError

clock = time.monotonic
DEFAULT_SECONDS = 300.0
WARM_UP = 0.03


@dataclass(frozen=True)
class Budget:
    """Training ends when either runs out. The seconds count from the call of `fit`."""

    seconds: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise InputError(f"The budget in seconds must be above zero, not {self.seconds}.")
        if self.steps is not None and not (0 < self.steps < math.inf and self.steps == int(self.steps)):
            raise InputError(f"The budget in steps must be a whole number above zero, not {self.steps}.")

    def or_default(self, steps_an_epoch: int) -> "Budget":
        if self.seconds or self.steps:
            return self
        return Budget(DEFAULT_SECONDS, max(3000, 200 * steps_an_epoch))

    def times(self, share: float) -> "Budget":
        return Budget(self.seconds and share * self.seconds, self.steps and math.ceil(share * self.steps))

    def progress(self, step: int, elapsed: float, preparing: float) -> float:
        """The share that is spent, of what was left after `preparing` seconds."""
        timed = (elapsed - preparing) / max(self.seconds - preparing, 1e-9) if self.seconds else 0.0
        return min(1.0, max(timed, step / self.steps if self.steps else 0.0))


def rate_factor(schedule: str | int, step: int, progress: float) -> float:
    if isinstance(schedule, int):
        return 0.5 ** (step // schedule)
    if schedule == "constant":
        return 1.0
    return min(1.0, max(progress / WARM_UP, 0.05), (step + 1) / 10) * (1 - progress)
