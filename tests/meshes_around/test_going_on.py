"""Fine-tuning and active learning on meshes."""

import sys

import numpy as np
import pytest

import fourierop as fo
from fourierop.data.subsets import joined
from fourierop.training import finetuning

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")


def test_fine_tuning_learns_new_shapes_and_warns_of_those_left_out(banded, ellipses):
    new, test = ellipses.runs(16, 4, 0.35, 0.5), ellipses.runs(6, 5, 0.37, 0.48)
    tuned = fo.fit(new, banded, steps=100, progress=False)
    assert fo.evaluate(tuned, test).error < 0.3 * fo.evaluate(banded, test).error
    with pytest.warns(fo.ExtrapolationWarning, match="unfamiliar shape"):
        tuned.predict(ellipses.one(0.9, 0.9))
    both = fo.fit(joined([ellipses.runs(70, 0), new]), banded, steps=2, progress=False)
    assert not fo.evaluate(both, joined([ellipses.runs(3, 6, 0.7, 0.9), test])).figures["warnings"]


def test_old_parameters_are_rehearsed_on_familiar_shapes(ellipses, monkeypatch):
    def runs(count, seed, low, high):
        meshes, loads = ellipses.meshes(count, seed), np.random.default_rng(seed + 50).uniform(low, high, count)
        u = [np.sin(load) * ellipses.solved(mesh)["u"] for mesh, load in zip(meshes, loads, strict=True)]
        return fo.Dataset(meshes, outputs={"u": u}, params={"load": loads})

    old = fo.fit(runs(24, 0, 0.5, 1.5), steps=100, **ellipses.small)
    tuned, test = fo.fit(runs(10, 1, 2.2, 2.8), old, steps=60, progress=False), runs(6, 2, 0.5, 1.5)
    monkeypatch.setattr(finetuning, "rehearsal_for", lambda old, job: None)
    forgetful = fo.fit(runs(10, 1, 2.2, 2.8), old, steps=60, progress=False)
    assert fo.evaluate(tuned, test).error < 0.4 * fo.evaluate(forgetful, test).error


def test_an_unfamiliar_mesh_is_ranked_first(banded, ellipses):
    assert fo.rank(banded, [*ellipses.meshes(6, 7), ellipses.one(0.3, 0.9)], 2)[0] == 6


def test_a_solver_gets_each_mesh_once(ellipses, tmp_path):
    asked = []

    def solver(case):
        asked.append(case["mesh"])
        return {name: ellipses.solved(case["mesh"])[name] for name in ("u", "on_cells", "area")}

    for _ in range(2):
        model = fo.explore(ellipses.meshes(14, 8), solver, tmp_path, runs=10, steps=6, **ellipses.small)
    assert len(set(asked)) == len(asked) == 10
    assert model.predict(asked[0])["on_cells"].shape == (1, asked[0].cell_count)
    assert all(member.schema.enclosure == model.schema.enclosure for member in model.bands.spread.members)


def test_a_command_gets_the_mesh_as_arrays(ellipses):
    code = "import numpy as n, sys; n.savez(sys.argv[2], x=n.load(sys.argv[1])['mesh.points'][:, 0])"
    mesh = ellipses.one(1, 1)
    answer = fo.Command([sys.executable, "-c", code, "{input}", "{output}"])({"mesh": mesh})
    np.testing.assert_array_equal(answer["x"], mesh.points[:, 0])
