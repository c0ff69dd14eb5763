"""The choices that `fit` makes, for those who want to make them otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourierop.errors import InputError, require_choice, require_whole


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """None lets `fit` choose from the data and the budget; `surrogate.summary["recipe"]` shows what it chose."""

    # The network: see `FNO`.
    modes: int | Sequence[int] | None = None
    width: int | None = None
    depth: int | None = None
    basis: str | Sequence[str] | None = None

    # What it is given.
    normalise: bool = True
    position: bool | None = None  # channels that say where each point is; by default, where the data needs them
    filters: Sequence[float] | None = None  # widths of local filters of the input fields, as shares of each axis
    linear: bool | None = None  # a least-squares linear part beside the network; by default, where it helps
    gaussian_process: bool | None = None  # with the network or in its place; by default, where it helps
    scalars: str = "gates"  # time and parameters scale the modes, or are constant "channels"
    cosines: int | None = None  # time enters as cos(2π m t / period) for m = 1 … cosines
    period: float | None = None
    implicit: bool | None = None  # a schedule's value at a frame acts on that frame; by default, where the data says so
    clock: bool | None = None  # a causal model is told the time; by default, where the data needs it

    # How it is trained.
    loss: str = "relative"  # or "mse"
    slopes: float | None = None  # the weight of the slopes' relative error, added to the loss
    optimiser: str = "soap"  # or "adam"
    learning_rate: float | None = None
    schedule: str | int = "decay"  # a warm-up and a decay to zero; "constant"; or the steps between halvings
    weight_decay: float | None = None
    batch: int | None = None
    coarse: bool | None = None  # start on coarser grids, where steps are cheap
    find_symmetries: bool = True  # where the data declares none, try mirrors, swaps and changes of sign
    validation: float | None = None  # the share of the runs that is held out
    precision: str = "float32"  # or "bfloat16"

    def __post_init__(self) -> None:
        require_choice("form of scalars", self.scalars, ("gates", "channels"))
        require_choice("loss", self.loss, ("relative", "mse"))
        require_choice("optimiser", self.optimiser, ("soap", "adam"))
        require_choice("precision", self.precision, ("float32", "bfloat16"))
        if not (isinstance(self.schedule, int) and self.schedule > 0):
            require_choice("schedule", self.schedule, ("decay", "constant"))
        _require_positive(self, "width", "depth", "period", "learning_rate", "batch", "validation")
        _require_positive(self, "cosines", "slopes", "weight_decay", or_zero=True)
        require_whole(**{name: (getattr(self, name) or 1, 1) for name in ("width", "depth", "batch", "cosines")})
        if self.filters is not None and (np.ndim(self.filters) != 1 or not all(0 < w < 1 for w in self.filters)):
            raise InputError(f"filters is a list of widths, each a share of an axis such as 0.02, not {self.filters}.")
        if (self.validation or 0) >= 1:
            raise InputError(f"validation is a share of the runs, below 1, not {self.validation}.")


@dataclass(frozen=True, kw_only=True)
class Stepping:
    """How to learn time stepping from `Trajectories`."""

    history: int = 1  # frames read
    ahead: int = 1  # frames predicted in one pass
    strides: int = 1  # above 1, it also learns to skip up to this many frames, and the step size becomes an input
    unroll: int | None = None  # passes on its own predictions, late in training
    noise: float | None = None  # added to the frames read, relative to their size
    conserve: str | Sequence[str] = ()  # fields whose integral never changes

    def __post_init__(self) -> None:
        _require_positive(self, "history", "ahead", "strides", "unroll")
        require_whole(**{name: (getattr(self, name) or 1, 1) for name in ("history", "ahead", "strides", "unroll")})
        _require_positive(self, "noise", or_zero=True)
        vars(self).update(conserve=(self.conserve,) if isinstance(self.conserve, str) else tuple(self.conserve))


def _require_positive(settings: object, *names: str, or_zero: bool = False) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not (0 < value < float("inf") or (or_zero and value == 0)):
            raise InputError(f"{name} must be {'zero or more' if or_zero else 'above zero'}, not {value}.")
