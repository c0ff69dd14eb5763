"""Solver runs, each kept from the moment it ends and never repeated."""

import hashlib
import traceback
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fourierop.active.cases import case_of, run_of
from fourierop.active.solver import Solver, as_function
from fourierop.data.dataset import Dataset
from fourierop.data.subsets import joined, subset
from fourierop.errors import InputError
from fourierop.files import PathLike, atomic
from fourierop.io.reading import read
from fourierop.io.writing import write
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Variable

IN_A_ROW = 10  # failures, after which the fault is the solver's and not the cases'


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


class Runs:
    """`solved` and `failed` map keys to runs and to messages. A folder holds them as solved/*.npz and failed/*.txt.

    A run fails if the solver raises, or gives NaN, or outputs unlike the earlier runs'. `outputs` are those that
    are wanted, if known.
    """

    def __init__(self, solver: Solver, folder: PathLike | None, outputs: Mapping[str, Variable] | None = None) -> None:
        self._solve, self._outputs, self._streak = as_function(solver), outputs, 0
        self.folder = None if folder is None else Path(folder)
        self.solved: dict[str, Dataset] = {}
        self.failed: dict[str, str] = {}
        self.calls, self.last_failure = 0, ""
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
        name = key(one)
        if name in self:
            self.last_failure = self.failed.get(name, self.last_failure)
            return self.solved.get(name)
        self.calls += 1
        try:
            wanted = self._outputs or next((run.schema.outputs for run in self.solved.values()), {})
            run = run_of(one, self._solve(one), wanted)
        except Exception as error:  # a user's solver may raise anything
            self._fail(name, error)
            return None
        if self.folder is not None:
            write(run, self.folder / "solved" / f"{name}.npz")
        self.solved[name], self._streak = run, 0
        return run

    def _fail(self, name: str, error: Exception) -> None:
        self.failed[name] = self.last_failure = f"{type(error).__name__}: {error}"
        self._streak += 1
        remedy = ""
        if self.folder is not None:
            remedy = f", and delete {self.folder / 'failed'} to try those cases again"
            with atomic(self.folder / "failed" / f"{name}.txt") as scratch:
                scratch.write_text(
                    "\n\n".join([self.failed[name], "".join(traceback.format_exception(error))]), "utf-8"
                )
        if self._streak >= IN_A_ROW:
            raise InputError(f"The solver failed {IN_A_ROW} times in a row. Mend it{remedy}. {self.failed[name]}")

    def data(self, earlier: Dataset | None = None) -> Dataset:
        """All solved runs, each once, in an order that does not depend on when they were solved."""
        new = sorted(set(self.solved) - set(keys(earlier)))
        return joined([*([earlier] if earlier else []), *(self.solved[name] for name in new)])
