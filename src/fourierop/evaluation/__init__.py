"""How wrong a surrogate is on runs whose answers are known. docs/evaluation.md defines the figures."""

from fourierop.evaluation.learning_curve import more_runs
from fourierop.evaluation.result import Evaluation
from fourierop.evaluation.scoring import evaluate
from fourierop.evaluation.sobol import Sensitivity, sensitivity

__all__ = ["Evaluation", "Sensitivity", "evaluate", "more_runs", "sensitivity"]
