"""What makes one design better than another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.data.fields import as_field
from fourierop.design.space import Values, widened
from fourierop.errors import InputError, require_choice

Measure = Callable[[Values], Tensor]


@dataclass(frozen=True)
class Goal:
    """The least `objective` at which no value of any of the `constraints` is above zero."""

    objective: Measure
    constraints: Sequence[Measure]

    def __post_init__(self) -> None:
        if not all(map(callable, (self.objective, *self.constraints))):
            raise InputError("The objective and each constraint must be a function, as in lambda v: v['u'].max().")

    def __call__(self, batch: Values) -> tuple[Tensor, Tensor]:
        """For (design, sample, ...): the objectives (design,), and the constraints (design, value)."""
        objectives, constraints = [], []
        for each in zip(*batch.values(), strict=True):
            design = _Named(zip(batch, each, strict=True))
            objective, *limits = (measure(design) for measure in (self.objective, *self.constraints))
            if not all(isinstance(value, Tensor) for value in (objective, *limits)) or objective.numel() != 1:
                raise InputError(
                    "The objective must return a torch tensor of one number, and each constraint a tensor. "
                    "Use torch operations, and reduce over the samples and points with .mean() or .max()."
                )
            if any(value.is_complex() for value in (objective, *limits)):
                raise InputError("The objective and the constraints must be real. Take .abs(), .real or .angle().")
            objectives.append(objective.double().reshape(()))
            constraints.append(torch.cat([objective.new_zeros(0), *(limit.flatten() for limit in limits)]).double())
        return torch.stack(objectives), torch.stack(constraints)


class _Named(dict[str, Tensor]):
    def __missing__(self, name: str) -> None:
        require_choice("name", name, self)


def misfit(targets: Mapping[str, Any]) -> Measure:
    """The objective of an inverse problem: the relative L2 distance from these fields, which are NaN where unknown.

    A target is (*points), or has the shape of the output. Over several targets, the distances are averaged.
    """
    if not isinstance(targets, Mapping) or not targets:
        raise InputError("Give the targets by name, as in fo.misfit({'u': measured}).")
    wanted = {
        name: widened(torch.tensor(np.array(as_field(name, values, real=False)))) for name, values in targets.items()
    }
    for name, target in wanted.items():
        if target.isinf().any() or not torch.where(target.isnan(), 0, target).any():
            raise InputError(f"The target {name!r} must be finite, and somewhere other than zero or NaN.")

    def distance(values: Values) -> Tensor:
        each = []
        for name, target in wanted.items():
            shape = values[name].shape
            if target.shape not in (shape, shape[1:], (1, *shape[1:])):
                raise InputError(f"The target {name!r} has shape {tuple(target.shape)}, not {tuple(shape[1:])}.")
            known = torch.where(target.isnan(), 0, target).expand(shape)
            each.append(torch.where(target.isnan(), 0, values[name] - known).norm() / known.norm())
        return torch.stack(each).mean()

    return distance
