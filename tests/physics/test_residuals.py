import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.batch import Batch
from fourierop.training.blending import blended

GRID = fo.Grid(x=fo.Axis(12))


@pytest.fixture(scope="module")
def decay(smooth_fields):
    """u' = −u², recorded up to t = 0.3."""
    start, t = 1.5 + 0.5 * np.tanh(smooth_fields(GRID, 12)), np.linspace(0, 0.3, 4)
    return fo.Dataset(GRID, {"u0": start}, {"u": 1 / (1 / start[:, None] + t[:, None])}, t)


def test_a_residual_carries_a_nonlinear_equation_beyond_the_record(tiny_fit, decay):
    physics = fo.Physics(lambda f: f.d("u", t=1) + f["u"] ** 2, times=(0, 1), batch=8)
    exact = 1 / (1 / decay.inputs["u0"] + 0.9)
    alone, both = (tiny_fit(decay, steps=150, physics=each, linear=False) for each in (None, physics))
    with pytest.warns(fo.ExtrapolationWarning, match="'time' is 0.9"):
        missed = np.abs(alone.predict(decay.inputs, 0.9)["u"] / exact - 1).mean()
    assert np.abs(both.predict(decay.inputs, 0.9)["u"] / exact - 1).mean() < min(0.02, missed / 5)


@pytest.mark.filterwarnings("error::fourierop.errors.ExtrapolationWarning")
def test_unsolved_cases_widen_the_range_of_a_parameter(tiny_fit):
    p, x = np.linspace(1, 1.2, 6), GRID["x"].nodes
    data = fo.Dataset(GRID, outputs={"u": np.sqrt(p[:, None] + x)}, params={"p": p})
    cases = fo.Dataset(GRID, params={"p": np.linspace(1, 4, 30)})
    model = tiny_fit(data, steps=150, physics=fo.Physics(lambda f: f["u"] ** 2 - f["p"] - f["x"], cases=cases))
    np.testing.assert_allclose(model.predict(params={"p": 3.5})["u"][0], np.sqrt(3.5 + x), rtol=0.02)


def driven(smooth_fields, runs, seed):
    """u' = p(t) − u², solved exactly over each interval."""
    p = np.random.default_rng(seed).uniform(0.5, 4, (runs, 3))
    frames = [1.2 + np.tanh(smooth_fields(GRID, runs, seed))]
    for root in np.sqrt(p).T[..., None]:
        frames.append(root * (frames[-1] + root * np.tanh(0.15 * root)) / (root + frames[-1] * np.tanh(0.15 * root)))
    return fo.Trajectories(GRID, {"u": np.stack(frames, 1)}, 0.15 * np.arange(4), {"p": p})


def test_a_residual_helps_a_stepper_with_few_runs(tiny_fit, smooth_fields):
    data, test = driven(smooth_fields, 4, 0), driven(smooth_fields, 20, 1)
    physics = fo.Physics(lambda f: f.d("u", t=1) + f["u"] ** 2 - f["p"], batch=16)
    models = (tiny_fit(data, steps=150, physics=each) for each in (None, physics))
    alone, both = (np.abs(m.rollout(test, 3, check=False)["u"] - test.outputs["u"][:, 1:]).mean() for m in models)
    assert both < 0.7 * alone
    for residual, said in [(lambda f: f.d("u", t=2), "velocity"), (lambda f: f.at(t=0)["u"], "no `at`")]:
        with pytest.raises(fo.InputError, match=said):
            tiny_fit(data, physics=fo.Physics(residual))


def test_a_residual_helps_within_a_mask(tiny_fit):
    """u u' = p / 2 before a hole, in which the data is NaN."""
    x, mask = GRID["x"].nodes, np.arange(12) < 10

    def exact(p):
        return np.where(mask, np.sqrt(1 + np.outer(p, x)), np.nan)

    data = fo.Dataset(GRID, outputs={"u": exact(p := np.linspace(1, 1.2, 6))}, params={"p": p}, mask=mask)
    cases = fo.Dataset(GRID, params={"p": np.linspace(1, 4, 30)}, mask=mask)
    physics = fo.Physics(lambda f: [f["u"] * f.d("u", x=1) - f["p"] / 2, f["u"][:, 0] - 1], cases=cases)
    models = (tiny_fit(data, steps=150, physics=each) for each in (None, physics))
    alone, both = (np.nanmean(np.abs(m.predict(params={"p": 3.5}, check=False)["u"] - exact(3.5))) for m in models)
    assert both < min(0.03, alone / 2)
    with pytest.raises(fo.InputError, match="would enforce nothing"):
        tiny_fit(data, physics=fo.Physics(lambda f: f["u"].mean(dim=1) - 1))


@pytest.mark.parametrize("seed", range(4))
def test_blended_cases_are_new_but_keep_ranges_and_linear_constraints(seed):
    rng = np.random.default_rng(seed)
    a = torch.tensor(np.float32(rng.lognormal(size=(10, 12))))
    a[:, -1] = 0
    new = blended(Batch(None, GRID, {"a": a, "wall": a[:, 0].double()}, {}), rng, torch.tensor)
    assert torch.cdist(new.inputs["a"][:5], a).min() > 0.1
    assert 0 <= new.inputs["a"].min() <= new.inputs["a"].max() <= a.max()
    assert (new.inputs["a"][:, -1] == 0).all()
    np.testing.assert_allclose(new.inputs["wall"], new.inputs["a"][:, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fo.Physics("u_t = u_xx"), "is a function"),
        (lambda: fo.Physics(abs, times=1), "first, last"),
        (lambda: fo.Physics(abs, weight=0), "above zero"),
        (lambda: fo.Physics(lambda f: f["u"].sum()), "samples on its first axis"),
        (lambda: fo.Physics(lambda f: (-f["u"]).log()), "NaN or infinite"),
        (lambda: fo.Physics(lambda f: f["u"], cases=fo.Dataset(GRID, {"a": np.ones((3, 12))})), "same grid, inputs"),
    ],
)
def test_unusable_physics_is_refused(tiny_fit, decay, make, message):
    with pytest.raises(fo.InputError, match=message):
        tiny_fit(decay, physics=make())
