import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.batch import Batch
from fourierop.physics.envelope import Envelope
from fourierop.physics.residual import Fields
from fourierop.physics.stencils import evaluate, evaluate_often
from fourierop.schema import Schema, Variable
from fourierop.support import Support

AXES = {
    "ends": lambda n: fo.Axis(n, -1, 2),
    "centres": lambda n: fo.Axis(n, -1, 2, placement="centres"),
    "uneven": lambda n: fo.Axis.at(-1 + 3 * np.sinh(np.linspace(0, 1, n)) / np.sinh(1)),
}


def schema_of(grid, *inputs, **more):
    field = {role: Variable(role, Support.everywhere(grid)) for role in ("input", "output")}
    return Schema(dict.fromkeys(inputs, field["input"]), {"u": field["output"]}, **more)


def given(grid, function, time=None):
    """The `Fields` of a model that is an exact function of the time and the coordinates."""
    mesh = [torch.tensor(x)[..., None] for x in grid.mesh()]
    batch = Batch(schema_of(grid, time=True), grid, {}, {}, torch.tensor(time or [0.0], dtype=torch.float64)[:, None])
    return Fields(lambda batch: batch._replace(outputs={"u": function(batch.spread(batch.time), *mesh)}), batch, 1e-3)


def test_stencils_do_not_wrap_round_at_walls():
    f = given(fo.Grid(x=fo.Axis(17, boundary="dirichlet")), lambda t, x: x**2 + t)
    np.testing.assert_allclose(f.d("u", x=2), 2, atol=1e-9)


@pytest.mark.parametrize("kind", AXES)
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_derivatives_are_of_fourth_order_up_to_the_walls(kind, order):
    errors = []
    for points in (49, 97):
        f = given(fo.Grid(x=AXES[kind](points)), lambda t, x: (x + t).exp())
        errors.append((f.d("u", x=order) - f["u"]).abs().max())
    assert np.log2(float(errors[0] / errors[1])) > 3.7


@pytest.mark.parametrize("placement", ["left", "ends", "centres"])
@pytest.mark.parametrize("points", [15, 16, 600])
def test_periodic_derivatives_are_exact(placement, points):
    f = given(fo.Grid(x=fo.Axis(points, 1, 5, "periodic", placement)), lambda t, x: (3 * np.pi * x + 1 + t).sin())
    np.testing.assert_allclose(f.d("u", x=1), 3 * np.pi * (3 * np.pi * f["x"] + 1).cos(), atol=1e-9)
    np.testing.assert_allclose(f.d("u", x=2), -9 * np.pi**2 * f["u"], atol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_the_kept_matrix_equals_the_direct_evaluation(seed):
    rng = np.random.default_rng(seed)
    points, boundary = rng.integers(8, 30), ["periodic", "free"][seed % 2]
    uneven = fo.Axis.at(np.sort(rng.random(points)), boundary, (0, 1))
    axis = uneven if seed < 4 else fo.Axis(points, boundary=boundary, placement=["ends", "centres"][seed // 6])
    values, at = torch.tensor(rng.normal(size=(2, points, 3))), rng.random(5)
    for order in range(3):
        torch.testing.assert_close(
            evaluate_often(values, 1, axis, tuple(at), order), evaluate(values, 1, axis, at, order)
        )


def test_time_and_mixed_derivatives_and_those_of_expressions():
    grid = fo.Grid(x=fo.Axis(9), y=fo.Axis(8, boundary="periodic"))
    f = given(grid, lambda t, x, y: (2 * t).exp() * x**2 * (2 * np.pi * y).cos(), time=[0.1, 0.5])
    u, x = f["u"], f["x"]
    torch.testing.assert_close(f.d("u", t=1), 2 * u, atol=1e-5, rtol=0)
    torch.testing.assert_close(f.d("u", t=2, y=2), -16 * np.pi**2 * u, atol=1e-3, rtol=0)
    torch.testing.assert_close(f.d(u * x, x=1), 3 * u)
    torch.testing.assert_close(f.at(t=0)["u"] * (2 * f["t"]).exp(), u)


def test_a_residual_leaves_out_dirichlet_walls_and_takes_conditions():
    grid = fo.Grid(x=fo.Axis(9, boundary=("dirichlet", "neumann")))
    batch = Batch(schema_of(grid, "q"), grid, {"q": torch.tensor(grid["x"].nodes).view(1, 1, -1, 1)}, {})
    physics = fo.Physics(lambda f: [f["u"], f.d("u", x=1)[:, -1]])
    inside, flux = physics.evaluate(lambda batch: batch._replace(outputs={"u": batch.inputs["q"] ** 2}), batch, 0)
    np.testing.assert_allclose(inside[0], grid["x"].nodes[1:] ** 2)
    np.testing.assert_allclose(flux, [[2]])


@pytest.mark.parametrize(("history", "ahead", "forced"), [(1, 1, True), (2, 1, True), (2, 3, False)])
def test_a_steppers_residual_is_of_second_order_in_its_step(history, ahead, forced):
    """u = exp(t) sin(2πx) solves u_t = u_xx − u² + q."""
    grid, sizes = fo.Grid(x=fo.Axis(8, boundary="periodic")), []
    whole, wave = Support.everywhere(grid), torch.tensor(np.sin(2 * np.pi * grid["x"].nodes))[:, None]
    inputs = {"u": Variable("input", whole, reads=history)}
    inputs |= {"q": Variable("input", whole, timing="frames", reads=history + 1)} if forced else {}
    schema = Schema(inputs, {"u": Variable("output", whole, timing="frames")}, history=history, ahead=ahead)

    def source(u):
        return (1 + 4 * np.pi**2) * u + u**2

    def residual(f):
        q = f["q"] if forced else source(f["t"].exp() * (2 * np.pi * f["x"]).sin())
        return f.d("u", t=1) - f.d("u", x=2) + f["u"] ** 2 - q

    for step in (0.02, 0.01):
        t = torch.tensor([[0.0], [0.5]]) + step * torch.arange(history + ahead, dtype=torch.float64)
        u = t.exp()[..., None, None] * wave
        states = {"u": u[:, :history]} | ({"q": source(u)} if forced else {})
        (found,) = fo.Physics(residual).evaluate(lambda b: b, Batch(schema, grid, states, {"u": u[:, history:]}, t), 0)
        sizes.append(float(found.norm()))
    assert np.log2(sizes[0] / sizes[1]) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("twice", "reach"), [(False, 3), (True, 4)])
def test_cells_whose_stencil_touches_a_mask_have_no_weight(twice, reach):
    grid = fo.Grid(x=fo.Axis(32, boundary="periodic"))
    mask = (torch.arange(32) != 1).view(1, 1, -1, 1)
    wave = torch.tensor(np.sin(2 * np.pi * grid["x"].nodes)).view(mask.shape)
    u = torch.where(mask, wave, np.nan).requires_grad_()
    physics = fo.Physics(lambda f: 1 + f["u"] + (f.d(f.d("u", x=1), x=1) if twice else f.d("u", x=2)) / (4 * np.pi**2))
    (found,) = physics.evaluate(lambda b: b, Batch(schema_of(grid, "q"), grid, {"q": wave}, {"u": u}, None, mask), 0)
    clear = np.abs((np.arange(32) - 1 + 16) % 32 - 16) > reach
    np.testing.assert_allclose(found.detach()[0], clear / clear.mean() ** 0.5, atol=2e-4)
    assert torch.autograd.grad(found.square().sum(), u)[0].isfinite().all()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f: f["v"], "Choose from: t, x, u"),
        (lambda f: f.d("u", z=1), "Unknown axis"),
        (lambda f: f.d("u", x=0.5), "whole number"),
        (lambda f: f.d("u", x=4), "more than 4 points"),
        (lambda f: f.d(f["u"], t=1), "by its name"),
    ],
)
def test_mistakes_in_a_residual_are_named(use, message):
    with pytest.raises(fo.InputError, match=message):
        use(given(fo.Grid(x=fo.Axis(4)), lambda t, x: x + t))


@pytest.mark.parametrize(
    ("coarse", "fine", "k"), [((16, 16), (32, 32), 1), ((15,) * 3, (30,) * 3, 7), ((15, 16), (17, 31), 7)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_resampling_does_not_alias(coarse, fine, k, sign):
    grids = [
        fo.Grid(**{name: fo.Axis(n, boundary="periodic") for name, n in zip("xyz", s, strict=False)})
        for s in (coarse, fine)
    ]
    waves = [np.cos(2 * np.pi * k * (grid.mesh()[-1] + sign * grid.mesh()[0]))[None] for grid in grids]
    np.testing.assert_allclose(fo.resample(waves[0], *grids), waves[1], atol=1e-12)
    np.testing.assert_allclose(fo.resample(waves[1], *grids[::-1]), waves[0], atol=1e-12)


def test_resampling_at_points_is_exact_for_cubics_and_waves():
    grid = fo.Grid(x=AXES["uneven"](9), y=fo.Axis(8, boundary="periodic"), z=fo.Axis(5, placement="centres"))

    def field(x, y, z):
        return np.stack([x**3 * np.sin(4 * np.pi * y), x * z**2], axis=-1)[None]

    points = np.random.default_rng(0).uniform([-1, -3, 0], [2, 3, 1], (20, 3))
    np.testing.assert_allclose(fo.resample(field(*grid.mesh()), grid, points), field(*points.T), atol=1e-11)
    with pytest.raises(fo.InputError, match="outside the domain"):
        fo.resample(field(*grid.mesh()), grid, [[2.5, 0, 0]])
    with pytest.raises(fo.InputError, match="axes x, y, z"):
        fo.resample(field(*grid.mesh()), grid, fo.Grid(y=grid["y"], x=grid["x"], z=grid["z"]))


def test_an_envelope_is_arithmetic():
    x = torch.linspace(0, 1, 5, dtype=torch.float64)
    torch.testing.assert_close(
        Envelope("-x^2 * sin(pi * x) / 2 + 1", ["x"])({"x": x}), 1 - x**2 * (np.pi * x).sin() / 2
    )


@pytest.mark.parametrize("text", ["print(x)", "x.real", "y", "x if x else 1", "'a'", "x +", "", "x\0", "-" * 501, abs])
def test_an_envelope_is_nothing_else(text):
    with pytest.raises(fo.InputError, match="envelope"):
        Envelope(text, ["x"])
