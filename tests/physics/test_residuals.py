import numpy as np
import pytest
import torch
from fourierop.physics.query import Query

import fourierop as fo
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


@pytest.mark.parametrize("seed", range(4))
def test_blended_cases_are_new_but_keep_ranges_and_linear_constraints(seed):
    rng = np.random.default_rng(seed)
    a = torch.tensor(np.float32(rng.lognormal(size=(10, 12))))
    a[:, -1] = 0
    new = blended(Query(GRID, {"a": a}, None, {"wall": a[:, 0].double()}), rng, torch.tensor)
    assert torch.cdist(new.inputs["a"][:5], a).min() > 0.1
    assert 0 <= new.inputs["a"].min() <= new.inputs["a"].max() <= a.max()
    assert (new.inputs["a"][:, -1] == 0).all()
    np.testing.assert_allclose(new.params["wall"], new.inputs["a"][:, 0], atol=1e-5)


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
