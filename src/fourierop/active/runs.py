"""Solver runs, each kept from the moment it ends and never repeated."""

import hashlib
import traceback
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fourierop.active.cases import case_of, run_of
from fourierop.active.solver import Solver, Stopped, as_function
from fourierop.data.dataset import Dataset
from fourierop.data.subsets import joined, subset
from fourierop.errors import InputError
from fourierop.files import PathLike, atomic
from fourierop.io.reading import read
from fourierop.io.writing import write
from fourierop.mesh.mesh import Mesh
from fourierop.parallel import run_each
from fourierop.schema import Variable

IN_A_ROW = 10  # failures, after which the fault is the solver's and not the cases'
Assemble = Callable[[Dataset, Any, Mapping[str, Variable]], Dataset]


def key(one: Dataset) -> str:
    """A name for the case of this one sample, which is the same in any file and at any place in it."""
    digest = hashlib.sha256()
    for name, values in sorted(case_of(one).items()):
        if isinstance(values, Mesh):
            digest.update(values.digest)
            continue
        wide = np.asarray(values, np.complex128 if np.iscomplexobj(values) else np.float64)
        digest.update(repr((name, wide.shape)).encode() + wide.tobytes())
    return digest.hexdigest()[:16]


def keys(data: Dataset | None) -> list[str]:
    return [key(subset(data, [number])) for number in range(len(data))] if data else []


class Failure(NamedTuple):
    """An error as text, which travels from any worker."""

    message: str
    details: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


def _attempt(solve: Callable[[Dataset], Any], one: Dataset, stop: Path | None) -> Any:
    """Runs on a worker, and gives the answer or a `Failure`. So what a future raises is no fault of the case."""
    if stop is not None and stop.exists():
        raise Stopped
    try:
        answer = solve(one)
        return dict(answer) if isinstance(answer, Mapping) else answer
    except Stopped:
        raise
    except Exception as error:  # a user's solver may raise anything
        return Failure.of(error)


class Runs:
    """`solved` and `failed` map keys to runs and to messages. A folder holds them as solved/*.npz and failed/*.txt.

    A run fails if the solver raises, or gives NaN, or outputs unlike the other runs'. `outputs` are those that
    are wanted, if known. `assemble` makes a run of a case and its answer.
    """

    def __init__(
        self,
        solver: Solver,
        folder: PathLike | None,
        outputs: Mapping[str, Variable] | None = None,
        assemble: Assemble = run_of,
    ) -> None:
        self.folder = None if folder is None else Path(folder)
        # No executor can stop a call under way, but workers on any machine can see a file appear.
        self._stop = self.folder and self.folder.absolute() / f".stop-{uuid.uuid4().hex[:8]}"
        self._solve, self._outputs, self._assemble = as_function(solver, self._stop), outputs, assemble
        self.solved: dict[str, Dataset] = {}
        self.failed: dict[str, str] = {}
        self.calls, self.last_failure, self._streak = 0, "", 0
        if self.folder is not None:
            self._open(self.folder)

    def _open(self, folder: Path) -> None:
        try:
            if folder.exists() and not (folder / "solved").is_dir() and any(folder.iterdir()):
                raise InputError(f"{folder} holds other files. Name a new folder for the runs, or one to resume.")
            (folder / "solved").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep runs in {folder}: {error.strerror}. Name another folder.") from error
        # A kill may leave a hidden scratch file behind.
        self.solved = {path.stem: read(path) for path in sorted(folder.glob("solved/[!.]*.npz"))}
        self.failed = {path.stem: path.read_text("utf-8") for path in folder.glob("failed/[!.]*.txt")}

    def __contains__(self, name: str) -> bool:
        return name in self.solved or name in self.failed

    def solve(self, one: Dataset) -> Dataset | None:
        """The sample with its outputs, or None if it failed, now or before."""
        self.solve_all([one])
        self.last_failure = self.failed.get(name := key(one), self.last_failure)
        return self.solved.get(name)

    def solve_all(self, samples: Sequence[Dataset], executor: Executor | None = None) -> None:
        """Solve those that are new. What comes of them does not depend on the order in which they end."""
        cases = {key(one): one for one in samples}
        others = (run.schema.outputs for name, run in self.solved.items() if name not in cases)
        wanted = self._outputs or next(others, {})
        new = [name for name in cases if name not in self]
        uncounted = new[::-1]

        def keep(name: str, answer: Any) -> None:
            if name not in self:
                self.calls += 1
                self._keep(name, cases[name], answer, wanted)
            while uncounted and uncounted[-1] in self:
                self._count(uncounted.pop())

        # A worker cannot read fields that stay in this process's files, and `joined` loads them.
        calls = ((name, partial(_attempt, self._solve, joined([cases[name]]), self._stop)) for name in new)
        run_each(calls, keep, executor, self._stop.touch if self._stop else lambda: None)
        if not wanted:
            self._agree({name: one for name, one in cases.items() if name in self.solved})

    def _agree(self, cases: Mapping[str, Dataset]) -> None:
        """The first runs were kept whatever outputs they had. The commonest are now wanted of them all."""
        found = [self.solved[name].schema.outputs for name in cases]
        wanted = max(found, key=found.count, default={})
        for (name, one), outputs in zip(cases.items(), found, strict=True):
            if outputs != wanted:
                run = self.solved.pop(name)
                self._keep(name, one, {k: v[np.zeros(1, int)][0] for k, v in run.outputs.items()}, wanted)
                if name in self.failed and self.folder is not None:
                    (self.folder / "solved" / f"{name}.npz").unlink()

    def _keep(self, name: str, one: Dataset, answer: Any, wanted: Mapping[str, Variable]) -> None:
        if isinstance(answer, Failure):
            return self._fail(name, answer)
        try:
            run = self._assemble(one, answer, wanted)
        except Exception as error:  # an answer may hold anything
            return self._fail(name, Failure.of(error))
        if self.folder is not None:
            write(run, self.folder / "solved" / f"{name}.npz")
        self.solved[name] = run

    def _fail(self, name: str, failure: Failure) -> None:
        if self.folder is not None:
            with atomic(self.folder / "failed" / f"{name}.txt") as scratch:
                scratch.write_text("\n\n".join(failure), "utf-8")
        self.failed[name] = failure.message

    def _count(self, name: str) -> None:
        self._streak = self._streak + 1 if name in self.failed else 0
        if self._streak >= IN_A_ROW:
            remedy = f", and delete {self.folder / 'failed'} to try those cases again" if self.folder else ""
            raise InputError(f"The solver failed {IN_A_ROW} times in a row. Mend it{remedy}. {self.failed[name]}")

    def data(self, earlier: Dataset | None = None) -> Dataset:
        """All solved runs, each once, in an order that does not depend on when they were solved."""
        new = sorted(set(self.solved) - set(keys(earlier)))
        return joined([*([earlier] if earlier else []), *(self.solved[name] for name in new)])
