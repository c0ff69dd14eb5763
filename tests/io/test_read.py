"""The options of `read`, and what it refuses."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import fourierop as fo
from fourierop import memory


def _read(paths="d.npz", **options):
    return fo.read(paths, **{"inputs": "a", "outputs": "u"} | options)


def test_files_are_joined_in_numerical_order_across_formats(noise, hdf5):
    a, u = noise(6, 8), noise(6, 8)
    np.savez("part2.npz", a=a[:2], u=u[:2], nu=0.1)
    hdf5("part10.h5", {"a": a[2:], "u": u[2:], "nu": [1, 2, 3, 4]})
    data = _read("part*", params="nu")
    np.testing.assert_equal((data.inputs, data.outputs), ({"a": a}, {"u": u}))
    assert data.params["nu"].tolist() == [0.1, 0.1, 1, 2, 3, 4]


def test_inputs_and_outputs_apart_and_split_differently(noise):
    a, u = noise(6, 8), noise(6, 8)
    np.savez("in.npz", a=a)
    np.save("out1.npy", u[:4])
    np.save("out2.npy", u[4:])
    data = _read(["in.npz", "u=out*.npy"])
    np.testing.assert_equal((data.inputs, data.outputs), ({"a": a}, {"u": u}))


def test_runs_in_the_shells_order_are_not_paired_with_a_table(noise):
    for run in (2, 10):
        np.savez(f"run{run}.npz", u=noise(8))
    np.savez("settings.npz", nu=[0.2, 0.1])
    with pytest.raises(fo.InputError, match="Quote the pattern"):
        fo.read(["run10.npz", "run2.npz", "settings.npz"], outputs="u", params="nu")
    assert fo.read(["run*.npz", "settings.npz"], outputs="u", params="nu").params["nu"].tolist() == [0.2, 0.1]


def test_a_stride_keeps_the_domain(noise):
    u = noise(3, 16, 9)
    np.savez("d.npz", a=-u, u=u)
    data = _read(axes="sample,x,y", boundary="periodic,dirichlet", extent="0:2,-1:1", stride="4,2")
    assert data.grid == fo.Grid(x=fo.Axis(4, 0, 2, "periodic"), y=fo.Axis(5, -1, 1, "dirichlet"))
    assert_array_equal(data.outputs["u"], u[:, ::4, ::2])
    with pytest.raises(fo.InputError, match=r"drops the point on the wall.*These fit: 1, 2, 4"):
        _read(axes="sample,x,y", boundary="periodic,dirichlet", stride="1,3")
    with pytest.raises(fo.InputError, match="leaves uneven points"):
        _read(axes="sample,x,y", boundary="periodic,dirichlet", stride="3,1")


def test_a_stored_periodic_endpoint_is_recognised(noise):
    x = np.linspace(0, 2 * np.pi, 17)
    np.savez("d.npz", a=noise(5, 17), u=np.sin(x + noise(5, 1)), x=x)
    assert _read(boundary="periodic", stride=2).grid["x"] == fo.Axis(9, 0, 2 * np.pi, "periodic", "ends")


def test_uneven_and_descending_coordinates(noise):
    u, x = noise(3, 8), np.linspace(1, 0, 8) ** 2
    np.savez("d.npz", a=u, u=u, x=x)
    data = _read()
    assert_allclose(data.grid["x"].nodes, x[::-1])
    assert_array_equal(data.outputs["u"], u[:, ::-1])


def test_a_mesh_shows_which_axis_is_which(noise):
    x, y = np.meshgrid(np.linspace(0, 2, 8), np.linspace(0, 1, 8))
    np.savez("d.npz", a=noise(3, 8, 8), u=x + noise(3, 1, 1), X=x, Y=y)
    data = _read()
    assert_allclose(data.outputs["u"][0] - data.outputs["u"][0, 0, 0], data.grid.mesh()[data.grid.index("x")])


@pytest.mark.parametrize("shape", [(8, 8), (3, 8, 8)])
def test_masked_cells_may_hold_anything(noise, shape):
    mask = noise(*shape) > -1
    u = np.where(mask, noise(3, 8, 8), np.nan)
    np.savez("d.npz", a=u, u=u, fluid=mask, solid=1.0 - mask)
    for name in ("fluid", "solid.zero", "u.finite"):
        assert_array_equal(_read(mask=name, stride=2).mask_of(np.arange(3)), np.isfinite(u)[:, ::2, ::2])


def test_times_and_parameters_for_each_sample(noise):
    t, table = noise(5), noise(5, 3)
    np.savez("d.npz", a=noise(5, 8), u=noise(5, 8), t=t, p=table)
    data = _read(time="t", params="p[2]")
    np.testing.assert_equal((data.frames, data.time, data.params), (None, t, {"p[2]": table[:, 2]}))


def test_wall_values_bring_their_arrays_along(noise):
    np.savez("d.npz", a=noise(5, 8), u=noise(5, 8), right=noise(5))
    data = _read(boundary="dirichlet", walls=["u:x=300,right"])
    assert (data.walls, list(data.params)) == ({"u": {"x": (300, "right")}}, ["right"])


def test_unclear_axes_give_the_readings_and_the_flag(noise):
    u = noise(1, 4, 6, 16)
    np.savez("d.npz", a=u, u=u)
    with pytest.raises(fo.InputError, match=r"(?s)\(1, 4, 6, 16\).*--axes sample,x,y,z .*4 x 6 x 16 points") as error:
        _read()
    assert "--axes sample,channel,x,y   (1 sample, 4 components, 6 x 16 points)" in str(error.value)
    assert_array_equal(_read(axes="sample,channel,x,y").outputs["u"], np.moveaxis(u, 1, -1))
    with pytest.raises(fo.InputError, match=r"(?s)--axes sample,time,x,y .*--axes sample,x,y,time"):
        fo.read("d.npz", trajectory="u")


def test_a_short_last_axis_is_not_assumed_to_be_time(noise):
    np.savez("d.npz", u=noise(10, 16, 16, 2))
    with pytest.raises(fo.InputError, match="--axes sample,time,x,channel"):
        fo.read("d.npz", trajectory="u")


def test_axes_for_one_field(noise):
    a, u = noise(5, 8), noise(8, 3, 5)
    np.savez("d.npz", a=a, u=u)
    data = _read(axes=["sample,x", "u=x,time,sample"])
    np.testing.assert_equal((data.inputs, data.outputs), ({"a": a}, {"u": u.T}))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["a", "u", "nu"])
def test_missing_values_name_the_field_and_the_sample(noise, name, value):
    arrays = {"a": noise(5, 8), "u": noise(5, 8), "nu": noise(5, 1)}
    arrays[name][3, -1] = value
    np.savez("d.npz", **arrays)
    with pytest.raises(fo.InputError, match=f"'{name}' holds NaN or infinity in sample 3"):
        _read(params="nu")


@pytest.mark.parametrize("axes", [None, "sample,x"])
def test_unequal_counts(noise, axes):
    np.savez("d.npz", a=noise(5, 8), u=noise(4, 8))
    with pytest.raises(fo.InputError, match="'a' has 5, 'u' has 4"):
        _read(axes=axes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "v"}, r"no output 'v' in d.npz, which holds a \(5, 8\), u \(5, 8\)"),
        ({"paths": "e.npz"}, "no file e.npz"),
        ({"paths": "."}, "is a folder"),
        ({"paths": []}, "at least one data file"),
        ({"outputs": None}, "Say what to learn"),
        ({"outputs": "a"}, "both input and output"),
        ({"outputs": "u[9]", "axes": "sample,x"}, "needs a time axis"),
        ({"params": "a"}, "one number for each sample"),
        ({"axes": "sample,x,x"}, "each axis once"),
        ({"boundary": "wall"}, "'wall'. Choose from: periodic"),
        ({"boundary": "free,free,free"}, "has 3 values"),
        ({"placement": "middle"}, "'middle'. Choose from: ends"),
        ({"extent": "1"}, "START:STOP"),
        ({"stride": 0}, "whole numbers"),
        ({"walls": "v=1"}, "not among the outputs"),
    ],
)
def test_wrong_requests(noise, options, message):
    np.savez("d.npz", a=noise(5, 8), u=noise(5, 8))
    with pytest.raises(fo.InputError, match=message):
        _read(**options)


@pytest.mark.parametrize("call", [_read, fo.inspect])
@pytest.mark.parametrize("path", ["d.npz", "u.npy", "d.pt", "d.mat", "v73.mat", "d.h5", "d.nc", "d.nc4"])
def test_truncated_and_empty_files(noise, hdf5, matlab73, path, call):
    arrays = {"a": noise(20, 64), "u": noise(20, 64)}
    named = xarray.Dataset({name: (("sample", "x"), values) for name, values in arrays.items()})
    {
        "d.npz": lambda: np.savez(path, **arrays),
        "u.npy": lambda: np.save(path, arrays["u"]),
        "d.pt": lambda: torch.save({name: torch.tensor(values) for name, values in arrays.items()}, path),
        "d.mat": lambda: scipy.io.savemat(path, arrays),
        "v73.mat": lambda: matlab73(path, arrays),
        "d.h5": lambda: hdf5(path, arrays),
        "d.nc": lambda: named.to_netcdf(path, engine="scipy"),
        "d.nc4": lambda: named.to_netcdf(path, engine="h5netcdf"),
    }[path]()
    whole = Path(path).read_bytes()
    for size in (len(whole) - 100, len(whole) // 3, 20, 0):
        Path(path).write_bytes(whole[:size])
        with pytest.raises(fo.InputError, match=f"{path}.*{'(cut short|damaged)' if size else 'is empty'}"):
            call(path)


class Trap:
    """Leaves a file behind if it is ever unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("call", [_read, fo.inspect])
@pytest.mark.parametrize("path", ["d.pkl", "renamed.npz", "renamed.pt", "objects.npz", "u.npy", "objects.pt"])
def test_pickles_are_refused_unopened(path, call):
    objects = np.array([Trap()])
    saved = {"objects.npz": lambda: np.savez(path, u=objects), "u.npy": lambda: np.save(path, objects)}
    saved["objects.pt"] = lambda: torch.save({"u": Trap()}, path)
    saved.get(path, lambda: Path(path).write_bytes(pickle.dumps(Trap())))()
    with pytest.raises(fo.InputError, match="pickle"):
        call(path)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("path", ["d.npz", "d.pt", "d.mat", "d.csv"])
def test_a_file_too_large_for_memory_is_refused(noise, monkeypatch, path):
    arrays = {"a": noise(20, 64), "u": noise(20, 64)}
    np.savez("d.npz", **arrays)
    torch.save({name: torch.tensor(values) for name, values in arrays.items()}, "d.pt")
    scipy.io.savemat("d.mat", arrays)
    np.savetxt("d.csv", arrays["u"], delimiter=",")
    monkeypatch.setattr(memory, "memory_limit", lambda: 10_000)
    with pytest.raises(fo.InputError, match=r"GB of memory.*HDF5 or \.npy"):
        _read(path)
