"""`write`, and reading its files back."""

import json
from pathlib import Path

import numpy as np
import pytest

import fourierop as fo

WALLED = fo.Grid(r=fo.Axis.at([0, 0.1, 0.3, 0.7, 1], ("dirichlet", "free")), y=fo.Axis(6, -1, 1, "periodic"))
LINE = fo.Grid(x=fo.Axis(8, 0, 3, "neumann", "centres"))

CASES = {
    "everything": lambda noise: fo.Dataset(
        WALLED,
        {"a": noise(3, 5, 6, 1).astype(np.float32), "phase": noise(3, 5, 6) > 0},
        {"u": noise(3, 4, 5, 6, 2), '<b>&"x': noise(3, 4, 5, 6)},
        noise(3, 4),
        {"left": noise(3), "fixed": 2.0},
        mask=noise(3, 5, 6) > -1,
        walls={"u": {"r": ("left", 0.0)}, '<b>&"x': 300.0},
        symmetries=["mirror y"],
    ),
    "names of coordinates": lambda noise: fo.Dataset(
        LINE, {"x": noise(3, 8)}, {"t": noise(3, 8)}, noise(3), mask=noise(8) > -1
    ),
    "trajectories": lambda noise: fo.Trajectories(LINE, {"u": noise(3, 4, 8)}, inputs={"a": noise(3, 8)}),
    "one sample": lambda noise: fo.Dataset(LINE, {"a": noise(1, 8)}, {"u": noise(1, 1, 8)}, [0.5], {"nu": 1}),
    "parameters only": lambda noise: fo.Dataset(LINE, outputs={"u": noise(3, 8)}, params={"nu": noise(3)}),
    "faces and numbers": lambda noise: fo.Dataset(
        WALLED,
        {"flux": noise(3, 6), "k": noise(3, 5)},
        {"u": noise(3, 5, 6), "peak": noise(3), "force": noise(3, 2)},
        axes={"k": "sample,r", "force": "sample,channel"},
        face={"flux": "r:stop"},
    ),
    "no whole field": lambda noise: fo.Dataset(WALLED, {"q": noise(3, 6)}, {"peak": noise(3)}, face={"q": "r:stop"}),
    "forced": lambda noise: fo.Trajectories(
        LINE, {"u": noise(3, 4, 8)}, params={"p": noise(3, 3)}, inputs={"q": noise(3, 4, 8)}, outputs={"d": noise(3, 4)}
    ),
    "schedule to a field": lambda noise: fo.Dataset(LINE, {}, {"u": noise(3, 8)}, np.arange(5), {"p": noise(3, 5)}),
    "unsolved schedules": lambda noise: fo.Dataset(LINE, time=np.arange(5), params={"p": noise(3, 4)}),
    "complex": lambda noise: fo.Dataset(LINE, {"a": noise(3, 8) + 0j}, {"z": noise(3, 8) + 1j * noise(3, 8)}),
    "labels and units": lambda noise: fo.Dataset(
        LINE, {"a": noise(3, 8)}, {"u": noise(3, 8)}, noise(3), labels=["b", "a", "é"], units={"u": "K", "time": "s"}
    ),
    "resolutions": lambda noise: fo.Dataset(
        [LINE.resized([n]) for n in (8, 16, 16, 8, 8)],
        outputs={"u": [noise(n) for n in (8, 16, 16, 8, 8)], "peak": noise(5)},
        params={"nu": noise(5)},
        labels="abcde",
    ),
    "questions": lambda noise: fo.Dataset(LINE, {"a": noise(3, 8)}, time=noise(3, 2)),
}


@pytest.mark.parametrize("path", ["d.npz", "d.h5"])
@pytest.mark.parametrize("case", CASES)
def test_round_trip(noise, same, case, path):
    data = CASES[case](noise)
    fo.write(data, path)
    found = fo.read(path)
    same(found, data)
    assert (found.walls, found.symmetries) == (data.walls, data.symmetries)
    np.testing.assert_equal(found.labels, data.labels)
    assert json.loads(json.dumps(found.reading)) == found.reading
    assert [entry.name for entry in Path().iterdir()] == [path]


@pytest.mark.parametrize("path", ["d.npz", "d.h5"])
def test_streamed_data_can_be_written(noise, same, streamed, path):
    data = CASES["everything"](noise)
    fo.write(data, "first.h5")
    fo.write(fo.read("first.h5"), path)
    same(fo.read(path), data)


@pytest.mark.parametrize("case", CASES)
def test_version_2_is_written_only_where_it_is_needed(noise, case):
    fo.write(CASES[case](noise), "d.npz")
    old = ("everything", "names of coordinates", "trajectories", "one sample", "parameters only", "questions")
    assert json.loads(np.load("d.npz")["fourierop"].item())["version"] == (1 if case in old else 2)


def test_options_replace_what_the_file_says(noise):
    data = CASES["trajectories"](noise)
    fo.write(data, "d.npz")
    found = fo.read("d.npz", inputs="u[0]", outputs="u[-1]", boundary="free")
    assert (found.grid["x"], found.time) == (fo.Axis(8, 0, 3, "free", "centres"), None)
    np.testing.assert_equal(found.outputs, {"u[-1]": data.outputs["u"][:, -1]})


def test_a_newer_or_edited_file_is_refused(noise):
    fo.write(CASES["trajectories"](noise), "d.npz")
    with np.load("d.npz") as file:
        arrays = dict(file)
    np.savez("edited.npz", **arrays | {"u": arrays["u"][..., ::2]})
    np.savez("newer.npz", **arrays | {"fourierop": json.dumps({"version": 99})})
    with pytest.raises(fo.InputError, match="no longer fits"):
        fo.read("edited.npz")
    with pytest.raises(fo.InputError, match="Upgrade fourierop"):
        fo.read("newer.npz")


def test_an_unknown_suffix_is_refused(noise):
    with pytest.raises(fo.InputError, match=r"\.npz, \.h5"):
        fo.write(CASES["trajectories"](noise), "d.mat")
