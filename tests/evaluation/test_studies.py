"""Evaluation in an engineer's terms: offsets, peaks, parameters and more runs."""

import json

import numpy as np
import pytest
import torch
from matplotlib.colors import LogNorm

import fourierop as fo
from fourierop.evaluation import more_runs, sensitivity
from fourierop.evaluation.training import account
from fourierop.report import fields
from fourierop.report.examples import examples

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.ExtrapolationWarning")
LINE = fo.Grid(x=fo.Axis(33))
X = LINE["x"].nodes


def test_an_offset_flatters_neither_the_headline_nor_a_caption(answering):
    wave = np.outer(np.linspace(1, 2, 6), np.cos(2 * np.pi * X))
    data = fo.Dataset(LINE, {"a": 100 - wave}, {"u": 100 + wave})
    evaluation = fo.evaluate(answering(data), data)  # upside down
    assert evaluation.error == evaluation.figures["fields"]["u"]["l2"]["mean"] < 0.03
    assert evaluation.figures["headline_error"] == pytest.approx(2, rel=0.01)
    assert evaluation.headline().startswith("Error 2, relative to the variation")
    assert examples(evaluation, "u", [(0, 0)])[0].title.endswith("error 2 of the variation")
    assert 0.1 < evaluation.rivals("u")["mean"].mean() < 0.5

    plain = fo.Dataset(LINE, {"a": 0.9 * wave}, {"u": wave})
    assert fo.evaluate(answering(plain), plain).headline().startswith("Relative L2 error 0.1 on")


def test_the_errors_of_peaks_keep_their_sign_and_ignore_masked_cells(answering):
    sizes, mask = np.array([1.0, 2, 3, 4, 10]), np.arange(33) != 3
    u = np.outer(sizes, -2 + np.cos(2 * np.pi * X))  # from -3 to -1, so that a masked zero would be the greatest
    data = fo.Dataset(LINE, {"a": 1.1 * u}, {"u": u}, mask=mask)
    figures = fo.evaluate(answering(data), data).figures["fields"]["u"]
    assert figures["greatest"] == pytest.approx({"mean": -0.4, "median": -0.3, "worst": -1}, rel=1e-4)
    assert figures["least"] == pytest.approx({"mean": -1.2, "median": -0.9, "worst": -3}, rel=1e-4)


def test_colours_are_logarithmic_only_for_a_field_that_spans_decades():
    grid = fo.Grid(x=fo.Axis(33), y=fo.Axis(33))
    bump = np.outer(*[np.sin(np.pi * X)] * 2)

    def scales(values):
        example = fields.Example("", grid, {}, values, values - 0.01)
        assert fields.comparison([example])
        found = fields._limits(fields._views(example)[0], [example])
        return [isinstance(found[label], LogNorm) for label in ("exact", "predicted", "difference")]

    assert scales(bump**12) == [True, True, False]
    assert not any(scales(bump) + scales(bump**12 - 0.1))


def test_sobol_indices_are_those_of_the_ishigami_function(answering):
    def answer(batch):
        a, b, c = (batch.inputs[name] for name in "abc")
        x = torch.tensor(X)[:, None]
        return {"f": a.sin() + 7 * b.sin() ** 2 + 0.1 * c**4 * a.sin(), "u": a * (x < 0.74) + b * (x > 0.74)}

    params = np.r_[np.random.default_rng(0).uniform(-3, 3, (4, 3)), np.tile([[-np.pi] * 3, [np.pi] * 3], (3, 1))]
    outputs = {"f": np.arange(10.0), "u": np.random.default_rng(1).random((10, 33))}
    data = fo.Dataset(LINE, outputs=outputs, params=dict(zip("abc", params.T, strict=True)))
    found = sensitivity(fo.evaluate(answering(data, answer), data), 4096)
    assert found.alone["f"] == pytest.approx({"a": 0.3139, "b": 0.4424, "c": 0}, abs=0.015)
    assert found.total["f"] == pytest.approx({"a": 0.5576, "b": 0.4424, "c": 0.2437}, abs=0.015)
    for shares in (found.alone, found.total):  # of a field, by the share of the domain that each rules
        assert shares["u"] == pytest.approx({"a": 24 / 33, "b": 9 / 33, "c": 0}, abs=0.015)
    # The greater of two uniform numbers has the variance 1/18, of which each alone causes 1/45.
    assert found.alone["peak of u"] == pytest.approx({"a": 0.4, "b": 0.4, "c": 0}, abs=0.015)


def test_a_steppers_parameters_act_through_its_rollout(answering):
    rng = np.random.default_rng(0)
    data = fo.Trajectories(LINE, {"u": rng.random((6, 4, 33))}, params={"rate": rng.random(6), "idle": rng.random(6)})
    model = answering(data, lambda batch: {"u": batch.inputs["u"] * batch.inputs["rate"]})
    assert sensitivity(fo.evaluate(model, data), 128).total["u"] == pytest.approx({"rate": 1, "idle": 0})


def bumps(runs, seed):
    place, width = np.random.default_rng(seed).uniform([0.3, 0.1], [0.7, 0.2], (runs, 2)).T
    u = np.exp(-(np.abs((X - place[:, None]) / width[:, None]) ** 1.5))
    return fo.Dataset(LINE, outputs={"u": u}, params={"place": place, "width": width})


@pytest.fixture(scope="module")
def processes(tiny_fit):
    return [tiny_fit(bumps(runs, 0), gaussian_process=True, linear=False) for runs in (30, 60)]


def test_twice_the_runs_buy_about_what_was_estimated(processes):
    few, more = (fo.evaluate(model, bumps(100, 1)).error for model in processes)
    assert 1 / 2 < (share := more_runs(processes[0])["u"]) / (more / few) < 2
    assert share < 0.7


def test_a_process_alone_is_not_its_own_rival(processes, tmp_path):
    model = processes[0]
    evaluation = fo.evaluate(model, bumps(20, 1))
    assert model.summary["plan"]["Gaussian process"]["choice"] == "alone"
    assert json.loads(json.dumps(evaluation.figures))["fields"]["u"]["baselines"]["Gaussian process"]["mean"] < 0.1
    assert "Gaussian" not in str(evaluation)
    assert "steps" not in account(model.summary)[-1]
    fo.write_report(evaluation, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(said in page for said in ("itself POD", "each parameter matters", "more runs would buy", "Peaks"))
    assert "training runs, and the error" not in page


def test_a_process_that_beats_the_model_is_named(processes, tiny_fit):
    network = tiny_fit(bumps(30, 0), linear=False)
    assert not more_runs(network)
    network.baselines["Gaussian process"] = processes[0].operator
    assert "The POD + Gaussian process baseline does better" in fo.evaluate(network, bumps(20, 1)).headline()
    assert more_runs(network) == more_runs(processes[0])
