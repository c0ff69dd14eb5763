"""`inspect`, as a function and as a command."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import fourierop as fo
from fourierop.cli import options
from fourierop.cli.inspect import inspect
from fourierop.io import inspection

X = np.linspace(0, 1, 33)
K = np.arange(1, 4)[:, None]


@pytest.fixture
def run():
    app = typer.Typer()
    app.command()(inspect)
    return lambda words: CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.fixture
def pasted(run, monkeypatch):
    """What a suggested command reads, when its flags go through the parser that the commands share."""

    def read(command):
        words, calls = shlex.split(command), []
        assert words[:2] + words[-2:] == ["fourierop", "train", "--out", "model.safetensors"]
        with monkeypatch.context() as patch:
            patch.setattr(inspection, "inspect", lambda paths, **given: calls.append(fo.read(paths, **given)))
            run([*words[2:-2], "--json"])
        return calls[0]

    return read


def test_shapes_are_the_authors_with_ranges_and_missing_values(matlab73):
    u = np.arange(120.0).reshape(3, 5, 8)
    u[1, 2, :2] = np.nan, np.inf
    found = fo.inspect(matlab73("d.mat", {"a": np.ones((3, 5, 8)), "u": u}), axes="sample,x,y")
    assert [found["arrays"][1][key] for key in ("name", "shape", "min", "max", "missing")] == [
        "u",
        [3, 5, 8],
        0,
        119,
        2,
    ]
    assert "'u' holds NaN or infinity in sample 1" in found["problem"]
    assert found["command"] is None


def test_unclear_axes_still_list_the_arrays_and_give_a_command_for_each_reading(noise, pasted, run):
    np.savez("d.npz", a=noise(1, 4, 6, 16), u=noise(1, 4, 6, 16))
    found = fo.inspect("d.npz")
    assert [array["shape"] for array in found["arrays"]] == [[1, 4, 6, 16]] * 2
    assert {pasted(command).grid.shape for command in found["alternatives"]} == {(4, 6, 16), (6, 16)}
    assert "(1, 4, 6, 16)" in run(["d.npz"])


@pytest.mark.parametrize(
    ("basis", "offset", "boundary", "walls"),
    [
        (np.r_[np.sin(2 * np.pi * K * X[:-1]), np.cos(2 * np.pi * K * X[:-1])], 0, "periodic", {}),
        (np.r_[np.sin(2 * np.pi * K * X), np.cos(2 * np.pi * K * X)], 0, "periodic", {}),
        (np.sin(np.pi * K * X), 0, "dirichlet", {}),
        (np.sin(np.pi * K * X), 300, "dirichlet", {"u": 300}),
        (np.sin(np.pi * K * X), 2 * X, "dirichlet", {"u": {"x": (0, 2)}}),
        (np.cos(np.pi * K * X), 0, "neumann", {}),
        (np.sin(np.pi * (K - 0.5) * X), 0, ("dirichlet", "neumann"), {}),
        (X ** (K - 1), 0, "free", {}),
        (np.eye(33), 0, "free", {}),
    ],
)
def test_the_command_has_the_boundaries_that_the_outputs_show(noise, pasted, basis, offset, boundary, walls):
    u = noise(40, len(basis)) @ basis + offset
    np.savez("d.npz", f=noise(*u.shape), u=u)
    data = pasted(fo.inspect("d.npz")["command"])
    assert (data.grid["x"].boundary, data.walls) == (boundary, walls)
    assert (list(data.inputs), list(data.outputs)) == (["f"], ["u"])


def test_walls_that_follow_a_parameter(noise, pasted):
    right = noise(40)
    np.savez("d.npz", u=noise(40, 3) @ np.sin(np.pi * K * X) + right[:, None] * X, right=right)
    assert pasted(fo.inspect("d.npz")["command"]).walls == {"u": {"x": (0, "right")}}


def test_walls_that_disagree_at_their_corners(noise, pasted):
    hot, u = 350 + noise(40), 293 + np.einsum("skl,kx,ly->sxy", noise(40, 3, 3), *[np.sin(np.pi * K * X)] * 2)
    u[:, 0] = hot[:, None]
    np.savez("d.npz", u=u, hot=hot, x=X, y=X)
    assert pasted(fo.inspect("d.npz")["command"]).walls == {"u": {"x": ("hot", 293), "y": (293, 293)}}


def test_naming_the_output_alone_makes_the_other_arrays_inputs(noise, pasted):
    np.savez("d.npz", stress=noise(5, 8), u=noise(5, 8), load=noise(5))
    data = pasted(fo.inspect("d.npz", outputs="stress")["command"])
    assert (list(data.inputs), list(data.params), list(data.outputs)) == (["u"], ["load"], ["stress"])


def test_scattered_points_get_the_kernel_model_and_no_boundaries(noise):
    np.savez("d.npz", x=noise(5, 30), y=noise(5, 30), u=noise(5, 30))
    found = fo.inspect("d.npz", axes="sample,point")
    assert "--input x --input y --output u --axes sample,point --model kernel" in found["command"]
    assert found["boundary"] is None


def test_rougher_outputs_get_more_modes(noise):
    modes = []
    for highest in (3, 12):
        waves = 2 * np.pi * np.arange(1, highest + 1)[:, None] * np.arange(64) / 64
        np.savez("d.npz", a=noise(20, 64), u=noise(20, 2 * highest) @ np.r_[np.sin(waves), np.cos(waves)])
        modes += fo.inspect("d.npz")["modes"]
    assert 3 < modes[0] < 12 < modes[1] < 20


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"sol": (5, 8, 8), "coeff": (5, 8, 8), "mask": (8, 8)}, "['coeff'] -> ['sol']"),
        ({"x": (5, 8), "y": (5, 8)}, "['x'] -> ['y']"),
        ({"a": (5, 8), "u": (5, 8), "t": (5,), "nu": (5,), "x": (8,)}, "['a', 'time', 'nu'] -> ['u']"),
        ({"a": (5, 8, 8), "u": (5, 8, 8, 10), "t": (1, 10)}, "['a', 'time'] -> ['u']"),
        ({"h": (5, 7, 8), "v": (5, 7, 8), "t": (7,)}, "['time'] -> ['h', 'v']"),
        ({"p": (9, 2), "u": (9, 8)}, "['p[0]', 'p[1]'] -> ['u']"),
        ({"T": (5, 8), "power": (5,)}, "['power'] -> ['T']"),
    ],
)
def test_roles_are_proposed_and_flagged_as_such(noise, pasted, shapes, expected):
    arrays = {name: noise(*shape) for name, shape in shapes.items()}
    arrays |= {name: np.sort(values) for name, values in arrays.items() if name == "t" or values.ndim == 1}
    np.savez("d.npz", **arrays | ({"mask": arrays["mask"] > -1} if "mask" in arrays else {}))
    found = fo.inspect("d.npz")
    assert expected in repr(data := pasted(found["command"]))
    assert (data.mask is not None) == ("mask" in arrays)
    assert "check them" in found["notes"][0]


def test_python_options_and_awkward_names_survive_the_shell(noise, pasted, same):
    np.savez("my runs.npz", **{'<b>&"x': noise(5, 4, 9, 8), "nu": noise(5)})
    given = {
        "inputs": '<b>&"x[0]',
        "outputs": ['<b>&"x[-1]'],
        "params": "nu",
        "axes": ["sample", "time", "x", "y"],
        "boundary": [("dirichlet", "free"), "periodic"],
        "extent": (-1, 1),
        "stride": {"x": 2},
        "walls": {'<b>&"x[-1]': {"x": (1.5, None)}},
        "symmetries": "mirror y",
    }
    data, expected = pasted(fo.inspect(Path("my runs.npz"), **given)["command"]), fo.read("my runs.npz", **given)
    same(data, expected)
    assert (data.walls, data.symmetries) == (expected.walls, expected.symmetries)


def test_a_file_that_describes_itself_needs_no_flags(noise):
    fo.write(fo.Dataset(fo.Grid(x=fo.Axis(8)), {"a": noise(5, 8)}, {"u": noise(5, 8)}), "d.h5")
    assert fo.inspect("d.h5")["command"] == "fourierop train d.h5 --out model.safetensors"


@pytest.mark.parametrize(
    "given",
    [{"outputs": "v"}, {"inputs": "v"}, {"params": "v"}, {"mask": "v"}, {"axes": "v=sample,x"}, {"boundary": "v"}],
)
def test_a_wrong_name_raises(noise, given):
    np.savez("d.npz", a=noise(5, 8), u=noise(5, 8))
    with pytest.raises(fo.InputError, match="'v'"):
        fo.inspect("d.npz", **given)


def test_text_and_json(noise, run):
    np.savez("d.npz", a=noise(5, 8), u=noise(5, 8), note="text")
    found, text = json.loads(run(["d.npz", "--json"])), run(["d.npz"])
    assert found == fo.inspect("d.npz")
    assert text.splitlines()[-1] == found["command"]
    assert all(part in text for part in ("(5, 8)", "Skipped 'note'", "Suggested modes", "Axis x: 8 points"))


def test_values_of_flags():
    assert options.values("0.1,0.2", ["nu=3"]) == {"time": [0.1, 0.2], "nu": [3]}
    with pytest.raises(fo.InputError, match="NAME=NUMBER"):
        options.values(None, ["nu"])
    with pytest.raises(fo.InputError, match="numbers separated by commas"):
        options.values("soon")


def test_the_command_is_defined_without_heavy_imports():
    code = "import sys, fourierop.cli.inspect; print({'numpy', 'torch', 'h5py'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b"set()"
