"""Going on from a checkpoint, which must have been made for the same job."""

import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch

from fourierop.data.dataset import Dataset
from fourierop.data.fields import row_chunks
from fourierop.data.subsets import by_grid
from fourierop.errors import InputError
from fourierop.files import PathLike
from fourierop.models.network import Network
from fourierop.surrogate import storage
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Surrogate
from fourierop.text import plain
from fourierop.training import budget as budgets
from fourierop.training.bare import bare
from fourierop.training.examples import Examples
from fourierop.training.job import Job
from fourierop.training.recipe import Recipe, Stepping
from fourierop.training.team import Team
from fourierop.training.trainer import Trainer

Settings = TypeVar("Settings", Recipe, Stepping)


@dataclass(frozen=True)
class Checkpoint:
    path: PathLike
    settings: dict[str, Any]
    tensors: dict[str, torch.Tensor]

    @classmethod
    def read(cls, path: PathLike, team: Team) -> Self | None:
        """None if there is none yet."""
        [found] = team.total([Path(path).exists()])
        if 0 < found < team.size:
            raise InputError(f"Only some of the processes see {path}. Copy it to every machine, or share its folder.")
        if not found:
            return None
        settings, tensors = storage.read(path)
        if "training" not in settings:
            raise InputError(f"{path} is a finished model, not a checkpoint, so there is nothing to resume.")
        return cls(path, settings, tensors)

    def filled(self, given: Settings, name: str) -> Settings:
        """What is left open keeps the checkpoint's choice, so that a run outlives a change of the defaults."""
        with storage.understood(self.path):
            chosen = self.settings["summary"][name] or {}
            return replace(given, **{key: value for key, value in chosen.items() if getattr(given, key) is None})

    def split(self, examples: Examples, recipe: Recipe, seed: int) -> tuple[np.ndarray, np.ndarray]:
        if self.settings["version"] == 1:
            return _as_in_version_1(examples, recipe, seed)
        return examples.split(recipe.validation, seed)

    def trainer(self, described: dict[str, Any], job: Job, budget: budgets.Budget, team: Team) -> Trainer:
        with storage.understood(self.path):
            surrogate = Surrogate.from_contents(self.settings, self.tensors)
            summary = surrogate.summary
            if self.settings["version"] == 1:  # its digest covers few examples, but its normalisers cover all
                same = _alike(surrogate.operator, bare(job, "fno")[0])
                summary["data"] = described["data"] if same else "other runs"
                summary["recipe"] = asdict(Recipe()) | summary["recipe"]
            for name, value in described.items():
                if summary.get(name) != value:
                    raise InputError(
                        f"{self.path} was made with another {name}: {summary.get(name)}. Resume with the same, or "
                        "delete it to start afresh."
                    )
            job = replace(job, examples=job.examples.reading(surrogate.schema))
            trainer = Trainer(surrogate, job, budget, team, budgets.clock())
            trainer.restore(self.settings, self.tensors)
        return trainer


def _alike(one: Operator, other: Operator) -> bool:
    """Whether their normalisers are those of the same runs."""
    sizes = [
        [n for s in (*each.encoder.scales.values(), *(d.scale for d in each.decoders.values())) for n in s.size]
        for each in (one, other)
    ]
    return len(sizes[0]) == len(sizes[1]) and np.allclose(sizes[0], sizes[1], rtol=1e-9, atol=0)


def described(job: Job, model: str | Network, budget: budgets.Budget, old: Surrogate | None) -> dict[str, Any]:
    """What a resumed run must share with the first, as JSON gives it back."""
    examples = job.examples
    physics = job.equation and {k: v for k, v in vars(job.equation.physics).items() if k not in ("residual", "cases")}
    said = {
        "model": model if isinstance(model, str) else model.kind,
        "start": old and {"weights": _weights_checksum(old.operator), "focus": np.sort(job.focus).tolist()},
        "seed": job.seed,  # before the data, whose split it decides
        "data": {"training": len(job.train), "validation": len(job.valid), "checksum": _checksum(examples.data)},
        "budget": asdict(budget),
        "recipe": asdict(job.recipe),
        "stepping": job.stepping and asdict(job.stepping),
        "constraints": {"envelope": job.envelope, "from_rest": job.from_rest, "physics": physics},
    }
    return plain(said)


def _as_in_version_1(examples: Examples, recipe: Recipe, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs that its weights have not seen."""
    if examples.data.samples == 1:
        return examples.split(recipe.validation or 0.1, seed)
    data = examples.data
    if data.time is None or data.frames or not (data.inputs or data.params):
        examples.runs = examples.table[:, 0]
    else:
        seen: dict[tuple[bytes, ...], int] = {}
        given = [*data.inputs.values(), *data.params.values()]
        runs = [seen.setdefault(tuple(v[np.array([i])].tobytes() for v in given), len(seen)) for i in range(len(data))]
        examples.runs = np.array(runs) if len(seen) > 1 else examples.table[:, 0]
    count, share = examples.runs.max() + 1, recipe.validation
    held = round(share * count) if share else min(round(0.1 * count), max(32, round(0.03 * count)))
    return examples.split(None, seed, min(max(1, held), count - 1))


def _weights_checksum(operator: Operator) -> str:
    crc = 0
    for values in operator.state_dict().values():
        crc = zlib.crc32(values.numpy(force=True).tobytes(), crc)
    return f"{crc:08x}"


def _checksum(data: Dataset) -> str:
    """Of every value. CRC-32 reads gigabytes a second, and no one is forging a data set."""
    crc = zlib.crc32(repr((data.grids, data.walls, data.symmetries, data.schema)).encode())
    for _, part in by_grid(data):
        crc = zlib.crc32(getattr(part.grid, "digest", b""), crc)  # a mesh's repr holds only its counts
        fields = (*part.inputs.values(), *part.outputs.values(), *part.params.values(), part.time, part.mask)
        for field in (each for each in fields if each is not None):
            for rows in row_chunks(field):
                crc = zlib.crc32(np.ascontiguousarray(field[rows]).data, crc)
    return f"{crc:08x}"
