"""Every kind of variable is scored, against closed forms or against `predict` and `rollout`."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.evaluation.comparison import Comparison
from fourierop.surrogate import arguments

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.ExtrapolationWarning")

LINE = fo.Grid(x=fo.Axis(11))
TINY = fo.Recipe(width=4, depth=1, modes=2)
SIZES = np.arange(1, 11) / 100


def errors(guess, truth):
    return np.linalg.norm(guess - truth, axis=-1) / np.linalg.norm(truth, axis=-1)


def forced(runs=8, frames=9):
    """A state, and a result, that follow a number for each interval and a field for each frame."""
    rng = np.random.default_rng(0)
    power, load = rng.random((runs, frames - 1)), rng.random((runs, frames, 11))
    u = [1 + rng.random((runs, 11))]
    for frame in range(frames - 1):
        u.append(0.8 * u[-1] + np.sin(u[-1]) * power[:, frame, None] + 0.1 * load[:, frame])
    u = np.stack(u, 1)
    return u, {"time": np.arange(frames) / 2, "params": {"power": power}, "inputs": {"load": load}}


def test_errors_in_the_fields_own_units_name_the_worst_run(answering):
    miss = np.zeros((10, 11, 2))
    miss[:, 3] = SIZES[:, None] * [3, 4]
    truth, labels = np.full((10, 11, 2), 300.0), [f"run-{n}" for n in range(10)]
    data = fo.Dataset(LINE, {"a": truth + miss}, {"u": truth}, labels=labels, units={"u": "m/s"})
    evaluation = fo.evaluate(answering(data), data)
    figures = evaluation.figures["fields"]["u"]
    assert figures["absolute"] == pytest.approx({"mean": 0.275, "median": 0.275, "worst": 0.5})
    assert figures["rms"]["worst"] == pytest.approx(0.5 / np.sqrt(11))
    assert (figures["worst_sample"], figures["worst_label"], figures["unit"]) == (9, "run-9", "m/s")
    assert all(said in str(evaluation) for said in ("sample run-9", "root mean square error (m/s)"))


def test_a_number_that_passes_through_zero_is_judged_by_its_usual_size(answering):
    drag = np.array([-1.0, 1e-9, 0, 2, 3])
    data = fo.Dataset(LINE, outputs={"drag": drag}, params={"p": drag + 0.1})
    figures = fo.evaluate(answering(data, lambda batch: {"drag": batch.inputs["p"]}), data).figures["fields"]["drag"]
    assert set(figures) == {"l2", "variation", "absolute", "signed", "measure", "worst_sample", "baselines"}
    assert figures["signed"]["mean"] == pytest.approx(0.1)
    assert figures["l2"]["worst"] == pytest.approx(0.1 / np.sqrt(np.mean(drag**2)))
    assert figures["variation"]["mean"] == pytest.approx(0.1 / drag.std())
    assert figures["absolute"]["mean"] == pytest.approx(0.1)


def test_a_profile_on_a_face_scores_as_the_same_line_would(answering):
    x = fo.Axis.at(np.linspace(0, 1, 11) ** 2)
    a, u = 1 + np.random.default_rng(0).random((2, 6, 11))
    line = fo.Dataset(fo.Grid(x=x), {"a": a}, {"u": u})
    face = fo.Dataset(fo.Grid(y=fo.Axis(5), x=x), {"a": a}, {"u": u}, face={"a": "y:start", "u": "y:stop"})
    ours, theirs = (fo.evaluate(answering(data), data).scores["u"] for data in (face, line))
    assert set(ours.metrics) == set(theirs.metrics) >= {"h1", "boundary"}
    np.testing.assert_allclose([*ours.metrics.values()], [*theirs.metrics.values()])
    np.testing.assert_allclose(ours.spectra["error"], theirs.spectra["error"])


def test_the_errors_of_amplitude_and_phase(answering):
    loud = np.arange(11) < 10
    truth = np.tile(np.where(loud, 2, 1e-9) * np.exp(1j * np.linspace(-3.14, 3.14, 11)), (10, 1))
    guess = truth * (1 + SIZES[:, None]) * np.exp(1j * np.where(loud, -0.3, 3))  # across the branch cut
    data = fo.Dataset(LINE, {"a": guess}, {"u": truth})
    metrics = fo.evaluate(answering(data), data).scores["u"].metrics
    np.testing.assert_allclose(metrics["amplitude"][:, 0], SIZES)
    np.testing.assert_allclose(metrics["phase"], 0.3)
    np.testing.assert_allclose(metrics["l2"][:, 0], errors(guess, truth))


def test_runs_on_several_grids(answering):
    grids = [fo.Grid(x=fo.Axis(points, boundary="periodic")) for points in (8, 16, 8, 8, 16)]
    truth = [np.cos(2 * np.pi * grid["x"].unit) for grid in grids]
    data = fo.Dataset(grids, {"a": [(1 + size) * u for size, u in zip(SIZES, truth, strict=False)]}, {"u": truth})
    evaluation = fo.evaluate(answering(data), data)
    figures = evaluation.figures["fields"]["u"]
    np.testing.assert_allclose(evaluation.scores["u"].metrics["l2"][:, 0], SIZES[:5])
    np.testing.assert_allclose(figures["spectrum"]["truth"], 0.5 * np.eye(9)[1], atol=1e-12)
    assert [(each["grid"], each["samples"]) for each in figures["by_grid"]] == [([8], 3), ([16], 2)]
    assert figures["by_grid"][1]["l2"]["mean"] == pytest.approx(0.035)


@pytest.mark.parametrize("stepping", [fo.Stepping(), fo.Stepping(history=2), fo.Stepping(history=3, ahead=2)])
def test_a_rollout_is_scored_in_pieces_as_it_is_made_whole(monkeypatch, stepping):
    u, given = forced(frames=10)
    given = given if stepping.ahead == 1 else {}  # forcing takes one frame a pass
    data = fo.Trajectories(LINE, {"u": u}, outputs={"top": u.max(-1)}, **given)
    model, steps = fo.fit(data, steps=2, recipe=TINY, stepping=stepping, progress=False), 10 - stepping.history
    whole, truth = model.rollout(data, steps), u[:, stepping.history :]
    top = np.abs(whole["top"] - truth.max(-1))
    for points in (1 << 17, 11 * 8 * 2, 11 * 3):
        monkeypatch.setattr(arguments, "POINTS", points)
        scores = fo.evaluate(model, data).scores
        np.testing.assert_allclose(scores["u"].metrics["l2"], errors(whole["u"], truth), rtol=1e-3)
        np.testing.assert_allclose(scores["top"].metrics["absolute"], top, atol=1e-5)
        assert "persistence" in scores["u"].baselines.keys() - scores["top"].baselines.keys()
    pieces = Comparison(model, data).pieces(np.arange(8))
    assert max(piece.truth.outputs["u"].numel() for piece in pieces) <= 11 * 3 * stepping.ahead


def test_a_causal_model_is_scored_at_every_frame():
    u, given = forced()
    data = fo.Dataset(LINE, outputs={"u": u}, **given)
    model = fo.fit(data, steps=2, recipe=TINY, progress=False)
    evaluation = fo.evaluate(model, data)
    np.testing.assert_allclose(evaluation.scores["u"].metrics["l2"], errors(model.predict(data)["u"], u), rtol=1e-3)
    assert evaluation.figures["fields"]["u"]["by_time"]["time"] == given["time"].tolist()


def test_a_steppers_bands_are_scored_by_step_from_the_same_passes(monkeypatch):
    u, given = forced(runs=60, frames=5)
    data = fo.Trajectories(LINE, {"u": u}, **given)
    model = fo.fit_with_uncertainty(data, steps=2, recipe=TINY, progress=False)
    found = model.rollout(data, 4, interval=0.9)
    held = (found["u_lower"] <= u[:, 1:]) & (u[:, 1:] <= found["u_upper"])
    monkeypatch.setattr(arguments, "POINTS", 11 * 60)
    calls = []
    model.operator.register_forward_hook(lambda *_: calls.append(torch.is_grad_enabled()))
    band = fo.evaluate(model, data).figures["bands"]["u"]
    assert calls == [False] * 4
    assert band["held"] == pytest.approx(held.mean(), abs=1e-3)
    np.testing.assert_allclose(band["by_time"]["held"], held.mean((0, 2)), atol=2e-3)
    halves = (found["u_upper"] - found["u_lower"]).mean((0, 2)) / 2
    np.testing.assert_allclose(band["by_time"]["half_width"], halves, rtol=1e-3)


def test_it_warns_as_a_rollout_does():
    u, given = forced(frames=3)
    model = fo.fit(fo.Trajectories(LINE, {"u": u}, **given), steps=2, recipe=TINY, progress=False)
    u, given = forced(frames=12)
    given["params"]["power"][:] = 0.5
    given["params"]["power"][5, 7] = 9
    with pytest.warns(fo.ExtrapolationWarning) as caught:
        fo.evaluate(model, fo.Trajectories(LINE, {"u": u}, labels=list("abcdefgh"), **given))
    said = " ".join(str(each.message) for each in caught)
    assert "Over 11 it may grow" in said
    assert "'power' is 9 in sample f" in said
