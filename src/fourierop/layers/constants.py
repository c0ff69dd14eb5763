"""Tensors that depend only on a grid, built once for each dtype and device."""

from collections.abc import Callable, Hashable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


def constant(like: Tensor, build: Callable[..., np.ndarray], *key: Hashable) -> Tensor:
    """`build(*key)`, computed in float64, in the dtype and on the device of `like`."""
    arguments = (like.dtype, like.device, build, *key)
    if torch.compiler.is_dynamo_compiling():
        from fourierop.layers import traced

        return getattr(traced.held, traced.hold(*arguments))
    # A tensor made while exporting is a stand-in with no values, and must stay out of the cache.
    return built.__wrapped__(*arguments) if torch.compiler.is_compiling() else built(*arguments)


@lru_cache(maxsize=256)
def built(dtype: torch.dtype, device: torch.device, build: Callable[..., np.ndarray], *key: Hashable) -> Tensor:
    with torch.inference_mode(False):  # or a first call from `predict` would leave a tensor that training cannot use
        return torch.tensor(np.ascontiguousarray(build(*key)), dtype=dtype, device=device)
