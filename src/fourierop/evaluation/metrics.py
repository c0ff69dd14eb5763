"""Every error is the size of a difference, divided by a size of the truth.

Values are (sample, frame, *points, channel), zero on masked cells, and each size is (sample, frame).
"""

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.physics import norms
from fourierop.schema import Variable

LABELS = {
    "l2": "relative L2",
    "variation": "L2, relative to the variation",
    "h1": "relative H1",
    "peak": "error of the peak value",
    "largest": "largest error, relative to the peak",
    "boundary": "error on the boundary",
    "amplitude": "relative error of the amplitude",
    "phase": "error of the phase (rad)",
    "rms": "root mean square error",
    "absolute": "largest absolute error",
}
NUMBER_LABELS = LABELS | {
    "l2": "error, relative to the usual size",
    "variation": "error, relative to the variation",
    "absolute": "absolute error",
}
SIGNED_LABELS = {
    "greatest": "signed error of the greatest value",
    "least": "signed error of the least value",
    "signed": "signed error",
}
IN_UNITS = ("rms", "absolute", *SIGNED_LABELS)
ROUNDING = 1e-12  # a variation below this share of the size is that of a constant


def compare(variable: Variable, guess: Tensor, truth: Tensor, batch: Batch) -> dict[str, tuple[Tensor, Tensor]]:
    """For each metric that applies, the size of the miss and the size that it is relative to."""
    miss = guess - truth
    distance, size = norms.rms(miss, batch), norms.rms(truth, batch)
    variation = norms.rms(truth - norms.mean(truth, batch), batch)
    largest, one = _peak(miss), torch.ones_like(size)
    pairs = {
        "l2": (distance, size),
        "variation": (distance, torch.where(variation > ROUNDING * size, variation, 0)),
        "absolute": (largest, one),
    }
    if variable.complex:
        ours, theirs = (torch.complex(each[..., 0::2], each[..., 1::2]) for each in (guess, truth))
        amplitude = norms.rms(theirs.abs(), batch)
        pairs["amplitude"] = norms.rms(ours.abs() - theirs.abs(), batch), amplitude
        pairs["phase"] = norms.rms(theirs.abs() * (ours * theirs.conj()).angle(), batch), amplitude
    if not variable.support.ndim:
        return pairs
    peak = _peak(truth)
    pairs["rms"] = distance * variable.channels**0.5, one  # of a vector's length
    pairs |= {"peak": ((_peak(guess) - peak).abs(), peak), "largest": (largest, peak)}
    if not batch.grid.scattered:  # scattered points have no neighbours
        pairs["h1"] = distance.hypot(norms.gradient_rms(miss, batch)), size.hypot(norms.gradient_rms(truth, batch))
        if (edge := _edge(truth, batch)).any():
            pairs["boundary"] = norms.rms(miss, batch, edge), size
    elif batch.nodes and variable.support.part is None and batch.nodes["areas"].any():
        pairs["boundary"] = norms.rms(miss, batch._replace(nodes={"weights:": batch.nodes["areas"]})), size
    return pairs


def extremes(variable: Variable, values: Tensor, batch: Batch) -> dict[str, Tensor]:
    """What has a signed error: a field's greatest and least, a vector's greatest length, or a number."""
    if not variable.support.ndim:
        return {"signed": values.flatten(1)} if variable.channels == 1 else {}
    if variable.channels > 1:
        return {"greatest": _peak(values)}
    counted = batch.counted(values)
    high, low = (values if counted is None else values.where(counted, fill) for fill in (-torch.inf, torch.inf))
    return {"greatest": high.flatten(2).amax(2), "least": low.flatten(2).amin(2)}


def relative(misses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """An example of size zero counts as one of usual size; if all are zero, the errors are absolute."""
    return np.nan_to_num(misses / np.where(sizes > 0, sizes, usual(sizes) or 1.0), nan=np.inf, posinf=np.inf)


def usual(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _edge(values: Tensor, batch: Batch) -> Tensor:
    """The cells at an end that is not periodic, or next to a masked cell."""
    kept = batch.masked(torch.ones(1, 1, *values.shape[2:-1], 1, device=values.device)) > 0
    inner = kept.clone()
    for dim, axis in enumerate(batch.grid, 2):
        inner &= kept.roll(1, dim) & kept.roll(-1, dim)
        if not axis.periodic and values.shape[dim] > 1:
            inner.transpose(0, dim)[[0, -1]] = False
    return kept & ~inner


def _peak(values: Tensor) -> Tensor:
    return values.square().sum(-1).flatten(2).amax(2).sqrt()
