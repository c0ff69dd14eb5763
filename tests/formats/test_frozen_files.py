"""Files that a release wrote open whole, and give what they gave then. freeze.py made them."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import fourierop as fo
from fourierop.models import NETWORKS
from fourierop.surrogate.storage import VERSION

HERE = Path(__file__).parent
VERSIONS = [HERE / f"version{number}" for number in range(1, VERSION + 1)]
freeze = runpy.run_path(str(HERE / "freeze.py"))
answer = freeze["answer"]


def short(path):
    return str(path.relative_to(HERE))


def assert_answers(model, path, tolerance):
    stored = dict(np.load(path.with_suffix(".npz")))
    found = answer(model, stored)
    assert {f"outputs/{key}" for key in found} == {key for key in stored if key.startswith("outputs/")}
    for key, values in found.items():
        wanted = stored[f"outputs/{key}"]
        np.testing.assert_allclose(values, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def test_the_newest_version_holds_every_kind_of_network():
    assert set(NETWORKS) <= {path.stem for path in VERSIONS[-1].glob("*.safetensors")}


@pytest.mark.parametrize("path", sorted(HERE.glob("version*/*.safetensors")), ids=short)
def test_a_model_predicts_what_it_did(path):
    assert_answers(fo.load(path), path, 2e-5)


@pytest.mark.parametrize("path", sorted(HERE.glob("version*/jobs/*.safetensors")), ids=short)
def test_a_model_answers_its_stored_runs_as_it_did(path):
    found = freeze["answer_runs"](fo.load(path), fo.read(path.with_suffix(".h5")))
    stored = dict(np.load(path.with_suffix(".npz")))
    assert found.keys() == stored.keys()
    for name, wanted in stored.items():
        np.testing.assert_allclose(found[name], wanted, rtol=0, atol=2e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("folder", VERSIONS, ids=short)
def test_a_checkpoint_resumes_with_its_own_recipe(folder, tmp_path):
    path = shutil.copy(folder / "half.checkpoint", tmp_path)
    assert fo.load(path).summary["steps"] == 6
    model = fo.fit(fo.read(folder / "runs.npz"), steps=12, checkpoint=path, resume=True, device="cpu", progress=False)
    assert model.summary["steps"] == 12
    assert model.summary["recipe"]["width"] == 4
    assert_answers(
        model, folder / "resumed", 1e-2
    )  # another processor rounds otherwise, and the optimiser amplifies that


@pytest.mark.parametrize("folder", VERSIONS, ids=short)
@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_generated_data_describes_itself(folder, suffix):
    data, plain = fo.read(folder / f"generated.{suffix}"), np.load(folder / "generated.npz")
    assert isinstance(data, fo.Trajectories)
    assert data.grid == fo.Grid(x=fo.Axis(8, boundary="periodic"))
    assert tuple(data.symmetries) == ("shift x", "mirror x, negate u")
    np.testing.assert_allclose(data.time, np.broadcast_to([0, 0.05, 0.1], data.time.shape))
    np.testing.assert_array_equal(data.outputs["u"], plain["u"])
    np.testing.assert_array_equal(data.params["viscosity"], plain["viscosity"])
