import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.physics.stencils import evaluate
from fourierop.training.examples import Examples
from fourierop.training.formulation import schema_for
from fourierop.training.symmetries import Symmetries

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")
RING = fo.Grid(x=fo.Axis(16, boundary="periodic"))
K = np.arange(9)


def evolved(start, factors):
    """Frames whose waves are the start's times `factors`, ([sample,] frame, wave)."""
    return np.fft.irfft(np.fft.rfft(start)[:, None] * factors).astype(np.float32)


def carried(start, t, speed=1.0):
    return evolved(start, np.exp(-np.multiply.outer(np.multiply.outer(speed, t), 1j * K + 0.1 * K**2)))


def error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def test_a_rollout_follows_the_equation_with_a_parameter(tiny_fit, smooth_fields):
    def solved(start, t, c):
        """u_t + u_x = −c u³, along its characteristics."""
        moved = evolved(start, np.exp(-1j * np.outer(t, K)))
        return moved / np.sqrt(1 + 2 * np.multiply.outer(c, t)[..., None] * moved**2)

    t, c = 0.2 * np.arange(6), np.linspace(0.5, 1.5, 60)
    model = tiny_fit(fo.Trajectories(RING, {"u": solved(smooth_fields(RING, 60), t, c)}, t, {"c": c}), steps=200)
    start = smooth_fields(RING.resized([32]), 8, seed=1)
    found = model.rollout({"u": start}, 8, {"c": 0.6})["u"]
    assert error(found[..., ::2], solved(start[:, ::2], 0.2 * np.arange(1, 9), 0.6)) < 0.04
    np.testing.assert_allclose(model.predict({"u": start}, params={"c": 0.6})["u"], found[:, 0])
    with pytest.raises(fo.InputError, match=r"steps by 0\.2 only"):
        model.rollout({"u": start}, 2, {"c": 0.8}, step=0.1)
    with pytest.raises(fo.InputError, match="whole number"):
        model.rollout({"u": start}, 0, {"c": 0.8})


@pytest.mark.parametrize("ahead", [1, 3])
def test_two_frames_of_history_carry_a_wave_equation(tiny_fit, smooth_fields, ahead):
    def waves(seed, frames):
        """A string on springs that are stiffer one way than the other, by leapfrog."""
        u = [start := smooth_fields(RING, 60, seed), start + 0.3 * smooth_fields(RING, 60, seed + 1)]
        while len(u) < frames:
            curvature = np.roll(u[-1], 1, 1) - 2 * u[-1] + np.roll(u[-1], -1, 1)
            u.append(2 * u[-1] - u[-2] + 0.1 * curvature - 0.3 * u[-1] - 0.15 * np.abs(u[-1]))
        return np.stack(u, 1)

    stepping = fo.Stepping(history=2, ahead=ahead, unroll=2)
    model = tiny_fit(fo.Trajectories(RING, {"u": waves(0, 9)}), stepping=stepping, steps=150)
    u = waves(2, 12)
    assert error(model.rollout({"u": u[:, :2]}, 10)["u"], u[:, 2:]) < 0.15
    with pytest.raises(fo.InputError, match=r"not \(sample, 2, x\)"):
        model.rollout({"u": u[:, 0]}, 1)


def test_fields_evolve_together_under_a_fixed_source(tiny_fit, smooth_fields):
    source, u, v = (
        smooth_fields(RING, 60),
        [smooth_fields(RING, 60, 1)],
        [np.stack([smooth_fields(RING, 60, 2)] * 2, -1)],
    )
    for _ in range(5):
        u.append(0.9 * u[-1] + 0.1 * v[-1][..., 0] + 0.2 * source**2)
        v.append(0.8 * v[-1] + [0.1, -0.3] * np.abs(u[-2])[..., None])
    runs = {"u": np.stack(u, 1), "v": np.stack(v, 1)}
    model = tiny_fit(fo.Trajectories(RING, runs, inputs={"source": source}), steps=150)
    for name, found in model.rollout({"u": u[0], "v": v[0], "source": source}, 5).items():
        assert error(found, runs[name][:, 1:]) < 0.1


@pytest.mark.parametrize("uneven", [False, True])
def test_the_step_size_is_an_input(tiny_fit, smooth_fields, uneven):
    t = 0.05 * (np.cumsum(np.linspace(1, 5, 12)) if uneven else np.arange(12))
    data = fo.Trajectories(RING, {"u": carried(smooth_fields(RING, 20), t)}, t)
    model = tiny_fit(data, stepping=fo.Stepping(strides=1 if uneven else 5))
    start = smooth_fields(RING, 2, seed=1)
    for step in (0.07, 0.2):
        np.testing.assert_allclose(
            model.rollout({"u": start}, 4, step=step)["u"], carried(start, step * np.arange(1, 5)), atol=5e-3
        )


@pytest.mark.parametrize(
    ("history", "ahead", "strides", "passes"), [(1, 1, 1, 1), (2, 1, 3, 2), (3, 2, 2, 3), (1, 4, 1, 2)]
)
def test_windows_hold_consecutive_frames_of_one_run(history, ahead, strides, passes):
    labels = 100 * np.arange(3)[:, None] + np.arange(12)
    data = fo.Trajectories(RING, {"u": labels[..., None].repeat(16, -1)}, 0.5 * np.arange(12), {"run": np.arange(3)})
    schema = schema_for(data, fo.Stepping(history=history, ahead=ahead, strides=strides))
    examples = Examples(data, schema, torch.device("cpu"), strides)
    batch = examples.take(np.arange(len(examples.table)), passes)
    window = torch.cat([batch.inputs["u"], batch.outputs["u"]], dim=1)[..., 0, 0]
    gaps = window.diff()
    assert window.shape[1] == history + ahead * passes
    assert (window // 100 == batch.inputs["run"][..., 0, 0]).all()
    assert (gaps == gaps[:, :1]).all()
    assert set(window.flatten().tolist()) == set(labels.flat)
    assert (batch.time.diff() == 0.5 * gaps).all()
    assert schema.time == (strides > 1)


@pytest.mark.parametrize("kind", ["periodic", "masked", "walled"])
def test_an_integral_is_conserved_exactly(tiny_fit, smooth_fields, kind):
    grid = fo.Grid(x=fo.Axis.at(np.linspace(0, 1, 16) ** 1.2, "dirichlet")) if kind == "walled" else RING
    mask = np.arange(16) > (3 if kind == "masked" else -1)
    weights, room = grid.weights() * mask, smooth_fields(grid, 1, waves=1) ** 2
    u = np.tanh(smooth_fields(grid, 60).astype(float)).reshape(15, 4, 16)
    u = u + ((u[:, :1] - u) @ weights)[..., None] * room / (room @ weights)
    data = fo.Trajectories(grid, {"u": np.where(mask, u, np.nan)}, mask=mask if kind == "masked" else None)
    found = tiny_fit(data, stepping=fo.Stepping(conserve="u")).rollout({"u": data.outputs["u"][:, 0]}, 20)["u"]
    np.testing.assert_allclose(found @ weights, np.repeat(u[:, :1] @ weights, 20, 1), atol=1e-12)
    assert kind != "walled" or (found[..., [0, -1]] == 0).all()


def test_masked_cells_do_not_change_a_stepper(tiny_fit, smooth_fields):
    u, mask = np.tanh(carried(smooth_fields(RING, 8), 0.1 * np.arange(5))), np.arange(16) > 2
    found = []
    for junk in (np.nan, 1e6 * u):
        model = tiny_fit(fo.Trajectories(RING, {"u": np.where(mask, u, junk)}, mask=mask))
        found.append(model.rollout({"u": np.where(mask, u, junk)[:, 0]}, 3)["u"])
    np.testing.assert_array_equal(*found)


def test_data_that_loses_its_integral_cannot_conserve_it(tiny_fit, smooth_fields):
    u = evolved(smooth_fields(RING, 10), 0.9 ** np.arange(4)[:, None])
    with pytest.raises(fo.InputError, match="mean changes"):
        tiny_fit(fo.Trajectories(RING, {"u": u}), stepping=fo.Stepping(conserve="u"))


def test_a_rollout_that_blows_up_says_so(tiny_fit, smooth_fields):
    start = smooth_fields(RING, 10)
    model = tiny_fit(fo.Trajectories(RING, {"u": evolved(start, 2.0 ** np.arange(3)[:, None])}))
    with pytest.raises(fo.DivergenceError, match=r"blew up: 'u' .* at step 1\d"):
        model.rollout({"u": start}, 1000)


def test_a_rollout_is_differentiable_and_a_lone_run_trains(tiny_fit, smooth_fields):
    u = carried(smooth_fields(RING, 1), 0.1 * np.arange(40))
    start = torch.tensor(u[:, 0], requires_grad=True)
    found = tiny_fit(fo.Trajectories(RING, {"u": u})).rollout({"u": start}, 3)["u"]
    np.testing.assert_allclose(found.detach(), u[:, 1:4], atol=1e-2)
    assert torch.autograd.grad(found[0, -1, 0], start)[0].abs().sum() > 0.1


def symmetric(text, grid, inputs, outputs, **more):
    """A data set's examples, and their images under one symmetry."""
    data = fo.Dataset(grid, inputs, outputs, **more)
    examples = Examples(data, data.schema, torch.device("cpu"))
    return next(Symmetries([text], grid, examples.schema).each(examples.take(np.arange(len(examples.table)))))


@pytest.mark.parametrize("placement", ["left", "ends", "centres"])
@pytest.mark.parametrize(
    "text", ["mirror x, negate v[0]", "swap x y, swap v[0] v[1]", "shift x -y", "shift y 1/4", "negate v p"]
)
def test_symmetries_turn_a_solution_into_another(smooth_fields, placement, text):
    axis = fo.Axis(8 + (placement == "ends"), boundary="periodic", placement=placement)
    grid = fo.Grid(x=axis, y=axis)

    def gradient(a, p):
        return torch.stack([evaluate(a, dim, axis, axis.nodes, 1) for dim in (1, 2)], -1) * p[:, None, None, None]

    a, p = torch.tensor(smooth_fields(grid, 3)).double(), torch.arange(1.0, 4.0)
    image = symmetric(text, grid, {"a": a}, {"v": gradient(a, p)}, params={"p": p})
    truth = image.outputs["v"][:, 0]
    np.testing.assert_allclose(truth, gradient(image.inputs["a"].squeeze(), image.inputs["p"].flatten()), atol=1e-9)
    assert not np.allclose(truth, gradient(a, p))


def test_a_declared_symmetry_teaches_inputs_that_the_data_lacks(tiny_fit, smooth_fields):
    a = np.abs(smooth_fields(RING, 30))
    errors = []
    for symmetries in ([], ["negate a"]):
        model = tiny_fit(fo.Dataset(RING, {"a": a}, {"u": a**2}, symmetries=symmetries), steps=100)
        errors.append(np.abs(model.predict({"a": -a})["u"] - a**2).mean())
    assert errors[1] < errors[0] / 2


def test_a_coarse_grid_leaves_out_the_symmetries_that_it_lacks():
    fine, coarse = fo.Grid(x=RING["x"], y=RING["x"]), fo.Grid(x=RING["x"].resized(6), y=RING["x"].resized(10))
    a = np.arange(120.0).reshape(2, 6, 10)
    data = fo.Dataset(coarse, {"a": a}, {"u": a})
    examples = Examples(data, data.schema, torch.device("cpu"))
    symmetries = Symmetries(["swap x y", "shift x 1/4, negate a", "negate u"], fine, examples.schema)
    images = [symmetries(examples.take(np.arange(2)), np.random.default_rng(seed)) for seed in range(8)]
    assert all(np.array_equal(image.inputs["a"].squeeze(), a) for image in images)
    assert {float(image.outputs["u"].sum()) for image in images} == {a.sum(), -a.sum()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rotate x", "Cannot read"),
        ("mirror y", "cannot be mirrored"),
        ("swap x y", "cannot be swapped"),
        ("swap a u", "different roles"),
        ("shift y", "periodic axes"),
        ("shift x 1/3", "whole number"),
        ("negate w", "Unknown field"),
    ],
)
def test_unsound_symmetries_are_refused(text, message):
    grid, a = fo.Grid(x=RING["x"], y=fo.Axis(4, placement="left")), np.ones((2, 16, 4))
    with pytest.raises(fo.InputError, match=message):
        symmetric(text, grid, {"a": a}, {"u": a})
