"""Networks, by the names that `fit` and model files know them by."""

from fourierop.errors import require_choice
from fourierop.models.factorized import FactorizedFNO
from fourierop.models.fno import FNO
from fourierop.models.kernel import KernelOperator
from fourierop.models.laplace import LaplaceOperator
from fourierop.models.learned import LearnedBasisFNO
from fourierop.models.mesh import MeshFNO
from fourierop.models.network import Network
from fourierop.models.transform_once import TransformOnce
from fourierop.models.u_shaped import UShapedFNO

NETWORKS: dict[str, type[Network]] = {
    network.kind: network
    for network in (FNO, FactorizedFNO, UShapedFNO, TransformOnce, LaplaceOperator, LearnedBasisFNO, KernelOperator)
}


def kinds() -> dict[str, type[Network]]:
    """With the form that "fno" takes on meshes."""
    return NETWORKS | {MeshFNO.kind: MeshFNO}


def network_class(kind: str) -> type[Network]:
    require_choice("model", kind, [kind] if kind == MeshFNO.kind else NETWORKS)
    return kinds()[kind]
