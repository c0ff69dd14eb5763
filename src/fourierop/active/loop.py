"""Choose, solve, retrain, repeat."""

import inspect
import json
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console

from fourierop.active.cases import as_candidates, run_of, unsolved
from fourierop.active.ranking import rank
from fourierop.active.runs import Runs, keys
from fourierop.active.solver import Solver
from fourierop.active.tables import UNKNOWN, cases_of, run_with_grid
from fourierop.data.dataset import Dataset
from fourierop.data.subsets import alike, subset
from fourierop.errors import InputError, require_choice, require_whole
from fourierop.files import PathLike, atomic
from fourierop.io.writing import write
from fourierop.mesh.mesh import Mesh
from fourierop.parallel import require_executor
from fourierop.problems.problem import Problem
from fourierop.surrogate.surrogate import Surrogate, load
from fourierop.training.budget import Budget
from fourierop.training.fit import fit
from fourierop.uncertainty.training import METHODS, fit_with_spread

LEAST = 8  # runs, before a model's spread is asked


def explore(
    candidates: Dataset | Sequence[Mesh] | pd.DataFrame,
    solver: Solver,
    folder: PathLike,
    *,
    runs: int = 100,
    batch: int | None = None,
    data: Dataset | None = None,
    method: str = "ensemble",
    executor: Executor | None = None,
    domain: Mapping[str, Any] | None = None,
    **training: Any,
) -> Surrogate:
    """Solve the most informative `candidates`, a `batch` at a time, until `folder` holds `runs` solved runs.

    `solver` is a function from one case, {name: array or number}, to {output: array}; a `Problem`; or a `Command`.
    On meshes, the case also holds its "mesh".
    The first batch is random, unless you have `data` already. `training` holds the arguments of `fit` for each round,
    which fine-tunes the model of the round before.
    The folder keeps each run at once, and data.npz and model.safetensors after each round. Call again to resume.

    A solver that returns an input's name with a frame for each of the case's times gives a time stepper.

    An `executor` solves each batch's runs at once. The candidates may be a table from `plan`. Their grid is then that
    of `data` or of a `Problem`, or else of the answers: by their "x", "y" and "z", and keywords of `read` in `domain`.
    """
    batch = max(LEAST, runs // 5) if batch is None else batch
    require_executor(executor)
    table = candidates if isinstance(candidates, pd.DataFrame) else None
    if table is not None:
        own = solver.grid(solver.points) if isinstance(solver, Problem) else UNKNOWN
        candidates = cases_of(table, data.grid if isinstance(data, Dataset) else own)
    _require_sound(candidates := as_candidates(candidates), data, runs, batch, method, training)
    gridless = table is not None and data is None and not isinstance(solver, Problem)
    if domain and not gridless:
        raise InputError(f"These candidates have a grid already, so leave out: {', '.join(domain)}.")
    assemble = partial(run_with_grid, domain or {}) if gridless else run_of
    store, folder = Runs(solver, folder, data.schema.outputs if data else None, assemble), Path(folder)
    order = np.random.default_rng(training.get("seed", 0)).permutation(len(candidates))
    known, names = set(keys(data)), keys(candidates)
    pool = {names[number]: number for number in order if names[number] not in known}
    console = Console(stderr=True, quiet=not training.get("progress", True), highlight=False, markup=False)

    chosen = _pending(folder)
    while True:
        new = [name for name in chosen if name in pool and name not in store][: max(0, runs - len(store.solved))]
        asked = [name for name in chosen if name in new or (name in pool and name in store)]
        store.solve_all([unsolved(subset(candidates, [pool[name]])) for name in asked], executor)
        left = [name for name in pool if name not in store]
        count = min(batch, runs - len(store.solved), len(left))
        if count > 0 and len(store.solved) + len(known) < LEAST:
            chosen = _planned(folder, left[:count])
            continue
        surrogate = _trained(store, data, method, training)
        console.print(
            f"{len(store.solved)} runs solved, {len(store.failed)} failed; "
            f"validation error {surrogate.summary['validation_error']:.3g}"
        )
        if count <= 0:
            return surrogate
        if gridless:
            candidates = cases_of(table, surrogate.grid)
        tried = subset(candidates, [number for name, number in pool.items() if name in store])
        best = rank(surrogate, subset(candidates, [pool[name] for name in left]), count, solved=tried or None)
        chosen = _planned(folder, [left[number] for number in best])


def _trained(store: Runs, earlier: Dataset | None, method: str, training: dict[str, Any]) -> Surrogate:
    assert store.folder is not None
    if not store.solved and earlier is None:
        raise InputError(f"No candidate could be solved. {store.folder / 'failed'} says why; delete it to try again.")
    data = store.data(earlier)
    write(data, store.folder / "data.npz")
    path, counts = store.folder / "model.safetensors", {"solved": len(store.solved), "failed": len(store.failed)}
    asked = zlib.crc32(repr((method, sorted((training | {"progress": None}).items()), sorted(keys(earlier)))).encode())
    with suppress(InputError):  # without a sound model that was trained as is asked now, it starts afresh
        if (previous := load(path)).summary.get("exploration_checksum") == asked:
            if previous.summary["exploration"] == counts:  # so a resumed loop repeats an unbroken one
                return previous
            training = training | {"model": previous}
    surrogate = fit_with_spread(data, method=method, **training)
    if surrogate.summary["interrupted"]:
        raise KeyboardInterrupt
    surrogate.summary |= {"exploration": counts, "exploration_checksum": asked}
    surrogate.save(path)
    return surrogate


def _planned(folder: Path, names: list[str]) -> list[str]:
    """Note a batch before it is solved, so that a resumed loop finishes the same one."""
    with atomic(folder / "batch.json") as scratch:
        scratch.write_text(json.dumps(names))
    return names


def _pending(folder: Path) -> list[str]:
    try:
        return [str(name) for name in json.loads((folder / "batch.json").read_text())]
    except (OSError, ValueError, TypeError):  # without it, a new batch is chosen
        return []


def _require_sound(
    candidates: Dataset, data: Dataset | None, runs: int, batch: int, method: str, training: Mapping[str, Any]
) -> None:
    require_whole(runs=(runs, 2), batch=(batch, 1), seed=(training.get("seed", 0), 0))
    require_choice("method of uncertainty", method, METHODS)
    Budget(training.get("seconds"), training.get("steps"))
    if data is not None and not (
        isinstance(data, Dataset)
        and data.outputs
        and alike(*(unsolved(subset(each, [0])) for each in (data, candidates)))
    ):
        raise InputError(f"The earlier runs, {data}, must be solved cases like the candidates, {candidates}.")
    inspect.signature(fit).bind(candidates, **training)  # a misspelt argument must not wait for the first batch
    if "checkpoint" in training:
        raise InputError("The loop resumes from its folder, so it takes no checkpoint.")
