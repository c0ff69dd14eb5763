"""Training and predicting on meshes whose shape changes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

import fourierop as fo
from fourierop.mesh.geometry import geometry, mirror_signs
from fourierop.models.mesh import MeshFNO
from fourierop.schema import Enclosure
from fourierop.surrogate import meshes
from fourierop.training.thinning import drawn, lined_up

SMALL = fo.Recipe(width=16, depth=2, modes=3)


def ellipse(a, b, rings=6):
    """Its mesh, and the solution of −Δu = 1 that is zero on its rim."""
    disc = np.vstack(
        [r / rings * np.exp(2j * np.pi * np.arange(6 * r or 1) / (6 * r or 1))[:, None] for r in range(rings + 1)]
    )
    disc = np.hstack([disc.real, disc.imag])
    rim = (disc**2).sum(1) > 0.999
    mesh = fo.Mesh(disc * [a, b], Delaunay(disc).simplices, boundaries={"rim": rim})
    return mesh, np.where(rim, 0, 1 - (disc**2).sum(1)) / (2 / a**2 + 2 / b**2)


def runs(count, seed, rings=None):
    rng = np.random.default_rng(seed)
    made, u = zip(*(ellipse(*rng.uniform(0.5, 1, 2), rings or rng.integers(5, 8)) for _ in range(count)), strict=True)
    outputs = {
        "u": list(u),
        "on_cells": [each[mesh.cells["triangle"]].mean(1) for mesh, each in zip(made, u, strict=True)],
        "radius": [np.hypot(*mesh.points[mesh.boundaries["rim"]].T) for mesh in made],
        "area": np.array([mesh.volume for mesh in made]),
    }
    return fo.Dataset(list(made), outputs=outputs, face={"radius": "rim"}, walls={"u": {"rim": 0.0}})


def error(found, data, name):
    return np.mean(
        [
            np.linalg.norm(found[name][i] - data.outputs[name][i]) / np.linalg.norm(data.outputs[name][i])
            for i in range(len(data))
        ]
    )


@pytest.fixture(scope="module")
def model():
    return fo.fit(runs(60, 0), steps=500, recipe=replace(SMALL, batch=4), progress=False)


def test_the_mesh_alone_gives_outputs_on_nodes_cells_boundaries_and_numbers(model, tmp_path):
    model.save(tmp_path / "model")
    test = runs(10, 1)
    found = fo.load(tmp_path / "model").predict(test, check=False)
    for name in test.outputs:
        assert error(found, test, name) < 0.04, name
    assert found["area"].shape == (10,)


def test_it_holds_on_finer_meshes(model):
    test = runs(5, 1, rings=13)
    assert error(model.predict(test, check=False), test, "u") < 0.06


def test_dirichlet_values_are_exact(model):
    mesh, _ = ellipse(0.7, 0.9, 9)
    assert not model.predict(mesh, check=False)["u"][0, mesh.boundaries["rim"]].any()


def test_renumbering_changes_only_the_order(model):
    mesh, _ = ellipse(0.7, 0.9)
    order = np.random.default_rng(0).permutation(mesh.size)
    new = order.argsort()
    other = fo.Mesh(mesh.points[order], new[mesh.cells["triangle"]], boundaries={"rim": new[mesh.boundaries["rim"]]})
    first, second = model.predict([mesh, other], check=False)["u"]
    np.testing.assert_allclose(second, first[order], atol=2e-5)


def test_any_point_inside_can_be_asked(model):
    mesh, _ = ellipse(0.8, 0.6, 7)
    points = np.array([[0.11, 0.07], [-0.4, 0.2]])
    exact = (1 - ((points / [0.8, 0.6]) ** 2).sum(1)) / (2 / 0.8**2 + 2 / 0.6**2)
    np.testing.assert_allclose(model.predict(mesh, at=points, check=False)["u"][0], exact, rtol=0.06)
    with pytest.raises(fo.InputError, match="outside"):
        model.predict(mesh, at=[[2.0, 0.0]], check=False)


def test_gradients_reach_the_nodes(model):
    mesh, _ = ellipse(0.75, 0.7)
    stretch = torch.ones(2, dtype=torch.float64, requires_grad=True)
    model.predict(mesh.moved(torch.tensor(mesh.points) * stretch), check=False)["area"].sum().backward()
    np.testing.assert_allclose(stretch.grad, mesh.volume, rtol=0.2)


def test_another_unit_or_a_missing_boundary_is_refused_by_name(model):
    mesh, _ = ellipse(0.7, 0.9)
    with pytest.raises(fo.InputError, match=r"part\.vtu is 1\.8e\+03 across.*same unit"):
        model.predict(fo.Mesh(1000 * mesh.points, mesh.cells, boundaries=mesh.boundaries, name="part.vtu"))
    with pytest.raises(fo.InputError, match="lacks the boundary 'rim'"):
        model.predict(fo.Mesh(mesh.points, mesh.cells))
    with pytest.raises(fo.InputError, match="trained on meshes"):
        model.predict()


def test_a_shared_mesh_is_kept_in_the_model_and_steps_under_forcing(tmp_path):
    (mesh, shape), power = ellipse(1, 1, 4), np.random.default_rng(0).random((30, 7))
    u = np.zeros((30, 7, mesh.size))
    for k in range(6):
        u[:, k + 1] = np.tanh(0.7 * u[:, k] + 4 * power[:, k, None] * shape)
    data = fo.Trajectories(mesh, {"u": u}, params={"power": power})
    fo.fit(data, steps=300, recipe=SMALL, progress=False).save(tmp_path / "model")
    found = fo.load(tmp_path / "model").rollout({"u": u[:5, 0]}, 6, {"power": power[:5]}, check=False)["u"]
    assert np.linalg.norm(found - u[:5, 1:]) < 0.04 * np.linalg.norm(u[:5, 1:])


@pytest.mark.parametrize("kind", ["fno", "kernel"])
def test_bare_clouds_train(kind):
    data = runs(12, 0)
    made = [data.grids[each] for each in data.grid_of]
    clouds = fo.Dataset(
        [fo.Mesh(mesh.points) for mesh in made], outputs={"u": [data.outputs["u"][i] for i in range(12)]}
    )
    model = fo.fit(clouds, kind, steps=120, recipe=SMALL, progress=False)
    assert error(model.predict(clouds, check=False), clouds, "u") < 0.2


def test_a_subset_of_the_points_gives_every_integral_on_average():
    mesh, _ = ellipse(0.9, 0.6, 20)
    found = geometry(mesh, [-1, -1], [1, 1], centres=True, parts=["cells", "rim"])
    line, x = lined_up({key: v[None, None] for key, v in found.items()}, 256), found["places"][:, 0].numpy()
    draws = [drawn(*line, 256, offset) for offset in np.random.default_rng(0).random(400)]
    assert all(len(set(points)) == 256 for points, _ in draws)
    for key in ("volumes", "areas", "weights:cells", "weights:rim"):
        terms = found[key][:, 0].numpy() * np.exp(2 * x)
        shares = np.array([terms[points] @ factors for points, factors in draws]) / terms.sum()
        assert abs(shares.mean() - 1) < 0.005, key
        assert shares.std() < 0.05, key


def test_fine_meshes_are_learned_from_subsets_of_their_points(monkeypatch):
    sizes, layers = set(), MeshFNO.layers

    def watched(self, x, *others):
        sizes.add(x.shape[1] * torch.is_grad_enabled())
        return layers(self, x, *others)

    monkeypatch.setattr(MeshFNO, "layers", watched)
    model, test = fo.fit(runs(16, 0, rings=12), steps=120, recipe=SMALL, progress=False), runs(4, 1, rings=12)
    assert sizes - {0} == {256, 512, 1024}  # of 1333 nodes and centres
    for name in test.outputs:
        assert error(model.predict(test, check=False), test, name) < 0.08, name


def test_the_geometry_that_is_kept_fits_in_memory(monkeypatch):
    made, box = [ellipse(0.61 + k / 100, 0.83)[0] for k in range(5)], Enclosure((-1.0, -1.0), (1.0, 1.0), 1.0)
    monkeypatch.setattr(meshes, "_known", type(meshes._known)())
    size = sum(values.nbytes for values in meshes.nodes_of(made[0], box).values())
    monkeypatch.setattr(meshes, "LARGE", 0)
    monkeypatch.setattr(meshes, "memory_limit", lambda: 2.5 * size / meshes.KEPT_SHARE)
    first, second = ([meshes.nodes_of(mesh, box) for mesh in made] for _ in range(2))
    assert [one is other for one, other in zip(first, second, strict=True)] == [True, True, False, False, False]
    assert all(torch.equal(one["features"], other["features"]) for one, other in zip(first, second, strict=True))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirror_changes_the_features_as_it_would_on_the_mirrored_mesh(axis):
    mesh, _ = ellipse(0.9, 0.5, 8)
    points = (
        mesh.points @ [[0.8, 0.6], [-0.6, 0.8]] + 0.05 + np.random.default_rng(0).normal(0, 2e-3, mesh.points.shape)
    )
    own, image = (
        geometry(fo.Mesh(each, mesh.cells, boundaries=mesh.boundaries), [-1, -1], [1, 1], ["rim"])["features"].numpy()
        for each in (points, points * np.where(np.arange(2) == axis, -1, 1))
    )
    np.testing.assert_allclose(own * mirror_signs(own.shape[1], 2, False, axis), image, atol=0.02)
