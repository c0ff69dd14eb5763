"""Constants for `torch.compile`. Importing this takes a second, since it imports the compiler."""

from types import ModuleType
from typing import Any

import torch

from fourierop.layers.constants import built

held = ModuleType("constants")  # the tensors that compiled graphs read


@torch.compiler.assume_constant_result
def hold(*arguments: Any) -> str:
    """Build a tensor outside the trace and give it a name: the compiler confuses tensors returned by one function."""
    tensor = built(*arguments)
    name = f"constant{id(tensor)}"
    setattr(held, name, tensor)
    return name
