"""Problems by name."""

import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

from fourierop.errors import InputError, require_choice
from fourierop.problems.advection import Advection
from fourierop.problems.bracket import Bracket
from fourierop.problems.burgers import Burgers
from fourierop.problems.composite import Composite
from fourierop.problems.damper import Damper
from fourierop.problems.darcy import Darcy
from fourierop.problems.duffing import Duffing
from fourierop.problems.foundation import Foundation
from fourierop.problems.heater import Heater
from fourierop.problems.kuramoto import Kuramoto
from fourierop.problems.navier_stokes import NavierStokes
from fourierop.problems.nozzle import Nozzle
from fourierop.problems.problem import Problem
from fourierop.problems.void import Void

PROBLEMS: dict[str, type[Problem]] = {
    "burgers": Burgers,
    "darcy": Darcy,
    "navier-stokes": NavierStokes,
    "advection": Advection,
    "kuramoto": Kuramoto,
    "duffing": Duffing,
    "composite": Composite,
    "nozzle": Nozzle,
    "damper": Damper,
    "foundation": Foundation,
    "heater": Heater,
    "void": Void,
    "bracket": Bracket,
}


def named(name: str, /, **settings: Any) -> Problem:
    """The built-in problem of this name, or with "FILE.py:Class" one of the user's, with these settings."""
    if ".py:" in name:
        kind = _from_file(*name.rsplit(":", 1))
    else:
        require_choice("problem", name, PROBLEMS)
        kind = PROBLEMS[name]
    signature = inspect.signature(kind)
    try:
        signature.bind(**settings)
    except TypeError as error:
        choices = ", ".join(signature.parameters) or "(none)"
        raise InputError(f"The problem {name} {error}. Its settings are: {choices}.") from error
    return kind(**settings)


def _from_file(file: str, name: str) -> type[Problem]:
    spec = importlib.util.spec_from_file_location(f"_problem_{Path(file).stem}", file)
    if not Path(file).is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no file {file}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(Path(file).resolve().parent))  # for the solver's modules beside it
    spec.loader.exec_module(module)
    kind = getattr(module, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Problem)) or inspect.isabstract(kind):
        raise InputError(f"{file} has no subclass of Problem named {name!r} with `grid`, `draw` and `solve`.")
    return kind
