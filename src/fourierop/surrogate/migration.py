"""Model files of earlier format versions, as today's. docs/formats.md lists the differences."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from fourierop.schema import Role, Schema, Variable
from fourierop.support import Support


def from_version_1(settings: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """In place. A signature becomes a schema, and the bands' law gains a power of the horizon, at zero."""
    members = settings["bands"]["spread"].get("members", []) if settings["bands"] else []
    for operator in (settings["model"], *settings["baselines"].values(), *members):
        encoder = operator["encoder"]
        encoder["schema"] = asdict(_schema(encoder.pop("signature"), len(operator["grid"])))
    if recipe := settings["summary"].get("recipe"):
        recipe["filters"] = []
    if bands := settings["bands"]:  # plain quantiles, read as split conformal prediction does
        bands["margin"] = (bands["runs"] + 1) / max(1, bands["runs"])
    if (law := tensors.get("bands.law")) is not None:
        tensors["bands.law"] = torch.cat([law, torch.zeros_like(law[:1])])


def _schema(signature: Mapping[str, Any], axes: int) -> Schema:
    history, timed = signature["history"], bool(signature["history"] or signature["time"])

    def field(role: Role, components: int, **more: Any) -> Variable:
        return Variable(role, Support((True,) * axes), components, **more)

    states = signature["outputs"] if history else ()
    inputs = {
        name: field("input", n, reads=history if name in states else 1) for name, n in signature["inputs"].items()
    }
    for name in signature["params"]:  # one that shares its name with an input gains an underscore
        inputs[name + "_" * (name in inputs)] = Variable("parameter", Support((False,) * axes))
    outputs = {name: field("output", n, timing="frames" if timed else None) for name, n in signature["outputs"].items()}
    return Schema(inputs, outputs, *(signature[key] for key in ("time", "mask", "history", "ahead", "step")))
