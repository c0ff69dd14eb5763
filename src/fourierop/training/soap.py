"""SOAP (Vyas et al., arXiv 2409.11321): AdamW in the eigenbases of each matrix's gradient covariances."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fourierop.kernels import runtime
from fourierop.kernels.update import Form, update

MOMENTUM, SECOND_MOMENT = 0.9, 0.95
WIDEST = 256  # longer sides are not rotated
OBSERVE_EVERY, REFRESH_EVERY = 4, 20


class Group:
    """Matrices as (matrix, row, column): small parameters of one shape, or one layer's matrix for each mode.

    The modes share one eigenbasis, of their input channels: it is as good as two for each, at a fraction of the cost.
    """

    def __init__(self, parameters: list[Tensor], rotate: bool) -> None:
        self.parameters, first = parameters, parameters[0]
        self.shape = (-1, *(1, 1, *first.shape)[-2:])
        stacked = self._stacked([p.detach() for p in parameters])
        self.state = {name: torch.zeros_like(stacked) for name in ("first", "second")}
        sides = {0: (), 1: (), 2: (1, 2)}.get(first.ndim, (1,))
        self.sides = [s for s in sides if rotate and 1 < stacked.shape[s] <= WIDEST]
        for side in self.sides:
            identity = torch.eye(stacked.shape[side]).to(stacked).repeat(len(parameters), 1, 1)
            self.state |= {f"basis{side}": identity, f"covariance{side}": torch.zeros_like(identity)}
        self.form = Form(tuple(p.shape for p in parameters), stacked.shape, tuple(self.sides))

    def _stacked(self, tensors: list[Tensor]) -> Tensor:
        return (torch.stack(tensors) if len(tensors) > 1 else tensors[0]).reshape(self.shape)

    def gradients(self) -> list[Tensor]:
        return [torch.zeros_like(p) if p.grad is None else p.grad.contiguous() for p in self.parameters]

    def gradient(self) -> Tensor:
        return self._stacked(self.gradients())

    def tensors(self) -> list[Tensor]:
        """In the order of the kernels' `update`."""
        names = ["first", "second", *(f"basis{side}" for side in self.sides)]
        return [*(self.state[name] for name in names), *self.parameters, *self.gradients()]

    def observe(self, gradient: Tensor) -> None:
        for side in self.sides:
            rows = gradient.movedim(side, -1).reshape(len(self.parameters), -1, gradient.shape[side])
            self.state[f"covariance{side}"].baddbmm_(rows.mT, rows, beta=SECOND_MOMENT**OBSERVE_EVERY)

    def refresh(self) -> None:
        momentum = self.rotated(self.state["first"], back=True)
        for side in self.sides:
            covariance = self.state[f"covariance{side}"].double().nan_to_num(0, 0, 0)
            self.state[f"basis{side}"] = torch.linalg.eigh(covariance)[1].to(momentum.dtype).contiguous()
        self.state["first"] = self.rotated(momentum)
        # Momentum may land on a direction that had no gradient before, where nothing else would bound its move.
        self.state["second"].clamp_(min=self.state["first"].square() / 4)

    def rotated(self, values: Tensor, back: bool = False) -> Tensor:
        for side in self.sides:
            basis = self.state[f"basis{side}"]
            basis = basis.mT if back else basis
            if side == 1:
                values = torch.bmm(basis.mT.expand(len(values), -1, -1), values)
            else:
                values = torch.bmm(values.reshape(len(basis), -1, values.shape[2]), basis).view(values.shape)
        return values.contiguous()


class Soap:
    """Without `rotate`, this is AdamW. Only matrices decay."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, rotate: bool = True) -> None:
        alike: dict[Hashable, list[Tensor]] = {}
        for number, parameter in enumerate(parameters):
            alike.setdefault(number if parameter.ndim > 2 else parameter.shape, []).append(parameter)
        self.groups = [Group(same, rotate) for same in alike.values()]
        self.weight_decay, self.steps = weight_decay, 0
        self.beta1, self.beta2, self.eps = (MOMENTUM, SECOND_MOMENT, 1e-12) if rotate else (0.9, 0.999, 1e-8)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move against the gradients, and clear them."""
        for group in self.groups:
            if group.sides and self.steps % OBSERVE_EVERY == 0:
                group.observe(group.gradient())
                if self.steps % REFRESH_EVERY == 0 or self.steps < REFRESH_EVERY:
                    group.refresh()
        parameters = [parameter for group in self.groups for parameter in group.parameters]
        if runtime.plain(parameters) and all(map(Tensor.is_contiguous, parameters)):
            self._move_by_kernels(rate)
            torch.autograd.graph.increment_version(parameters)
        else:
            self._move(rate)
        for parameter in parameters:
            parameter.grad = None
        self.steps += 1

    def _move(self, rate: float) -> None:
        settings: dict[str, Any] = {"beta1": self.beta1, "beta2": self.beta2, "eps": self.eps, "lr": rate}
        for group in self.groups:
            gradient, first = group.rotated(group.gradient()), group.parameters[0]
            # Adam's fused kernel, applied to zeros, leaves the move itself. Its class would take seconds to import.
            move, count = torch.zeros_like(gradient), gradient.new_full((), self.steps, dtype=torch.float32)
            tensors = [move], [gradient], [group.state["first"]], [group.state["second"]]
            adamw(*tensors, [], [count], fused=True, amsgrad=False, maximize=False, weight_decay=0.0, **settings)
            kept = 1 - rate * self.weight_decay * (first.ndim > 1)
            moves = group.rotated(move, back=True).view(-1, *first.shape)
            for parameter, own in zip(group.parameters, moves, strict=True):
                torch.add(own, parameter, alpha=kept, out=parameter)

    def _move_by_kernels(self, rate: float) -> None:
        first, second = (1 - beta ** (self.steps + 1) for beta in (self.beta1, self.beta2))  # Adam's corrections
        adam = self.beta1, self.beta2, self.eps * second**0.5, -rate * second**0.5 / first
        tensors = [tensor for group in self.groups for tensor in group.tensors()]
        update(tuple(group.form for group in self.groups), [*adam, 1 - rate * self.weight_decay], tensors)

    def state(self) -> dict[str, Tensor]:
        named = {f"{i}.{name}": t for i, group in enumerate(self.groups) for name, t in group.state.items()}
        return named | {"steps": torch.tensor(self.steps)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        for i, group in enumerate(self.groups):
            for name, tensor in group.state.items():
                tensor.copy_(state[f"{i}.{name}"])
