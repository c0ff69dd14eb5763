"""Logarithms and signs: chosen from the data, and kept by everything that follows."""

import numpy as np
import pytest

import fourierop as fo
from fourierop.training.transforms import forms_of

LINE = fo.Grid(x=fo.Axis(24, boundary="free"))
X = np.linspace(0, 1, 24)


def _layers(runs=60, seed=0):
    """Pressure in a column whose permeability spans decades."""
    logs = np.random.default_rng(seed).normal(size=(runs, 3)) @ np.cos(np.outer([1, 2, 3], np.pi * X))
    k = 1e-13 * 10 ** (0.7 * logs)
    return k, (1 / k).cumsum(axis=1) / (1 / k).sum(axis=1, keepdims=True) - 0.5


def _decay(rates):
    return np.exp(-np.outer(rates, X + X**2))


def _decays(grid=LINE, **more):
    rates = np.random.default_rng(0).uniform(3, 7, 30)
    return fo.Dataset(grid, {}, {"c": _decay(rates)}, params={"rate": rates}, **more)


@pytest.fixture(scope="module")
def column(tiny_fit):
    k, p = _layers()
    return tiny_fit(fo.Dataset(LINE, {"K": k}, {"p": p}), steps=100)


def test_an_input_that_spans_decades_does_as_well_as_its_logarithm(column, tiny_fit):
    (k, p), (fresh, truth) = _layers(), _layers(30, seed=1)
    by_hand = tiny_fit(fo.Dataset(LINE, {"K": np.log10(k)}, {"p": p}), steps=100)
    assert column.summary["plan"]["transform of K"]["choice"] == "log"
    assert "transform of K" not in by_hand.summary["plan"]
    ours, theirs = column.predict({"K": fresh}, check=False), by_hand.predict({"K": np.log10(fresh)}, check=False)
    assert np.linalg.norm(ours["p"] - truth) < min(
        1.1 * np.linalg.norm(theirs["p"] - truth), 0.4 * np.linalg.norm(truth)
    )


def test_validation_rejects_the_logarithm_of_a_linear_problem(tiny_fit):
    source = _layers()[0]
    model = tiny_fit(fo.Dataset(LINE, {"s": source}, {"u": 3 * source}))
    assert "log" not in forms_of(model.operator).values()
    assert "misses by" in model.summary["plan"]["transform of s"]["reason"]
    assert model.summary["validation_error"] < 1e-3


def test_an_input_without_a_logarithm_is_refused(column, tiny_fit):
    k, p = _layers(20)
    k[2, 5] = 0
    with pytest.raises(fo.InputError, match=r"'K' is 0 in sample 2, but the model takes its logarithm"):
        column.predict({"K": k}, check=False)
    with pytest.raises(fo.InputError, match="'K' falls to 0 in these runs"):
        fo.fit(fo.Dataset(LINE, {"K": k}, {"p": p}), column, steps=1, progress=False)


def test_fine_tuning_keeps_the_logarithm(column):
    k, p = _layers(20, seed=2)
    data = fo.Dataset(LINE, {"K": k}, {"p": p})
    tuned = fo.fit(data, column, steps=5, progress=False)
    assert tuned.operator.encoder.scales == column.operator.encoder.scales
    assert tuned.summary["fine_tuning"]["drift"] < 0.5
    with pytest.raises(fo.InputError, match="keeps the transform of 'K', log"):
        fo.fit(data, column, steps=1, transform={"K": "none"})


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ({"p": "log"}, "'p' falls to"),
        ({"K": "positive"}, "Only an output"),
        ({"K": "root"}, "Unknown transform"),
        ({"k": "log"}, "Unknown variable"),
        ("log", "by name"),
    ],
)
def test_unsound_transforms_are_refused(tiny_fit, transform, message):
    k, p = _layers(8)
    with pytest.raises(fo.InputError, match=message):
        tiny_fit(fo.Dataset(LINE, {"K": k}, {"p": p}), transform=transform)


def test_tails_are_right_and_the_error_is_physical(true_defaults):
    recipe = fo.Recipe(width=8, depth=2, modes=3)
    model = fo.fit_with_uncertainty(_decays(), steps=3, recipe=recipe, progress=False)
    rates = np.linspace(3.5, 6.5, 7)
    found, truth = model.predict(params={"rate": rates}, interval=0.9), _decay(rates)
    assert forms_of(model.operator)["c"] == "log"
    assert truth.min() < 1e-5
    np.testing.assert_allclose(found["c"], truth, rtol=0.01)
    assert (found["c_lower"] >= 0).all()
    assert (found["c_upper"] - found["c_lower"]).max() < 0.01


def test_the_reported_error_is_that_of_the_physical_values(tiny_fit):
    data = _decays()
    model = tiny_fit(data, steps=40, linear=False, transform={"c": "log"})
    truth, found = np.asarray(data.outputs["c"]), model.predict(data, check=False)["c"]
    errors = np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1)
    assert errors.min() <= model.summary["validation_error"] <= 1.1 * errors.max()  # few runs add a margin


def test_a_parameter_takes_its_logarithm_unless_told_otherwise(tiny_fit):
    nu = np.geomspace(1e-3, 1, 24)
    data = fo.Dataset(LINE, {}, {"u": np.sin(np.outer(np.log(nu), X))}, params={"nu": nu})
    model = tiny_fit(data)
    assert model.summary["plan"]["transform of nu"]["choice"] == "log"
    with pytest.warns(fo.ExtrapolationWarning, match="takes its logarithm"):
        model.predict(params={"nu": 0.0})
    assert forms_of(tiny_fit(data, transform={"nu": "none"}).operator)["nu"] == "none"


def test_a_parameter_sampled_evenly_from_near_zero_keeps_its_scale(tiny_fit):
    rng = np.random.default_rng(0)
    angle, load = np.linspace(0.004, 1.5, 40), rng.uniform(1, 2, 40)
    fields = load[:, None] * abs(np.sin(6 * X - 2 * angle[:, None]))
    model = tiny_fit(fo.Dataset(LINE, {}, {"u": fields}, params={"angle": angle, "load": load}))
    assert model.summary["plan"]["transform of angle"]["choice"] == "none"


@pytest.mark.parametrize("form", ["log", "positive"])
def test_dirichlet_values_stay_exact(tiny_fit, form):
    rates, grid = np.linspace(3, 7, 12), fo.Grid(x=fo.Axis(24, boundary="dirichlet"))
    values = 0.3 * _decay(rates) * (1 - X)
    data = fo.Dataset(grid, {}, {"c": values}, params={"rate": rates}, walls={"c": {"x": (0.3, 0.0)}})
    found = tiny_fit(data, transform={"c": form}).predict(params={"rate": [4.1, 5.3]}, check=False)["c"]
    assert (found[:, 0] == found.dtype.type(0.3)).all()
    assert (found[:, -1] == 0).all()
    assert found.min() >= 0
    np.testing.assert_allclose(found, 0.3 * _decay([4.1, 5.3]) * (1 - X), atol=0.01)


@pytest.mark.parametrize("transform", [None, {"c": "log"}])
def test_a_stepper_keeps_its_mass_and_its_sign(tiny_fit, tmp_path, transform):
    start = np.exp(-((np.linspace(-1, 1, 32) / np.linspace(0.1, 0.2, 10)[:, None]) ** 2))
    frames = [start]
    for _ in range(5):
        flux = 0.4 * frames[-1] ** 2
        frames.append(frames[-1] - flux + np.roll(flux, 1, axis=1))
    data = fo.Trajectories(
        fo.Grid(x=fo.Axis(32, boundary="free", placement="centres")), {"c": np.stack(frames, axis=1)}
    )
    tiny_fit(data, steps=10, stepping=fo.Stepping(conserve="c"), transform=transform).save(tmp_path / "m.safetensors")
    found = fo.load(tmp_path / "m.safetensors").rollout({"c": start}, 60, check=False)["c"]
    assert found.min() >= 0
    assert np.abs(found[:, -1] - start).max() > 0.01
    np.testing.assert_allclose(found.sum(axis=2) / start.sum(axis=1, keepdims=True), 1, rtol=1e-10)


def test_logarithms_are_saved_and_exported(tiny_fit, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    k = _layers(20)[0].astype(np.float32)
    model = tiny_fit(fo.Dataset(LINE, {"K": k}, {"u": k**0.5}), transform={"K": "log", "u": "log"}, depth=1)
    model.save(tmp_path / "m.safetensors")
    fo.to_onnx(fo.load(tmp_path / "m.safetensors"), tmp_path / "m.onnx")
    [found] = runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"K": k})
    np.testing.assert_allclose(found, model.predict({"K": k})["u"], rtol=1e-4)
    np.testing.assert_allclose(found, k**0.5, rtol=0.01)


def test_meshes_that_differ_take_logarithms_too(tiny_fit):
    from scipy.spatial import Delaunay

    rng, meshes, given, wanted = np.random.default_rng(0), [], [], []
    for run in range(16):
        points = np.concatenate([[[0, 0], [0, 1], [1, 0], [1, 1]], rng.uniform(0.05, 0.95, (40 + run, 2))])
        meshes.append(fo.Mesh(points, [("triangle", Delaunay(points).simplices)]))
        logs = rng.uniform(-2, 2) + 3 * points[:, 0]
        given.append(1e-12 * 10**logs)
        wanted.append(np.tanh(logs / 3))
    data = fo.Dataset(meshes, {"K": given}, {"u": wanted})
    options = {"steps": 40, "depth": 1, "width": 16, "learning_rate": 0.04}  # a network that learns in so few steps
    logged, plain = (tiny_fit(data, transform=each, **options) for each in (None, {"K": "none"}))
    assert forms_of(logged.operator)["K"] == "log"
    assert logged.summary["validation_error"] < 0.7 * plain.summary["validation_error"]


def test_the_command_takes_a_transform(tmp_path):
    from typer.testing import CliRunner

    from fourierop.cli import app

    k, p = _layers(12)
    np.savez(tmp_path / "runs.npz", K=k, p=p, x=X)
    command = ["train", str(tmp_path / "runs.npz"), "--input", "K", "--output", "p", "--boundary", "free"]
    command += ["--steps", "1", "--width", "4", "--depth", "1", "--out", str(tmp_path / "m.safetensors")]
    assert "Transform of K: none. As asked." in CliRunner().invoke(app, [*command, "--transform", "K=none"]).output
    assert forms_of(fo.load(tmp_path / "m.safetensors").operator)["K"] == "none"
