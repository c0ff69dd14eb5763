"""Schedules, faces, numbers and several resolutions in users' files."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fourierop as fo

X = np.linspace(0, 1, 8)


@pytest.mark.parametrize("role", ["outputs", "trajectory"])
@pytest.mark.parametrize(("length", "timing"), [(11, "frames"), (10, "intervals")])
@pytest.mark.parametrize("coordinates", [{}, {"x": X, "y": X}])
def test_a_time_axis_is_not_read_as_space(noise, role, length, timing, coordinates):
    arrays = {"T": noise(5, 11, 8, 8), "q": noise(5, length, 8, 8), "p": noise(5, length), "drag": noise(5, 11)}
    np.savez("d.npz", **arrays, t=np.arange(11), **coordinates)
    roles = {"outputs": ["T", "drag"]} if role == "outputs" else {"trajectory": "T", "outputs": "drag"}
    data = fo.read("d.npz", inputs="q", params="p", **roles)
    assert data.grid.shape == (8, 8)
    assert {name: each.timing for name, each in data.schema.inputs.items()} == {"q": timing, "p": timing}
    np.testing.assert_equal(data.inputs | data.params | data.outputs, arrays)


def test_a_number_in_time_is_no_field_though_there_is_no_other(noise):
    np.savez("d.npz", p=noise(5, 11), drag=noise(5, 11), t=np.arange(11), x=X)
    data = fo.read("d.npz", params="p", outputs="drag")
    assert (data.output_frames, data.schema.outputs["drag"].support.ndim) == (11, 0)


def test_a_time_for_each_of_as_many_samples_as_points(noise):
    np.savez("d.npz", a=noise(8, 8, 8), u=noise(8, 8, 8), t=noise(8))
    data = fo.read("d.npz", inputs="a", outputs="u", time="t")
    assert (data.grid.shape, data.frames) == ((8, 8), None)


def test_an_axis_that_may_be_time_is_asked_about(noise):
    np.savez("d.npz", T=noise(5, 11, 8, 8), q=noise(5, 11, 8, 8), x=X, y=X)
    with pytest.raises(fo.InputError, match="--axes sample,time,x,y"):
        fo.read("d.npz", inputs="q", outputs="T")
    assert fo.read("d.npz", inputs="q", outputs="T", axes="sample,time,x,y").frames == 11


@pytest.mark.parametrize("samples", [5, 8])
@pytest.mark.parametrize("axes", [None, "flux=sample,x", "sample,x,y"])
def test_a_profile_on_a_face_and_numbers(noise, samples, axes):
    arrays = {"flux": noise(samples, 8), "T": noise(samples, 8, 8), "peak": noise(samples)}
    np.savez("d.npz", **arrays, x=X, y=2 * X)
    for outputs in (["T", "peak"], ["peak", "T"], ["peak"]):
        data = fo.read("d.npz", inputs="flux", outputs=outputs, axes=axes, face="flux=y:start")
        assert data.grid == fo.Grid(x=fo.Axis(8), y=fo.Axis(8, 0, 2))
        assert data.schema.inputs["flux"].support.face == (1, 0)
        np.testing.assert_equal(data.inputs | data.outputs, {name: arrays[name] for name in ("flux", *outputs)})


def test_a_profile_is_reversed_and_strided_with_its_axis(noise):
    k = noise(5, 8)
    np.savez("d.npz", k=k, T=noise(5, 9, 8), y=X[::-1], x=np.linspace(0, 1, 9))
    assert_array_equal(fo.read("d.npz", inputs="k", outputs="T", axes="k=sample,y", stride=2).inputs["k"], k[:, ::-2])


def test_a_file_for_each_run(noise):
    arrays = {"T": noise(3, 11, 8, 8), "p": noise(3, 10), "drag": noise(3, 11), "q": noise(3, 11, 8, 8)}
    for run in range(3):
        np.savez(f"run{run}", **{name: values[run] for name, values in arrays.items()}, t=np.arange(11), x=X, y=X)
    data = fo.read("run*", trajectory="T", outputs="drag", params="p", inputs="q")
    np.testing.assert_equal(data.inputs | data.params | data.outputs, arrays)


def test_a_schedule_of_another_length_is_refused(noise):
    np.savez("d.npz", T=noise(5, 11, 8), p=noise(5, 7), t=np.arange(11))
    with pytest.raises(fo.InputError, match="11 or 10 values"):
        fo.read("d.npz", trajectory="T", params="p")


def test_files_of_several_resolutions_keep_their_order_and_their_parameters(noise):
    fields = [noise(2, n, n) for n in (9, 17, 9)]
    for number, u in enumerate(fields):
        np.savez(f"part{number}", u=u)
    np.savez("settings", nu=np.arange(6))
    data = fo.read(["part*", "settings.npz"], outputs="u", params="nu")
    assert [grid.shape for grid in data.grids] == [(9, 9), (17, 17)]
    assert_array_equal(data.params["nu"], np.arange(6))
    for run in range(6):
        assert_array_equal(data.outputs["u"][run], fields[run // 2][run % 2])


def test_a_transposed_file_is_not_taken_for_another_resolution(noise):
    np.savez("one", u=noise(2, 9, 17), nu=[1, 2])
    np.savez("two", u=noise(2, 17, 9), nu=[3, 4])
    with pytest.raises(fo.InputError, match="transposed"):
        fo.read("*.npz", outputs="u", params="nu", axes="sample,x,y")
