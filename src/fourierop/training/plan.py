"""The record of every choice that `fit` makes, with its reason and the measurement behind it."""

from collections.abc import Mapping
from typing import Any


def record(summary: dict[str, Any], name: str, choice: object, reason: str) -> None:
    """Enter a choice in `summary["plan"]`, in place of an earlier one of that name. `reason` is a whole sentence."""
    summary["plan"] = summary.get("plan", {}) | {name: {"choice": choice, "reason": reason}}


def lines(summary: Mapping[str, Any]) -> list[str]:
    def said(choice: object) -> str:
        if isinstance(choice, list | tuple):
            return "; ".join(map(str, choice)) or "none"
        return ("no", "yes")[choice] if isinstance(choice, bool) else str(choice)

    plan = summary.get("plan", {})
    return [f"{name[0].upper() + name[1:]}: {said(each['choice'])}. {each['reason']}" for name, each in plan.items()]
