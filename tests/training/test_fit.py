import random
import signal
import threading
import warnings

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.data.subsets import subset
from fourierop.training.examples import Examples
from fourierop.training.soap import Soap
from fourierop.training.trainer import Trainer

CPU = torch.device("cpu")


def test_training_learns_and_reports_its_validation_error(tiny_fit, data):
    model = tiny_fit(data, steps=120)

    def error(numbers):
        batch = subset(data, numbers)
        miss = model.predict(batch.inputs, params=batch.params, check=False)["u"] - batch.outputs["u"]
        return np.mean(np.linalg.norm(miss, axis=1) / np.linalg.norm(batch.outputs["u"], axis=1))

    seen, held_out = map(error, Examples(data, data.schema, CPU).split(None, 0))
    # Four held-out runs may all be easy ones, so the report is never below the training runs' error.
    assert model.summary["validation_error"] == pytest.approx(max(seen, held_out), rel=1e-4)
    assert held_out == pytest.approx(min(point["validation"] for point in model.summary["curve"]), rel=1e-4)
    assert held_out < 0.3 * model.summary["linear_error"]


def test_the_seed_alone_decides_the_weights_and_the_process_is_left_as_it_was(tiny_fit, data, weights):
    def state():
        numpy = np.random.get_state()  # noqa: NPY002
        generators = torch.get_rng_state().tolist(), numpy[1].tolist(), numpy[2], random.getstate()
        settings = torch.get_num_threads(), torch.get_default_dtype(), torch.get_float32_matmul_precision()
        return generators, settings, torch.is_grad_enabled(), signal.getsignal(signal.SIGINT), list(warnings.filters)

    first, given = tiny_fit(data, steps=6, seed=1), data.inputs["a"].copy()
    torch.rand(1)
    before = state()
    assert torch.equal(weights(first), weights(tiny_fit(data, steps=6, seed=1, progress=True)))
    assert not torch.equal(weights(first), weights(tiny_fit(data, steps=6, seed=2)))
    assert state() == before
    assert (data.inputs["a"] == given).all()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_modes_do_not_matter(tiny_fit, data, weights, context):
    model = tiny_fit(data)
    with context():
        assert torch.equal(weights(tiny_fit(data)), weights(model))


def test_fit_and_load_work_with_float64_as_the_default(tiny_fit, data, tmp_path):
    torch.set_default_dtype(torch.float64)
    try:
        model = tiny_fit(data, linear=True)
        model.save(tmp_path / "model")
        found = [m.predict(data.inputs, params=data.params)["u"] for m in (model, fo.load(tmp_path / "model"))]
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(fo.load(tmp_path / "model").predict(data.inputs, params=data.params)["u"], found[0])


def test_fit_runs_in_a_thread(tiny_fit, data):
    found = []
    thread = threading.Thread(target=lambda: found.append(tiny_fit(data)))
    thread.start()
    thread.join()
    assert found[0].summary["steps"] == 3


def test_a_budget_in_seconds_is_kept(tiny_fit, data, monkeypatch):
    now, step = [0.0], Soap.step
    monkeypatch.setattr("fourierop.training.budget.clock", lambda: now[0])
    monkeypatch.setattr(Soap, "step", lambda *given: (now.insert(0, now[0] + 1), step(*given)))
    assert tiny_fit(data, steps=None, seconds=7).summary["steps"] == 7


def test_every_parameter_gets_a_gradient(tiny_fit, data, monkeypatch):
    moved, step = [], Soap.step

    def record(self, rate):
        moved.append(all(p.grad is not None and p.grad.any() for group in self.groups for p in group.parameters))
        step(self, rate)

    monkeypatch.setattr(Soap, "step", record)
    tiny_fit(data, steps=4)
    assert moved[-1]


def test_a_network_of_ones_own_is_copied(tiny_fit, data):
    network = fo.FNO(data.grid, 1, 1, modes=3, width=4, depth=1, scalars=1)
    before = network.lift.weight.clone()
    assert not torch.equal(tiny_fit(data, network).operator.network.lift.weight, before)
    assert torch.equal(network.lift.weight, before)
    with pytest.raises(fo.InputError, match="in_channels="):
        tiny_fit(data, fo.FNO(data.grid, 7, 1, modes=3))


def test_validation_keeps_all_times_of_a_run_on_one_side(data):
    a, t = data.inputs["a"], np.linspace(0, 1, 5)
    framed = fo.Dataset(data.grid, {"a": a}, {"u": a[:, None] * t[:, None]}, t)
    flat = fo.Dataset(data.grid, {"a": a.repeat(5, 0)}, {"u": a.repeat(5, 0)}, np.tile(t, 40))
    for each in (framed, flat):
        train, valid = Examples(each, each.schema, CPU).split(None, 3)
        assert sorted([*train, *valid]) == list(range(200))
        assert len(valid)
        assert not set(train // 5) & set(valid // 5)


def test_all_zero_samples_and_outputs_stay_finite(tiny_fit, data):
    u = data.outputs["u"] * (np.arange(40) % 2)[:, None]
    model = tiny_fit(fo.Dataset(data.grid, data.inputs, {"u": u, "none": 0 * u}), steps=10)
    assert model.summary["recoveries"] == 0
    assert all(np.isfinite(values).all() for values in model.predict(data.inputs).values())


def test_bfloat16_does_not_round_the_linear_part(tiny_fit, data):
    a = data.inputs["a"]
    nearly_linear = fo.Dataset(data.grid, {"a": a}, {"u": np.roll(a, 3, 1) + 1e-4 * a**2})
    model = tiny_fit(nearly_linear, precision="bfloat16", linear=True, steps=6)
    assert max(point["loss"] for point in model.summary["curve"][1:]) < 5e-4


def test_bfloat16_gives_float32s_gradient_to_its_rounding(tiny_fit, data, monkeypatch):
    gradients, step = [], Soap.step

    def record(self, rate):
        gradients.append(torch.cat([group.gradient().flatten() for group in self.groups]))
        step(self, rate)

    monkeypatch.setattr(Soap, "step", record)
    for precision in ("bfloat16", "float32"):
        tiny_fit(data, steps=1, precision=precision)
    assert 0 < (gradients[0] - gradients[1]).norm() / gradients[1].norm() < 0.03


def poison(monkeypatch, steps):
    """Make the weights NaN at these steps."""
    step = Trainer._step

    def poisoned(self, *given):
        step(self, *given)
        if self.state.step in steps:
            next(self.operator.parameters()).data.fill_(torch.nan)

    monkeypatch.setattr(Trainer, "_step", poisoned)


def test_a_diverging_run_goes_back_to_its_best_weights(tiny_fit, data, monkeypatch):
    poison(monkeypatch, [20])
    summary = tiny_fit(data, steps=60).summary
    assert summary["recoveries"] == 1
    assert summary["validation_error"] < min(point["validation"] for point in summary["curve"] if point["step"] < 20)


@pytest.mark.parametrize("steps", [2, 60])
def test_a_run_that_keeps_diverging_stops_with_the_cause(tiny_fit, data, steps):
    with pytest.raises(fo.DivergenceError, match="learning rate"):
        tiny_fit(data, steps=steps, learning_rate=1e9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "above zero"),
        ({"seconds": -1}, "above zero"),
        ({"seed": -1}, "seed"),
        ({"model": "cnn"}, "Choose from: fno"),
        ({"model": torch.nn.Linear(1, 1)}, "not a Linear"),
        ({"device": "abacus"}, "Unknown device"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"resume": True}, "name the checkpoint"),
        ({"stepping": fo.Stepping()}, "Trajectories"),
        ({"from_rest": True}, "has none"),
        ({"envelope": {"v": "x"}}, "Unknown output field 'v'"),
        ({"width": 100_000}, "GB of memory"),
        ({"batch": 2.5}, "whole number"),
    ],
)
def test_unsound_jobs_are_refused(tiny_fit, data, options, message):
    with pytest.raises(fo.InputError, match=message):
        tiny_fit(data, **options)


def test_a_batch_too_large_for_memory_is_refused_before_any_work(tiny_fit, data, monkeypatch):
    monkeypatch.setattr("fourierop.memory.memory_limit", lambda: 1e4)
    monkeypatch.setattr("fourierop.training.fit.initialise", pytest.fail)
    with pytest.raises(fo.InputError, match="smaller batch"):
        tiny_fit(data, batch=32)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g, a: fo.Dataset(g, {"a": a}, {"u": a[:5]}), "'a' has 40, 'u' has 5"),
        (lambda g, a: fo.Dataset(g, {"a": a[:, :9]}, {"u": a}), r"asks for \(sample, 16\)"),
        (
            lambda g, a: fo.Dataset(g, {"a": a}, {"u": a + np.where(np.arange(40) == 9, np.inf, 0)[:, None]}),
            "'u'.*sample 9",
        ),
        (lambda g, a: fo.Dataset(g, {"a": a}, {"u": a}, params={"p": [1, 2]}), "one number for each sample"),
        (lambda g, a: fo.Dataset(g, {"a": a}, {"u": a}, mask=np.zeros(16)), "leaves no cell"),
        (lambda g, a: fo.Dataset(g, {"a": a}, {"u": a}, walls=3.0), "walls by output"),
        (lambda g, a: fo.Dataset(g, a, a), "by name"),
        (lambda g, a: fo.Dataset(g, {"a": a}), "needs an output"),
        (lambda g, a: fo.Dataset(g, {"a": a[:1]}, {"u": a[:1]}), "two examples"),
        (lambda g, a: fo.Trajectories(g, {"u": a[:, None].repeat(2, 1)}, [1, 0]), "must increase"),
        (lambda g, a: fo.Trajectories(g, {"u": a[:, None]}), "2 frames or more"),
    ],
)
def test_unusable_data_is_refused(tiny_fit, data, make, message):
    with pytest.raises(fo.InputError, match=message):
        tiny_fit(make(data.grid, data.inputs["a"]))


def test_the_smallest_data_set_trains(tiny_fit):
    data = fo.Dataset(fo.Grid(x=fo.Axis(2)), {"a": [[0, 1], [1, 3]]}, {"u": [[1, 1], [2, 0]]})
    assert np.isfinite(tiny_fit(data, modes=None).predict(data.inputs, check=False)["u"]).all()


def test_the_optimiser_without_rotation_is_adamw():
    generator = torch.Generator().manual_seed(0)
    ours = [torch.randn(shape, generator=generator) for shape in [(5, 3, 3), (4, 2), (4, 2), (2, 6)]]
    theirs = [weight.clone() for weight in ours]
    soap, adamw = Soap(ours, 0.1, rotate=False), torch.optim.AdamW(theirs, 0.01, weight_decay=0.1)
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn(one.shape, generator=generator)
            other.grad = one.grad.clone()
        soap.step(0.01)
        adamw.step()
    torch.testing.assert_close(ours, theirs)
