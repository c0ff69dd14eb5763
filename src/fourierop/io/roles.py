"""Which arrays are inputs, outputs and parameters: what the user names, completed by what the files declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourierop.errors import InputError
from fourierop.io.flags import BadOption
from fourierop.io.selection import listing, select, unpicked
from fourierop.io.stored import Contents


@dataclass(frozen=True)
class Roles:
    inputs: list[str]
    outputs: list[str]
    trajectory: list[str]
    params: list[str]
    time: str | None
    mask: str | None
    faces: dict[str, str]
    walls: dict[str, Any] | None
    symmetries: list[str] | None
    walls_given: bool  # those of a file lapse with its "dirichlet" ends


def declared(files: Sequence[Contents]) -> dict[str, Any]:
    return {key: value for file in reversed(files) for key, value in file.declared.items() if value}


def completed(given: Roles, files: Sequence[Contents], solved: bool = True) -> Roles:
    """Fill in what `given` leaves open, as far as the declaration still applies to the fields that it names."""
    said = declared(files)
    roles = given
    if not given.outputs and not given.trajectory:
        roles = replace(given, outputs=said.get("outputs", []), trajectory=said.get("trajectory", []))
    results = roles.outputs + roles.trajectory
    expected = [name for role in ("trajectory", "outputs") if getattr(roles, role) for name in said.get(role, [])]
    as_declared = all(name in expected or unpicked(name) in expected for name in results)
    inputs = given.inputs or (said.get("inputs", []) if as_declared or not results else [])
    own_file = files[0].own
    if not results and not ((own_file or not solved) and inputs) and not (own_file and said.get("params")):
        if not solved:
            raise InputError(f"Name the candidates' fields with --input NAME, from {listing(files)}.")
        raise InputError(
            f"Say what to learn with --input NAME --output NAME, or --trajectory NAME, from {listing(files)}."
        )
    if stray := [name for name in given.faces if name not in (*inputs, *results)]:
        raise BadOption(f"--face names {stray[0]!r}, which is not among the fields: {', '.join([*inputs, *results])}.")
    if both := set(roles.outputs) & set(roles.trajectory):
        raise BadOption(f"Give {both.pop()!r} as --output to predict it or as --trajectory to step it, not both.")
    if both := set(inputs) & set(results):
        name = both.pop()
        raise InputError(
            f"{name!r} is both input and output. Pick frames, as in --input {name}[0] --output {name}[-1]."
        )
    # Other projects' files list every setting of a run, and those that never change teach nothing.
    params = given.params or [name for name in said.get("params", []) if own_file or varies(files, name)]
    unchanged = (inputs, results) == (said.get("inputs", []), said.get("outputs", []) + said.get("trajectory", []))
    roles = replace(
        roles,
        inputs=inputs,
        params=[name for name in params if given.params or name not in (*inputs, *results, given.time)],
        time=given.time or said.get("time"),
        mask=given.mask or said.get("mask"),
        faces={k: v for k, v in said.get("face", {}).items() if k in (*inputs, *results)} | given.faces,
        walls=_walls(said.get("walls", {}) if given.walls is None else given.walls, results, given.walls is not None),
        symmetries=(said.get("symmetries", []) if unchanged else []) if given.symmetries is None else given.symmetries,
    )
    return _with_wall_sources(roles, files)


def varies(files: Sequence[Contents], name: str) -> bool:
    values = [stored.load().ravel() for file in files if (stored := file.find(name))]
    return len(np.unique(np.concatenate(values))) > 1


def _walls(walls: Mapping[str, Any], results: list[str], explicit: bool) -> dict[str, Any]:
    """Walls by output name, where "u" also stands for "u[-1]"."""
    if explicit and (unknown := [name for name in walls if name not in (*results, *map(unpicked, results))]):
        raise BadOption(f"--wall names {unknown[0]!r}, which is not among the outputs: {', '.join(results)}.")
    return {name: walls[key] for name in results for key in (unpicked(name), name) if key in walls}


def _with_wall_sources(roles: Roles, files: Sequence[Contents]) -> Roles:
    """An array that holds wall values is read too, without being named twice."""
    inputs, params = list(roles.inputs), list(roles.params)
    for name in _texts(roles.walls):
        if name not in (*inputs, *params):
            shape = select(files, name, "wall value").parts[0].stored.shape
            (params if sum(n > 1 for n in shape) <= 1 else inputs).append(name)
    return replace(roles, inputs=inputs, params=params)


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping | tuple | list):
        return [text for item in (value.values() if isinstance(value, Mapping) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []
