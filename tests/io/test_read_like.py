"""Reading later files as a model's training data was read."""

import json

import numpy as np
import pytest
import scipy.io
import xarray
from numpy.testing import assert_array_equal

import fourierop as fo
from fourierop.io.rereading import read_like


def _like(data, paths, answers=True, **options):
    """As a saved model would ask: with the reading after a trip through JSON."""
    return read_like(
        paths,
        json.loads(json.dumps(data.reading)),
        data.grid,
        inputs=data.components(data.inputs),
        outputs=data.components(data.outputs) if answers else {},
        params=list(data.params),
        time=data.time is not None,
        mask=data.mask is not None,
        trajectory=isinstance(data, fo.Trajectories),
        **options,
    )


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
