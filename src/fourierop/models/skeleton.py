"""The shape that the networks share. They differ in how a layer joins distant points."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fourierop.grid import Grid
from fourierop.layers.conditioning import Conditioner, Steering
from fourierop.layers.modes import Pairing
from fourierop.layers.products import linear
from fourierop.models.network import Network, Seen


class Skeleton(Network):
    """A pointwise lift, layers v ← gelu(K v + W v) with no activation after the last, and a two-layer projection."""

    residual = False  # whether a layer adds to its input, and so passes it on whatever its weights

    @classmethod
    def sized(
        cls, grid: Grid, in_channels: int, out_channels: int, scalars: int, seen: Seen | None = None, **size: Any
    ) -> Self:
        """A narrow projection, which is as accurate, and layers that start by passing their input on."""
        network = super().sized(
            grid, in_channels, out_channels, scalars, seen, projection=max(32, size["width"]), **size
        )
        for name, weight in network.pointwise.named_parameters():
            if name.endswith("weight") and not cls.residual:
                weight.detach().diagonal().add_(1)
        return network

    def build(self, pairing: Pairing, mixing: Callable[[], nn.Module]) -> None:
        """`mixing` makes one layer's weights of K, and `pairing` holds the modes that scalars gate."""
        width, depth, projection = (self.settings[name] for name in ("width", "depth", "projection"))
        self.lift = nn.Linear(self.in_channels, width)
        self.spectral = nn.ModuleList(mixing() for _ in range(depth))
        self.pointwise = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.hidden = nn.Linear(width, projection)
        self.output = nn.Linear(projection, self.out_channels)
        channels = [(width if layer else self.in_channels + 1, width) for layer in range(depth)]
        self.conditioner = Conditioner(self.scalars, pairing, channels) if self.scalars else None

    def steering(self, scalars: Tensor | None, like: Tensor) -> list[Steering]:
        return self.conditioner(scalars, like) if self.conditioner else [Steering()] * len(self.spectral)

    def folded(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The input with a channel of ones, and the lift as one matrix on that, for the first layer to absorb."""
        return functional.pad(x, (0, 1), value=1.0), torch.cat([self.lift.weight, self.lift.bias[:, None]], 1)

    def stack(self, x: Tensor, scalars: Tensor | None, integral: Callable[[int, Tensor, Steering], Tensor]) -> Tensor:
        """Run (batch, point, channel) through the network, where `integral(layer, v, steering)` is K v."""
        dtype = x.dtype
        v, lift = self.folded(x)
        for layer, (pointwise, steer) in enumerate(zip(self.pointwise, self.steering(scalars, x), strict=True)):
            assert isinstance(pointwise, nn.Linear)
            v = functional.gelu(v) if layer else v
            weight = pointwise.weight if layer else pointwise.weight @ lift
            local = linear(v, *steer.affine(weight.to(dtype), pointwise.bias.to(dtype), 1))
            v = local + integral(layer, v if layer else functional.linear(v, lift.to(dtype)), steer)
        return dense(self.output, functional.gelu(dense(self.hidden, v)))


def dense(layer: nn.Linear, values: Tensor) -> Tensor:
    """Apply a layer in the dtype of the values."""
    return functional.linear(values, layer.weight.to(values.dtype), layer.bias.to(values.dtype))
