"""Mesh files, each written here to its format's layout."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import pyvista as pv
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkIOParallel import vtkEnSightWriter

import fourierop as fo
from fourierop import extras
from fourierop.io.formats import open_files

# A strip of a triangle, a square and a triangle, on nodes in no order.
POINTS = np.array([[1.0, 1, 0], [0, 0, 0], [2, 0, 0], [1, 0, 0], [0, 1, 0], [2, 1, 0]])
CELLS = [[3, 2, 5], [1, 3, 0, 4], [3, 5, 0]]
TRIANGLES = np.array([[3, 2, 5], [1, 3, 0], [1, 0, 4], [3, 5, 0]])
U = POINTS[:, 0] + 10 * POINTS[:, 1]


def _read(path):
    (file,) = open_files(path)
    return file, {name: stored.load() for name, stored in file.arrays.items()}


def _require_refusal_when_damaged(path, *parts):
    for part in map(Path, parts):
        whole = part.read_bytes()
        part.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(fo.InputError, match=path):
            _read(path)
        part.unlink()
        with pytest.raises(fo.InputError, match=path):
            _read(path)
        part.write_bytes(whole)


def _listed(sets):
    return {name: members.tolist() for name, members in sets.items()}


def _cells(mesh):
    return [row for _, rows in mesh.blocks for row in rows.tolist()]


def _strip(scale=1.0):
    grid = pv.UnstructuredGrid([n for cell in CELLS for n in (len(cell), *cell)], [5, 9, 5], POINTS)
    grid.point_data.update({"u": scale * U, "v": scale * POINTS})
    grid.cell_data["s"] = scale * np.array([3.0, 4, 5])
    return grid


@pytest.mark.parametrize(("path", "binary"), [("a.vtu", True), ("a.vtk", False), ("a.vtk", True), ("a.vtp", True)])
def test_vtk_keeps_the_order_of_nodes_and_mixed_cells(path, binary):
    grid = _strip()
    if path == "a.vtp":
        grid = pv.PolyData(POINTS, grid.cells)
        grid.copy_attributes(_strip())
    grid.point_data["clamp"] = (POINTS[:, 0] == 0).astype(float)
    grid.cell_data.update({"MaterialId": np.array([7, 2, 7]), "count": np.array([1, 2, 3]), "u": np.arange(3.0)})
    grid.field_data["load"] = [2.5]
    grid.save(path, binary=binary)
    file, arrays = _read(path)
    assert (_cells(file.mesh), file.mesh.name) == (CELLS, path)
    assert_array_equal(file.mesh.stored_points, POINTS)
    assert _listed(file.mesh.boundaries) == {"clamp": [1, 4]}
    assert _listed(file.mesh.regions) == {"MaterialId_2": [1], "MaterialId_7": [0, 2]}
    expected = {"u": U, "v": POINTS, "s": [3, 4, 5], "cell/u": [0, 1, 2], "load": 2.5}
    np.testing.assert_equal({name: arrays[name] for name in expected}, expected)
    assert [file.arrays[name].axes for name in "uvs"] == [("point",), ("point", "channel"), ("cell",)]


def test_second_order_cells_and_tagged_facets():
    points = np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
    grid = pv.UnstructuredGrid([3, 0, 1, 3, 6, *range(6)], [21, 22], points)
    grid.cell_data["gmsh:physical"] = np.array([4, 9])
    grid.save("a.vtu")
    mesh = _read("a.vtu")[0].mesh
    assert (list(mesh.cells), mesh.volume) == (["line3", "triangle6"], pytest.approx(2))
    assert _listed(mesh.boundaries) == {"gmsh:physical_4": [0, 1, 3]}
    assert _listed(mesh.regions) == {"gmsh:physical_9": [1]}


@pytest.mark.parametrize("path", ["a.vti", "a.vtk", "a.vtr", "a.vts", "turned.vts"])
def test_structured_files_are_grids_without_their_one_point_axes(path):
    x, z = np.linspace(1, 2.5, 4), np.linspace(0, 4, 3)
    grid = pv.ImageData(dimensions=(4, 1, 3), spacing=(0.5, 1, 2), origin=(1, 5, 0))
    grid = {"a.vtr": grid.cast_to_rectilinear_grid(), "a.vts": grid.cast_to_structured_grid()}.get(path, grid)
    if path == "turned.vts":  # its first index runs along z
        along_z, along_x = np.meshgrid(z, x, indexing="ij")
        grid = pv.StructuredGrid(along_x, 0 * along_x, along_z)
    grid.point_data["T"] = grid.points[:, 0] + 10 * grid.points[:, 2]
    grid.cell_data["k"] = grid.cell_centers().points[:, 0]
    grid.save(path)
    data = fo.read(path, inputs="T", solved=False)
    assert data.grid == fo.Grid(x=fo.Axis(4, 1, 2.5), z=fo.Axis(3, 0, 4))
    assert_allclose(data.inputs["T"][0], x[:, None] + 10 * z)
    file, arrays = _read(path)
    assert_allclose(arrays["k"].mean(file.arrays["k"].axes.index("z_cell")), arrays["x_cell"])
    with pytest.raises(fo.InputError, match="point/k"):
        fo.read(path, inputs="k", outputs="T")
    assert_allclose(fo.read(path, inputs="point/k", outputs="T").inputs["point/k"][0, :, 1], [1.25, 1.5, 2, 2.25])


def test_a_curved_structured_file_is_a_mesh():
    r, angle = np.meshgrid([1, 1.5, 2], np.linspace(0, np.pi / 2, 30), indexing="ij")
    grid = pv.StructuredGrid(r * np.cos(angle), r * np.sin(angle), 0 * r)
    grid.point_data["r"] = np.linalg.norm(grid.points, axis=1)
    grid.save("a.vts")
    file, arrays = _read("a.vts")
    assert_allclose(arrays["r"], np.linalg.norm(file.mesh.points, axis=1))
    assert file.mesh.volume == pytest.approx(3 * np.pi / 4, 1e-3)


def _collection(entries):
    rows = "".join(f'<DataSet timestep="{t}" part="{part}" file="{name}"/>' for t, part, name in entries)
    Path("a.pvd").write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')


def test_a_pvd_series_gives_frames_in_the_order_of_their_times():
    for scale in (1, 2, 3):
        _strip(scale).save(f"{scale}.vtu")
    _collection([(10, 0, "3.vtu"), (0, 0, "1.vtu"), (2.5, 0, "2.vtu")])
    file, arrays = _read("a.pvd")
    assert (arrays["time"].tolist(), file.arrays["u"].axes) == ([0, 2.5, 10], ("time", "point"))
    assert_array_equal(arrays["u"], np.outer([1, 2, 3], U))
    _require_refusal_when_damaged("a.pvd", "a.pvd", "2.vtu")
    _strip().triangulate().save("2.vtu")
    with pytest.raises(fo.InputError, match=r"changes at time 2\.5"):
        _read("a.pvd")


@pytest.mark.parametrize("path", ["a.vtm", "a.pvtu", "a.pvd"])
def test_blocks_and_pieces_join_at_the_nodes_that_they_share(path):
    left, right = (_strip().extract_cells(cells) for cells in ([1], [0, 2]))
    pv.MultiBlock({"left": left, "right": right, "inlet": pv.Line((0, 0, 0), (0, 1, 0))}).save("a.vtm")
    left.save("0.vtu"), right.save("1.vtu")
    _collection([(0, 0, "0.vtu"), (0, 1, "1.vtu")])
    Path("a.pvtu").write_text(
        '<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid GhostLevel="0">'
        '<PPointData><PDataArray type="Float64" Name="u"/></PPointData>'
        '<PPoints><PDataArray type="Float64" NumberOfComponents="3"/></PPoints>'
        '<Piece Source="0.vtu"/><Piece Source="1.vtu"/></PUnstructuredGrid></VTKFile>'
    )
    file, arrays = _read(path)
    assert (file.mesh.size, file.mesh.volume) == (6, pytest.approx(2))
    assert_array_equal(arrays["u"], file.mesh.points @ [1, 10])
    assert _listed(file.mesh.regions) == ({"left": [0], "right": [1, 2]} if path == "a.vtm" else {})
    _require_refusal_when_damaged(path, "a/a_1.vtu" if path == "a.vtm" else "1.vtu")
    if path == "a.vtm":
        assert file.mesh.points[file.mesh.boundaries["inlet"]].tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize(("path", "binary"), [("a.vtu", True), ("a.vtk", False), ("a.vtk", True), ("a.vti", True)])
def test_a_damaged_file_gets_a_message_and_nothing_is_printed(path, binary, capfd):
    grid = pv.ImageData(dimensions=(9, 9, 1))
    grid.point_data["u"] = np.random.default_rng(0).random(81)
    (grid if path == "a.vti" else grid.cast_to_unstructured_grid()).save(path, binary=binary)
    whole = Path(path).read_bytes()
    for share in (0.02, 0.3, 0.6, 0.9):
        Path(path).write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(fo.InputError, match=f"Cannot read {path}: it is cut short"):
            _read(path)
    Path(path).write_bytes(whole)
    assert _read(path)[1]["u"].size == 81
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    _strip().save("a.vtu")
    monkeypatch.setattr(extras, "find_spec", lambda package: None)
    with pytest.raises(fo.InputError, match=r"needs pyvista.*pip install '\.\[vtk\]'"):
        _read("a.vtu")


def _item(name, shape, kind="Float"):
    return f'<DataItem Dimensions="{shape}" NumberType="{kind}" Precision="8" Format="HDF">a.h5:{name}</DataItem>'


@pytest.mark.parametrize("writer", ["dolfin", "dolfinx"])
@pytest.mark.parametrize("path", ["a.xdmf", "a.h5"])
def test_xdmf_series_as_fenics_writes_them(writer, path):
    times = [0, 0.5, 2]
    names = [f"/VisualisationVector/{i}" for i in range(3)]
    with h5py.File("a.h5", "w") as file:
        file.update({"Mesh/0/mesh/geometry": POINTS[:, :2], "Mesh/0/mesh/topology": TRIANGLES})
        file.update({name: (1 + t) * U[:, None] for name, t in zip(names, times, strict=True)})
        file.update({"tags/topology": [[1, 4], [2, 5]], "tags/values": [[3], [8]]})
    mesh = (
        '<Topology TopologyType="Triangle" NumberOfElements="4" NodesPerElement="3">'
        f"{_item('/Mesh/0/mesh/topology', '4 3', 'Int')}</Topology>"
        f'<Geometry GeometryType="XY">{_item("/Mesh/0/mesh/geometry", "6 2")}</Geometry>'
    )
    home = "//Grid[@Name='f']/Grid[1]" if writer == "dolfin" else "/Xdmf/Domain/Grid[@GridType='Uniform'][1]"
    link = f'<xi:include xpointer="xpointer({home}/*[self::Topology or self::Geometry])"/>'
    grids = "".join(
        f'<Grid Name="mesh" GridType="Uniform">{mesh if writer == "dolfin" and not t else link}<Time Value="{t}"/>'
        f'<Attribute Name="u" AttributeType="Scalar" Center="Node">{_item(name, "6 1")}</Attribute></Grid>'
        for name, t in zip(names, times, strict=True)
    )
    before = (
        f'<Grid Name="mesh" GridType="Uniform">{mesh}</Grid><Grid Name="walls" GridType="Uniform">'
        '<xi:include xpointer="xpointer(/Xdmf/Domain/Grid[1]/Geometry)"/>'
        '<Topology TopologyType="PolyLine" NumberOfElements="2" NodesPerElement="2">'
        f'{_item("/tags/topology", "2 2", "Int")}</Topology><Attribute Name="walls" AttributeType="Scalar" '
        f'Center="Cell"><DataItem Dimensions="2 1" Format="HDF">a.h5:/tags/values</DataItem></Attribute></Grid>'
    )
    Path("a.xdmf").write_text(
        f'<Xdmf Version="3.0" xmlns:xi="http://www.w3.org/2001/XInclude"><Domain>{before * (writer == "dolfinx")}'
        f'<Grid Name="f" GridType="Collection" CollectionType="Temporal">{grids}</Grid></Domain></Xdmf>'
    )
    file, arrays = _read(path)
    assert (_cells(file.mesh), arrays["time"].tolist()) == (TRIANGLES.tolist(), times)
    assert_array_equal(arrays["u"], np.outer(np.add(1, times), U))
    _require_refusal_when_damaged(path, *["a.xdmf", "a.h5"][path == "a.h5" :])
    if writer == "dolfinx":
        assert _listed(file.mesh.boundaries) == {"walls": [1, 2, 4, 5], "walls_3": [1, 4], "walls_8": [2, 5]}


def test_xdmf_without_times(hdf5):
    hdf5("a.h5", {"points": POINTS, "cells": TRIANGLES, "u": U})
    Path("a.xdmf").write_text(
        '<Xdmf Version="3.0"><Domain><Grid Name="Grid"><Topology TopologyType="Triangle" NumberOfElements="4">'
        f'{_item("/cells", "4 3", "Int")}</Topology><Geometry GeometryType="XYZ">{_item("/points", "6 3")}</Geometry>'
        f'<Attribute Name="u" Center="Node">{_item("/u", "6")}</Attribute></Grid></Domain></Xdmf>'
    )
    np.testing.assert_equal(_read("a.xdmf")[1], {"u": U})


def _gmsh(version, binary):
    """The strip, with sparse numbers for its nodes, and two steps of a view whose rows are in another order."""
    labels = [50, 7, 12, 3, 41, 9]

    def row(kinds, *values):
        return struct.pack(f"<{kinds}", *values) if binary else " ".join(map(str, values)).encode() + b"\n"

    # Each element's type, dimension, group and nodes.
    elements = [(1, 1, 1, [1, 4]), (2, 2, 1, CELLS[0]), (3, 2, 5, CELLS[1]), (2, 2, 1, CELLS[2])]
    elements = [(*rest, [labels[n] for n in nodes]) for *rest, nodes in elements]
    sections = {"MeshFormat": f"{version} {binary:d} 8\n".encode() + row("i", 1) * binary}
    sections["PhysicalNames"] = b'2\n1 1 "inlet"\n2 1 "steel"'
    if version == 2.2:
        sections["Nodes"] = b"6\n" + b"".join(row("i3d", n, *p) for n, p in zip(labels, POINTS, strict=True))
        sections["Elements"] = b"5\n"
        for i, (kind, _, group, nodes) in enumerate([*elements, (*elements[1][:2], 5, elements[1][3])]):
            head = (kind, 1, 2, i + 1) if binary else (i + 1, kind, 2)
            sections["Elements"] += row(f"{len(head) + 2 + len(nodes)}i", *head, group, 1, *nodes)
    else:
        sections["Entities"] = row("4q", 0, 1, 3, 0)
        sections["Nodes"] = row("4q3iq6q18d", 1, 6, 3, 50, 2, 1, 0, 6, *labels, *POINTS.ravel())
        sections["Elements"] = row("4q", 4, 4, 1, 4)
        for i, (kind, rank, group, nodes) in enumerate(elements):
            groups = [group, 5] if i == 1 else [group]
            sections["Entities"] += row(f"i6dq{len(groups)}iq", i, *[0] * 6, len(groups), *groups, 0)
            sections["Elements"] += row(f"3i{2 + len(nodes)}q", rank, i, kind, 1, i + 1, *nodes)
    listed = list(sections.items())
    for step in (0, 1):
        rows = b"".join(row("id", labels[n], (1 + step) * U[n]) for n in np.argsort(labels))
        listed.append(("NodeData", f'1\n"u"\n1\n{step / 4}\n3\n{step}\n1\n6\n'.encode() + rows))
    listed.append(("ElementData", b'1\n"s"\n1\n0\n3\n0\n1\n4\n' + b"".join(row("id", n, n) for n in (4, 3, 2, 1))))
    Path("a.msh").write_bytes(b"".join(b"$%b\n%b\n$End%b\n" % (n.encode(), body, n.encode()) for n, body in listed))


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("version", [2.2, 4.1])
def test_gmsh_groups_and_views_go_by_the_files_numbers(version, binary):
    _gmsh(version, binary)
    file, arrays = _read("a.msh")
    assert (_cells(file.mesh), _listed(file.mesh.boundaries)) == (CELLS, {"inlet": [1, 4]})
    assert _listed(file.mesh.regions) == {"steel": [0, 2], "surface_5": [0, 1]}
    np.testing.assert_equal(arrays, {"u": np.outer([1, 2], U), "s": [2, 3, 4], "time": [0, 0.25]})
    Path("a.msh").write_bytes(Path("a.msh").read_bytes()[:-40])
    with pytest.raises(fo.InputError, match="cut short"):
        _read("a.msh")


def test_ensight_parts_and_times():
    def column(values):
        return "".join(f"{value:12.5e}\n" for value in np.ravel(values))

    parts = [("plate", range(6), "tria3", TRIANGLES), ("inlet", [1, 4], "bar2", np.array([[0, 1]]))]
    geometry = "a\nb\nnode id off\nelement id off\n"
    for number, (name, nodes, kind, cells) in enumerate(parts, 1):
        geometry += f"part\n{number:10}\n{name}\ncoordinates\n{len(nodes):10}\n{column(POINTS[nodes].T)}"
        geometry += f"{kind}\n{len(cells):10}\n" + "".join("".join(f"{n:10}" for n in c) + "\n" for c in cells + 1)
    Path("a.geo").write_text(geometry)
    for step in (1, 2):
        values = (f"part\n{n:10}\ncoordinates\n{column(step * U[part[1]])}" for n, part in enumerate(parts, 1))
        Path(f"a.u{step}").write_text("u\n" + "".join(values))
    Path("a.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: a.geo\nVARIABLE\nscalar per node: 1 u a.u*\nTIME\ntime set: 1\n"
        "number of steps: 2\nfilename start number: 1\nfilename increment: 1\ntime values: 0.5 1.5\n"
    )
    file, arrays = _read("a.case")
    assert (_cells(file.mesh), _listed(file.mesh.boundaries)) == (TRIANGLES.tolist(), {"inlet": [1, 4]})
    np.testing.assert_equal(arrays, {"u": np.outer([1, 2], U), "time": [0.5, 1.5]})
    _require_refusal_when_damaged("a.case", "a.u2", "a.geo")


def test_binary_ensight_as_vtk_writes_it():
    grid = _strip().triangulate()
    grid.cell_data["BlockId"] = np.ones(4, np.int32)
    writer = vtkEnSightWriter(file_name="./a.case", path=".", base_name="a", number_of_blocks=1)
    writer.SetInputData(grid)
    writer.Write(), writer.WriteCaseFile(1)
    file, arrays = _read("a.0.case")
    assert_array_equal(arrays["u_n"], file.mesh.points @ [1, 10])


def test_exodus_blocks_sets_and_global_numbers():
    with scipy.io.netcdf_file("a.exo", "w", version=2) as file:

        def put(name, values, *dimensions):
            if isinstance(values[0], str):
                values, dimensions = np.array(values, "S33").view("S1").reshape(-1, 33), (*dimensions, "len_name")
            values = np.asarray(values)
            for dimension, length in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, length)
            variable = file.createVariable(name, {"i": "i", "f": "d", "S": "c"}[values.dtype.kind], dimensions)
            variable[:] = values
            return variable

        file.api_version = file.version = np.float32(5.22)
        file.floating_point_word_size, file.file_size, file.title = 8, 1, "strip"
        for name, length in {"time_step": None, "len_string": 33, "num_dim": 2, "num_elem": 3}.items():
            file.createDimension(name, length)
        put("time_whole", [0.0, 2], "time_step")
        put("coordx", POINTS[:, 0], "num_nodes"), put("coordy", POINTS[:, 1], "num_nodes")
        put("coor_names", ["x", "y"], "num_dim")
        for kind, dimension, names in [
            ("eb", "num_el_blk", ["steel", ""]),
            ("ns", "num_node_sets", ["clamp"]),
            ("ss", "num_side_sets", ["outlet"]),
        ]:
            put(f"{kind}_prop1", np.arange(len(names)) + 1, dimension)._attributes["name"] = "ID"
            put(f"{kind}_status", [1] * len(names), dimension), put(f"{kind}_names", names, dimension)
        put("connect1", np.add([CELLS[0], CELLS[2]], 1), "num_el_in_blk1", "num_nod_per_el1").elem_type = "TRI3"
        put("connect2", np.add([CELLS[1]], 1), "num_el_in_blk2", "num_nod_per_el2").elem_type = "QUAD4"
        put("node_ns1", [2, 5], "num_nod_ns1")
        put("elem_ss1", [1], "num_side_ss1"), put("side_ss1", [2], "num_side_ss1")
        put("name_nod_var", ["u"], "num_nod_var"), put("vals_nod_var1", np.outer([1, 2], U), "time_step", "num_nodes")
        put("name_elem_var", ["s"], "num_elem_var")
        put("vals_elem_var1eb1", [[1.0, 2], [4, 5]], "time_step", "num_el_in_blk1")
        put("vals_elem_var1eb2", [[3.0], [6]], "time_step", "num_el_in_blk2")
        put("name_glo_var", ["drag"], "num_glo_var"), put("vals_glo_var", [[7.0], [8]], "time_step", "num_glo_var")
    file, arrays = _read("a.exo")
    assert _cells(file.mesh) == [CELLS[0], CELLS[2], CELLS[1]]
    assert _listed(file.mesh.boundaries) == {"clamp": [1, 4], "outlet": [2, 5]}
    assert _listed(file.mesh.regions) == {"steel": [0, 1], "block_2": [2]}
    expected = {"u": np.outer([1, 2], U), "s": [[1, 2, 3], [4, 5, 6]], "drag": [7, 8], "time": [0, 2]}
    np.testing.assert_equal(arrays, expected)
    _require_refusal_when_damaged("a.exo", "a.exo")


@pytest.mark.parametrize("path", ["case", "case/a.foam"])
def test_an_openfoam_case(path):
    def put(name, kind, body):
        Path("case", name).parent.mkdir(parents=True, exist_ok=True)
        head = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {Path(name).name}; }}\n"
        Path("case", name).write_text(f"{head}{body}\n")

    def listing(rows):
        return f"{len(rows)}\n(\n" + "\n".join(map(str, rows)) + "\n)"

    # Two cubes in a row. The node at (x, y, z) has the number x + 3 y + 6 z.
    faces = ["1 4 10 7", "0 6 9 3", "2 5 11 8", "0 1 7 6", "3 9 10 4", "0 3 4 1", "6 7 10 9"]
    faces += ["1 2 8 7", "4 10 11 5", "1 4 5 2", "7 8 11 10"]
    patches = {"inlet": (1, 1), "outlet": (1, 2), "walls": (8, 3)}
    put("system/controlDict", "dictionary", "startTime 0; endTime 1; deltaT 1; writeControl timeStep; writeInterval 1;")
    put("constant/polyMesh/points", "vectorField", listing([f"({x} {y} {z})" for z, y, x in np.ndindex(2, 2, 3)]))
    put("constant/polyMesh/faces", "faceList", listing([f"4({face})" for face in faces]))
    put("constant/polyMesh/owner", "labelList", listing([0, 0, 1, 0, 0, 0, 0, 1, 1, 1, 1]))
    put("constant/polyMesh/neighbour", "labelList", listing([1]))
    put("constant/polyMesh/cellZones", "regIOobject", "1 ( porous { type cellZone; cellLabels List<label> 1(1); } )")
    rows = [f"{name} {{ type patch; nFaces {count}; startFace {start}; }}" for name, (count, start) in patches.items()]
    put("constant/polyMesh/boundary", "polyBoundaryMesh", listing(rows))
    walls = " ".join(f"{name} {{ type zeroGradient; }}" for name in patches)
    for time, values in {"0": "uniform 1", "0.5": "nonuniform List<scalar> 2(3 4)"}.items():
        put(
            f"{time}/p",
            "volScalarField",
            f"dimensions [0 2 -2 0 0 0 0]; internalField {values}; boundaryField {{ {walls} }}",
        )
    Path("case/a.foam").touch()
    file, arrays = _read(path)
    np.testing.assert_equal(arrays, {"p": [[1, 1], [3, 4]], "time": [0, 0.5]})
    assert (file.arrays["p"].axes, file.mesh.volume) == (("time", "cell"), pytest.approx(2))
    assert _listed(file.mesh.boundaries) == {"inlet": [0, 3, 6, 9], "outlet": [2, 5, 8, 11], "walls": list(range(12))}
    assert _listed(file.mesh.regions) == {"porous": [1]}
    _require_refusal_when_damaged(path, "case/constant/polyMesh/faces", "case/constant/polyMesh/points")


def test_polyhedra_are_read_as_the_cloud_of_their_centres():
    grid = pv.ImageData(dimensions=(4, 4, 4)).cast_to_unstructured_grid()
    faces = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [1, 3, 7, 5], [3, 2, 6, 7], [2, 0, 4, 6]]
    cells = [
        [31, 6, *(n for face in faces for n in (4, *nodes[face]))] for nodes in grid.cell_connectivity.reshape(-1, 8)
    ]
    polyhedra = pv.UnstructuredGrid(np.ravel(cells), [pv.CellType.POLYHEDRON] * 27, grid.points)
    polyhedra.cell_data["p"] = grid.cell_centers().points @ [1, 10, 100]
    polyhedra.save("a.vtu")
    file, arrays = _read("a.vtu")
    assert (file.mesh.cloud, file.arrays["p"].axes) == (True, ("point",))
    assert_allclose(arrays["p"], file.mesh.points @ [1, 10, 100])


def test_nodes_that_move_become_a_field():
    for step in (1, 2):
        _strip().scale(step).save(f"{step}.vtu")
    _collection([(0, 0, "1.vtu"), (1, 0, "2.vtu")])
    file, arrays = _read("a.pvd")
    np.testing.assert_equal((file.mesh.stored_points, arrays["position"]), (POINTS, [POINTS, 2 * POINTS]))


def test_runs_on_their_own_meshes_make_one_data_set():
    for run in (1, 2, 3):
        grid = _strip(run)
        grid.points, grid.field_data["load"] = POINTS * [run, 1, 1], [run / 2]
        grid.save(f"run_{run}.vtu")
    data = fo.read("run_*.vtu", params="load", outputs=["u", "s"])
    np.testing.assert_equal((data.outputs["u"][2], data.outputs["s"][1]), (3 * U, [6, 8, 10]))
    assert_array_equal(data.params["load"], [0.5, 1, 1.5])
