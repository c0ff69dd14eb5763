"""The parts of a report, each added to a page. `name` is an output's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fourierop.evaluation import Evaluation
from fourierop.evaluation.metrics import LABELS
from fourierop.evaluation.result import PROCESS, is_process
from fourierop.evaluation.training import account
from fourierop.files import PathLike
from fourierop.report import fields, plots, study
from fourierop.report.bands import bands
from fourierop.report.examples import examples, film
from fourierop.report.inputs import inputs
from fourierop.report.numbers import numbers, peaks
from fourierop.report.page import Page
from fourierop.report.plots import Chart
from fourierop.text import figure, plain

WORST = {0: 3, 1: 3, 2: 3, 3: 1, 4: 2}  # samples drawn, by the output's dimension
DEFINITIONS = (
    "Each error is found for each sample and time, over the cells that count, and on a mesh weighted by volume. "
    "The variation is the field less its own "
    "mean, so an offset cannot flatter it. H1 includes the slopes. The boundary's error is relative to the whole "
    "field. A number's error is relative to its usual size over these runs, and its variation is that between them. "
    "A signed error is predicted less exact, so a negative one is an underestimate. "
    "The error of a phase is weighted by the amplitude. "
    "The baselines were fitted to the same training data: a model is worth its cost where it beats them."
)


def write_report(evaluation: Evaluation, path: PathLike, title: str = "Evaluation of a surrogate") -> None:
    """Write an evaluation as one self-contained HTML file."""
    page = Page(title, evaluation.headline()).warnings(*evaluation.figures["warnings"])
    for name in evaluation.scores:
        metrics(page, evaluation, name)
        breakdown(page, evaluation, name)
        if evaluation.schema.outputs[name].support.ndim:
            peaks(page, evaluation, name)
        worst(page, evaluation, name)
        animation(page, evaluation, name)
        bands(page, evaluation, name)
    study.parameters(page, evaluation)
    study.outlook(page, evaluation)
    summary = evaluation.surrogate.summary
    page.heading("Training").text(*account(summary))
    training(page, {"model": summary})
    page.heading("How to read the errors").text(DEFINITIONS).write(path)


def metrics(page: Page, evaluation: Evaluation, name: str) -> None:
    field = evaluation.figures["fields"][name]
    measure = field["measure"]
    said = "mean relative L2 error" if measure == "l2" else "mean error, relative to the variation"
    cards = {said: field[measure]["mean"], "worst": field[measure]["worst"]}
    if measure == "l2":
        cards["relative to the variation"] = field["variation"]["mean"]
    cards |= {evaluation.with_unit(LABELS["absolute"], name): field["absolute"]["worst"]}
    cards |= {f"{label} baseline": plain(each.mean()) for label, each in evaluation.rivals(name).items()}
    page.heading(f"Output {name}").cards({label: figure(value) for label, value in cards.items()})
    page.table(evaluation.metric_rows(name))
    if is_process(evaluation.surrogate, name):
        page.text("The model of this output is itself POD with a Gaussian process, so that is no baseline here.")


def breakdown(page: Page, evaluation: Evaluation, name: str) -> None:
    """The error by wavenumber, and against time where there is time."""
    field = evaluation.figures["fields"][name]
    charts, caption = [], "The error against time."
    if spectrum := {label: np.array(values, float) for label, values in field.get("spectrum", {}).items()}:
        waves, floor = (
            spectrum.pop("wavenumber").astype(int),
            1e-18 * spectrum["truth"].sum(),
        )  # below that, rounding alone
        series = {label: (waves, np.where(values > floor, values, np.nan)) for label, values in spectrum.items()}
        charts.append(Chart("Energy spectrum, and error by wavenumber", "waves across the domain", series))
        caption = "The mean square at each wavenumber: detail is lost where the error reaches the truth."
    if by_time := field.get("by_time"):
        key = "step" if "step" in by_time else "time"
        curves = plain(evaluation.curves(name))
        # A rollout that blows up would flatten every other curve.
        series = {label: (by_time[key], np.minimum(np.array(each, float), 1e3)) for label, each in curves.items()}
        title = "Relative L2 error" if field["measure"] == "l2" else "Error, relative to the variation,"
        charts.append(Chart(f"{title} against time", key, series))
    if charts:
        page.picture(plots.lines(*charts), caption)


def against_time(page: Page, evaluations: Mapping[str, Evaluation], name: str) -> None:
    """Several models' errors against time, if there is time."""
    tables = {label: each.figures["fields"][name].get("by_time") for label, each in evaluations.items()}
    if series := {label: (each["time"], each["l2"]) for label, each in tables.items() if each}:
        page.picture(plots.lines(Chart("Relative L2 error", "time", series)), "The error against time.")


def worst(page: Page, evaluation: Evaluation, name: str) -> None:
    errors, variable = evaluation.errors(name), evaluation.schema.outputs[name]
    ndim = variable.support.ndim
    count = WORST[len(box.low) if (box := evaluation.schema.enclosure) else ndim]
    samples = np.argsort(-errors.max(axis=1), kind="stable")[: max(1, count - variable.complex)].tolist()
    if ndim:
        picks = [(sample, int(errors[sample].argmax())) for sample in samples]
        caption = "The worst samples." if ndim < 3 else "The worst of the samples, sliced through the largest error."
        page.picture(fields.comparison(examples(evaluation, name, picks)), caption)
    else:
        numbers(page, evaluation, name)
    inputs(page, evaluation, name, samples)


def typical(page: Page, evaluation: Evaluation, name: str) -> None:
    """Three examples: the median one early, midway and late; or without frames, the best, the median and the worst."""
    page.heading("Exact against predicted")
    if not evaluation.schema.outputs[name].support.ndim:
        numbers(page, evaluation, name)
        return
    errors = evaluation.errors(name)
    order, count = np.argsort(errors.mean(axis=1)), errors.shape[1]
    picks = [(order[place], 0) for place in (0, len(order) // 2, -1)]
    caption = "The best, the median and the worst of the test samples."
    if count > 1:
        picks = [(order[len(order) // 2], column) for column in (0, count // 2, count - 1)]
        caption = "The test sample of median error, at three times."
    page.picture(fields.comparison(examples(evaluation, name, list(dict.fromkeys(picks)))), caption)


def animation(page: Page, evaluation: Evaluation, name: str) -> None:
    if evaluation.schema.outputs[name].support.ndim and (frames := film(evaluation, name)):
        page.picture(fields.animation(frames), "Animation: one run through time.")


def training(page: Page, summaries: Mapping[str, Mapping[str, Any]]) -> None:
    """Each model's training curve, where a network was trained and is in use."""
    charts = []
    for label, summary in summaries.items():
        if (curve := summary.get("curve")) and summary.get("plan", {}).get(PROCESS, {}).get("choice") != "alone":
            steps = [point["step"] for point in curve]
            keys = {"validation error": "validation", "training loss": "loss"}
            series = {said: (steps, [point[key] for point in curve]) for said, key in keys.items()}
            charts.append(Chart(f"Training curve: {label}" if len(summaries) > 1 else "Training curve", "step", series))
    if charts:
        page.picture(plots.lines(*charts), "The loss on the training runs, and the error on those held out.")
