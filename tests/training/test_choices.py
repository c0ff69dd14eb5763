"""The coarse grid, found symmetries and slopes stay where they help, and are dropped where they harm."""

import signal

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.surrogate import storage
from fourierop.training import loss
from fourierop.training.trainer import Trainer

RING, FINE_RING = (fo.Grid(x=fo.Axis(points, boundary="periodic")) for points in (16, 128))
ROD = fo.Grid(x=fo.Axis(48, boundary="neumann"))


def relative(guess, truth):
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth)


def chosen(model, name):
    return model.summary["plan"][name]["choice"]


def smoothed(values, drift=0.0):
    k = np.arange(values.shape[1] // 2 + 1)
    return np.fft.irfft(np.fft.rfft(values) * np.exp(-(k**2) / 10 - 2j * np.pi * k * drift))


def rectifier(smooth_fields, amplitude, runs=200, seed=0):
    """Part of the output is the local power of a wave that no coarse grid holds."""
    rng = np.random.default_rng(seed)
    wave = np.cos(2 * np.pi * (rng.integers(24, 32, (runs, 1)) * FINE_RING["x"].nodes + rng.random((runs, 1))))
    a = 0.5 * smooth_fields(FINE_RING, runs, seed) + amplitude * rng.uniform(0.2, 1.5, (runs, 1)) * wave
    return fo.Dataset(FINE_RING, {"a": a}, {"u": smoothed(a**2)})


def error(model, data):
    return relative(model.predict(data.inputs, check=False)["u"], data.outputs["u"])


def test_a_coarse_grid_is_left_when_it_hides_what_makes_the_output(tiny_fit, smooth_fields):
    data, fresh = rectifier(smooth_fields, 0.4), rectifier(smooth_fields, 0.4, 50, seed=1)
    options = {"steps": 150, "batch": 16, "modes": 6, "width": 16, "slopes": 0, "find_symmetries": False}
    default, fine = (tiny_fit(data, coarse=coarse, **options) for coarse in (None, False))
    assert "It was left at step" in default.summary["plan"]["coarse grid"]["reason"]
    assert error(default, fresh) < min(0.2, 1.3 * error(fine, fresh))


@pytest.mark.parametrize(("amplitude", "used"), [(0, True), (0.002, True), (2, False)])
def test_a_coarse_grid_stays_unless_it_hides_much(tiny_fit, smooth_fields, amplitude, used):
    model = tiny_fit(rectifier(smooth_fields, amplitude, 40), steps=60, find_symmetries=False)
    assert chosen(model, "coarse grid") is used


def test_a_coarse_grid_is_left_when_training_stalls_on_it(tiny_fit, smooth_fields):
    """The hidden wave is too faint to move the model's answer, and yet it decides most of the output."""
    gain, low = np.random.default_rng(0).normal(size=(100, 1)), smooth_fields(FINE_RING, 100)
    a = low + 0.01 * gain * np.cos(2 * np.pi * 40 * FINE_RING["x"].nodes)
    model = tiny_fit(fo.Dataset(FINE_RING, {"a": a}, {"u": np.tanh(low) + gain}), steps=100, linear=False)
    assert not chosen(model, "coarse grid")
    assert "stalled" in model.summary["plan"]["coarse grid"]["reason"]


FLAWS = {
    "none": lambda a: 0 * a,
    "drift": lambda a: smoothed(a, 0.003) - smoothed(a),
    "tilt": lambda a: 0.03 * np.sin(2 * np.pi * RING["x"].nodes) * smoothed(a),
}


def nearly_mirrored(smooth_fields, flaw):
    a = smooth_fields(RING, 200)
    return fo.Dataset(RING, {"a": a}, {"u": smoothed(a + 0.5 * a**2) + FLAWS[flaw](a)})


MIRRORED = {"steps": 200, "linear": False, "position": True, "validation": 0.2}


@pytest.fixture
def trials(monkeypatch):
    """Trials of 6 steps, which would otherwise need thrice the training."""
    monkeypatch.setattr("fourierop.training.trainer.TRIAL_SHARE", 0.03)


@pytest.mark.parametrize("flaw", ["drift", "tilt"])
def test_a_symmetry_that_a_weak_term_breaks_is_dropped_and_the_term_learned(tiny_fit, smooth_fields, flaw):
    model = tiny_fit(nearly_mirrored(smooth_fields, flaw), **MIRRORED)
    assert "'mirror x' was dropped" in model.summary["plan"]["symmetries"]["reason"]
    assert model.summary["symmetries_found"] == []
    a = smooth_fields(RING, 100, seed=1)
    mirror = -np.arange(16)
    plain, mirrored = (model.predict({"a": each}, check=False)["u"] for each in (a, a[:, mirror]))
    learned, term = plain - mirrored[:, mirror], FLAWS[flaw](a) - FLAWS[flaw](a[:, mirror])[:, mirror]
    assert (learned * term).sum() / (term**2).sum() == pytest.approx(1, abs=0.2)


def test_a_true_symmetry_and_useful_slopes_stay(tiny_fit, smooth_fields, trials):
    model = tiny_fit(nearly_mirrored(smooth_fields, "none"), **MIRRORED)
    assert (chosen(model, "symmetries"), chosen(model, "slopes")) == (["mirror x"], True)
    assert "no sure flaw" in model.summary["plan"]["symmetries"]["reason"]
    assert "trial" in model.summary["plan"]["slopes"]["reason"]


def test_resuming_repeats_the_decisions(tiny_fit, smooth_fields, trials, weights, tmp_path, monkeypatch):
    data, step = nearly_mirrored(smooth_fields, "drift"), Trainer._step
    whole = tiny_fit(data, **MIRRORED)

    def interrupted(self, *given):
        if self.state.step + 1 in (10, 40, 130):
            signal.raise_signal(signal.SIGINT)
        step(self, *given)

    monkeypatch.setattr(Trainer, "_step", interrupted)
    parts = [tiny_fit(data, checkpoint=tmp_path / "checkpoint", resume=True, **MIRRORED) for _ in range(4)]
    assert [chosen(part, "symmetries") for part in parts] == [[], ["mirror x"], [], []]
    assert parts[-1].summary["plan"] == whole.summary["plan"]
    assert torch.equal(weights(parts[-1]), weights(whole))


@pytest.mark.parametrize("variation", [0, 0.003])
def test_slopes_do_not_swamp_a_nearly_uniform_output(tiny_fit, smooth_fields, variation):
    a = smooth_fields(ROD, 100)
    data = fo.Dataset(ROD, {"a": a}, {"u": np.tanh(2 * a.mean(axis=1, keepdims=True)) + variation * a})
    default, without = (tiny_fit(data, steps=60, slopes=weight, find_symmetries=False) for weight in (None, 0))
    assert chosen(default, "slopes")
    assert error(default, data) < min(0.5, 1.1 * error(without, data))


@pytest.mark.parametrize("weight", [None, 2])
def test_slopes_that_are_noise_are_left_out_unless_the_user_weighs_them(tiny_fit, smooth_fields, weight):
    a, rng = smooth_fields(ROD, 100), np.random.default_rng(0)
    ripple = 0.15 * np.cos(np.pi * (rng.integers(9, 13, (100, 1)) * ROD["x"].nodes + 2 * rng.random((100, 1))))
    u = np.tanh(a) + ripple
    model = tiny_fit(fo.Dataset(ROD, {"a": a}, {"u": u}), steps=80, slopes=weight, find_symmetries=False)
    assert model.summary["recipe"]["slopes"]
    assert chosen(model, "slopes") is bool(weight)


def test_trials_reject_a_term_that_pulls_the_wrong_way(tiny_fit, smooth_fields, trials, monkeypatch):
    def pull(operator, example, guess):
        """It outweighs the values' error, and so moves the best answer to 70% of the truth."""
        truth = example.outputs["u"].flatten(1)
        size = 2 * (guess["u"].flatten(1) - 0.7 * truth).norm(dim=1) / truth.norm(dim=1)
        return size - size.detach()

    monkeypatch.setattr(loss, "slope_errors", pull)
    data = nearly_mirrored(smooth_fields, "none")
    model, untested = (tiny_fit(data, **MIRRORED, slopes=weight, find_symmetries=False) for weight in (None, 1.01))
    assert not chosen(model, "slopes")
    assert 1.4 * model.summary["validation_error"] < untested.summary["validation_error"]


def test_a_checkpoint_that_cannot_be_written_costs_no_training(tiny_fit, data, weights, tmp_path, monkeypatch):
    folder, step = tmp_path / "later", Trainer._step
    folder.write_text("a file, where the checkpoint's folder should be")
    monkeypatch.setattr("fourierop.training.trainer.FIRST_CHECKPOINT", 0)
    monkeypatch.setattr("fourierop.training.trainer.CHECKPOINT_SHARE", np.inf)
    monkeypatch.setattr("fourierop.training.trainer.CHECKPOINT_SECONDS", 0)

    def mended(self, *given):
        if self.state.step == 5:
            folder.unlink()
            folder.mkdir()
        step(self, *given)

    whole = tiny_fit(data, steps=8)
    monkeypatch.setattr(Trainer, "_step", mended)
    with pytest.warns(UserWarning, match="Training goes on") as warned:
        model = tiny_fit(data, steps=8, checkpoint=folder / "checkpoint")
    assert len(warned) == 1
    assert torch.equal(weights(model), weights(whole))
    assert storage.read(folder / "checkpoint")[0]["training"]["step"] == 8
