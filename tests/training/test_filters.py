"""Local filters of the input fields, and when `fit` uses them."""

import math

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.layers.filters import filtered, orders

AXES = [
    fo.Axis(12, boundary="periodic"),
    fo.Axis(9, 0, 3, boundary="dirichlet"),
    fo.Axis(7, placement="centres"),
    fo.Axis.at(np.linspace(0, 1, 11) ** 1.3),
]
SQUARE = fo.Grid(x=fo.Axis(32), y=fo.Axis(32, boundary="periodic"))


@pytest.mark.parametrize("ndim", [1, 2, 3, 4])
def test_a_wave_is_damped_and_differenced_as_the_formula_says(ndim):
    grid, widths, k = fo.Grid(**dict(zip("xyzw", AXES[:ndim], strict=False))), (0.05, 0.12), 2 * np.pi
    phases = np.meshgrid(*(k * axis.unit + 0.4 * axis.periodic for axis in grid), indexing="ij")
    wave, sizes = math.prod(map(np.cos, phases)), np.array([[1.0, -2.0], [3.0, 0.5]])  # by sample and channel

    def along(phase, order, h):
        factors = np.cos(phase), -2 * np.sin(k * h) * np.sin(phase), 4 * (np.cos(k * h) - 1) * np.cos(phase)
        return np.exp(-((k * h) ** 2) / 2) * factors[order]

    each = [math.prod(map(along, phases, order, [h] * ndim)) for h in widths for order in orders(ndim)]
    found = filtered(torch.tensor(np.einsum("sc,...->s...c", sizes, wave)), grid, widths)
    wanted = np.einsum("sc,...f->s...cf", sizes, np.stack(each, -1))
    np.testing.assert_allclose(found, wanted.reshape(found.shape), atol=1e-9)


def test_they_give_a_network_detail_that_its_modes_lack(tiny_fit):
    def runs(points, seed):
        grid, k = fo.Grid(x=fo.Axis(points, boundary="periodic")), np.arange(4, 7)
        rng = np.random.default_rng(seed)
        phases = 2 * np.pi * (k[:, None] * grid["x"].unit + rng.random((60, 3, 1)))
        return fo.Dataset(grid, {"a": np.cos(phases).sum(1)}, {"u": np.tanh(np.sin(phases).sum(1))})

    def error(filters):
        options = {"linear": False, "gaussian_process": False, "find_symmetries": False, "slopes": 0}
        model, finer = tiny_fit(runs(32, 0), steps=80, filters=filters, **options), runs(64, 1)
        truth = finer.outputs["u"][:]
        return np.linalg.norm(model.predict(finer, check=False)["u"] - truth) / np.linalg.norm(truth)

    assert error([0.03]) < 0.3 * error([])


@pytest.fixture(scope="module")
def phases(smooth_fields, tiny_fit):
    level = smooth_fields(SQUARE, 12)
    data = fo.Dataset(SQUARE, {"a": np.sign(level)}, {"u": np.tanh(level)})
    return data, tiny_fit(data, linear=False, gaussian_process=False)


def test_inputs_with_jumps_get_them_and_smooth_ones_do_not(phases, tiny_fit):
    data, model = phases
    assert model.summary["recipe"]["filters"] == model.operator.encoder.filters == [1 / 32, 2.4 / 32]
    smooth = fo.Dataset(SQUARE, {"a": data.outputs["u"][:]}, {"u": data.inputs["a"][:]})
    assert tiny_fit(smooth, gaussian_process=False).summary["recipe"]["filters"] == []


def test_a_network_of_ones_own_keeps_its_channels(phases):
    model = fo.fit(phases[0], fo.FNO(SQUARE, 1, 1, 3, 4, 1), steps=1, progress=False, device="cpu")
    assert model.operator.encoder.filters == model.summary["recipe"]["filters"] == []


def test_they_are_saved_exported_and_kept_in_fine_tuning(phases, tmp_path):
    data, model = phases
    assert model.operator.uses_network
    given = {"a": np.float32(data.inputs["a"][:3])}
    wanted = model.predict(given)["u"]
    model.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(fo.load(tmp_path / "model.safetensors").predict(given)["u"], wanted)
    exported = fo.to_program(model).module()({"a": torch.tensor(given["a"])})["u"]
    np.testing.assert_allclose(exported, wanted, atol=1e-4)
    tuned = fo.fit(data, model, steps=1, progress=False, device="cpu")
    assert tuned.summary["recipe"]["filters"] == tuned.operator.encoder.filters == model.operator.encoder.filters


def test_bad_widths_and_models_that_take_none_are_refused(data, tiny_fit):
    for bad in (0.02, [0], [3], [math.nan]):
        with pytest.raises(fo.InputError, match="share of an axis"):
            fo.Recipe(filters=bad)
    with pytest.raises(fo.InputError, match="takes no filters"):
        tiny_fit(data, "kernel", filters=[0.1])
