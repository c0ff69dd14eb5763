"""How much a model's answer could as well have been another: the raw material of its bands."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fourierop.batch import Batch
from fourierop.models.network import Network
from fourierop.surrogate.operator import Operator, channels_of

DRAWS = 24  # from the posterior of the linear part


class Ensemble(nn.Module):
    """The root mean square distance of other models, trained from other seeds, from the prediction.

    Gaussian processes on the same runs agree however wrong they are, so a process adds its own posterior.
    """

    def __init__(self, members: Sequence[Operator]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, operator: Operator, batch: Batch) -> Tensor:
        """(sample, *points, channel), in the outputs' standard units."""
        answers, outputs = (member(batch).outputs for member in self.members), batch.outputs
        misses = [operator.standardised({k: each[k] - outputs[k] for k in outputs}, batch.grid) for each in answers]
        return (torch.stack(misses).square().mean(dim=0) + _process_variance(operator, batch)).sqrt()

    def settings(self) -> dict[str, Any]:
        return {"kind": "ensemble", "members": [m.settings() for m in self.members if isinstance(m, Operator)]}


class Laplace(nn.Module):
    """The deviation under a Gaussian posterior of the weights that the output is linear in.

    Those are the network's last layer, whose covariance is `root` `root`ᵀ times each channel's `noise`², and the linear
    part. Its design times `probes` estimates a batch's leverage on each wavevector, which scales the `residuals`.
    """

    root: Tensor
    noise: Tensor
    probes: Tensor  # (wavevector, unknown, draw)
    residuals: Tensor  # (wavevector, part, draw, output)

    def __init__(self, operator: Operator) -> None:
        super().__init__()
        network, linear = operator.network, operator.linear
        if network is not None:
            self.register_buffer("root", torch.eye(network.output.in_features + 1))
            self.register_buffer("noise", torch.zeros(network.out_channels))
        if linear is not None:
            wavevectors, unknowns, outputs = linear.weight.shape
            self.register_buffer("probes", torch.zeros(wavevectors, unknowns, DRAWS))
            self.register_buffer("residuals", torch.zeros(wavevectors, linear.pairing.parts, DRAWS, outputs))

    def forward(self, operator: Operator, batch: Batch) -> Tensor:
        _, fields, units = operator.encode(batch)
        variance = fields.new_zeros(*fields.shape[:-1], operator.schema.out_channels)
        if operator.uses_network:
            whitened = features(operator, batch, fields, units, self.root)
            variance = (
                variance + whitened.square().sum(dim=-1, keepdim=True) * (self.noise * gains(operator, batch)) ** 2
            )
        if (linear := operator.linear) is not None:
            plan = linear.modes.on(batch.grid, fields)
            drawn = (linear.design(plan, fields, units) @ self.probes).unflatten(1, (linear.pairing.parts, -1))
            leverage = drawn.square().mean(dim=(1, 3), keepdim=True).sqrt()
            for residual in self.residuals.split(1, dim=2):
                variance = variance + linear.synthesised(plan, (leverage * residual).flatten(1, 2)) ** 2 / DRAWS
        return (variance + _process_variance(operator, batch)).sqrt()

    def settings(self) -> dict[str, Any]:
        return {"kind": "laplace"}


Spread = Ensemble | Laplace


def _process_variance(operator: Operator, batch: Batch) -> Tensor | float:
    if operator.process is None:
        return 0.0
    _, fields, units = operator.encode(batch)
    # Never quite zero, where a root has no gradient.
    return operator.process.deviation(fields, units, batch.grid).to(fields.dtype) ** 2 + 1e-30


def from_settings(operator: Operator, settings: dict[str, Any]) -> Spread:
    if settings["kind"] == "laplace":
        return Laplace(operator)
    return Ensemble([Operator.from_settings(each) for each in settings["members"]])


def features(operator: Operator, batch: Batch, fields: Tensor, units: Tensor | None, root: Tensor) -> Tensor:
    """(sample, *points, feature): what the last layer's weights and bias multiply, times `root`."""
    own = operator.network
    assert isinstance(own, Network)
    head = nn.Linear(len(root) - 1, root.shape[1], device="meta")
    head.weight, head.bias = (nn.Parameter(t.contiguous(), requires_grad=False) for t in (root[:-1].T, root[-1]))
    parts = [*own.children(), *own.parameters(False), *own.buffers(False), *vars(own).values()]
    network = copy.deepcopy(own, {id(part): part for part in parts if not isinstance(part, dict)})  # which shares them
    network.output, network.out_channels = head, root.shape[1]
    return network(*operator.encoder.for_network(batch, fields, units), batch.grid)


def gains(operator: Operator, batch: Batch) -> Tensor:
    """(sample, *points, channel): what the decoders multiply the network's output by."""
    ones = operator.split(operator.anchor.new_ones(len(batch.like), *batch.grid.shape, operator.schema.out_channels))
    each = [
        ones[k] * decoder.factor(batch, operator.envelopes.get(k), ones[k]) for k, decoder in operator.decoders.items()
    ]
    return channels_of(each, batch.grid)
