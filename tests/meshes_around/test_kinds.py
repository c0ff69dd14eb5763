"""Every kind of data on meshes, from training to a report and an exported graph."""

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.spatial import ConvexHull, Delaunay

import fourierop as fo
from fourierop.data.subsets import subset
from fourierop.report.examples import film
from fourierop.report.fields import animation
from fourierop.report.meshes import drawings

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.errors.ExtrapolationWarning")
TIMES = np.linspace(0, 1, 4)


def forced(meshes, rng, ellipses):
    power, shapes = rng.random((len(meshes), 4)), [ellipses.solved(mesh)["u"] for mesh in meshes]
    u = [np.tanh(2 * np.r_[1, 1 + p[:-1].cumsum()][:, None] * shape) for p, shape in zip(power, shapes, strict=True)]
    return u, power


def stepper(meshes, rng, ellipses):
    u, power = forced(meshes, rng, ellipses)
    mean = np.array([each @ mesh.weights() for each, mesh in zip(u, meshes, strict=True)])
    return fo.Trajectories(meshes, {"u": u}, TIMES, {"power": power}, outputs={"mean": mean})


def causal(meshes, rng, ellipses):
    u, power = forced(meshes, rng, ellipses)
    source = [p[:, None] * np.ones(mesh.cell_count) for p, mesh in zip(power, meshes, strict=True)]
    return fo.Dataset(meshes, {"source": source}, {"u": u}, TIMES)


def timed(meshes, rng, ellipses):
    u = [np.tanh(4 * (0.2 + TIMES)[:, None] * ellipses.solved(mesh)["u"]) for mesh in meshes]
    return fo.Dataset(meshes, outputs={"u": u}, time=TIMES)


def held_by_inputs(meshes, rng, ellipses):
    a, k = rng.uniform(0.5, 2, (2, len(meshes)))
    bumps, ramps = (
        [ellipses.solved(mesh)["u"] for mesh in meshes],
        [s * m.points[:, 0] for s, m in zip(a, meshes, strict=True)],
    )
    inputs = {
        "edge": [ramp[mesh.boundaries["rim"]] for ramp, mesh in zip(ramps, meshes, strict=True)],
        "k": [np.full(mesh.cell_count, each) for each, mesh in zip(k, meshes, strict=True)],
    }
    outputs = {
        "u": [ramp + 4 * bump / each for ramp, bump, each in zip(ramps, bumps, k, strict=True)],
        "v": [s + 4 * bump / each for s, bump, each in zip(a, bumps, k, strict=True)],
        "flux": [np.sin(edge) for edge in inputs["edge"]],
    }
    walls = {"u": {"rim": "edge"}, "v": {"rim": "a"}}
    return fo.Dataset(meshes, inputs, outputs, params={"a": a}, face={"edge": "rim", "flux": "rim"}, walls=walls)


def tensors(meshes, rng, ellipses):
    load = [mesh.points * rng.uniform(0.5, 1, 2) for mesh in meshes]
    stress = [(m.centres[:, :, None] * m.centres[:, None]).reshape(-1, 4) for m in meshes]
    return fo.Dataset(meshes, {"load": load}, {"u": [np.sin(2 * each) for each in load], "stress": stress})


def sphere(count):
    z, turn = np.linspace(-1, 1, count + 2)[1:-1], np.arange(count) * np.pi * (3 - 5**0.5)
    return np.c_[np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z]


def shaped(points, cells, **named):
    def data(meshes, rng, ellipses):
        own = [fo.Mesh(points * rng.uniform(0.6, 1, points.shape[1]), cells, **named) for _ in meshes]
        outputs = {"u": [np.cos(2 * mesh.points.sum(1)) for mesh in own]}
        outputs |= {} if cells is None else {"s": [np.square(mesh.centres).sum(1) for mesh in own]}
        outputs |= {"p": [np.exp(mesh.points[mesh.boundaries["top"], 0]) for mesh in own]} if named else {}
        return fo.Dataset(own, outputs=outputs, face={"p": "top"} if named else None)

    return data


BALL, RING = np.r_[sphere(60), 0.5 * sphere(12)], np.exp(2j * np.pi * np.arange(41) / 41)
KINDS = {each.__name__: each for each in (stepper, causal, timed, held_by_inputs, tensors)} | {
    "surface": shaped(sphere(80), ConvexHull(sphere(80)).simplices),
    "solid": shaped(BALL, Delaunay(BALL).simplices, boundaries={"top": np.arange(35, 60)}),
    "curve": shaped(np.c_[RING.real, RING.imag], np.c_[np.arange(40), np.arange(1, 41)]),
    "line": shaped(np.linspace(0, 2, 30)[:, None], np.c_[np.arange(29), np.arange(1, 30)]),
    "cloud": shaped(np.random.default_rng(0).uniform(-1, 1, (90, 2)), None),
}


@pytest.fixture(scope="module", params=KINDS)
def trained(request, ellipses):
    train, test = (KINDS[request.param](ellipses.meshes(n, n), np.random.default_rng(n), ellipses) for n in (20, 3))
    return fo.fit(train, steps=100, **ellipses.small), test, request.param


def test_each_kind_learns_and_has_shapes_to_draw(trained):
    model, test, _ = trained
    evaluation = fo.evaluate(model, test)
    for name, field in evaluation.figures["fields"].items():
        assert field["l2"]["mean"] < 0.6 * field["baselines"]["mean"]["mean"], name
        if (support := model.schema.outputs[name].support).ndim:
            mesh = test.grid
            for drawing in drawings(mesh, support.part):
                assert len(drawing.shapes) == len(drawing.picks) > 0
                seen = len(np.unique(drawing.picks))
                assert seen == mesh.count(support.part) or (mesh.topology.rank == 3 and seen < mesh.count(support.part))


@pytest.mark.parametrize(("trained", "pictures"), [("held_by_inputs", 10), ("solid", 7)], indirect=["trained"])
def test_reports_draw_each_output_and_the_inputs_on_other_parts(trained, pictures, tmp_path):
    fo.write_report(fo.evaluate(trained[0], subset(trained[1], [0])), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("data:image") == pictures


@pytest.mark.parametrize("shared", [False, True])
def test_rollouts_have_bands_and_can_be_ranked(ellipses, shared):
    meshes = [ellipses.one(1, 0.8)] * 28 if shared else ellipses.meshes(28, 0)
    data = stepper(meshes, np.random.default_rng(0), ellipses)
    model, test = (
        fo.fit_with_uncertainty(subset(data, range(22)), steps=5, **ellipses.small),
        subset(data, range(22, 28)),
    )
    found, evaluation = model.rollout(test, 3, interval=0.9), fo.evaluate(model, test)
    assert [each.shape for each in found["u_upper"]] == [(3, mesh.size) for mesh in meshes[22:]]
    assert 0.6 < evaluation.figures["bands"]["u"]["held"] <= 1
    assert len(set(fo.rank(model, test, 3))) == 3
    assert animation(film(evaluation, "u")[:2]).startswith(b"GIF")


def question(model, test):
    """The first run's mesh and arguments."""
    mesh, first = test.grids[test.grid_of[0]], np.zeros(1, int)
    fields = {name: (test.inputs | test.outputs)[name][first] for name in model.schema.fields}
    return mesh, fields, {name: values[first] for name, values in test.params.items()}


@pytest.mark.parametrize("trained", ["held_by_inputs"], indirect=True)
def test_dirichlet_values_follow_a_parameter_and_a_boundary_input(trained):
    mesh, fields, params = question(*trained[:2])
    found = trained[0].predict(fields, params=params, grid=mesh)
    np.testing.assert_allclose(found["u"][:, mesh.boundaries["rim"]], fields["edge"], atol=1e-6)
    np.testing.assert_allclose(found["v"][0, mesh.boundaries["rim"]], params["a"][0], atol=1e-6)


@pytest.mark.parametrize("trained", ["held_by_inputs"], indirect=True)
def test_a_program_takes_any_mesh(trained):
    mesh, fields, params = question(*trained[:2])
    given = fo.mesh_inputs(trained[0], mesh, fields) | params
    found = fo.to_program(trained[0]).module()(
        {name: torch.tensor(given[name]).float() for name in [*fields, *params, "geometry"]}
    )
    np.testing.assert_allclose(found["u"], trained[0].predict(fields, params=params, grid=mesh)["u"], atol=1e-5)


def test_one_onnx_file_takes_any_mesh(banded, ellipses, tmp_path):
    fo.to_onnx(banded, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for mesh in (ellipses.one(0.7, 0.9, 3), ellipses.one(0.9, 0.8, 9)):
        u, cells, radius, area = session.run(None, fo.mesh_inputs(banded, mesh))
        found = u[:, : mesh.size], cells[:, mesh.size :], radius[:, mesh.nodes_of("rim")], area
        for ours, theirs in zip(found, banded.predict(mesh).values(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5)


def test_scattered_points_train_as_clouds_and_keep_their_arrays(ellipses, tmp_path):
    xy = [mesh.points for mesh in ellipses.meshes(16, 0)]
    f = [np.full(len(each), size) for each, size in zip(xy, np.linspace(1, 2, 16), strict=True)]
    data = fo.scattered({"xy": xy, "f": f}, {"u": [np.sin(a * b[:, 0]) for a, b in zip(f, xy, strict=True)]})
    fo.fit(data, steps=100, **ellipses.small).save(tmp_path / "model")
    model = fo.load(tmp_path / "model")
    assert model.summary["model"] == "mesh"
    assert fo.evaluate(model, data).error < 0.15
    found = model.predict(data)["u"]
    assert not found[~data.mask].any()
    assert np.linalg.norm(found - data.outputs["u"]) < 0.15 * np.linalg.norm(found)
    np.testing.assert_allclose(model.predict(data.inputs, mask=data.mask)["u"], found, atol=1e-6)
    one = model.predict({"xy": xy[0][None], "f": np.stack([f[0], 2 * f[0]])})["u"]
    np.testing.assert_allclose(one[0], found[0, : len(xy[0])], atol=1e-5)
    with pytest.raises(fo.InputError, match="'f' has shape"):
        model.predict({"xy": xy[0][None], "f": f[0]})
