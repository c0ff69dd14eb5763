import json
from pathlib import Path

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.data.subsets import subset
from fourierop.labs import rod
from fourierop.models import NETWORKS


@pytest.fixture(scope="module", params=["laplace", "ensemble"])
def model(request, squares, tiny):
    return fo.fit_with_uncertainty(squares(500, 0), method=request.param, calibration=300, **tiny | {"steps": 120})


def banded(model, data, **asked):
    return model.predict(
        data.inputs, data.time, data.params, mask=data.mask, **{"interval": 0.9, "check": False} | asked
    )


def inside(model, data, name="u", **asked):
    found = banded(model, data, **asked)
    return (found[f"{name}_lower"] <= data.outputs[name]) & (data.outputs[name] <= found[f"{name}_upper"])


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_bands_hold_their_share_of_fresh_values_and_fields(model, squares, level):
    """The promise is for the mean over calibration sets."""
    test, models = squares(2000, 1), [fo.calibrate(model, squares(200, seed)) for seed in range(10, 16)]
    values = [inside(each, test, interval=level).mean() for each in models]
    fields = [inside(each, test, interval=level, whole_field=True).all(axis=1).mean() for each in models]
    np.testing.assert_allclose([np.mean(values), np.mean(fields)], level, atol=0.03)


def test_bands_vary_and_beat_a_constant_one(model, squares):
    found = banded(model, test := squares(2000, 1))
    half = found["u_upper"] - found["u"]
    assert half.std(axis=0).min() > 0
    assert half.std(axis=1).min() > 0
    assert half.mean() < np.quantile(np.abs(found["u"] - test.outputs["u"]), inside(model, test).mean())


def test_bands_are_narrow_where_the_network_has_learned(model, squares):
    """Calibration makes even an untrained model's bands hold, but only by making them as wide as the term nu a²."""
    found = banded(model, test := squares(200, 1))
    nonlinear = test.outputs["u"] - test.inputs["a"]
    assert np.mean(found["u_upper"] - found["u"]) < 0.25 * nonlinear.std()


def test_the_whole_field_band_is_the_conformal_order_statistic(model, squares):
    """Of n calibration runs, exactly ceil(level (n + 1)) lie within it."""
    runs = squares(29, 2)
    found = banded(fo.calibrate(model, runs), runs, interval=0.8, whole_field=True)
    scores = (np.abs(runs.outputs["u"] - found["u"]) / (found["u_upper"] - found["u"])).max(axis=1)
    assert np.sort(scores)[24 - 1] == pytest.approx(1, abs=1e-4)
    assert model.bands.runs == 300


@pytest.mark.parametrize("change", [lambda a: 4 * a, lambda a: a + np.sin(np.arange(16) * np.pi * 5 / 8)])
def test_bands_widen_on_unlike_inputs(model, squares, change):
    usual = squares(50, 3)
    unlike = fo.Dataset(usual.grid, {"a": change(usual.inputs["a"])}, params=usual.params)
    before, after = (np.mean((found := banded(model, each))["u_upper"] - found["u_lower"]) for each in (usual, unlike))
    assert after > 2 * before


def test_bands_widen_beyond_the_parameters_range(model, squares):
    inputs = squares(50, 3).inputs
    usual, beyond = (model.predict(inputs, params={"nu": nu}, interval=0.9, check=False) for nu in (0.5, 1.0))
    assert np.mean(beyond["u_upper"] - beyond["u"]) > 2 * np.mean(usual["u_upper"] - usual["u"])


def test_bands_are_saved_and_follow_the_grid(model, squares, tmp_path):
    model.save(tmp_path / "model")
    loaded, data = fo.load(tmp_path / "model"), squares(5, 4)
    found = banded(model, data)
    for name, values in banded(loaded, data).items():
        np.testing.assert_array_equal(values, found[name])
    np.testing.assert_array_equal(found["u"], model.predict(data.inputs, params=data.params, check=False)["u"])
    np.testing.assert_allclose(banded(loaded, squares(5, 4, 32))["u_upper"][:, ::2], found["u_upper"], atol=0.05)
    np.testing.assert_allclose(banded(loaded, data, at=[[0.25]])["u_lower"][:, 0], found["u_lower"][:, 4], atol=1e-5)


def test_bands_are_differentiable(model, squares):
    a = torch.tensor(squares(2, 4).inputs["a"], requires_grad=True)
    found = model.predict({"a": a}, params={"nu": 0.3}, interval=0.9, check=False)
    (found["u_upper"] - found["u_lower"]).sum().backward()
    assert a.grad.isfinite().all()
    assert a.grad.any()


@pytest.mark.parametrize("method", ["laplace", "ensemble"])
def test_an_exact_linear_part_has_bands_too(method, tmp_path):
    model = fo.fit_with_uncertainty(rod.runs(700, 5, points=32), method=method, calibration=300, progress=False)
    model.save(tmp_path / "model")
    assert model.operator.network is None
    assert inside(fo.load(tmp_path / "model"), rod.runs(1000, 6, points=32)).mean() == pytest.approx(0.9, abs=0.04)


def test_masks_vectors_frames_and_offsets(smooth_fields, tiny):
    grid, times = fo.Grid(x=fo.Axis(8), y=fo.Axis(9)), np.array([0.1, 0.4])
    mask = np.add(*grid.mesh()) > 0.3

    def runs(samples, seed):
        a = smooth_fields(grid, samples, seed)
        v = np.stack([np.tanh(a), 1e3 * a**2], axis=-1)[:, None] * times[:, None, None, None]
        v[:, :, ~mask] = np.nan
        return fo.Dataset(grid, {"a": a}, {"v": v, "p": 300 + v[..., 0].astype(float)}, times, mask=mask)

    model, test = fo.fit_with_uncertainty(runs(200, 0), calibration=150, **tiny), runs(200, 1)
    assert model.summary["uncertainty"]["runs"] == 150  # runs, not frames
    np.testing.assert_allclose(inside(model, test, "v")[:, :, mask].mean(axis=(0, 1, 2)), 0.9, atol=0.04)
    figures = fo.evaluate(model, test).figures["bands"]["p"]
    assert figures["held"] == pytest.approx(inside(model, test, "p")[:, :, mask].mean())


@pytest.mark.parametrize("kind", NETWORKS)
def test_every_kind_of_network_gets_bands(kind, smooth_fields, tiny):
    grid = fo.Grid(x=fo.Axis(24))
    data = fo.Dataset(grid, {"a": (a := smooth_fields(grid, 1550))}, {"u": np.tanh(2 * a)})
    model = fo.fit_with_uncertainty(subset(data, range(550)), kind, calibration=500, **tiny)
    assert inside(model, subset(data, range(550, 1550))).mean() == pytest.approx(0.9, abs=0.05)


def test_too_few_runs_are_refused_with_the_number_needed(model, squares, tiny):
    with pytest.raises(fo.InputError, match="at least 198 runs, 99 of them for calibration, and there are 100"):
        fo.fit_with_uncertainty(squares(100, 0), interval=0.99, **tiny)
    with pytest.raises(fo.InputError, match="at least 999 calibration runs"):
        banded(model, squares(1, 0), interval=0.999)
    with pytest.raises(fo.InputError, match="at least 9 calibration runs, not 8"):
        fo.calibrate(model, squares(8, 0))
    for level in (90, 0, 1.0, float("nan")):
        with pytest.raises(fo.InputError, match="share of true values"):
            banded(model, squares(1, 0), interval=level)


def test_commands(command, squares):
    fo.write(squares(60, 0), "runs.npz")
    fo.write(squares(30, 1), "test.npz")
    train = "train runs.npz --steps 3 --width 8 --depth 1 --modes 3"
    assert "Add --uncertainty" in command(f"{train} --method ensemble --out plain")[1]
    assert command(f"{train} --out plain")[0] == 0
    assert "--uncertainty" in command("predict plain test.npz --interval 0.9 --out u.npz")[1]
    assert "calibrated on 12 runs" in command(f"{train} --uncertainty --out model")[1]
    assert "at least 19 calibration runs" in command("predict model test.npz --interval 0.95 --out u.npz")[1]
    assert command("calibrate model test.npz --interval 0.95 --out better")[0] == 0
    assert command("predict better test.npz --interval 0.95 --out u.npz")[0] == 0
    with np.load("u.npz") as found, np.load("test.npz") as truth:
        held = np.mean((found["u_lower"] <= truth["u"]) & (truth["u"] <= found["u_upper"]))
    assert held >= 0.95
    said = command("evaluate better test.npz --json --report report.html")[1]
    counted = json.JSONDecoder().raw_decode(said)[0]["bands"]["u"]["held"]
    assert counted == pytest.approx(held, abs=1.5 / 480)  # the calibration value that sets the band is on its edge
    assert "The 95% band of u holds" in Path("report.html").read_text("utf-8")
