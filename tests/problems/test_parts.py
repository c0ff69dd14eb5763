"""The problems whose shape changes."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.problems import Bracket, Case, Problem, Void


def test_a_small_round_hole_triples_the_stress():
    """Kirsch: on the hole σ = 1 + 2 cos 2θ, and plane strain makes von Mises √(1 − ν + ν²) times that."""
    angles, shares = np.meshgrid(np.arange(64) * np.pi / 32, np.linspace(0, 1, 31) ** 1.3, indexing="ij")
    rays = np.stack([np.cos(angles), np.sin(angles)], -1)
    points = (rays * 0.01 * (50 / np.abs(rays).max(-1, keepdims=True)) ** shares[..., None]).reshape(-1, 2)
    here = np.arange(len(points)).reshape(angles.shape)
    a, b, c, d = here[:, :-1], here[:, 1:], np.roll(here, -1, 0)[:, 1:], np.roll(here, -1, 0)[:, :-1]
    cells = np.r_[np.stack([a, b, c], -1), np.stack([a, c, d], -1)].reshape(-1, 3)
    walls = {"void": here[:, 0], "clamp": points[:, 1] < -0.49999, "load": points[:, 1] > 0.49999}
    mesh = fo.Mesh(points, cells, boundaries=walls)
    exact = np.abs(1 + 2 * np.cos(2 * angles[:, 0]))
    free = Void(poisson=0).solve(mesh)["stress"][0]  # the clamp then disturbs nothing
    np.testing.assert_allclose(free[here[:, 0]], exact, atol=0.04)
    assert free.max() == pytest.approx(3, rel=0.015)
    assert Void().solve(mesh)["stress"][0, here[:, 0]].max() == pytest.approx(3 * np.sqrt(0.79), rel=0.04)


def test_a_slender_bracket_bends_as_a_beam():
    length, width, depth = 200.0, 6.0, 4.0
    lines = np.linspace(0, length, 41), np.linspace(0, width, 3), np.linspace(-depth / 2, depth / 2, 3)
    points = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, 3)
    first = np.arange(len(points)).reshape(41, 3, 3)[:-1, :-1, :-1].reshape(-1, 1)
    walls = {"clamp": points[:, 0] == 0, "load": points[:, 0] == length}
    mesh = fo.Mesh(points, {"hexahedron": first + np.array([0, 9, 12, 3, 1, 10, 13, 4])}, boundaries=walls)
    found = Bracket(force=2).solve(mesh, params={"pitch": 0, "yaw": [0, 90]})
    bends = 2 * length**3 / (3 * 70_000 * np.array([width * depth**3, depth * width**3]) / 12)
    tips = found["displacement"][:, walls["load"]].mean(1)
    np.testing.assert_allclose([-tips[0, 2], tips[1, 1]], bends, rtol=0.015)
    np.testing.assert_allclose(found["compliance"], 2 * bends, rtol=0.015)
    np.testing.assert_allclose(found["mass"], 2.7e-3 * length * width * depth)
    fibres = (points[:, 0] == length / 2) & (points[:, 2] != 0)
    np.testing.assert_allclose(found["stress"][0, fibres], 2 * length / 2 / (width * depth**2 / 6), rtol=0.02)


@pytest.mark.parametrize(("problem", "points", "wall"), [(Void(), 850, "void"), (Bracket(), 2500, "fillet")])
def test_a_finer_mesh_has_the_same_shape_and_peak(problem, points, wall):
    coarse, fine = (fo.generate(problem, 1, each, seed=3) for each in (points, 4 * points))
    assert 3.4 < fine.grid.size / coarse.grid.size < 4.6
    assert fine.grid.volume == pytest.approx(coarse.grid.volume, rel=3e-3)
    stresses = [data.outputs["stress"][0] for data in (coarse, fine)]
    assert stresses[0].max() == pytest.approx(stresses[1].max(), rel=0.03)
    assert stresses[1].argmax() in fine.grid.nodes_of(wall)


def test_voids_are_bounded_and_meshed_well():
    grid, sizes = Void().grid(850), []
    for number in range(20):
        mesh = Void().sample(grid, [number]).mesh
        sizes.append(mesh.size)
        x, y = mesh.points[mesh.nodes_of("void")].T
        assert mesh.volume == pytest.approx(1 - (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)
        assert 0.15 - 0.043 < np.hypot(x - 0.5, y - 0.5).min() < np.hypot(x - 0.5, y - 0.5).max() < 0.35 + 0.043
        corners = mesh.points[mesh.cells["triangle"]]
        squares = ((corners - np.roll(corners, 1, 1)) ** 2).sum((1, 2))
        assert (4 * np.sqrt(3) * mesh.cell_volumes / squares).min() > 0.4  # 1 if equilateral
    assert 780 < np.mean(sizes) < 920
    assert np.ptp(sizes) > 200


def test_brackets_have_5000_nodes_or_more():
    assert min(Bracket().sample(Bracket().grid(Bracket.points), [number]).mesh.size for number in range(5)) >= 5000


@pytest.mark.parametrize("problem", [Void(), Bracket()])
def test_stored_outputs_are_the_answer_on_each_stored_mesh(problem):
    data = fo.generate(problem, 3, 200)
    assert len(data.grids) == 3
    for run, mesh in enumerate(data.grids[each] for each in data.grid_of):
        for name, values in problem.solve(mesh, params={k: v[run] for k, v in data.params.items()}).items():
            np.testing.assert_allclose(data.outputs[name][np.array([run])], values, rtol=1e-6)


@pytest.mark.parametrize(("problem", "name", "value"), [(Void(), "cos2", -0.3), (Bracket(), "fillet", 12.0)])
def test_a_template_moves_to_the_shape_of_other_dimensions(problem, name, value):
    (mesh, nodes), remeshed = problem.template(800), problem.template(800, **{name: value}).mesh
    np.testing.assert_allclose(nodes({}), mesh.points, atol=1e-12)
    given = torch.tensor(value, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: nodes({name: each})[::50], given)
    moved, params = mesh.moved(nodes({name: given})), {"pitch": 0, "yaw": 0} if name == "fillet" else {}
    peaks = [problem.solve(each, params=params)["stress"].max() for each in (moved, remeshed, mesh)]
    assert moved.volume == pytest.approx(remeshed.volume, rel=1e-3)
    assert abs(peaks[0] - peaks[1]) < 0.2 * abs(peaks[2] - peaks[1])


def test_a_users_cases_may_bring_meshes_with_fields_and_times():
    class Rod(Problem):
        def grid(self, points):
            return fo.Mesh(np.linspace(0, 1, points))

        def draw(self, grid, rng):
            mesh = fo.Mesh(np.linspace(0, rng.uniform(1, 2), grid.size + rng.integers(9)))
            return Case({"q": mesh.points[:, 0]}, time=rng.random(), mesh=mesh)

        def solve(self, grid, inputs, time=None, params=None):
            return {"u": inputs["q"] * time[:, None], "length": [grid.volume]}

    data = fo.generate(Rod(), 4, 10)
    for run, mesh in enumerate(data.grids[each] for each in data.grid_of):
        np.testing.assert_allclose(data.outputs["u"][np.array([run])][0], mesh.points[:, 0] * data.time[run])
    with pytest.raises(fo.InputError, match="one at a time"):
        Rod().sample(Rod().grid(10), range(2))


def test_refusals_name_the_cause():
    mesh = Void().grid(200)
    for call, said in [
        (lambda: Bracket().solve(mesh), "3D mesh of hexahedron"),
        (lambda: Void().solve(fo.Mesh(mesh.points, mesh.cells)), "no boundary 'load'"),
        (lambda: Void().solve(mesh, {"q": 1}), "no input fields"),
        (lambda: Bracket().template(fillet=99), "from 4 to 14"),
        (lambda: Void(poisson=0.5), "below 0.5"),
    ]:
        with pytest.raises(fo.InputError, match=said):
            call()
