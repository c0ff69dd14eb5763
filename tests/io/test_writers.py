"""What `write` gives in other programs' formats, as those formats' own libraries and `read` see it."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import pyvista as pv
import xarray
from vtkmodules.vtkCommonCore import vtkDataArray

import fourierop as fo

X, Y, T = np.linspace(1, 3, 5), np.linspace(0, 1, 4), np.array([0.0, 0.5, 2.0])
GRID = fo.Grid(x=fo.Axis(5, 1, 3), y=fo.Axis(4))
LABELS = ["b10", "a", "b2"]


def field(run, t, x, y):
    return run + 10 * t + 100 * x + 1000 * y


def steady(labels=LABELS, grid=GRID):
    u = np.stack([field(run, 0, *grid.mesh()) for run in range(len(labels))])
    outputs = {"u": u, "v": np.stack([u, -u], -1), "drag": np.arange(len(labels)) + 0.5}
    units = {"u": "K", "drag": "N", "x": "m"}
    return fo.Dataset(grid, {}, outputs, params={"k": 2.0 ** np.arange(len(labels))}, labels=labels, units=units)


def transient():
    u = field(*np.meshgrid(range(3), T, X, Y, indexing="ij"))
    return fo.Trajectories(GRID, {"u": u}, T, labels=LABELS, units={"u": "K", "time": "s"})


def strip(cells):
    """Quadrilaterals and triangles by turns, in the plane y = 2."""
    points = np.array([(i**1.1, 2, j + 0.1 * i) for i in range(cells + 1) for j in (0, 1)])
    blocks = [
        ("triangle", [[n, n + 2, n + 3], [n, n + 3, n + 1]]) if n % 4 else ("quad", [[n, n + 2, n + 3, n + 1]])
        for n in range(0, 2 * cells, 2)
    ]
    return fo.Mesh(points, blocks, boundaries={"inlet": [0, 1]})


def meshed(meshes):
    outputs = {"u": [m.points[:, 0] ** 2 + i for i, m in enumerate(meshes)], "s": [m.centres[:, 0] for m in meshes]}
    inputs = {"p": [np.array([1.0, 2 + i]) for i in range(len(meshes))]}
    return fo.Dataset(meshes, inputs, outputs, axes={"s": "sample,cell"}, face={"p": "inlet"}, labels=LABELS)


def test_a_csv_file_has_a_row_for_each_run_time_and_point():
    fo.write(transient(), "d.csv")
    table = pd.read_csv("d.csv")
    assert list(table) == ["sample", "t [s]", "x", "y", "u [K]"]
    assert table["sample"].unique().tolist() == LABELS
    run = table["sample"].map(LABELS.index)
    np.testing.assert_allclose(table["u [K]"], field(run, table["t [s]"], table.x, table.y))
    assert len(table.drop_duplicates(["sample", "t [s]", "x", "y"])) == 3 * 3 * 20


def test_each_support_has_a_table(noise):
    flux, u, power = noise(2, 5), noise(2, 3, 5, 4) * 1j, noise(2, 2)
    data = fo.Dataset(GRID, {"flux": flux}, {"u": u}, T, {"power": power, "k": [1, 2]}, face={"flux": "y:start"})
    fo.write(data, "d.csv")
    fo.write(data, "d.xlsx")
    sheets = pd.read_excel("d.xlsx", sheet_name=None)
    assert list(sheets) == ["fields_frames", "y_start", "runs_intervals", "runs"]
    for tables in (sheets.values(), [pd.read_csv(f"d{end}.csv") for end in ("", *(f".{n}" for n in [*sheets][1:]))]):
        fields, wall, schedule, runs = tables
        np.testing.assert_allclose(fields.u_real + 1j * fields.u_imag, u.ravel())
        np.testing.assert_allclose(wall[["x", "flux"]], np.c_[np.tile(X, 2), flux.ravel()])
        np.testing.assert_allclose(schedule[["t", "power"]], np.c_[np.tile(T[:2], 2), power.ravel()])
        assert runs.to_dict("list") == {"sample": [0, 1], "k": [1, 2]}


def test_text_never_becomes_a_formula():
    labels = ["=1+1", "@SUM(A1)", "-2+3", " +A1", "a;=B2", "-1.5"]
    data = fo.Dataset(GRID, {}, {"=A1": np.arange(6.0)}, params={"k": np.arange(6)}, labels=labels)
    fo.write(data, "d.csv")
    table = pd.read_csv("d.csv")
    assert table["sample"].tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3", "' +A1", "a;'=B2", "-1.5"]
    assert "'=A1" in table
    fo.write(data, "d.xlsx")
    sheet = openpyxl.load_workbook("d.xlsx").active
    assert [cell.value for cell in sheet["A"][1:]] == labels
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}


def test_netcdf_has_dimensions_labels_and_units():
    fo.write(transient(), "d.nc")
    with xarray.open_dataset("d.nc", decode_timedelta=False) as file:
        assert (file.u.dims, file.u.units, file.t.units) == (("sample", "t", "x", "y"), "K", "s")
        assert file["sample"].values.tolist() == LABELS
        assert file.u.sel(sample="a", t=0.5, x=1.5, y=1) == field(1, 0.5, 1.5, 1)


@pytest.mark.parametrize("suffix", [".vti", ".vtr", ".vtu"])
def test_vtk_values_sit_at_their_points(suffix):
    fo.write(steady(), f"out/{{sample}}{suffix}")
    for run, label in enumerate(LABELS):
        file = pv.read(f"out/{label}{suffix}")
        expected = field(run, 0, *file.points.T[:2])
        np.testing.assert_allclose(file["u"], expected)
        np.testing.assert_allclose(file["v"], np.c_[expected, -expected])
        assert file.field_data["drag"] == run + 0.5
        assert file.GetPointData().GetArray("u").GetInformation().Get(vtkDataArray.UNITS_LABEL()) == "K"
    table = pd.read_csv("out/runs.csv")
    assert table.to_dict("list") == {"sample": LABELS, "drag [N]": [0.5, 1.5, 2.5], "k": [1, 2, 4]}


@pytest.mark.parametrize("suffix", [".pvd", ".vtu"])
def test_frames_are_listed_in_a_pvd_file(suffix):
    fo.write(transient(), f"{{sample}}{suffix}")
    reader = pv.get_reader("a.pvd")
    assert reader.time_values == T.tolist()
    reader.set_active_time_value(2.0)
    frame = reader.read()[0]
    np.testing.assert_allclose(frame["u"], field(1, 2, *frame.points.T[:2]))


def test_masked_cells_and_those_off_a_face_are_blank(noise):
    kept, flux = np.arange(20).reshape(5, 4) % 3 > 0, noise(1, 5)
    fo.write(fo.Dataset(GRID, {"q": flux}, {"u": noise(1, 5, 4)}, face={"q": "y:stop"}, mask=kept), "d.vti")
    file = pv.read("d.vti")
    np.testing.assert_array_equal(np.isfinite(file["u"]), kept.T.ravel())
    np.testing.assert_array_equal(file["mask"], kept.T.ravel())
    np.testing.assert_array_equal(file["q"], np.r_[[np.nan] * 15, flux[0]])


@pytest.mark.parametrize(
    ("data", "path", "message"),
    [
        (steady, "d.vtu", r"holds one run.*\{sample\}\.vtu"),
        (lambda: steady(["a/b", "a:b"]), "{sample}.csv", "'a/b' and for run 'a:b'"),
        (lambda: steady(["A", "a"]), "{sample}.npz", "'A' and for run 'a'"),
        (lambda: steady(["a", "runs"]), "{sample}.csv", "the table of runs"),
        (lambda: steady(grid=fo.Grid(x=fo.Axis.at([0, 1, 5]), y=fo.Axis(3))), "{sample}.vti", r"\.vtr or \.vtu"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_file(data, path, message):
    with pytest.raises(fo.InputError, match=message):
        fo.write(data(), path)
    assert not list(Path().iterdir())


def test_a_label_stays_in_its_folder():
    fo.write(steady(["../up", "..", "nul", "é 1.5"]), "out/{sample}/d.npz")
    assert {path.parent.name for path in Path().glob("out/*/d.npz")} == {"_._up", "__", "_nul", "é 1.5"}


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".nc"])
@pytest.mark.parametrize("sizes", [(3, 3, 3), (3, 5, 3)])
def test_meshes_come_back(same, suffix, sizes):
    data = meshed([strip(size) for size in sizes])
    fo.write(data, f"d{suffix}")
    same(back := fo.read(f"d{suffix}"), data)
    assert back.labels.tolist() == LABELS


def test_each_run_goes_onto_its_own_mesh_in_its_order(same):
    meshes = [strip(size) for size in (3, 5, 4)]
    fo.write(meshed(meshes), "{sample}.vtu")
    fo.write(meshed(meshes), "d.csv")
    nodes, cells = pd.read_csv("d.csv"), pd.read_csv("d.cells.csv")
    for run, (label, mesh) in enumerate(zip(LABELS, meshes, strict=True)):
        file = pv.read(f"{label}.vtu")
        np.testing.assert_array_equal(file.points, mesh.stored_points)
        assert [cell.point_ids for cell in file.cell] == [row for _, rows in mesh.blocks for row in rows.tolist()]
        np.testing.assert_allclose(file.point_data["u"], file.points[:, 0] ** 2 + run)
        np.testing.assert_allclose(file.cell_data["s"], file.cell_centers().points[:, 0])
        np.testing.assert_array_equal(file["p"][:3], [1, 2 + run, np.nan])
        np.testing.assert_allclose(nodes[nodes["sample"] == label][["x", "y", "z", "u"]], np.c_[file.points, file["u"]])
    np.testing.assert_allclose(cells.s, cells.x)
    back = fo.read([f"{label}.vtu" for label in LABELS], inputs="p", outputs=["u", "s"], face={"p": "inlet"})
    same(back, meshed(meshes))


@pytest.mark.parametrize("path", ["d.nc", "d.csv", "d.xlsx", "{sample}.csv", "{sample}.pvd"])
def test_read_takes_frames_back(path):
    fo.write(data := transient(), path)
    back = fo.read(path, trajectory="u")
    order = [back.labels.tolist().index(label) for label in LABELS]
    np.testing.assert_allclose(back.outputs["u"][np.array(order)], data.outputs["u"])
    np.testing.assert_allclose(back.time, data.time)
    assert back.grid == GRID
    assert back.schema.units["u"] == "K"


@pytest.mark.parametrize(
    ("path", "files"),
    [("d.nc", "d.nc"), ("d.csv", "d*.csv"), ("d.xlsx", "d.xlsx"), ("{sample}.csv", "*.csv"), ("{sample}.vtr", "*.vtr")],
)
def test_read_takes_vectors_and_numbers_back(path, files):
    fo.write(data := steady(), path)
    back = fo.read(files, outputs=["u", "v", "drag"], params="k")
    order = np.array([back.labels.tolist().index(label) for label in LABELS])
    for name, values in (data.outputs | data.params).items():
        np.testing.assert_allclose((back.outputs | back.params)[name][order], values)
