"""What must be refused, and what must not be."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import fourierop as fo
from fourierop.surrogate import storage

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")
GRID = fo.Grid(x=fo.Axis(16))
X = GRID["x"].nodes


class Largest(TorchFunctionMode):
    """The most values in any tensor that was really made."""

    values = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_meta:
            self.values = max(self.values, result.numel())
        return result


@pytest.fixture
def data(smooth_fields):
    a = smooth_fields(GRID, 60)
    return fo.Dataset(GRID, {"a": a}, {"u": np.tanh(a)})


@pytest.mark.parametrize(
    ("kind", "part", "change"),
    [
        ("fno", "network", {"depth": 10**9}),
        ("fno", "network", {"width": 1400}),
        ("fno", "linear", {"out_channels": 10**6}),
        ("transform-once", "network", {"modes": [2200], "width": 1}),
    ],
)
def test_absurd_settings_in_a_file_are_refused_before_memory_is_spent(tiny_fit, data, tmp_path, kind, part, change):
    settings, tensors = tiny_fit(data, kind, linear=True, steps=1).contents()
    settings["model"][part] |= change
    storage.write(tmp_path / "m", settings, tensors)
    with Largest() as largest, pytest.raises(fo.InputError):
        fo.load(tmp_path / "m")
    assert largest.values < 2e6


@pytest.mark.parametrize(
    "flags",
    [
        "--depth 5000 --width 2",
        f"--depth {10**9}",
        f"--width {10**12}",
        f"--modes {10**9}",
        f"--modes {10**20}",
        f"--modes {10**9} --model kernel",
        f"--modes {10**9} --model transform-once",
        f"--modes {10**9} --model laplace",
        f"--cosines {10**12}",
    ],
)
def test_absurd_flags_are_refused_before_memory_is_spent(command, data, flags):
    np.savez("runs.npz", a=data.inputs["a"], u=data.outputs["u"], when=np.linspace(0, 1, 60))
    with Largest() as largest:
        said = command(f"train runs.npz --input a --output u --time when TINY {flags} --out m", status=1)
    assert "GB of memory" in said or "at most" in said
    assert largest.values < 2e6


def holed(smooth_fields, shared):
    """Fields, and each run's distance from a hole, inside which it is negative."""
    a = smooth_fields(GRID, 12)
    distance = np.abs(X - (np.full(12, 0.5) if shared else np.linspace(0.3, 0.7, 12))[:, None]) - 0.11
    return a, distance, np.where(distance > 0, np.tanh(a), np.nan)


@pytest.mark.parametrize("hole", ["shared", "missing", "zero", "distance", "given"])
def test_a_model_masked_by_its_output_predicts_without_that(command, smooth_fields, hole):
    a, distance, u = holed(smooth_fields, hole == "shared")
    kept = distance > 0
    a = {"missing": np.where(kept, a, np.nan), "zero": kept * (9 + a), "distance": distance}.get(hole, a)
    np.savez("runs.npz", a=a, u=u)
    np.savez("new.npz", a=a[3:])
    command("train runs.npz --input a --output u --mask u.finite TINY --out m")
    if hole == "given":  # nothing else tells where the holes are
        assert "Add an array 'mask'" in command("predict m new.npz --out u.npz", status=1)
        np.savez("new.npz", a=a[3:], mask=kept[3:])
    command("predict m new.npz --out u.npz")
    np.testing.assert_allclose(np.load("u.npz")["u"], fo.load("m").predict({"a": a[3:]}, mask=kept[3:])["u"], atol=1e-6)


@pytest.mark.parametrize("shared", [True, False])
def test_a_cloud_masked_by_its_output_predicts_without_that(command, smooth_fields, shared):
    a, distance, u = holed(smooth_fields, shared)
    a = a if shared else distance
    for run in range(12):
        points = slice(16 if shared else 16 - run % 3)
        np.savez(f"run{run}", x=X[points], a=a[run, points], u=u[run, points])
    np.savez("new", x=X, a=a[3])
    command("train run*.npz --input x --input a --output u --mask u.finite --axes point --model kernel TINY --out m")
    command("predict m new.npz --out u.npz")
    expected = fo.load("m").predict({"x": X[None], "a": a[3:4]}, mask=distance[3] > 0)["u"]
    np.testing.assert_allclose(np.load("u.npz")["u"], expected, atol=1e-6)


def test_one_mesh_serves_many_parameter_values(command):
    rng = np.random.default_rng(0)
    (x, y), k, asked = rng.random((2, 30)), np.linspace(1, 2, 12), np.linspace(1.1, 1.9, 5)
    np.savez("runs.npz", x=x, y=y, k=k, u=np.sin(k[:, None] * x) * y)
    axes = "--axes u=sample,point --axes x=point --axes y=point"
    command(f"train runs.npz --input x --input y --param k --output u {axes} --model kernel TINY --out m")
    expected = fo.load("m").predict({"x": np.tile(x, (5, 1)), "y": np.tile(y, (5, 1))}, params={"k": asked})["u"]
    np.savez("many.npz", x=x, y=y, k=asked)
    np.savez("mesh.npz", x=x, y=y)
    for given in ("many.npz", "mesh.npz --param k=1.1,1.3,1.5,1.7,1.9"):
        command(f"predict m {given} --out u.npz --overwrite")
        np.testing.assert_allclose(np.load("u.npz")["u"], expected, atol=1e-6)
    assert len(fo.read("many.npz", inputs=["x", "y"], params="k", axes="point", solved=False)) == 5
    np.savez("one.npz", x=x, y=y, k=asked, u=x)  # one answer cannot be that of five cases
    command("evaluate m one.npz", status=1)


def cloud(x, y, slopes):
    x, y = (np.broadcast_to(each, (len(slopes), each.shape[-1])) for each in (x, y))
    a = slopes[:, None] * (3 * x + 4 * y)
    return fo.scattered({"x": x, "y": y, "a": a}, {"u": np.tanh(a)})


def test_smoothness_on_a_cloud_is_the_squared_gradient(tiny_fit):
    x, y = np.random.default_rng(0).random((2, 40))
    data, plane = cloud(x, y, np.linspace(-1, 2, 12)), torch.tensor(3 * x + 4 * y)

    def slope(values):
        return values["a"][0].double() @ plane / (plane @ plane)

    # For a = s (3x + 4y), (s - 1)² + 0.04 |∇a|² = (s - 1)² + s² is least at one half.
    vary, given = {"a": fo.Free(smoothness=0.04)}, {"x": x[None], "y": y[None]}
    design = fo.optimise(tiny_fit(data, "kernel"), lambda v: (slope(v) - 1) ** 2, vary, given, data=data, starts=1)
    np.testing.assert_allclose(design.values["a"], 0.5 * plane, rtol=0.01)


def test_smoothness_is_refused_where_each_run_has_its_own_points(tiny_fit):
    x, y = np.random.default_rng(0).random((2, 12, 40))
    data = cloud(x, y, np.linspace(-1, 2, 12))
    vary, given = {"a": fo.Free(smoothness=1)}, {"x": x[:1], "y": y[:1]}
    with pytest.raises(fo.InputError, match="same points"):
        fo.optimise(tiny_fit(data, "kernel"), lambda v: v["u"].mean(), vary, given, data=data)


def test_calibration_runs_on_another_domain_are_refused(data):
    model = fo.fit_with_uncertainty(data, steps=3, recipe=fo.Recipe(width=8, depth=1, modes=3), progress=False)
    with pytest.raises(fo.InputError, match="domain"):
        fo.calibrate(model, fo.Dataset(fo.Grid(x=fo.Axis(16, 0, 5)), data.inputs, data.outputs))


def test_a_file_of_another_duration_is_not_scored_in_silence(command, smooth_fields):
    a = smooth_fields(GRID, 24)
    for name, end in (("runs", 1), ("longer", 4)):
        t = np.linspace(0, end, 5)
        np.savez(name, u=a[:, None] / (1 + t[:, None] * a[:, None] ** 2), t=t, x=X)
    command("train runs.npz --input u[0] --output u[-1] TINY --out m")
    command("evaluate m runs.npz")
    assert "lies 4 in time after the start" in command("evaluate m longer.npz", status=1)


def clouds(counts, first=0):
    x = [np.random.default_rng(seed).random(count) for seed, count in enumerate(counts, first)]
    return fo.scattered({"x": x}, {"u": [np.sin(3 * each) for each in x]})


EQUAL, RAGGED = [30] * 6, [40, 10, 25, 12, 33, 15]


def test_ragged_clouds_are_scored_as_each_would_be_alone(tiny_fit):
    model = tiny_fit(clouds(EQUAL), "kernel", steps=10)
    alone = [fo.evaluate(model, clouds([count], seed)).error for seed, count in enumerate(RAGGED)]
    assert fo.evaluate(model, clouds(RAGGED)).error == pytest.approx(np.mean(alone), rel=1e-4)


def test_a_model_of_ragged_clouds_scores_equal_ones(tiny_fit):
    model, more = tiny_fit(clouds(RAGGED), "kernel"), [*EQUAL, 40]
    expected = np.mean(fo.evaluate(model, clouds(more)).scores["u"].metrics["l2"][:-1])
    assert fo.evaluate(model, clouds(EQUAL)).error == pytest.approx(expected, rel=1e-4)
