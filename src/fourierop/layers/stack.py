"""The one loop over layers, in plain torch. The kernels compute the same function, and are tested against it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Layer(NamedTuple):
    """The first takes the network's input with a channel of ones, and has the `lift` in its `weight` already."""

    number: int
    weight: Tensor  # (out, in), or (batch, out, in) where scalars steer it
    bias: Tensor  # (out,), or (batch, 1, out)
    lift: Tensor | None
    factors: Tensor | None  # of the modes: (wavevector, part, batch, 1)
    mixing: tuple[Tensor, ...]  # the weights of an integral that the kernels know

    def lifted(self, values: Tensor) -> Tensor:
        return values if self.lift is None else functional.linear(values, self.lift)

    def pointwise(self, values: Tensor) -> Tensor:
        if self.weight.ndim == 3:
            return torch.baddbmm(self.bias, values, self.weight.mT)
        return functional.linear(values, self.weight, self.bias)


Integral = Callable[[Layer, Tensor], Tensor]


class Stack(NamedTuple):
    layers: list[Layer]
    projection: tuple[Tensor, ...]  # the hidden weight and bias, and the output's

    def __call__(self, v: Tensor, integral: Integral) -> Tensor:
        """Run (batch, point, channel) through the layers v ← gelu(K v + W v), where `integral(layer, v)` is K v."""
        for layer in self.layers:
            v = functional.gelu(v) if layer.number else v
            v = layer.pointwise(v) + integral(layer, v)
        return functional.linear(functional.gelu(functional.linear(v, *self.projection[:2])), *self.projection[2:])

    def tensors(self) -> list[Tensor]:
        own = [each for layer in self.layers for each in (*layer[1:-1], *layer.mixing) if each is not None]
        return [*own, *self.projection]

    def holding(self, tensors: Iterable[Any]) -> "Stack":
        """The same arrangement of other tensors, or of what stands for them."""
        rest, layers = iter(tensors), []
        for layer in self.layers:
            own: list[Any] = [None if each is None else next(rest) for each in layer[1:-1]]
            layers.append(Layer(layer.number, *own, tuple([next(rest) for _ in layer.mixing])))  # type: ignore[call-arg]
        return Stack(layers, tuple(rest))
