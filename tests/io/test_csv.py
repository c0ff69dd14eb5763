"""CSV as solvers and spreadsheets export it."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fourierop as fo

A = np.array([[0.5, 1.25, -2, 3], [4, 5.5, 6, 7.125]])
U = np.array([[10, 2050, -30.5, 40], [50, 60, 70, 8e-5]])
LONG = "sample,x,nu,a,u\n" + "".join(f"{s},{i},{0.5 + s},{A[s, i]:g},{U[s, i]:g}\n" for s, i in np.ndindex(2, 4))
WIDE = "nu,a_0,a_1,a_2,a_3,u_0,u_1,u_2,u_3\n0.5,0.5,1.25,-2,3,10,2050,-30.5,40\n1.5,4,5.5,6,7.125,50,60,70,8e-5\n"

HARMLESS = {
    "plain": lambda text: text,
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "titles": lambda text: "Results of March\nRun,7\n\n" + text,
    "comments": lambda text: "# solver 2.1\n" + text.replace("\n", "\n# checked\n", 2),
    "commented header": lambda text: "% Model: heat\n% " + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "units": lambda text: text.replace("nu", "nu [m^2/s]").replace("\n", "\n[-],[m],[-],[K],[K]\n", 1),
    "repeated header": lambda text: text.replace("\n1", "\n" + text.split("\n")[0] + "\n1", 1),
    "fortran": lambda text: text.replace("8e", "8.0D"),
}


def _read(text, **options):
    Path("d.csv").write_bytes(text.encode())
    return fo.read("d.csv", **{"inputs": "a", "outputs": "u"} | options)


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
def test_ordinary_spellings_read_alike(text, change):
    data = _read(HARMLESS[change](text), params="nu")
    np.testing.assert_equal((data.inputs, data.outputs, data.params), ({"a": A}, {"u": U}, {"nu": [0.5, 1.5]}))


def test_rows_come_in_any_order_and_runs_keep_theirs():
    header, *rows = LONG.replace("\n0,", "\nrun2,").replace("\n1,", "\nrun10,").splitlines()
    data = _read("\n".join([header, *rows[::-1]]))
    assert_array_equal(data.outputs["u"], U[::-1])
    assert data.labels.tolist() == ["run10", "run2"]
    data = _read("\n".join([header, *rows[::-2], *rows[::2]]))  # mixed rows give the runs no order
    assert_array_equal(data.outputs["u"], U)
    assert data.grid["x"].nodes.tolist() == [0, 1, 2, 3]


def test_numbered_columns_are_ordered_by_number_and_may_be_coordinates():
    data = _read("p,u_1.0,u_0.25,u_0.0,u_0.5\n1,4,2,1,3\n2,8,6,5,7\n", inputs=None, params="p")
    assert_array_equal(data.outputs["u"], [[1, 2, 3, 4], [5, 6, 7, 8]])
    assert data.grid["x"].nodes.tolist() == [0, 0.25, 0.5, 1]


def test_one_file_a_run_with_a_parameter_in_a_comment():
    for s, run in enumerate((2, 10)):
        np.savetxt(f"run{run}.csv", np.c_[range(4), A[s], U[s]], delimiter=",", header=f"nu = {run}e-3\nx,a,u")
    data = fo.read("run*.csv", inputs="a", outputs="u", params="nu")
    np.testing.assert_equal((data.outputs, data.params), ({"u": U}, {"nu": [0.002, 0.01]}))


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("", ",\n"), ("0,1,2,3\n", "\n")])
def test_tables_without_names_take_those_of_their_files(start, end):
    for name, values in (("a", A), ("u", U)):
        Path(f"{name}.csv").write_text(start + "".join(",".join(map(str, row)) + end for row in values))
    Path("nu.csv").write_text("0\n1\n")
    data = fo.read("*.csv", inputs="a", outputs="u", params="nu")
    np.testing.assert_equal((data.inputs, data.outputs, data.params), ({"a": A}, {"u": U}, {"nu": [0, 1]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;a;u\n0;0,5;527\n1;1,5;2.050\n", "'2.050' on line 3.*thousands"),
        ("x;a;u\n0;5;527\n1;15;2.050\n", "'2.050' on line 3.*thousands"),
        ("x;a;u\n0;0.5;527\n1;1.5;2,050\n", "'2,050' on line 3.*thousands"),
        ('x,a,u\n0,5,527\n1,15,"2,050"\n', "'2,050' on line 3.*thousands"),
        ('x,a,u\n0,5,527\n1,15,"2,050.5"\n', "line 3.*thousands"),
        ("x,a,u\n#DIV/0!,1,2\n1,3,4\n2,5,6\n", "'#DIV/0!' on line 2"),
        ("x,a,u\n0,1,2\n####,3,4\n2,5,6\n", "'####' on line 3"),
        ("x,a,u\n0,1\n1,3,4\n2,5,6\n3,7,8\n", "Line 2 .* has 2 cells"),
        ("x,a,u\n0,1,2\n1,3,4\n2,5", "Line 4 .* has 2 cells"),
        ("x,a,u\n0,1,2\n1,3,about 4\n", "'about 4' on line 3"),
        ("x,a,u\n0,1,2\n1,3,4\n1,5,6\n", "Lines 3 and 4 .* same x"),
        ("x,a,u,u\n0,1,2,3\n1,3,4,5\n", "several columns called 'u'"),
        ("x,a,u\n", "no table of numbers"),
        (LONG + "Total,6,8,24,2250\n", "Line 10 .* 'Total'"),
        (LONG.rpartition("1,3,")[0], "NaN or infinity in sample 1"),
        (WIDE.replace("2050", "n/a"), "'u' holds NaN or infinity in sample 0"),
        (WIDE.replace("u_2", "u_7"), "skip or repeat a point"),
    ],
)
def test_doubtful_and_damaged_tables_are_refused(text, message):
    with pytest.raises(fo.InputError, match=message):
        _read(text)


@pytest.mark.parametrize("text", ["x;a;u\n0;1;1,250\n1;2;2,050\n", "x;a;u\n0;1;1.250\n1;2;2.050\n"])
def test_three_decimals_are_not_taken_for_thousands(text):
    assert _read(text).outputs["u"].tolist() == [[1.25, 2.05]]


def test_points_without_a_row_can_be_masked():
    rows = "".join(f"{i},{j},{i + j},{i - j}\n" for i, j in np.ndindex(3, 3) if (i, j) != (1, 2))
    data = _read("x,y,a,u\n" + rows, mask="u.finite")
    assert np.argwhere(~data.mask[0]).tolist() == [[1, 2]]
    assert data.outputs["u"][0, 2, 1] == 1
