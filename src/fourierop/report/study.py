"""What a model says of the study itself: which parameters matter, and what more runs would buy."""

import numpy as np

from fourierop.evaluation import Evaluation, Sensitivity, more_runs, sensitivity
from fourierop.evaluation.result import is_process
from fourierop.report.page import Page
from fourierop.report.plots import BLUE, WIDTH, canvas, png

MOST_PANELS, MOST_BARS = 3, 20


def parameters(page: Page, evaluation: Evaluation) -> None:
    if (found := sensitivity(evaluation)) is None:
        return
    schema, names = evaluation.schema, list(found.total)
    page.heading("How much each parameter matters").text(
        "These Sobol indices are shares of each output's variance, as the parameters vary independently and evenly "
        f"over their ranges. They come from {found.draws} draws through the model, so they share its errors, and are "
        f"uncertain by about {100 * found.draws**-0.5:.0f} points besides, or by more where a few cases dominate."
        + " Other inputs are held at those of the evaluated runs, so a parameter that acts through them is understated."
        * bool(schema.fields or schema.mask or len(evaluation.data.grids) > 1)
    )
    for start in range(0, len(names), MOST_PANELS):
        caption = "The share that a parameter causes alone, and with its interactions."
        page.picture(_bars(found, names[start : start + MOST_PANELS]), caption)
    rows = [
        [
            evaluation.with_unit(param, param),
            f"{span.low:.3g} to {span.high:.3g}" + ", logarithmic" * span.logarithmic,
            *(f"{shares[name][param]:.0%}" for name in names for shares in (found.alone, found.total)),
        ]
        for param, span in found.spans.items()
    ]
    page.table([["parameter", "range", *(f"{name}: {kind}" for name in names for kind in ("alone", "total"))], *rows])


def _bars(found: Sensitivity, names: list[str]) -> bytes:
    with canvas(1.1 + 0.3 * min(MOST_BARS, len(found.spans)), min(WIDTH, 6.0 * len(names))) as figure:
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            params = sorted(found.spans, key=found.total[name].__getitem__)[-MOST_BARS:]
            places = np.arange(len(params))
            axes.barh(places, [found.total[name][each] for each in params], color="#a7c2e1", label="with interactions")
            axes.barh(places, [found.alone[name][each] for each in params], color=BLUE, label="alone")
            axes.set(title=name, xlabel="share of the variance", xlim=(0, 1), yticks=places, yticklabels=params)
            axes.xaxis.set_major_formatter("{x:.0%}")
        axes.legend(loc="lower right")
        return png(figure)


def outlook(page: Page, evaluation: Evaluation) -> None:
    if not (shares := more_runs(evaluation.surrogate)):
        return
    rows = [
        [name, f"{(error := evaluation.errors(name).mean()):.2g}", f"{error * share:.1g}", f"{share:.0%}"]
        for name, share in shares.items()
    ]
    page.heading("What more runs would buy")
    page.table([["output", "error now", "with twice the runs", "share left"], *rows]).text(
        "This is rough: allow a factor of two, or of four with as few as 30 runs. "
        "It assumes that doubling the runs gains what halving them costs the "
        "Gaussian process, in cross-validation. Noise in the data ends such gains."
        + " A network may gain more than the process where features move, given the time to train."
        * (not all(is_process(evaluation.surrogate, name) for name in shares))
    )
