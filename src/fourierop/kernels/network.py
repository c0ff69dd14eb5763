"""A whole network as one operation of autograd, where the kernels can run it."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fourierop.kernels import runtime
from fourierop.kernels.integrals import Mixing
from fourierop.kernels.program import Layout, Program
from fourierop.kernels.stages import Classical, Residual
from fourierop.layers.stack import Integral, Stack


class Fusion(NamedTuple):
    """An integral as the kernels know it."""

    mixing: Callable[..., Mixing]  # of a layout, the settings, and the input's samples and points and the width
    settings: tuple[Hashable, ...]
    tensors: tuple[Tensor, ...] = ()  # that it reads, as (sample, point, ...)


class Programs(NamedTuple):
    forward: Program
    backward: Program
    shapes: Stack
    for_input: bool
    for_weights: bool


def run(stack: Stack, x: Tensor, integral: Integral, fusion: Fusion) -> Tensor:
    """`stack(x, integral)`, by the kernels if they apply and are worth loading."""
    if not runtime.eager() or any(each.requires_grad for each in fusion.tensors):
        return stack(x, integral)
    weights, watched = stack.tensors(), torch.is_grad_enabled()
    for_input, for_weights = watched and x.requires_grad, watched and any(each.requires_grad for each in weights)
    (batch, points, inputs), (hidden, width) = x.shape, stack.projection[0].shape
    work = batch * points * width * (3 * len(stack.layers) * width + hidden)
    if not (runtime.plain([x, *fusion.tensors, *weights]) and runtime.worthwhile(work, for_weights)):
        return stack(x, integral)
    if fusion.tensors:  # every mesh has its own number of points, and those within an eighth share their programs
        points += -points % (1 << max(0, points.bit_length() - 4))
    shapes = stack.holding([each.shape for each in weights])
    sizes = (batch, points, width), inputs, runtime.chunks(work)
    call = Call(_programs(*fusion[:2], shapes, *sizes, for_input, for_weights), integral, fusion.tensors)
    if for_input or for_weights:
        return _Fused.apply(call, x, *weights)
    y = call.forward(x, weights)
    call.finish(runtime.LARGEST_KEPT)
    return y


@lru_cache(maxsize=128)
def _programs(
    mixing: Any, settings: Any, shapes: Stack, sizes: tuple[int, ...], inputs: int, chunks: int, *wanted: bool
) -> Programs:
    with Layout(chunks) as layout:
        stages = (Residual if shapes.entry else Classical)(mixing(layout, *settings, *sizes), shapes, inputs, *wanted)
    return Programs(stages.forward, stages.backward, shapes, *wanted)


class Call:
    """One pass through a network, which holds its memory until the backward pass has used it."""

    def __init__(self, programs: Programs, integral: Integral, constants: Sequence[Tensor]) -> None:
        self.programs, self.integral, self.constants = programs, integral, constants
        self.memory: np.ndarray | None = None

    def _padded(self, field: Tensor) -> Tensor:
        missing = self.programs.forward.shapes[0][1] - field.shape[1]
        return (functional.pad(field, (0, 0, 0, missing)) if missing else field).contiguous()

    def _given(self, x: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
        return [*map(self._padded, (x, *self.constants)), *map(Tensor.contiguous, weights)]

    def forward(self, x: Tensor, weights: Sequence[Tensor]) -> Tensor:
        program = self.programs.forward
        self.memory, y = runtime.borrow(program.layout.size), x.new_empty(program.shapes[-1])
        program.run(self.memory, [*self._given(x, weights), y])
        return y if y.shape[1] == x.shape[1] else y[:, : x.shape[1]].clone()

    def backward(self, x: Tensor, weights: Sequence[Tensor], d_y: Tensor) -> list[Tensor | None]:
        if self.memory is None:  # an earlier backward pass has overwritten it
            self.forward(x, weights)
        assert self.memory is not None
        programs, given = self.programs, self._given(x, weights)
        d_x = [torch.empty_like(given[0])] if programs.for_input else []
        d_weights = [each.new_empty(each.shape) for each in weights] if programs.for_weights else []
        programs.backward.run(self.memory, [*given, self._padded(d_y), *d_x, *d_weights])
        self.finish()
        absent: list[Tensor | None] = [None] * len(weights)
        return [d_x[0][:, : x.shape[1]] if d_x else None, *(d_weights or absent)]

    def finish(self, largest_kept: float = math.inf) -> None:
        memory, self.memory = self.memory, None
        if memory is not None and len(memory) <= largest_kept:
            runtime.give_back(memory)

    def plainly(self, x: Tensor, *weights: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return self.programs.shapes.holding(weights)(x, self.integral)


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
