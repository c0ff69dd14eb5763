"""From a problem to a data set."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.errors import InputError, require_whole
from fourierop.grid import Grid
from fourierop.memory import require_memory
from fourierop.mesh.mesh import Mesh
from fourierop.problems.catalogue import named
from fourierop.problems.problem import Arrays, Case, Problem

BATCH_BYTES = 1 << 30  # batches on a fine grid shrink to about this
Run = dict[tuple[str, str], np.ndarray]  # a batch's arrays, by role and name
Solved = tuple[Grid, Run]  # with the grid or the mesh that they lie on


def generate(
    problem: Problem | str,
    samples: int,
    points: int | None = None,
    seed: int = 0,
    *,
    progress: bool = True,
    threads: int | None = None,
    **settings: Any,
) -> Dataset:
    """Draw and solve `samples` cases on `points` points an axis; a problem that asks for it gives `Trajectories`.

    Where each case has its own mesh, `points` is about the number of its nodes.
    `problem` is a `Problem`, or a name with its `settings`: `generate("burgers", 100, viscosity=(0.01, 0.1))`.
    Sample i depends on `seed` and i alone. The progress bar shows only at a terminal. `threads` defaults to
    OMP_NUM_THREADS or the number of cores for a `threadsafe` problem, and to 1 for any other.
    """
    if isinstance(problem, str):
        problem = named(problem, **settings)
    elif not isinstance(problem, Problem) or settings:
        raise InputError("Give a problem's name with its settings, or an instance of Problem without any.")
    points = problem.points if points is None else points
    threads = (_cores() if problem.threadsafe else 1) if threads is None else threads
    require_whole(samples=(samples, 1), points=(points, 2), seed=(seed, 0), threads=(threads, 1))

    grid = problem.grid(points)
    size = max(1, min(problem.batch, BATCH_BYTES // max(1, problem.memory(grid))))
    working = problem.memory(grid) * min(samples, size * threads)
    field = samples * grid.size * np.dtype(problem.dtype).itemsize
    _require_memory(working + field)  # before one case is drawn, as that alone may be too large
    case = problem.draw(grid, np.random.default_rng(seed))
    if isinstance(case, Case):
        _require_memory(working + field * (np.size(case.time) + len(case.inputs) - problem.trajectory))
    own_meshes = isinstance(case, Case) and case.mesh is not None
    size = 1 if own_meshes else size

    batches = [range(start, min(start + size, samples)) for start in range(0, samples, size)]
    stored: dict[tuple[str, str], Any] = {}
    grids: list[Grid] = []
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not (progress and console.is_terminal)) as bar:
        task = bar.add_task("Solving", total=samples)
        for batch, (own, run) in zip(batches, _runs(problem, grid, seed, batches, threads), strict=True):
            if not stored:
                held = [
                    *(v[0] for v in run.values()),
                    *(own.arrays().values() if own_meshes and isinstance(own, Mesh) else ()),
                ]
                _require_memory(working + samples * sum(values.nbytes for values in held))
                stored = {
                    key: [None] * samples if own_meshes else np.empty((samples, *v.shape[1:]), v.dtype)
                    for key, v in run.items()
                }
            grids += [own] * len(batch)
            for key, values in run.items():
                stored[key][batch.start : batch.stop] = values
            bar.advance(task, len(batch))
    return _dataset(problem, grids, stored)


def _cores() -> int:
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _runs(problem: Problem, grid: Grid, seed: int, batches: list[range], threads: int) -> Iterator[Solved]:
    solve = partial(_run, problem, grid, seed)
    if threads == 1:
        yield from map(solve, batches)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(solve, batches)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after a failure or Ctrl-C, start no more


def _run(problem: Problem, grid: Grid, seed: int, batch: range) -> Solved:
    case = problem.sample(grid, batch, seed)
    grid = grid if case.mesh is None else case.mesh
    # The solver sees the inputs as they will be stored, so that solving a file's inputs gives its outputs.
    case = replace(case, inputs={name: np.asarray(values, problem.dtype) for name, values in case.inputs.items()})
    copies = {name: values.copy() for name, values in case.inputs.items()}  # a solver may work in place
    outputs = _checked(problem.solve(grid, copies, case.time, case.params), batch, problem.dtype)
    inputs = {name: values for name, values in case.inputs.items() if not (problem.trajectory and name in outputs)}
    times = {} if case.time is None else {"time": case.time}
    roles = {"inputs": inputs, "outputs": outputs, "time": times, "params": case.params}
    return grid, {(role, name): values for role, arrays in roles.items() for name, values in arrays.items()}


def _checked(outputs: Any, batch: range, dtype: str) -> Arrays:
    """Catch a solver's slip at its first batch, not after its last."""
    if not isinstance(outputs, Mapping) or not outputs:
        raise InputError("`solve` must return its outputs by name, as in {'u': array}.")
    arrays = {name: np.asarray(values).astype(dtype, casting="same_kind") for name, values in outputs.items()}
    for name, values in arrays.items():
        if values.shape[:1] != (len(batch),):
            raise InputError(f"`solve` was given {len(batch)} samples, but its {name!r} has shape {values.shape}.")
        if not (fine := np.isfinite(values).reshape(len(batch), -1).all(axis=1)).all():
            raise InputError(f"`solve` gave NaN or infinity in {name!r} for sample {batch[int(fine.argmin())]}.")
    return arrays


def _dataset(problem: Problem, grids: list[Grid], stored: Mapping[tuple[str, str], Any]) -> Dataset:
    inputs, outputs, params = (
        {name: values for (its_role, name), values in stored.items() if its_role == role}
        for role in ("inputs", "outputs", "params")
    )
    time, symmetries = stored.get(("time", "time")), problem.symmetries(grids[0])
    if problem.trajectory:
        numbers = {
            name: outputs.pop(name) for name in list(outputs) if np.ndim(outputs[name][0]) == 1
        }  # one at each frame
        return Trajectories(grids, outputs, time, params, inputs=inputs, outputs=numbers, symmetries=symmetries)
    return Dataset(grids, inputs, outputs, time, params, symmetries=symmetries)


def _require_memory(size: float) -> None:
    remedy = "Ask for fewer samples, points or frames, or write several files with different seeds."
    require_memory("Generating this", size, remedy)
