"""What more runs would buy, judging by what half of them cost the Gaussian process."""

import numpy as np
import torch

from fourierop.evaluation.result import PROCESS, is_process
from fourierop.surrogate.process import Regressor
from fourierop.surrogate.surrogate import Surrogate

FOLDS, FEWEST_RUNS = 10, 10
JUDGED = 1000  # about so many examples are judged, over all the shuffles


@torch.no_grad()
def more_runs(surrogate: Surrogate) -> dict[str, float]:
    """For each output, roughly the share of its error that twice the runs would leave.

    The process is cross-validated on all its runs and on half of them, with its lengths fixed, and the next doubling
    is taken to do as the last did. Empty without a process, with under ten runs, and for models that step or follow a
    schedule, whose examples cannot be traced to their runs.
    """
    schema, own = surrogate.schema, surrogate.operator
    alone = all(is_process(surrogate, name) for name in schema.outputs)
    process = (own if alone else surrogate.baselines.get(PROCESS, own)).process
    if process is None or schema.history or schema.forcing or (process is own.process and not alone):
        return {}
    centres = process.centres.double()
    runs = np.unique(centres[:, int(schema.time) :].numpy(force=True).round(6), axis=0, return_inverse=True)[1].ravel()
    if runs.max() + 1 < FEWEST_RUNS:
        return {}
    found = {name: _share(each, centres, runs) for name, each in zip(schema.outputs, process.outputs, strict=True)}
    return {name: found[(decoder.extreme or [name])[0]] for name, decoder in own.decoders.items()}


def _share(regressor: Regressor, centres: torch.Tensor, runs: np.ndarray) -> float:
    covariance = (regressor.kernel(centres, centres) + regressor.noise.double().diag()).cpu()
    scores = covariance @ regressor.weights.double().cpu()
    rng, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(1 + JUDGED // len(runs)):
        order = rng.permutation(runs.max() + 1)
        for fold in np.array_split(order, FOLDS):
            out, rest = np.flatnonzero(np.isin(runs, fold)), rng.permutation(np.setdiff1d(order, fold))
            for i, chosen in enumerate((rest, rest[: len(rest) // 2])):
                rows = np.flatnonzero(np.isin(runs, chosen))
                guess = covariance[out][:, rows] @ torch.linalg.solve(covariance[rows][:, rows], scores[rows])
                misses[i] += float((guess - scores[out]).norm(dim=1).sum())
    return min(1.0, float(misses[0] / misses[1])) if misses[1] > 0 else 1.0
