"""The model file: safetensors, with settings as JSON in its header. docs/formats.md describes it."""

import hashlib
import json
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fourierop.errors import InputError
from fourierop.files import PathLike, writing
from fourierop.surrogate.migration import from_version_1
from fourierop.text import plain

VERSION = 2
KEY = "fourierop"
DAMAGE = (safetensors.SafetensorError, OSError, LookupError, AttributeError, TypeError, ValueError, RuntimeError)
# In values: what any model may allocate, its multiple of those stored, and the cost of a tensor of any size.
SLACK, COPIES, OVERHEAD = 1 << 20, 4, 256


def write(path: PathLike, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    text = json.dumps(plain({"version": VERSION, "writer": _writer(), **settings}), allow_nan=False)
    # Copies, as safetensors refuses tensors that share memory.
    own = {name: t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for name, t in tensors.items()}
    content = safetensors.torch.save(own, {KEY: text, "sha256": _digest(text, own)})
    with writing(path) as scratch:
        scratch.write_bytes(content)


def _writer() -> str:
    with suppress(metadata.PackageNotFoundError):
        return f"{KEY} {metadata.version(KEY)}"
    return KEY


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Check its name.")
    with understood(path), safetensors.safe_open(path, "pt") as file:
        header = file.metadata() or {}
        if KEY not in header:
            raise InputError(f"{path} is a safetensors file, but not a fourierop model. Name one that `train` wrote.")
        settings = json.loads(header[KEY])
        if settings["version"] > VERSION:
            raise InputError(
                f"{path} has format version {settings['version']}, and this release reads up to {VERSION}. "
                "Upgrade fourierop."
            )
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["sha256"] != _digest(header[KEY], tensors):
            raise ValueError("its checksum does not match")
        if settings["version"] == 1:
            from_version_1(settings, tensors)
    return settings, tensors


@contextmanager
def understood(path: PathLike) -> Iterator[None]:
    """Turn the ways in which a damaged file fails into one message."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        cause = " ".join(str(error).split())[:120]
        raise InputError(
            f"{path} is damaged, or not a fourierop model ({cause}). Copy it again, or train anew."
        ) from error


class AllocationLimit(TorchFunctionMode):
    """While modules are built for these tensors, refuses to allocate much more than they hold.

    So settings that ask for gigabytes fail before the memory is spent. Building on the meta device first would do
    the same, at a second of imports.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.left = SLACK + COPIES * sum(tensor.numel() + OVERHEAD for tensor in tensors.values())

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _SIZES:
            self.left -= OVERHEAD + abs(_SIZES[func](*args))
            if self.left < 0:
                raise ValueError("its settings describe far more weights than it holds")
        return func(*args, **(kwargs or {}))


def _count(*shape: Any) -> int:
    return math.prod(map(operator.index, shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape))


# The values that a call allocates, for each function whose result can be much larger than its arguments.
_SIZES: dict[Any, Callable[..., int]] = {
    **dict.fromkeys((torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn), _count),
    torch.eye: lambda *sides: _count(sides[0], sides[-1]),
    Tensor.outer: lambda first, second: first.numel() * second.numel(),
    Tensor.repeat: lambda tensor, *times: tensor.numel() * _count(*times),
}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix` and a dot, without that."""
    return {name[len(prefix) + 1 :]: t for name, t in tensors.items() if name.startswith(prefix + ".")}


def prefixed(prefix: str, tensors: Mapping[str, Tensor] | nn.Module) -> dict[str, Tensor]:
    named = tensors.state_dict() if isinstance(tensors, nn.Module) else tensors
    return {f"{prefix}.{name}": tensor for name, tensor in named.items()}


def _digest(text: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        if tensors[name].numel():
            digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
