"""Going on from a trained model."""

import copy
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.data.subsets import joined, subset
from fourierop.training import finetuning, provenance
from fourierop.training.trainer import Trainer

QUIET = {"progress": False, "device": "cpu"}
SMALL = fo.Recipe(width=12, depth=2, modes=6, batch=16, find_symmetries=False)
VERSION_1 = Path(__file__).parents[1] / "formats" / "version1"


def ring(points=16):
    return fo.Grid(x=fo.Axis(points, 0.0, 1.0, "periodic"))


def bent(a, nu):
    return np.tanh(2 * a) * np.cos(2 * nu) + nu * a**2


@pytest.fixture(scope="module")
def runs(smooth_fields):
    def make(count, seed, nu=(0.0, 1.0), law=bent, points=16, size=0.5):
        a, values = size * smooth_fields(ring(points), count, seed), np.random.default_rng(seed).uniform(*nu, count)
        return fo.Dataset(ring(points), {"a": a}, {"u": law(a, values[:, None])}, params={"nu": values})

    return make


@pytest.fixture(scope="module")
def old(runs):
    return fo.fit(runs(60, 0), steps=120, recipe=SMALL, **QUIET)


def error(model, data):
    truth = data.outputs["u"]
    return np.linalg.norm(model.predict(data, check=False)["u"] - truth) / np.linalg.norm(truth)


def sums(data):
    return set(provenance.checksums(data, data.schema))


def test_it_starts_at_the_old_error_and_improves_a_copy(old, runs):
    weights, summary = copy.deepcopy((old.operator.state_dict(), old.summary))
    same = fo.fit(runs(60, 0), old, steps=1, **QUIET)
    assert same.summary["curve"][0]["validation"] == pytest.approx(min(p["validation"] for p in summary["curve"]))
    tuned = fo.fit(joined([runs(100, 1), runs(60, 0)]), old, steps=80, **QUIET)
    assert error(tuned, runs(40, 9)) < 0.8 * error(old, runs(40, 9))
    assert old.summary == summary
    assert all(torch.equal(values, weights[name]) for name, values in old.operator.state_dict().items())
    assert tuned.summary["plan"]["rehearsal"]["choice"] is False
    assert set(summary["runs"]["trained"]) < set(tuned.summary["runs"]["trained"])
    assert set(summary["runs"]["validated"]) < set(tuned.summary["runs"]["validated"])


def test_no_run_that_was_trained_on_is_held_out(old, runs):
    data = joined([runs(8, 1), runs(60, 0)])
    examples = provenance.Examples(data, old.schema, torch.device("cpu"))
    for seed in range(5):
        _, valid = provenance.split(examples, old.summary, None, seed)
        assert not sums(subset(data, valid)) & set(old.summary["runs"]["trained"])
        assert (valid < 8).any()
    trained = np.isin(provenance.checksums(data, data.schema), old.summary["runs"]["trained"])
    with pytest.raises(fo.InputError, match="trained on every one"):
        fo.fit(subset(data, np.flatnonzero(trained)), old, steps=1, **QUIET)


def test_a_harmful_rate_returns_nothing_worse(old, runs):
    tuned = fo.fit(runs(60, 0), old, steps=6, recipe=fo.Recipe(learning_rate=0.3, schedule="constant"), **QUIET)
    assert error(tuned, runs(40, 9)) <= error(old, runs(40, 9)) * (1 + 1e-6)


def test_a_new_range_alone_is_learned_and_the_old_one_kept(old, runs, monkeypatch):
    new, before = runs(60, 1, (1.0, 2.0)), runs(40, 9)
    tuned = fo.fit(new, old, steps=120, **QUIET)
    assert error(tuned, runs(40, 8, (1.0, 2.0))) < 0.3 * error(old, runs(40, 8, (1.0, 2.0)))
    assert error(tuned, before) < 2 * error(old, before)
    assert fo.evaluate(tuned, before).error < 1.2 * tuned.summary["validation_error"]  # in the same measure
    assert tuned.coverage.ranges["parameter"]["nu"] == pytest.approx([0, 2], abs=0.1)
    monkeypatch.setattr(finetuning, "rehearsal_for", lambda *_: None)
    assert error(fo.fit(new, old, steps=120, **QUIET), before) > 2 * error(tuned, before)


def stiffening(a, nu):
    return a * (1 + nu**2)


def test_a_linear_part_follows_a_wider_range_on_another_grid(runs, tmp_path):
    linear = fo.fit(runs(120, 0, law=stiffening), seconds=2, recipe=SMALL, **QUIET)
    assert linear.operator.network is None
    fo.fit(runs(60, 1, (1.0, 2.0), stiffening, points=32), linear, steps=5, **QUIET).save(tmp_path / "tuned")
    tuned, test = fo.load(tmp_path / "tuned"), runs(40, 9, (0.05, 1.95), stiffening)
    assert tuned.operator.network is None
    assert error(tuned, test) < 1e-4 < 0.05 < error(linear, test)


def test_a_linear_model_gains_a_network_when_it_needs_one(runs):
    def law(a, nu):
        return a + np.maximum(nu - 1, 0) * a**2

    linear, test = fo.fit(runs(40, 0, law=law), seconds=2, recipe=SMALL, **QUIET), runs(40, 9, (1.0, 2.0), law)
    assert linear.operator.network is None
    tuned = fo.fit(joined([runs(40, 0, law=law), runs(60, 1, (1.0, 2.0), law)]), linear, steps=120, **QUIET)
    assert error(tuned, test) < 0.3 * error(linear, test)
    assert tuned.summary["validation_error"] < 0.5 * tuned.summary["linear_error"]


def test_a_gap_between_the_ranges_warns(runs):
    def law(a, nu):
        return a * np.cos(3 * nu)

    linear = fo.fit(runs(60, 0, law=law), seconds=2, recipe=SMALL, **QUIET)
    tuned = fo.fit(runs(60, 1, (4.0, 5.0), law), linear, steps=2, **QUIET)
    with pytest.warns(fo.ExtrapolationWarning, match="between the levels"):
        tuned.predict(runs(1, 9, (2.5, 2.5), law))


def test_a_resumed_tuning_repeats_an_unbroken_one(old, runs, tmp_path, monkeypatch):
    new, options = runs(30, 1, (1.0, 2.0)), {"steps": 8, "checkpoint": tmp_path / "c", "resume": True, **QUIET}
    whole, step = fo.fit(new, old, steps=8, **QUIET), Trainer._step

    def broken(self, *arguments):
        step(self, *arguments)
        if self.state.step == 4:
            self.save(tmp_path / "c", finished=False)
            raise OSError("cut")

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", broken)
        with pytest.raises(OSError, match="cut"):
            fo.fit(new, old, **options)
    assert error(fo.fit(new, old, **options), new) == error(whole, new) < error(old, new)
    with pytest.raises(fo.InputError, match="another start"):
        fo.fit(new, whole, **options)


@pytest.mark.parametrize("method", ["laplace", "ensemble"])
def test_bands_are_calibrated_on_new_runs_or_removed(old, runs, method):
    data = joined([runs(60, 0), runs(30, 1)])
    banded = fo.fit_with_uncertainty(data, old, method=method, steps=6, **QUIET)
    unused = sums(data) - {*banded.summary["runs"]["trained"], *banded.summary["runs"]["validated"]}
    assert len(unused) == banded.summary["uncertainty"]["runs"]
    assert unused <= sums(runs(30, 1))
    plain = fo.fit(data, banded, steps=1, **QUIET)
    assert plain.bands is None
    assert "uncertainty" not in plain.summary


def test_runs_in_focus_are_trained_on(old, runs):
    few = runs(1, 5, (1.3, 1.3))
    tuned = fo.fit(joined([few, runs(60, 0)]), old, focus=[0], steps=120, **QUIET)
    assert sums(few) < set(tuned.summary["runs"]["trained"])
    assert error(tuned, few) < 0.3 * error(old, few)


@pytest.mark.parametrize("kind", ["time", "stepper", "forced stepper", "causal"])
def test_every_kind_of_model_goes_on(kind, smooth_fields):
    def make(seed, low):
        rng, times = np.random.default_rng(seed), np.arange(6) / 5
        load = rng.uniform(low, low + 1, (16, 5 if kind in ("forced stepper", "causal") else 1))
        frames = [0.5 * smooth_fields(ring(), 16, seed)]
        for push in np.broadcast_to(load, (16, 5)).T:
            frames.append(0.7 * frames[-1] + 0.3 * np.sin(2 * frames[-1]) * push[:, None])
        fields, params = {"u": np.stack(frames, 1)}, {"q": np.squeeze(load)}
        if "stepper" in kind:
            return fo.Trajectories(ring(), fields, times, params)
        return fo.Dataset(ring(), {"a": frames[0]}, fields, times, params)

    first = fo.fit(make(0, 0), steps=40, recipe=SMALL, **QUIET)
    tuned = fo.fit(make(1, 1), first, steps=60, **QUIET)
    said = tuned.summary["fine_tuning"]
    assert tuned.schema == first.schema
    assert tuned.summary["curve"][0]["validation"] == pytest.approx(said["error_before"])
    assert said["error_on_these_runs"] < 0.8 * said["error_before"]
    assert tuned.summary["validation_error"] >= first.summary["validation_error"] + said["drift"]


def test_a_version_1_model_goes_on_and_says_what_it_cannot_know(smooth_fields):
    model = fo.load(VERSION_1 / "fno.safetensors")
    inputs = {name: smooth_fields(model.grid, 20) for name in model.schema.fields}
    params = {name: np.linspace(*ends, 20) for name, ends in model.coverage.ranges["parameter"].items()}
    time = np.linspace(*model.coverage.ranges["time"]["time"], 20) if model.schema.time else None
    with warnings.catch_warnings(action="ignore"):
        outputs = {
            name: values + np.sin(np.pi * model.grid.axes[0].unit)
            for name, values in model.predict(inputs, time, params).items()
        }
    tuned = fo.fit(fo.Dataset(model.grid, inputs, outputs, time, params), model, steps=20, **QUIET)
    said = tuned.summary["fine_tuning"]
    assert said["error_on_these_runs"] < said["error_before"]
    assert "cannot be known" in tuned.summary["plan"]["validation"]["reason"]


def test_what_does_not_fit_is_refused(old, runs):
    data = runs(10, 1)
    given, outputs, params = data.inputs, data.outputs, data.params
    for other, options, said in [
        (fo.Dataset(ring(), given, outputs), {}, "lacks the parameter 'nu'"),
        (fo.Dataset(ring(), given, outputs, params=params | {"re": np.arange(10)}), {}, "no input 're'"),
        (fo.Dataset(fo.Grid(x=fo.Axis(16, 0, 2, "periodic")), given, outputs, params=params), {}, "own domain"),
        (data, {"recipe": fo.Recipe(width=20)}, "keeps the model's width"),
        (data, {"envelope": "x"}, "keeps a model's envelope"),
        (data, {"focus": [10]}, "from 0 to 9"),
    ]:
        with pytest.raises(fo.InputError, match=said):
            fo.fit(other, old, steps=1, **options, **QUIET)
