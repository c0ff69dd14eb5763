"""An FNO that learns its basis."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fourierop.errors import InputError
from fourierop.grid import Axis
from fourierop.layers.modes import Modes, Pairing
from fourierop.layers.spectral import SpectralWeights
from fourierop.layers.transforms import Matrix
from fourierop.models.network import Seen
from fourierop.models.spectral import Spectral

FIXED_FOR_EACH = 1.5  # fixed functions for each learned one, as far as the grid carries them
INPUTS_SHARE = 0.1  # of the outputs' weight in the first basis: theirs is the spectrum with the clearer gaps
PACE = 0.02  # of the basis in training, relative to the other weights


class LearnedPairing(Pairing, nn.Module):
    """Combines each axis's fixed functions into fewer learned ones, with separate weights for the two directions."""

    def __init__(self, fixed: Modes, counts: Sequence[int]) -> None:
        nn.Module.__init__(self)
        Pairing.__init__(self, counts, [basis.paired for basis in fixed.bases])
        self.fixed_sizes = fixed.sizes
        self.dims = [dim for dim, paired in enumerate(self.paired) if not paired]
        self.analysis, self.synthesis = (
            nn.ParameterList(torch.eye(counts[dim], fixed.counts[dim]) / PACE for dim in self.dims) for _ in range(2)
        )

    def gather(self, coefficients: Tensor) -> Tensor:
        coefficients = coefficients.reshape(-1, *self.fixed_sizes, coefficients.shape[-1])
        for dim, weight in zip(self.dims, self.analysis, strict=True):
            coefficients = Matrix(PACE * weight.to(coefficients.dtype)).along(coefficients, 1 + dim)
        return super().gather(coefficients)

    def scatter(self, amplitudes: Tensor) -> Tensor:
        coefficients = super().scatter(amplitudes)
        for dim, weight in zip(self.dims, self.synthesis, strict=True):
            coefficients = Matrix(PACE * weight.T.to(coefficients.dtype)).along(coefficients, 1 + dim)
        return coefficients


class LearnedBasisFNO(Spectral):
    """An `FNO` whose `modes` functions on each axis are learned, as combinations of more functions of `basis`.

    They are functions of the coordinate, and so hold on any grid. An axis with the Fourier basis keeps that.
    """

    kind = "learned-basis"
    takes_coarse_grids = False  # they do not carry all the fixed functions
    pairing: LearnedPairing

    @classmethod
    def basis_for(cls, axis: Axis) -> str:
        return "fourier" if axis.periodic else "blend"

    def assemble(self, width: int) -> None:
        kept = self.modes
        if kept.classes > 1:
            raise InputError(f"The model {self.kind!r} needs one basis for all channels: choose 'blend', not 'mixed'.")
        counts = [
            count if basis.paired else max(count, min(limit, int(FIXED_FOR_EACH * count)))
            for basis, count, limit in zip(kept.bases, kept.counts, kept.limits(self.grid), strict=True)
        ]
        self.modes = Modes(self.settings["basis"], counts, kept.padding)
        self.pairing = LearnedPairing(self.modes, kept.counts)
        self.build(self.pairing, lambda: SpectralWeights(self.pairing, width))

    @torch.no_grad()
    def start_from(self, seen: Seen) -> None:
        """Start as the principal directions of the data along each axis, and past their rank as smooth functions."""
        fields = torch.cat([seen.fields, seen.targets], dim=-1).double()
        plan = self.modes.on(self.grid, fields)
        coefficients = plan.analyse(plan.padded(fields))
        sizes = coefficients.flatten(1, -2).norm(dim=1, keepdim=True).clamp(min=1e-12)
        sizes[..., : seen.fields.shape[-1]] /= INPUTS_SHARE
        coefficients = (coefficients.flatten(1, -2) / sizes).view_as(coefficients)
        for dim, *weights in zip(self.pairing.dims, self.pairing.analysis, self.pairing.synthesis, strict=True):
            lines = coefficients.movedim(1 + dim, 0).flatten(1)
            smoothness = 1e-6 * len(fields) * torch.arange(1.0, 1 + len(lines)) ** -4
            directions = torch.linalg.eigh(lines @ lines.T + smoothness.diag())[1].T.flip(0)
            for weight in weights:
                weight.copy_(directions[: len(weight)] / PACE)
