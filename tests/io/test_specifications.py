"""NetCDF, Zarr, MATLAB and HDF5 files, in the corners of their specifications and of their writers' habits."""

import struct
import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import fourierop as fo
from fourierop.io.formats import open_files

NAN = np.nan


def _read(path):
    (file,) = open_files(path)
    return file, {name: stored.load() for name, stored in file.arrays.items()}


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
def test_netcdf_marks_unwritten_and_invalid_cells_as_missing(version):
    short = np.int16
    cases = {  # the type, the attributes, the first three of four stored values, and what all four mean
        "single": ("f4", {}, [1, 2, 3], [1, 2, 3, NAN]),
        "double": ("f8", {"valid_range": [0.0, 5]}, [-999, 5, 6], [NAN, 5, NAN, NAN]),
        "whole": ("i4", {"valid_min": 2, "missing_value": 7}, [1, 2, 7], [NAN, 2, NAN, NAN]),
        "byte": ("i1", {}, [1, 2, 3], [1, 2, 3, -127]),
        "unsigned": ("i1", {"_Unsigned": "true", "valid_max": np.int8(-2)}, [1, -2, -1], [1, 254, NAN, 129]),
        "packed": ("i2", {"scale_factor": 0.5, "valid_max": short(10)}, [2, 10, 12], [1, 5, NAN, NAN]),
        "unpacked": ("i2", {"add_offset": 100.0, "valid_max": 110.0}, [2, 10, 12], [102, 110, NAN, NAN]),
    }
    with netCDF4.Dataset("d.nc", "w", format=version) as file:
        file.createDimension("x", 4)
        for name, (kind, attributes, values, _) in cases.items():
            variable = file.createVariable(name, kind, "x")
            variable[:3] = values
            variable.setncatts(attributes)
    np.testing.assert_equal(_read("d.nc")[1], {name: np.array(case[3], float) for name, case in cases.items()})


def test_packed_netcdf_with_a_nan_fill_value_needs_no_warning():
    stored = np.arange(32, dtype="i2").reshape(4, 8)
    with scipy.io.netcdf_file("d.nc", "w") as file:
        file.createDimension("sample", 4), file.createDimension("x", 8)
        for name in "au":
            v = file.createVariable(name, "h", ("sample", "x"))
            v[:], v.scale_factor, v.add_offset, v._FillValue = stored, np.float64(0.01), np.float64(5), np.float64(NAN)
    with warnings.catch_warnings(action="error"):
        assert_allclose(fo.read("d.nc", inputs="a", outputs="u").outputs["u"], 0.01 * stored + 5)


@pytest.mark.parametrize("marks", [{"units": "hours since 2000-01-01"}, {"axis": "T", "units": "hours"}])
@pytest.mark.parametrize("path", ["d.nc", "groups.nc", "2.zarr", "3.zarr"])
def test_cf_time_units_labels_groups_and_one_point_axes(path, marks, noise):
    u = noise(2, 3, 1, 8)
    data = xarray.Dataset(
        {"u": (("run", "ocean_time", "depth", "x"), u, {"units": "K"})},
        {"ocean_time": ("ocean_time", [0.0, 6, 12], marks), "x": np.linspace(0, 2, 8), "depth": [5.0]},
    ).assign_coords(run=np.array(["calm", "storm"], object))
    if path == "groups.nc":
        tree = xarray.DataTree.from_dict({"/": data.drop_vars("u"), "/results": data})
        tree.to_netcdf(path, engine="h5netcdf")
    elif path == "d.nc":
        data.to_netcdf(path, engine="scipy")
    else:
        data.to_zarr(path, zarr_format=int(path[0]), consolidated=False)
    found = fo.read(path, trajectory="u")
    assert_array_equal(found.outputs["u"], u[:, :, 0])
    assert (found.grid, found.time[0].tolist()) == (fo.Grid(x=fo.Axis(8, 0, 2)), [0, 6, 12])
    file = _read(path)[0]
    assert (file.labels, file.units["time"], "K" in file.units.values()) == (["calm", "storm"], marks["units"], True)


@pytest.mark.parametrize("version", [2, 3])
def test_plain_zarr_arrays_keep_their_zeros(version):
    values = np.arange(12.0).reshape(3, 4)
    zarr.open_group("d.zarr", mode="w", zarr_format=version).create_array("runs/T", data=values, fill_value=0)
    np.testing.assert_equal(_read("d.zarr")[1], {"runs/T": values})


def _entries(values):
    cells = np.empty((1, len(values)), object)
    cells[0, :] = list(values)
    return cells


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_matlab_struct_arrays_and_cell_arrays_hold_runs(version, noise):
    members = {"a": noise(6, 16), "u": noise(6, 16, 5), "k": noise(6), "name": list("abcdef")}
    ragged = [np.ones(3), np.ones(4)]
    if version == "v7":
        runs = np.empty((1, 6), [(name, object) for name in members])
        for name, values in members.items():
            runs[name] = _entries(values)
        scipy.io.savemat("d.mat", {"runs": runs, "A": _entries(members["a"]), "odd": _entries(ragged)})
    else:
        with h5py.File("d.mat", "w", userblock_size=512) as file:
            for name, values in {
                **{f"runs/{k}": v for k, v in members.items()},
                "A": members["a"],
                "odd": ragged,
            }.items():
                links = []
                for value in values:
                    text = isinstance(value, str)
                    data = np.uint16([[ord(value)]]) if text else np.atleast_2d(value).T
                    entry = file.create_dataset(f"#refs#/{name.replace('/', '')}{len(links)}", data=data)
                    entry.attrs["MATLAB_class"] = np.bytes_("char" if text else "double")
                    links.append([entry.ref])
                file.create_dataset(name, data=links, dtype=h5py.ref_dtype)
            for name, kind in {"runs": "struct", "A": "cell", "odd": "cell"}.items():
                file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    file, arrays = _read("d.mat")
    np.testing.assert_equal(arrays, {"A": members["a"], **{f"runs/{name}": members[name] for name in "auk"}})
    assert (file.texts, "number 2 is (4,)" in file.unusable["odd"]) == ({"runs/name": list("abcdef")}, True)
    data = fo.read("d.mat", inputs="a", outputs="A", params="k")
    np.testing.assert_equal((data.inputs["a"], data.params["k"]), (members["a"], members["k"]))


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_a_matlab_object_is_set_aside(version, noise, matlab73):
    u = noise(4, 8)
    if version == "v7":

        def element(kind, body):
            return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

        scipy.io.savemat("d.mat", {"u": u})
        shape = element(5, struct.pack("<ii", 1, 1))
        handle = element(14, element(6, struct.pack("<II", 13, 0)) + shape + element(1, b"") + element(6, bytes(4)))
        names = b"".join(element(1, name) for name in (b"plan", b"MCOS", b"table"))
        opaque = element(14, element(6, struct.pack("<II", 17, 0)) + names + handle)
        Path("d.mat").write_bytes(Path("d.mat").read_bytes() + opaque)
    else:
        with h5py.File(matlab73("d.mat", {"u": u}), "r+") as file:
            file.create_dataset("plan", data=np.ones((1, 6), "u4")).attrs["MATLAB_class"] = np.bytes_("table")
    file, arrays = _read("d.mat")
    np.testing.assert_equal(arrays, {"u": u})
    assert "MATLAB object" in file.unusable["plan"]


def test_numbered_datasets_are_runs_in_the_order_of_their_numbers(hdf5, noise):
    a, u = noise(12, 8), noise(12, 8)
    hdf5("d.h5", {f"a_{i}": a[i] for i in range(12)} | {f"u/{i}": u[i] for i in range(12)})
    data = fo.read("d.h5", inputs="a", outputs="u")
    assert_array_equal([data.inputs["a"], data.outputs["u"]], [a, u])
    assert list(_read("d.h5")[1]) == ["a", "u"]
    assert_array_equal(fo.read("d.h5", inputs="a_3", outputs="u/11", axes="x").outputs["u/11"], u[11:])


def test_numbered_groups_are_labelled_runs(hdf5, noise):
    u = noise(3, 8)
    for path in ("d.h5", "e.h5"):
        hdf5(path, {f"run_{n}/{name}": u[i] for i, n in enumerate([2, 7, 10]) for name in "au"})
    np.save("k.npy", [1.0, 2, 3])
    Path("plan.csv").write_text("run,k\nrun_10,3\nrun_2,1\nrun_7,2\n")
    Path("numbers.csv").write_text("run,k\n10,3\n2,1\n7,2\n")
    for plan in ("plan.csv", "numbers.csv", "k.npy"):
        assert_array_equal(fo.read(["d.h5", plan], params="k", outputs="u").params["k"], [1, 2, 3])
    assert_array_equal(fo.read("?.h5", inputs="a", outputs="u").outputs["u"], [*u, *u])


@pytest.mark.parametrize("name", ["step_{}/u", "results/t={}/u", "u_{}"])
def test_numbered_datasets_and_groups_are_frames_by_their_names_or_times(name, hdf5, noise):
    u, times = noise(5, 8, 8), [0, 5, 10, 15, 20]
    names = [name.format(t if "/" in name else t // 5) for t in times]
    attributes = {each: {"time": t} for each, t in zip(names, times, strict=True) if "/" not in name}
    data = fo.read(hdf5("d.h5", dict(zip(names, u, strict=True)), attributes))
    np.testing.assert_equal((*data.outputs.values(), data.time), (u[None], [times]))


@pytest.mark.parametrize("frame", ["VisualisationVector/{}", "Function/f/{}_5"])
def test_the_hdf5_half_of_a_fenics_series(frame, hdf5, noise):
    points, u = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]), noise(12, 4, 1)
    mesh = {"Mesh/0/mesh/geometry": points, "Mesh/0/mesh/topology": [[0, 1, 2], [0, 2, 3]]}
    file, arrays = _read(hdf5("d.h5", mesh | {frame.format(i): u[i] for i in range(12)}))
    (name,) = file.declared["trajectory"]
    np.testing.assert_equal(arrays, {name: u, "time": np.arange(12) + 0.5 * ("_5" in frame)})
    assert (file.mesh.volume, file.arrays[name].axes) == (pytest.approx(1), ("time", "point", "channel"))


def test_pdebench_incompressible_flow(hdf5, noise):
    fields, force = {"velocity": noise(4, 5, 8, 8, 2), "particles": noise(4, 5, 8, 8, 1)}, noise(4, 8, 8, 2)
    data = fo.read(hdf5("d.h5", fields | {"force": force, "t": np.tile(np.arange(5) / 4, (4, 1))}))
    np.testing.assert_equal((data.outputs["velocity"], data.inputs), (fields["velocity"], {"force": force}))
    assert (list(data.outputs), data.time[3, 4]) == (["velocity", "particles"], 1)


def test_pdearena_maxwell_and_kuramoto_sivashinsky(hdf5, noise):
    fields = {name: noise(2, 3, 4, 4, 4, 3) for name in ("d_field", "h_field")}
    np.testing.assert_equal(fo.read(hdf5("m.h5", {f"train/{k}": v for k, v in fields.items()})).outputs, fields)
    u, dx = noise(3, 4, 8), np.array([0.24, 0.25, 0.27])
    arrays = {"pde_4-8": u, "dx": dx, "x": np.outer(dx, range(8)), "dt": np.ones(3), "t": np.tile(range(4), (3, 1))}
    data = fo.read(hdf5("k.h5", {f"valid/{name}": values for name, values in arrays.items()}))
    np.testing.assert_equal((data.outputs, data.params), ({"pde_4-8": u}, {"dx": dx}))
