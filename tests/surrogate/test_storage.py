import json
import pickle

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

import fourierop as fo
from fourierop.surrogate import storage

GRID = fo.Grid(x=fo.Axis.at(np.linspace(0, 1, 12) ** 1.2, "dirichlet"), y=fo.Axis(6, boundary="periodic"))
NAME = '<b>&"x.y'


@pytest.fixture(scope="module")
def asked(smooth_fields):
    return {NAME: smooth_fields(GRID, 10)}, np.linspace(0, 1, 10), {"T": np.linspace(1e5, 1e5 + 1, 10)}


@pytest.fixture(scope="module")
def model(tiny_fit, asked):
    (a,), wall = asked[0].values(), asked[2]["T"][:, None, None]
    outputs, mask = {"u": wall + np.tanh(a), "v": np.stack([a, -a], -1)}, np.arange(72).reshape(12, 6) != 40
    return tiny_fit(fo.Dataset(GRID, asked[0], outputs, *asked[1:], mask=mask, walls={"u": "T"}), linear=True)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def test_a_loaded_model_is_the_same(model, path, asked):
    state = torch.get_rng_state()
    loaded = fo.load(path)
    assert torch.equal(state, torch.get_rng_state())
    for name, values in model.predict(*asked).items():
        np.testing.assert_array_equal(loaded.predict(*asked)[name], values)
    assert (loaded.summary, loaded.grid, loaded.coverage.limits) == (model.summary, GRID, model.coverage.limits)
    loaded.save(path)
    assert fo.load(path).summary == model.summary


def test_the_header_is_strict_json_with_a_version(path):
    with safetensors.safe_open(path, "np") as file:
        settings = json.loads(file.metadata()["fourierop"], parse_constant=pytest.fail)
        assert {name.split(".")[0] for name in list(file.keys())} == {"model", "baselines", "coverage", "mask"}
    assert settings["version"] == 2
    wall = {"dim": 0, "end": 1, "value": "T", "rank": 0, "parts": [], "boundary": None}
    assert settings["model"]["decoders"]["u"]["walls"][1] == wall


def test_a_failed_write_leaves_the_old_file_whole(model, path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(fo.InputError, match="No space left"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


DAMAGE = {
    "empty": lambda content: b"",
    "cut in the header": lambda content: content[:200],
    "cut in the weights": lambda content: content[:-10],
    "a flipped bit": lambda content: content[:-300] + bytes([content[-300] ^ 1]) + content[-299:],
    "a changed setting": lambda content: content.replace(b"100000", b"200000", 1),
    "swapped weights": lambda content: (
        content.replace(b"pointwise.0", b"pointwise.2")
        .replace(b"pointwise.1", b"pointwise.0")
        .replace(b"pointwise.2", b"pointwise.1")
    ),
    "a pickle": lambda content: pickle.dumps({"weights": [1.0]}),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with pytest.raises(fo.InputError, match="damaged, or not a fourierop model"):
        fo.load(path)


def test_other_files_are_refused(model, path):
    settings, tensors = model.contents()
    storage.write(path, settings | {"version": 3}, tensors)
    with pytest.raises(fo.InputError, match=r"format version 3.*Upgrade"):
        fo.load(path)
    storage.write(path, settings, {name: t for name, t in tensors.items() if "lift" not in name})
    with pytest.raises(fo.InputError, match="damaged"):
        fo.load(path)
    safetensors.torch.save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(fo.InputError, match="not a fourierop model"):
        fo.load(path)
    with pytest.raises(fo.InputError, match="no model file"):
        fo.load(path.parent)


def test_entries_that_a_later_release_adds_are_ignored(model, path, asked):
    settings, tensors = model.contents()
    storage.write(path, settings | {"notes": "new"}, tensors | {"notes.values": torch.ones(2)})
    np.testing.assert_array_equal(fo.load(path).predict(*asked)["u"], model.predict(*asked)["u"])


def test_a_network_of_ones_own_is_saved_as_it_is_or_not_at_all(tiny_fit, smooth_fields, tmp_path):
    class Doubled(fo.FNO):
        def forward(self, *arguments):
            return 2 * super().forward(*arguments)

    a = smooth_fields(GRID, 6)
    data = fo.Dataset(GRID, {"a": a}, {"u": np.tanh(a)})
    model = tiny_fit(data, fo.FNO(GRID, 1, 1, 3, 4, 1).double())
    model.save(tmp_path / "double")
    np.testing.assert_array_equal(fo.load(tmp_path / "double").predict({"a": a})["u"], model.predict({"a": a})["u"])
    with pytest.raises(fo.InputError, match="could not rebuild a Doubled"):
        tiny_fit(data, Doubled(GRID, 1, 1, 3, 4, 1)).save(tmp_path / "subclass")
