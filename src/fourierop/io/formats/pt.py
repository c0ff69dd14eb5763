"""PyTorch's .pt files: a dict of tensors, a tuple of them, or one bare tensor."""

import pickle
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fourierop.errors import InputError
from fourierop.io.guessing import FEW
from fourierop.io.stored import STREAM_INSTEAD, Contents, Stored
from fourierop.memory import require_memory


def load(path: Path) -> Contents:
    require_memory(f"Loading {path}", path.stat().st_size, STREAM_INSTEAD)
    try:
        with warnings.catch_warnings(action="ignore"):  # about pickle protocols, on files that are then refused
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds more than tensors: other objects need pickle, which can run code and is "
            "never loaded. Save a dict of tensors with torch.save."
        ) from error
    file = Contents("pt", bare=isinstance(saved, torch.Tensor))
    _add(file, "" if isinstance(saved, Mapping) else path.stem, saved)
    if all(name in file.arrays and len(file.arrays[name].shape) > 1 for name in "xy"):  # as neuraloperator saves them
        file.declared = {"inputs": ["x"], "outputs": ["y"]}
        x, y = file.arrays["x"], file.arrays["y"]
        if len(y.shape) == 3 and y.shape[::2] == x.shape and FEW < y.shape[1] != y.shape[2]:  # its runs in 1D
            file.arrays["y"] = replace(y, axes=("sample", "time", "x"))
    return file


def _add(file: Contents, name: str, value: Any) -> None:
    if isinstance(value, torch.Tensor):
        tensor = value.to_dense()
        file.add(name, Stored.of((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)))
    elif isinstance(value, int | float) or (isinstance(value, list) and all(type(v) in (int, float) for v in value)):
        file.add(name, Stored.of(value))
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            _add(file, f"{name}/{key}" if name else str(key), item)
    else:
        file.unusable[name] = f"a {type(value).__name__}, not a tensor"
