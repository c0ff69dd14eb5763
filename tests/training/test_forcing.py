"""Inputs that change in time: forced steppers, causal models, and results of a whole schedule."""

import numpy as np
import onnxruntime
import pytest
import torch

import fourierop as fo

ROD = fo.Grid(x=fo.Axis(17, boundary="neumann"))
X = ROD["x"].nodes
SMALL = fo.Recipe(width=8, depth=2, modes=6)


def heated(source, radiation=0.2):
    """u_t = 0.002 u_xx − 0.3 u − radiation u² + source from rest. The source's frame k acts until frame k + 1."""
    frames = [np.zeros_like(source[:, 0])]
    for k in range(source.shape[1] - 1):
        u = frames[-1]
        for _ in range(4):
            bend = np.diff(np.pad(u, ((0, 0), (1, 1)), mode="reflect"), 2) / X[1] ** 2
            u = u + (0.002 * bend - 0.3 * u - radiation * u**2 + source[:, k]) / 4
        frames.append(u)
    return np.stack(frames, 1)


def schedules(runs, frames, seed):
    power = np.random.default_rng(seed).random((runs, frames))
    return power, power[..., None] * np.exp(-20 * (X - 0.4) ** 2)


def relative(guess, truth):
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth)


@pytest.fixture(scope="module")
def stepper():
    power, source = schedules(60, 13, 0)
    data = fo.Trajectories(
        ROD, {"u": heated(source)}, params={"power": power}, outputs={"peak": heated(source).max(-1)}
    )
    return fo.fit_with_uncertainty(data, steps=300, recipe=SMALL, calibration=20, progress=False)


@pytest.fixture(scope="module")
def causal():
    _, source = schedules(40, 13, 0)
    data = fo.Dataset(ROD, {"q": source}, {"u": heated(source)}, 0.5 * np.arange(13))
    return fo.fit(data, steps=300, recipe=SMALL, progress=False)


def test_a_stepper_follows_a_new_and_longer_schedule(stepper):
    power, source = (each / 2 for each in schedules(5, 25, 1))  # a linear fit suits only the usual temperatures
    truth, found = heated(source)[:, 1:], stepper.rollout({"u": np.zeros((1, 17))}, 24, {"power": power}, check=False)
    assert relative(found["u"], truth) < 0.02
    assert relative(found["peak"], truth.max(-1)) < 0.03
    linear = fo.Surrogate(stepper.baselines["linear"], stepper.coverage)
    assert relative(linear.rollout({"u": 0 * truth[:, 0]}, 24, {"power": power}, check=False)["u"], truth) > 0.04


def test_later_forcing_changes_nothing_earlier(stepper, causal):
    power, source = schedules(3, 13, 2)
    later = np.where(np.arange(13) < 6, 1, 0.5)
    first, second = (stepper.rollout({"u": np.zeros((1, 17))}, 12, {"power": p})["u"] for p in (power, power * later))
    np.testing.assert_array_equal(first[:, :6], second[:, :6])
    assert not np.allclose(first[:, 6], second[:, 6], rtol=0.01)
    first, second = (causal.predict({"q": q}, check=False)["u"] for q in (source, source * later[:, None]))
    np.testing.assert_array_equal(first[:, :6], second[:, :6])
    assert not np.allclose(first[:, 7], second[:, 7], rtol=0.01)


def test_a_short_schedule_is_refused(stepper, causal):
    start = {"u": np.zeros((1, 17))}
    assert stepper.rollout(start, 8, {"power": np.full(8, 0.5)})["u"].shape == (1, 8, 17)
    with pytest.raises(fo.InputError, match="has 7 values, and 8 steps need 8"):
        stepper.rollout(start, 8, {"power": np.full(7, 0.5)})
    with pytest.raises(fo.InputError, match="has 5 values, and 9 frames need"):
        causal.predict({"q": schedules(1, 5, 0)[1]}, 0.5 * np.arange(9))
    with pytest.raises(fo.InputError, match=r"steps by 0\.5"):
        causal.predict({"q": schedules(1, 5, 0)[1]}, np.arange(5))


def test_one_number_holds_for_the_whole_rollout(stepper):
    held, listed = (
        stepper.rollout({"u": np.zeros((2, 17))}, 5, {"power": p})["u"] for p in (0.4, np.full((1, 5), 0.4))
    )
    np.testing.assert_array_equal(held, listed)
    with pytest.raises(fo.InputError, match="as many values as there are samples"):
        stepper.rollout({"u": np.zeros((5, 17))}, 5, {"power": np.full(5, 0.4)})


def test_bands_hold_over_a_rollout_and_grow_with_it(stepper):
    power, source = schedules(100, 13, 3)
    truth = heated(source)[:, 1:]
    found = stepper.rollout({"u": np.zeros((1, 17))}, 12, {"power": power}, interval=0.9, check=False)
    assert 0.85 < ((found["u_lower"] <= truth) & (truth <= found["u_upper"])).mean() < 0.97
    widths = (found["u_upper"] - found["u_lower"]).mean(axis=(0, 2))
    assert widths[0] < widths[3] < widths[11]
    assert found["peak_upper"].shape == (100, 12)


def test_a_causal_model_takes_a_longer_schedule_for_more_time_not_for_finer_space(causal):
    _, source = schedules(5, 31, 1)
    found = causal.predict({"q": source}, check=False)["u"]
    assert found.shape == (5, 31, 17)
    assert relative(found[:, :13], heated(source)[:, :13]) < 0.02
    assert relative(found, heated(source)) < 0.05
    with pytest.warns(fo.ExtrapolationWarning):
        causal.predict({"q": schedules(1, 80, 1)[1]})


@pytest.mark.parametrize("history", [1, 2])
def test_a_load_that_acts_at_its_own_frame_is_read_there(history):
    rng = np.random.default_rng(0)
    load, u = rng.random((30, 8)), np.zeros((30, 8, 17))
    for k in range(1, 8):
        u[:, k] = 0.5 * u[:, k - 1] + load[:, k, None] * np.cos(np.pi * X)
    data = fo.Trajectories(ROD, {"u": u}, params={"load": load})
    model = fo.fit(data, seconds=1, stepping=fo.Stepping(history=history), progress=False)
    assert model.summary["plan"]["implicit forcing"]["choice"]
    assert relative(model.rollout(data, 8 - history)["u"], u[:, history:]) < 1e-4
    assert relative(model.rollout(data, 3, start=2)["u"], u[:, 2 + history :][:, :3]) < 1e-4


def test_a_schedule_may_hold_a_wall():
    grid, inlet = fo.Grid(x=fo.Axis(17, boundary=("dirichlet", "free"))), np.random.default_rng(0).random((12, 6))
    u = inlet[..., None] * (1 - X) + np.tanh(np.roll(inlet, 1, 1))[..., None] * X
    data = fo.Trajectories(grid, {"u": u}, params={"inlet": inlet}, walls={"u": "inlet"})
    model = fo.fit(data, steps=3, recipe=SMALL, progress=False)
    np.testing.assert_allclose(model.rollout(data, 5, check=False)["u"][..., 0], inlet[:, 1:], atol=1e-12)


def test_one_result_may_follow_from_a_whole_schedule():
    power, source = schedules(120, 7, 0)
    data = fo.Dataset(ROD, outputs={"end": heated(source, 0)[:, -1]}, time=np.arange(7), params={"power": power})
    model = fo.fit(data, seconds=1, recipe=SMALL, progress=False)
    new, source = schedules(5, 7, 1)
    assert relative(model.predict(params={"power": new}, check=False)["end"], heated(source, 0)[:, -1]) < 0.01
    with pytest.raises(fo.InputError, match="whole ones of 7"):
        model.predict(params={"power": np.ones((1, 9))})


def test_gradients_reach_each_value_of_a_schedule(stepper):
    power = torch.full((1, 6), 0.5, dtype=torch.float64, requires_grad=True)
    stepper.rollout({"u": np.zeros((1, 17))}, 6, {"power": power})["peak"][0, 3].backward()
    assert (power.grad[0, :4] > 0).all()
    assert not power.grad[0, 4:].any()


def test_schedules_survive_a_file_and_an_export(stepper, causal, tmp_path):
    power, source = (each.astype(np.float32) for each in schedules(3, 13, 2))
    stepper.save(tmp_path / "model")
    start = {"u": heated(source)[:, 4].astype(np.float32)}
    wanted = fo.load(tmp_path / "model").predict(start, params={"power": power})
    found = fo.to_program(stepper).module()({"u": torch.tensor(start["u"]), "power": torch.tensor(power[:, :1])})
    for name, values in wanted.items():
        np.testing.assert_allclose(found[name].detach(), values, atol=1e-5)
    fo.to_onnx(causal, tmp_path / "model.onnx", frames=5)
    [u] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"q": source[:, :5]})
    np.testing.assert_allclose(u, causal.predict({"q": source[:, :5]}, check=False)["u"], atol=1e-4)


@pytest.mark.parametrize("stepping", [{"ahead": 2}, {"strides": 2}])
def test_passes_that_would_skip_the_forcing_are_refused(stepping):
    power, source = schedules(4, 7, 0)
    with pytest.raises(fo.InputError, match="Set ahead and strides to 1"):
        fo.fit(fo.Trajectories(ROD, {"u": source}, params={"power": power}), stepping=fo.Stepping(**stepping))
