"""Runs are paired by what names them, frames are gathered, and units are converted."""

from pathlib import Path

import numpy as np
import pytest

import fourierop as fo
from fourierop.io import patterns
from fourierop.io.units import conversion

X = np.linspace(0, 1, 6)


def table(path, columns, rng=None):
    """With a generator, the rows and the columns are shuffled."""
    names = list(rng.permutation(list(columns))) if rng else list(columns)
    rows = [",".join(map(str, row)) for row in zip(*(columns[name] for name in names), strict=True)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join([",".join(names), *(rng.permutation(rows) if rng else rows)]) + "\n")
    return path


def study(column, label, rows, files, rng=None):
    """The truth is T = p + x."""
    table("doe.csv", {column: [label.format(run) for run in rows], "p": [run * 10.5 for run in rows]}, rng)
    return [table(f"run_{run}.csv", {"x": X, "T": run * 10.5 + X}, rng) for run in files]


def assert_paired(data):
    np.testing.assert_allclose(data.outputs["T"], data.params["p"][:, None] + X)


LABELS = [("run", "{}"), ("run", "run_{}"), ("file", "run_{}.csv"), ("Name", "DP {}"), ("design_point", "{}")]


@pytest.mark.parametrize(("column", "label"), LABELS)
@pytest.mark.parametrize("seed", [0, 1])
def test_shuffling_rows_columns_and_files_keeps_each_runs_parameters(column, label, seed):
    rng = np.random.default_rng(seed)
    files = study(column, label, range(1, 13), range(1, 13), rng)
    data = fo.read(list(rng.permutation(["doe.csv", *files])), outputs="T", params="p")
    assert_paired(data)
    assert [int(label.split("_")[-1]) * 10.5 for label in data.labels] == data.params["p"].tolist()


@pytest.mark.parametrize(("column", "label"), LABELS)
def test_missing_and_stray_runs_are_named(column, label):
    study(column, label, range(1, 13), [*range(1, 7), *range(8, 14)])
    with pytest.raises(fo.InputError, match=r"7(.csv)? \(row 7 of doe.csv\).*run_13.csv"):
        fo.read(["doe.csv", "run_*.csv"], outputs="T", params="p")


def test_a_table_that_counts_from_zero_is_not_shifted_onto_files_that_count_from_one():
    study("run", "{}", range(8), range(1, 9))
    with pytest.raises(fo.InputError, match=r"run 0 .*run_8.csv"):
        fo.read(["doe.csv", "run_*.csv"], outputs="T", params="p")


def test_a_column_of_files_brings_them_in_the_tables_order():
    for name, p in {"b/T": 2.0, "c/T": 7.0, "a/T": 3.0}.items():
        table(f"study/{name}.csv", {"x": X, "T": p + X})
    table("study/plan.csv", {"p": [2.0, 7.0, 3.0], "file": ["b/T.csv", "c/T.csv", "a/T.csv"]})
    data = fo.read("study/plan.csv", outputs="T", params="p")
    assert_paired(data)
    assert data.labels.tolist() == ["b", "c", "a"]
    Path("study/c/T.csv").unlink()
    with pytest.raises(fo.InputError, match=r"c/T.csv \(row 2\)"):
        fo.read("study/plan.csv", outputs="T", params="p")


def test_values_in_names_are_captured_and_joined():
    values = [0.1, 0.05, -0.2, 0.15, 1e-05]
    for p in values:
        table(f"p_{p:g}.csv", {"x": X, "T": p + X})
    table("params.csv", {"p": values, "q": [3 * p for p in values]})
    assert_paired(fo.read("p_{p}.csv", outputs="T", params="p"))
    for pattern in ("p_{p}.csv", "p_*.csv"):
        data = fo.read(["params.csv", pattern], outputs="T", params=["p", "q"])
        assert_paired(data)
        np.testing.assert_allclose(data.params["q"], 3 * np.array(values))


def test_without_labels_the_first_and_last_pairs_are_shown():
    study("k", "{}", [1, 2, 3], [1, 2, 3])
    table("doe.csv", {"k": [2, 3, 1], "p": [10.5, 21, 31.5]})  # levels of a parameter, and no labels
    data = fo.read(["doe.csv", "run_*.csv"], outputs="T", params=["k", "p"])
    assert_paired(data)
    assert "row 1 of doe.csv with run_1.csv, and so on to row 3 of doe.csv with run_3.csv" in data.reading["summary"]


def test_two_tables_are_joined_by_label_in_the_first_ones_order():
    def wide(path, field, runs):
        table(path, {"sample": runs} | {f"{field}_{i}": [run + i / 10 for run in runs] for i in range(4)})

    wide("in.csv", "a", [3, 1, 2, 5])
    wide("out.csv", "u", [5, 2, 3, 1])
    data = fo.read(["in.csv", "out.csv"], inputs="a", outputs="u")
    assert data.inputs["a"][:, 0].tolist() == data.outputs["u"][:, 0].tolist() == [3, 1, 2, 5]
    wide("out.csv", "u", [5, 2, 3, 6])
    with pytest.raises(fo.InputError, match=r"run 1 .*run 6 "):
        fo.read(["in.csv", "out.csv"], inputs="a", outputs="u")


def test_files_of_inputs_and_of_outputs_are_joined_by_their_numbers():
    for run in (1, 2, 10):
        np.savez(f"in_{run}.npz", a=run + X, x=X)
        np.savez(f"out_{run:03}.npz", u=run * X, x=X)
    data = fo.read(["in_10.npz", "in_1.npz", "in_2.npz", "out_*.npz"], inputs="a", outputs="u")
    assert data.inputs["a"][:, 0].tolist() == data.outputs["u"][:, -1].tolist() == [10, 1, 2]


def test_a_fault_names_its_runs_file():
    for name in ("low", "high"):
        np.savez(f"{name}.npz", u=X + (np.nan if name == "high" else 0), a=X, x=X)
    with pytest.raises(fo.InputError, match="in sample high"):
        fo.read("*.npz", inputs="a", outputs="u")


def test_decimals_are_in_numerical_order():
    assert patterns.in_order(["a_0.1", "a_0.05", "a_0.15"]) == ["a_0.05", "a_0.1", "a_0.15"]
    assert patterns.in_order(["a0.10", "a0.1", "a0.2"]) == ["a0.1", "a0.2", "a0.10"]


def test_frames_are_gathered_from_files_and_folders():
    times = [0.05, 0.1, 0.15, 1.0]
    for step, t in zip((8, 9, 10, 11), times, strict=True):
        table(f"step_{step}.csv", {"Time": [t] * 6, "x": X, "T": t * X})
        table(f"sets/{t:g}/line.csv", {"x": X, "T": t * X})
        for run in (1, 2):
            table(f"run_{run}/t_{t:g}.csv", {"x": X, "T": run * t * X, "k": run + X})
    for pattern in ("step_*.csv", "step_{time}.csv", "sets/*/line.csv", "run_1/t_{time}.csv"):
        data = fo.read(pattern, trajectory="T")
        np.testing.assert_allclose(data.time, [times])
        np.testing.assert_allclose(data.outputs["T"], [np.outer(times, X)])
    table("doe.csv", {"run": [2, 1], "p": [0.2, 0.1]})
    data = fo.read(["doe.csv", "run_{sample}/t_{time}.csv"], trajectory="T", inputs="k", params="p")
    np.testing.assert_allclose(data.outputs["T"][:, -1, -1], [2, 1])
    assert data.inputs["k"].shape == (2, 6)
    with pytest.raises(fo.InputError, match=r"run_\{sample\}/step_\{time\}"):
        fo.read("run_*/t_*.csv", trajectory="T")


def test_a_renamed_array_replaces_one_of_that_name(noise):
    arrays = {"f": noise(5, 6), "u": noise(5, 6), "f_test": noise(2, 6), "u_test": noise(2, 6)}
    np.savez("all.npz", x=X, **arrays)
    data = fo.read("all.npz", inputs="f", outputs="u", rename=["f_test=f", "u_test=u"])
    np.testing.assert_equal((data.inputs["f"], data.outputs["u"]), (arrays["f_test"], arrays["u_test"]))
    np.testing.assert_equal(
        fo.read("all.npz", inputs="f", outputs="u", rename={"f": "u", "u": "f"}).inputs["f"], arrays["u"]
    )
    with pytest.raises(fo.InputError, match="--rename names 'g'"):
        fo.read("all.npz", inputs="f", outputs="u", rename="g=f")


@pytest.mark.parametrize(
    ("unit", "target", "expected"),
    [
        ("°C", "K", (1, 273.15)),
        ("degF", "degC", (5 / 9, -160 / 9)),
        ("C", "K", (1, 273.15)),
        ("km h-1", "m/s", (1 / 3.6, 0)),
        ("W/(m*K)", "W m-1 K-1", (1, 0)),
        ("N/mm^2", "MPa", (1, 0)),
        ("days since 2000-01-02", "hours since 2000-01-01 00:00:00", (24, 24)),
    ],
)
def test_units_in_their_usual_spellings(unit, target, expected):
    assert conversion(unit, target) == pytest.approx(expected)


def test_units_are_converted_between_files_and_to_the_models():
    for p in range(1, 7):
        columns = {"x [m]": X, "T [K]": 300 + p * X} if p < 4 else {"x [mm]": 1000 * X, "T [degC]": 26.85 + p * X}
        table(f"p_{p}.csv", columns)
    data = fo.read("p_{p}.csv", outputs="T", params="p")
    np.testing.assert_allclose(data.outputs["T"], 300 + np.outer(range(1, 7), X))
    assert data.schema.units == {"x": "m", "T": "K"}
    fo.fit(data, steps=1).save("model.safetensors")
    model = fo.load("model.safetensors")
    np.testing.assert_allclose(fo.read("p_[56].csv", like=model, values={"p": 1}).outputs["T"][0], 300 + 5 * X)
    table("p_7.csv", {"x [m]": X, "T [Pa]": X})
    with pytest.raises(fo.InputError, match=r"'T' is in Pa in p_7.csv, but in K in p_1.csv"):
        fo.read("p_{p}.csv", outputs="T", params="p")
