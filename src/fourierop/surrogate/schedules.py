"""Inputs that change in time: how long they must be, and what a causal model reads of them."""

import numpy as np
import torch

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.schema import Schema

MEMORIES = 8


def memory_for(frames: int) -> tuple[float, ...]:
    """How many frames each running mean takes to fade: from half of one to the record's length."""
    return tuple(np.geomspace(0.5, frames, MEMORIES).tolist())


def remembered(batch: Batch, frames: np.ndarray) -> Batch:
    """Replace each schedule by what a causal model reads at each sample's frame. Later values weigh exactly nothing.

    That is its running means, its value over the last interval and, if the model reads one more, its present value.
    """
    schema, read = batch.schema, {}
    for name, variable in schema.forcing.items() if schema.memory else ():
        schedule = batch.masked(batch.inputs[name] - variable.rest)
        lags = (frames[:, None] - 1 - np.arange(schedule.shape[1]))[:, None]
        fading = -1 / np.array(schema.memory)[:, None]
        means = -np.expm1(fading) * np.exp(fading * lags.clip(min=0)) * (lags >= 0)
        weights = np.concatenate([np.where(means > 1e-12, means, 0), lags == 0, lags == -1], 1)[:, : variable.reads]
        mix = torch.as_tensor(weights, dtype=schedule.dtype, device=schedule.device)
        read[name] = (mix @ schedule.flatten(2)).unflatten(2, schedule.shape[2:]) + variable.rest
    return batch._replace(inputs=batch.inputs | read) if read else batch


def require_length(schema: Schema, name: str, length: int, frames: int) -> None:
    """`frames` counts those asked for, and those that a stepper is given."""
    needed = schema.needs(name, frames)
    if not (schema.history or schema.memory) and length != needed:
        raise InputError(f"The schedule of {name!r} has {length} frames, and this model reads whole ones of {needed}.")
    if length < needed:
        asked = f"{frames - schema.history} {'steps' if schema.history else 'frames'}"
        raise InputError(
            f"The schedule of {name!r} has {length} values, and {asked} need {needed}. Extend it, or ask for fewer."
        )


def require_spacing(times: np.ndarray, step: float) -> None:
    """Frames that a model reads or is scored on, (sample, frame), must lie one of its steps apart."""
    sizes = np.diff(times)
    if not np.allclose(sizes, step, rtol=4e-3, atol=0):
        apart = " to ".join(dict.fromkeys(f"{size:g}" for size in (sizes.min(), sizes.max())))
        raise InputError(
            f"The model steps by {step:g}, but the data's frames are {apart} apart. Give frames at that spacing. "
            "A stepper that was trained with `strides` above 1 takes other steps too."
        )
