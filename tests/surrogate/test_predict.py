import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.physics.residual import Fields
from fourierop.surrogate import arguments

pytestmark = pytest.mark.filterwarnings("error::fourierop.errors.ExtrapolationWarning")
RING = fo.Grid(x=fo.Axis(16, boundary="periodic"))
ROD = fo.Grid(x=fo.Axis(33, boundary="dirichlet"))


@pytest.fixture(scope="module")
def a(smooth_fields):
    return smooth_fields(ROD, 40)


@pytest.fixture(scope="module")
def model(tiny_fit, a):
    t, nu = np.linspace(0, 1, 4), np.geomspace(1e-3, 1, 40)
    u = np.tanh(a[:, None] * np.exp(-nu[:, None, None] * t[:, None]))
    return tiny_fit(fo.Dataset(ROD, {"a": a}, {"u": u}, t, {"nu": nu}), steps=20)


def ask(model, a, time=0.5, nu=0.1, **options):
    return model.predict({"a": a}, time, {"nu": nu}, **options)["u"]


def test_batches_frames_and_pieces_agree(model, a, monkeypatch):
    times, nu = np.linspace(0, 1, 15).reshape(5, 3), np.linspace(0.1, 1, 5)
    alone = np.array([[ask(model, a[i, None], t, nu[i])[0] for t in times[i]] for i in range(5)])
    for points in (arguments.POINTS, 4 * 33):
        monkeypatch.setattr(arguments, "POINTS", points)
        np.testing.assert_allclose(ask(model, a[:5], times, nu), alone, atol=1e-5)
        np.testing.assert_allclose(ask(model, a[:5], times[:, 1], nu), alone[:, 1], atol=1e-5)
        np.testing.assert_allclose(ask(model, a[:5], times[:1], nu)[0], alone[0], atol=1e-5)
        np.testing.assert_allclose(ask(model, a[:1], times[0], nu[0]), alone[0], atol=1e-5)
        np.testing.assert_allclose(ask(model, torch.tensor(a[:5]), times, nu), alone, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.longdouble),
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.broadcast_to(a, a.shape),
    ],
)
@pytest.mark.parametrize("samples", [1, 3])
def test_any_array_is_taken_and_left_alone(model, a, change, samples):
    given = change(a[:samples].copy())
    np.testing.assert_allclose(ask(model, given), ask(model, a[:samples]), atol=1e-6)
    np.testing.assert_array_equal(given, a[:samples])


def test_tensors_give_true_gradients(model, a):
    double = fo.Surrogate.from_contents(*model.contents())
    double.operator.double()
    given = [torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (a[:1], 0.5, [0.1])]
    assert torch.autograd.gradcheck(lambda *given: ask(double, *given, at=[0.3, 0.71]), given, fast_mode=True)
    with torch.no_grad():
        assert not ask(double, *given).requires_grad


def test_the_derivative_helper_agrees_with_differences_of_the_prediction(model, smooth_fields):
    grid = ROD.resized([257])
    a, t, nu = smooth_fields(grid, 2), torch.full((2,), 0.5).double(), torch.full((2,), 0.1).double()
    [(_, batch)] = model.arguments({"a": a}, t, {"nu": nu}).batches(torch.device("cpu"))
    f = Fields(model.operator, batch, 0.01)
    slope = np.gradient(ask(model, a), grid["x"].nodes, axis=1, edge_order=2)
    np.testing.assert_allclose(f.d("u", x=1), slope, atol=0.01 * np.abs(slope).max())
    np.testing.assert_allclose(f.d("u", t=1), (ask(model, a, 0.51) - ask(model, a, 0.49)) / 0.02, atol=1e-4)


def test_other_grids_and_points_give_the_same_function(model, smooth_fields):
    fine = ROD.resized([513])
    exact = ask(model, smooth_fields(fine, 3))
    uneven = fo.Grid(x=fo.Axis.at(np.linspace(0, 1, 80) ** 1.3, "dirichlet"))
    for grid in (ROD, ROD.resized([50]), uneven, fo.Grid(x=fo.Axis(64, boundary="dirichlet", placement="centres"))):
        a = smooth_fields(grid, 3)
        np.testing.assert_allclose(ask(model, a, grid=grid), fo.resample(exact, fine, grid), atol=5e-3)
        np.testing.assert_allclose(ask(model, a, grid=grid, at=[0.125, 0.5]), exact[:, [64, 256]], atol=5e-3)


def test_more_modes_than_the_grid_carries(tiny_fit, smooth_fields):
    a = smooth_fields(RING, 8)
    data = fo.Dataset(RING, {"a": a}, {"u": 2 * a})
    with pytest.raises(fo.InputError, match=r"at most \d modes, not 32"):
        tiny_fit(data, modes=32)
    a = smooth_fields(RING.resized([6]), 2)
    np.testing.assert_allclose(tiny_fit(data, modes=8).predict({"a": a})["u"], 2 * a, atol=1e-3)


@pytest.mark.parametrize(("mean", "size"), [(1e5, 0.1), (1e12, 1.0), (0, 1e-35), (0, 1e40)])
def test_normalisers_keep_the_signal_on_any_grid(tiny_fit, smooth_fields, mean, size):
    def fields(points, seed):
        a = smooth_fields(fo.Grid(x=RING["x"].resized(points), y=RING["x"].resized(points)), 24, seed).astype(float)
        return {"a": mean + size * a, "fixed": np.full_like(a, 7.3), "none": 0 * a}, mean - 2 * size * a

    inputs, u = fields(16, 0)
    model = tiny_fit(fo.Dataset(fo.Grid(x=RING["x"], y=RING["x"]), inputs, {"u": u}, params={"same": 3}))
    inputs, u = fields(64, 1)
    np.testing.assert_allclose(model.predict(inputs, params={"same": 3})["u"], u, atol=5e-3 * size, rtol=0)


def test_vector_components_have_their_own_scales(tiny_fit, smooth_fields):
    v = np.stack([smooth_fields(RING, 30, 1) * 1e4, smooth_fields(RING, 30, 2) * 1e-4], axis=-1)
    found = tiny_fit(fo.Dataset(RING, {"v": v}, {"w": v[..., ::-1]})).predict({"v": v})["w"]
    np.testing.assert_allclose(found / [1e-4, 1e4], v[..., ::-1] / [1e-4, 1e4], atol=1e-3)


def test_a_periodic_model_commutes_with_shifts(tiny_fit, smooth_fields):
    a = smooth_fields(RING, 30)
    model = tiny_fit(fo.Dataset(RING, {"a": a}, {"u": np.tanh(a)}), position=False)
    shifted = model.predict({"a": np.roll(a, 3, 1)})["u"]
    np.testing.assert_allclose(shifted, np.roll(model.predict({"a": a})["u"], 3, 1), atol=1e-5)


def test_a_stored_periodic_endpoint_is_ordinary_input(tiny_fit, smooth_fields):
    a = smooth_fields(RING, 30)
    closed = np.concatenate([a, a[:, :1]], axis=1)
    u = np.roll(a, 4, 1)[:, np.arange(17) % 16]
    model = tiny_fit(fo.Dataset(RING.resized([17]), {"a": closed}, {"u": u}))
    np.testing.assert_allclose(model.predict({"a": closed})["u"], u, atol=1e-4)
    np.testing.assert_allclose(model.predict({"a": a}, grid=RING)["u"], u[:, :16], atol=1e-4)


def test_an_uneven_grid_finds_an_integral(tiny_fit, smooth_fields):
    grid = fo.Grid(x=fo.Axis.at(np.linspace(0, 1, 40) ** 1.5, "neumann"))
    a, even = smooth_fields(grid, 30), fo.Grid(x=fo.Axis(25, boundary="neumann"))
    means = np.trapezoid(a, grid["x"].nodes)[:, None]
    model = tiny_fit(fo.Dataset(grid, {"a": a}, {"u": a - means}))
    b = smooth_fields(even, 4, 1)
    np.testing.assert_allclose(
        model.predict({"a": b}, grid=even)["u"], b - np.trapezoid(b, dx=1 / 24)[:, None], atol=3e-3
    )
    with pytest.raises(fo.InputError, match="Pass a grid"):
        model.predict({"a": b})


@pytest.mark.parametrize("shared", [True, False])
def test_masked_cells_change_nothing(tiny_fit, smooth_fields, shared):
    a = smooth_fields(RING, 12)
    mask = np.arange(16) > 2 if shared else np.arange(16) > np.arange(12)[:, None] % 4
    found = []
    for junk in (np.nan, 1e30, 0):
        inputs = {"a": np.where(mask, a, junk)}
        model = tiny_fit(fo.Dataset(RING, inputs, {"u": np.where(mask, 300 + a**2, junk)}, mask=mask))
        found.append(model.predict(inputs, mask=None if shared else mask)["u"])
    assert (found[0] == found[1]).all()
    assert (found[0] == found[2]).all()
    assert np.abs(found[0] - 301 * mask).max() < 10
    assert (found[0] * ~mask == 0).all()
    tensor = torch.tensor(np.where(mask, a, np.nan), requires_grad=True)
    model.predict({"a": tensor}, mask=mask)["u"].sum().backward()
    assert tensor.grad.isfinite().all()
    with pytest.raises(fo.InputError, match="needs the mask"):
        model.predict({"a": np.zeros((1, 20))})
    with pytest.raises(fo.InputError, match="must hold 1"):
        model.predict({"a": a}, mask=0.5 * mask)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"a": a * [[1], [30]]}, "'a' is .* in sample 1"),
        (lambda a: {"a": a, "time": [0.5, 1.1]}, "'time' is 1.1 in sample 1, but training saw 0 to 1"),
        (lambda a: {"a": a, "time": [[0.5, 1.1]]}, "'time' is 1.1 in sample 0"),
        (lambda a: {"a": a, "nu": 2}, "'nu' is 2"),
        (lambda a: {"a": a, "nu": 1e-4}, "'nu' is 0.0001"),
        (
            lambda a: {"a": a * [[1], [0]] + [[0], [1]] * np.sin(8 * np.pi * ROD["x"].nodes)},
            "sample 1 has an unfamiliar",
        ),
    ],
)
def test_extrapolation_is_noticed(model, a, change, message):
    with pytest.warns(fo.ExtrapolationWarning, match=message):
        ask(model, **change(a[:2]))
    ask(model, **change(a[:2]), check=False)


def test_novelty_is_the_share_outside_the_span(model, a):
    wave = np.sin(8 * np.pi * ROD["x"].nodes)
    shares = model.novelty({"a": [a[0], 100 * wave, 100 * (wave + np.sin(np.pi * ROD["x"].nodes))]}, 0.5, {"nu": 1})
    np.testing.assert_allclose(shares, [0, 1, 0.5**0.5], atol=2e-3)


@pytest.mark.parametrize(("runs", "waves"), [(12, 3), (40, 10), (40, 60), (200, 60)])
def test_fresh_samples_rarely_warn(tiny_fit, smooth_fields, runs, waves):
    grid, alarms = ROD.resized([64]), 0
    for seed in range(3):
        a = smooth_fields(grid, runs + 100, seed, waves)
        model = tiny_fit(fo.Dataset(grid, {"a": a[:runs]}, {"u": a[:runs]}), steps=1)
        [(_, batch)] = model.arguments({"a": a[runs:]}).batches(torch.device("cpu"))
        alarms += sum(bool(model.coverage.doubts(model.operator, batch.rows(slice(i, i + 1)))) for i in range(100))
    assert alarms <= 2


def test_a_field_of_fixed_levels_has_a_tight_range(tiny_fit, smooth_fields):
    a = np.where(smooth_fields(ROD, 40, waves=12) > 0, 12.0, 3.0)
    model = tiny_fit(fo.Dataset(fo.Grid(x=fo.Axis(33)), {"a": a}, {"u": 1 / a}))
    with pytest.warns(fo.ExtrapolationWarning, match="'a' is 2 in sample 0, but training saw 3 to 12"):
        model.predict({"a": np.where(a[:1] == 3, 2, 12)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, a: ask(m, a[0]), "lone sample"),
        (lambda m, a: ask(m, a[:0]), "differ or are zero"),
        (lambda m, a: ask(m, a, time=[0, 1]), "'a' has 40, 'nu' has 1, 'time' has 2"),
        (lambda m, a: ask(m, a, time=None), "needs a time"),
        (
            lambda m, a: ask(m, np.where(np.arange(40)[:, None] == 7, np.nan, a)),
            "'a' holds NaN or infinity in sample 7",
        ),
        (lambda m, a: ask(m, a, nu=np.inf), "'nu' holds NaN"),
        (lambda m, a: ask(m, a + 0j), "not real numbers"),
        (lambda m, a: ask(m, a, mask=a > 0), "without a mask"),
        (lambda m, a: ask(m, a, at=[1.5]), "outside the domain"),
        (lambda m, a: ask(m, a, grid=fo.Grid(x=fo.Axis(33, 0, 2, "dirichlet"))), "own domain only"),
        (lambda m, a: m.predict({"b": a}, 0.5, {"nu": 1}), "Unknown input 'b'. Choose from: a"),
        (lambda m, a: m.predict({"a": a}, 0.5), "also needs the parameter 'nu'"),
        (lambda m, a: m.predict(a), "by name"),
        (lambda m, a: m.rollout({"a": a}, 3), "does not step"),
    ],
)
def test_bad_arguments_are_named(model, a, call, message):
    with pytest.raises(fo.InputError, match=message):
        call(model, a)


def test_a_prediction_too_large_for_memory_is_refused(model, a, monkeypatch):
    monkeypatch.setattr("fourierop.memory.memory_limit", lambda: 1e6)
    with pytest.raises(fo.InputError, match="fewer samples"):
        ask(model, a, np.zeros((1, 1000)))
    with pytest.raises(fo.InputError, match="coarser inputs"):
        ask(model, np.zeros((1, 1 << 18)))
