"""Single examples of an evaluation, computed again to be drawn. A pick is a (sample, column of the scores)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fourierop.batch import as_tensor, inward
from fourierop.data.scattered import coordinate_names
from fourierop.evaluation import Evaluation
from fourierop.grid import Grid
from fourierop.mesh.geometry import indices
from fourierop.mesh.mesh import Mesh
from fourierop.report.fields import Example
from fourierop.schema import Variable

MOST_FRAMES = 40
HUGE = 1e30  # a rollout that blew up is drawn as a gap
FAINT = 0.02  # of the peak amplitude: below it the phase means little, and is not drawn

Pick = tuple[int, int]


class Answer(NamedTuple):
    """One output as (*own points, channel), with NaN on masked cells. So is its band's `half` width if it has none."""

    truth: np.ndarray
    guess: np.ndarray
    half: np.ndarray


def answers(evaluation: Evaluation, name: str, samples: Sequence[int]) -> Iterator[tuple[Pick, Answer]]:
    """Each scored frame of these runs."""
    variable = evaluation.schema.outputs[name]
    for piece in evaluation.comparison.pieces(np.unique(samples), baselines=False):
        batch, guess = piece.truth, piece.guesses["model"][name]
        tensors = batch.outputs[name], guess, piece.halves.get(name, guess * np.nan).expand_as(guess)
        arrays = [batch.masked(each.double(), np.nan).numpy() for each in tensors]
        runs, columns = np.broadcast_arrays(*piece.place)
        for place in np.ndindex(runs.shape):
            domain = grid_of(evaluation, variable, int(runs[place])) if variable.support.ndim else None
            own = indices(domain, variable.support.part) if isinstance(domain, Mesh) else slice(None)
            shown = (_shown(evaluation, variable, int(runs[place]), each[place][own]) for each in arrays)
            yield (int(runs[place]), int(columns[place])), Answer(*shown)


def picked(evaluation: Evaluation, name: str, picks: Sequence[Pick]) -> list[Answer]:
    found = {}
    for pick, answer in answers(evaluation, name, [sample for sample, _ in picks]):
        if pick in picks:
            found[pick] = answer
        if len(found) == len(set(picks)):
            break
    return [found[pick] for pick in picks]


def examples(evaluation: Evaluation, name: str, picks: Sequence[Pick], alike: bool = False) -> list[Example]:
    """Of a vector, the worst component. Of a complex field, the amplitude and then the phase.

    Those that are `alike` show the same component, and neither phase nor inputs.
    """
    variable, found = evaluation.schema.outputs[name], picked(evaluation, name, picks)
    count = max(1, variable.components)
    misses = np.array([np.nansum(((g - t) ** 2).reshape(-1, count, 1 + variable.complex), (0, 2)) for t, g, _ in found])
    components = np.full(len(picks), misses.sum(axis=0).argmax()) if alike else misses.argmax(axis=1)
    result = []
    for pick, component, (truth, guess, _) in zip(picks, components, found, strict=True):
        inputs = {} if alike else _inputs(evaluation, variable, pick)
        grid, places = grid_of(evaluation, variable, pick[0]), _places(evaluation, pick[0])
        said = f"{caption(evaluation, pick)}, error {evaluation.errors(name)[pick]:.3g}"
        said += " of the variation" * (evaluation.scores[name].measure != "l2")
        for part, pair in [*_parts(variable, component, truth, guess).items()][: 1 if alike else None]:
            title = f"{part}{label(name, variable, component)}{_face(evaluation, variable)}, {said}"
            result.append(Example(title, grid, inputs, *pair, places, variable.support.part))
    return result


def film(evaluation: Evaluation, name: str) -> list[Example]:
    """The run of median error through time. Where each run is known at one time only, the prediction alone."""
    errors, times, data = evaluation.errors(name), evaluation.times, evaluation.data
    sample, count = int(np.argsort(errors.mean(axis=1))[len(errors) // 2]), errors.shape[1]
    if count > 1:
        columns = np.linspace(0, count - 1, min(count, MOST_FRAMES)).round().astype(int)
        return examples(evaluation, name, [(sample, column) for column in columns], alike=True)
    schema, one, variable = evaluation.schema, np.array([sample]), evaluation.schema.outputs[name]
    padded = data.grid.scattered and data.mask is not None and not schema.mask
    if times is None or schema.history or schema.forcing or padded or times.min() == times.max():
        return []
    sweep = np.linspace(times.min(), times.max(), MOST_FRAMES)
    inputs, params = ({key: (data.inputs | data.params)[key][one] for key in k} for k in (schema.fields, schema.params))
    mask, domain = data.mask_of(one) if schema.mask else None, data.grids[data.grid_of[sample]]
    frames = evaluation.surrogate.predict(inputs, sweep[None], params, mask=mask, grid=domain, check=False)[name]
    grid, places, result = grid_of(evaluation, variable, sample), _places(evaluation, sample), []
    for time, values in zip(sweep, inward(variable, as_tensor(frames), True)[0].numpy(), strict=True):
        values = _shown(evaluation, variable, sample, values)
        part, (guess, _) = next(iter(_parts(variable, 0, values, values).items()))
        title = f"{part}{label(name, variable, 0)}, sample {data.label(sample)}, t = {time:.3g}"
        result.append(Example(title, grid, {}, None, guess, places, variable.support.part))
    return result


def given(evaluation: Evaluation, name: str, sample: int, frame: int = 0) -> np.ndarray:
    """An input as (*own points, channel): a schedule at this frame, and a state at the last that was given."""
    data, schema, one = evaluation.data, evaluation.schema, np.array([sample])
    variable = schema.inputs[name]
    if name in schema.states:
        values = data.outputs[name][one, np.array([schema.history - 1])]
    else:
        field = (data.inputs | data.params)[name]
        values = field[one, np.array([min(frame, field.shape[1] - 1)])] if variable.timing else field[one]
    return _shown(evaluation, variable, sample, inward(variable, as_tensor(values), False)[0, 0].numpy())


def grid_of(evaluation: Evaluation, variable: Variable, sample: int) -> Grid:
    """The axes along which a run's variable varies, which is no number."""
    domain = evaluation.data.grids[evaluation.data.grid_of[sample]]
    grid = domain if isinstance(domain, Mesh) else variable.support.grid(domain)
    assert grid is not None
    return grid


def caption(evaluation: Evaluation, pick: Pick) -> str:
    data, fixed = evaluation.data, [name for name, each in evaluation.schema.params.items() if not each.timing]
    said = [f"sample {data.label(pick[0])}", *(f"{name} = {data.params[name][pick[0]]:.3g}" for name in fixed[:4])]
    return ", ".join(said + ([] if evaluation.times is None else [f"t = {evaluation.times[pick]:.3g}"]))


def label(name: str, variable: Variable, component: int) -> str:
    return f"{name} (component {component})" if variable.components > 1 else name


def channel_label(name: str, variable: Variable, channel: int) -> str:
    component, part = divmod(channel, 1 + variable.complex)
    return ("real part of ", "imaginary part of ")[part] * variable.complex + label(name, variable, component)


def _face(evaluation: Evaluation, variable: Variable) -> str:
    return f" on {face}" if (face := variable.support.face_name(evaluation.data.grid)) else ""


def _parts(
    variable: Variable, component: int, truth: np.ndarray, guess: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    if not variable.complex:
        return {"": (truth[..., component], guess[..., component])}
    truth, guess = (each[..., 2 * component] + 1j * each[..., 2 * component + 1] for each in (truth, guess))
    phase = np.where(abs(truth) >= FAINT * np.nan_to_num(abs(truth)).max(), np.angle(truth), np.nan)
    # The predicted phase lies on the exact one's branch, so that their difference has no jumps of a whole turn.
    return {"amplitude of ": (abs(truth), abs(guess)), "phase of ": (phase, phase + np.angle(guess * truth.conj()))}


def _coordinates(evaluation: Evaluation) -> list[str]:
    if box := evaluation.schema.enclosure:
        return list(box.coordinates)
    return coordinate_names(evaluation.schema.fields) if evaluation.data.grid.scattered else []


def _places(evaluation: Evaluation, sample: int) -> dict[str, np.ndarray]:
    """Where scattered points lie; empty on any other grid."""
    return {
        label(name, evaluation.schema.inputs[name], component): values
        for name in _coordinates(evaluation)
        for component, values in enumerate(given(evaluation, name, sample).T)
    }


def _inputs(evaluation: Evaluation, output: Variable, pick: Pick) -> dict[str, np.ndarray]:
    """The first channel of each input that has the same axes as this output."""
    frame = int(evaluation.comparison.frames[pick[1]])
    return {
        channel_label(name, each, 0): given(evaluation, name, pick[0], frame)[..., 0]
        for name, each in evaluation.schema.fields.items()
        if beside(each, output) and name not in _coordinates(evaluation)
    }


def beside(one: Variable, other: Variable) -> bool:
    """Whether they are drawn on the same points."""
    return (one.support.along, one.support.part) == (other.support.along, other.support.part)


def _shown(evaluation: Evaluation, variable: Variable, sample: int, values: np.ndarray) -> np.ndarray:
    """From (*points, channel) to its own axes, with NaN on masked cells. A cloud loses its padding."""
    values = values.reshape(*variable.support.own(values.shape[:-1]), -1).astype(np.float64)
    mask = evaluation.data.mask_of(np.array([sample])) if variable.support.whole else None
    if mask is not None and mask.shape[1:] == values.shape[:-1]:
        values = values[mask[0]] if evaluation.data.grid.scattered else np.where(mask[0, ..., None], values, np.nan)
    return np.where(np.abs(values) < HUGE, values, np.nan)
