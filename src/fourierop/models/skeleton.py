"""The shape that the networks share. They differ in how a layer joins distant points."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fourierop.grid import Grid
from fourierop.layers.conditioning import Conditioner, Steering
from fourierop.layers.modes import Pairing
from fourierop.layers.spectral import SpectralWeights
from fourierop.layers.stack import Layer, Stack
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

    def stack(self, scalars: Tensor | None, like: Tensor) -> Stack:
        """The weights for a batch, in the dtype of `like`. The stack takes its input `with_ones`."""

        def cast(*tensors: Tensor) -> tuple[Tensor, ...]:
            return tuple([each if each.dtype == like.dtype else each.to(like.dtype) for each in tensors])

        conditioner, lifting, hidden, output = self.conditioner, self.lift, self.hidden, self.output
        lift = torch.cat([lifting.weight, lifting.bias[:, None]], 1)
        steering = conditioner(scalars, like) if conditioner else [Steering()] * len(self.spectral)
        entry: tuple[Tensor, ...] = ()
        if self.residual:  # the first layer's scale and shift go to the lift
            entry = steering[0].affine(*cast(lift, lift.new_zeros(len(lift))))
            steering[0] = Steering(steering[0].modes)
        layers: list[Layer] = []
        for pointwise, spectral, steer in zip(self.pointwise, self.spectral, steering, strict=True):
            assert isinstance(pointwise, nn.Linear)
            absorbs = not (layers or entry)
            weight, bias = steer.affine(*cast(pointwise.weight @ lift if absorbs else pointwise.weight, pointwise.bias))
            mixing = spectral.tensors() if isinstance(spectral, SpectralWeights) else ()
            layers.append(Layer(len(layers), weight, bias, cast(lift)[0] if absorbs else None, steer.modes, mixing))
        return Stack(entry, tuple(layers), cast(hidden.weight, hidden.bias, output.weight, output.bias))


def with_ones(x: Tensor) -> Tensor:
    """A channel for the lift's bias, which makes the lift one matrix that the first layer can absorb."""
    return functional.pad(x, (0, 1), value=1.0)


def dense(layer: nn.Linear, values: Tensor) -> Tensor:
    """Apply a layer in the dtype of the values."""
    return functional.linear(values, layer.weight.to(values.dtype), layer.bias.to(values.dtype))
