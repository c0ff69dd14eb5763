"""The kernel network on scattered points, from Python and from files."""

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.layers.volumes import volumes

SMALL = fo.Recipe(modes=8, width=8, depth=2)
NAMES = {"inputs": ["x", "y", "f"], "outputs": "u"}


def clouds(counts, seed=0):
    """f is linear on the unit square, and u is its mean there, times x."""
    rng, runs = np.random.default_rng(seed), []
    for count in counts:
        (x, y), (a, b) = rng.random((2, count)), rng.standard_normal(2)
        runs.append({"x": x, "y": y, "f": a + b * (2 * y - 1), "u": a * x})
    return runs


def dataset(runs):
    return fo.scattered({name: [run[name] for run in runs] for name in "xyf"}, {"u": [run["u"] for run in runs]})


def answer(surrogate, run, **more):
    return surrogate.predict({name: run[name][None] for name in "xyf"}, check=False, **more)["u"][0]


@pytest.fixture(scope="module")
def trained():
    return fo.fit(dataset(clouds(range(60, 160))), "kernel", steps=150, recipe=SMALL, progress=False)


def test_volumes_undo_the_grading():
    even = torch.quasirandom.SobolEngine(2).draw(4096)[None]
    integrals = [(volumes(p, torch.ones(1, 4096, 1), 16) * p).sum(1) for p in (even, even**1.5)]
    torch.testing.assert_close(*integrals, rtol=0.03, atol=0)  # plain means differ by 20%


def test_learns_an_integral_that_holds_on_other_points(trained):
    runs = clouds([1000] * 10, seed=1)
    guess, truth = np.array([answer(trained, run) for run in runs]), np.array([run["u"] for run in runs])
    assert np.linalg.norm(guess - truth) < 0.15 * np.linalg.norm(truth)


def test_order_and_filling_change_nothing(trained):
    (run,) = clouds([70], seed=1)
    order = np.random.default_rng(0).permutation(70)
    plain = answer(trained, run)
    np.testing.assert_allclose(answer(trained, {k: v[order] for k, v in run.items()}), plain[order], atol=1e-5)
    padded = {name: np.append(values, [np.nan] * 30) for name, values in run.items()}
    np.testing.assert_allclose(answer(trained, padded, mask=np.arange(100) < 70)[:70], plain, atol=1e-5)


def test_reloads_and_exports(trained, tmp_path):
    runtime, (run,) = pytest.importorskip("onnxruntime"), clouds([50], seed=1)
    trained.save(tmp_path / "model.safetensors")
    fo.to_onnx(fo.load(tmp_path / "model.safetensors"), tmp_path / "model.onnx", fo.Grid(point=fo.Axis(50)))
    given = {name: np.float32(run[name][None]) for name in "xyf"} | {"mask": np.ones((1, 50), np.float32)}
    (exported,) = runtime.InferenceSession(tmp_path / "model.onnx").run(None, given)
    np.testing.assert_allclose(exported[0], answer(trained, run), atol=1e-4)


def table(path, header, rows):
    np.savetxt(path, rows, delimiter=",", header=header, comments="")


def written(layout, runs, folder):
    """The files' pattern, and their axes."""
    if layout == "own":
        fo.write(dataset(runs), folder / "runs.h5")
        return folder / "runs.h5", None
    if layout == "one table":
        rows = [np.column_stack([np.full(len(run["x"]), i), *run.values()]) for i, run in enumerate(runs)]
        table(folder / "runs.csv", "sample,x,y,f,u", np.vstack(rows))
    for i, run in enumerate(runs):
        if layout == "npz":
            np.savez(folder / f"run{i}.npz", **run)
        elif layout == "tables":
            table(folder / f"run{i}.csv", "x,y,f,u", np.column_stack(list(run.values())))
    return folder / "run*", "sample,point"


@pytest.mark.parametrize("counts", [[7, 9, 5], [6, 6, 6]])
@pytest.mark.parametrize("layout", ["npz", "tables", "one table", "own"])
def test_files_give_the_same_points(trained, layout, counts, tmp_path):
    runs = clouds(counts)
    pattern, axes = written(layout, runs, tmp_path)
    for data in fo.read(pattern, **NAMES, axes=axes), fo.read(pattern, like=trained):
        assert data.grid == fo.Grid(point=fo.Axis(max(counts)))
        kept = np.ones((3, 6), bool) if data.mask is None else data.mask_of(np.arange(3))
        for name, values in (data.inputs | data.outputs).items():
            np.testing.assert_allclose(values[kept], np.concatenate([run[name] for run in runs]), rtol=1e-6)


def test_one_mesh_serves_all_samples(tmp_path):
    rng = np.random.default_rng(0)
    xy, f = rng.random((20, 2)), rng.random((6, 20))
    np.savez(tmp_path / "runs.npz", xy=xy, f=f, u=2 * f)
    data = fo.read(tmp_path / "runs.npz", inputs=["xy", "f"], outputs="u", axes=["sample,point", "xy=point,channel"])
    np.testing.assert_allclose(data.inputs["xy"], np.tile(xy, (6, 1, 1)))


def test_mismatched_points_are_refused(tmp_path):
    runs = clouds([7, 9])
    runs[0]["u"] = runs[0]["u"][:-1]
    with pytest.raises(fo.InputError, match=r"'u' has shape \(6,\) in sample 0"):
        dataset(runs)
    with pytest.raises(fo.InputError, match="numbers of points"):
        fo.read(written("npz", runs, tmp_path)[0], **NAMES, axes="sample,point")
    with pytest.raises(fo.InputError, match="coordinates"):
        fo.scattered({"f": [np.ones(3)]}, {"u": [np.ones(3)]})
