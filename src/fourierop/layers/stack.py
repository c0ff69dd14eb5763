"""The one loop over layers, in plain torch. The kernels compute the same function, and are tested against it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Layer(NamedTuple):
    """One that has a `lift` takes the network's input, and has the lift in its `weight` already."""

    number: int
    weight: Tensor  # (out, in), or (batch, out, in) where scalars steer it
    bias: Tensor  # (out,), or (batch, 1, out)
    lift: Tensor | None
    factors: Tensor | None  # of the modes: (wavevector, part, batch, 1)
    mixing: tuple[Tensor, ...]  # the weights of an integral that the kernels know

    def lifted(self, values: Tensor) -> Tensor:
        return values if self.lift is None else functional.linear(values, self.lift)


def affine(values: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`functional.linear`, which also takes one weight and one bias for each sample."""
    return torch.baddbmm(bias, values, weight.mT) if weight.ndim == 3 else functional.linear(values, weight, bias)


Integral = Callable[[Layer, Tensor], Tensor]


class Stack(NamedTuple):
    """Layers v ← gelu(K v + W v), with no activation after the last. After an `entry`, they add that to v instead."""

    entry: tuple[Tensor, ...]  # a lift's weight and bias, which an activation follows
    layers: tuple[Layer, ...]
    projection: tuple[Tensor, ...]  # the hidden weight and bias, and the output's

    def __call__(self, v: Tensor, integral: Integral) -> Tensor:
        """Run (batch, point, channel) through the network, where `integral(layer, v)` is K v."""
        v = functional.gelu(affine(v, *self.entry)) if self.entry else v
        for layer in self.layers:
            total = affine(v, layer.weight, layer.bias) + integral(layer, v)
            if self.entry:
                v = v + functional.gelu(total)
            else:
                v = functional.gelu(total) if layer.number + 1 < len(self.layers) else total
        return affine(functional.gelu(affine(v, *self.projection[:2])), *self.projection[2:])

    def tensors(self) -> list[Tensor]:
        own = [each for layer in self.layers for each in (*layer[1:-1], *layer.mixing) if each is not None]
        return [*self.entry, *own, *self.projection]

    def holding(self, tensors: Iterable[Any]) -> Any:
        """The same arrangement of other tensors, or of what stands for them."""
        rest, layers = iter(tensors), []
        entry = tuple([next(rest) for _ in self.entry])
        for layer in self.layers:
            own: list[Any] = [None if each is None else next(rest) for each in layer[1:-1]]
            layers.append(Layer._make([layer.number, *own, tuple([next(rest) for _ in layer.mixing])]))
        return Stack(entry, tuple(layers), tuple(rest))
