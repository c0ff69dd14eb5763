"""One pass over the data, which keeps a few numbers for each example."""

import warnings
from collections import defaultdict

import numpy as np
from torch import Tensor

from fourierop.batch import Batch
from fourierop.data.dataset import Dataset
from fourierop.errors import ExtrapolationWarning
from fourierop.evaluation.comparison import Compared, Comparison
from fourierop.evaluation.metrics import ROUNDING, compare, extremes, relative, usual
from fourierop.evaluation.result import Evaluation, Scores
from fourierop.evaluation.spectra import energies
from fourierop.physics import norms
from fourierop.surrogate.surrogate import Surrogate

OFFSET = 3  # an output whose size is over so many times its variation is judged by that variation


def evaluate(surrogate: Surrogate, data: Dataset, *, steps: int | None = None) -> Evaluation:
    """Score a surrogate and its baselines on data of any resolution. Print the result, or read its `figures`.

    A time stepper starts from each run's first frames and goes on from its own, for `steps` or to the run's end.
    Warns with `ExtrapolationWarning` of anything that training did not cover.
    """
    comparison = Comparison(surrogate, data, steps)
    tallies = {name: Tally(name, comparison) for name in surrogate.schema.outputs}
    with np.errstate(over="ignore", invalid="ignore"):  # a rollout that blows up scores infinity
        for piece in comparison.pieces(np.arange(data.samples)):
            for tally in tallies.values():
                tally.add(piece)
        evaluation = Evaluation(comparison, {name: tally.scores() for name, tally in tallies.items()})
    for doubt in evaluation.figures["warnings"]:
        warnings.warn(doubt, ExtrapolationWarning, stacklevel=2)
    return evaluation


def _own(values: Tensor, batch: Batch) -> Tensor:
    """In float64, and zero where they do not count."""
    counted = batch.counted(values)
    return values.double() if counted is None else values.double().where(counted, 0)


class Tally:
    """One output's misses and sizes, each as (sample, frame), and its spectra summed over the examples."""

    def __init__(self, name: str, comparison: Comparison) -> None:
        self.name, self.variable = name, comparison.schema.outputs[name]
        shape = (comparison.data.samples, len(comparison.frames))
        self.metrics: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, *shape)))
        self.extremes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, *shape)))
        self.baselines: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(shape))
        self.bands: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(shape))
        self.values: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((*shape, self.variable.channels)))
        self.spectra = np.zeros((4, 0))  # the truth, the prediction, the error, and how many examples have each shell

    def add(self, piece: Compared) -> None:
        name, batch, index = self.name, piece.truth.on(self.name), piece.place
        truth = _own(batch.outputs[name], batch)
        guesses = {label: _own(each[name], batch) for label, each in piece.guesses.items() if name in each}
        guess = guesses.pop("model")
        for metric, pair in compare(self.variable, guess, truth, batch).items():
            self.metrics[metric][:, *index] = [each.numpy() for each in pair]
        for side, values in enumerate((truth, guess)):
            for kind, found in extremes(self.variable, values, batch).items():
                self.extremes[kind][side][index] = found.numpy()
        for label, other in guesses.items():
            self.baselines[label][index] = norms.rms(other - truth, batch).numpy()
        if (half := piece.halves.get(name)) is not None:
            sums = {"values": truth.new_ones(truth.shape), "held": (guess - truth).abs() <= half, "half_width": half}
            weights = batch.nodes["weights:"] if batch.nodes and self.variable.support.ndim else truth.new_ones(())
            for key, values in sums.items():
                self.bands[key][index] = _own(weights * values.expand_as(truth), batch).flatten(2).sum(2).numpy()
        if not self.variable.support.ndim:
            for key, kept in {"truth": truth, "prediction": guess, "half_width": half}.items():
                if kept is not None:
                    self.values[key][index] = kept.flatten(2).numpy()
        elif not batch.grid.scattered:
            self._add_spectra([truth, guess, guess - truth], batch)

    def _add_spectra(self, fields: list[Tensor], batch: Batch) -> None:
        grid = self.variable.support.grid(batch.grid)
        assert grid is not None
        # Masked cells take the mean, or the mask's outline would fill the spectrum of an offset field.
        fields = fields if batch.mask is None else [batch.masked(each, norms.mean(each, batch)) for each in fields]
        rows = [energies(each.reshape(-1, *grid.shape, each.shape[-1]).numpy(), grid) for each in fields]
        shells = len(rows[0])
        self.spectra = np.pad(self.spectra, [(0, 0), (0, max(0, shells - self.spectra.shape[1]))])
        self.spectra[:, :shells] += [*rows, np.full(shells, fields[0].shape[:2].numel())]

    def scores(self) -> Scores:
        if self.values:  # a number may pass through zero, so its size and variation are those over all the examples
            truth = self.values["truth"]
            for _, sizes in self.metrics.values():
                sizes[:] = usual(sizes)
            variation = usual(truth - truth.mean((0, 1)))
            self.metrics["variation"][1] = variation * (variation > ROUNDING * usual(truth))
        *sums, counts = self.spectra
        size, variation = (usual(self.metrics[metric][1]) for metric in ("l2", "variation"))
        measure = "variation" if size > OFFSET * variation > 0 else "l2"
        return Scores(
            {metric: relative(*pair) for metric, pair in self.metrics.items()},
            {name: relative(misses, self.metrics["l2"][1]) for name, misses in self.baselines.items()},
            dict(zip(("truth", "prediction", "error"), sums / counts, strict=True)) if len(counts) else {},
            dict(self.bands),
            dict(self.values),
            dict(self.extremes),
            measure,
            {name: relative(misses, self.metrics[measure][1]) for name, misses in self.baselines.items()},
        )
