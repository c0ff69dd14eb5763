import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

import fourierop as fo
from fourierop.active.plans import read_plan
from fourierop.io.writing import write_table

CUBE = dict.fromkeys("abcde", (0, 1))
X = np.linspace(0, 2, 9)


def rod(case):
    return {"x": X, "T": 300 + case["power"] * np.exp(-X * case["k"] / 20), "loss": case["power"] / case["k"]}


def test_each_range_is_stratified_on_its_own_scale():
    table = fo.plan({"power": (2, 10), "k": (1e-9, 1e-3, "log")}, 30)
    for shares in ((table["power"] - 2) / 8, (np.log10(table["k"]) + 9) / 6):
        assert sorted((30 * shares).astype(int)) == list(range(30))
    assert table.equals(fo.plan({"power": (2, 10), "k": (1e-9, 1e-3, "log")}, 30))


def test_an_extension_keeps_the_rows_and_beats_a_second_plan():
    first = fo.plan(CUBE, 20)
    both = fo.plan(CUBE, 40, extend=first)
    assert both[:20].equals(first)
    assert both.index.is_unique
    assert both["file"].is_unique
    apart = pd.concat([first, fo.plan(CUBE, 20, seed=1)])
    assert qmc.discrepancy(both[list(CUBE)].to_numpy()) < 0.85 * qmc.discrepancy(apart[list(CUBE)].to_numpy())


def test_wider_ranges_are_filled_where_they_are_new():
    new = fo.plan({"a": (0, 2), "b": (0, 2)}, 40, extend=fo.plan({"a": (0, 1), "b": (0, 1)}, 10))[10:]
    counts = np.histogram2d(new["a"], new["b"], [[0, 1, 2]] * 2)[0]
    np.testing.assert_allclose(counts, [[0, 10], [10, 10]], atol=2)


def test_a_plan_and_its_extension_are_read_with_their_runs(command):
    ranges = "--param k=5:60:log --param"
    assert command(f"plan {ranges} 'power [W]=2:10' --runs 8 --file 'runs/r{{sample}}.csv' --out plan.csv")[0] == 0
    assert command(f"plan {ranges} power=2:10 --runs 12 --extend plan.csv --out more.csv")[0] == 0
    assert Path("more.csv").read_text().startswith(Path("plan.csv").read_text())
    table = read_plan("more.csv")
    Path("runs").mkdir()
    for _, row in table.iterrows():
        pd.DataFrame({"x": X, "T": rod(row)["T"]}).to_csv(row["file"], index=False)
    data = fo.read("more.csv", outputs="T", params=["power", "k"])
    np.testing.assert_allclose(data.outputs["T"], [rod(row)["T"] for _, row in table.iterrows()], rtol=1e-6)
    assert (len(data), data.schema.units["power"]) == (12, "W")


def test_text_in_a_table_is_no_formula(tmp_path):
    write_table(tmp_path / "t.csv", {"a": np.array([-1.0]), "note": np.array(["=1+1"], object)}, ["@x"], {})
    assert (tmp_path / "t.csv").read_text() == "sample,a,note\n'@x,-1.0,'=1+1\n"


def test_a_plan_loads_no_torch(tmp_path):
    code = "import sys, fourierop.cli, fourierop as fo; fo.plan({'a': (0, 1)}, 4, 'p.csv'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "torch" not in loaded.stdout.split()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--param a=3:1 --runs 9", "lower and a higher"),
        ("--param a=0:1:ln --runs 9", "lower and a higher"),
        ("--param a=0:1:log --runs 9", "above zero"),
        ("--param x=0:1 --runs 9", "Rename"),
        ("--param '=cmd()=0:1' --runs 9", "cannot head"),
        ("--param p1=0:1 --param p2=0:1 --param p3=0:1 --param p4=0:1 --runs 9", "by words"),
        ("--param a=0:1 --runs 9 --file same.csv", "{sample}"),
        ("--param a=0:1 --runs 4 --extend old.csv", "count among"),
        ("--param b=0:1 --runs 9 --extend old.csv", "number for 'b'"),
    ],
)
def test_refusals(command, flags, said):
    fo.plan({"a": (0, 1)}, 4, "old.csv")
    status, text = command(f"plan {flags} --out new.csv")
    assert (status, said in text, Path("new.csv").exists()) == (1, True, False), text


def test_explore_takes_a_plan_and_finds_the_grid_in_the_answers(tiny, tmp_path):
    table = fo.plan({"power [W]": (2, 10), "k": (5, 60)}, 30)
    for runs in (9, 10):
        options = {"runs": runs, "method": "laplace", "domain": {"boundary": "neumann"}, **tiny}
        model = fo.explore(table, rod, tmp_path, **options)
    data = fo.read(tmp_path / "data.npz")
    assert model.grid == fo.Grid(x=fo.Axis(9, 0.0, 2.0, boundary="neumann"))
    assert (len(data), model.schema.units["power"]) == (10, "W")
    np.testing.assert_allclose(data.outputs["loss"], table.eval("power / k")[data.labels], rtol=1e-6)


def test_explore_reads_a_plan_for_a_program(command):
    Path("solve.py").write_text(
        "import sys, numpy as np\nnp.savez(sys.argv[2], u=np.tanh(np.load(sys.argv[1])['a'] * np.arange(6.0)))"
    )
    fo.plan({"a": (0, 1)}, 20, "plan.csv")
    solver = f"'{sys.executable} solve.py {{input}} {{output}}'"
    flags = "--runs 8 --workers 2 --extent 0:5 --steps 2 --method laplace"
    status, said = command(f"explore plan.csv --solver {solver} {flags} --out runs")
    assert status == 0, said
    data = fo.read("runs/data.npz")
    np.testing.assert_allclose(data.outputs["u"], np.tanh(np.outer(data.params["a"], data.grid["x"].nodes)), atol=1e-6)
