"""Small batches that keep coming, at the cost of their arithmetic alone.

Most of a small prediction's time goes to Python, reshaping and allocation. As a CUDA graph does, this records the
kernels of one call, and then runs them again on fixed buffers. The weights are read in place, so they may change.
"""

import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fourierop.batch import Batch

Answer = Callable[[Batch], dict[str, Tensor]]
MOST_POINTS = 1 << 13  # in a batch; beyond this the kernels outlast the rest
RECORD_AFTER = 8  # calls alike in a row; recording costs about as much as these
aten = torch.ops.aten


class Replay:
    """Calls a function of batches, whose steps depend on nothing but `module` and the batch's shapes."""

    def __init__(self) -> None:
        self._lock, self._calls = threading.Lock(), 0
        self._key: Any = None
        self._recording: _Recording | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Replay, ()  # a copy has other weights to read

    def __call__(self, function: Answer, module: nn.Module, batch: Batch) -> dict[str, Tensor]:
        given = batch.tensors()
        plain = given[0].is_cpu and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        if not plain or given[0].shape[0] * batch.grid.size > MOST_POINTS or not self._lock.acquire(blocking=False):
            return function(batch)
        try:
            key = (module, batch.grid, [(tensor.shape, tensor.dtype) for tensor in given])
            if key != self._key or (self._recording is not None and self._recording.is_stale()):
                self._key, self._calls, self._recording = key, 0, None
            self._calls += 1
            if self._calls == RECORD_AFTER:
                self._recording = _Recording.of(function, module, batch)
            return function(batch) if self._recording is None else self._recording.run(given)
        finally:
            self._lock.release()


class _Recorder(TorchDispatchMode):
    """Lists the operations that compute, as (operation, arguments, keywords, result). Views need no repeating."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Any, Any, Any, Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would take a second to import

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        made = set(_memories(result))
        if operation._schema.is_mutable or not made or not made <= set(_memories(args)):
            self.steps.append((operation, args, kwargs or {}, result))
        return result


class _Recording:
    def __init__(self, steps: Sequence[Any], inputs: list[Tensor], outputs: dict[str, Tensor], module: nn.Module):
        self._inputs, self._steps = inputs, []
        # Buffers are used again once their last reader has run, which keeps them in the cache.
        last = {memory: number for number, step in enumerate([*steps, outputs]) for memory in _memories(step)}
        homes: dict[int, Any] = {}
        free: dict[int, list[Any]] = defaultdict(list)

        def moved(tensor: Tensor) -> Tensor:
            if (home := homes.get(_memory(tensor))) is None:
                return tensor
            return tensor.new_empty(0).set_(home, tensor.storage_offset(), tensor.shape, tensor.stride())

        for number, (operation, args, kwargs, result) in enumerate(steps):
            ending = {m for m in _memories((args, kwargs, result)) if last[m] == number}
            if not operation._schema.is_mutable:
                size = result.untyped_storage().nbytes()
                if _overwrites(operation, args, result) and _memory(args[0]) in ending & homes.keys():
                    ending.remove(_memory(args[0]))
                    free[size].append(homes[_memory(args[0])])
                homes[_memory(result)] = free[size].pop() if free[size] else torch.UntypedStorage(size)
            self._steps.append(_bound(operation, *tree_map_only(Tensor, moved, (args, kwargs, result))))
            for memory in ending & homes.keys():
                free[homes[memory].nbytes()].append(homes[memory])
        self._outputs = {name: moved(tensor) for name, tensor in outputs.items()}
        tables: list[Any] = [t for each in module.modules() for t in (each._modules, each._parameters, each._buffers)]
        self._tables, self._names, self._parts = zip(*[(t, *item) for t in tables for item in t.items()], strict=True)
        self._weights = [part for part in self._parts if isinstance(part, Tensor)]
        self._addresses = [weight.data_ptr() for weight in self._weights]

    @classmethod
    def of(cls, function: Answer, module: nn.Module, batch: Batch) -> "_Recording | None":
        """None where the steps depend on the values, or anything else keeps a repeat from giving the same result."""
        with torch.inference_mode(False), torch.no_grad():
            own = batch.map(lambda tensor: tensor.clone(memory_format=torch.contiguous_format))
            with _Recorder() as recorder:
                outputs = function(own)
            if not all(_repeatable(operation, result) for operation, _, _, result in recorder.steps):
                return None
            try:
                recording = cls(recorder.steps, own.tensors(), outputs, module)
                found = recording.run(batch.tensors())
            except (RuntimeError, TypeError):
                return None
        return recording if all(_agree(found[name], values) for name, values in outputs.items()) else None

    def is_stale(self) -> bool:
        """Whether a part of the module has been replaced, or moved."""
        replaced = any(map(operator.is_not, map(dict.get, self._tables, self._names), self._parts))
        return replaced or list(map(Tensor.data_ptr, self._weights)) != self._addresses

    def run(self, given: Sequence[Tensor]) -> dict[str, Tensor]:
        for buffer, values in zip(self._inputs, given, strict=True):
            buffer.copy_(values)
        for step in self._steps:
            step()
        return {name: tensor.clone() for name, tensor in self._outputs.items()}


def _agree(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).abs().max() <= 1e-5 * expected.abs().max())


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _memories(values: Any) -> Iterator[int]:
    return (_memory(leaf) for leaf in tree_leaves(values) if isinstance(leaf, Tensor))


def _repeatable(operation: Any, result: Any) -> bool:
    varying = {torch.Tag.dynamic_output_shape, torch.Tag.nondeterministic_seeded, torch.Tag.inplace_view}
    return isinstance(result, Tensor) and not result.is_conj() and not varying & set(operation.tags)


def _overwrites(operation: Any, args: Any, result: Tensor) -> bool:
    """Whether the result may take the place of the first argument."""
    if operation not in (aten.add.Tensor, aten.mul.Tensor, aten.gelu.default, aten.baddbmm.default):
        return False
    layouts = [
        (t.shape, t.stride(), t.storage_offset(), t.dtype, t.untyped_storage().nbytes()) for t in (args[0], result)
    ]
    return layouts[0] == layouts[1] and _memory(args[0]) not in _memories(args[1:])


def _bound(operation: Any, args: Any, kwargs: Any, result: Tensor) -> Callable[[], Any]:
    """A call that leaves the operation's result in `result`."""
    if operation._schema.is_mutable:
        return partial(operation, *args, **kwargs)
    if operation in (aten.clone.default, aten._to_copy.default):
        return partial(result.copy_, args[0])
    if operation is aten.bmm.default and len(result) == 1:  # which would leave the other threads idle
        return partial(torch.mm, args[0][0], args[1][0], out=result[0])
    if (writer := _writer(operation)) is None:
        return lambda: result.copy_(operation(*args, **kwargs))
    return partial(writer, *args, **kwargs, out=result)


@cache
def _writer(operation: Any) -> Any:
    """The operation's twin that takes `out`, as torch's own binding where that is quicker to call."""
    if operation in (aten.mm.default, aten.bmm.default, aten.addmm.default, aten.baddbmm.default):
        return getattr(torch, operation.overloadpacket.__name__)
    wanted = [*((a.name, str(a.type)) for a in operation._schema.arguments), ("out", "Tensor")]
    twins = (getattr(operation.overloadpacket, name) for name in operation.overloadpacket.overloads())
    return next((t._op for t in twins if [(a.name, str(a.type)) for a in t._schema.arguments] == wanted), None)
