"""Small files written to the layouts of well-known data sets."""

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import fourierop as fo


@pytest.fixture(params=["v5", "v7.3"])
def matlab(request, matlab73):
    return scipy.io.savemat if request.param == "v5" else matlab73


def _centres(n, stop=1.0):
    return ((np.arange(n) + 0.5) * stop / n).astype(np.float32)


@pytest.mark.parametrize(("given", "result", "shape"), [("a", "u", (5, 16)), ("coeff", "sol", (5, 9, 9))])
def test_fno_paper_burgers_and_darcy(matlab, noise, given, result, shape):
    a, u = noise(*shape), noise(*shape)
    matlab("d.mat", {given: a, result: u})
    data = fo.read("d.mat", inputs=given, outputs=result)
    assert_array_equal([data.inputs[given], data.outputs[result]], [a, u])


@pytest.mark.parametrize("vector", [(1, 10), (10, 1)])
def test_fno_paper_navier_stokes_has_time_last(matlab, noise, vector):
    u, t = noise(3, 8, 8, 10), np.arange(1.0, 11)
    matlab("d.mat", {"a": noise(3, 8, 8), "u": u, "t": t.reshape(vector)})
    for data in (fo.read("d.mat", trajectory="u"), fo.read("d.mat", inputs="a", outputs="u")):
        assert_array_equal(data.outputs["u"], np.moveaxis(u, -1, 1))
        assert_array_equal(data.time[2], t)
    history = fo.read("d.mat", inputs="u[:4]", outputs="u[4:]")
    assert_array_equal(history.inputs["u[:4]"], u[..., :4])
    assert_array_equal(history.time[0], t[4:])


@pytest.mark.parametrize("times", [6, 7])
def test_pdebench_1d_may_have_one_time_too_many(hdf5, noise, times):
    u = noise(3, 6, 16)
    hdf5("d.hdf5", {"tensor": u, "x-coordinate": _centres(16), "t-coordinate": np.arange(times) / 4})
    data = fo.read("d.hdf5", boundary="periodic")
    assert data.grid == fo.Grid(x=fo.Axis(16, boundary="periodic", placement="centres"))
    assert_array_equal(data.outputs["tensor"], u)
    assert_array_equal(data.time[0], np.arange(6) / 4)


def test_pdebench_darcy(hdf5, noise):
    nu, u = noise(3, 8, 8), noise(3, 1, 8, 8)
    hdf5("d.hdf5", {"nu": nu, "tensor": u, "x-coordinate": _centres(8), "y-coordinate": _centres(8)})
    data = fo.read("d.hdf5")
    assert_array_equal([data.inputs["nu"], data.outputs["tensor"]], [nu, u[:, 0]])


def test_pdebench_compressible_flow(hdf5, noise):
    fields = {name: noise(2, 4, 8, 6) for name in ("Vx", "Vy", "density", "pressure")}
    hdf5("d.hdf5", fields | {"x-coordinate": _centres(8), "y-coordinate": _centres(6), "t-coordinate": np.arange(5.0)})
    data = fo.read("d.hdf5")
    assert isinstance(data, fo.Trajectories)
    np.testing.assert_equal(data.outputs, fields)


@pytest.mark.parametrize(
    ("name", "points", "swapped"),
    [("sorption", (8,), False), ("rdb", (8, 8), False), ("2D_diff-react", (8, 8), True), ("renamed", (8, 6), True)],
)
def test_pdebench_groups(hdf5, noise, name, points, swapped):
    u = noise(3, 4, *points, 2)
    grid = {"t": np.arange(4) / 2} | {axis: _centres(n) for axis, n in zip("xy", points, strict=False)}
    arrays = {f"{s:04}/data": u[s].swapaxes(1, 2) if swapped else u[s] for s in range(3)}
    hdf5(f"{name}.h5", arrays | {f"{s:04}/grid/{axis}": x for s in range(3) for axis, x in grid.items()})
    data = fo.read(f"{name}.h5")
    assert_array_equal(data.outputs["data"], u)
    assert (data.grid["x"], data.time[2].tolist()) == (fo.Axis(8, placement="centres"), [0, 0.5, 1, 1.5])


@pytest.mark.parametrize(("kind", "dims"), [("PERIODIC", ["y"]), ("periodic", "y")])
def test_the_well(hdf5, noise, kind, dims):
    arrays = {
        "t0_fields/pressure": noise(3, 4, 9, 8),
        "t0_fields/density": noise(3, 4, 9, 8),
        "t0_fields/speed": noise(3, 9, 8),
        "t0_fields/depth": noise(9, 1),
        "t1_fields/velocity": noise(3, 4, 9, 8, 2),
        "t2_fields/stress": noise(3, 4, 9, 8, 2, 2),
        "scalars/Re": np.array([1.0, 2, 3]),
        "scalars/Pr": 0.7,
        "dimensions/time": np.arange(4) / 2,
        "dimensions/x": np.linspace(0, 2, 9),
        "dimensions/y": np.arange(8) / 8,
    }
    both = {"sample_varying": True, "time_varying": True}
    attributes = {name: both for name in arrays if "fields" in name} | {
        "dimensions": {"spatial_dims": ["x", "y"]},
        "t0_fields": {"field_names": ["pressure", "speed", "density", "depth"]},
        "t0_fields/speed": both | {"time_varying": False},
        "t0_fields/depth": {"sample_varying": False, "time_varying": False, "dim_varying": [True, False]},
        "scalars/Re": {"sample_varying": True, "time_varying": False},
        "scalars/Pr": {"sample_varying": False, "time_varying": False},
        "boundary_conditions/x_wall": {"bc_type": "WALL", "associated_dims": ["x"]},
        "boundary_conditions/y_periodic": {"bc_type": kind, "associated_dims": dims},
    }
    data = fo.read(hdf5("d.hdf5", arrays, attributes))
    assert data.grid == fo.Grid(x=fo.Axis(9, 0, 2), y=fo.Axis(8, boundary="periodic"))
    assert list(data.outputs) == ["pressure", "density", "velocity", "stress"]
    assert_array_equal(data.outputs["velocity"], arrays["t1_fields/velocity"])
    assert_array_equal(data.outputs["stress"], arrays["t2_fields/stress"].reshape(3, 4, 9, 8, 4))
    assert_array_equal(data.inputs["speed"], arrays["t0_fields/speed"])
    assert_array_equal(data.inputs["depth"], np.broadcast_to(arrays["t0_fields/depth"], (3, 9, 8)))
    np.testing.assert_equal(data.params, {"Re": [1, 2, 3]})

    # A setting that is fixed within each file becomes a parameter where the files differ in it.
    both_files = fo.read(["d.hdf5", hdf5("e.hdf5", arrays | {"scalars/Pr": 7.0}, attributes)])
    assert_array_equal(both_files.params["Pr"], [0.7] * 3 + [7] * 3)


@pytest.mark.parametrize("split", ["train", "valid", "test"])
def test_pdearena(hdf5, noise, split):
    fields = {name: noise(3, 4, 8, 6) for name in ("u", "vx", "vy")}
    t = np.array([[0, 1, 2, 3], [0, 2, 4, 6], [0, 1, 2, 3.0]])
    rest = {"t": t, "dt": t[:, 1], "buo_y": np.array([0.2, 0.3, 0.4])}
    rest |= {"x": np.tile(np.linspace(0, 32, 8), (3, 1)), "y": np.tile(np.linspace(0, 32, 6), (3, 1))}
    data = fo.read(hdf5("d.h5", {f"{split}/{name}": values for name, values in (fields | rest).items()}))
    np.testing.assert_equal((data.outputs, data.params, data.time), (fields, {"buo_y": rest["buo_y"]}, t))
    assert data.grid == fo.Grid(x=fo.Axis(8, 0, 32), y=fo.Axis(6, 0, 32))


def test_public_darcy(public):
    data = fo.read(public("neuraloperator/darcy_train_16.pt"), inputs="x", outputs="y")
    assert (data.samples, data.grid.shape, data.frames) == (1000, (16, 16), None)
    coarse = fo.read(public("neuraloperator/darcy_test_16.pt"), placement="left")
    strided = fo.read(public("neuraloperator/darcy_test_32.pt"), stride=2)
    assert strided.grid == coarse.grid
    assert_array_equal(strided.outputs["y"], coarse.outputs["y"])


def test_public_burgers_as_a_map_and_as_a_trajectory(public):
    path = public("neuraloperator/burgers_train_16.pt")
    last, steps = fo.read(path, inputs="x", outputs="y[-1]"), fo.read(path, trajectory="y", boundary="periodic")
    assert (steps.outputs["y"].shape, steps.inputs, last.time) == ((800, 17, 16), {}, None)
    assert_array_equal(last.outputs["y[-1]"], steps.outputs["y"][:, -1])
    assert_array_equal(last.inputs["x"], steps.outputs["y"][:, 0])


@pytest.mark.parametrize(
    ("name", "field", "boundary", "shape", "length"),
    [
        ("raissi-pinns/burgers_shock.mat", "usol", "dirichlet", (1, 100, 256), 2),
        ("raissi-pinns/KdV.mat", "uu", "periodic", (1, 201, 512), 2),
        ("pysindy/kuramoto_sivishinky.mat", "uu", "periodic", (1, 251, 1024), 32 * np.pi),
    ],
)
def test_public_single_runs(public, name, field, boundary, shape, length):
    assert fo.inspect(public(name))["boundary"] == {"x": boundary}
    data = fo.read(public(name), trajectory=field, boundary=boundary)
    assert data.outputs[field].shape == shape
    assert_allclose(data.grid["x"].length, length)
