"""Shape optimisation."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.design.morph import SQUEEZE
from fourierop.problems import Bracket, Void

X, Y = (each.ravel() for each in np.meshgrid(*[np.linspace(-1, 1, 6)] * 2, indexing="ij"))
CELLS = {"quad": np.arange(36).reshape(6, 6)[:-1, :-1].reshape(-1, 1) + np.array([0, 6, 7, 1])}
SQUARE = fo.Mesh(np.c_[X, Y], CELLS, boundaries={"top": Y == 1, "bottom": Y == -1})
QUICK = {"starts": 1, "steps": 3, "rounds": 1}


def rectangle(d):
    return torch.tensor(SQUARE.points) * torch.stack([d["a"], d["b"]])


def solve(case):
    """For a half-width a and a half-height b, the peak is 1/a + 2/b. At ab = 2, it is least at a = 1, b = 2."""
    a, b = np.ptp(case["mesh"].points, axis=0) / 2
    return {"u": (1 / a + 2 / b) * (1 - X**2 / 4)}


@pytest.fixture(scope="module")
def data():
    meshes = [SQUARE.moved(SQUARE.points * each) for each in np.random.default_rng(0).uniform(0.7, 2.5, (60, 2))]
    return fo.Dataset(meshes, outputs={"u": [solve({"mesh": mesh})["u"] for mesh in meshes]})


@pytest.fixture(scope="module")
def model(data):
    return fo.fit(data, recipe=fo.Recipe(width=16, depth=2, modes=3), steps=150, progress=False, device="cpu")


def peak(v):
    return v["u"].max()


def dimensions(low=0.8, high=2.4):
    return {"mesh": fo.Dimensions(SQUARE, rectangle, {"a": (low, high), "b": (low, high)})}


def test_dimensions_reach_the_known_optimum_at_equal_volume(model, data):
    design = fo.optimise(
        model,
        peak,
        dimensions(),
        constraints=lambda v: v["volume"] - 8,
        data=data,
        solver=solve,
        starts=1,
        steps=40,
        rounds=1,
    )
    a, b = design.values["a"], design.values["b"]
    np.testing.assert_allclose(design.values["mesh"].points, SQUARE.points * [a, b])
    assert design.values["volume"] == pytest.approx(4 * a * b)
    assert design.feasible
    assert design.solved == pytest.approx((1 / a + 2 / b) * 0.99)
    assert design.solved < 1.02 * 2 * 0.99  # a square has 1.06


def test_the_search_stays_among_the_training_shapes_and_says_so(model, data):
    design = fo.optimise(model, lambda v: -v["mesh"].max(), dimensions(1, 5), starts=1, steps=60)
    assert 2.2 < max(design.values["a"], design.values["b"]) < 2.7  # training's end at 2.5
    assert design.at_edge == ["mesh"]
    with pytest.warns(fo.ExtrapolationWarning, match="unfamiliar shape"):
        fo.optimise(model, peak, dimensions(0.3, 0.35), data=data, **QUICK)


def test_each_shape_is_solved_once_and_tuned_on(model, data, tmp_path, monkeypatch):
    monkeypatch.setattr("fourierop.design.optimisation.TUNING_STEPS", 4)
    seen = []
    task = QUICK | {"data": data, "solver": lambda case: seen.append(case) or solve(case), "folder": tmp_path}
    design = fo.optimise(model, peak, dimensions(1, 2), **task | {"rounds": 2, "tolerance": 0})
    assert design.surrogate is not model
    assert [case["mesh"] for case in seen] == [each.values["mesh"] for each in design.rounds]
    again = fo.optimise(model, peak, dimensions(1, 2), **task)
    assert (again.solver_calls, again.solved) == (0, design.rounds[0].solved)


def test_a_command_gets_the_morphed_mesh(model, data):
    script = "import sys, numpy as n; n.savez(sys.argv[2], u=n.load(sys.argv[1])['mesh.points'][:, 1])"
    vary = {"mesh": fo.Morph(SQUARE, "top", limit=0.2, modes=2)}
    design = fo.optimise(
        model, peak, vary, data=data, solver=[sys.executable, "-c", script, "{input}", "{output}"], **QUICK
    )
    np.testing.assert_array_equal(design.outputs["u"][0], design.values["mesh"].points[:, 1])
    assert design.values["mesh"] != SQUARE


def test_a_parameter_varies_on_a_given_mesh_or_is_a_dimension(data, tiny):
    meshes = [data.grids[each] for each in data.grid_of[:12]]
    a = np.array([mesh.points[:, 0].max() for mesh in meshes])
    runs = fo.Dataset(meshes, outputs={"u": [each * (2 + X) for each in a]}, params={"a": a})
    model = fo.fit(runs, **tiny)
    for vary, given in [({"a": (1, 2)}, {"mesh": meshes[3]}), (dimensions(1, 2), {})]:
        design = fo.optimise(model, peak, vary, given, data=runs, **QUICK)
        found = model.predict((design.values | given)["mesh"], params={"a": design.values["a"]}, check=False)
        np.testing.assert_allclose(design.outputs["u"], found["u"], rtol=1e-5)


@pytest.mark.parametrize(
    ("problem", "moving", "limit"), [(Void(), "void", 0.05), (Void(), "void", 5), (Bracket(), "fillet", 1)]
)
def test_a_morph_is_bounded_holds_named_boundaries_and_inverts_nothing(problem, moving, limit):
    mesh = problem.grid(400)
    morph = fo.Morph(mesh, moving, limit=limit)
    low, high = mesh.points.min(0), mesh.points.max(0)
    flat = mesh.points[:, 0] == 0 if moving == "void" else np.isclose(mesh.points[:, 2], 50) & (mesh.points[:, 0] > 9)
    for place in morph.box[1] * torch.tensor(np.random.default_rng(0).choice([-1, 1], (5, morph.box.shape[1]))):
        moved = mesh.moved(morph.nodes(place))
        shift = moved.points - mesh.points
        assert min(limit / 4, 0.01) < np.linalg.norm(shift, axis=1).max() <= limit * (1 + 1e-12)
        assert not shift[np.r_[mesh.nodes_of("clamp"), mesh.nodes_of("load")]].any()
        assert np.abs(shift[flat, 0 if moving == "void" else 2]).max() < 1e-6 * (high - low).max()
        assert (moved.cell_volumes / mesh.cell_volumes).min() >= SQUEEZE


def test_a_round_holes_modes_are_its_first_harmonics():
    mesh = Void().grid(400)
    morph, wall = fo.Morph(mesh, lambda p: np.hypot(*(p - 0.5).T) < 0.251, limit=0.02), mesh.nodes_of("void")
    radii = np.hypot(*(morph.nodes(morph.box[1] / 5).numpy()[wall] - 0.5).T)
    spectrum = np.abs(np.fft.rfft(radii - 0.25))
    assert spectrum[5:].max() < 0.02 * spectrum[:5].min()


def test_refusals(model, data):
    def run(vary, **more):
        return lambda: fo.optimise(model, peak, vary, **QUICK | {"data": data} | more)

    def by(function):
        return run({"mesh": fo.Dimensions(SQUARE, function, {"a": (1, 2), "b": (1, 2)})})

    for call, said in [
        (run({"mesh": (0, 1)}), "fo.Morph"),
        (run(dimensions(), given={"a": 1}), "is a dimension"),
        (by(lambda d: rectangle(d).detach()), "torch operations"),
        (by(lambda d: rectangle(d).sin() * 2), "With a = .* tangled"),
        (lambda: fo.Dimensions(SQUARE, rectangle, {"a": (0, np.inf)}), "two finite"),
        (lambda: fo.Morph(SQUARE, "left", limit=1), "no boundary 'left'"),
        (lambda: fo.Morph(SQUARE, [14, 15], limit=1), "no free wall"),
        (lambda: fo.Morph(SQUARE, limit=0), "above zero"),
    ]:
        with pytest.raises(fo.InputError, match=said):
            call()


@pytest.mark.parametrize("name", ["void", "bracket"])
def test_labs_run_through(command, monkeypatch, tiny, name):
    generate, fit, optimise = fo.generate, fo.fit, fo.optimise
    for kind in (Void, Bracket):
        monkeypatch.setattr(kind, "points", 150)
    monkeypatch.setattr(
        fo, "generate", lambda problem, samples, seed=0: generate(problem, 2 + samples // 25, seed=seed)
    )
    monkeypatch.setattr(fo, "fit", lambda data, **budget: fit(data, **tiny))
    monkeypatch.setattr(fo, "optimise", lambda *a, **k: optimise(*a, **k | QUICK))
    status, said = command(f"lab {name} --json --out lab")
    assert status == 0, said
    figures = json.JSONDecoder().raw_decode(said)[0]
    assert figures["design"]["peak"] == pytest.approx(figures["surrogate"]["checks"][0]["solved"])
    assert figures["design"]["volume"] <= figures["start"]["volume"]
    assert "The stress by the solver" in Path("lab/report.html").read_text("utf-8")
