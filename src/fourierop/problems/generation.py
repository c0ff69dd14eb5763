"""From a problem to a data set."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.errors import InputError, require_whole
from fourierop.files import PathLike
from fourierop.grid import Grid
from fourierop.memory import require_memory
from fourierop.parallel import require_executor, run_each
from fourierop.problems.catalogue import named
from fourierop.problems.kept import Kept, digest
from fourierop.problems.problem import Arrays, Case, Problem

BATCH_BYTES = 1 << 30  # batches on a fine grid shrink to about this
Solved = tuple[Case, Arrays]  # a batch, and its outputs


def generate(
    problem: Problem | str,
    samples: int,
    points: int | None = None,
    seed: int = 0,
    *,
    progress: bool = True,
    threads: int | None = None,
    executor: Executor | None = None,
    folder: PathLike | None = None,
    **settings: Any,
) -> Dataset:
    """Draw and solve `samples` cases on `points` points an axis; a problem that asks for it gives `Trajectories`.

    Where each case has its own mesh, `points` is about the number of its nodes.
    `problem` is a `Problem`, or a name with its `settings`: `generate("burgers", 100, viscosity=(0.01, 0.1))`.
    Sample i depends on `seed` and i alone. The progress bar shows only at a terminal. `threads` defaults to
    OMP_NUM_THREADS or the number of cores for a `threadsafe` problem, and to 1 for any other.

    An `executor` takes their place, and solves each sample as a call of its own. A `folder` keeps the runs as they
    end, and the same call then solves only those that it lacks.
    """
    if isinstance(problem, str):
        problem = named(problem, **settings)
    elif not isinstance(problem, Problem) or settings:
        raise InputError("Give a problem's name with its settings, or an instance of Problem without any.")
    points = problem.points if points is None else points
    threads = (_cores() if problem.threadsafe else 1) if threads is None else threads
    require_whole(samples=(samples, 1), points=(points, 2), seed=(seed, 0), threads=(threads, 1))
    require_executor(executor)

    grid = problem.grid(points)
    size = max(1, min(problem.batch, BATCH_BYTES // max(1, problem.memory(grid))))
    working = problem.memory(grid) * min(samples, size * threads)
    field = samples * grid.size * np.dtype(problem.dtype).itemsize
    _require_memory(working + field)  # before one case is drawn, as that alone may be too large
    case = problem.draw(grid, np.random.default_rng(seed))
    if isinstance(case, Case):
        _require_memory(working + field * (np.size(case.time) + len(case.inputs) - problem.trajectory))
    own_meshes = isinstance(case, Case) and case.mesh is not None
    size = 1 if own_meshes or executor else size

    kept = None if folder is None else Kept(folder, problem, points, seed)
    stored: dict[tuple[str, str], Any] = {}
    grids, missing = [grid] * samples, np.ones(samples, bool)
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not (progress and console.is_terminal))
    task = bar.add_task("Solving", total=samples)

    def store(batch: range, case: Case, outputs: Arrays) -> None:
        run, place = _by_role(problem, case, outputs), slice(batch.start, batch.stop)
        if not stored:
            held = [*(v[0] for v in run.values()), *(case.mesh.arrays().values() if case.mesh is not None else ())]
            _require_memory(working + samples * sum(values.nbytes for values in held))
            for key, v in run.items():
                stored[key] = [None] * samples if own_meshes else np.empty((samples, *v.shape[1:]), v.dtype)
        if run.keys() != stored.keys():
            raise InputError(f"`solve` gave other outputs for sample {batch.start} than for the others.")
        for key, values in run.items():
            stored[key][place] = values
        grids[place], missing[place] = [grid if case.mesh is None else case.mesh] * len(batch), False
        bar.update(task, completed=samples - int(missing.sum()))

    def keep(batch: range, solved: Solved) -> None:
        if kept:
            kept.save(batch, digest(solved[0]), solved[1])
        store(batch, *solved)

    with bar, ExitStack() as stack:
        for batch, was, outputs in kept.load() if kept else ():
            if batch.stop <= samples and digest(case := _case(problem, grid, seed, batch)) == was:
                store(batch, case, outputs)
        if executor is None and threads > 1:
            executor = stack.enter_context(ThreadPoolExecutor(threads))
        calls = [(batch, partial(_run, problem, grid, seed, batch)) for batch in _batches(missing, size)]
        run_each(calls, keep, executor)
    return _dataset(problem, grids, stored)


def _cores() -> int:
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _batches(missing: np.ndarray, size: int) -> Iterator[range]:
    for start, stop in np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).tolist():
        yield from (range(first, min(first + size, stop)) for first in range(start, stop, size))


def _case(problem: Problem, grid: Grid, seed: int, batch: range) -> Case:
    """The solver sees the inputs as they will be stored, so that solving a file's inputs gives its outputs."""
    case = problem.sample(grid, batch, seed)
    return replace(case, inputs={name: np.asarray(values, problem.dtype) for name, values in case.inputs.items()})


def _run(problem: Problem, grid: Grid, seed: int, batch: range) -> Solved:
    case = _case(problem, grid, seed, batch)
    inputs, params = ({k: v.copy() for k, v in each.items()} for each in (case.inputs, case.params))
    time = None if case.time is None else case.time.copy()  # a solver may work in place
    outputs = problem.solve(grid if case.mesh is None else case.mesh, inputs, time, params)
    return case, _checked(outputs, batch, problem.dtype)


def _by_role(problem: Problem, case: Case, outputs: Arrays) -> dict[tuple[str, str], np.ndarray]:
    inputs = {name: values for name, values in case.inputs.items() if not (problem.trajectory and name in outputs)}
    times = {} if case.time is None else {"time": case.time}
    roles = {"inputs": inputs, "outputs": outputs, "time": times, "params": case.params}
    return {(role, name): values for role, arrays in roles.items() for name, values in arrays.items()}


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
