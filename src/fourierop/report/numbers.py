"""Pictures of what is one number for each run or frame: such an output, or a field's extremes."""

import numpy as np

from fourierop.evaluation import Evaluation
from fourierop.report.bands import banded
from fourierop.report.examples import HUGE, Answer, channel_label
from fourierop.report.page import Page
from fourierop.report.plots import BLUE, INK, WIDTH, canvas, png

MOST_PANELS, MOST_MARKS = 3, 2000
STILL = 1e-6  # of a field's range: an extreme that neither moves nor is missed by more is a wall's value


def numbers(page: Page, evaluation: Evaluation, name: str) -> None:
    """Predicted against exact; and where there are frames, the median and the worst run against time."""
    scores, variable = evaluation.scores[name], evaluation.schema.outputs[name]
    truth, guess = scores.values["truth"], scores.values["prediction"]
    half = scores.values.get("half_width", truth * np.nan)
    answer = Answer(*(np.where(np.abs(each) < HUGE, each, np.nan) for each in (truth, guess, half)))
    labels = [evaluation.with_unit(channel_label(name, variable, each), name) for each in range(variable.channels)]
    worst = np.argsort(-np.nansum((answer.guess - truth) ** 2, axis=(0, 1)))[:MOST_PANELS]
    panels = {labels[each]: Answer(*(values[..., each].ravel() for values in answer)) for each in sorted(worst)}
    bars = " The bars are its bands." * ("half_width" in scores.values)
    page.picture(_against_exact(panels), f"Predicted against exact, with a mark for each sample and time.{bars}")
    if evaluation.times is not None and truth.shape[1] > 1:
        order, rows = np.argsort(scores.metrics["l2"].mean(axis=1)), {}
        for rank, sample in (("median", order[len(order) // 2]), ("worst", order[-1])):
            course = Answer(*(values[sample, :, worst[0]] for values in answer))
            title = f"{rank}: {labels[worst[0]]}, sample {evaluation.data.label(sample)}"
            rows[title] = evaluation.with_unit("time", "time"), evaluation.times[sample], course
        page.picture(banded(rows), "The runs of median and of worst error, through time.")


def peaks(page: Page, evaluation: Evaluation, name: str) -> None:
    """A field's greatest and least values, predicted against exact, and their signed errors."""
    extremes, panels = evaluation.scores[name].extremes, {}
    reach = np.ptp([truth for truth, _ in extremes.values()])
    for kind, pair in extremes.items():
        truth, guess = np.where(np.abs(pair) < HUGE, pair, np.nan).reshape(2, -1)
        if kind == "greatest" or np.ptp(np.nan_to_num([truth, guess])) > STILL * reach:
            title = f"{kind} {'size of ' * (evaluation.schema.outputs[name].channels > 1)}{name}"
            panels[evaluation.with_unit(title, name)] = Answer(truth, guess, truth * np.nan)
    caption = "Peaks, predicted against exact, wherever they lie. A mark below the line is an underestimate."
    page.picture(_against_exact(panels), caption)


def _against_exact(panels: dict[str, Answer]) -> bytes:
    """Below each panel lies its signed error, which is too small to see above when the model is good."""
    with canvas(4.6, min(WIDTH, 4.4 * len(panels))) as figure:
        columns = figure.subplots(2, len(panels), squeeze=False, sharex="col", height_ratios=(2, 1)).T
        for (axes, below), (title, answer) in zip(columns, panels.items(), strict=True):
            misses = np.abs(answer.guess - answer.truth)
            ranks = np.linspace(0, len(misses) - 1, min(len(misses), MOST_MARKS)).round().astype(int)
            truth, guess, half = (values[np.argsort(misses)[ranks]] for values in answer)  # the worst is among them
            ends = np.array([truth.min(), truth.max()])
            for panel, line, marks in ((axes, ends, guess), (below, 0 * ends, guess - truth)):
                panel.plot(ends, line, color=INK, linewidth=0.8)
                panel.vlines(truth, marks - half, marks + half, color=BLUE, alpha=0.3, linewidth=0.8)
                panel.plot(truth, marks, "o", color=BLUE, alpha=0.7, markeredgewidth=0)
                panel.grid()
            axes.set(title=title, ylabel="predicted")
            below.set(xlabel="exact", ylabel="predicted less exact")
        return png(figure)
