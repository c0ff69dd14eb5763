"""`predict` and `rollout` write their answers where engineers look at them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pyvista as pv
import xarray

import fourierop as fo


def test_tables_in_give_tables_out_with_labels_and_units(run):
    arrays, labels = run.heat(24, 0), [f"case {number}" for number in range(24, 0, -1)]
    columns = {"run": np.repeat(labels, 17), "x [m]": np.tile(arrays["x"], 24), "hot": arrays["hot"].repeat(17)}
    pd.DataFrame(columns | {"a": arrays["a"].ravel(), "u [K]": arrays["u"].ravel()}).to_csv("d.csv", index=False)
    run("train d.csv --input a --param hot --output u --uncertainty TINY --out m")
    expected = fo.load("m").predict({"a": arrays["a"]}, params={"hot": arrays["hot"]}, interval=0.5, check=False)
    assert "u [K] (24, 17)" in run("predict m d.csv --interval 0.5 --out u.csv").out
    table = pd.read_csv("u.csv")
    assert list(table) == ["sample", "x [m]", "u [K]", "u_lower [K]", "u_upper [K]"]
    assert table["sample"].tolist() == columns["run"].tolist()
    for name, values in expected.items():
        np.testing.assert_allclose(table[f"{name} [K]"], values.ravel(), rtol=1e-6)
    run("predict m d.csv --at 0.5 --out at.nc")
    with xarray.open_dataset("at.nc") as file:
        np.testing.assert_allclose(file.u.sel(sample="case 23"), expected["u"][1, [4]], rtol=1e-6)


def test_a_rollout_is_a_series_for_each_run(run):
    run("rollout stepper.model waves.npz --steps 3 --out next.npz")
    run("rollout stepper.model waves.npz --steps 3 --out 'next/{sample}.pvd'")
    reader = pv.get_reader("next/7.pvd")
    np.testing.assert_allclose(reader.time_values, [0.2, 0.3, 0.4])
    reader.set_active_time_point(2)
    np.testing.assert_array_equal(reader.read()[0]["v"], np.load("next.npz")["v"][7, 2])


def test_no_file_is_written_if_one_exists_and_inputs_are_never_replaced(run):
    arrays = run.heat(3, 1)
    for name, a, hot in zip("pqr", arrays["a"], arrays["hot"], strict=True):
        np.savez(f"{name}_in.npz", source=a, hot=hot)
    line = "predict heat.model '{sample}_in.npz' --rename source=a --out"
    Path("r.csv").write_text("mine")
    assert "r.csv exists" in run(f"{line} '{{sample}}.csv'", status=1).err
    assert not Path("p.csv").exists()
    run(f"{line} '{{sample}}.csv' --overwrite")
    assert pd.read_csv("r.csv").u.iloc[-1] == pytest.approx(arrays["hot"][2])
    assert "inputs" in run(f"{line} '{{sample}}_in.npz' --overwrite", status=1).err
    assert "source" in np.load("p_in.npz")


def test_answers_go_onto_each_runs_own_mesh(run):
    rng = np.random.default_rng(0)
    for number in range(8):
        points = np.c_[rng.random((30 + number, 2)) * [1 + number / 8, 1], np.full(30 + number, 2.0)]
        part = pv.PolyData(points).delaunay_2d().cast_to_unstructured_grid()
        part.point_data["stress"], part.cell_data["e"] = part.points[:, 0] ** 2, part.cell_centers().points[:, 1]
        part.save(f"run_{number}.vtu")
    run("train 'run_*.vtu' --output stress --output e --steps 2 --width 8 --depth 1 --out m")
    run("predict m 'run_*.vtu' --out 'answers/{sample}.vtu'")
    model = fo.load("m")
    expected = model.predict(fo.read("run_*.vtu", like=model), check=False)
    for number in (0, 7):
        given, answer = pv.read(f"run_{number}.vtu"), pv.read(f"answers/run_{number}.vtu")
        np.testing.assert_array_equal(answer.points, given.points)
        np.testing.assert_array_equal(answer.cells, given.cells)
        np.testing.assert_array_equal(answer.point_data["stress"], expected["stress"][number])
        np.testing.assert_array_equal(answer.cell_data["e"], expected["e"][number])
    run("predict m run_0.vtu run_1.vtu --at 0.5,0.5 --out probe.csv")
    assert pd.read_csv("probe.csv")[["sample", "x", "y"]].values.tolist() == [["run_0", 0.5, 0.5], ["run_1", 0.5, 0.5]]
