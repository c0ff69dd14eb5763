"""The Gaussian process: alone, beside the network, or left out."""

import numpy as np
import onnxruntime
import pytest
import torch

import fourierop as fo
from fourierop.surrogate.process import KERNELS, Kernel
from fourierop.training.hyperparameters import _blocks, left_out

pytestmark = pytest.mark.usefixtures("true_defaults")
SMALL = fo.Recipe(width=8, depth=2, modes=6)


def relative(guess, truth):
    return np.mean(
        np.linalg.norm((guess - truth).reshape(len(truth), -1), axis=1)
        / np.linalg.norm(truth.reshape(len(truth), -1), axis=1)
    )


def layer(runs, seed, points=64):
    """A boundary layer, u'' = Pe u' between a wall at 0 and one at `top`, with its greatest slope and its mean."""
    grid, (pe, top) = (
        fo.Grid(x=fo.Axis(points, boundary="dirichlet")),
        np.random.default_rng(seed).uniform([1, 1], [12, 2], (runs, 2)).T,
    )
    u = top[:, None] * np.expm1(np.outer(pe, grid["x"].nodes)) / np.expm1(pe)[:, None]
    outputs = {"u": u, "slope": top * pe / -np.expm1(-pe)}
    return fo.Dataset(grid, outputs=outputs, params={"pe": pe, "top": top}, walls={"u": {"x": (0, "top")}})


@pytest.fixture(scope="module")
def study():
    recipe = fo.Recipe(width=8, depth=2, modes=6, gaussian_process=True)
    return fo.fit(layer(40, 0), steps=5, recipe=recipe, progress=False)


@pytest.mark.parametrize("kind", KERNELS)
def test_leaving_a_run_out_equals_fitting_without_it(kind):
    rng = torch.Generator().manual_seed(0)
    z, scores = (torch.rand(9, n, generator=rng, dtype=torch.float64) for n in (2, 3))
    runs, noise = np.array([0, 1, 0, 2, 2, 3, 0, 4, 1]), torch.full((9,), 1e-3, dtype=torch.float64)
    covariance = Kernel(kind, *torch.tensor([[1.0, 2.0], [0.5, 0.1], [1.0, 0.0]]).double())(z, z)
    misses = left_out((covariance + noise.diag()).inverse(), scores, _blocks(runs))
    for run in range(5):
        out, rest = (np.flatnonzero(each) for each in (runs == run, runs != run))
        fitted = covariance[out][:, rest] @ torch.linalg.solve((covariance + noise.diag())[rest][:, rest], scores[rest])
        torch.testing.assert_close(misses[out], scores[out] - fitted)


def test_a_smooth_study_is_right_on_any_grid_and_exact_at_its_walls(study, tmp_path):
    study.save(tmp_path / "model")
    test = layer(30, 1, 150)
    found = fo.load(tmp_path / "model").predict(test, check=False)
    assert relative(found["u"], test.outputs["u"]) < 3e-4
    assert relative(found["slope"], test.outputs["slope"]) < 3e-4
    np.testing.assert_allclose(found["u"][:, -1], test.params["top"], rtol=1e-6)
    assert not found["u"][:, 0].any()


def test_it_is_differentiable_and_exports(study, tmp_path):
    pe = torch.tensor([5.0], dtype=torch.float64, requires_grad=True)
    study.predict(params={"pe": pe, "top": 1.5})["slope"].backward()
    exact = 1.5 * (1 - 6 * np.exp(-5)) / np.expm1(-5) ** 2
    assert pe.grad.item() == pytest.approx(exact, rel=1e-3)
    fo.to_onnx(study, tmp_path / "model.onnx")
    given = {"pe": np.float32([3, 7, 9]), "top": np.float32([1.2, 1.5, 1.8])}
    [u] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["u"], given)
    np.testing.assert_allclose(u, study.predict(params=given)["u"], atol=1e-5)


def test_no_network_is_trained_where_it_is_exact():
    grid, k = fo.Grid(x=fo.Axis(32)), np.linspace(1, 4, 30)
    u = 1 / (1 + np.outer(k, grid["x"].nodes) ** 2)
    model = fo.fit(
        fo.Dataset(grid, outputs={"u": u}, params={"k": k}),
        seconds=60,
        recipe=fo.Recipe(linear=False, gaussian_process=True),
        progress=False,
    )
    assert model.operator.network is None
    assert len(model.operator.process.centres) == 30  # none is wasted
    assert relative(model.predict(params={"k": 2.31})["u"], 1 / (1 + (2.31 * grid["x"].nodes[None]) ** 2)) < 1e-5


def test_the_network_wins_on_rich_input_fields(smooth_fields):
    grid = fo.Grid(x=fo.Axis(32, boundary="periodic"))
    a = smooth_fields(grid, 40, waves=15)
    model = fo.fit(fo.Dataset(grid, {"a": a}, {"u": np.tanh(3 * a)}), steps=250, recipe=SMALL, progress=False)
    assert model.summary["plan"]["Gaussian process"]["choice"] is False
    assert model.operator.process is None


def test_it_takes_times_and_input_fields(smooth_fields):
    grid, t = fo.Grid(x=fo.Axis(24, boundary="neumann")), np.linspace(0, 1, 9)

    def runs(count, seed, t):
        a = 0.3 * smooth_fields(grid, count, seed, waves=2).clip(-3, 3)
        return fo.Dataset(grid, {"a": a}, {"u": np.exp(a[:, None] * t[:, None])}, t)

    model, test = fo.fit(runs(50, 0, t), steps=5, recipe=SMALL, progress=False), runs(20, 1, np.array([0.06, 0.55]))
    assert model.summary["plan"]["Gaussian process"]["choice"]
    assert relative(model.predict(test, check=False)["u"], test.outputs["u"]) < 0.1 * model.summary["linear_error"]


def test_a_number_that_is_a_fields_peak_is_read_from_the_field():
    grid, place = fo.Grid(x=fo.Axis(40)), np.linspace(0.2, 0.8, 12)
    u = place[:, None] * np.exp(-30 * (grid["x"].nodes - place[:, None]) ** 2)
    data = fo.Dataset(grid, outputs={"u": u, "peak": u.max(1), "mean": u.mean(1)}, params={"place": place})
    model = fo.fit(data, steps=2, recipe=SMALL, progress=False)
    found = model.predict(params={"place": [0.33, 0.61]}, check=False)
    np.testing.assert_array_equal(found["peak"], found["u"].max(1))
    assert "output mean" not in model.summary["plan"]


def test_with_few_runs_the_network_ends_on_all_of_them(monkeypatch):
    monkeypatch.setattr("fourierop.training.finishing.LEAST_STEPS", 50)
    data = layer(12, 0, 16)
    model = fo.fit(data, steps=200, recipe=fo.Recipe(width=8, depth=2, modes=6, linear=False), progress=False)
    [(earlier, _, held_out)] = model.folds
    assert model.summary["steps"] == 200
    assert len(model.summary["runs"]["trained"]) == 12
    before, after = (
        relative(each.predict(data, check=False)["u"][held_out], data.outputs["u"][held_out])
        for each in (fo.Surrogate(earlier, model.coverage), model)
    )
    assert after < 0.8 * before
