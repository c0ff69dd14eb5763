"""Pictures of the inputs that cannot be drawn beside an output: schedules, and fields on other axes."""

from collections.abc import Sequence

import numpy as np

from fourierop.evaluation import Evaluation
from fourierop.report.examples import beside, channel_label, given, grid_of
from fourierop.report.fields import Example, comparison
from fourierop.report.maps import maps
from fourierop.report.page import Page
from fourierop.report.plots import Chart, lines

MOST_PANELS, MOST_TIMES = 3, 400


def inputs(page: Page, evaluation: Evaluation, output: str, samples: Sequence[int]) -> None:
    """Each schedule and profile of these runs as a curve, and the first run's other inputs of two axes as maps."""
    schema, data = evaluation.schema, evaluation.data
    charts, planes, on_meshes = [], [], []
    for name, variable in schema.inputs.items():
        title, support = evaluation.with_unit(channel_label(name, variable, 0), name), variable.support
        if variable.timing:
            series = {f"sample {data.label(sample)}": _schedule(evaluation, name, sample) for sample in samples}
            xlabel = evaluation.with_unit("time", "time")
            charts.append(Chart(f"{'mean of ' * bool(support.ndim)}input {title}", xlabel, series, log=False))
        elif beside(variable, schema.outputs[output]) or (data.grid.scattered and not schema.enclosure):
            continue
        elif schema.enclosure and support.ndim:
            field, mesh = (
                {f"input {title}": given(evaluation, name, samples[0])[:, 0]},
                grid_of(evaluation, variable, samples[0]),
            )
            on_meshes.append(Example(f"sample {data.label(samples[0])}", mesh, field, None, None, part=support.part))
        elif support.ndim == 1:
            grids = {sample: grid_of(evaluation, variable, sample) for sample in samples}
            series = {
                f"sample {data.label(sample)}": (grid.axes[0].nodes, given(evaluation, name, sample)[:, 0])
                for sample, grid in grids.items()
            }
            charts.append(Chart(f"input {title}", grids[samples[0]].names[0], series, log=False))
        elif support.ndim == 2:
            planes.append((variable, {f"input {title}": given(evaluation, name, samples[0])[..., 0]}))
    for start in range(0, len(charts), MOST_PANELS):
        page.picture(lines(*charts[start : start + MOST_PANELS]), "The schedules and profiles of the worst runs.")
    if on_meshes:
        page.picture(comparison(on_meshes[:MOST_PANELS]), "Other inputs of the worst run.")
    for variable, plane in planes[:MOST_PANELS]:
        page.picture(maps(grid_of(evaluation, variable, samples[0]), plane), "An input of the worst run.")


def _schedule(evaluation: Evaluation, name: str, sample: int) -> tuple[np.ndarray, np.ndarray]:
    """Times and values. One that holds over an interval is drawn at both its ends."""
    data = evaluation.data
    assert data.time is not None
    length = (data.inputs | data.params)[name].shape[1]
    frames = np.arange(0, length, -(-length // MOST_TIMES))
    values = np.array([np.nanmean(given(evaluation, name, sample, frame)[..., 0]) for frame in frames])
    if length == data.frames:
        return data.time[sample, frames], values
    return data.time[sample, np.stack([frames, frames + 1], 1).ravel()], values.repeat(2)
