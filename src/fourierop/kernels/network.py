"""A whole network as one operation of autograd, where the kernels can run it."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourierop.kernels import runtime
from fourierop.kernels.mixing import Mixing
from fourierop.kernels.stages import Stages
from fourierop.layers.stack import Integral, Stack

THREAD_WORK = 1 << 21  # multiplications that are worth another thread


class Fusion(NamedTuple):
    """An integral as the kernels know it: `mixing(layout, *settings, batch, width)`, and the constants that it reads."""

    mixing: Callable[..., Mixing]
    settings: tuple[Hashable, ...]
    tensors: tuple[Tensor, ...] = ()


def run(stack: Stack, x: Tensor, integral: Integral, fusion: Fusion) -> Tensor:
    """`stack(x, integral)`, by the kernels if they apply and are worth loading."""
    if not runtime.eager():
        return stack(x, integral)
    weights, watched = stack.tensors(), torch.is_grad_enabled()
    for_input, for_weights = watched and x.requires_grad, watched and any(each.requires_grad for each in weights)
    hidden, width = stack.projection[0].shape
    work = math.prod(x.shape[:-1]) * width * (3 * len(stack.layers) * width + hidden)
    if not (runtime.plain([x, *fusion.tensors, *weights]) and runtime.worthwhile(work, for_weights)):
        return stack(x, integral)
    chunks = max(1, min(torch.get_num_threads(), work // THREAD_WORK))
    shapes = stack.holding([each.shape for each in weights])
    stages = _stages(*fusion[:2], len(x), tuple(shapes.layers), shapes.projection, chunks, for_input, for_weights)
    call = Call(stages, shapes, integral, fusion.tensors)
    if stages.keeps:
        return _Fused.apply(call, x, *weights)
    y = call.forward(x, weights)
    call.finish()
    return y


@lru_cache(maxsize=128)
def _stages(mixing: Any, settings: Any, batch: int, layers: Any, projection: Any, *options: Any) -> Stages:
    return Stages(
        lambda layout: mixing(layout, *settings, batch, projection[0][1]), Stack(layers, projection), *options
    )


class Call:
    """One pass through a network, which holds its memory until the backward pass has used it."""

    def __init__(self, stages: Stages, shapes: Stack, integral: Integral, constants: Sequence[Tensor]) -> None:
        self.stages, self.shapes, self.integral, self.constants = stages, shapes, integral, constants
        self.memory: np.ndarray | None = None

    def _given(self, x: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
        return [each.contiguous() for each in (x, *self.constants, *weights)]

    def forward(self, x: Tensor, weights: Sequence[Tensor]) -> Tensor:
        self.memory = runtime.borrow(self.stages.layout.size)
        y = x.new_empty(self.stages.forward.shapes[-1])
        self.stages.forward.run(self.memory, [*self._given(x, weights), y])
        return y

    def backward(self, x: Tensor, weights: Sequence[Tensor], d_y: Tensor) -> list[Tensor | None]:
        stages = self.stages
        if self.memory is None:  # an earlier backward pass has overwritten it
            self.forward(x, weights)
        assert self.memory is not None
        wanted = zip((x, *weights), (stages.for_input, *[stages.for_weights] * len(weights)), strict=True)
        gradients = [each.new_empty(each.shape) if wants else None for each, wants in wanted]
        given = [*self._given(x, weights), d_y.contiguous(), *(each for each in gradients if each is not None)]
        stages.backward.run(self.memory, given)
        self.finish()
        return gradients

    def finish(self) -> None:
        memory, self.memory = self.memory, None
        if memory is not None and (self.stages.keeps or len(memory) <= runtime.LARGEST_KEPT):
            runtime.give_back(memory)

    def plainly(self, x: Tensor, *weights: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return self.shapes.holding(weights)(x, self.integral)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(call: Call, x: Tensor, *weights: Tensor) -> Tensor:
        return call.forward(x, weights)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def vmap(info: Any, dims: Any, call: Call, *tensors: Tensor) -> tuple[Tensor, int]:
        return torch.vmap(call.plainly, dims[1:])(*tensors), 0

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        if not (again := torch.is_grad_enabled()) and runtime.plain([d_y]):
            return None, *ctx.call.backward(x, weights, d_y)
        ctx.call.finish()
        with torch.enable_grad():
            # Views stop each gradient here: one input may have been computed from another.
            leaves = [each.view_as(each) for each in (x, *weights)]
            y = ctx.call.plainly(*leaves)
        found = iter(torch.autograd.grad(y, [each for each in leaves if each.requires_grad], d_y, create_graph=again))
        return None, *(next(found) if each.requires_grad else None for each in leaves)
