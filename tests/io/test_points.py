"""Listed points become a grid where they are a lattice, and otherwise a mesh or a cloud."""

import numpy as np
import pytest

import fourierop as fo
from fourierop.io.points import lattice


def test_a_lattice_is_found_through_rounding_and_grading(noise):
    x, y = np.linspace(0, 2, 9), np.append(0, np.geomspace(1e-6, 1, 14))
    points = np.stack(np.meshgrid(x, y, [0.5], indexing="ij"), -1).reshape(-1, 3)
    shuffled = np.random.default_rng(0).permutation(points + 1e-16 * noise(*points.shape))
    lines, order = lattice(shuffled)
    assert list(lines) == ["x", "y"]
    np.testing.assert_allclose(shuffled[order], points, atol=1e-14)
    assert lattice(shuffled[1:]) is None
    assert lattice(points + 1e-2 * noise(*points.shape)) is None


def test_flat_arrays_on_a_lattice_become_a_grid():
    x, y = (each.ravel() for each in np.meshgrid(np.linspace(0, 2, 9), np.linspace(0, 1, 7)))
    np.savez("flat.npz", x=x, y=y, p=[1, 2, 3], u=np.outer([1, 2, 3], x + 10 * y))
    data = fo.read("flat.npz", outputs="u", params="p")
    assert data.grid.shape == (9, 7)
    np.testing.assert_allclose(data.outputs["u"][1], 2 * (data.grid["x"].nodes[:, None] + 10 * data.grid["y"].nodes))


def test_snapshots_with_coordinates_beside_them_are_one_cloud(noise):
    xy, mu = noise(2, 40), noise(8, 2)
    for name, values in {"coord": xy, "mu": mu, "snapshots": mu @ xy}.items():
        np.save(name, values)
    data = fo.read("*.npy", outputs="snapshots", params=["mu[0]", "mu[1]"])
    np.testing.assert_equal((data.grid.points, data.outputs["snapshots"]), (xy.T, mu @ xy))
    with pytest.raises(fo.InputError, match="--stride is for grids"):
        fo.read("*.npy", outputs="snapshots", params="mu[0]", stride=2)


def test_each_run_has_its_own_cloud_and_fields_follow_their_points():
    rng = np.random.default_rng(0)
    clouds = {run: rng.random((30 + run, 2)) for run in (1, 2, 3)}
    for run, xy in clouds.items():
        other = rng.permutation(xy)
        np.savez(f"u_{run}.npz", points=xy, u=run * xy[:, 0])
        np.savez(f"f_{run}.npz", points=other, f=run * other[:, 0])
    data = fo.read(["f_*.npz", "u_*.npz"], inputs="f", outputs="u")
    for place, (run, xy) in enumerate(clouds.items()):
        np.testing.assert_equal(data.grids[data.grid_of[place]].points, xy)
        np.testing.assert_equal((data.inputs["f"][place], data.outputs["u"][place]), (run * xy[:, 0],) * 2)


def plate(run):
    """A quadrilateral whose shape and number of nodes depend on the run."""
    n = 4 + run % 3
    x, y = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 1, n)] * 2, indexing="ij"))
    corners = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1)
    return fo.Mesh(
        np.c_[x, y * (1 + 0.05 * (1 + run) * x)], corners + np.array([0, n, n + 1, 1]), boundaries={"clamp": x == 0}
    )


def test_mesh_files_train_and_are_read_for_the_model():
    meshes = [plate(run) for run in range(6)]
    fields = {"u": [mesh.points[:, 0] ** 2 for mesh in meshes], "s": [mesh.centres[:, 1] for mesh in meshes]}
    loads = {"p": [1 + mesh.points[:, 1] for mesh in meshes]}
    for run, mesh in enumerate(meshes):
        inputs, outputs = ({name: values[run][None] for name, values in each.items()} for each in (loads, fields))
        fo.write(fo.Dataset(mesh, inputs, outputs, axes={"s": "sample,cell"}), f"run_{run}.npz")
    data = fo.read("run_*.npz", inputs="p", outputs=["u", "s"], face="p=clamp", walls="u:clamp=0")
    assert data.walls == {"u": {"clamp": 0.0}}
    for run, mesh in enumerate(meshes):
        assert data.grids[data.grid_of[run]] == mesh
        np.testing.assert_equal(data.outputs["s"][run], fields["s"][run])
        np.testing.assert_equal(data.inputs["p"][run], loads["p"][run][mesh.nodes_of("clamp")])
    model = fo.fit(data, steps=1)
    later = fo.read(["run_4.npz", "run_0.npz"], like=model)
    assert [len(each) for each in model.predict(later)["s"]] == [meshes[4].cell_count, meshes[0].cell_count]
