"""CUDA graphs: a small network's step is mostly kernel launches, which a graph replays as one."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fourierop.grid import Grid
from fourierop.models.network import Network

MOST_POINTS = 1 << 18  # in a batch; beyond this the kernels outlast their launches


@contextmanager
def graphed(network: Network) -> Iterator[None]:
    """Replay the network's training passes from graphs. It must run once in each step, as they reuse their memory."""
    graphs: dict[Any, _Graph] = {}

    def forward(x: Tensor, scalars: Tensor | None = None, grid: Grid | None = None) -> Tensor:
        if not torch.is_grad_enabled() or x.requires_grad or x.shape[:-1].numel() > MOST_POINTS:
            return type(network).forward(network, x, scalars, grid)
        arguments = (x,) if scalars is None else (x, scalars)
        if (grid, x.shape) not in graphs:
            graphs[grid, x.shape] = _Graph(network, grid, arguments)
        return graphs[grid, x.shape].replay(*network.parameters(), *arguments)

    vars(network)["forward"] = forward
    try:
        yield
    finally:
        del vars(network)["forward"]


class _Graph:
    """The forward and backward passes for one grid and batch size, as a function of the weights and the arguments."""

    def __init__(self, network: Network, grid: Grid | None, arguments: tuple[Tensor, ...]) -> None:
        module = _OnGrid(network, grid)
        names = [name for name, _ in module.named_parameters()]

        def run(*tensors: Tensor) -> Tensor:
            return torch.func.functional_call(module, dict(zip(names, tensors, strict=False)), tensors[len(names) :])

        # Aliases share the weights' memory, but not their autograd nodes, which belong to another stream.
        weights = [weight.detach().requires_grad_() for weight in module.parameters()]
        examples = (*weights, *(argument.clone() for argument in arguments))
        with _Constants() as self.constants:
            run(*examples)
        capture: Callable[..., Any] = torch.cuda.make_graphed_callables
        with _collection_paused():
            self.replay = capture(run, examples, allow_unused_input=True)


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Earlier graphs die in reference cycles, and destroying one during a capture would invalidate that."""
    collecting = gc.isenabled()
    gc.collect()  # their memory is free for this one
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class _OnGrid(nn.Module):
    def __init__(self, network: Network, grid: Grid | None) -> None:
        super().__init__()
        self.network, self.grid = network, grid

    def forward(self, x: Tensor, scalars: Tensor | None = None) -> Tensor:
        return type(self.network).forward(self.network, x, scalars, self.grid)


class _Constants(TorchFunctionMode):
    """Keeps the constants that a pass reads. A graph knows only their addresses, and their caches may drop them."""

    def __init__(self) -> None:
        super().__init__()
        self.kept: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for argument in (*args, *(kwargs or {}).values()):
            each = argument if isinstance(argument, list | tuple) else [argument]
            self.kept += [t for t in each if isinstance(t, Tensor) and not t.requires_grad]
        return func(*args, **(kwargs or {}))
