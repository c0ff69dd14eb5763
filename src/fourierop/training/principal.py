"""Principal component analysis."""

from typing import NamedTuple

import torch
from torch import Tensor


class Components(NamedTuple):
    mean: Tensor  # (1, value)
    directions: Tensor  # (direction, value): orthonormal, the strongest first
    scores: Tensor  # (row, direction), in float64


def principal(rows: Tensor, most: int, faintest: float) -> Components:
    """Up to `most` directions whose size is over `faintest` times the strongest one's."""
    mean = rows.double().mean(dim=0, keepdim=True)
    centred = rows.double() - mean
    tall = len(centred) > centred.shape[1]
    energies, vectors = torch.linalg.eigh(centred.T @ centred if tall else centred @ centred.T)
    floor = (faintest**2 * energies[-1:].sum()).clamp(min=1e-20 + 1e-14 * float(mean.square().sum()))
    kept = (energies > floor).nonzero()[:, 0].flip(0)[:most]
    directions = vectors[:, kept].T if tall else (vectors[:, kept] / energies[kept].sqrt()).T @ centred
    return Components(mean, directions, centred @ directions.T)
