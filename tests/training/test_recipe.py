"""What the default recipe does beyond plain gradient steps."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.training import coarsening, loss
from fourierop.training.discovery import discover
from fourierop.training.examples import Examples
from fourierop.training.soap import Soap

CPU = torch.device("cpu")
ROD = fo.Grid(x=fo.Axis(33, boundary="dirichlet"))
K = np.arange(1, 4)
SINES = np.sin(np.pi * np.outer(K, ROD["x"].nodes))


def relative(guess, truth):
    return np.linalg.norm(guess - truth) / np.linalg.norm(truth)


def test_without_rotation_the_optimiser_is_adamw():
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(3, 4), (3, 4), (5, 2, 2)]]
    theirs = [p.detach().clone().requires_grad_() for p in ours]
    soap, adam = Soap(ours, 0.1, rotate=False), torch.optim.AdamW(theirs, 0.01, weight_decay=0.1, foreach=False)
    for _ in range(10):
        adam.zero_grad()
        sum(p.sin().square().sum() for p in ours + theirs).backward()
        soap.step(0.01)
        adam.step()
    torch.testing.assert_close(ours, theirs)


def test_rotation_solves_an_ill_conditioned_problem_that_adam_does_not():
    torch.manual_seed(0)
    x = torch.randn(64, 8) * torch.logspace(0, -2.5, 8) @ torch.linalg.qr(torch.randn(8, 8))[0]
    wanted = torch.randn(8, 8)

    def distance(rotate):
        weight = torch.zeros(8, 8, requires_grad=True)
        optimiser = Soap([weight], 0.0, rotate)
        for step in range(300):
            (x @ (weight - wanted)).square().mean().backward()
            optimiser.step(0.1 * (1 - step / 300))
        return (weight - wanted).norm().item()

    assert distance(rotate=True) < 0.1 * distance(rotate=False)


@pytest.mark.parametrize(
    ("source", "found"), [(0, ["negate a u", "mirror x"]), (1, ["mirror x"]), (ROD["x"].nodes, [])]
)
def test_only_true_symmetries_are_found(source, found):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(400, 3)) @ SINES
    u = a + SINES[0] * source
    data = fo.Dataset(ROD, {"a": a}, {"u": u + 0.02 * rng.normal(size=(400, 3)) @ SINES})
    model = fo.fit(data, steps=1, recipe=fo.Recipe(width=4, depth=1, linear=True), progress=False, device="cpu")
    with torch.no_grad():
        assert discover(model.operator, Examples(data, data.schema, CPU), np.arange(96)) == found


def test_fit_trains_with_the_symmetries_that_it_finds(tiny_fit, smooth_fields):
    grid = fo.Grid(x=fo.Axis(16, boundary="periodic"))
    a = smooth_fields(grid, 200)
    data = fo.Dataset(grid, {"a": a}, {"u": a + 0.3 * a**2})
    options = {"steps": 150, "linear": False, "validation": 0.4}
    assert tiny_fit(data, **options).summary["symmetries_found"] == ["mirror x"]
    assert tiny_fit(data, **options, find_symmetries=False).summary["symmetries_found"] == []


def test_a_residual_carries_the_linear_part_beyond_the_record(tiny_fit):
    start, record = np.random.default_rng(0).normal(size=(30, 3)), np.linspace(0, 0.2, 5)
    motion = start[:, None] * np.cos(np.pi * np.outer([*record, 0.5], K)) @ SINES
    data = fo.Dataset(ROD, {"u0": start @ SINES}, {"u": motion[:, :-1]}, time=record)
    physics = fo.Physics(lambda f: f.d("u", t=2) - f.d("u", x=2), times=(0, 0.5))
    model = tiny_fit(data, physics=physics, from_rest=True, steps=1)
    assert model.summary["linear_used"]
    assert relative(model.predict({"u0": start @ SINES}, time=0.5)["u"], motion[:, -1]) < 0.01


def test_a_linear_part_that_cannot_obey_the_residual_is_left_out(tiny_fit):
    a = np.random.default_rng(0).normal(size=(30, 3)) @ SINES
    physics = fo.Physics(lambda f: f["u"] - f["a"] ** 2)
    assert not tiny_fit(fo.Dataset(ROD, {"a": a}, {"u": a}), physics=physics).summary["linear_used"]


def test_noise_on_decayed_samples_does_not_spoil_the_linear_part(tiny_fit):
    rng = np.random.default_rng(0)
    start, t = rng.normal(size=(600, 3)), 0.6 * rng.random(600)
    u = start * np.exp(-np.outer(t, (np.pi * K) ** 2)) @ SINES
    data = fo.Dataset(ROD, {"u0": start @ SINES}, {"u": u + 0.01 * u.std() * rng.normal(size=u.shape)}, time=t)
    guess = tiny_fit(data, steps=1).predict({"u0": start @ SINES}, time=0.05)["u"]
    assert relative(guess, start * np.exp(-0.05 * (np.pi * K) ** 2) @ SINES) < 0.01


@pytest.mark.parametrize("boundary", ["periodic", "dirichlet", "neumann"])
def test_a_coarse_grid_holds_the_same_smooth_functions(tiny_fit, smooth_fields, boundary):
    grid = fo.Grid(x=fo.Axis(200, boundary=boundary))
    data = fo.Dataset(grid, {"a": smooth_fields(grid, 8)}, {"u": smooth_fields(grid, 8, seed=1)})
    operator = tiny_fit(data, steps=1).operator
    coarse = coarsening.coarse_grid(data, operator.network)
    example = coarsening.coarsened(Examples(data, data.schema, CPU).take(np.arange(8)), coarse, operator)
    assert coarse.size <= 100
    assert relative(example.outputs["u"].squeeze().numpy(), smooth_fields(coarse, 8, seed=1)) < 1e-4
    assert relative(example.inputs["a"].squeeze().numpy(), smooth_fields(coarse, 8)) < 0.01


def test_rough_outputs_keep_their_grid():
    grid = fo.Grid(x=fo.Axis(200, boundary="periodic"))
    a = np.random.default_rng(0).normal(size=(8, 200))
    assert coarsening.coarse_grid(fo.Dataset(grid, {"a": a}, {"u": np.tanh(a)}), fo.FNO(grid, 1, 1, 4)) is None


def test_the_error_of_slopes_grows_with_the_wavenumber(tiny_fit):
    grid = fo.Grid(x=fo.Axis(256, boundary="periodic"))
    u, ripple = (np.tile(np.sin(2 * np.pi * k * grid["x"].nodes), (4, 1)) for k in (1, 5))
    data = fo.Dataset(grid, {"a": u}, {"u": u})
    example = Examples(data, data.schema, CPU).take(np.arange(4))
    guess = torch.tensor(u + 0.1 * ripple).view_as(example.outputs["u"])
    errors = loss.slope_errors(tiny_fit(data, steps=1).operator, example, {"u": guess})
    np.testing.assert_allclose(errors, 0.1 * 10 * np.pi / np.hypot(1, 2 * np.pi), rtol=0.02)


def test_slopes_are_left_out_where_the_outputs_jump(tiny_fit, smooth_fields):
    grid = fo.Grid(x=fo.Axis(64, boundary="neumann"))
    a = smooth_fields(grid, 10)
    chosen = [tiny_fit(fo.Dataset(grid, {"a": a}, {"u": u})).summary["recipe"]["slopes"] for u in (a, np.sign(a))]
    assert chosen == [1, 0]
