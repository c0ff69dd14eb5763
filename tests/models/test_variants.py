"""What every kind of network promises."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.models import NETWORKS

KINDS = [kind for kind in NETWORKS if kind != "fno"]
SMALL = {"modes": 6, "width": 8, "depth": 2}


def runs(samples, points, seed=0):
    """u = exp(−30 ν t) a + 2 ∫₀ˣ a, which is causal in x and so within reach of every kind."""
    grid, rng = fo.Grid(x=fo.Axis(points)), np.random.default_rng(seed)
    k, start = np.pi * np.arange(3), rng.standard_normal((samples, 3))
    time, nu = rng.uniform(0, 0.1, samples), rng.uniform(0.2, 0.4, samples)
    waves = np.cos(np.outer(k, grid["x"].nodes))
    integrals = grid["x"].nodes * np.sinc(np.outer(k / np.pi, grid["x"].nodes))
    u = np.exp(-30 * nu * time)[:, None] * (start @ waves) + 2 * start @ integrals
    return fo.Dataset(grid, {"a": start @ waves}, {"u": u}, time, {"nu": nu})


def answer(surrogate, data):
    return surrogate.predict(data.inputs, data.time, data.params, check=False)["u"]


def gap(a, b):
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def network(kind, grid, scalars=0):
    torch.manual_seed(0)
    basis = {"basis": [NETWORKS[kind].basis_for(axis) for axis in grid]} if NETWORKS[kind].takes_basis else {}
    model = NETWORKS[kind](grid, 2, 3, modes=3, width=8, depth=2, scalars=scalars, **basis).double()
    with torch.no_grad():  # some weights start at zero, and would hide those before them
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model


@pytest.fixture(scope="module", params=KINDS)
def trained(request):
    recipe = fo.Recipe(**SMALL, linear=False, batch=16)
    return fo.fit(runs(120, 33), request.param, steps=120, recipe=recipe, progress=False)


def test_learns_and_holds_on_a_finer_grid(trained):
    coarse, fine = runs(20, 33, seed=1), runs(20, 97, seed=1)
    assert gap(answer(trained, coarse), coarse.outputs["u"]) < 0.25
    assert gap(answer(trained, fine)[:, ::3], answer(trained, coarse)) < 0.01


def test_reloads(trained, tmp_path):
    trained.save(tmp_path / "model.safetensors")
    loaded, data = fo.load(tmp_path / "model.safetensors"), runs(3, 40, seed=1)
    assert loaded.operator.network.kind == trained.summary["model"]
    np.testing.assert_array_equal(answer(loaded, data), answer(trained, data))


def test_exports_with_time_and_parameters(trained, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    data = runs(3, 33, seed=1)
    fo.to_onnx(trained, tmp_path / "model.onnx")
    given = {name: np.float32(values) for name, values in (data.inputs | data.params | {"time": data.time}).items()}
    (exported,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, given)
    assert gap(exported, answer(trained, data)) < 1e-4


GRIDS = {
    "uneven": fo.Grid(x=fo.Axis.at(np.linspace(0, 1, 21) ** 1.3)),
    "channel": fo.Grid(x=fo.Axis(17, boundary="periodic"), y=fo.Axis(12, boundary="dirichlet")),
    "box": fo.Grid(x=fo.Axis(9, boundary="periodic"), y=fo.Axis(8), z=fo.Axis(8, boundary="periodic")),
}


@pytest.mark.parametrize(("kind", "name"), [(k, g) for k in KINDS for g in GRIDS if k != "laplace" or g == "uneven"])
def test_every_weight_counts_and_samples_stay_apart(kind, name):
    grid = GRIDS[name]
    model = network(kind, grid, scalars=2)
    x, scalars = torch.randn(3, *grid.shape, 2).double().requires_grad_(), torch.randn(3, 2).double().requires_grad_()
    y = model(x, scalars)
    assert y.shape == (3, *grid.shape, 3)
    torch.testing.assert_close(model(x[1:2], scalars[1:2]), y[1:2])
    gradients = torch.autograd.grad(y[0].flatten(0, -2)[-1].sum(), [x, scalars, *model.parameters()])
    assert all(gradient.abs().max() > 0 for gradient in gradients)
    assert gradients[0][0].flatten(0, -2)[grid.size // 2].abs().max() > 0  # a distant point is heard


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_alone_suffice(kind):
    grid, p = fo.Grid(x=fo.Axis(12)), np.linspace(1, 2, 8)
    data = fo.Dataset(grid, outputs={"u": np.outer(p, grid["x"].nodes)}, params={"p": p})
    surrogate = fo.fit(data, kind, steps=2, recipe=fo.Recipe(width=4, depth=1, linear=False), progress=False)
    assert np.ptp(surrogate.predict(params={"p": 1.5})["u"]) > 0


@pytest.mark.parametrize("kind", KINDS)
def test_bfloat16_is_close(kind):
    model, x = network(kind, GRIDS["uneven"], scalars=1).float(), torch.randn(2, 21, 2)
    with torch.autocast("cpu", torch.bfloat16):
        rough = model(x, torch.ones(2, 1))
    rough.sum().backward()
    assert gap(rough.float().detach(), model(x, torch.ones(2, 1)).detach()) < 0.05


@pytest.mark.parametrize(
    ("kind", "grid", "recipe", "message"),
    [
        ("laplace", fo.Grid(x=fo.Axis(8), y=fo.Axis(8)), {}, "one axis"),
        ("laplace", fo.Grid(x=fo.Axis(8, boundary="periodic")), {}, "not periodic"),
        ("laplace", fo.Grid(x=fo.Axis(8)), {"linear": True}, "linear part"),
        ("laplace", fo.Grid(x=fo.Axis(8)), {"basis": "sine"}, "no basis"),
        ("u-shaped", fo.Grid(**dict.fromkeys("xyzw", fo.Axis(4))), {}, "factorized"),
        ("transform-once", fo.Grid(x=fo.Axis(8)), {"basis": "mixed"}, "one basis"),
        ("learned-basis", fo.Grid(x=fo.Axis(8)), {"basis": "mixed"}, "one basis"),
        ("kernel", fo.Grid(point=fo.Axis(8)), {}, "coordinates"),
        ("fno", fo.Grid(point=fo.Axis(8)), {}, "coordinates as inputs"),
    ],
)
def test_unsound_choices_are_refused(kind, grid, recipe, message):
    a = np.random.default_rng(0).standard_normal((6, *grid.shape))
    with pytest.raises(fo.InputError, match=message):
        fo.fit(fo.Dataset(grid, {"a": a}, {"u": a**2}), kind, steps=1, recipe=fo.Recipe(**recipe), progress=False)
