"""Fitting a Gaussian process to the runs, alone or to what a network leaves of them."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from fourierop.surrogate.operator import Operator
from fourierop.surrogate.process import GaussianProcess, Regressor
from fourierop.training.examples import Examples
from fourierop.training.hyperparameters import Trial, Tuned, noise_of, tuned
from fourierop.training.least_squares import MOST_VALUES, Sample, sample, sample_of
from fourierop.training.principal import principal

MOST_CENTRES, MOST_TRIED = 1024, 256  # examples in the process, and in the search for its lengths
MOST_COORDINATES, MOST_PATTERNS = 64, 192  # for each input field, and for each output
TRIED_PATTERNS = 48
FEWEST_RUNS = 5
SAME = 1e-5  # the distance between coordinates of one case

Shares = dict[str, float | None]  # the network's, of each output; None where the process is left out


class Kriging:
    """Tunes a process on the `train` examples, and then fits it to any of these and of the `valid` ones.

    `bare` is the operator whose misses it fits, usually one without weights. The centres of an `earlier` process stand
    in for its runs, under negative `numbers`. Everything here is on the CPU.
    """

    def __init__(
        self,
        bare: Operator,
        examples: Examples,
        train: np.ndarray,
        valid: np.ndarray,
        earlier: GaussianProcess | None = None,
    ) -> None:
        self.bare, self.examples = bare, examples
        values = bare.grid.size * max(bare.encoder.field_channels, bare.schema.out_channels)
        most = min(MOST_CENTRES, max(64, 2 * MOST_VALUES // values))
        share = min(1.0, most / (len(train) + len(valid)))
        self.numbers = np.concatenate([each[: round(share * len(each))] for each in (train, valid)])
        self.data, self.runs = self._sampled(bare), examples.runs[self.numbers]
        tried = np.flatnonzero(np.isin(self.numbers, train))
        if earlier is not None:
            self._recall(copy.deepcopy(earlier).cpu(), max(most // 2, most - len(self.numbers)))
            tried = np.random.default_rng(0).permutation(np.flatnonzero(~np.isin(self.numbers, valid)))
        tried = tried[:MOST_TRIED]
        self._blank = self._with_coordinates()
        self.z = self._blank.coordinates(
            self.data.fields, self.data.units if self.data.units.shape[1] else None, bare.grid
        )
        self.tuned = [
            self._tuned(each[tried], self.data.each_size[tried, i], tried)
            for i, each in enumerate(self._targets(self.data))
        ]

    @staticmethod
    def suits(examples: Examples, train: np.ndarray) -> bool:
        """Its patterns need points that all runs share."""
        shared = not examples.grid.scattered or (
            examples.schema.enclosure is not None and len(examples.data.grids) == 1
        )
        return (
            shared
            and len(np.unique(examples.runs[train])) >= FEWEST_RUNS
            and bool(examples.schema.inputs or examples.schema.time)
        )

    @property
    def error(self) -> float:
        """Of single passes, with each training run left out."""
        return float(np.mean([each.error for each in self.tuned]))

    def alone(self, numbers: np.ndarray) -> Operator:
        """The process on those of these examples that it holds, as a model."""
        return next(self.without([np.setdiff1d(self.numbers, numbers)]))

    def without(self, folds: list[np.ndarray]) -> Iterator[Operator]:
        """A model without each of these sets of examples in turn."""
        whole = self._patterned(self.data)
        for fold in folds:
            process = self._fitted(*whole, np.flatnonzero(~np.isin(self.numbers, fold)))
            yield with_process(self.bare, process)

    def beside(self, trained: Operator, numbers: np.ndarray, choices: list[Shares]) -> Iterator[Operator]:
        """For each choice, those shares of the `trained` operator, and the process on the rest of these examples."""
        left, rows = self._sampled(trained).targets, np.flatnonzero(np.isin(self.numbers, numbers))
        for shares in choices:
            scaled = scaled_by(trained, shares)
            targets = self.data.targets.lerp(left, _by_channel(trained, shares))
            scaled.process = self._fitted(*self._patterned(self.data._replace(targets=targets)), rows)
            for regressor, share in zip(scaled.process.outputs, shares.values(), strict=True):
                for values in (regressor.patterns, regressor.scatter) if share is None else ():
                    values.zero_()
            yield scaled.to(self.examples.device)

    def _sampled(self, operator: Operator) -> Sample:
        """With a size for each output, and masked cells filled from the nearest that count, for other grids' sake."""
        examples, pieces = self.examples, np.array_split(self.numbers, min(3, len(self.numbers)))
        if examples.schema.enclosure:  # each piece is within what `sample` reads
            data = _joined([sample(operator, examples, each, len(each)) for each in pieces])
        else:
            data = sample_of(operator, examples.pieces(self.numbers), operator.grid)
        for targets, kept in zip(data.targets, data.kept[..., 0].numpy(), strict=True):
            if not kept.all() and not self.bare.grid.scattered:
                targets.copy_(
                    targets[tuple(ndimage.distance_transform_edt(~kept, return_distances=False, return_indices=True))]
                )
        return data

    def _recall(self, earlier: GaussianProcess, most: int) -> None:
        """Add its centres, but for those whose runs are here."""
        data = self.data
        here = earlier.coordinates(data.fields, data.units if data.units.shape[1] else None, self.bare.grid)
        rows = (torch.cdist(earlier.centres, here).amin(dim=1) > SAME).nonzero()[:most, 0]
        fields, units, targets = earlier.recalled(data.fields[0])
        sizes = torch.stack([each.noise.sqrt() / each.noise.sqrt().mean() for each in earlier.outputs], dim=1)
        sizes = sizes.float() * data.each_size.mean(dim=0)
        kept = data.kept[:1].expand(len(sizes), *data.kept.shape[1:])
        self.data = _joined([data, Sample(fields, units, targets, sizes.mean(dim=1), kept, sizes).rows(rows)])
        cases = earlier.centres[rows, int(self.bare.schema.time) :].numpy().round(6)  # a run's frames share the rest
        self.runs = np.concatenate([self.runs, -1 - np.unique(cases, axis=0, return_inverse=True)[1]])
        self.numbers = np.concatenate([self.numbers, -1 - np.arange(len(rows))])

    def _targets(self, data: Sample) -> list[Tensor]:
        """Each output as (example, value)."""
        return [each.movedim(1, -2).flatten(1) for each in self.bare.split(data.targets).values()]

    def _with_coordinates(self) -> GaussianProcess:
        """A process with the inputs' principal directions, and no outputs."""
        encoder, fields = self.bare.encoder, self.data.fields
        sizes = [len(list(run)) for _, run in itertools.groupby(encoder.names)]
        sizes += filter(None, [fields.shape[-1] - sum(sizes)])  # walls, a mask or a mesh
        groups = [
            principal(each.flatten(1), MOST_COORDINATES, 1e-5)
            for each in (fields.split(sizes, dim=-1) if sizes else ())
        ]
        ranks = [len(each.directions) for each in groups]
        process = GaussianProcess(self.bare.grid, self.data.units.shape[1], sizes, ranks, encoder.schema.ahead, 0, [])
        for number, each in enumerate(groups):
            if ranks[number]:
                process.get_buffer(f"shapes{number}").copy_(torch.cat([each.mean, each.directions]))
                process.spreads[number] = (12 * each.scores.square().sum(1).mean()).sqrt()  # as a scalar in its span
        return process

    def _tuned(self, targets: Tensor, sizes: Tensor, rows: np.ndarray) -> Tuned:
        scalars, counts = self.data.units.shape[1], [rank + 1 for rank in self._blank.ranks if rank]
        owners = torch.from_numpy(np.repeat(np.arange(scalars + len(counts)), [1] * scalars + counts))
        scores = principal(targets, MOST_PATTERNS, 1e-7).scores
        if scores.shape[1] > TRIED_PATTERNS:  # the faint ones are mixed down, which keeps their share of the error
            rng, faint = torch.Generator().manual_seed(0), scores[:, TRIED_PATTERNS - 8 :]
            mixing = torch.randn(faint.shape[1], 8, generator=rng, dtype=torch.float64, device="cpu") / 8**0.5
            scores = torch.cat([scores[:, : TRIED_PATTERNS - 8], faint @ mixing], dim=1)
        runs = self.runs[rows]
        return tuned(Trial(self.z[rows], scores / targets.shape[1] ** 0.5, sizes.double(), runs, owners, scalars))

    def _patterned(self, data: Sample) -> tuple[list[Tensor], list[Tensor]]:
        """Each output's mean and patterns, and the examples' scores on those."""
        found = [
            principal(each, min(MOST_PATTERNS, 2 * MOST_VALUES // each.shape[1]), 1e-7) for each in self._targets(data)
        ]
        return [torch.cat([each.mean, each.directions]).float() for each in found], [each.scores for each in found]

    def _fitted(self, patterns: list[Tensor], scores: list[Tensor], rows: np.ndarray) -> GaussianProcess:
        z, blank = self.z[rows], self._blank.settings
        outputs = [
            {"kind": t.kernel.kind, "rank": len(p) - 1, "values": p.shape[1]}
            for t, p in zip(self.tuned, patterns, strict=True)
        ]
        process = GaussianProcess(self.bare.grid, **blank | {"centres": len(z), "outputs": outputs})
        process.load_state_dict(copy.copy(self._blank.state_dict()) | {"centres": z}, strict=False)
        for number, each in enumerate(process.outputs):
            each.patterns = patterns[number]
            _solve(each, self.tuned[number], z, scores[number][rows], self.data.each_size[rows, number].double())
        return process


def with_process(operator: Operator, process: GaussianProcess | None) -> Operator:
    parts = operator.grid, operator.encoder, operator.decoders, operator.linear, operator.network
    return Operator(*parts, process).to(operator.anchor.device)


def _joined(samples: list[Sample]) -> Sample:
    return Sample(*map(torch.cat, zip(*samples, strict=True)))


def scaled_by(trained: Operator, shares: Shares) -> Operator:
    linear, factors = copy.deepcopy(trained.linear), _by_channel(trained, shares)
    if linear is not None:
        linear.weight.view(-1, len(factors)).mul_(factors.to(linear.weight))
    decoders = {name: replace(each, gain=each.gain * _share(shares[name])) for name, each in trained.decoders.items()}
    return Operator(trained.grid, trained.encoder, decoders, linear, copy.deepcopy(trained.network))


def _by_channel(trained: Operator, shares: Shares) -> Tensor:
    each = np.repeat([_share(share) for share in shares.values()], trained.widths)
    return torch.from_numpy(np.tile(each, trained.schema.ahead)).float()


def _share(share: float | None) -> float:
    return 1.0 if share is None else share


def _solve(regressor: Regressor, chosen: Tuned, z: Tensor, scores: Tensor, sizes: Tensor) -> None:
    regressor.scales.copy_(torch.stack(chosen.kernel[1:]))
    regressor.noise.copy_(noise_of(chosen.kernel, z, sizes, chosen.noise))
    while torch.linalg.cholesky_ex(chosen.kernel(z, z) + regressor.noise.diag())[1] and regressor.noise.min() < 1:
        regressor.noise.mul_(10)  # more centres than it was tuned on are closer together
    inverse = torch.cholesky_inverse(factor := regressor.factor(z))
    regressor.weights.copy_(torch.cholesky_solve(scores, factor))
    # Each example's miss when it is left out, over the deviation that the process gives it then.
    scaled = (regressor.weights / inverse.diagonal().sqrt()[:, None])[:: 1 + len(z) // 128].float()
    regressor.scatter.copy_((scaled @ regressor.patterns[1:]).square().mean(dim=0).sqrt())
