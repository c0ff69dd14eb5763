"""Variables on a face, on some axes or as numbers; complex fields; and runs at several resolutions."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.batch import Batch, inward, outward
from fourierop.data.subsets import joined, subset
from fourierop.physics import norms
from fourierop.schema import Schema, Variable
from fourierop.support import Support
from fourierop.surrogate.decoder import head

SMALL = fo.Recipe(width=8, depth=2, modes=5)
NETWORK = fo.Recipe(width=16, depth=2, modes=5, linear=False)


def relative(guess, truth):
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth)


def plate(runs, seed, points=(12, 10), ends="free"):
    """Laplace's equation below a profile at y = 0, made nonlinear by u = sinh(harmonic)."""
    grid = fo.Grid(x=fo.Axis(points[0], boundary="neumann"), y=fo.Axis(points[1], boundary=(ends, "free")))
    (x, y), k = grid.mesh(), np.pi * np.arange(3)[:, None, None]
    u = np.sinh(np.tensordot(np.random.default_rng(seed).uniform(-1, 1, (runs, 3)), np.cos(k * x) * np.exp(-k * y), 1))
    outputs = {
        "u": u,
        "top": u[:, :, -1],
        "mean": u.transpose(0, 2, 1) @ grid["x"].weights,
        "energy": (u**2 * grid.weights()).sum((1, 2)),
    }
    return grid, {"wall": u[:, :, 0]}, outputs


DECLARED = {"face": {"wall": "y:start", "top": "y:stop"}, "axes": {"mean": "sample,y"}}


@pytest.fixture(scope="module")
def model():
    return fo.fit(fo.Dataset(*plate(150, 0), **DECLARED), steps=500, recipe=NETWORK, progress=False)


def test_each_support_is_learned_and_holds_on_a_finer_grid(model, tmp_path):
    model.save(tmp_path / "model")
    grid, inputs, outputs = plate(20, 1, (23, 19))
    found = fo.load(tmp_path / "model").predict(inputs, grid=grid, check=False)
    for name, truth in outputs.items():
        assert found[name].shape == truth.shape
        assert relative(found[name], truth) < 0.06, name


def test_points_are_projected_onto_each_support(model):
    grid, inputs, _ = plate(2, 1)
    whole = model.predict(inputs, check=False)
    found = model.predict(inputs, at=[[grid["x"].nodes[3], grid["y"].nodes[5]]], check=False)
    for name, index in {"u": (3, 5), "top": (3,), "mean": (5,)}.items():
        np.testing.assert_allclose(found[name][:, 0], whole[name][:, *index], atol=1e-6)
    np.testing.assert_array_equal(found["energy"], whole["energy"])


def test_an_export_keeps_each_shape(model):
    _, inputs, _ = plate(3, 1)
    found = fo.to_program(model).module()({"wall": torch.tensor(inputs["wall"], dtype=torch.float32)})
    for name, values in model.predict(inputs, check=False).items():
        np.testing.assert_allclose(found[name].detach(), values, atol=1e-5)


def test_a_profile_is_its_wall_exactly():
    grid, inputs, outputs = plate(20, 0, ends="dirichlet")
    data = fo.Dataset(grid, inputs, {"u": outputs["u"]}, face={"wall": "y:start"}, walls={"u": "wall"})
    new = plate(3, 1, (31, 10))[1]
    u = fo.fit(data, steps=3, recipe=SMALL, progress=False).predict(new, check=False)["u"]
    np.testing.assert_allclose(u[:, :, 0], new["wall"], atol=1e-12)
    with pytest.raises(fo.InputError, match="sits on the face y:stop"):
        fo.fit(fo.Dataset(grid, inputs, {"u": outputs["u"]}, face={"wall": "y:stop"}, walls={"u": "wall"}), steps=1)


def test_a_symmetry_may_not_move_a_face():
    fo.fit(fo.Dataset(*plate(8, 0), **DECLARED, symmetries="mirror x"), steps=2, recipe=SMALL, progress=False)
    with pytest.raises(fo.InputError, match="would move 'wall' off its face"):
        fo.fit(fo.Dataset(*plate(8, 0), **DECLARED, symmetries="mirror y"), steps=1)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({}, "give its `axes` or its `face`"),
        ({**DECLARED, "face": {"wall": "y:bottom"}}, "as in 'y:start'"),
        ({**DECLARED, "axes": {"mean": "sample,x"}}, r"asks for \(sample, 12\)"),
        ({**DECLARED, "axes": {"mean": "sample,y", "u": "sample,y,x"}}, "in the grid's order"),
        ({**DECLARED, "face": {"flux": "y:start"}}, "Unknown array 'flux'"),
    ],
)
def test_a_support_is_never_guessed(declared, message):
    with pytest.raises(fo.InputError, match=message):
        fo.Dataset(*plate(4, 0), **declared)


def test_as_many_frames_as_points_are_still_frames():
    grid, u = fo.Grid(x=fo.Axis(16)), np.ones((5, 16, 16))
    assert fo.Dataset(grid, {"q": u}, {"u": u}, np.arange(16)).schema.inputs["q"].timing == "frames"
    grid, u = fo.Grid(x=fo.Axis(3)), np.ones((5, 3, 3))
    with pytest.raises(fo.InputError, match="both a vector field and frames"):
        fo.Dataset(grid, {"q": u}, {"u": u}, np.arange(3))


@pytest.mark.parametrize("along", [(True, True), (True, False), (False, True), (False, False)])
@pytest.mark.parametrize(("components", "is_complex", "framed"), [(0, False, False), (1, True, False), (3, True, True)])
def test_a_batch_gives_back_what_it_was_given(along, components, is_complex, framed):
    variable = Variable("input", Support(along), components, is_complex)
    dtype = torch.complex64 if is_complex else torch.float32
    values = torch.randn(2, *[4] * framed, *variable.shape((5, 6)), dtype=dtype, generator=torch.manual_seed(0))
    held = inward(variable, values, framed)
    assert held.shape == (2, 4 if framed else 1, 5 if along[0] else 1, 6 if along[1] else 1, variable.channels)
    assert torch.equal(outward(variable, held, framed), values)


def test_heads_and_norms_converge_to_their_integrals():
    misses = []
    for points in (21, 41):
        grid = fo.Grid(x=fo.Axis.at(np.linspace(0, 1, points) ** 1.5), y=fo.Axis(points, placement="centres"))
        batch, (x, y) = Batch(Schema({}, {}), grid, {}, {}), grid.mesh()
        values = torch.tensor(x**2 * (1 + y))[None, None, ..., None]
        face = head(Support.of(grid, face="y:stop"), values, batch)
        np.testing.assert_allclose(face.flatten(), 2 * grid["x"].nodes ** 2, atol=1e-12)
        found = [head(Support.nowhere(grid), values, batch), norms.rms(values, batch), norms.rms(face, batch)]
        misses.append(np.abs([float(each) for each in found] - np.sqrt([1 / 4, 7 / 15, 4 / 5])))
    np.testing.assert_allclose(misses[0] / misses[1], 4, rtol=0.15)


def kerr(runs, seed, points=24):
    """A wave whose phase turns with its own intensity."""
    grid, rng = fo.Grid(x=fo.Axis(points, boundary="periodic")), np.random.default_rng(seed)
    a = rng.uniform(-1, 1, (runs, 3, 2)) @ [0.6, 0.6j] @ np.exp(2j * np.pi * np.outer([-1, 0, 1], grid["x"].nodes))
    return fo.Dataset(grid, {"a": a}, {"u": a * np.exp(0.5j * np.abs(a) ** 2)})


def test_complex_fields_go_in_and_come_out():
    model, test = fo.fit(kerr(150, 0), steps=250, recipe=NETWORK, progress=False), kerr(20, 1)
    found = model.predict(test.inputs, check=False)["u"]
    assert found.dtype == np.complex128
    assert relative(found, test.outputs["u"]) < 0.05 < 0.3 * model.summary["linear_error"]
    assert model.predict({"a": test.inputs["a"].real.astype(np.float32)}, check=False)["u"].dtype == np.complex64


def test_a_real_value_holds_a_complex_wall():
    grid, k = fo.Grid(x=fo.Axis(16, boundary=("dirichlet", "free"))), np.linspace(1, 3, 12)
    data = fo.Dataset(grid, outputs={"u": np.exp(1j * np.outer(k, grid["x"].nodes))}, params={"k": k}, walls={"u": 1})
    assert fo.fit(data, steps=2, recipe=SMALL, progress=False).predict(params={"k": k[3]})["u"][0, 0] == 1


def test_runs_of_several_resolutions_train_together():
    data = joined([kerr(10, 0, 48), kerr(100, 2, 12)])
    assert [grid.shape for grid in data.grids] == [(12,), (48,)]
    assert [data.outputs["u"][run].shape for run in (0, 10)] == [(48,), (12,)]
    np.testing.assert_array_equal(subset(data, [3, 1]).inputs["a"][np.arange(2)], kerr(10, 0, 48).inputs["a"][[3, 1]])
    together, alone = (fo.fit(each, steps=300, recipe=NETWORK, progress=False) for each in (data, kerr(10, 0, 48)))
    test = kerr(30, 1, 48)
    errors = [relative(each.predict(test, check=False)["u"], test.outputs["u"]) for each in (together, alone)]
    assert errors[0] < 0.5 * errors[1]
    assert "on 48" in together.summary["plan"]["resolutions"]["reason"]


def test_one_case_at_two_resolutions_is_one_run():
    data = joined([kerr(6, 0, 48), kerr(30, 0, 24)])
    model = fo.fit(data, steps=1, recipe=SMALL, progress=False)
    assert model.summary["plan"]["validation"]["choice"].endswith("of 30 runs")
