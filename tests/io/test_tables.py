"""Tables as COMSOL, ParaView, Fluent, Abaqus and Excel write them, and tables that leave something unsaid."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fourierop as fo
from fourierop.io.formats.text import delimited

X, Y, T = np.linspace(0, 2, 6), np.linspace(0, 1, 5), np.array([0, 0.5, 2])
XX, YY = np.meshgrid(X, Y, indexing="ij")
ENGLISH = ("Model", "Version", "Date", "Dimension", "Nodes", "Expressions", "Description", "Length unit")
CHINESE = ("模型", "版本", "日期", "维度", "节点", "表达式", "描述", "长度单位")


def save(path, columns, seed=None):
    """With a seed, the rows are shuffled."""
    table = pd.DataFrame(dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True)))
    (table if seed is None else table.sample(frac=1, random_state=seed)).to_csv(path, index=False)
    return path


def comsol(path, columns, dimension, words=ENGLISH):
    rows = list(zip(*map(np.ravel, columns.values()), strict=True))
    values = ["a.mph", "COMSOL 6.2.0.1", '"Jan 5 2020, 10:00"', dimension, len(rows), len(columns) - dimension, "A, B"]
    entries = zip(words, [*values, "mm"], strict=True)
    if path.endswith(".csv"):
        head, join = [f"{key},{value}" for key, value in entries], ",".join
    else:
        head = [f"{key + ':':20}{value}" for key, value in entries]
        join = lambda cells: " ".join(f"{cell:24}" for cell in cells)  # noqa: E731
    lines = [join([f"{value:.12g}".replace("j", "i") for value in row]) for row in rows]
    Path(path).write_text("\n".join([*(f"% {line}" for line in [*head, join(columns)]), *lines, ""]), "utf-8")
    return path


@pytest.mark.parametrize("words", [ENGLISH, CHINESE], ids=["english", "chinese"])
@pytest.mark.parametrize("path", ["d.txt", "d.csv"])
def test_comsol_names_its_columns_in_the_last_comment(path, words):
    columns = {"r": XX, "z": YY, "k (W/(m*K))": 1 + XX, "spf.U (m/s)": XX * YY}
    data = fo.read(comsol(path, columns, 2, words), inputs="k", outputs="spf.U")
    assert_allclose(data.outputs["spf.U"], [XX * YY])
    assert_allclose(data.grid["r"].nodes, X)
    assert data.schema.units == {"k": "W/(m*K)", "spf.U": "m/s", "r": "mm", "z": "mm"}


@pytest.mark.parametrize("path", ["d.txt", "d.csv"])
def test_comsol_sweeps_give_times_and_parameters(path):
    cases = [(k, t) for t in T for k in (3, 1e-5)]
    columns = {
        f"{name} (K) @ t={t:g}, k={k:g} W": sign * k * t * X for k, t in cases for name, sign in (("T", 1), ("S", -1))
    }
    data = fo.read(comsol(path, {"X": X} | columns, 1), trajectory=["T", "S"], params="k")
    assert_allclose(data.outputs["T"], np.multiply.outer([3, 1e-5], np.outer(T, X)))  # zero at first, yet a field
    assert_allclose(data.outputs["S"], -data.outputs["T"])
    assert_allclose(data.time, [T, T])
    assert (data.params["k"].tolist(), data.schema.units["k"]) == ([3, 1e-5], "W")


def test_a_sweep_on_a_free_mesh_is_a_cloud(noise):
    x, y = noise(2, 40)
    columns = {f"T (K) @ t={t:g}, k={k}": k * t * x for k in (1, 2) for t in T}
    data = fo.read(comsol("d.txt", {"x": x, "y": y} | columns, 2), trajectory="T", params="k")
    assert_allclose(data.grid.points, np.c_[x, y], rtol=1e-6)
    assert_allclose(np.stack(data.outputs["T"]), np.multiply.outer([1, 2], np.outer(T, x)), rtol=1e-6)


def test_comsol_complex_values():
    columns = {f"p (Pa) @ freq={f}": np.exp(1j * f * X) for f in (1, 2, 3)}
    data = fo.read(comsol("d.csv", {"x": X} | columns, 1), outputs="p", params="freq")
    assert_allclose(data.outputs["p"], np.exp(1j * np.outer([1, 2, 3], X)))


def test_comsol_nodes_between_domains_count_once_and_a_cut_file_is_refused():
    x = np.sort(np.append(X, X[2]))
    comsol("d.txt", {"x": x, "a": x, "q": 1.0 * (np.arange(7) > 2)}, 1)
    assert fo.read("d.txt", inputs="a", outputs="q").outputs["q"].tolist() == [[0, 0, 0.5, 1, 1, 1]]
    Path("d.txt").write_text("".join(Path("d.txt").read_text().splitlines(True)[:-2]))
    with pytest.raises(fo.InputError, match="5 of its 7 rows"):
        fo.read("d.txt", inputs="a", outputs="q")


def test_coordinates_that_differ_by_rounding_form_a_grid(noise):
    save("d.csv", {"x": XX + 1e-15 * noise(6, 5), "y": YY + 1e-15 * noise(6, 5), "a": XX, "u": XX * YY}, 0)
    assert_allclose(fo.read("d.csv", inputs="a", outputs="u").outputs["u"], [XX * YY])


@pytest.mark.parametrize(
    ("coordinates", "components", "vector"),
    [
        (("Points:0", "Points:1", "Points:2"), ("U:0", "U:1"), "U"),
        (("Points_0", "Points_1", "Points_2"), ("U_0", "U_1", "U_2"), "U"),
        (("x-coordinate", "y-coordinate", "z-coordinate"), ("x-velocity", "y-velocity"), "velocity"),
        (("X", "Y", "Z"), ("S-S11", "S-S22", "S-S33", "S-S12"), "S"),
        (("x", "y", "z"), ("S_0", "S_1", "S_2", "S_3"), "S"),
    ],
)
def test_solvers_columns_are_coordinates_and_components(coordinates, components, vector):
    expected = np.multiply.outer([1, 2], np.multiply.outer(XX * YY, range(len(components))))
    for run, values in enumerate(expected):
        parts = {f"{name} [Pa]": values[..., i] for i, name in reversed(list(enumerate(components)))}
        numbers = np.random.default_rng(run).permutation(30).reshape(6, 5)
        save(f"k_{run}.csv", {"cellnumber": numbers} | parts | dict(zip(coordinates, (XX, YY, 0), strict=True)), run)
    data = fo.read("k_{k}.csv", outputs=vector, params="k")
    assert_allclose(data.outputs[vector], expected)
    assert_allclose(data.grid["x"].nodes, X)
    single = fo.read("k_{k}.csv", outputs=components[1], params="k")
    assert_allclose(single.outputs[components[1]], expected[..., 1])
    assert single.schema.units == {components[1]: "Pa"}


def test_a_repeated_column_counts_once():
    Path("d.csv").write_text("nodenumber,x-coordinate,a,p,x-coordinate\n1,2,0,5,2\n2,0,1,6,0\n3,1,0,7,1\n")
    assert fo.read("d.csv", inputs="a", outputs="p").outputs["p"].tolist() == [[6, 7, 5]]


@pytest.mark.parametrize("points", [4, 12])
def test_x_and_y_may_be_parameters_of_runs(points, noise):
    u = noise(3, points)
    save("d.csv", {"x": [1, 2, 3], "y": [5, 4, 7]} | {f"u_{i}": u[:, i] for i in range(points)})
    data = fo.read("d.csv", outputs="u", params=["x", "y"])
    assert_allclose(data.outputs["u"], u)
    assert data.params["y"].tolist() == [5, 4, 7]


@pytest.mark.parametrize("counts", [(20, 20, 20), (20, 25, 22)])
def test_runs_with_their_own_points_are_clouds(counts, noise):
    run, points = np.repeat([7, 8, 9], counts), noise(sum(counts), 2)
    save("d.csv", {"run": run, "x": points[:, 0], "y": points[:, 1], "k": run / 2, "u": run * points[:, 0]}, 0)
    data = fo.read("d.csv", outputs="u", params="k")
    assert data.labels.tolist() == ["7", "8", "9"]
    for mesh, u, k in zip([data.grids[i] for i in data.grid_of], data.outputs["u"], data.params["k"], strict=True):
        assert_allclose(u, 2 * k * mesh.points[:, 0], rtol=1e-6)


def test_runs_of_two_resolutions_in_one_table():
    x, run = np.r_[np.linspace(0, 1, 5), np.linspace(0, 1, 9)], np.repeat([1, 2], [5, 9])
    data = fo.read(save("d.csv", {"run": run, "x": x, "k": run, "u": run * x}), outputs="u", params="k")
    assert (data.samples, data.params["k"].tolist()) == (2, [1, 2])


@pytest.mark.parametrize(("names", "options"), [(("lat", "lon"), {}), (("r", "s"), {"axes": "r,s"})])
def test_other_names_of_coordinates(names, options):
    save("d.csv", dict(zip(names, (XX, YY), strict=True)) | {"a": XX, "u": XX * YY}, 0)
    data = fo.read("d.csv", inputs="a", outputs="u", **options)
    assert data.grid.names == names
    assert_allclose(data.outputs["u"], [XX * YY])


def test_a_uniform_frame_or_run_is_still_a_field():
    for step, t in enumerate(T):
        save(f"step_{step}.csv", {"Time": t, "x": X, "u": t * X, "power": 3 + t})
    data = fo.read("step_*.csv", trajectory="u", params="power")
    assert_allclose(data.outputs["u"], [np.outer(T, X)])
    assert_allclose(data.params["power"], [3 + T])
    for k in range(3):
        save(f"k_{k}.csv", {"x": X, "u": k * X})
    assert_allclose(fo.read("k_{k}.csv", outputs="u", params="k").outputs["u"], np.outer(range(3), X))


def test_a_table_of_points_without_a_header_is_asked_about():
    for k in (1, 2, 3):
        np.savetxt(f"k_{k}.txt", np.c_[X**2, k * X])
    with pytest.raises(fo.InputError, match="--columns x,u"):
        fo.read("u=k_{k}.txt", outputs="u", params="k")
    data = fo.read("k_{k}.txt", outputs="u", params="k", columns="x,u")
    assert_allclose(data.outputs["u"], np.outer([1, 2, 3], X))
    assert_allclose(fo.read("k_{k}.txt", like=fo.fit(data, steps=1)).grid["x"].nodes, X**2)
    assert "--columns x,u" in fo.inspect("k_{k}.txt", columns="x,u")["command"]
    with pytest.raises(fo.InputError, match="--columns gives 3 names"):
        fo.read("k_{k}.txt", outputs="u", params="k", columns="x,y,u")


def test_a_rows_number_is_no_position():
    save("d.csv", {"depth": X**2, "a": X, "u": 2 * X}, 0)
    with pytest.raises(fo.InputError, match=r"where its rows lie.*--axes"):
        fo.read("d.csv", inputs="a", outputs="u")
    for options in ({"axes": "depth"}, {"rename": "depth=x"}):
        assert_allclose(fo.read("d.csv", inputs="a", outputs="u", **options).outputs["u"], [2 * X])


def test_a_workbook_may_hold_a_plan_and_a_sheet_for_each_run():
    with pd.ExcelWriter("d.xlsx") as book:
        pd.DataFrame({"note": ["From the March study"]}).to_excel(book, sheet_name="Notes")
        pd.DataFrame({"run": [2, 1], "k": [20, 10]}).to_excel(book, sheet_name="Plan", index=False)
        for run in (1, 2):
            table = pd.DataFrame({"x [m]": X, "T (K)": 10 * run * X})
            table.to_excel(book, sheet_name=f"Run {run}", index=False, startrow=2, startcol=1)
    data = fo.read("d.xlsx", outputs="T", params="k")
    assert_allclose(data.outputs["T"], np.outer([20, 10], X))
    assert (data.params["k"].tolist(), data.schema.units) == ([20, 10], {"x": "m", "T": "K"})


@pytest.mark.parametrize("path", ["d.csv", "d.xlsx"])
def test_written_tables_read_back(path, noise):
    grid, u = fo.Grid(x=fo.Axis(6, 0, 2)), noise(3, 3, 6, 2)
    fo.write(fo.Trajectories(grid, {"u": u}, T, labels=["b", "=a", "c"], units={"u": "m/s"}), path)
    data = fo.read(path, trajectory="u")
    assert_allclose(data.outputs["u"], u, rtol=1e-6)
    assert (data.labels.tolist(), data.schema.units["u"]) == (["b", "=a", "c"], "m/s")


@pytest.mark.parametrize(
    ("text", "value"), [("1/100", 0.01), ("2.5e-3 m^2/s", 2.5e-3), ("10^-2", None), ("2*pi", None)]
)
def test_a_comment_gives_its_whole_value_or_none(text, value):
    Path("d.csv").write_text(f"# nu = {text}\nx,u\n0,1\n0.5,2\n1,4\n")
    if value is None:
        with pytest.raises(fo.InputError, match="not a plain number"):
            fo.read("d.csv", outputs="u", params="nu")
    else:
        assert fo.read("d.csv", outputs="u", params="nu").params["nu"].tolist() == [value]


def test_small_numbers_keep_their_digits():
    Path("d.csv").write_text("x,a,u\n0,1,0.00000000000000000123\n1,2,0.1234567890123456789\n")
    assert fo.read("d.csv", inputs="a", outputs="u").outputs["u"].tolist() == [[1.23e-18, 0.1234567890123456789]]


@pytest.mark.parametrize("gap", ["", "\n# checked\n"])
def test_a_very_wide_table_keeps_its_labels_and_line_numbers(gap, noise):
    u = noise(3, 1200)
    lines = [",".join([label, *map(str, [k, *u[k]])]) for k, label in enumerate(["007", "#2", "b"])]
    header = ",".join(["run", "k", *(f"u_{i}" for i in range(1200))])
    Path("d.csv").write_text(f"{header}\n{lines[0]}\n{gap}\n{lines[1]}\n{lines[2]}\n")
    data = fo.read("d.csv", outputs="u", params="k")
    assert_allclose(data.outputs["u"], u, rtol=1e-6)
    assert data.labels.tolist() == ["007", "#2", "b"]
    Path("d.csv").write_text(f"{header}\n{lines[0]}\n\n{lines[2]}\n{lines[0]}\n")
    with pytest.raises(fo.InputError, match="Lines 2 and 5"):
        fo.read("d.csv", outputs="u", params="k")


def test_a_damaged_component_spoils_its_vector():
    Path("d.csv").write_text("x,a,U:0,U:1,U:2\n0,1,2,3,4\n1,2,#DIV/0!,4,5\n2,3,4,5,6\n")
    with pytest.raises(fo.InputError, match="'#DIV/0!' on line 3"):
        fo.read("d.csv", inputs="a", outputs="U")


def test_a_sheet_of_whole_numbers_has_no_header():
    pd.DataFrame(np.arange(12).reshape(3, 4)).to_excel("u.xlsx", header=False, index=False)
    np.save("k.npy", [1, 2, 3])
    assert_allclose(fo.read(["u.xlsx", "k.npy"], outputs="u", params="k").outputs["u"].ravel(), range(12))


def test_too_many_columns_are_refused(monkeypatch):
    monkeypatch.setattr(delimited, "MOST_COLUMNS", 10)
    np.savetxt("d.csv", np.eye(11), delimiter=",")
    with pytest.raises(fo.InputError, match="11 columns"):
        fo.inspect("d.csv")
