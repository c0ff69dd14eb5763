"""Each variant's own layer, against mathematics."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

import fourierop as fo
from fourierop.bases import BASES
from fourierop.layers.causal import Poles, propagators
from fourierop.layers.modes import Pairing, Plan
from fourierop.layers.spectral import mix
from fourierop.models import NETWORKS
from fourierop.models.factorized import AxisWeights
from fourierop.models.network import Seen
from fourierop.training import coefficients, loss
from fourierop.training.examples import Examples


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def count(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_axis_weights_are_a_product_over_the_axes():
    pairing = Pairing([3, 2, 4], [True, False, True])
    weights, amplitudes = AxisWeights(pairing, 2), torch.randn(pairing.wavevectors, 2, 5, 2)
    one, (a, b, c) = torch.eye(2), (torch.complex(each.weight, each.imaginary) for each in weights.factors)
    waves = itertools.product(range(3), range(2), range(4), range(2))
    full = torch.stack([(one + a[2 * i + sign]) @ (one + b[j]) @ (one + c[k]) - one for i, j, k, sign in waves])
    torch.testing.assert_close(weights(amplitudes), mix(amplitudes, full.real, full.imag))


@pytest.mark.parametrize("boundary", ["periodic", "dirichlet"])
def test_factorized_has_a_tenth_of_the_weights_in_3d(boundary):
    grid = fo.Grid(**dict.fromkeys("xyz", fo.Axis(16, boundary=boundary)))
    assert count(NETWORKS["factorized"](grid, 1, 1, 8, width=16)) < 0.1 * count(fo.FNO(grid, 1, 1, 8, width=16))


@pytest.mark.parametrize(("kind", "shift"), [("factorized", (3, 5)), ("u-shaped", (4, 6))])
def test_shifts_commute_on_periodic_axes(kind, shift):
    grid = fo.Grid(x=fo.Axis(16, boundary="periodic"), y=fo.Axis(18, boundary="periodic"))
    model, x = NETWORKS[kind](grid, 1, 1, modes=3, width=4), torch.randn(2, 16, 18, 1)
    torch.testing.assert_close(model(x.roll(shift, (1, 2))), model(x).roll(shift, (1, 2)))


AXES = [
    fo.Axis(300),
    fo.Axis(17),
    fo.Axis(2),
    fo.Axis(40, placement="centres"),
    fo.Axis.at(np.linspace(0, 1, 290) ** 2),
]


@pytest.mark.parametrize("axis", AXES)
def test_poles_solve_their_equation(axis):
    layer, u, t = Poles(3, 1).double(), np.cos(9 * axis.unit), axis.unit
    mu = torch.complex(*layer.poles()).detach().numpy()

    def rate(time, x):
        return mu * x + np.interp(time, t, u)

    states = solve_ivp(rate, (0, 1), np.zeros(3, complex), t_eval=t, rtol=1e-8, atol=1e-10).y
    exact = (layer.residues().detach().numpy()[:, 0, 0] @ states).real
    ours = layer(torch.tensor(u)[None, :, None], axis, propagators(layer.poles(), axis)).detach().numpy().ravel()
    assert np.abs(ours - exact).max() < 1e-3 * np.abs(exact).max()


@pytest.mark.parametrize("axis", AXES)
def test_later_input_never_changes_earlier_output(axis):
    model = NETWORKS["laplace"](fo.Grid(t=axis), 1, 2, modes=4, width=4, depth=2, scalars=1)
    x, scalars = torch.randn(2, axis.points, 1), torch.randn(2, 1)
    for cut in {1, axis.points // 2, axis.points - 1}:
        changed = torch.cat([x[:, :cut], x[:, cut:] + 100], dim=1)
        before, after = model(x, scalars), model(changed, scalars)
        assert torch.equal(before[:, :cut], after[:, :cut])
        assert not torch.equal(before[:, cut], after[:, cut])


def test_a_fitted_laplace_model_is_causal_though_the_data_is_not():
    a = np.random.default_rng(0).standard_normal((80, 3)) @ np.cos(np.outer([1, 2, 3], np.linspace(0, np.pi, 128)))
    data = fo.Dataset(fo.Grid(t=fo.Axis(128)), {"a": a}, {"u": a[:, ::-1]})
    surrogate = fo.fit(data, "laplace", steps=5, recipe=fo.Recipe(modes=4, width=4), progress=False)
    before, after = (surrogate.predict({"a": x}, check=False)["u"] for x in (a, a + (np.arange(128) >= 70)))
    np.testing.assert_array_equal(before[:, :70], after[:, :70])


def test_one_pole_recovers_the_decay_from_data():
    """y' + 5y = x from rest."""
    axis, s = fo.Axis(64), 2j * np.arange(8)[:, None]
    x, y = np.exp(s * axis.unit), (np.exp(s * axis.unit) - np.exp(-5 * axis.unit)) / (s + 5)
    x, y = (torch.tensor(np.vstack([values.real, values.imag]))[..., None] for values in (x, y))
    layer = Poles(1, 1).double()
    search = torch.optim.LBFGS(layer.parameters(), max_iter=150, line_search_fn="strong_wolfe")

    def miss():
        layer.zero_grad()
        (value := 100 * (layer(x, axis, propagators(layer.poles(), axis)) - y).square().sum()).backward()
        return value

    search.step(miss)
    t = torch.linspace(0, 1, 50).double()
    kernel = (layer.residues()[0, 0, 0] * (torch.complex(*layer.poles()) * t).exp()).real
    assert (kernel - (-5 * t).exp()).abs().max() < 0.01


def test_the_blend_is_orthonormal_nested_and_holds_sines():
    x, w = np.polynomial.legendre.leggauss(400)
    x, blend = (x + 1) / 2, BASES["blend"]
    functions, sine = blend.functions(x, 60), np.sin(7 * np.pi * x)
    np.testing.assert_allclose(functions.T * w / 2 @ functions, np.eye(60), atol=1e-6)
    np.testing.assert_allclose(blend.functions(x, 20), functions[:, :20], atol=1e-6)
    assert np.abs(functions @ (functions.T @ (sine * w / 2)) - sine).max() < 1e-4


def test_a_learned_basis_starts_as_the_functions_of_the_data_on_any_grid():
    def waves(points):
        return torch.sin(math.pi * torch.linspace(0, 1, points) * torch.tensor([[1.0], [2], [3]]))

    fields = (torch.randn(50, 3) @ waves(40))[..., None]
    seen, grid = Seen(["a"], False, fields, fields), fo.Grid(x=fo.Axis(40))
    model = NETWORKS["learned-basis"].sized(grid, 1, 1, 0, seen, modes=6, width=4, basis="blend")
    fine = waves(131)[..., None]
    plan = model.modes.on(grid, fine, [131])
    kept = model.pairing.gather(plan.analyse(fine))
    assert kept[3:].abs().max() < 1e-3
    assert (plan.synthesise(model.pairing.scatter(kept)) - fine).abs().max() < 2e-3


def two_outputs(grid, **more):
    rng = np.random.default_rng(0)
    a, window = rng.standard_normal((12, *grid.shape)), np.sin(np.pi * grid.mesh()[1])
    outputs = {"u": (a + a**2) * window, "v": 40 + np.stack([a, a**3], -1) * window[..., None]}
    return fo.Dataset(grid, {"a": a}, outputs, rng.random(12), **more)


@pytest.mark.parametrize(("kind", "linear"), [("relative", False), ("mse", True)])
def test_the_loss_on_coefficients_equals_that_on_the_grid(kind, linear):
    grid = fo.Grid(x=fo.Axis.at(np.linspace(0, 1, 9) ** 1.2), y=fo.Axis(11, boundary="dirichlet"))
    data, recipe = two_outputs(grid, walls={"v": 40}), fo.Recipe(modes=4, width=4, depth=2, linear=linear)
    operator = fo.fit(data, "transform-once", steps=3, recipe=recipe, progress=False).operator.requires_grad_()
    example = Examples(data, data.schema, torch.device("cpu")).take(np.arange(5))
    assert coefficients.suffice(operator, example)
    short = coefficients.errors(operator, example, kind)
    long = loss.errors(operator, example, loss.predictions(operator, example), kind).float()
    torch.testing.assert_close(short, long)
    ours, plain = (torch.autograd.grad(errors.sum(), operator.network.output.weight)[0] for errors in (short, long))
    torch.testing.assert_close(ours, plain, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("masked", [False, True])
def test_transform_once_trains_without_synthesis_unless_masked(masked, monkeypatch):
    calls, synthesise = [], Plan.synthesise
    monkeypatch.setattr(Plan, "synthesise", lambda *given: calls.append(torch.is_grad_enabled()) or synthesise(*given))
    grid = fo.Grid(x=fo.Axis(8), y=fo.Axis(9))
    data = two_outputs(grid, mask=grid.mesh()[0] < 0.7 if masked else None)
    fo.fit(data, "transform-once", steps=3, recipe=fo.Recipe(width=4, linear=False), progress=False)
    assert sum(calls) == 3 * masked
