"""What the page computes and shows, without a browser."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import fourierop as fo
from fourierop.errors import InputError
from fourierop.view import page
from fourierop.view.page import Display
from fourierop.view.viewer import Case, Viewer


def traces(shown, panel=0):
    return shown["panels"][panel]["figure"]["data"]


def test_a_moved_slider_gives_the_models_answer_and_hides_the_truth(trained):
    model, data = trained("plate")
    viewer = Viewer(model, data)
    own = viewer.answer(Case(3, {"power": data.params["power"][3]}))
    np.testing.assert_array_equal(own.truth["T"][0], data.outputs["T"][3])
    moved = viewer.answer(Case(3, {"power": 5.5}))
    expected = model.predict(params={"power": 5.5, "k": data.params["k"][3]})
    np.testing.assert_allclose(moved.values["T"], expected["T"], rtol=1e-6)
    assert not moved.truth
    assert not moved.warnings
    assert viewer.answer(Case(3)).truth  # the run itself is unchanged
    assert "'power' is 30" in viewer.answer(Case(3, {"power": 30.0})).warnings[0]


def test_sliders_pass_the_trained_range_and_stop_at_the_runs_own_value(trained):
    model, data = trained("plate")
    power, k = Viewer(model, data).sliders(Case(4))
    assert power.stops[0] < power.trained[0] < power.trained[1] < power.stops[-1]
    assert data.params["power"][4] in power.stops
    assert (power.logarithmic, k.logarithmic) == (False, True)
    assert np.log(k.stops).mean() == pytest.approx(np.log(0.1), abs=0.05)


def test_an_image_has_x_across_and_its_probes_read_the_nearest_point(trained):
    model, data = trained("plate")
    x, y = data.grid["x"].nodes[2], data.grid["y"].nodes[9]
    shown = page.shown(Viewer(model, data), Case(1), Display(probes=[{"x": x + 0.01, "y": y - 0.01}]))
    prediction, truth, difference = (traces(shown, panel)[0]["z"] for panel in range(3))
    np.testing.assert_array_equal(truth, data.outputs["T"][1].T)
    np.testing.assert_allclose(difference, prediction - truth)
    rows = {row[0].split(":")[0]: row[1:] for row in shown["rows"]}
    assert float(rows["Probe 1"][2]) == pytest.approx(data.outputs["T"][1, 2, 9], rel=1e-4)
    assert float(rows["mean"][2]) == pytest.approx(data.outputs["mean"][1], rel=1e-4)
    assert float(rows["T [K], highest"][0]) == pytest.approx(prediction.max(), rel=1e-4)


def test_a_complex_field_has_its_parts_and_a_truth_at_the_files_times_only(trained):
    model, data = trained("wave")
    viewer, u = Viewer(model, data), data.outputs["u"][2, 3]
    assert set(data.time[0]) <= set(viewer.clock(Case(2)).stops)
    for number, expected in enumerate([abs(u), u.real, u.imag]):
        shown = page.shown(viewer, Case(2, time=0.3), Display(number))
        np.testing.assert_allclose(traces(shown)[-1]["y"], expected)
    assert page.shown(viewer, Case(2, time=0.35), Display())["panels"][1]["figure"] is None


def test_a_slice_cuts_one_component_and_leaves_masked_cells_blank(trained):
    model, data = trained("block")
    viewer = Viewer(model, data)
    assert [each.name for each in page.fields(viewer)] == ["v, magnitude", "v[0]", "v[1]", "v[2]"]
    shown = page.shown(viewer, Case(5), Display(quantity=3, plane=1, cuts={"y": 2}))
    assert (shown["drawn"], shown["fixed"]) == (["x", "z"], {"y": data.grid["y"].nodes[2]})
    truth = traces(shown, 1)[0]["z"].T
    np.testing.assert_allclose(truth[1:], data.outputs["v"][5, 1:, 2, :, 2])
    assert np.isnan(truth[0]).all()
    assert np.isnan(traces(shown)[0]["z"].T[0]).all()


def test_a_rollout_follows_the_schedule_or_holds_the_sliders_value(trained):
    model, data = trained("stepper")
    viewer = Viewer(model, data)
    answer = viewer.answer(Case(2, time=1.5))
    np.testing.assert_allclose(answer.times, data.time[2, 1:])
    np.testing.assert_allclose(answer.values["u"], model.rollout(data, 8, check=False)["u"][2], atol=1e-4)
    np.testing.assert_array_equal(answer.truth["u"][answer.frame], data.outputs["u"][2, 3])
    held = viewer.answer(Case(2, {"load": 0.25}, steps=12))
    expected = model.rollout({"u": data.outputs["u"][2:3, 0]}, 12, {"load": 0.25}, check=False)
    np.testing.assert_allclose(held.values["u"], expected["u"][0], atol=1e-4)
    shown = page.shown(viewer, Case(2), Display(probes=[{"x": 0.5}]))
    assert [each["title"] for each in shown["histories"]] == ["drag", "u at the probes", "load, given"]
    with pytest.raises(InputError, match="schedule of 'load'"):
        viewer.answer(Case(2, steps=12))


def test_a_causal_model_plays_with_or_without_a_file(trained):
    model, data = trained("causal")
    answer = Viewer(model, data).answer(Case(1, time=2.0))
    np.testing.assert_allclose(answer.values["u"], model.predict(data, check=False)["u"][1], atol=1e-4)
    np.testing.assert_array_equal(answer.truth["u"][answer.frame], data.outputs["u"][1, 4])
    alone = Viewer(model).answer(Case(params={"load": 0.5}))
    expected = model.predict(time=data.time[0], params={"load": 0.5}, check=False)["u"][0]
    np.testing.assert_allclose(alone.values["u"], expected, atol=1e-4)


@pytest.mark.parametrize("dimension", [2, 3])
def test_each_vertex_of_a_mesh_has_its_own_value(trained, dimension):
    model, data = trained("shapes", dimension=dimension)
    viewer = Viewer(model, data)
    nodes, cells = (traces(page.shown(viewer, Case(7), Display(number)), 1)[0] for number in range(2))
    exact = data.params["power"][7] * np.sin(2 * (nodes["x"] + nodes["y"] + nodes["z"]))
    np.testing.assert_allclose(nodes["intensity"], exact, atol=1e-5)
    np.testing.assert_array_equal(cells["intensity"][cells["i"]], cells["intensity"][cells["k"]])
    assert np.isin(cells["intensity"], data.outputs["strain"][7]).all()


def test_bands_are_the_models_and_only_levels_that_it_can_hold_are_offered(trained):
    data = trained("plate")[1]
    model = fo.fit_with_uncertainty(
        data, interval=0.8, steps=2, progress=False, device="cpu", recipe=fo.Recipe(width=8, depth=2, modes=3)
    )
    viewer, expected = Viewer(model, data), model.predict(data, interval=0.8, check=False)
    assert 0.8 in viewer.levels
    assert 0.99 not in viewer.levels
    half = traces(page.shown(viewer, Case(interval=0.8), Display()), 3)[0]["z"]
    np.testing.assert_allclose(2 * half.T, expected["T_upper"][0] - expected["T_lower"][0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options", "needed"), [("stepper", {}, "'u'"), ("shapes", {"dimension": 2}, "a mesh")]
)
def test_a_model_says_what_it_needs_a_file_for(trained, kind, options, needed):
    with pytest.raises(InputError, match=f"reads {needed} from a file"):
        Viewer(trained(kind, **options)[0])


def test_sliders_stand_in_for_parameters_that_the_file_lacks(trained, tmp_path):
    model, data = trained("stepper")
    np.savez(tmp_path / "start.npz", u=data.outputs["u"][:2], drag=data.outputs["drag"][:2], t=data.time[0])
    viewer = Viewer(model, [tmp_path / "start.npz"])
    assert "load" in viewer.notes[0]
    assert not viewer.answer(Case(1)).truth


def test_downloads_hold_the_frame_that_is_shown(trained):
    model, data = trained("stepper")
    viewer, case = Viewer(model, data), Case(2, time=1.5)
    name, content = page.download(viewer, case, ".csv")
    assert name == "prediction_2.zip"
    table = pd.read_csv(io.BytesIO(zipfile.ZipFile(io.BytesIO(content)).read("prediction_2.csv")))
    np.testing.assert_allclose(table["u"], viewer.answer(case).values["u"][2], rtol=1e-6)
    np.testing.assert_allclose(table["u_truth"], data.outputs["u"][2, 3], rtol=1e-6)
    assert set(table["t [s]"]) == {1.5}


def test_a_mesh_downloads_as_vtk(trained, tmp_path):
    model, data = trained("shapes", dimension=3)
    viewer = Viewer(model, data)
    name, content = page.download(viewer, Case(4), ".vtu")
    (tmp_path / name).write_bytes(content)
    mesh = pytest.importorskip("pyvista").read(tmp_path / name)
    np.testing.assert_allclose(mesh.point_data["stress"], viewer.answer(Case(4)).values["stress"][0])
    np.testing.assert_allclose(mesh.cell_data["strain_truth"], data.outputs["strain"][4], rtol=1e-6)
