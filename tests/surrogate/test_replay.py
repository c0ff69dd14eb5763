import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fourierop.batch import Batch
from fourierop.schema import Schema

import fourierop as fo
from fourierop.models import NETWORKS
from fourierop.surrogate.replay import RECORD_AFTER, Replay

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")
GRID = fo.Grid(x=fo.Axis(16, boundary="dirichlet"), y=fo.Axis(16, boundary="periodic"))
COUNT = RECORD_AFTER + 4


def one_by_one(model, a, t):
    return np.concatenate([model.predict({"a": a[i, None]}, t[i])["u"] for i in range(len(a))])


def assert_replays_rightly(model, a, t):
    passes = []
    with model.operator.register_forward_hook(lambda *_: passes.append(1)):
        found = one_by_one(model, a, t)
    assert len(passes) <= RECORD_AFTER  # the later answers came from a recording
    np.testing.assert_allclose(found, model.predict({"a": a}, t)["u"], atol=2e-5)


@pytest.fixture
def case(tiny_fit, smooth_fields):
    a, t = smooth_fields(GRID, COUNT), np.linspace(0, 1, COUNT)
    mask = np.arange(256).reshape(16, 16) != 50
    data = fo.Dataset(GRID, {"a": a + 1}, {"u": 1 + np.tanh(a)}, t, mask=mask, walls={"u": "a"})
    return tiny_fit(data, linear=True), a + 1, t


@pytest.mark.parametrize("kind", NETWORKS)
def test_repeated_calls_equal_one_batch_for_every_model(tiny_fit, smooth_fields, kind):
    grid = fo.Grid(x=GRID["x"]) if kind == "laplace" else GRID
    a, t = smooth_fields(grid, COUNT), np.linspace(0, 1, COUNT)
    model = tiny_fit(fo.Dataset(grid, {"a": a}, {"u": np.tanh(a)}, t), kind)
    assert_replays_rightly(model, a, t)


def test_a_recording_follows_changes_of_the_model(case):
    model, a, t = case
    network = model.operator.network
    for change in (
        lambda: network.output.bias.data.add_(1),
        lambda: setattr(network, "output", torch.nn.Linear(network.output.in_features, 1)),
        lambda: setattr(network.hidden.weight, "data", -network.hidden.weight.data),
        model.operator.double,
        lambda: setattr(model.operator, "linear", None),
    ):
        one_by_one(model, a, t)
        assert model._replay._recording is not None
        change()
        assert_replays_rightly(model, a, t)


def test_copies_threads_and_notices_are_not_disturbed(case):
    model, a, t = case
    expected = one_by_one(model, a, t)
    other = copy.deepcopy(model)
    other.operator.network.output.bias.add_(1)
    assert_replays_rightly(other, a, t)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: one_by_one(model, a, t), range(3)):
            np.testing.assert_allclose(found, expected, atol=2e-5)
    with pytest.warns(fo.ExtrapolationWarning, match="unfamiliar"):
        model.predict({"a": 1 + np.cos(14 * np.pi * GRID.mesh()[1], dtype=np.float32)[None]}, 0.5)


def test_steps_that_depend_on_the_values_are_not_recorded():
    replay, module = Replay(), torch.nn.Linear(1, 1)
    passes = []

    def folded(query):
        passes.append(1)
        return {"u": query.time if query.time[0] > 0 else -query.time}

    with torch.no_grad():
        found = [replay(folded, module, Batch(Schema({}, {}), GRID, {}, {}, torch.tensor([t])))["u"] for t in [1.0] * COUNT + [-2.0]]
    assert found[-1] == 2
    assert len(passes) == len(found) + 1  # one more, for the attempt to record
