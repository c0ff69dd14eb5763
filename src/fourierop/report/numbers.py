"""Pictures of an output that is one number for each run or frame."""

import numpy as np

from fourierop.evaluation import Evaluation
from fourierop.report.bands import banded
from fourierop.report.examples import HUGE, Answer, channel_label
from fourierop.report.page import Page
from fourierop.report.plots import BLUE, INK, WIDTH, canvas, png

MOST_PANELS, MOST_MARKS = 3, 2000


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


def _against_exact(panels: dict[str, Answer]) -> bytes:
    with canvas(3.6, min(WIDTH, 4.0 * len(panels))) as figure:
        for axes, (title, answer) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            misses = np.abs(answer.guess - answer.truth)
            ranks = np.linspace(0, len(misses) - 1, min(len(misses), MOST_MARKS)).round().astype(int)
            truth, guess, half = (values[np.argsort(misses)[ranks]] for values in answer)  # the worst is among them
            axes.plot(ends := [truth.min(), truth.max()], ends, color=INK, linewidth=0.8)
            axes.vlines(truth, guess - half, guess + half, color=BLUE, alpha=0.3, linewidth=0.8)
            axes.plot(truth, guess, "o", color=BLUE, alpha=0.7, markeredgewidth=0)
            axes.set(title=title, xlabel="exact", ylabel="predicted")
            axes.grid()
        return png(figure)
