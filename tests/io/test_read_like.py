"""Reading later files as a model's training data was read."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import xarray
from numpy.testing import assert_array_equal

import fourierop as fo
from fourierop.training.formulation import schema_for


def _like(data, paths, answers=True, **options):
    """As a saved model would ask: with the reading after a trip through JSON."""
    reading = json.loads(json.dumps(data.reading))
    model = SimpleNamespace(schema=schema_for(data), grid=data.grid, reading=reading, mask=None, mesh=None)
    return fo.read(paths, like=model, solved=answers, **options)


@pytest.fixture
def arrays(noise):
    return {"a": noise(3, 8, 5), "u": noise(3, 8, 5, 4), "t": np.array([0, 1, 2, 4.0]), "nu": noise(3)}


@pytest.fixture
def trained(arrays):
    scipy.io.savemat("train.mat", arrays)
    return fo.read("train.mat", inputs="a", outputs="u", params="nu", axes="sample,x,y,time", boundary="periodic,free")


def test_other_formats(arrays, trained, hdf5, same):
    np.savez("d.npz", **arrays)
    fo.write(trained, "own.npz")
    dims = {"a": ("case", "x", "y"), "u": ("case", "x", "y", "t"), "nu": ("case",), "t": ("t",)}
    named = xarray.Dataset({name: (dims[name], values) for name, values in arrays.items()})
    named.transpose("t", "y", "case", "x").to_netcdf("d.nc", engine="scipy")
    for path in ("train.mat", "d.npz", "own.npz", "d.nc", hdf5("d.h5", arrays)):
        same(_like(trained, path), trained)


def test_another_resolution(trained, noise):
    u = noise(2, 16, 9, 4)
    np.savez("d.npz", a=noise(2, 16, 9), u=u, nu=[1, 2])
    found = _like(trained, "d.npz")
    assert found.grid == trained.grid.resized((16, 9))
    assert_array_equal(found.outputs["u"], np.moveaxis(u, -1, 1))
    assert_array_equal(found.time, trained.time[:2])


def test_inputs_alone_get_the_trained_times_or_those_given(trained, arrays):
    np.savez("d.npz", a=arrays["a"])
    found = _like(trained, "d.npz", answers=False, values={"nu": [0.5]})
    np.testing.assert_equal((found.time, found.params), (trained.time, {"nu": [0.5] * 3}))
    asked = _like(trained, "d.npz", answers=False, values={"nu": [0.5], "time": [0.1, 0.2, 0.3]})
    assert asked.time.tolist() == [[0.1, 0.2, 0.3]] * 3
    with pytest.raises(fo.InputError, match="no parameter 'nu'"):
        _like(trained, "d.npz", answers=False)


def test_one_bare_sample(trained, arrays):
    np.save("question.npy", arrays["a"][1])
    assert_array_equal(_like(trained, "question.npy", answers=False, values={"nu": 1}).inputs["a"], arrays["a"][1:2])


def test_the_stride_repeats_on_files_of_the_trained_size_only(noise, same):
    np.savez("train.npz", a=noise(3, 16), u=noise(3, 16))
    np.savez("other.npz", a=noise(3, 32), u=noise(3, 32))
    data = fo.read("train.npz", inputs="a", outputs="u", stride=2, boundary="periodic")
    same(_like(data, "train.npz"), data)
    assert _like(data, "train.npz", stride=1).grid.shape == (16,)
    assert _like(data, "other.npz").grid.shape == (32,)


def test_picked_frames_and_masks(noise, same):
    u = noise(3, 4, 8)
    np.savez("train.npz", u=u, inside=np.arange(8) > 1)
    np.savez("start.npz", u=u[:, 0], inside=np.arange(8) > 2)
    data = fo.read("train.npz", inputs="u[0]", outputs="u[-1]", mask="inside", axes="sample,time,x")
    same(_like(data, "train.npz"), data)
    found = _like(data, "start.npz", answers=False)
    np.testing.assert_equal((found.inputs, found.mask[0]), ({"u[0]": u[:, 0]}, np.arange(8) > 2))


def test_a_rollout_may_start_from_single_frames(noise):
    u = noise(3, 4, 8)
    np.savez("train.npz", u=u, t=[0, 0.5, 1, 1.5])
    np.savez("start.npz", u=u[:, 0])
    np.savez("longer.npz", u=noise(3, 6, 8))
    data = fo.read("train.npz", trajectory="u")
    assert_array_equal(_like(data, "start.npz").outputs["u"], u[:, :1])
    assert_array_equal(_like(data, "longer.npz").time[0], np.arange(6) / 2)


def test_a_model_trained_on_arrays_reads_the_librarys_order(noise, same):
    arrays = {"a": noise(3, 8, 2), "u": noise(3, 8), "t": noise(3)}
    np.savez("d.npz", **arrays)
    data = fo.Dataset(fo.Grid(s=fo.Axis(8)), {"a": arrays["a"]}, {"u": arrays["u"]}, arrays["t"])
    same(_like(data, "d.npz"), data)


def test_parameters_need_no_file(noise):
    data = fo.Dataset(fo.Grid(x=fo.Axis(8)), outputs={"u": noise(3, 8)}, params={"nu": noise(3)})
    assert _like(data, [], answers=False, values={"nu": [1, 2]}).params["nu"].tolist() == [1, 2]


def test_another_domain_or_shape_is_refused(trained, arrays, noise):
    np.savez("far.npz", **arrays, y=np.linspace(0, 100, 5))
    np.savez("vector.npz", a=noise(3, 8, 5, 2, 2), nu=arrays["nu"])
    with pytest.raises(fo.InputError, match=r"runs from 0 to 100.*trained on \[0, 1\]"):
        _like(trained, "far.npz")
    with pytest.raises(fo.InputError, match=r"has shape \(3, 8, 5, 2, 2\)"):
        _like(trained, "vector.npz", answers=False)


def test_an_axis_that_training_reversed_is_reversed_in_files_without_coordinates(noise):
    a, u, x = noise(3, 8), noise(3, 8), np.linspace(1, 0, 8)
    np.savez("train.npz", a=a, u=u, x=x)
    np.savez("bare.npz", a=a, u=u)
    np.savez("rising.npz", a=a[:, ::-1], u=u[:, ::-1], x=x[::-1])
    data = fo.read("train.npz", inputs="a", outputs="u")
    for path in ("bare.npz", "rising.npz"):
        assert_array_equal(_like(data, path, answers=False).inputs["a"], a[:, ::-1])
        assert_array_equal(fo.read([path, "train.npz"], inputs="a", outputs="u").outputs["u"][:3], u[:, ::-1])


@pytest.mark.parametrize("axes", [None, "sample,x,y"])
@pytest.mark.parametrize("shape", [(8, 8), (8, 7)])
def test_each_files_mesh_shows_its_own_order(noise, same, shape, axes):
    a, u = noise(2, 3, *shape)
    x, y = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")
    np.savez("ij.npz", a=a, u=u, x=x, y=y)
    np.savez("xy.npz", a=a.swapaxes(1, 2), u=u.swapaxes(1, 2), x=x.T, y=y.T)
    data = fo.read("ij.npz", inputs="a", outputs="u", axes=axes)
    same(_like(data, "xy.npz"), data)
    assert_array_equal(fo.read(["ij.npz", "xy.npz"], inputs="a", outputs="u", axes=axes).outputs["u"][3:], u)


@pytest.mark.parametrize("answers", [True, False])
@pytest.mark.parametrize("trained_on", [(16, "left"), (17, "ends")])
@pytest.mark.parametrize("later", [(16, "left"), (17, "ends"), (21, "ends"), (17, "left")])
def test_a_repeated_end_point_is_seen_with_and_without_answers(noise, trained_on, later, answers):
    for name, (points, placement) in {"train": trained_on, "later": later}.items():
        phase = 2 * np.pi * fo.Axis(points, placement=placement).nodes + noise(5, 1)
        np.savez(name, a=np.sin(phase), u=np.cos(phase))
    data = fo.read("train.npz", inputs="a", outputs="u", boundary="periodic")
    assert _like(data, "later.npz", answers).grid["x"] == fo.Axis(later[0], 0, 1, "periodic", later[1])


def test_complex_files_are_read_as_the_model_was_trained(noise, same):
    np.savez("d.npz", a=noise(3, 8), z=noise(3, 8) + 1j * noise(3, 8))
    for outputs in ("z", ["z.real", "z.imag"]):
        data = fo.read("d.npz", inputs="a", outputs=outputs)
        same(_like(data, "d.npz"), data)


def test_a_version_1_reading_still_serves(trained, same):
    kept = ("summary", "axes", "axes_from", "time", "frames", "mask", "stride", "unstrided", "domains")
    trained.reading = {key: trained.reading[key] for key in kept}
    same(_like(trained, "train.mat"), trained)


def test_flags_may_repeat_the_model_but_not_contradict_it(trained, same):
    same(_like(trained, "train.mat", inputs="a", boundary="periodic,free"), trained)
    for flags in ({"inputs": "u"}, {"boundary": "free"}, {"extent": "0:2"}, {"face": "a=y:start"}):
        with pytest.raises(fo.InputError, match="model"):
            _like(trained, "train.mat", **flags)
