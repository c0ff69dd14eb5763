"""Equations with their solvers and samplers, and `generate`, which makes data sets of them."""

from fourierop.problems.advection import Advection
from fourierop.problems.bracket import Bracket
from fourierop.problems.burgers import Burgers
from fourierop.problems.catalogue import PROBLEMS, named
from fourierop.problems.composite import Composite
from fourierop.problems.damper import Damper
from fourierop.problems.darcy import Darcy
from fourierop.problems.duffing import Duffing
from fourierop.problems.foundation import Foundation
from fourierop.problems.generation import generate
from fourierop.problems.heater import Heater
from fourierop.problems.kuramoto import Kuramoto
from fourierop.problems.navier_stokes import NavierStokes
from fourierop.problems.nozzle import Nozzle
from fourierop.problems.problem import Case, Problem
from fourierop.problems.void import Void

__all__ = [
    "PROBLEMS",
    "Advection",
    "Bracket",
    "Burgers",
    "Case",
    "Composite",
    "Damper",
    "Darcy",
    "Duffing",
    "Foundation",
    "Heater",
    "Kuramoto",
    "NavierStokes",
    "Nozzle",
    "Problem",
    "Void",
    "generate",
    "named",
]
