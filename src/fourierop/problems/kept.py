"""Solved batches in a folder, so that a broken `generate` goes on where it stopped."""

import hashlib
import numbers
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fourierop.files import PathLike, writing
from fourierop.problems.problem import Arrays, Case, Problem


class Kept:
    """Files are named KEY-START-STOP.npz, for a job and its samples. Each holds the outputs and a hash of the case."""

    def __init__(self, folder: PathLike, problem: Problem, points: int, seed: int) -> None:
        settings = sorted((name, value) for name, value in vars(problem).items() if _plain(value))
        job = repr((type(problem).__name__, settings, problem.dtype, points, seed))
        self.folder, self.key = Path(folder), hashlib.sha256(job.encode()).hexdigest()[:16]

    def save(self, batch: range, case: str, outputs: Mapping[str, np.ndarray]) -> None:
        with writing(self.folder / f"{self.key}-{batch.start}-{batch.stop}.npz") as scratch:
            np.savez(scratch, *outputs.values(), names=np.array(list(outputs)), case=np.array(case))

    def load(self) -> Iterator[tuple[range, str, Arrays]]:
        for path in sorted(self.folder.glob(f"{self.key}-*-*.npz")):
            try:
                with np.load(path, allow_pickle=False) as file:
                    outputs = {str(name): file[f"arr_{i}"] for i, name in enumerate(file["names"])}
                    found = range(*map(int, path.stem.split("-")[1:])), str(file["case"]), outputs
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):  # it is solved again
                continue
            yield found


def digest(case: Case) -> str:
    found = hashlib.sha256(b"" if case.mesh is None else case.mesh.digest)
    for values in (*case.inputs.values(), *case.params.values(), *([] if case.time is None else [case.time])):
        found.update(np.ascontiguousarray(values).tobytes())
    return found.hexdigest()


def _plain(value: object) -> bool:
    """Whether its text is the same in every process."""
    return all(map(_plain, value)) if isinstance(value, tuple | list) else isinstance(value, numbers.Number | str)
