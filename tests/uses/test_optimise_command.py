"""T = 300 + power (1 - x²) / fan, so that its peak is 300 + power / fan; the noise is fan²."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fourierop as fo
from fourierop.design.quantities import Quantity

SCRIPT = """
import sys, numpy as np
c = np.load(sys.argv[1])
np.savez(sys.argv[2], T=300 + 1.05 * c["power"] * (1 - np.linspace(0, 1, 21) ** 2) / c["fan"], noise=c["fan"] ** 2)
"""


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    table, grid = fo.plan({"power": (20, 100), "fan": (1, 4)}, 40), fo.Grid(x=fo.Axis(21))
    power, fan = table["power"].to_numpy(), table["fan"].to_numpy()
    outputs = {"T": 300 + np.outer(power / fan, 1 - grid["x"].nodes ** 2), "noise": fan**2}
    data = fo.Dataset(grid, None, outputs, params={"power": power, "fan": fan}, units={"T": "K", "power": "W"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fourierop.training.blend.BY_DEFAULT", True)
        model = fo.fit(data, seconds=5, progress=False, device="cpu")
    assert model.operator.network is None
    model.save(path := tmp_path_factory.mktemp("model") / "m.safetensors")
    return path


@pytest.fixture
def optimise(command, process):
    shutil.copy(process, "m.safetensors")
    return lambda flags: command(f"optimise m.safetensors --starts 2 --steps 80 {flags}")


def test_the_quietest_fan_that_keeps_the_limit_in_every_case(optimise):
    Path("loads.csv").write_text("sample,power\nidle,30\nfull,80\n")
    status, said = optimise("loads.csv --minimise noise --constraint 'max(T)<=66.85 degC' --out design.csv")
    assert (status, "at most 340 K" in said) == (0, True), said
    table = pd.read_csv("design.csv")
    np.testing.assert_allclose(table["fan"], 2, rtol=0.01)
    np.testing.assert_allclose(table["max_T_predicted [K]"], 300 + table["power [W]"] / table["fan"], atol=0.05)


def test_a_solver_corrects_the_design(optimise):
    Path("solve.py").write_text(SCRIPT)
    solver = f"--solver '{sys.executable} solve.py {{input}} {{output}}'"
    status, said = optimise(f"--maximise power --vary fan=1:2 --constraint 'mean(T) <= 320' {solver} --json")
    assert status == 0, said
    found = json.loads(said.splitlines()[0])
    assert found["values"] == pytest.approx({"power": 60 / 1.05, "fan": 2}, rel=0.01)
    assert 319.8 < found["quantities"]["mean(T)"]["solved"][0] <= 320


def test_a_limit_that_nothing_meets_fails(optimise):
    status, said = optimise("--minimise noise --param power=90 --constraint 'max(T)<=301'")
    assert (status, "No design met" in said, "edge of the training" in said) == (1, True, True), said


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("", "either --minimise"),
        ("--minimise T", "max(T)"),
        ("""--minimise 'open("made", "w")'""", "Cannot read"),
        ("--minimise noise --constraint 'max(T)<=300+50'", "no value"),
        ("--minimise noise --constraint '300<max(T)<350'", "one limit"),
        ("--minimise noise --constraint 'max(T)<=3 m'", "cannot be converted"),
        ("--minimise noise --vary speed", "Choose from"),
        ("--minimise noise --vary fan=8:9", "outside what training saw"),
        ("--minimise noise --param fan=2 --param power=30", "Nothing is left"),
    ],
)
def test_refusals(optimise, flags, said):
    status, text = optimise(flags)
    assert (status, said in text, Path("made").exists()) == (1, True, False), text


def test_quantities_weigh_by_length_and_skip_masked_cells():
    grid, u = fo.Grid(x=fo.Axis(5)), np.array([[[3.0, -4], [1, 0], [1, 0], [1, 0], [0, 0]]])
    schema, mask = fo.Dataset(grid, None, {"u": u}, params={"p": 1}).schema, np.array([1, 1, 1, 1, 0])
    for text, expected in {"max(abs(u))": 5, "min(u:0)": 1, "mean(u:0)": 4.5 / 3.5, "min(u:1)": -4}.items():
        assert Quantity.parse(text, schema, grid, mask)({"u": torch.tensor(u)}).item() == pytest.approx(expected)
