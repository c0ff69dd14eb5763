"""What `evaluate` returns."""

from typing import Any, NamedTuple

import numpy as np

from fourierop.evaluation.comparison import Comparison
from fourierop.evaluation.metrics import IN_UNITS, LABELS, NUMBER_LABELS, SIGNED_LABELS
from fourierop.surrogate.surrogate import Surrogate
from fourierop.text import figure, plain, table

MOST_TIMES, TIME_GROUPS = 32, 10  # more distinct times than the first are pooled into as many groups as the second
PRINTED_TIMES = 12
PROCESS = "Gaussian process"  # its key among a surrogate's baselines


class Scores(NamedTuple):
    """One output's errors, each as (sample, frame), and its mean spectra.

    `bands` holds each example's count of "values", how many of them are "held", and their summed "half_width". A
    number keeps its `values`: the "truth", the "prediction" and any "half_width", as (sample, frame, channel).
    `extremes` hold the exact and then the predicted values whose errors are signed. `measure` is the metric that
    headlines and captions quote, "variation" if an offset would flatter "l2", and `rivals` are the baselines by it.
    """

    metrics: dict[str, np.ndarray]
    baselines: dict[str, np.ndarray]
    spectra: dict[str, np.ndarray]
    bands: dict[str, np.ndarray]
    values: dict[str, np.ndarray]
    extremes: dict[str, np.ndarray]
    measure: str
    rivals: dict[str, np.ndarray]


def is_process(surrogate: Surrogate, name: str) -> bool:
    """Whether this output comes from the Gaussian process alone."""
    operator = surrogate.operator
    return operator.process is not None and (operator.network is None or not operator.decoders[name].gain)


def baseline_name(label: str) -> str:
    return f"POD + {label}" if label == PROCESS else label


class Evaluation:
    """`figures` holds plain numbers, ready for JSON; `scores` holds each example's errors. Printing gives tables."""

    def __init__(self, comparison: Comparison, scores: dict[str, Scores]) -> None:
        self.comparison, self.scores = comparison, scores
        self.surrogate, self.data, self.schema = comparison.surrogate, comparison.data, comparison.schema
        self.units = self.schema.units | self.data.schema.units
        time = self.data.time if self.data.output_frames or self.schema.time else None
        self.times = None if time is None else time.reshape(len(time), -1)[:, comparison.frames]
        self.error = float(np.mean([each.metrics["l2"].mean() for each in scores.values()]))
        self.headline_error = float(np.mean([self.errors(name).mean() for name in scores]))
        self.figures: dict[str, Any] = plain(
            {
                "error": self.error,
                "headline_error": self.headline_error,
                "samples": self.data.samples,
                "frames": len(comparison.frames),
                "grid": self.data.grid.shape,
                "fields": {name: self._field(name, each) for name, each in scores.items()},
                "bands": {name: self._band(**each.bands) for name, each in scores.items() if each.bands},
                "warnings": [said for _, said in comparison.doubts.values()],
            }
        )

    def errors(self, name: str) -> np.ndarray:
        """One output's (sample, frame) errors by its `measure`, which no offset flatters."""
        return self.scores[name].metrics[self.scores[name].measure]

    def rivals(self, name: str) -> dict[str, np.ndarray]:
        """The baselines' errors by that measure and by their full names, without the one that the model itself is."""
        return {
            baseline_name(label): errors
            for label, errors in self.scores[name].rivals.items()
            if not (label == PROCESS and is_process(self.surrogate, name))
        }

    def curves(self, name: str) -> dict[str, np.ndarray]:
        """The model's `errors` and its `rivals`' against time."""
        named = {"model": self.errors(name)} | {f"{label} baseline": each for label, each in self.rivals(name).items()}
        return {label: self._by_time(errors) for label, errors in named.items()}

    def _field(self, name: str, scores: Scores) -> dict[str, Any]:
        figures: dict[str, Any] = {key: _statistics(scores.metrics[key]) for key in LABELS if key in scores.metrics}
        figures |= {kind: _statistics(guess - truth) for kind, (truth, guess) in scores.extremes.items()}
        figures["measure"] = scores.measure
        errors, data = scores.metrics["l2"], self.data
        figures["worst_sample"] = worst = int(errors.max(axis=1).argmax())
        if data.labels is not None:
            figures["worst_label"] = data.label(worst)
        if name in self.units:
            figures["unit"] = self.units[name]
        figures["baselines"] = {label: _statistics(each) for label, each in scores.baselines.items()}
        if scores.spectra:
            figures["spectrum"] = {"wavenumber": np.arange(len(scores.spectra["truth"])), **scores.spectra}
        if len(data.grids) > 1 and not self.schema.enclosure:
            figures["by_grid"] = [
                {"grid": grid.shape, "samples": len(own := errors[data.grid_of == number]), "l2": _statistics(own)}
                for number, grid in enumerate(data.grids)
            ]
        if self.times is not None:
            baselines = {label: self._by_time(each) for label, each in scores.baselines.items()}
            figures["by_time"] = self._time_axes(self.times) | {"l2": self._by_time(errors), "baselines": baselines}
        return figures

    def _band(self, values: np.ndarray, **sums: np.ndarray) -> dict[str, Any]:
        figures: dict[str, Any] = {"interval": self.comparison.interval}
        figures |= {key: each.sum() / values.sum() for key, each in sums.items()}
        if self.times is not None:
            shares = {key: self._by_time(each) / self._by_time(values) for key, each in sums.items()}
            figures["by_time"] = self._time_axes(self.times) | shares
        return figures

    def _time_axes(self, times: np.ndarray) -> dict[str, Any]:
        steps = {"step": np.arange(1, times.shape[1] + 1)} if self.schema.history else {}
        return steps | {"time": self._by_time(times)}

    def _by_time(self, values: np.ndarray) -> np.ndarray:
        """The mean of these (sample, frame) at each step or time, or in each group of times."""
        times = self.times
        assert times is not None
        if self.schema.history or self.schema.memory or (self.data.frames and (times == times[0]).all()):
            return values.mean(axis=0)
        if len(np.unique(times)) > MOST_TIMES:
            times = np.searchsorted(np.quantile(times, np.arange(1, TIME_GROUPS) / TIME_GROUPS), times)
        groups = np.unique(times, return_inverse=True)[1].ravel()
        return np.bincount(groups, values.ravel()) / np.bincount(groups)

    def __repr__(self) -> str:
        return f"Evaluation({self._quoted()} on {self.data.samples} samples)"

    def _quoted(self) -> str:
        if not (offset := [name for name, each in self.scores.items() if each.measure != "l2"]):
            return f"relative L2 error {self.error:.3g}"
        which = f" of {', '.join(map(repr, offset))}" * (len(offset) < len(self.scores))
        return f"error {self.headline_error:.3g}, relative to the variation{which},"

    def __str__(self) -> str:
        parts = [self.headline()]
        for name in self.scores:
            parts += [table(rows) for rows in (self.metric_rows(name), self.time_rows(name)) if rows]
        return "\n\n".join([*parts, *map(self.band_sentence, self.figures["bands"])])

    def headline(self) -> str:
        count, grids = len(self.comparison.frames), " and ".join(_points(grid.shape) for grid in self.data.grids)
        if self.schema.enclosure:
            sizes = [grid.size for grid in self.data.grids]
            grids = " to ".join(map(str, sorted({min(sizes), max(sizes)})))
        each = f", {count} {'steps' if self.schema.history else 'times'} each," if count > 1 else ""
        samples = f"{self.data.samples} sample" + "s" * (self.data.samples > 1)
        quoted = self._quoted()
        most = "up to " * (self.data.grid.scattered and self.data.mask is not None)
        said = f"{quoted[0].upper()}{quoted[1:]} on {samples}{each} of {most}{grids} "
        said += "nodes." if self.schema.enclosure else "points."
        varied = np.mean([each.metrics["variation"].mean() for each in self.scores.values()])
        if any(each.measure != "l2" for each in self.scores.values()):
            said += f" An offset flatters the relative L2 error, {self.error:.3g}."
        elif varied > 2 * self.error:
            said += f" Relative to the variation it is {varied:.3g}."
        for name in self.scores:
            rivals = {label: errors.mean() for label, errors in self.rivals(name).items()}
            best = min(rivals, key=rivals.__getitem__, default=None)
            if best and rivals[best] < 0.8 * self.errors(name).mean():
                said += f" The {best} baseline does better on {name!r}."
        return said if np.isfinite(self.error) else f"{said} Some predictions blew up."

    def band_sentence(self, name: str) -> str:
        band = self.figures["bands"][name]
        width = f"{figure(band['half_width'])} {self.units.get(name, '')}".rstrip()
        return (
            f"The {100 * band['interval']:g}% band of {name} holds {band['held']:.1%} of these values, "
            f"with a mean half-width of {width}."
        )

    def with_unit(self, label: str, name: str) -> str:
        return f"{label} ({self.units[name]})" if name in self.units else label

    def metric_rows(self, name: str) -> list[list[str]]:
        """A table of one output's errors, headings first."""
        field, labels = self.figures["fields"][name], NUMBER_LABELS if self.scores[name].values else LABELS
        measure, labels = self.scores[name].measure, labels | SIGNED_LABELS
        labels = {measure: labels[measure]} | labels  # it comes first
        labels |= {metric: self.with_unit(labels[metric], name) for metric in IN_UNITS}
        rows = {label: field[metric] for metric, label in labels.items() if metric in field}
        rows |= {f"{labels['l2']} on {_points(each['grid'])} points": each["l2"] for each in field.get("by_grid", ())}
        kind = "relative L2" if measure == "l2" else "relative to the variation"
        rows |= {f"baseline: {label} ({kind})": plain(_statistics(each)) for label, each in self.rivals(name).items()}
        body = [[label, *map(figure, each.values()), ""] for label, each in rows.items()]
        body[0][-1] = f"sample {self.data.label(int(self.errors(name).max(axis=1).argmax()))}"
        return [[name, *field["l2"], ""], *body]

    def time_rows(self, name: str) -> list[list[str]]:
        """A table of one output's `errors` at a few times or steps, if there is time."""
        if not (by_time := self.figures["fields"][name].get("by_time")):
            return []
        key = "step" if "step" in by_time else "time"
        rows = np.unique(np.linspace(0, len(by_time[key]) - 1, PRINTED_TIMES).round().astype(int))
        (_, own), *others = plain(self.curves(name)).items()
        named = [(name + ", relative to the variation" * (self.scores[name].measure != "l2"), own), *others]
        if band := self.figures["bands"].get(name):
            named.append(("share in the band", band["by_time"]["held"]))
        body = [[f"{by_time[key][row]:.4g}", *(figure(values[row]) for _, values in named)] for row in rows]
        return [[self.with_unit(key, "time") if key == "time" else key, *(label for label, _ in named)], *body]


def _points(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _statistics(errors: np.ndarray) -> dict[str, Any]:
    return {"mean": errors.mean(), "median": np.median(errors), "worst": errors.flat[np.abs(errors).argmax()]}
