import subprocess
import sys

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import fourierop as fo
from fourierop.cli.generate import PROBLEM_HELP, generate
from fourierop.problems import PROBLEMS

OWN = """
import fourierop as fo
from fourierop.problems import Case

class Scaling(fo.Problem):
    def __init__(self, factor=1):
        self.factor = factor
    def grid(self, points):
        return fo.Grid(x=fo.Axis(points))
    def draw(self, grid, rng):
        return Case({"a": rng.random() + grid["x"].nodes})
    def solve(self, grid, inputs, time=None, params=None):
        return {"u": self.factor * inputs["a"]}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(generate)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_the_file_describes_itself(run):
    settings = "--set trajectory=true --set frames=3 --set viscosity=0.02:1e-1"
    run(f"burgers --samples 4 --points 16 --seed 3 {settings} --out a.npz")
    written, made = fo.read("a.npz"), fo.generate("burgers", 4, 16, 3, trajectory=True, frames=3, viscosity=(0.02, 0.1))
    assert (type(written), written.grid, written.symmetries) == (fo.Trajectories, made.grid, made.symmetries)
    np.testing.assert_array_equal(written.outputs["u"][np.arange(4)], made.outputs["u"])
    np.testing.assert_array_equal(written.params["viscosity"], made.params["viscosity"])


def test_a_users_problem_is_loaded_from_its_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own.py").write_text(OWN)
    run("own.py:Scaling --samples 2 --set factor=3 --out a.npz")
    data, runs = fo.read("a.npz"), np.arange(2)
    np.testing.assert_array_equal(data.outputs["u"][runs], 3 * data.inputs["a"][runs])
    with pytest.raises(fo.InputError, match="no subclass of Problem named 'Case'"):
        run("own.py:Case --out b.npz")


def test_a_file_is_replaced_only_on_request(run, tmp_path):
    (tmp_path / "a.npz").write_text("precious")
    with pytest.raises(fo.InputError, match="--overwrite"):
        run("advection --out a.npz")
    assert (tmp_path / "a.npz").read_text() == "precious"
    run("advection --out a.npz --overwrite")
    assert len(fo.read("a.npz")) == 100


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("burgers --out .", "is a folder"),
        ("burgers --out a.txt", "npz"),
        ("burgers --out file/a.npz", "cannot be written"),
        ("burgers --out a.npz --set viscosity", "NAME=VALUE"),
        ("burgers --out a.npz --set viscosity=low", "must be a number"),
        ("absent.py:Solver --out a.npz", "no file absent.py"),
    ],
)
def test_mistakes_are_refused_before_any_solving(run, line, message, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("fourierop.problems.generate", lambda *arguments: pytest.fail("solving began"))
    with pytest.raises(fo.InputError, match=message):
        run(line)


def test_the_help_names_every_problem_without_importing_them():
    assert all(name in PROBLEM_HELP for name in PROBLEMS)
    check = "import sys, fourierop.cli.generate; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
