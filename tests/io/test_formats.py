"""The general formats: the same data in each, and the traps of each."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import fourierop as fo

GRID = fo.Grid(x=fo.Axis(9, 0, 2), y=fo.Axis(7, -1, 1))
DIMENSIONS = {"a": ("sample", "x", "y"), "u": ("sample", "time", "x", "y"), "nu": ("sample",)}


def _netcdf(arrays, engine):
    data = xarray.Dataset(
        {name: (dims, arrays[name]) for name, dims in DIMENSIONS.items()},
        {"x": arrays["x"], "y": arrays["y"], "time": arrays["t"]},
    )
    data.isel(y=slice(None, None, -1)).transpose("y", "time", "sample", "x").to_netcdf("d.nc", engine=engine)
    return "d.nc"


def _long_table(d):
    rows = [
        [s, d["t"][k], d["x"][i], d["y"][j], d["nu"][s], d["a"][s, i, j], u]
        for (s, k, i, j), u in np.ndenumerate(d["u"])
    ]
    return np.random.default_rng(1).permutation(rows), "sample,t,x,y,nu,a,u"


@pytest.mark.parametrize(
    "kind",
    ["npz", "zip", "npy", "fortran", "pt", "v5", "v7.3", "hdf5", "gzip", "groups", "nc3", "nc4", "csv", "runs"],
)
def test_the_same_data_in_every_format_is_the_same_data_set(kind, noise, hdf5, matlab73, same):
    d = {"a": noise(5, 9, 7), "u": noise(5, 3, 9, 7), "nu": noise(5), "t": np.array([0, 0.1, 0.5])}
    d |= {name: axis.nodes for name, axis in GRID.items()}
    match kind:
        case "npz" | "zip":
            (np.savez if kind == "npz" else np.savez_compressed)("d.npz", **d)
        case "npy" | "fortran":
            for name, values in d.items():
                np.save(name, np.asarray(values, order="F" if kind == "fortran" else "C"))
        case "pt":
            torch.save({name: torch.tensor(values) for name, values in d.items()}, "d.pt")
        case "v5":
            scipy.io.savemat("d.mat", d)
        case "v7.3":
            matlab73("d.mat", d)
        case "hdf5":
            hdf5("d.h5", {f"results/{name}": values.astype(">f8") for name, values in d.items()})
        case "gzip":
            hdf5("d.h5", d, compression="gzip")
        case "groups":
            runs = {f"run_{5 * s}/{name}": d[name][s] for s in range(5) for name in "au"}
            hdf5("d.h5", runs | {n: d[n] for n in "txy"}, {f"run_{5 * s}": {"nu": d["nu"][s]} for s in range(5)})
        case "nc3" | "nc4":
            _netcdf(d, "scipy" if kind == "nc3" else "h5netcdf")
        case "csv":
            rows, header = _long_table(d)
            np.savetxt("d.csv", rows, delimiter=",", header=header)
        case "runs":
            rows, header = _long_table(d)
            for s in range(5):
                np.savetxt(f"run{5 * s}.csv", rows[rows[:, 0] == s, 1:], delimiter=",", header=header[7:])
    found = fo.read("*", inputs="a", outputs="u", params="nu")
    same(found, fo.Dataset(GRID, {"a": d["a"]}, {"u": d["u"]}, d["t"], {"nu": d["nu"]}))


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_is_unpacked_and_its_fill_values_can_be_masked(engine):
    sst = 280 + np.random.default_rng(0).random((3, 5, 8))
    sst[:, 1, 2] = np.nan
    data = xarray.Dataset(
        {"sst": (("time", "lat", "lon"), sst)},
        {"time": ("time", [0.0, 6, 12], {"units": "hours since 2000-01-01"}), "lat": np.linspace(60, 20, 5)},
    )
    packed = {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 280.0, "_FillValue": -999}
    data.to_netcdf("d.nc", engine=engine, encoding={"sst": packed})
    found = fo.read("d.nc", trajectory="sst", mask="sst.finite")
    assert_allclose(found.outputs["sst"][0], sst[:, ::-1], atol=6e-4, rtol=0)
    assert_array_equal(found.mask[0], np.isfinite(sst[0, ::-1]))
    assert (found.grid["lat"], found.time.tolist()) == (fo.Axis(5, 20, 60), [[0, 6, 12]])


def test_netcdf_dimensions_without_telling_names_are_not_guessed(noise):
    u = noise(4, 8)
    xarray.Dataset({"a": (("i", "j"), -u), "u": (("i", "j"), u)}).to_netcdf("d.nc", engine="scipy")
    with pytest.raises(fo.InputError, match="--axes sample,j"):
        fo.read("d.nc", inputs="a", outputs="u")
    assert_array_equal(fo.read("d.nc", inputs="a", outputs="u", axes="i,sample").outputs["u"], u.T)


def test_torch_files_hold_bool_strided_and_bfloat16_tensors(noise):
    x, y = torch.tensor(noise(4, 8, 8) > 0), torch.tensor(noise(4, 16, 8))[:, ::2].transpose(1, 2)
    torch.save({"x": x, "y": y, "half": y.bfloat16(), "note": "text"}, "d.pt")
    data = fo.read("d.pt")
    assert_array_equal(data.inputs["x"], x)
    assert_array_equal(data.outputs["y"], y)
    assert_array_equal(fo.read("d.pt", inputs="x", outputs="half").outputs["half"], y.bfloat16().float())


def test_bare_tensors_are_named_by_their_files_or_by_the_user(noise):
    a, u = noise(4, 8), noise(4, 8)
    torch.save(torch.tensor(a), "a.pt")
    torch.save(torch.tensor(u), "train_y.pt")
    data = fo.read(["a.pt", "u=train_y.pt"], inputs="a", outputs="u")
    assert_array_equal([data.inputs["a"], data.outputs["u"]], [a, u])


@pytest.mark.parametrize("path", ["d.npz", "d.mat"])
def test_an_imaginary_part_is_dropped_only_if_it_is_rounding_noise(path, noise, matlab73):
    a, z = noise(4, 8), noise(4, 8) + 1j * noise(4, 8)
    arrays = {"a": a + 1e-14j * noise(4, 8), "z": z}
    np.savez(path, **arrays) if path == "d.npz" else matlab73(path, arrays)
    whole = fo.read(path, inputs="a", outputs="z")
    assert (whole.schema.inputs["a"].complex, whole.schema.outputs["z"].complex) == (False, True)
    assert_array_equal(whole.outputs["z"], z)
    data = fo.read(path, inputs="a", outputs=["z.real", "z.imag"])
    assert_array_equal([data.inputs["a"], *data.outputs.values()], [a, z.real, z.imag])


def test_matlab_structs_are_opened_and_cells_refused(noise):
    a, u = noise(4, 8), noise(4, 8)
    scipy.io.savemat("d.mat", {"data": {"a": a, "u": u}, "runs": np.array([a, "text"], object)})
    assert_array_equal(fo.read("d.mat", inputs="a", outputs="data/u").outputs["data/u"], u)
    with pytest.raises(fo.InputError, match="cell array"):
        fo.read("d.mat", inputs="a", outputs="runs")


def test_hdf5_values_that_are_not_plain_bytes_in_the_file(noise):
    u = noise(4, 8)
    with h5py.File("d.h5", "w", userblock_size=512) as file:
        file.create_dataset("unwritten", (4, 8), "f8", fillvalue=3)
        Path("outside.bin").touch()
        file.create_dataset("external", data=u, external=[("outside.bin", 0, u.nbytes)])
        file["plain"] = u
        layout = h5py.VirtualLayout((4, 8), "f8")
        layout[:] = h5py.VirtualSource(file["plain"])
        file.create_virtual_dataset("virtual", layout)
    data = fo.read("d.h5", inputs="unwritten", outputs=["external", "plain", "virtual"])
    assert_array_equal([data.inputs["unwritten"], *data.outputs.values()], [np.full((4, 8), 3), u, u, u])
