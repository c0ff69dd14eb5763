"""Errors, warnings and bands on meshes."""

import warnings

import numpy as np
import pytest

import fourierop as fo
from fourierop.evaluation.training import account

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")


def weights(mesh):
    rim = mesh.points[mesh.boundaries["rim"]]
    sides = np.linalg.norm(rim - np.roll(rim, 1, axis=0), axis=1)
    return {"u": mesh.weights(), "on_cells": mesh.cell_volumes, "radius": sides + np.roll(sides, -1)}


def test_errors_are_weighted_over_each_outputs_own_points(banded, ellipses):
    meshes, data = ellipses.meshes(5, 1), ellipses.runs(5, 1)
    evaluation, found = fo.evaluate(banded, data), banded.predict(data)
    for run, mesh in enumerate(meshes):
        for name, w in weights(mesh).items():
            truth, guess, scores = ellipses.solved(mesh)[name], found[name][run], evaluation.scores[name].metrics
            assert scores["l2"][run, 0] == pytest.approx((w @ (guess - truth) ** 2 / (w @ truth**2)) ** 0.5, rel=1e-3)
            assert scores["peak"][run, 0] == pytest.approx(abs(abs(guess).max() / truth.max() - 1), abs=1e-5)
    assert "61 to 91 nodes" in str(evaluation)
    assert "run_1_" in str(evaluation)
    assert "by_grid" not in evaluation.figures["fields"]["u"]
    assert "linear part's" not in " ".join(account(banded.summary))


def doubts(model, mesh):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(mesh)
    return " ".join(str(each.message) for each in caught)


def test_shapes_like_the_training_ones_rarely_warn(banded, ellipses):
    assert sum(bool(doubts(banded, mesh)) for mesh in ellipses.meshes(60, 2)) < 3
    assert not doubts(banded, ellipses.one(0.8, 0.7, 12))


def test_other_shapes_warn_by_name(banded, ellipses, tmp_path):
    banded.save(tmp_path / "model")
    model, usual = fo.load(tmp_path / "model"), ellipses.one(0.8, 0.8, 5, "odd.vtu")
    x, y = usual.points.T
    holed = fo.Mesh(
        usual.points,
        usual.cells["triangle"][np.hypot(*usual.centres.T) > 0.3],
        boundaries=usual.boundaries,
        name="odd.vtu",
    )
    for mesh in (usual.moved(np.c_[x + 0.4 * y, y]), usual.moved(0.5 * usual.points), holed):
        assert "odd.vtu) has an unfamiliar shape" in doubts(model, mesh)
    assert "leaves the box" in doubts(model, ellipses.one(1.15, 0.8))
    assert "sample coarse.vtu is about" in doubts(model, [usual, ellipses.one(0.8, 0.8, 2, "coarse.vtu")])


def test_bands_hold_their_share_of_each_outputs_volume(banded, ellipses):
    meshes, data = ellipses.meshes(40, 3), ellipses.runs(40, 3)
    found, said = banded.predict(data, interval=0.9), fo.evaluate(banded, data).figures["bands"]
    for name in ("u", "on_cells", "radius"):
        held = []
        for mesh, low, high in zip(meshes, found[f"{name}_lower"], found[f"{name}_upper"], strict=True):
            truth = ellipses.solved(mesh)[name]
            held.append(np.average((low <= truth) & (truth <= high), weights=weights(mesh)[name]))
        assert 0.82 < np.mean(held) < 0.98, name
        assert said[name]["held"] == pytest.approx(np.mean(held), abs=0.03)
    assert said["area"]["held"] > 0.75
