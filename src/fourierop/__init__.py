"""Fourier neural operators: turn a slow PDE solver's runs into a fast surrogate.

The public names load on first use, so that the command line starts without torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "errors": ["DivergenceError", "ExtrapolationWarning", "InputError"],
    "grid": ["Axis", "Grid"],
    "mesh.mesh": ["Mesh"],
    "data.dataset": ["Dataset", "Trajectories"],
    "data.scattered": ["scattered"],
    "io.reading": ["read"],
    "io.writing": ["write"],
    "io.inspection": ["inspect"],
    "models.fno": ["FNO"],
    "physics.resampling": ["resample"],
    "physics.residual": ["Physics"],
    "problems": ["Problem", "generate"],
    "surrogate.export": ["mesh_inputs", "to_onnx", "to_program"],
    "surrogate.surrogate": ["Surrogate", "load"],
    "training.fit": ["fit"],
    "training.recipe": ["Recipe", "Stepping"],
    "evaluation": ["evaluate"],
    "report": ["write_report"],
    "uncertainty.training": ["fit_with_uncertainty"],
    "uncertainty.calibration": ["calibrate"],
    "active.loop": ["explore"],
    "active.plans": ["plan"],
    "active.ranking": ["rank"],
    "active.solver": ["Command"],
    "design.optimisation": ["Design", "optimise"],
    "design.variables": ["Free"],
    "design.morph": ["Morph"],
    "design.meshes": ["Dimensions"],
    "design.goal": ["misfit"],
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fourierop' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fourierop.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
