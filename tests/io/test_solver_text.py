"""Tecplot files, Abaqus reports and OpenFOAM's samples, written here in each program's layout."""

import shlex

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fourierop as fo
from fourierop.errors import InputError
from fourierop.io.formats import open_files

X, Y, TIMES = np.linspace(0, 2, 6), np.linspace(0, 1, 5), np.array([0, 0.5, 1])
XS, YS = (each.ravel() for each in np.meshgrid(X, Y))
U = (1 + TIMES[:, None]) * XS * (1 + YS**2)
ON_GRID = U.reshape(3, 5, 6).transpose(0, 2, 1)
HEAD = 'TITLE = "plate"\nVARIABLES = "X [m]", "Y [m]"\n"U (m/s)"\n'
NODES = np.array([[0, 0], [1, 0], [1.2, 1], [0, 0.9], [2, 0.4]])


@pytest.fixture
def write(tmp_path):
    def written(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


def rows(*columns):
    return "".join(" ".join(f"{v:.9E}" for v in row) + "\n" for row in np.column_stack(columns))


def block(*columns):
    return "".join(rows(each[None]) for each in columns)


def opened(path):
    (file,) = open_files(path)
    return file


def values(file, name):
    return file.find(name).load()


def frames(path, name):
    data = fo.read(path, trajectory=name)
    return np.asarray(data.outputs[name])[0], np.asarray(data.time)[0]


ZONES = {
    "point": lambda i, t: f"ZONE I=6, J=5, SOLUTIONTIME={t}\n" + rows(XS, YS, U[i]),
    "block": lambda i, t: (
        f'ZONE T="a, I=2"\n STRANDID=1, SOLUTIONTIME={t}\n I=6, J=5, K=1, ZONETYPE=Ordered\n DATAPACKING=BLOCK\n'
        " DT=(SINGLE SINGLE SINGLE )\n" + block(XS, YS, U[i])
    ),
    "unsaid block": lambda i, t: f"ZONE I=6 J=5 SOLUTIONTIME={t}\n" + rows(np.r_[XS, YS, U[i]].reshape(-1, 3)),
    "shared": lambda i, t: (
        f"zone i = 6 j = 5 f = point solutiontime = {t}\n"
        + ("VARSHARELIST = ([1-2]=1)\n" + rows(U[i]) if i else rows(XS, YS, U[i]))
    ),
    "titled, from Fortran": lambda i, t: (
        f'ZONE T="time = {t} s", I=6, J=5, F=BLOCK\n# x, then y\n'
        + (block(XS) + ", ".join(f"6*{y}" for y in Y) + "\n" + block(U[i])).replace("E", "D")
    ),
    "J along x": lambda i, t: (
        f"ZONE I=5, J=6, F=POINT, SOLUTIONTIME={t}\n" + rows(*(v.reshape(5, 6).T.ravel() for v in (XS, YS, U[i])))
    ),
    "two blocks": lambda i, t: "".join(
        f"ZONE I=6, J=3, F=POINT, SOLUTIONTIME={t}\n" + rows(XS[part], YS[part], U[i][part])
        for part in (slice(18), slice(12, None))
    ),
    "scattered": lambda i, t: f"ZONE SOLUTIONTIME={t}\n" + rows(XS, YS, U[i]),
}


@pytest.mark.parametrize("layout", ZONES)
def test_tecplot_zones_are_frames_on_a_grid(write, layout):
    path = write("plate.dat", HEAD + "".join(ZONES[layout](i, t) for i, t in enumerate(TIMES)))
    found, times = frames(path, "U")
    assert_allclose(found, ON_GRID, rtol=1e-6)
    assert_allclose(times, TIMES)
    assert opened(path).units == {"x": "m", "y": "m", "U": "m/s"}


def test_tecplot_time_may_be_a_variable(write):
    text = "VARIABLES = x t u\nZONE I=6 J=3 F=POINT\n" + rows(np.tile(X, 3), TIMES.repeat(6), U[:, :6].ravel())
    found, times = frames(write("u.plt", text), "u")
    assert_allclose(found, U[:, :6], rtol=1e-6)
    assert_allclose(times, TIMES)


def test_tecplot_cell_values_of_an_ordered_zone_lie_at_the_centres(write):
    k = np.arange(20.0)
    zone = "ZONE I=6, J=5, DATAPACKING=BLOCK, VARLOCATION=([3]=CELLCENTERED)\n"
    file = opened(write("k.tec", HEAD + zone + block(XS, YS, k)))
    assert_allclose(values(file, "U"), k.reshape(4, 5).T)
    assert_allclose(values(file, "x"), X[1:] - 0.2)


def test_tecplot_elements_with_shared_nodes_and_connectivity(write):
    zone = "ZONE N=5, E=2, ZONETYPE=FEQUADRILATERAL, DATAPACKING=BLOCK, VARLOCATION=([4]=CELLCENTERED), SOLUTIONTIME="
    u, k = np.arange(10.0).reshape(2, 5), np.array([[7.0, 8], [9, 10]])
    text = f'VARIABLES = X Y u k\nDATASETAUXDATA Re="40"\n{zone}1\n{block(*NODES.T, u[0], k[0])}1 2 3 4\n2 5 3 3\n'
    text += f'{zone}2, VARSHARELIST=([1,2]), CONNECTIVITYSHAREZONE=1\n{block(u[1], k[1])}TEXT X=1, Y=2, T="ZONE"\n'
    file = opened(write("part.dat", text))
    assert {kind: each.tolist() for kind, each in file.mesh.cells.items()} == {
        "quad": [[0, 1, 2, 3]],
        "triangle": [[1, 4, 2]],
    }
    assert_allclose(file.mesh.points, NODES)
    assert (file.find("u").axes, file.find("k").axes) == (("time", "point"), ("time", "cell"))
    assert_allclose(values(file, "u"), u)
    assert_allclose(values(file, "k"), k)
    assert values(file, "Re") == 40


@pytest.mark.parametrize(
    ("nodes", "kind", "volume"),
    [
        ("1 2 3 4 5 6 7 8", "hexahedron", 1),
        ("1 2 3 3 5 6 7 7", "wedge", 1 / 2),
        ("1 2 3 4 5 5 8 8", "wedge", 1 / 2),
        ("1 2 3 4 5 6 6 5", "wedge", 1 / 2),
        ("1 2 3 4 5 5 5 5", "pyramid", 1 / 3),
        ("1 2 3 3 5 5 5 5", "tetra", 1 / 6),
    ],
)
def test_tecplot_bricks_with_repeated_nodes(write, nodes, kind, volume):
    cube = np.array([[x, y, z] for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))])
    text = f"VARIABLES = X, Y, Z, T\nZONE N=8, E=1, F=FEPOINT, ET=BRICK\n{rows(cube, np.arange(8))}{nodes}\n"
    mesh = opened(write("cube.dat", text)).mesh
    assert list(mesh.cells) == [kind]
    assert mesh.volume == pytest.approx(volume)


def test_tecplot_curved_zone_is_a_mesh(write):
    r, angle = 1 + YS, XS / 2
    text = HEAD + "ZONE I=6, J=5, F=POINT\n" + rows(r * np.cos(angle), r * np.sin(angle), U[0])
    file = opened(write("bend.dat", text))
    assert file.mesh.volume == pytest.approx(5 * 1.5 * np.sin(0.2))
    assert_allclose(values(file, "U"), U[0], rtol=1e-6)


def test_tecplot_zones_of_edges_name_boundaries(write):
    text = f'VARIABLES = X Y u\nZONE T="fluid" N=5 E=2 F=FEPOINT\n{rows(NODES, X[:5])}1 2 3 4\n2 5 3 3\n'
    text += f'ZONE T="inlet" N=2 E=1 ZONETYPE=FELineSeg DATAPACKING=POINT\n{rows(NODES[[3, 0]], X[[3, 0]])}1 2\n'
    file = opened(write("duct.dat", text))
    assert file.mesh.boundaries["inlet"].tolist() == [0, 3]
    assert_allclose(values(file, "u"), X[:5])


def test_tecplot_coordinates_may_be_renamed(write):
    text = "VARIABLES = u r Z\nZONE N=5 E=1 F=FEPOINT ET=TRIANGLE\n" + rows(X[:5], NODES) + "1 2 3\n"
    (file,) = open_files(write("pipe.dat", text), rename={"r": "x"})
    assert_allclose(file.mesh.points, NODES)
    assert_allclose(values(file, "u"), X[:5])
    path = write("plate.dat", "VARIABLES = u r s\nZONE I=6 J=5\n" + rows(U[0], XS, YS))
    assert_allclose(fo.read(path, outputs="u", rename={"r": "x", "s": "y"}).outputs["u"], ON_GRID[:1], rtol=1e-6)


def test_tecplot_titles_may_give_parameters(write):
    zones = [f'ZONE T="Re={re}", I=6, J=5, F=POINT\n' + rows(XS, YS, u) for re, u in zip((30, 10, 20), U, strict=True)]
    data = fo.read(write("sweep.dat", HEAD + "".join(zones)), outputs="U", params="Re")
    assert_allclose(np.ravel(data.params["Re"]), [30, 10, 20])
    assert_allclose(data.outputs["U"], ON_GRID, rtol=1e-6)


POINTS = "ZONE I=6, J=5, F=POINT\n" + rows(XS, YS, U[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + POINTS[:-50], "87 numbers.*call for 90"),
        (HEAD + POINTS + POINTS, "frames or runs"),
        (HEAD + POINTS.replace("4.000000000E-01", "******", 1), r"Line 6 .* '\*+'"),
        (HEAD + "ZONE I=6, J=5\n" + rows(np.r_[YS, XS, U[0]]), "Add DATAPACKING"),
        (POINTS, "What are the columns"),
        ("VARIABLES = a b c\nZONE N=5 E=1 F=FEPOINT ET=TRIANGLE\n" + rows(NODES, X[:5]) + "1 2 3\n", "are coordinates"),
        (HEAD + "ZONE N=5 E=1 F=FEPOINT ET=TRIANGLE\n" + rows(NODES, X[:5]) + "0 1 2\n", "not among 1 to 5"),
        ("#!TDV112", "binary Tecplot"),
    ],
    ids=range(8),
)
def test_tecplot_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=message):
        open_files(write("bad.dat", text))


def report(columns, time=1.0, step="Load", job="C:/jobs/a.odb", keys=None, part="PART-1", wrap=99):
    """One frame as Abaqus writes it. A name may end in its location, as "S.S11@2" does."""
    count = len(next(iter(columns.values())))
    keys = keys or {"Node Label": np.arange(1, count + 1)}
    cells = [[name, "", *(f"{v:d}" for v in each)] for name, each in keys.items()]
    for key, each in columns.items():
        name, _, place = key.partition("@")
        cells.append([name, f"@Loc {place or 1}", *(f"{v:.6E}" for v in each)])
    groups = [cells[i : i + wrap] for i in range(0, len(cells), wrap)]
    lines = [["".join(f"{cell:>16}" for cell in row) + "\n" for row in zip(*group, strict=True)] for group in groups]
    return (
        f"{'*' * 80}\nField Output Report, written Mon Jan 04 10:00:00 2027\n\nSource 1\n---------\n\n"
        f"   ODB: {job}\n   Step: {step}\n   Frame: Increment {int(time * 10):6}: Step Time = {time:8.3f}\n\n"
        "Loc 1 : Values at shell < a > : SNEG, (fraction = -1.0)\nLoc 2 : Values at shell < a > : SPOS\n\n"
        f'Output sorted by column "Node Label".\n\nField Output reported at nodes for part: {part}\n\n'
        + "".join(each[0] + each[1] + "-" * len(each[0]) + "\n" for each in lines)
        + "".join(each[row] for row in range(2, count + 2) for each in lines)
        + "\n\n  Minimum   -1.   2.\n      At Node   1   8\n\n  Maximum   3.   4.\n      At Node 2 3\n\nTotal 0 0\n\n"
    )


COORD = {"COORD.COOR1": XS, "COORD.COOR2": YS}


@pytest.mark.parametrize("wrap", [99, 4])
def test_abaqus_frames_and_components(write, wrap):
    columns = [COORD | {"U.U2": -u, "U.U1": u, "S.Max. Principal": 2 * u} for u in U]
    path = write("a.rpt", "".join(report(each, t, wrap=wrap) for each, t in zip(columns, TIMES, strict=True)))
    found, times = frames(path, "U")
    assert_allclose(found, ON_GRID[..., None] * [1, -1], rtol=1e-5)
    assert_allclose(times, TIMES)
    assert_allclose(frames(path, "S.Max. Principal")[0], 2 * ON_GRID, rtol=1e-5)


def test_abaqus_tables_are_joined_by_part_and_label(write):
    order, text = np.random.default_rng(0).permutation(15), ""
    for part, half in (("A-1", slice(15)), ("B-1", slice(15, None))):
        text += report({name: x[half] for name, x in COORD.items()}, part=part)
        text += report({"NT11": U[0][half][order]}, keys={"Node Label": order + 1}, part=part)
    text += report({"S.Mises": X}, keys={"Element Label": np.arange(6), "Int Pt": np.ones(6, int)})
    file = opened(write("a.txt", text))
    assert_allclose([values(file, name) for name in ("x", "y", "NT11")], [XS, YS, U[0]], rtol=1e-5)
    assert "Unique Nodal" in file.unusable["S.Mises"]


def test_abaqus_integration_points_of_a_shell(write):
    keys = {"Element Label": np.arange(30) // 2, "Int Pt": np.arange(30) % 2 + 1}
    file = opened(write("a.rpt", report(COORD | {"S.Mises": U[0], "S.Mises@2": U[1]}, keys=keys)))
    assert_allclose([values(file, name) for name in ("x", "SNEG/S.Mises", "SPOS/S.Mises")], [XS, *U[:2]], rtol=1e-5)


def test_abaqus_steps_run_on_and_jobs_are_runs(write):
    steps = [("Heat", 0, 0), ("Heat", 0.5, 1), ("Cool", 0, 1), ("Cool", 0.5, 2)]
    text = "".join(
        report(COORD | {"NT11": n * U[i]}, time, step, f"C:\\jobs\\job{n}.odb")
        for n in (1, 2)
        for step, time, i in steps
    )
    data = fo.read(write("a.rpt", text), trajectory="NT11")
    assert list(data.labels) == ["job1", "job2"]
    assert_allclose(data.time, [TIMES, TIMES])
    assert_allclose(data.outputs["NT11"], [ON_GRID, 2 * ON_GRID], rtol=1e-5)


def test_abaqus_report_as_csv(write):
    text = "ODB Name,Step,Frame,Part Instance Name,  Node Label,X,Y,Z,Section Name,Material Name,Section Point,"
    text += "   U-U1,   U-U2\n"
    for i, t in enumerate(TIMES):
        lead = f"C:/a.odb,Step-1,Increment      {i}: Step Time =    {t:.3f},PART-1-1"
        text += "".join(f'{lead},{n + 1},{XS[n]},{YS[n]},0,"","","",{u},{-u}\n' for n, u in enumerate(U[i]))
    found, times = frames(write("a.csv", text), "U")
    assert_allclose(found, ON_GRID[..., None] * [1, -1], rtol=1e-6)
    assert_allclose(times, TIMES)
    with pytest.raises(InputError, match=r"Line 92 .* no frame"):
        open_files(write("a.csv", text + "Total,,,,465,1,1,0,,,,9,9\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (report({"U.U1": X, "U.U2": X}), "U.U1, U.U2 by label, and no coordinates. Request COORD"),
        (report(COORD | {"NT11": U[0]}) + report(COORD | {"NT11": U[1]}), "one frame twice"),
        (report(COORD | {"NT11": U[0]}).replace("    4.000000E-01", "", 1), "Line 22 .* 3 numbers, but a row has 4"),
        (report({"COORD.COOR1": X}) + report({"NT11": XS}), "no coordinates for node 7"),
    ],
    ids=range(4),
)
def test_abaqus_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=message):
        open_files(write("a.rpt", text))


AT = np.array([0.1, 0.3, 0.5, 0.7])
P = 10 * TIMES[:, None] + AT
PROBES = "".join(f"# Probe {i} ({x} 0 0.5)\n" for i, x in enumerate(AT)) + "#  Probe 0 1 2 3\n#  Time\n"
OLD_PROBES = "#  x  0.1 0.3 0.5 0.7\n#  y  0 0 0 0\n#  z  0 0 0 0\n#  Time\n"


@pytest.mark.parametrize(
    ("name", "head"), [("p", PROBES), ("p.txt", PROBES), ("alpha.water", OLD_PROBES)], ids=range(3)
)
def test_openfoam_probes_of_a_scalar(write, name, head):
    restarted = rows(TIMES[:2], 0 * P[:2] + [[P[0, 0]], [9]] + AT - AT[0]) + rows(TIMES[1:], P[1:])
    found, times = frames(write(name, head + restarted), name.removesuffix(".txt"))
    assert_allclose(found, P, rtol=1e-6)
    assert_allclose(times, TIMES)


def test_openfoam_probes_of_a_vector_without_those_outside(write):
    head = PROBES.replace("#  Probe 0 1 2 3", "# Probe 4 (9 9 9)  # Not Found")
    lines = ["  ".join(f"({v} {-v} 0)" for v in row) + " (-1e+300 -1e+300 -1e+300)\n" for row in P]
    path = write("U", head + "".join(f"{t}  {line}" for t, line in zip(TIMES, lines, strict=True)))
    assert_allclose(frames(path, "U")[0], P[..., None] * [1, -1, 0], rtol=1e-6)
    assert_allclose(values(opened(path), "x"), AT)


@pytest.mark.parametrize(
    ("name", "head", "coordinates", "fields"),
    [
        ("line_T.xy", "", 1, {"T": 1}),
        ("line_T.xy", "", 3, {"T": 1}),
        ("centre_line_U.xy", "", 1, {"U": 3}),
        ("line_1_p_rgh_T_k.xy", "", 1, {"p_rgh": 1, "T": 1, "k": 1}),
        ("line_p_U.xy", "", 3, {"p": 1, "U": 3}),
        ("line_c1_c2.xy", "", 1, {"c1": 1, "c2": 1}),
        ("line.xy", "#  distance  p  U_x  U_y  U_z\n", 1, {"p": 1, "U": 3}),
    ],
)
def test_openfoam_sets_are_named_by_their_file(write, name, head, coordinates, fields):
    random = np.random.default_rng(0)
    columns = {field: random.random((6, size)).squeeze() for field, size in fields.items()}
    file = opened(write(name, head + rows(*[X, 0 * X, 0 * X][:coordinates], *columns.values())))
    assert set(file.arrays) == {*"xyz"[:coordinates], *fields}
    for field, each in (columns | {"x": X}).items():
        assert_allclose(values(file, field), each, rtol=1e-6)


@pytest.mark.parametrize("name", ["line_flux.xy", "line.xy"])
def test_openfoam_set_with_unclear_columns_is_asked_about(write, name):
    with pytest.raises(InputError, match="What are the 4 columns"):
        open_files(path := write(name, rows(X, X**2, X**3, -X)))
    data = fo.read(path, outputs="q", columns="x,q_x,q_y,q_z")
    assert_allclose(data.outputs["q"][0], np.c_[X**2, X**3, -X], rtol=1e-6)


@pytest.mark.parametrize(("name", "head"), [("line_T.xy", ""), ("line_T.csv", "x,T\n")])
def test_openfoam_time_folders_are_frames(write, tmp_path, name, head):
    times = [0.05, 0.1, 0.15]
    for time, u in zip(times, U[:, :6], strict=True):
        write(f"sets/{time}/{name}", head + rows(X, u).replace(" ", "," if head else " \t"))
    found, read_times = frames(tmp_path / "sets/*" / name, "T")
    assert_allclose(found, U[:, :6], rtol=1e-6)
    assert_allclose(read_times, times)


def test_inspect_proposes_the_fields_as_a_trajectory(write):
    plate = HEAD + "".join(ZONES["point"](i, t) for i, t in enumerate(TIMES))
    job = "".join(report(COORD | {"U.U1": u, "U.U2": -u}, t) for u, t in zip(U, TIMES, strict=True))
    for name, text in (("plate.dat", plate), ("job.rpt", job), ("U", PROBES + rows(TIMES, P))):
        words = shlex.split(fo.inspect(write(name, text))["command"])
        assert words[words.index("--trajectory") + 1] == "U"
