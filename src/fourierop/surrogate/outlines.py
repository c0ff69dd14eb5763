"""The shapes and the fineness of the training meshes, and how far a batch's lie from them."""

import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.models.mesh import cosines

PROBES = {1: 32, 2: 8, 3: 5}  # cosines on each axis
RIDGE = 0.01  # of the moments' whole variance: a direction that varied less counts as if it varied this much
REMESHING = 0.02  # what another mesh of the same shape may change the moments by


def moments(batch: Batch, fields: Tensor) -> Tensor:
    """(sample, cosine, channel): of these (sample, point, channel), and last of the shape and of its boundary."""
    places = batch.nodes["places"][:, 0]
    waves = cosines(2 * places - 1, [PROBES[places.shape[-1]]] * places.shape[-1]).mT
    volumes, areas = (batch.nodes[key][:, 0] / batch.nodes[key].sum(2).clamp(min=1e-30) for key in ("volumes", "areas"))
    weighted = torch.cat([fields * volumes, volumes, areas], dim=-1).to(waves.dtype)
    return waves.shape[1] ** 0.5 * (waves @ weighted).to(fields.dtype)


def distances(probes: Tensor, shapes: Tensor, variances: Tensor, dimension: int) -> Tensor:
    """Mahalanobis distances of the shapes alone in these flat `moments`, from a mean and its principal directions.

    Many runs span every direction, so the share outside their span would tell nothing.
    """
    count = PROBES[dimension] ** dimension
    own, known = (each.double().cpu().unflatten(1, (count, -1))[..., -2:].flatten(1) for each in (probes, shapes))
    spokes, centred = known[1:] * variances.double().sqrt()[:, None], own - known[0]
    ridge = RIDGE * spokes.square().sum() + count * REMESHING**2
    along = centred @ spokes.T  # by Woodbury's identity, as there are few directions
    explained = along * torch.linalg.solve(spokes @ spokes.T + ridge * torch.eye(len(spokes)), along.T).T
    return ((centred.square().sum(1) - explained.sum(1)).clamp(min=0) / ridge).sqrt()


def extents(batch: Batch) -> Tensor:
    """(sample, 1 + 2 × axis): the number of nodes, then the lowest and the highest place on each axis of the box."""
    places, counts = batch.nodes["places"][:, 0].detach(), (batch.nodes["volumes"] > 0).flatten(1).sum(1, True)
    return torch.cat([counts, places.amin(1), places.amax(1)], dim=1).cpu()
