"""A training summary in words."""

from collections.abc import Mapping
from typing import Any

from fourierop.evaluation.result import PROCESS
from fourierop.training import plan


def account(summary: Mapping[str, Any]) -> list[str]:
    """The plan, how long training took, and the error to expect."""
    if "validation_error" not in summary:
        return []
    error, linear = summary["validation_error"], summary["linear_error"] or 0.0
    asked = f", over rollouts of {length} steps" if (length := summary.get("validation_steps")) else ""
    process = summary.get("plan", {}).get(PROCESS, {}).get("choice")
    steps = "" if process == "alone" else f"{summary['steps']} steps, "
    result = f"Validation error {error:.3g} (relative L2{asked}) after {steps}{summary['seconds']:.1f} s."
    if "validation_range" in summary:
        low, high = summary["validation_range"]
        result += f" Judging by {summary['validation_runs']} run(s), expect {low:.2g} to {high:.2g} on new ones."
    lines = [*plan.lines(summary), result]
    if summary["linear_used"] and summary["steps"] and not asked and not process and linear:
        lines.append(f"The network removes {max(0.0, 1 - error / linear):.0%} of the linear part's error.")
    if summary["recoveries"]:
        lines.append(
            f"Training diverged {summary['recoveries']} time(s), and went on from its best weights more slowly."
        )
    if bands := summary.get("uncertainty"):
        lines.append(f"Its error bands ({bands['method']}) are calibrated on {bands['runs']} runs that it never saw.")
    return lines
