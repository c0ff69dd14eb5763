"""Which runs a model has seen, so that it is never judged on them. A summary holds a short checksum of each."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.fields import row_chunks
from fourierop.data.subsets import by_grid
from fourierop.errors import InputError
from fourierop.schema import Schema
from fourierop.training import blend
from fourierop.training.examples import Examples, held_out

Summary = Mapping[str, Any]


def checksums(data: Dataset, schema: Schema) -> np.ndarray:
    """Of each run's outputs in single precision, so that it is known again in another file or another order."""
    crcs = [0] * len(data)
    for runs, part in by_grid(data):
        for field in (part.outputs[name] for name in schema.outputs):
            for rows in row_chunks(field):
                values = field[rows]
                with np.errstate(over="ignore"):
                    values = np.nan_to_num(values.astype(np.complex64 if values.dtype.kind == "c" else np.float32))
                for run, each in zip(runs[rows], values.reshape(len(values), -1), strict=True):
                    crcs[run] = zlib.crc32(each.tobytes(), crcs[run])
    return np.array([f"{crc:08x}" for crc in crcs])


def described(examples: Examples, train: np.ndarray, valid: np.ndarray, earlier: Summary | None) -> dict[str, Any]:
    """A summary's "runs", with those of the model that it went on from. Version 1 kept none, and so is not `traced`."""
    before: dict[str, Any] = {"trained": [], "validated": [], "traced": True} if earlier is None else runs_of(earlier)
    sums = checksums(examples.data, examples.schema)[examples.table[:, 0]]
    trained = {*before["trained"], *sums[train].tolist()}
    validated = {*before["validated"], *sums[valid].tolist()} - trained
    return {"trained": sorted(trained), "validated": sorted(validated), "traced": before["traced"]}


def runs_of(summary: Summary) -> dict[str, Any]:
    return dict(summary.get("runs", {"trained": [], "validated": [], "traced": False}))


def seen(summary: Summary, sums: np.ndarray, groups: np.ndarray, how: str) -> np.ndarray:
    """Whether a run of each one's group was "trained" or "validated" on."""
    return np.isin(groups, groups[np.isin(sums, runs_of(summary)[how])])


def holds_all(summary: Summary, examples: Examples) -> bool:
    """Whether every run that the model was trained on is among these."""
    runs = runs_of(summary)
    return bool(runs["traced"] and np.isin(runs["trained"], checksums(examples.data, examples.schema)).all())


def is_process_alone(summary: Summary) -> bool:
    return bool(summary.get("plan", {}).get(blend.NAME, {}).get("choice") == "alone")


def split(
    examples: Examples, summary: Summary, share: float | None, seed: int, focus: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation examples. The earlier validation runs stay so, and some of the new ones join them.

    Where no run is left that the model never saw, some are in both.
    """
    if not examples.kinship.groups.any():  # the end of a lone run, as before
        return examples.split(share, seed)
    if is_process_alone(summary) and holds_all(summary, examples):  # it is fitted anew, so any run can be held out
        summary = {}
    runs, rng = examples.runs, np.random.default_rng([seed, 0])
    sums = checksums(examples.data, examples.schema)[examples.table[:, 0]]
    stressed = np.isin(examples.table[:, 0], focus)
    free = ~seen(summary, sums, runs, "trained") & ~np.isin(runs, runs[stressed])
    valid = free & seen(summary, sums, runs, "validated")
    new = rng.permutation(np.unique(runs[free & ~valid]))
    if valid.all():
        return examples.split(share, seed)
    count = min(held_out(len(new), share), max(1, held_out(runs.max() + 1, share) - len(np.unique(runs[valid]))))
    valid |= np.isin(runs, new[: max(count, not valid.any())])
    if not (valid.any() or stressed.any()):
        if not runs_of(summary)["validated"]:  # its training ended on all the runs
            return rng.permutation(len(runs)), examples.split(share, seed)[1]
        raise InputError(
            "The model was trained on every one of these runs, so none is left to judge it by. Add new runs, or those "
            "that its training held out."
        )
    train, held = (rng.permutation(np.flatnonzero(each)) for each in (~valid, valid if valid.any() else stressed))
    return train, held
