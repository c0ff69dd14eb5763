"""The Fourier neural operator."""

from functools import partial

from torch import Tensor

from fourierop.kernels import network as kernels
from fourierop.kernels.integrals import OnGrid
from fourierop.layers.modes import Plan
from fourierop.layers.spectral import SpectralWeights, mix
from fourierop.layers.stack import Layer, Stack
from fourierop.models.spectral import Spectral


class FNO(Spectral):
    """A pointwise lift, `depth` layers v ← gelu(synthesis(R · analysis(v)) + W v), and a two-layer projection.

    `modes=m` keeps wavenumbers |k| < m of a Fourier basis, and the first m functions of any other. `basis` defaults
    to the one that each axis's boundary picks. `padding` is a fraction of the length, added as a zero margin after
    the lift. These three take one value, or one for each axis. With `scalars=n`, `forward` takes (batch, n) numbers
    that gate every mode and channel.
    """

    kind = "fno"

    def assemble(self, width: int) -> None:
        self.build(self.pairing, lambda: SpectralWeights(self.pairing, width))

    def mixed(self, layer: Layer, amplitudes: Tensor) -> Tensor:
        return mix(amplitudes, *layer.mixing)

    def run(self, stack: Stack, v: Tensor, plan: Plan) -> Tensor:
        if not plan.by_matrices:
            return super().run(stack, v, plan)
        return kernels.run(stack, v, partial(self.integral, plan), kernels.Fusion(OnGrid, (plan, self.pairing)))
