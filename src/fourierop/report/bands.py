"""A model's error bands, drawn around its predictions."""

from typing import Any

import numpy as np

from fourierop.evaluation import Evaluation
from fourierop.grid import Grid
from fourierop.report.examples import Answer, answers, caption, channel_label, grid_of, picked
from fourierop.report.fields import Example, comparison
from fourierop.report.maps import maps
from fourierop.report.page import Page
from fourierop.report.plots import BLUE, INK, ORANGE, RED, Chart, canvas, lines, png

Line = tuple[str, np.ndarray, Answer]  # the name of an axis, the places on it, and the values there


def bands(page: Page, evaluation: Evaluation, name: str) -> None:
    """If the model has bands: a field's examples of median and of worst error, and how they hold through time."""
    if not (figures := evaluation.figures["bands"].get(name)):
        return
    page.heading(f"Error bands of {name}").text(evaluation.band_sentence(name))
    if evaluation.schema.outputs[name].support.ndim:  # those of a number are drawn with its values
        _examples(page, evaluation, name)
    if by_time := figures.get("by_time"):
        x = by_time[key := "step" if "step" in by_time else "time"]
        shares = {"held": (x, by_time["held"]), "stated": (x, [figures["interval"]] * len(x))}
        charts = (
            Chart("Share of the values in the band", key, shares, log=False),
            Chart(evaluation.with_unit("Mean half-width", name), key, {name: (x, by_time["half_width"])}, log=False),
        )
        page.picture(lines(*charts), "What the band holds, and how wide it is, against time.")


def _examples(page: Page, evaluation: Evaluation, name: str) -> None:
    errors, variable = evaluation.errors(name), evaluation.schema.outputs[name]
    order = np.argsort(errors, axis=None)
    picks = [divmod(int(example), errors.shape[1]) for example in (order[len(order) // 2], order[-1])]
    found = [Answer(*(values[..., 0] for values in each)) for each in picked(evaluation, name, picks)]
    grids, said = [grid_of(evaluation, variable, sample) for sample, _ in picks], channel_label(name, variable, 0)
    rows = {
        f"{rank}: {said}, {caption(evaluation, pick)}": _line(grid, answer)
        for rank, pick, grid, answer in zip(("median", "worst"), picks, grids, found, strict=True)
    }
    cut = ", on a line through the largest error" * (grids[0].ndim > 1)
    page.picture(banded(rows), f"The band around the prediction, and the error within it{cut}.")
    if grids[0].ndim == 2 or evaluation.schema.enclosure:
        sizes = {"size of the error": np.abs(found[0].guess - found[0].truth), "half-width of the band": found[0].half}
        example = Example(said, grids[0], sizes, None, None, part=variable.support.part)
        page.picture(
            maps(grids[0], sizes) if grids[0].ndim == 2 else comparison([example]),
            "The median sample's error and band, over the whole domain.",
        )
    if evaluation.times is not None and errors.shape[1] > 1:
        sample, point = picks[0][0], _worst_point(found[0])
        course = np.array([[values[point][0] for values in each] for _, each in answers(evaluation, name, [sample])])
        line = evaluation.with_unit("time", "time"), evaluation.times[sample], Answer(*course.T)
        row = {f"{said}, sample {evaluation.data.label(sample)}": line}
        page.picture(banded(row), "The band along a run, at the point of the median example's largest error.")


def _worst_point(answer: Answer) -> tuple[int, ...]:
    misses = np.nan_to_num(np.abs(answer.guess - answer.truth))
    return tuple(map(int, np.unravel_index(misses.argmax(), misses.shape)))


def _line(grid: Grid, answer: Answer) -> Line:
    if grid.scattered:
        order = np.argsort(answer.guess)
        return "points, in order of prediction", np.arange(len(order)), Answer(*(values[order] for values in answer))
    across = _worst_point(answer)[1:]
    return grid.names[0], grid.axes[0].nodes, Answer(*(np.moveaxis(values, 0, -1)[across] for values in answer))


def banded(rows: dict[str, Line]) -> bytes:
    """A PNG with a row for each title: exact against predicted, and the error, within any band."""
    with canvas(2.5 * len(rows)) as figure:
        for panels, (title, line) in zip(figure.subplots(len(rows), 2, squeeze=False), rows.items(), strict=True):
            _row(panels, title, *line)
        return png(figure)


def _row(panels: Any, title: str, xlabel: str, x: np.ndarray, answer: Answer) -> None:
    (field, error), (truth, guess, half) = panels, answer
    for axes, middle in ((field, guess), (error, 0)):
        if np.isfinite(half).any():
            axes.fill_between(x, middle - half, middle + half, color=BLUE, alpha=0.2, linewidth=0, label="band")
        axes.set_xlabel(xlabel)
        axes.grid()
    field.plot(x, truth, color=INK, label="exact")
    field.plot(x, guess, color=ORANGE, linestyle="--", label="predicted")
    field.set_title(title)
    field.legend()
    error.plot(x, truth - guess, color=RED)
    error.set_title("exact less predicted")
